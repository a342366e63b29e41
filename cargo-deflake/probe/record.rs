//! Writes what a test touches to the arena's log.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use crate::schedule::{self, Op};
use crate::wire::{self, Word, touch};
use crate::{arena, c, hash, image, pair, sites, threads};

pub const MOST_FRAMES: usize = 48;
/// A test that reads a whole tree must not crowd out what other tests write.
const MOST_READS: u64 = 2000;

unsafe extern "C" {
    fn backtrace(frames: *mut usize, most: c_int) -> c_int;
    fn sigaltstack(new: *const [usize; 3], old: *mut [usize; 3]) -> c_int;
}

/// The first `backtrace` loads libgcc, which a hook must not do.
pub fn prepare() {
    if arena::get(Word::Locate) != 0 || sites::are_needed() {
        trace(&mut [0; 2]);
    }
}

fn trace(frames: &mut [usize]) -> &[usize] {
    const SS_ONSTACK: usize = 1;
    let mut stack = [0; 3];
    // SAFETY: `stack` is as large as `stack_t`, and `frames` has room for as many as are asked for.
    let depth = c::keeping_errno(|| unsafe {
        sigaltstack(core::ptr::null(), &mut stack);
        // The unwinder needs more room than a signal handler's own stack may have.
        if stack[1] & SS_ONSTACK == 0 { backtrace(frames.as_mut_ptr(), frames.len() as c_int) } else { 0 }
    });
    &frames[..depth as usize]
}

/// Whether anything needs to know which resources are used.
pub fn is_watching() -> bool {
    arena::get(Word::Observe) != 0 || arena::get(Word::PairResource) != 0 || schedule::is_on()
}

/// Records the use of a resource, and makes `call` a point at which a pair can be paused or a thread held.
pub fn using<T>(kind: u8, resource: &[u8], call: impl FnOnce() -> T) -> T {
    touch(kind, resource, 0);
    if !schedule::is_on() {
        return pair::around(resource, call);
    }
    // With its top bit set, the hash is no address.
    let address = hash::name(resource) as usize | 1 << 63;
    schedule::step(if kind == touch::WRITE { Op::Write } else { Op::Read }, address, call)
}

pub fn touch(kind: u8, subject: &[u8], value: u64) {
    if kind == touch::CHILD && arena::is_open() {
        arena::set(Word::HasChildren, 1);
        schedule::expect_outsiders();
    }
    if arena::get(Word::Observe) == 0 && !touch::is_change(kind) && kind != touch::SITE {
        return;
    }
    let Some((thread, test)) = threads::in_test() else { return };
    let name = test.name.load(SeqCst);
    let variant = if kind == touch::EDIT { 0 } else { value };
    let count = arena::count(hash::mix(hash::mix(name, kind.into()), hash::name(subject) ^ variant));
    let is_news = match kind {
        touch::EDIT => count == 1,
        // Only all of them, in order, tell where a file is now.
        _ if touch::is_change(kind) => true,
        _ => count <= 16 || count.is_power_of_two(),
    };
    if !is_news || (kind == touch::READ && test.reads_recorded.fetch_add(1, SeqCst) > MOST_READS) {
        return;
    }
    let head = [name, thread.number.get(), value, count];
    match thread.line.get() {
        _ if arena::get(Word::Locate) == 0 => append(kind, head, &[], subject),
        0 if count <= 4 => append_with_backtrace(kind, head, subject),
        0 => append(kind, head, &[], subject),
        line => append(kind, head, &[line], subject),
    }
}

/// The id of the process in which the tests themselves run.
pub fn test_process() -> u64 {
    Some(arena::get(Word::HarnessProcess)).filter(|&id| id != 0).unwrap_or(arena::get(Word::FirstProcess))
}

/// The calling thread's return addresses. They mean something only in the binary that the command knows.
pub fn backtrace_in_program(frames: &mut [usize; MOST_FRAMES]) -> &[usize] {
    let Some(thread) = threads::current().filter(|_| c::process_id() == test_process()) else { return &[] };
    thread.is_busy.set(true);
    let (all, mut depth) = (trace(frames).len(), 0);
    thread.is_busy.set(false);
    for at in 0..all {
        frames[depth] = frames[at];
        depth += usize::from(image::holding(frames[at], 1).is_some());
    }
    &frames[..depth]
}

#[inline(never)]
fn append_with_backtrace(kind: u8, head: [u64; 4], subject: &[u8]) {
    let mut frames = [0; MOST_FRAMES];
    let depth = backtrace_in_program(&mut frames).len();
    append(kind, head, &frames.map(|frame| frame.wrapping_sub(image::base()) as u64)[..depth], subject);
}

fn append(kind: u8, head: [u64; wire::RECORD_WORDS - 1], frames: &[u64], subject: &[u8]) {
    let Ok(length) = u16::try_from(subject.len()) else { return lose() };
    let size = (wire::RECORD_WORDS + frames.len()) * 8 + subject.len().next_multiple_of(8);
    let reserve = |start: u64| start.checked_add(size as u64).filter(|&end| end <= wire::log_limit(kind) as u64);
    let Ok(start) = arena::word(Word::LogLength).fetch_update(SeqCst, SeqCst, reserve) else { return lose() };
    let start = wire::LOG_AT + start as usize;
    // SAFETY: this thread alone was given these `size` bytes of the log.
    unsafe {
        let record = arena::at(start).cast::<u64>();
        head.iter().chain(frames).enumerate().for_each(|(index, &word)| *record.add(1 + index) = word);
        record.add(wire::RECORD_WORDS + frames.len()).cast::<u8>().copy_from(subject.as_ptr(), subject.len());
    }
    arena::atomic(start).store(wire::shape(kind, frames.len() as u8, length), SeqCst);
}

/// Tells the command that the test did something that the log does not show.
pub fn lose() {
    let Some((_, test)) = threads::in_test().filter(|(_, test)| test.is_incomplete.load(SeqCst) == 0) else { return };
    let index = arena::word(Word::IncompleteTests).fetch_add(1, SeqCst) as usize;
    if index < wire::MOST_INCOMPLETE {
        arena::atomic(wire::INCOMPLETE_AT + index * 8).store(test.name.load(SeqCst), SeqCst);
    }
    test.is_incomplete.store(1, SeqCst);
}
