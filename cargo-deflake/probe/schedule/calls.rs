//! The calls in which a thread could block, done so that it gives up its turn instead. Descriptors stay real: the
//! thread waits until the kernel says that its call would not block.
//!
//! A function that gives `None` has done nothing, and the caller makes the real call.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use super::decide::{Effect, On};
use super::op::End;
use super::{Op, Turn, Woken, expect_outsiders, let_go, sent_on, step};
use crate::c::{self, MICROSECOND, SECOND, number, system_call};

const EAGAIN: c_int = 11;
const ETIMEDOUT: c_int = 110;
const SO_RCVTIMEO: c_int = 20;
const SO_SNDTIMEO: c_int = 21;
const POLLIN: i16 = 1;
const POLLOUT: i16 = 4;

/// A thread or a signal handler that is not scheduled has woken a futex, perhaps for one that is.
static HAS_FOREIGN_WAKES: AtomicBool = AtomicBool::new(false);

type Opaque = *mut c_void;

#[repr(C)]
pub struct Polled {
    fd: c_int,
    events: i16,
    happened: i16,
}

unsafe extern "C" {
    fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut [u64; 2], length: *mut u32) -> c_int;
}

fn failure(errno: c_int) -> c_int {
    c::set_errno(errno);
    -1
}

pub fn sleep(length: Option<u64>) -> Option<c_int> {
    let (length, turn) = (length?, Turn::take()?);
    turn.record(Op::Sleep, 0);
    let woken = turn.wait(On::Time, Some(length), &|| false);
    turn.leave(Effect::Call);
    (woken != Woken::LetGo).then_some(0)
}

/// `word` must be valid to read.
pub unsafe fn futex_wait(word: usize, expected: u32, limit: Option<u64>) -> Option<c_long> {
    let turn = Turn::take()?;
    // SAFETY: the caller's word outlives its wait.
    let has_changed = || unsafe { AtomicU32::from_ptr(word as *mut u32) }.load(SeqCst) != expected;
    turn.record(Op::Wait, word);
    let woken =
        (!has_changed()).then(|| turn.wait(On::Word(word), limit, &|| HAS_FOREIGN_WAKES.load(SeqCst) && has_changed()));
    turn.leave(Effect::Call);
    Some(c_long::from(match woken {
        None => failure(EAGAIN),
        Some(Woken::TimedOut) => failure(ETIMEDOUT),
        // A futex may wake for no reason, so its caller looks again.
        Some(Woken::Yes | Woken::LetGo) => 0,
    }))
}

/// `wake` is given the number of threads that the kernel is to wake.
pub fn futex_wake(word: usize, most: u32, wake: impl FnOnce(u32) -> c_long) -> c_long {
    let Some(turn) = Turn::take() else {
        HAS_FOREIGN_WAKES.fetch_or(super::is_on(), SeqCst);
        return wake(most);
    };
    let woken = turn.with(|shared| shared.scheduler.wake(On::Word(word), most)).unwrap_or(0);
    let others = if woken < most { wake(most - woken).max(0) } else { 0 };
    turn.finish(Op::Wake, word, Effect::Call);
    c_long::from(woken) + others
}

/// `fds` must be valid for `count` entries. An error counts as ready, so that the real call reports it.
unsafe fn is_ready(fds: *mut Polled, count: usize) -> bool {
    // SAFETY: the caller vouches for the list.
    c::keeping_errno(|| unsafe { real!(poll(*mut Polled, usize, c_int) -> c_int)(fds, count, 0) != 0 })
}

fn can(fd: c_int, events: i16) -> bool {
    // SAFETY: the list has one entry.
    fd < 0 || unsafe { is_ready(&mut Polled { fd, events, happened: 0 }, 1) }
}

/// Another thread may get there first, between a wake-up and this one's turn, and then the wait goes on.
fn await_descriptor(turn: &Turn, limit: Option<u64>, is_over: &dyn Fn() -> bool) -> Woken {
    let now = || turn.with(|shared| shared.scheduler.now).unwrap_or(0);
    let deadline = limit.map(|limit| now().saturating_add(limit));
    while !is_over() {
        let left = deadline.map(|deadline| deadline.saturating_sub(now()));
        if left == Some(0) {
            return Woken::TimedOut;
        }
        if turn.wait(On::Descriptor, left, is_over) == Woken::LetGo {
            return Woken::LetGo;
        }
    }
    Woken::Yes
}

/// Waits for `is_over`, and then makes `call`, which must not block.
fn polling<T>(limit: Option<u64>, is_over: &dyn Fn() -> bool, call: impl FnOnce() -> T) -> Option<T> {
    let turn = Turn::take()?;
    turn.record(Op::Poll, 0);
    if await_descriptor(&turn, limit, is_over) == Woken::LetGo {
        return None;
    }
    let result = call();
    turn.leave(Effect::Look);
    Some(result)
}

/// `fds` must be valid for `count` entries.
pub unsafe fn poll(fds: *mut Polled, count: usize, limit: Option<u64>, now: impl FnOnce() -> c_int) -> Option<c_int> {
    // SAFETY: the caller vouches for the list.
    polling(limit, &|| unsafe { is_ready(fds, count) }, now)
}

pub fn epoll(fd: c_int, limit: Option<u64>, now: impl FnOnce() -> c_int) -> Option<c_int> {
    polling(limit, &|| can(fd, POLLIN), now)
}

pub fn receiving(fd: c_int, flags: c_int, call: impl FnOnce() -> isize) -> isize {
    crate::outputs::after_reading();
    if super::is_on() && !is_about_the_machine(fd) { transfer(Op::Receive, fd, flags, call) } else { call() }
}

pub fn sending(fd: c_int, flags: c_int, call: impl FnOnce() -> isize) -> isize {
    if super::is_on() { transfer(Op::Send, fd, flags, call) } else { call() }
}

#[inline(never)]
fn transfer(op: Op, fd: c_int, flags: c_int, call: impl FnOnce() -> isize) -> isize {
    const MSG_DONTWAIT: c_int = 0x40;
    const F_GETFL: usize = 3;
    const O_NONBLOCK: c_long = 0o4000;
    let Some(turn) = Turn::take() else { return call() };
    let is_over = || can(fd, if op == Op::Send { POLLOUT } else { POLLIN });
    let blocks =
        || flags & MSG_DONTWAIT == 0 && system_call(number::FCNTL, [fd as usize, F_GETFL, 0]) & O_NONBLOCK == 0;
    let mut has_timed_out = false;
    if !is_over() && blocks() {
        turn.record(Op::Poll, 0);
        match op {
            Op::Send => {
                turn.wait(On::Room, None, &is_over);
                // The real call may now time out, while the reader cannot run.
                if !is_over() && timeout(fd, SO_SNDTIMEO).is_some() {
                    let_go(End::UnseenWait);
                }
            }
            _ => has_timed_out = await_descriptor(&turn, timeout(fd, SO_RCVTIMEO), &is_over) == Woken::TimedOut,
        }
    }
    let result = if has_timed_out { failure(EAGAIN) as isize } else { call() };
    if op == Op::Send {
        sent_on(fd);
    }
    turn.finish(op, 0, if result < 0 { Effect::Look } else { Effect::Call });
    result
}

fn timeout(fd: c_int, option: c_int) -> Option<u64> {
    const SOL_SOCKET: c_int = 1;
    let mut time = [0; 2];
    // SAFETY: the buffer has the size that is passed.
    c::keeping_errno(|| unsafe { getsockopt(fd, SOL_SOCKET, option, &mut time, &mut 16) });
    Some(time[0].saturating_mul(SECOND).saturating_add(time[1] * MICROSECOND)).filter(|&time| time != 0)
}

/// Reading /proc, /sys and the like takes another number of calls on another machine, and so is no step.
fn is_about_the_machine(fd: c_int) -> bool {
    const FILE_SYSTEMS: [u64; 4] = [0x9fa0, 0x6265_6572, 0x27_e0eb, 0x6367_7270];
    let mut about = [0_u64; 16];
    c::keeping_errno(|| system_call(number::FSTATFS, [fd as usize, about.as_mut_ptr() as usize, 0]));
    FILE_SYSTEMS.contains(&about[0])
}

hook!(sched_yield() -> c_int, |real| step(Op::Yield, 0, || real()));

hook!(pthread_join(handle: usize, result: Opaque) -> c_int, |real| {
    let Some(turn) = Turn::take() else { return real(handle, result) };
    let other = turn.with(|shared| {
        let seat = shared.scheduler.taken().find(|&seat| seat != turn.seat && shared.handles[seat] == handle)?;
        Some(shared.scheduler.seats[seat].number)
    });
    turn.record(Op::Join, other.flatten().unwrap_or(0) as usize);
    if let Some(other) = other.flatten() {
        turn.wait(On::Thread(other), None, &|| false);
    }
    let joined = real(handle, result);
    turn.leave(Effect::Call);
    joined
});

hook!(waitpid(process: c_int, status: Opaque, options: c_int) -> c_int, |real| {
    const WNOHANG: c_int = 1;
    const ENDED_AND_LEFT_WAITABLE: c_int = 4 | 0x100_0000;
    const P_PID: c_int = 1;
    let has_ended = || {
        let mut about = [0; 32];
        let ask = real!(waitid(c_int, c_int, *mut [c_int; 32], c_int) -> c_int);
        c::keeping_errno(|| ask(P_PID, process, &mut about, WNOHANG | ENDED_AND_LEFT_WAITABLE) != 0 || about[0] != 0)
    };
    let call = || real(process, status, options);
    let limit = (options == WNOHANG).then_some(0);
    let is_plain = process > 0 && options & !WNOHANG == 0;
    let ended = is_plain.then(|| polling(limit, &has_ended, call)).flatten().unwrap_or_else(call);
    if ended > 0 {
        crate::record::touch(crate::wire::touch::REAP, b"", ended as u64);
    }
    ended
});

hook!(readv(fd: c_int, parts: Opaque, count: c_int) -> isize, |real| receiving(fd, 0, || real(fd, parts, count)));

hook!(recvmsg(fd: c_int, message: Opaque, flags: c_int) -> isize, |real| receiving(fd, flags, || real(fd, message, flags)));

hook!(recvfrom(fd: c_int, buffer: Opaque, length: usize, flags: c_int, from: Opaque, size: Opaque) -> isize, |real| {
    receiving(fd, flags, || real(fd, buffer, length, flags, from, size))
});

hook!(accept(fd: c_int, address: Opaque, length: Opaque) -> c_int, |real| {
    receiving(fd, 0, || real(fd, address, length) as isize) as c_int
});

hook!(shutdown(fd: c_int, how: c_int) -> c_int, |real| step(Op::Send, 0, || real(fd, how)));

pub fn closing(fd: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if super::is_on() && !is_about_the_machine(fd) { step(Op::Send, 0, call) } else { call() }
}

// After any of these the kernel acts in its own time. Each takes at most three numbers or pointers.
hook!([kill, killpg, setitimer, timerfd_create](a: usize, b: usize, c: usize) -> c_int, |real| {
    expect_outsiders();
    real(a, b, c)
});

hook!(alarm(seconds: c_uint) -> c_int, |real| {
    expect_outsiders();
    real(seconds)
});
