//! Interleaves tests at a resource that they share.
//!
//! The trial's first test, the holder, runs up to a chosen step and waits there while its partners run. With a swap,
//! a partner is in turn held at one of its own steps while the holder finishes.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;

use crate::arena::{self, TestState};
use crate::c::{self, CLOCK_MONOTONIC, MICROSECOND, SECOND};
use crate::threads::{self, Thread};
use crate::wire::Word;
use crate::{image, stall};

const HOLDER_SLOT: u64 = 1;
const POLL: u64 = 100 * MICROSECOND;
/// A thread that an earlier test left running may hold the lock, but hardly for this long.
const POLLS_WHILE_STUCK: u32 = 100;

// Phases. They only ever go up.
const PARTNERS_RUN: u64 = 1;
const HOLDER_RESUMES: u64 = 2;
const HOLDER_DONE: u64 = 3;

fn phase() -> u64 {
    arena::get(Word::PairPhase)
}

fn advance(to: u64) {
    arena::word(Word::PairPhase).fetch_max(to, SeqCst);
}

fn is_on() -> bool {
    arena::get(Word::PairResource) != 0
}

/// The holder waits until a partner is ready to go, and partners wait for the holder's pause. A test's own code has
/// not begun, so it cannot feel this.
pub fn at_test_start(thread: &Thread) {
    if !is_on() || arena::get(Word::PairPartners) == 0 {
        return;
    }
    let is_holder = thread.slot.get() == HOLDER_SLOT;
    if !is_holder {
        arena::set(Word::PairPartnerIsReady, 1);
    }
    let may_start = || if is_holder { arena::get(Word::PairPartnerIsReady) != 0 } else { phase() >= PARTNERS_RUN };
    let deadline = c::now(CLOCK_MONOTONIC) + 2 * SECOND;
    while !may_start() && c::now(CLOCK_MONOTONIC) < deadline {
        c::nap(POLL);
    }
}

pub fn at_test_end(thread: &Thread) {
    if is_on() && thread.slot.get() == HOLDER_SLOT {
        advance(HOLDER_DONE);
    } else if is_on() {
        arena::word(Word::PairFinished).fetch_add(1, SeqCst);
    }
}

#[derive(PartialEq)]
pub enum Role {
    Holder,
    Partner,
}

/// The calling test's part in the trial, if that is a pair at exactly this resource.
pub fn role(resource: &str) -> Option<Role> {
    let (thread, _) = (arena::text(Word::PairResource) == resource.as_bytes()).then(threads::in_test).flatten()?;
    Some(if thread.test_slot() == HOLDER_SLOT { Role::Holder } else { Role::Partner })
}

pub fn is_holder_paused() -> bool {
    phase() == PARTNERS_RUN
}

/// Holds a partner in a way that the holder can feel too, and so out of the holder's allowance.
pub fn hold_partner() {
    advance(HOLDER_RESUMES);
    hold(arena::test_state(HOLDER_SLOT), || phase() == HOLDER_DONE);
}

pub fn around<T>(resource: &[u8], call: impl FnOnce() -> T) -> T {
    let is_shared = is_on()
        && resource.strip_prefix(arena::text(Word::PairResource)).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
    let Some((thread, test)) = is_shared.then(threads::in_test).flatten() else { return call() };
    let is_holder = thread.test_slot() == HOLDER_SLOT;
    let calls = if is_holder { &test.pair_calls } else { arena::word(Word::PairPartnerCalls) };
    let step = 2 * calls.fetch_add(1, SeqCst);
    reach(test, is_holder, step);
    let result = call();
    reach(test, is_holder, step + 1);
    result
}

fn reach(test: &TestState, is_holder: bool, step: u64) {
    if is_holder && step == arena::get(Word::PairStep) {
        advance(PARTNERS_RUN);
        // Rust holds a lock around each call on the environment, so the pause must move to just after that lock.
        let is_locked_out =
            || arena::text(Word::PairResource).starts_with(b"env:") && arena::get(Word::PairPartnerIsBlocked) != 0;
        let stuck_for = Cell::new(0);
        let is_stuck = || {
            stuck_for.set(if arena::get(Word::PairPartnersStuck) == 0 { 0 } else { stuck_for.get() + 1 });
            stuck_for.get() > POLLS_WHILE_STUCK && arena::text(Word::PairResource).starts_with(b"static:")
        };
        hold(test, || partners_are_done() || is_locked_out() || is_stuck());
        arena::set(Word::PairAwaitsUnlock, u64::from(is_locked_out() && !partners_are_done()));
    } else if !is_holder && step + 1 == arena::get(Word::PairSwap) {
        advance(HOLDER_RESUMES);
        hold(test, || phase() == HOLDER_DONE);
    }
}

fn partners_are_done() -> bool {
    phase() > PARTNERS_RUN || arena::get(Word::PairFinished) >= arena::get(Word::PairPartners)
}

/// A partner is waiting for something that only the holder can give it.
pub struct Stuck;

impl Drop for Stuck {
    fn drop(&mut self) {
        arena::word(Word::PairPartnersStuck).fetch_sub(1, SeqCst);
    }
}

pub fn blocking_on(lock: usize, is_untimed: bool) -> Option<Stuck> {
    let partner = is_on().then(threads::in_test).flatten().filter(|(thread, _)| thread.test_slot() != HOLDER_SLOT);
    let (_, test) = partner.filter(|_| image::holding(lock, 1).is_some())?;
    arena::set(Word::PairPartnerIsBlocked, 1);
    (is_untimed && test.threads.load(SeqCst) == 0).then(|| {
        arena::word(Word::PairPartnersStuck).fetch_add(1, SeqCst);
        Stuck
    })
}

pub fn after_unlocking() {
    let holder = is_on().then(threads::in_test).flatten().filter(|(thread, _)| thread.test_slot() == HOLDER_SLOT);
    if let Some((_, test)) = holder.filter(|_| arena::word(Word::PairAwaitsUnlock).swap(0, SeqCst) != 0) {
        hold(test, partners_are_done);
    }
}

/// The limit matters when the other side is blocked on a lock that this one has.
fn hold(test: &TestState, is_over: impl Fn() -> bool) {
    let deadline = c::now(CLOCK_MONOTONIC) + arena::get(Word::PairLimit);
    while !is_over() && c::now(CLOCK_MONOTONIC) < deadline && stall::pause(test, POLL) {}
}
