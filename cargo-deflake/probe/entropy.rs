//! Seeded entropy: one stream for each thread below each test.

use core::ffi::{c_int, c_uint};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::c::Status;
use crate::wire::{Word, touch};
use crate::{arena, hash, record, threads};

/// Until a device of entropy has been opened, no read needs a closer look.
static HAS_DEVICE: AtomicBool = AtomicBool::new(false);

pub fn before_opening(path: &[u8]) {
    if matches!(path, b"/dev/urandom" | b"/dev/random") {
        HAS_DEVICE.store(true, Relaxed);
    }
}

/// Replaces what a read has put in the buffer, if that came from such a device.
pub unsafe fn after_reading(fd: c_int, buffer: *mut u8, length: isize) -> isize {
    const DEVICES: [u64; 2] = [0x108, 0x109];
    if length > 0 && HAS_DEVICE.load(Relaxed) && Status::of(fd).is_some_and(|it| DEVICES.contains(&it.device())) {
        // SAFETY: the read has filled that many bytes.
        unsafe { fill(buffer, length as usize) };
    }
    length
}

/// Fills the buffer from the calling thread's stream. Returns false if it has none.
pub unsafe fn fill(buffer: *mut u8, length: usize) -> bool {
    let has_stream = |thread: &&threads::Thread| !thread.is_stray.get() && !thread.is_busy.get();
    // A length of 0 only asks whether the call exists, which the first test to need entropy does for them all.
    let Some(thread) = threads::current().filter(has_stream).filter(|_| length > 0 && !buffer.is_null()) else {
        return false;
    };
    record::touch(touch::ENTROPY, b"", 0);
    let stream = hash::mix(arena::get(Word::Seed), thread.lineage.get());
    // SAFETY: the caller's buffer has `length` bytes.
    for chunk in unsafe { core::slice::from_raw_parts_mut(buffer, length) }.chunks_mut(8) {
        thread.draws.set(thread.draws.get() + 1);
        chunk.copy_from_slice(&hash::mix(stream, thread.draws.get()).to_le_bytes()[..chunk.len()]);
    }
    true
}

hook!(getrandom(buffer: *mut u8, length: usize, flags: c_uint) -> isize, |real| {
    if fill(buffer, length) { length as isize } else { real(buffer, length, flags) }
});

hook!(getentropy(buffer: *mut u8, length: usize) -> c_int, |real| {
    if length <= 256 && fill(buffer, length) { 0 } else { real(buffer, length) }
});
