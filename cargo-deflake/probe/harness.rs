//! Gives libtest's main thread a private channel, and learns from its events which test starts next.
//!
//! Only that thread's writes reach the real stdout. What tests and their children print goes to stderr, so it can
//! never pass for a result.

use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, Ordering::Relaxed};

use crate::text::{self, Text};
use crate::wire::Word;
use crate::{arena, c, hash, threads};

const EVENT: &[u8] = br#"{ "type": "test""#;
const STARTED: &[u8] = br#"{ "type": "test", "event": "started", "name": ""#;

static CHANNEL: AtomicI32 = AtomicI32::new(-1);
static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(core::ptr::null_mut());
static MID_LINE: AtomicBool = AtomicBool::new(false);

#[repr(C)]
struct Part(*const u8, usize);

unsafe extern "C" {
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn writev(fd: c_int, parts: *const Part, count: c_int) -> isize;
}

pub fn is_this_process() -> bool {
    let mut program = Text::of(&[]);
    // SAFETY: the buffer has the size that is passed.
    program.push_from(|buffer, size| unsafe { c::readlink(c"/proc/self/exe".as_ptr(), buffer, size) });
    !program.bytes().is_empty() && program.bytes() == arena::text(Word::Harness)
}

pub fn remember(arguments: *mut *const c_char) {
    ARGUMENTS.store(arguments, Relaxed);
}

pub fn take_over_stdout() {
    const F_DUPFD_CLOEXEC: c_int = 1030;
    // High enough to stay out of the way of tests that count on low numbers, low enough not to grow the table.
    const FIRST_FREE: c_int = 60;
    // SAFETY: these calls take only numbers.
    unsafe {
        let channel = real!(fcntl(c_int, c_int, c_int) -> c_int)(1, F_DUPFD_CLOEXEC, FIRST_FREE);
        if channel >= 0 && dup2(2, 1) >= 0 {
            CHANNEL.store(channel, Relaxed);
        }
    }
}

hook!(write(fd: c_int, buffer: *const u8, length: usize) -> isize, |real| {
    let channel = CHANNEL.load(Relaxed);
    let harness = (fd == 1 && channel >= 0 && length > 0).then(threads::current).flatten();
    let Some(harness) = harness.filter(|thread| thread.is_harness.get()) else {
        return crate::outputs::writing(fd, 0, || real(fd, buffer, length));
    };
    let written = core::slice::from_raw_parts(buffer, length);
    if let Some(name) = started_name(written) {
        if arena::get(Word::TestsStarted) == 0 {
            forget_bootstrap();
            forget_our_arguments();
        }
        harness.next_test.set(arena::begin_test(hash::name(name)));
    }
    // The command reads lazily, so each event is preceded by the time at which it was written.
    let mut stamp = Text::<24>::sized(&[]);
    if !MID_LINE.swap(!written.ends_with(b"\n"), Relaxed) && written.starts_with(EVENT) {
        stamp.push(b"@");
        stamp.push_number(c::now(c::CLOCK_MONOTONIC), 10);
        stamp.push(b"\n");
    }
    let stamp = stamp.bytes();
    let sent = writev(channel, [Part(stamp.as_ptr(), stamp.len()), Part(buffer, length)].as_ptr(), 2);
    if sent < 0 { sent } else { sent - stamp.len() as isize }
});

fn started_name(written: &[u8]) -> Option<&[u8]> {
    // A test may have left half a line in the buffer of stdout, so the event is looked for at the end.
    let tail = written.strip_suffix(b"\" }\n")?;
    let tail = &tail[tail.len().saturating_sub(8192)..];
    Some(&tail[text::find(tail, STARTED)? + STARTED.len()..])
}

/// libtest has read the variable by now. A build that a test spawns must not see it.
fn forget_bootstrap() {
    // SAFETY: no test is running yet, so nothing else uses the environment.
    unsafe {
        if c::bytes(crate::environment::lookup(b"RUSTC_BOOTSTRAP")) == b"deflake" {
            real!(unsetenv(*const c_char) -> c_int)(c"RUSTC_BOOTSTRAP".as_ptr());
        }
    }
}

/// libtest has read them by now. A test that parses `env::args` would refuse them.
fn forget_our_arguments() {
    let mut argument = ARGUMENTS.load(Relaxed);
    // SAFETY: the array is the process's own and ends with a null, and no test is running yet.
    unsafe {
        let mut is_ours = false;
        while !argument.is_null() && !(*argument).is_null() {
            is_ours |= c::bytes(*argument) == b"-Zunstable-options";
            if is_ours {
                *argument = core::ptr::null();
            }
            argument = argument.add(1);
        }
    }
}
