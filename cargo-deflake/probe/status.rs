//! The calls that ask about a file without opening it.

use core::ffi::{c_int, c_uint};

use crate::c::{self, Path, Timespec};
use crate::file_times;
use crate::paths::{self, Place};
use crate::wire::{self, touch};

hook!(access(path: Path, mode: c_int) -> c_int, |real| {
    match c::bytes(path).strip_prefix(wire::MESSAGE) {
        Some(message) => {
            crate::plugin::hear(message);
            0
        }
        None => paths::using(touch::READ, Place::of(path), || real(path, mode)),
    }
});

/// Where the times lie in `struct stat` and in `struct statx`, on both supported targets.
const STAT_TIMES: &[usize] = &[72, 88, 104];
const STATX_TIMES: &[usize] = &[64, 80, 96, 112];

unsafe fn with_seen_times(result: c_int, status: *mut u8, offsets: &[usize]) -> c_int {
    if result == 0 && file_times::are_changed() {
        for &offset in offsets {
            // SAFETY: the call filled in the struct. In `statx` the nanoseconds are followed by zeroed padding.
            unsafe { *status.add(offset).cast::<Timespec>() = file_times::as_seen(*status.add(offset).cast()) };
        }
    }
    result
}

hook!([stat, stat64, lstat, lstat64](path: Path, status: *mut u8) -> c_int, |real| {
    with_seen_times(paths::using(touch::READ, Place::of(path), || real(path, status)), status, STAT_TIMES)
});

hook!([fstat, fstat64](fd: c_int, status: *mut u8) -> c_int, |real| with_seen_times(real(fd, status), status, STAT_TIMES));

hook!([fstatat, fstatat64](folder: c_int, path: Path, status: *mut u8, flags: c_int) -> c_int, |real| {
    let result = paths::using(touch::READ, Place::at(folder, path), || real(folder, path, status, flags));
    with_seen_times(result, status, STAT_TIMES)
});

hook!(statx(folder: c_int, path: Path, flags: c_int, mask: c_uint, status: *mut u8) -> c_int, |real| {
    let result = paths::using(touch::READ, Place::at(folder, path), || real(folder, path, flags, mask, status));
    with_seen_times(result, status, STATX_TIMES)
});

// What the `stat` family compiles to before glibc 2.33, as in most Python wheels.
hook!([__xstat, __xstat64, __lxstat, __lxstat64](version: c_int, path: Path, status: *mut u8) -> c_int, |real| {
    with_seen_times(paths::using(touch::READ, Place::of(path), || real(version, path, status)), status, STAT_TIMES)
});

hook!([__fxstat, __fxstat64](version: c_int, fd: c_int, status: *mut u8) -> c_int, |real| {
    with_seen_times(real(version, fd, status), status, STAT_TIMES)
});

hook!([__fxstatat, __fxstatat64](version: c_int, folder: c_int, path: Path, status: *mut u8, flags: c_int) -> c_int, |real| {
    let result = paths::using(touch::READ, Place::at(folder, path), || real(version, folder, path, status, flags));
    with_seen_times(result, status, STAT_TIMES)
});
