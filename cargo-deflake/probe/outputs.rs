//! The calls by which a test puts something where another thread or process can see it: a child, a file, a write.
//! A stall may come just before or just after each.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use crate::arena::{self, TestState};
use crate::c::{self, FileType, MILLISECOND, Status};
use crate::paths::{self, Place};
use crate::text::Text;
use crate::threads::{self, Thread};
use crate::wire::{Word, stall, touch};
use crate::{network, record, requests, schedule};

/// Later calls are counted, but not offered to the command.
const MOST_OFFERED: u64 = 256;

/// A test started this process.
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// A thread's last write, unless it has read since.
#[derive(Clone, Copy, Default)]
pub struct LastWrite {
    /// Plus one.
    fd: c_int,
    /// The step after it; 0 if it followed another, since the first gap is enough.
    step: u64,
}

pub fn become_child() {
    IS_CHILD.store(true, Relaxed);
}

/// The calling thread and its test, if calls of this kind must be counted.
fn counting(point: u64) -> Option<(&'static Thread, &'static TestState)> {
    (arena::get(Word::Observe) != 0 || arena::get(Word::StallPoint) == point).then(threads::in_test).flatten()
}

fn between_steps<T>(test: &TestState, point: u64, nth: u64, call: impl FnOnce() -> T) -> T {
    crate::stall::pause_at(test, point, 2 * nth);
    let result = call();
    crate::stall::pause_at(test, point, 2 * nth + 1);
    result
}

/// A child of `vfork` calls this in its parent's memory.
pub fn before_spawn() {
    if let Some((thread, test)) = counting(stall::SPAWN).filter(|_| !IS_CHILD.load(Relaxed)) {
        crate::stall::pause_at(test, stall::SPAWN, 2 * test.spawns.load(SeqCst));
        thread.has_spawned.set(true);
    }
}

/// The code between a `fork` and its exec is the project's own, and races with the parent's.
pub fn after_fork_in_child() {
    if let Some((_, test)) = counting(stall::FORKED).filter(|_| !IS_CHILD.load(Relaxed)) {
        let nth = test.forks.fetch_add(1, SeqCst);
        if nth < MOST_OFFERED {
            record::touch(touch::FORKED_STEP, b"", 2 * nth);
        }
        crate::stall::pause_at(test, stall::FORKED, 2 * nth);
    }
    become_child();
}

/// `vfork` does not return through a hook, so this is also called at each `close`, which soon follows it.
pub extern "C" fn after_spawn() {
    let Some((thread, test)) = counting(stall::SPAWN).filter(|_| !IS_CHILD.load(Relaxed)) else { return };
    if !thread.has_spawned.take() {
        return;
    }
    let nth = test.spawns.fetch_add(1, SeqCst);
    if nth < MOST_OFFERED {
        record::touch(touch::SPAWN_STEP, b"", 2 * nth + 1);
        thread.unfed_child.set(2 * nth + 1);
    }
    if crate::stall::is_aimed_at(stall::SPAWN, 2 * nth + 1) {
        // Once the child has ended, a longer pause shows nothing more.
        let (had_ended, end) = (has_ended_child(), c::now(c::CLOCK_MONOTONIC) + arena::get(Word::StallLength));
        let goes_on = || c::now(c::CLOCK_MONOTONIC) < end && (had_ended || !has_ended_child());
        while goes_on() && crate::stall::pause(test, MILLISECOND) {}
    }
}

fn has_ended_child() -> bool {
    const ENDED_NO_HANG_LEFT_WAITABLE: c_int = 4 | 1 | 0x100_0000;
    let mut about = [0; 32];
    // SAFETY: the buffer is as large as `siginfo_t`.
    c::keeping_errno(|| unsafe {
        real!(waitid(c_int, c_int, *mut [c_int; 32], c_int) -> c_int)(0, 0, &mut about, ENDED_NO_HANG_LEFT_WAITABLE)
    });
    about[0] != 0
}

/// Runs a call that creates or empties a file.
pub fn emptying(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    let Some((_, test)) = counting(stall::CREATE).filter(|_| !place.is_device()) else { return call() };
    let nth = test.creations.fetch_add(1, SeqCst);
    if nth < MOST_OFFERED && arena::get(Word::Observe) != 0 {
        offer_empty_file(place, 2 * nth + 1);
    }
    between_steps(test, stall::CREATE, nth, call)
}

/// Not inlined, so that only an observed call takes the stack for the text.
#[inline(never)]
fn offer_empty_file(place: Place, step: u64) {
    let mut resource = Text::of(&[]);
    paths::push_resource(&mut resource, place.folder, place.name());
    record::touch(touch::EMPTY_FILE, resource.bytes(), step);
}

pub fn writing(fd: c_int, flags: c_int, call: impl FnOnce() -> isize) -> isize {
    requests::before_sending(fd);
    let call = || schedule::calls::sending(fd, flags, call);
    // What a test prints is for the framework, but what its child prints may be for the test.
    let is_child = IS_CHILD.load(Relaxed);
    let Some((thread, test)) = counting(stall::WRITE).filter(|_| fd > 2 || is_child) else { return call() };
    let file_type = Status::of(fd).map_or(FileType::Other, |status| status.file_type());
    if file_type == FileType::Other {
        return call();
    }
    if let step @ 1.. = if file_type == FileType::Pipe { thread.unfed_child.take() } else { 0 } {
        record::touch(touch::FEED, b"", step);
    }
    let (nth, last) = (test.writes.fetch_add(1, SeqCst), thread.last_write.get());
    let follows = last.fd == fd + 1;
    thread.last_write.set(LastWrite { fd: fd + 1, step: if follows { 0 } else { 2 * nth + 1 } });
    let is_in_background = file_type == FileType::File && thread.number.get() != 0 && !is_child;
    let step = if follows { Some(last.step).filter(|&step| step != 0) } else { is_in_background.then_some(2 * nth) };
    step.filter(|_| nth < MOST_OFFERED).inspect(|&step| record::touch(touch::WRITE_STEP, b"", step));
    between_steps(test, stall::WRITE, nth, call)
}

/// A write that follows a read is an answer, and no second part of the last one.
pub fn after_reading() {
    counting(stall::WRITE).inspect(|(thread, _)| _ = thread.last_write.take());
}

hook!(send(fd: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize, |real| {
    writing(fd, flags, || real(fd, buffer, length, flags))
});

hook!(sendto(fd: c_int, buffer: *const c_void, length: usize, flags: c_int, to: *const c_void, size: u32) -> isize, |real| {
    network::before_reaching(to.cast(), size);
    writing(fd, flags, || real(fd, buffer, length, flags, to, size))
});

hook!(sendmsg(fd: c_int, message: *const c_void, flags: c_int) -> isize, |real| {
    // A message starts with its address and that address's length.
    if !message.is_null() {
        network::before_reaching(*message.cast(), *message.cast::<u32>().add(2));
    }
    writing(fd, flags, || real(fd, message, flags))
});

hook!(writev(fd: c_int, parts: *const c_void, count: c_int) -> isize, |real| writing(fd, 0, || real(fd, parts, count)));
