//! The probe's view of the arena that `wire` lays out.

use core::ffi::{c_char, c_int};
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering::SeqCst};

use crate::wire::{self, Word};
use crate::{c, environment};

const COUNT_MASK: u64 = (1 << 16) - 1;

static BASE: AtomicPtr<u8> = AtomicPtr::new(core::ptr::null_mut());

/// What all the threads and processes of one test share.
#[repr(C)]
pub struct TestState {
    pub name: AtomicU64,
    pub threads: AtomicU64,
    pub waits: AtomicU64,
    pub timer_readings: AtomicU64,
    pub clock_readings: AtomicU64,
    pub requests: AtomicU64,
    pub pair_calls: AtomicU64,
    pub reads_recorded: AtomicU64,
    pub table_calls: AtomicU64,
    pub releases: AtomicU64,
    pub spawns: AtomicU64,
    pub forks: AtomicU64,
    pub creations: AtomicU64,
    pub writes: AtomicU64,
    pub sites: AtomicU64,
    pub backtraces: AtomicU64,
    /// How long the test has been held up so far, and until when.
    pub stalled: AtomicU64,
    pub stalled_until: AtomicU64,
    /// The thread whose wait is to be outlasted, and until when the others are held.
    pub waiter: AtomicU64,
    pub hold_until: AtomicU64,
    pub graces: AtomicU64,
    /// It is listed among the tests that lost a record.
    pub is_incomplete: AtomicU64,
}

const _: () = assert!(size_of::<TestState>() <= wire::SLOT_BYTES);

unsafe extern "C" {
    fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64;
    fn pread(fd: c_int, buffer: *mut u64, size: usize, offset: i64) -> isize;
}

/// Maps the arena. Until this succeeds every hook only calls the original.
pub fn open() -> bool {
    const READ_WRITE_CLOEXEC: c_int = 0o2000002;
    const SEEK_END: c_int = 2;
    let path = environment::lookup(wire::ARENA_VARIABLE.to_bytes());
    if path.is_null() {
        return false;
    }
    // SAFETY: `path` is a C string from the environment, and the mapping covers a file of the checked size.
    c::keeping_errno(|| unsafe {
        let fd = real!(open(*const c_char, c_int, c_int) -> c_int)(path, READ_WRITE_CLOEXEC, 0);
        let size = lseek(fd, 0, SEEK_END);
        let mut private = 0;
        if size >= wire::TEXT_AT as i64 && pread(fd, &mut private, 8, Word::Private as i64 * 8) == 8 {
            let base = c::mmap(core::ptr::null_mut(), size as usize, 3, if private == 0 { 1 } else { 2 }, fd, 0);
            if base as isize != -1 {
                BASE.store(base, SeqCst);
            }
        }
        c::close(fd);
    });
    is_open()
}

pub fn is_open() -> bool {
    !BASE.load(SeqCst).is_null()
}

/// Only called once the arena is open, with an offset that `wire` lays out.
pub fn at(offset: usize) -> *mut u8 {
    BASE.load(SeqCst).wrapping_add(offset)
}

/// Only called once the arena is open, with an offset that `wire` lays out.
pub fn atomic(offset: usize) -> &'static AtomicU64 {
    // SAFETY: the offset is aligned and inside a mapping that is never removed.
    unsafe { &*at(offset).cast() }
}

/// Only called once the arena is open.
pub fn word(word: Word) -> &'static AtomicU64 {
    atomic(word as usize * 8)
}

pub fn get(which: Word) -> u64 {
    if is_open() { word(which).load(SeqCst) } else { 0 }
}

pub fn set(which: Word, value: u64) {
    word(which).store(value, SeqCst);
}

pub fn set_once(which: Word, value: u64) {
    let _ = word(which).compare_exchange(0, value, SeqCst, SeqCst);
}

pub fn text(which: Word) -> &'static [u8] {
    match get(which) {
        0 => &[],
        // SAFETY: the command wrote this text inside the arena and never changes it.
        span => unsafe { core::slice::from_raw_parts(at((span >> 32) as usize), span as u32 as usize) },
    }
}

/// Slots count from 1, in the order that tests start, and are reused in a ring.
pub fn test_state(slot: u64) -> &'static TestState {
    // SAFETY: the slot is inside the mapping, and any bytes are valid atomics.
    unsafe { &*at(wire::SLOTS_AT + (slot as usize % wire::SLOTS) * wire::SLOT_BYTES).cast() }
}

pub fn begin_test(name: u64) -> u64 {
    let slot = word(Word::TestsStarted).fetch_add(1, SeqCst) + 1;
    let start = wire::SLOTS_AT + (slot as usize % wire::SLOTS) * wire::SLOT_BYTES;
    (start..start + wire::SLOT_BYTES).step_by(8).for_each(|offset| atomic(offset).store(0, SeqCst));
    test_state(slot).name.store(name, SeqCst);
    set(Word::CurrentSlot, slot);
    crate::file_times::at_test_start();
    slot
}

/// Counts one more of `key` across all processes, and returns the new count. A crowded table counts everything as new.
pub fn count(key: u64) -> u64 {
    let tag = key & !COUNT_MASK;
    for cell in cells(key) {
        let counted = cell.fetch_update(SeqCst, SeqCst, |old| match old {
            0 => Some(tag | 1),
            _ if old & !COUNT_MASK == tag => Some(tag | ((old & COUNT_MASK) + 1).min(COUNT_MASK)),
            _ => None,
        });
        if let Ok(old) = counted {
            return ((old & COUNT_MASK) + 1).min(COUNT_MASK);
        }
    }
    1
}

pub fn has_counted(key: u64) -> bool {
    cells(key).any(|cell| cell.load(SeqCst) & !COUNT_MASK == key & !COUNT_MASK)
}

/// Where `key` may be counted. A cell holds the key's upper bits and the count.
fn cells(key: u64) -> impl Iterator<Item = &'static AtomicU64> {
    (0..32).map(move |step| atomic(wire::COUNTERS_AT + ((key >> 16) as usize + step) % wire::COUNTERS * 8))
}
