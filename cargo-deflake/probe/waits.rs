//! The calls in which a thread sleeps or blocks.

use core::ffi::{c_int, c_long, c_uint, c_void};

use crate::c::{self, CLOCK_MONOTONIC, CLOCK_REALTIME, MICROSECOND, MILLISECOND, SECOND, Timespec};
use crate::schedule::calls::{self, Polled};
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

/// Runs a wait that ends at `deadline` on `clock`. `scheduled` is given its length, and may do it in place of `wait`,
/// which is given the deadline as the kernel must see it.
unsafe fn until<T>(
    kind: u8,
    (clock, deadline): (c_int, *const Timespec),
    scheduled: impl FnOnce(Option<u64>) -> Option<T>,
    wait: impl FnOnce(*const Timespec) -> T,
) -> T {
    // SAFETY: the caller passes null or a valid deadline.
    let deadline = unsafe { deadline.as_ref() };
    let length = deadline.map(|&deadline| clock::until(clock, deadline));
    let really = || match deadline {
        Some(&deadline) => wait(&clock::true_deadline(clock, deadline)),
        None => wait(core::ptr::null()),
    };
    waiting(kind, length, || scheduled(length).unwrap_or_else(really))
}

fn sleeping(length: Option<u64>, sleep: impl FnOnce() -> c_int) -> c_int {
    waiting(touch::SLEEP, length, || calls::sleep(length).unwrap_or_else(sleep))
}

/// `wait` is given its timeout.
fn waiting_for_events(fd: c_int, timeout: c_int, wait: impl Fn(c_int) -> c_int) -> c_int {
    let limit = milliseconds(timeout);
    waiting(touch::TIMEOUT, limit, || calls::epoll(fd, limit, || wait(0)).unwrap_or_else(|| wait(timeout)))
}

unsafe fn length_of(time: *const Timespec) -> Option<u64> {
    // SAFETY: the caller passes null or a valid time.
    unsafe { time.as_ref() }.map(|time| time.total())
}

fn milliseconds(timeout: c_int) -> Option<u64> {
    u64::try_from(timeout).ok().map(|timeout| timeout * MILLISECOND)
}

hook!(nanosleep(length: *const Timespec, left: *mut Timespec) -> c_int, |real| {
    sleeping(length_of(length), || real(length, left))
});

hook!(usleep(length: c_uint) -> c_int, |real| sleeping(Some(u64::from(length) * MICROSECOND), || real(length)));

hook!(clock_nanosleep(clock: c_int, flags: c_int, time: *const Timespec, left: *mut Timespec) -> c_int, |real| {
    const TIMER_ABSTIME: c_int = 1;
    match flags & TIMER_ABSTIME {
        0 => sleeping(length_of(time), || real(clock, flags, time, left)),
        _ => until(touch::SLEEP, (clock, time), calls::sleep, |deadline| real(clock, flags, deadline, left)),
    }
});

hook!(poll(fds: *mut Polled, count: usize, timeout: c_int) -> c_int, |real| {
    let limit = milliseconds(timeout);
    let scheduled = || calls::poll(fds, count, limit, || real(fds, count, 0));
    waiting(touch::TIMEOUT, limit, || scheduled().unwrap_or_else(|| real(fds, count, timeout)))
});

// Before 3.11, Python sleeps by selecting on nothing.
hook!(select(count: c_int, reads: Opaque, writes: Opaque, errors: Opaque, timeout: *mut [u64; 2]) -> c_int, |real| {
    let length = timeout.as_ref().map(|time| time[0].saturating_mul(SECOND).saturating_add(time[1].saturating_mul(MICROSECOND)));
    waiting(if count == 0 { touch::SLEEP } else { touch::TIMEOUT }, length, || real(count, reads, writes, errors, timeout))
});

hook!(epoll_wait(fd: c_int, events: Opaque, most: c_int, timeout: c_int) -> c_int, |real| {
    waiting_for_events(fd, timeout, |timeout| real(fd, events, most, timeout))
});

hook!(epoll_pwait(fd: c_int, events: Opaque, most: c_int, timeout: c_int, mask: Opaque) -> c_int, |real| {
    waiting_for_events(fd, timeout, |timeout| real(fd, events, most, timeout, mask))
});

hook!(sem_wait(semaphore: Opaque) -> c_int, |real| waiting(touch::TIMEOUT, None, || real(semaphore)));

hook!([sem_timedwait, pthread_mutex_timedlock](lock: Opaque, deadline: *const Timespec) -> c_int, |real| {
    until(touch::TIMEOUT, (CLOCK_REALTIME, deadline), |_| None, |deadline| real(lock, deadline))
});

hook!(sem_clockwait(semaphore: Opaque, clock: c_int, deadline: *const Timespec) -> c_int, |real| {
    until(touch::TIMEOUT, (clock, deadline), |_| None, |deadline| real(semaphore, clock, deadline))
});

// These return holding a mutex, so a pause here would stall every thread. Only the deadline is translated.
hook!(pthread_cond_timedwait(condition: Opaque, mutex: Opaque, deadline: *const Timespec) -> c_int, |real| {
    // The variable's clock is private to libc, but no machine has been up for thirty years.
    let is_calendar = (*deadline).total() > 1_000_000_000 * SECOND;
    real(condition, mutex, &clock::true_deadline(if is_calendar { CLOCK_REALTIME } else { CLOCK_MONOTONIC }, *deadline))
});

hook!(pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: c_int, deadline: *const Timespec) -> c_int, |real| {
    real(condition, mutex, clock, &clock::true_deadline(clock, *deadline))
});

hook!(read(fd: c_int, buffer: Opaque, length: usize) -> isize, |real| {
    entropy::after_reading(fd, buffer.cast(), waiting(0, None, || calls::receiving(fd, 0, || real(fd, buffer, length))))
});

hook!(recv(fd: c_int, buffer: Opaque, length: usize, flags: c_int) -> isize, |real| {
    waiting(0, None, || calls::receiving(fd, flags, || real(fd, buffer, length, flags)))
});

hook!(accept4(fd: c_int, address: Opaque, length: Opaque, flags: c_int) -> c_int, |real| {
    let accepted = waiting(0, None, || calls::receiving(fd, 0, || real(fd, address, length, flags) as isize)) as c_int;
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
    const WAKE_BITSET: usize = 10;
    const PRIVATE: usize = 128;
    const ON_CALENDAR: usize = 256;
    // SAFETY: the arguments are the caller's, and for these two operations the fourth is a time.
    unsafe {
        let call = |time: *const Timespec| real(c::number::FUTEX, word, operation, value, time as usize, other, mask);
        let time = timeout as *const Timespec;
        let _blocked = matches!(operation & 0x7f, WAIT | WAIT_BITSET).then(|| pair::blocking_on(word, time.is_null()));
        // A word that is not private may be another process's too.
        let scheduled =
            |limit| (operation & PRIVATE != 0).then(|| calls::futex_wait(word, value as u32, limit)).flatten();
        let clock = if operation & ON_CALENDAR != 0 { CLOCK_REALTIME } else { CLOCK_MONOTONIC };
        match operation & 0x7f {
            WAKE | WAKE_BITSET => {
                let wake = |most: u32| real(c::number::FUTEX, word, operation, most as usize, timeout, other, mask);
                let woken = calls::futex_wake(word, value as u32, wake);
                pair::after_unlocking();
                woken
            }
            WAIT => {
                waiting(touch::TIMEOUT, length_of(time), || scheduled(length_of(time)).unwrap_or_else(|| call(time)))
            }
            WAIT_BITSET => until(touch::TIMEOUT, (clock, time), scheduled, call),
            _ => call(time),
        }
    }
}
