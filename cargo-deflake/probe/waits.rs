//! The calls in which a thread sleeps or blocks.

use core::ffi::{c_int, c_long, c_uint, c_void};

use crate::c::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, MICROSECOND, MILLISECOND, SECOND, Timespec};
use crate::wire::touch;
use crate::{arena, clock, entropy, pair, record, stall};

type Opaque = *mut c_void;

fn waiting<T>(kind: u8, length: Option<u64>, wait: impl FnOnce() -> T) -> T {
    match length {
        Some(0) => wait(),
        Some(length) => {
            // Rounded, so that the same line of code always gives the same length.
            let grain = if length < 900 * MICROSECOND { 100 * MICROSECOND } else { MILLISECOND };
            record::touch(kind, b"", (length.saturating_add(grain / 2) / grain).max(1) * grain);
            stall::timed_wait(length, wait)
        }
        None => {
            let result = wait();
            stall::after_waking();
            result
        }
    }
}

/// Runs a wait that ends at `deadline` on `clock`. `wait` is given the deadline as the kernel must see it.
unsafe fn until<T>(kind: u8, clock: c_int, deadline: *const Timespec, wait: impl FnOnce(*const Timespec) -> T) -> T {
    // SAFETY: the caller passes null or a valid deadline.
    let Some(&deadline) = (unsafe { deadline.as_ref() }) else { return waiting(kind, None, || wait(deadline)) };
    let deadline = if clock == CLOCK_REALTIME { clock::true_deadline(deadline) } else { deadline };
    waiting(kind, Some(deadline.total().saturating_sub(c::now(clock))), || wait(&deadline))
}

unsafe fn length_of(time: *const Timespec) -> Option<u64> {
    // SAFETY: the caller passes null or a valid time.
    unsafe { time.as_ref() }.map(|time| time.total())
}

fn milliseconds(timeout: c_int) -> Option<u64> {
    u64::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND)
}

hook!(nanosleep(length: *const Timespec, left: *mut Timespec) -> c_int, |real| {
    waiting(touch::SLEEP, length_of(length), || real(length, left))
});

hook!(usleep(length: c_uint) -> c_int, |real| waiting(touch::SLEEP, Some(u64::from(length) * MICROSECOND), || real(length)));

hook!(clock_nanosleep(clock: c_int, flags: c_int, time: *const Timespec, left: *mut Timespec) -> c_int, |real| {
    const TIMER_ABSTIME: c_int = 1;
    match flags & TIMER_ABSTIME {
        0 => waiting(touch::SLEEP, length_of(time), || real(clock, flags, time, left)),
        _ => until(touch::SLEEP, clock, time, |deadline| real(clock, flags, deadline, left)),
    }
});

hook!(poll(fds: Opaque, count: usize, timeout: c_int) -> c_int, |real| {
    waiting(touch::TIMEOUT, milliseconds(timeout), || real(fds, count, timeout))
});

// Before 3.11, Python sleeps by selecting on nothing.
hook!(select(count: c_int, reads: Opaque, writes: Opaque, errors: Opaque, timeout: *mut [u64; 2]) -> c_int, |real| {
    let length = timeout.as_ref().map(|time| time[0].saturating_mul(SECOND).saturating_add(time[1].saturating_mul(MICROSECOND)));
    waiting(if count == 0 { touch::SLEEP } else { touch::TIMEOUT }, length, || real(count, reads, writes, errors, timeout))
});

hook!(epoll_wait(fd: c_int, events: Opaque, most: c_int, timeout: c_int) -> c_int, |real| {
    waiting(touch::TIMEOUT, milliseconds(timeout), || real(fd, events, most, timeout))
});

hook!(epoll_pwait(fd: c_int, events: Opaque, most: c_int, timeout: c_int, mask: Opaque) -> c_int, |real| {
    waiting(touch::TIMEOUT, milliseconds(timeout), || real(fd, events, most, timeout, mask))
});

hook!(sem_wait(semaphore: Opaque) -> c_int, |real| waiting(touch::TIMEOUT, None, || real(semaphore)));

hook!([sem_timedwait, pthread_mutex_timedlock](lock: Opaque, deadline: *const Timespec) -> c_int, |real| {
    until(touch::TIMEOUT, CLOCK_REALTIME, deadline, |deadline| real(lock, deadline))
});

hook!(sem_clockwait(semaphore: Opaque, clock: c_int, deadline: *const Timespec) -> c_int, |real| {
    until(touch::TIMEOUT, clock, deadline, |deadline| real(semaphore, clock, deadline))
});

// These return holding a mutex, so a pause here would stall every thread. Only the deadline is translated.
hook!(pthread_cond_timedwait(condition: Opaque, mutex: Opaque, deadline: *const Timespec) -> c_int, |real| {
    // The variable's clock is private to libc, but no machine has been up for thirty years.
    let is_calendar = (*deadline).total() > 1_000_000_000 * SECOND;
    real(condition, mutex, &if is_calendar { clock::true_deadline(*deadline) } else { *deadline })
});

hook!(pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: c_int, deadline: *const Timespec) -> c_int, |real| {
    real(condition, mutex, clock, &if clock == CLOCK_REALTIME { clock::true_deadline(*deadline) } else { *deadline })
});

hook!(read(fd: c_int, buffer: Opaque, length: usize) -> isize, |real| waiting(0, None, || real(fd, buffer, length)));

hook!(recv(fd: c_int, buffer: Opaque, length: usize, flags: c_int) -> isize, |real| {
    waiting(0, None, || real(fd, buffer, length, flags))
});

hook!(accept4(fd: c_int, address: Opaque, length: Opaque, flags: c_int) -> c_int, |real| {
    let accepted = waiting(0, None, || real(fd, address, length, flags));
    crate::requests::mark(accepted, false);
    accepted
});

hook!(syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long, |real| {
    match number {
        crate::c::number::GETRANDOM if entropy::fill(a as *mut u8, b) => b as c_long,
        crate::c::number::FUTEX if arena::is_open() => futex(real, [a, b, c, d, e, f]),
        _ => crate::syscalls::observe(real, number, [a, b, c, d, e, f]),
    }
});

unsafe fn futex(real: c::Syscall, [word, operation, value, timeout, other, mask]: [usize; 6]) -> c_long {
    const WAIT: usize = 0;
    const WAKE: usize = 1;
    const WAIT_BITSET: usize = 9;
    const ON_CALENDAR: usize = 256;
    // SAFETY: the arguments are the caller's, and for these two operations the fourth is a time.
    unsafe {
        let call = |time: *const Timespec| real(c::number::FUTEX, word, operation, value, time as usize, other, mask);
        let time = timeout as *const Timespec;
        if matches!(operation & 0x7f, WAIT | WAIT_BITSET) {
            pair::before_blocking_on(word);
        }
        match operation & 0x7f {
            WAKE => {
                let woken = call(time);
                pair::after_unlocking();
                woken
            }
            WAIT => waiting(touch::TIMEOUT, length_of(time), || call(time)),
            WAIT_BITSET if operation & ON_CALENDAR != 0 => until(touch::TIMEOUT, CLOCK_REALTIME, time, call),
            WAIT_BITSET => until(touch::TIMEOUT, CLOCK_MONOTONIC, time, call),
            _ => call(time),
        }
    }
}
