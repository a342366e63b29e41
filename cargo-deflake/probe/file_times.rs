//! The times of files: moved with the calendar, or as coarse as a kernel that stamps them from its tick.

use core::ffi::c_int;

use crate::c::{self, CLOCK_REALTIME, MICROSECOND, MILLISECOND, Path, SECOND, Timespec};
use crate::wire::Word;
use crate::{arena, hash};

pub fn are_changed() -> bool {
    arena::get(Word::FileTimesSince) != 0
}

/// A tick begins with the first test, so that its replay does not depend on luck. Seconds begin where they do.
pub fn at_test_start() {
    const REALTIME_COARSE: c_int = 5;
    if (1..SECOND).contains(&arena::get(Word::FileTimeGrain)) {
        // It begins just before one of the kernel's own, which drift.
        arena::set_once(Word::FileTimeOrigin, c::now(REALTIME_COARSE) - MILLISECOND / 2);
    }
}

/// A file's time as the test is to see it. Those from before the trial stay as they are.
pub fn as_seen(time: Timespec) -> Timespec {
    // The kernel stamps files from a clock that lags by a tick.
    let recent = arena::get(Word::FileTimesSince) - 20 * MILLISECOND..c::now(CLOCK_REALTIME) + SECOND;
    if !recent.contains(&time.total()) {
        return time;
    }
    let was_set = time.nanoseconds == 0 || arena::has_counted(key(time));
    let spare =
        time.total().saturating_sub(arena::get(Word::FileTimeOrigin)).checked_rem(arena::get(Word::FileTimeGrain));
    let spare = spare.filter(|_| !was_set).unwrap_or(0);
    Timespec::of((time.total() - spare).wrapping_add(arena::get(Word::ClockOffset)))
}

fn key(time: Timespec) -> u64 {
    hash::mix(time.total(), Word::FileTimeGrain as u64)
}

/// A time that a program sets is stored exactly. `times` is null or a pair.
pub unsafe fn before_setting(times: *const [Timespec; 2]) {
    // SAFETY: the caller vouches for the pair.
    if let Some(times) = unsafe { times.as_ref() }.filter(|_| arena::get(Word::FileTimeGrain) != 0) {
        times.iter().for_each(|&time| _ = arena::count(key(time)));
    }
}

hook!(utimensat(folder: c_int, path: Path, times: *const [Timespec; 2], flags: c_int) -> c_int, |real| {
    before_setting(times);
    real(folder, path, times, flags)
});

hook!(futimens(fd: c_int, times: *const [Timespec; 2]) -> c_int, |real| {
    before_setting(times);
    real(fd, times)
});

/// The same for the older calls, whose times have microseconds.
unsafe fn before_setting_roughly(times: *const [Timespec; 2]) {
    let exact = |time: Timespec| Timespec { nanoseconds: time.nanoseconds.saturating_mul(MICROSECOND as i64), ..time };
    // SAFETY: the caller passes null or a pair, and `timeval` has the layout of `timespec`.
    unsafe { times.as_ref().inspect(|times| before_setting(&times.map(exact))) };
}

// The first argument is a path or a descriptor.
hook!([utimes, lutimes, futimes](file: usize, times: *const [Timespec; 2]) -> c_int, |real| {
    before_setting_roughly(times);
    real(file, times)
});
