//! Pauses aimed at what a test waits for. All pauses that one test can feel come out of one allowance.

use core::sync::atomic::Ordering::SeqCst;

use crate::arena::{self, TestState};
use crate::c::{self, CLOCK_MONOTONIC, MICROSECOND, MILLISECOND};
use crate::threads;
use crate::wire::{Word, stall};

/// How long a woken thread lingers, so that the thread that woke it can begin its wait.
const GRACE: u64 = 700 * MICROSECOND;
const MOST_GRACES: u64 = 24;
const ALL_THREADS: u64 = u32::MAX as u64;

/// Pauses this thread for up to `length`. Returns false once the test's allowance is spent.
pub fn pause(test: &TestState, length: u64) -> bool {
    let length = length.min(arena::get(Word::MaxStall).saturating_sub(test.stalled.load(SeqCst)));
    if length == 0 {
        return false;
    }
    let start = c::now(CLOCK_MONOTONIC);
    c::nap(length);
    // What it really took is charged, since a busy machine oversleeps. Pauses that overlap are charged once.
    let end = c::now(CLOCK_MONOTONIC);
    let charged_until = test.stalled_until.fetch_max(end, SeqCst);
    test.stalled.fetch_add(end.saturating_sub(start.max(charged_until)), SeqCst);
    true
}

pub fn is_aimed_at(point: u64, nth: u64) -> bool {
    arena::get(Word::StallPoint) == point && arena::get(Word::StallWhich) == nth
}

pub fn pause_at(test: &TestState, point: u64, nth: u64) {
    if is_aimed_at(point, nth) {
        pause(test, arena::get(Word::StallLength));
    }
}

pub fn at_thread_start() {
    if let Some((thread, test)) = threads::in_test() {
        pause_at(test, stall::THREAD, thread.number.get());
        pause_at(test, stall::THREAD, ALL_THREADS);
        after_waking();
    }
}

pub fn after_spawn() {
    if let Some((_, test)) = threads::in_test().filter(|(thread, _)| thread.number.get() == 0) {
        pause_at(test, stall::THREAD, 0);
    }
}

/// Runs a sleep or a wait with a timeout.
pub fn timed_wait<T>(length: u64, wait: impl FnOnce() -> T) -> T {
    let Some((thread, test)) = threads::in_test() else { return wait() };
    let nth = test.waits.fetch_add(1, SeqCst);
    let aim = arena::get(Word::StallWhich);
    // A timeout that is given as a deadline has lost a little by the time that it gets here.
    let is_aimed_at = arena::get(Word::StallPoint) == stall::OUTLAST
        && (aim / 10 * 7..aim + aim / 20 + MILLISECOND / 2).contains(&length);
    let start = c::now(CLOCK_MONOTONIC);
    let is_free = || test.hold_until.load(SeqCst) < start || test.waiter.load(SeqCst) == thread.identity();
    let is_waiter = is_aimed_at && is_free();
    if is_waiter {
        test.waiter.store(thread.identity(), SeqCst);
        test.hold_until.store(start + arena::get(Word::StallLength), SeqCst);
    }
    let result = wait();
    if is_waiter && c::now(CLOCK_MONOTONIC) < start + length {
        test.hold_until.store(0, SeqCst);
    }
    pause_at(test, stall::WAIT, nth);
    after_waking();
    result
}

/// Holds a thread that is ready to work, for as long as another is in the wait that the trial aims at.
pub fn after_waking() {
    if arena::get(Word::StallPoint) != stall::OUTLAST {
        return;
    }
    let Some((thread, test)) = threads::in_test() else { return };
    let remaining = || match test.waiter.load(SeqCst) == thread.identity() {
        true => 0,
        false => test.hold_until.load(SeqCst).saturating_sub(c::now(CLOCK_MONOTONIC)),
    };
    if remaining() == 0 && thread.number.get() != 0 && test.graces.fetch_add(1, SeqCst) < MOST_GRACES {
        pause(test, GRACE);
    }
    while remaining() > 0 && pause(test, remaining().clamp(1, 5 * MILLISECOND)) {}
}
