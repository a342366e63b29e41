//! The clocks that a scheduled test reads.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::decide::Effect;
use super::op::End;
use super::{Op, Turn};
use crate::c::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, MILLISECOND, SECOND, Timespec};
use crate::wire::Word;
use crate::{arena, threads};

/// The monotonic clock starts here in every run, since some generators seed themselves from it.
const UPTIME: u64 = 100_000 * SECOND;

/// The calendar at the start; 0 unless this process is scheduled.
static CALENDAR: AtomicU64 = AtomicU64::new(0);
static ELAPSED: AtomicU64 = AtomicU64::new(0);
/// The real monotonic clock at the start. In real time, readings are moved on by `LAG` so that they never fall behind it.
static REAL_START: AtomicU64 = AtomicU64::new(0);
static LAG: AtomicU64 = AtomicU64::new(0);
/// What the real monotonic clock lacks to give `ELAPSED`, once the scheduler has let go.
static SKEW: AtomicU64 = AtomicU64::new(0);

pub(super) fn start() {
    REAL_START.store(c::now(CLOCK_MONOTONIC), SeqCst);
    CALENDAR.store(c::now(CLOCK_REALTIME), SeqCst);
}

pub(super) fn publish(elapsed: u64) {
    if arena::get(Word::RealTime) != 0 {
        LAG.fetch_max((c::now(CLOCK_MONOTONIC) - REAL_START.load(SeqCst)).saturating_sub(elapsed), SeqCst);
    }
    ELAPSED.store(elapsed.saturating_add(LAG.load(SeqCst)), SeqCst);
}

/// The margin keeps the clock from running backwards for a thread that is reading it just now.
pub(super) fn run_freely() {
    SKEW.store(ELAPSED.load(SeqCst).saturating_add(2 * MILLISECOND).wrapping_sub(c::now(CLOCK_MONOTONIC)), SeqCst);
}

/// The time that this thread would read, if it is not the true one.
pub fn now(clock: c_int) -> Option<u64> {
    let calendar = CALENDAR.load(SeqCst);
    if calendar == 0 || threads::current().is_none_or(|thread| thread.is_harness.get()) {
        return None;
    }
    let elapsed =
        if super::is_on() { ELAPSED.load(SeqCst) } else { c::now(CLOCK_MONOTONIC).wrapping_add(SKEW.load(SeqCst)) };
    Some(elapsed.saturating_add(if clock == CLOCK_REALTIME { calendar } else { UPTIME }))
}

/// The same, as an operation.
pub fn read(clock: c_int) -> Option<u64> {
    let Some(turn) = Turn::take() else { return now(clock) };
    turn.with(|shared| publish(shared.scheduler.now));
    let time = now(clock);
    turn.finish(Op::Clock, 0, Effect::Look);
    time
}

/// A deadline as the kernel must see it. The scheduler has no part in a wait that needs this.
pub fn true_deadline(clock: c_int, deadline: Timespec) -> Timespec {
    if threads::current().is_some_and(|thread| thread.membership.seat.get() != 0) {
        super::let_go(End::UnseenWait);
    }
    now(clock).map_or(deadline, |now| Timespec::of(c::now(clock).saturating_add(deadline.total().saturating_sub(now))))
}
