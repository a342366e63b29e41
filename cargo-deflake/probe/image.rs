//! Where the main program lies in memory.

use core::ffi::{c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PT_LOAD: u32 = 1;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const EXECUTABLE: u32 = 1;
const WRITABLE: u32 = 2;

static BASE: AtomicUsize = AtomicUsize::new(0);
static END: AtomicUsize = AtomicUsize::new(0);
static HEADERS: AtomicUsize = AtomicUsize::new(0);
static HEADER_COUNT: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
struct Object {
    base: usize,
    name: *const c_char,
    headers: usize,
    header_count: u16,
}

#[repr(C)]
pub struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: usize,
    physical: u64,
    file_size: u64,
    size: usize,
    align: u64,
}

unsafe extern "C" {
    fn dl_iterate_phdr(visit: extern "C" fn(&Object, usize, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
}

pub fn measure() {
    extern "C" fn first(program: &Object, _: usize, _: *mut c_void) -> c_int {
        BASE.store(program.base, Relaxed);
        HEADERS.store(program.headers, Relaxed);
        HEADER_COUNT.store(program.header_count.into(), Relaxed);
        1
    }
    // SAFETY: the callback has the signature that libc expects.
    unsafe { dl_iterate_phdr(first, core::ptr::null_mut()) };
    END.store(segments().map(|segment| segment.range().end).max().unwrap_or(0), Relaxed);
}

pub fn range() -> Range<usize> {
    base()..END.load(Relaxed)
}

pub fn base() -> usize {
    BASE.load(Relaxed)
}

/// Only called after `measure`.
fn headers() -> &'static [Segment] {
    // SAFETY: the loader keeps the program's headers mapped.
    unsafe { core::slice::from_raw_parts(HEADERS.load(Relaxed) as *const Segment, HEADER_COUNT.load(Relaxed)) }
}

pub fn segments() -> impl Iterator<Item = &'static Segment> {
    headers().iter().filter(|segment| segment.kind == PT_LOAD)
}

/// The segment that holds all of `length` bytes at `address`.
pub fn holding(address: usize, length: usize) -> Option<&'static Segment> {
    segments().find(|segment| segment.range().contains(&address) && length <= segment.range().end - address)
}

/// Whether the loader left the page of `address` writable.
pub fn is_writable(address: usize, page: usize) -> bool {
    let sealed = |relro: &Segment| (relro.range().start / page..relro.range().end / page).contains(&(address / page));
    holding(address, 1).is_some_and(|segment| segment.flags & WRITABLE != 0)
        && !headers().iter().any(|segment| segment.kind == PT_GNU_RELRO && sealed(segment))
}

impl Segment {
    pub fn range(&self) -> Range<usize> {
        base() + self.address..base() + self.address + self.size
    }

    pub fn is_data(&self) -> bool {
        self.flags & WRITABLE != 0
    }

    pub fn is_code(&self) -> bool {
        self.flags & EXECUTABLE != 0
    }
}
