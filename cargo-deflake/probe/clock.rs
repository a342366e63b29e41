//! Readings of the time, and the moved calendar. File times and deadlines move with it; monotonic clocks do not.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

use crate::arena::{self, TestState};
use crate::c::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, MICROSECOND, MILLISECOND, SECOND, Timespec};
use crate::wire::{Word, stall, touch};
use crate::{record, schedule, sites, threads};

/// A test's first reading falls this far short of the boundary that it is to cross.
const APPROACH: u64 = 20 * MILLISECOND;

fn moved(time: u64) -> u64 {
    time.wrapping_add(arena::get(Word::ClockOffset))
}

/// A deadline as the kernel must see it.
pub fn true_deadline(clock: c_int, deadline: Timespec) -> Timespec {
    match arena::get(Word::ClockOffset) as i64 {
        offset if offset != 0 && clock == CLOCK_REALTIME => {
            Timespec::of(deadline.total().saturating_add_signed(-offset))
        }
        _ => match seeded_uptime().filter(|_| clock != CLOCK_REALTIME) {
            Some(now) => Timespec::of(c::now(clock).saturating_add(deadline.total().saturating_sub(now))),
            None => schedule::time::true_deadline(clock, deadline),
        },
    }
}

/// How long it is until a deadline that the test has set.
pub fn until(clock: c_int, deadline: Timespec) -> u64 {
    let real = || {
        if clock == CLOCK_REALTIME { moved(c::now(clock)) } else { seeded_uptime().unwrap_or_else(|| c::now(clock)) }
    };
    deadline.total().saturating_sub(schedule::time::now(clock).unwrap_or_else(real))
}

/// The monotonic clock as the seed decides it, if it does. It moves in leaps, so that a generator which seeds itself
/// from one of the first readings gets the same number every time.
fn seeded_uptime() -> Option<u64> {
    const LEAP: u64 = 50 * MILLISECOND;
    let start = Some(arena::get(Word::Uptime)).filter(|&start| start != 0 && threads::in_test().is_some())?;
    let now = c::now(CLOCK_MONOTONIC);
    arena::set_once(Word::UptimeSince, now);
    Some(start + now.saturating_sub(arena::get(Word::UptimeSince)) / LEAP * LEAP)
}

fn read_timer(test: &TestState, clock: c_int, real: Timespec) -> u64 {
    record::touch(touch::TIMER_READING, b"", 0);
    let step = sites::reach(test).map(|site| 2 * site);
    step.inspect(|&step| crate::stall::pause_at(test, stall::SITE, step));
    let real = || if step.is_some() { c::now(clock) } else { real.total() };
    let time = schedule::time::read(clock).or_else(seeded_uptime).unwrap_or_else(real);
    step.inspect(|&step| crate::stall::pause_at(test, stall::SITE, step + 1));
    if arena::get(Word::StallPoint) == stall::READING {
        crate::stall::pause_at(test, stall::READING, test.timer_readings.fetch_add(1, SeqCst));
    }
    time
}

fn read_calendar() -> u64 {
    record::touch(touch::CLOCK_READING, b"", 0);
    let boundary = arena::get(Word::ClockBoundary);
    if let Some((_, test)) = threads::in_test().filter(|_| boundary != 0) {
        let remaining = || boundary.saturating_sub(moved(c::now(CLOCK_REALTIME)));
        let nth = test.clock_readings.fetch_add(1, SeqCst);
        if nth == 0 {
            arena::word(Word::ClockOffset).fetch_add(remaining().saturating_sub(APPROACH), SeqCst);
        }
        while nth == arena::get(Word::ClockCrossing) && remaining() > 0 && crate::stall::pause(test, remaining().max(1))
        {
        }
    }
    let now = schedule::time::read(CLOCK_REALTIME).unwrap_or_else(|| moved(c::now(CLOCK_REALTIME)));
    if let Some((_, test)) = threads::in_test().filter(|_| arena::get(Word::StallPoint) == stall::CALENDAR) {
        crate::stall::pause_at(test, stall::CALENDAR, test.clock_readings.fetch_add(1, SeqCst));
    }
    now
}

hook!(clock_gettime(clock: c_int, time: *mut Timespec) -> c_int, |real| {
    const REALTIME_COARSE: c_int = 5;
    const MONOTONIC_CLOCKS: [c_int; 4] = [1, 4, 6, 7];
    let result = real(clock, time);
    if result == 0 && arena::is_open() {
        if clock == CLOCK_REALTIME || clock == REALTIME_COARSE {
            *time = Timespec::of(read_calendar());
        } else if let Some((_, test)) = threads::in_test().filter(|_| MONOTONIC_CLOCKS.contains(&clock)) {
            *time = Timespec::of(read_timer(test, clock, *time));
        }
    }
    result
});

hook!(gettimeofday(time: *mut [i64; 2], zone: *mut c_void) -> c_int, |real| {
    let result = real(time, zone);
    if result == 0 && !time.is_null() && arena::is_open() {
        let now = read_calendar();
        *time = [(now / SECOND) as i64, (now % SECOND / MICROSECOND) as i64];
    }
    result
});

hook!(time(copy: *mut i64) -> i64, |real| {
    if !arena::is_open() {
        return real(copy);
    }
    let now = (read_calendar() / SECOND) as i64;
    if let Some(copy) = copy.as_mut() {
        *copy = now;
    }
    now
});

hook!(localtime_r(time: *const i64, parts: *mut c_void) -> *mut c_void, |real| {
    record::touch(touch::ZONE, b"", 0);
    real(time, parts)
});

hook!([localtime, mktime](argument: *mut c_void) -> usize, |real| {
    record::touch(touch::ZONE, b"", 0);
    real(argument)
});
