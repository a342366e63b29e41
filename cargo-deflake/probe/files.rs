//! The calls that open, make, move and remove files, and those on the working folder.

use core::ffi::{c_char, c_int, c_uint, c_void};

use crate::c::{self, Path};
use crate::paths::{self, Place};
use crate::text::Text;
use crate::wire::touch;
use crate::{changes, entropy, outputs, record};

pub const WRITES: c_int = 0o3;
pub const CREATES: c_int = 0o100;
const TRUNCATES: c_int = 0o1000;

pub fn is_writing(flags: c_int) -> bool {
    const IS_NAMELESS: c_int = 0o20000000;
    flags & (WRITES | CREATES | TRUNCATES) != 0 && flags & IS_NAMELESS == 0
}

/// Here and below, a negative result is a failure.
pub fn opening(place: Place, flags: c_int, call: impl FnOnce() -> c_int) -> c_int {
    entropy::before_opening(place.name());
    match flags & (WRITES | TRUNCATES) {
        _ if !is_writing(flags) => paths::using(touch::READ, place, call),
        0 => making(place, call),
        _ if flags & (CREATES | TRUNCATES) != 0 => outputs::emptying(place, || writing(place, call)),
        _ => writing(place, call),
    }
}

/// As `opening`, for a call that fails with a null.
pub fn opening_handle(place: Place, flags: c_int, call: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let mut handle = core::ptr::null_mut();
    opening(place, flags, || {
        handle = call();
        -c_int::from(handle.is_null())
    });
    handle
}

pub fn writing(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    paths::using(touch::WRITE, place, || changes::writing(place, call))
}

pub fn making(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    paths::using(touch::WRITE, place, || changes::creating(place, call))
}

/// Making sure that a folder is there changes nothing if it already is.
pub fn making_folder(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    let kind = if record::is_watching() && changes::exists(place) { touch::READ } else { touch::WRITE };
    paths::using(kind, place, || changes::creating(place, call))
}

/// For a name that libc chose, and that is known only after the call.
fn made(place: Place) {
    paths::using(touch::WRITE, place, || changes::created(place));
}

pub fn removing(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    paths::using(touch::WRITE, place, || changes::removing(place, call))
}

pub fn moving(from: Place, to: Place, flags: c_uint, call: impl FnOnce() -> c_int) -> c_int {
    const RENAME_EXCHANGE: c_uint = 2;
    let change = || match flags & RENAME_EXCHANGE {
        0 => changes::moving(from, to, call),
        _ => changes::exchanging(from, to, call),
    };
    paths::using(touch::WRITE, from, || paths::using(touch::WRITE, to, change))
}

unsafe fn flags_of(mode: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    match unsafe { c::bytes(mode) } {
        [b'w' | b'a', ..] => WRITES | CREATES,
        mode if mode.contains(&b'+') => WRITES,
        _ => 0,
    }
}

hook!([open, open64](path: Path, flags: c_int, mode: c_uint) -> c_int, |real| {
    opening(Place::of(path), flags, || real(path, flags, mode))
});

hook!([openat, openat64](folder: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int, |real| {
    opening(Place::at(folder, path), flags, || real(folder, path, flags, mode))
});

// What `open` and `openat` compile to under `_FORTIFY_SOURCE`.
hook!([__open_2, __open64_2](path: Path, flags: c_int) -> c_int, |real| opening(Place::of(path), flags, || real(path, flags)));

hook!([__openat_2, __openat64_2](folder: c_int, path: Path, flags: c_int) -> c_int, |real| {
    opening(Place::at(folder, path), flags, || real(folder, path, flags))
});

// `how` starts with the flags.
hook!(openat2(folder: c_int, path: Path, how: *const c_int, size: usize) -> c_int, |real| {
    opening(Place::at(folder, path), how.as_ref().copied().unwrap_or(0), || real(folder, path, how, size))
});

hook!([creat, creat64](path: Path, mode: c_uint) -> c_int, |real| writing(Place::of(path), || real(path, mode)));

hook!([fopen, fopen64](path: Path, mode: *const c_char) -> *mut c_void, |real| {
    opening_handle(Place::of(path), flags_of(mode), || real(path, mode))
});

hook!([freopen, freopen64](path: Path, mode: *const c_char, file: *mut c_void) -> *mut c_void, |real| {
    opening_handle(Place::of(path), flags_of(mode), || real(path, mode, file))
});

hook!([truncate, truncate64](path: Path, length: i64) -> c_int, |real| writing(Place::of(path), || real(path, length)));

// They take up to two numbers after the template.
hook!([mkstemp, mkstemp64, mkostemp, mkostemp64, mkstemps, mkstemps64, mkostemps, mkostemps64](template: *mut c_char, first: c_int, second: c_int) -> c_int, |real| {
    let fd = real(template, first, second);
    if fd >= 0 {
        made(Place::of(template));
    }
    fd
});

hook!(mkdtemp(template: *mut c_char) -> *mut c_char, |real| {
    let path = real(template);
    if !path.is_null() {
        made(Place::of(path));
    }
    path
});

hook!(mkdir(path: Path, mode: c_uint) -> c_int, |real| making_folder(Place::of(path), || real(path, mode)));

hook!(mkdirat(folder: c_int, path: Path, mode: c_uint) -> c_int, |real| {
    making_folder(Place::at(folder, path), || real(folder, path, mode))
});

// `mkfifo` and `mkfifoat` take no device.
hook!([mknod, mkfifo](path: Path, mode: c_uint, device: u64) -> c_int, |real| making(Place::of(path), || real(path, mode, device)));

hook!([mknodat, mkfifoat](folder: c_int, path: Path, mode: c_uint, device: u64) -> c_int, |real| {
    making(Place::at(folder, path), || real(folder, path, mode, device))
});

// What `mknod` and `mknodat` compile to before glibc 2.33.
hook!(__xmknod(version: c_int, path: Path, mode: c_uint, device: *mut u64) -> c_int, |real| {
    making(Place::of(path), || real(version, path, mode, device))
});

hook!(__xmknodat(version: c_int, folder: c_int, path: Path, mode: c_uint, device: *mut u64) -> c_int, |real| {
    making(Place::at(folder, path), || real(version, folder, path, mode, device))
});

hook!([symlink, link](target: Path, path: Path) -> c_int, |real| making(Place::of(path), || real(target, path)));

hook!(symlinkat(target: Path, folder: c_int, path: Path) -> c_int, |real| {
    making(Place::at(folder, path), || real(target, folder, path))
});

hook!(linkat(target_folder: c_int, target: Path, folder: c_int, path: Path, flags: c_int) -> c_int, |real| {
    making(Place::at(folder, path), || real(target_folder, target, folder, path, flags))
});

hook!([unlink, rmdir, remove](path: Path) -> c_int, |real| removing(Place::of(path), || real(path)));

hook!(unlinkat(folder: c_int, path: Path, flags: c_int) -> c_int, |real| {
    removing(Place::at(folder, path), || real(folder, path, flags))
});

hook!(rename(from: Path, to: Path) -> c_int, |real| moving(Place::of(from), Place::of(to), 0, || real(from, to)));

hook!(renameat(old_folder: c_int, from: Path, new_folder: c_int, to: Path) -> c_int, |real| {
    moving(Place::at(old_folder, from), Place::at(new_folder, to), 0, || real(old_folder, from, new_folder, to))
});

hook!(renameat2(old_folder: c_int, from: Path, new_folder: c_int, to: Path, flags: c_uint) -> c_int, |real| {
    moving(Place::at(old_folder, from), Place::at(new_folder, to), flags, || real(old_folder, from, new_folder, to, flags))
});

hook!([chmod, lchmod](path: Path, mode: c_uint) -> c_int, |real| paths::using(touch::WRITE, Place::of(path), || real(path, mode)));

hook!(fchmodat(folder: c_int, path: Path, mode: c_uint, flags: c_int) -> c_int, |real| {
    paths::using(touch::WRITE, Place::at(folder, path), || real(folder, path, mode, flags))
});

// A lock keeps others out even if the file was opened only to read.
hook!(flock(fd: c_int, operation: c_int) -> c_int, |real| {
    if !record::is_watching() {
        return real(fd, operation);
    }
    let mut path = Text::of(&[]);
    paths::push_absolute(&mut path, fd, b"");
    paths::using(touch::WRITE, Place::of(path.as_c()), || real(fd, operation))
});

hook!(chdir(path: Path) -> c_int, |real| record::using(touch::WRITE, b"cwd", || real(path)));

hook!(fchdir(fd: c_int) -> c_int, |real| record::using(touch::WRITE, b"cwd", || real(fd)));

hook!(getcwd(buffer: *mut u8, size: usize) -> *mut u8, |real| record::using(touch::READ, b"cwd", || real(buffer, size)));
