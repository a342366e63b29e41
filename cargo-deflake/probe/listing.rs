//! The order in which a folder's entries are listed, which no file system promises.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use crate::paths::{self, Place};
use crate::wire::{Word, listing, touch};
use crate::{arena, c, hash, threads};

type Stream = *mut c_void;
type Next = unsafe extern "C" fn(Stream) -> *mut Entry;

/// `struct dirent64`.
#[repr(C)]
pub struct Entry {
    inode: u64,
    offset: i64,
    size: u16,
    kind: u8,
    name: [c_char; 256],
}

/// A stream that has been read to its end and put in order.
struct Reordered {
    stream: AtomicPtr<c_void>,
    entries: AtomicPtr<Entry>,
    next: AtomicPtr<Entry>,
    end: AtomicPtr<Entry>,
}

const fn empty<T>() -> AtomicPtr<T> {
    AtomicPtr::new(core::ptr::null_mut())
}

/// Streams beyond this many at once keep the file system's order.
static OPEN: [Reordered; 64] =
    [const { Reordered { stream: empty(), entries: empty(), next: empty(), end: empty() } }; 64];

fn known(stream: Stream) -> Option<&'static Reordered> {
    OPEN.iter().find(|open| open.stream.load(SeqCst) == stream)
}

unsafe fn reorder(stream: Stream, next: Next) -> Option<&'static Reordered> {
    let open =
        OPEN.iter().find(|open| open.stream.compare_exchange(core::ptr::null_mut(), stream, SeqCst, SeqCst).is_ok())?;
    let (mut entries, mut count) = (core::ptr::null_mut::<Entry>(), 0_usize);
    // SAFETY: `entries` grows ahead of each copy, and a copy takes only the bytes that the entry has.
    unsafe {
        while let entry = next(stream)
            && !entry.is_null()
        {
            if count == 0 || count.is_power_of_two() {
                entries = c::realloc(entries.cast(), (count * 2 + 1) * size_of::<Entry>()).cast();
                assert!(!entries.is_null());
            }
            entries.add(count).cast::<u8>().copy_from(entry.cast(), usize::from((*entry).size).min(size_of::<Entry>()));
            count += 1;
        }
        if count > 0 {
            let (all, seed) = (core::slice::from_raw_parts_mut(entries, count), arena::get(Word::Seed));
            let name = |entry: &Entry| c::bytes(entry.name.as_ptr());
            all.sort_unstable_by(|a, b| match arena::get(Word::Listing) {
                listing::SORTED => name(a).cmp(name(b)),
                listing::REVERSED => name(b).cmp(name(a)),
                _ => hash::mix(seed, hash::name(name(a))).cmp(&hash::mix(seed, hash::name(name(b)))),
            });
        }
    }
    open.entries.store(entries, SeqCst);
    open.next.store(entries, SeqCst);
    open.end.store(entries.wrapping_add(count), SeqCst);
    Some(open)
}

fn forget(stream: Stream) {
    if let Some(open) = known(stream).filter(|_| !stream.is_null()) {
        // SAFETY: the entries came from `realloc`, and nothing may use them after their stream is closed.
        unsafe { c::free(open.entries.swap(core::ptr::null_mut(), SeqCst).cast()) };
        open.stream.store(core::ptr::null_mut(), SeqCst);
    }
}

hook!(opendir(path: *const c_char) -> Stream, |real| paths::using(touch::LIST, Place::of(path), || real(path)));

hook!([readdir, readdir64](stream: Stream) -> *mut Entry, |real| {
    let is_reordering = arena::get(Word::Listing) != 0;
    let open = is_reordering.then(|| known(stream).or_else(|| threads::in_test().and_then(|_| reorder(stream, real))));
    let Some(open) = open.flatten() else { return real(stream) };
    let entry = open.next.load(SeqCst);
    if entry == open.end.load(SeqCst) {
        return core::ptr::null_mut();
    }
    open.next.store(entry.add(1), SeqCst);
    entry
});

hook!(rewinddir(stream: Stream) -> (), |real| {
    forget(stream);
    real(stream)
});

hook!(closedir(stream: Stream) -> c_int, |real| {
    forget(stream);
    real(stream)
});

// A place in the file system's order means nothing in ours.
hook!(telldir(stream: Stream) -> i64, |real| {
    crate::record::touch(touch::OUTSIDE_VIEW, b"", 0);
    real(stream)
});
