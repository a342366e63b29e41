//! Records what a test creates, edits and moves outside its temp folder. The command cleans up by these records, so
//! each holds whole paths or is counted as lost.

use core::ffi::{c_int, c_uint};

use crate::c::{FileType, Status};
use crate::paths::{self, Place};
use crate::text::Text;
use crate::wire::{Word, touch};
use crate::{c, record, threads};

const PATH_MAX: usize = 4096;

/// What is at a path.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    File { length: u64 },
    Link,
    Other,
}

fn look(place: Place, follows_links: bool) -> Found {
    const ENOENT: c_int = 2;
    // SAFETY: the path is a C string.
    match unsafe { Status::at(place.folder, place.as_c(), follows_links) } {
        Err(ENOENT) => Found::Nothing,
        Ok(status) if status.file_type() == FileType::File => Found::File { length: status.length() },
        Ok(status) if status.file_type() == FileType::Link => Found::Link,
        _ => Found::Other,
    }
}

pub fn exists(place: Place) -> bool {
    look(place, false) != Found::Nothing
}

fn is_temporary(path: &[u8]) -> bool {
    paths::inside(path, Word::TempFolder).is_some()
}

/// Looks only where a change would be recorded.
fn before(place: Place) -> Found {
    let matters = threads::in_test().is_some() && !is_temporary(place.name()) && !place.is_device();
    if matters { look(place, false) } else { Found::Other }
}

/// Runs a call that makes something at `place`. Here and below, a negative result is a failure.
pub fn creating(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    let (found, result) = (before(place), call());
    if result >= 0 && found == Found::Nothing {
        created(place);
    }
    result
}

pub fn created(place: Place) {
    note(touch::CREATE, &[place], 0);
}

/// Runs a call that opens `place` for writing or truncates it. Such a call may create it, and follows a link.
pub fn writing(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    let named = before(place);
    let found = if named == Found::Link { look(place, true) } else { named };
    let result = call();
    let note_at = |place| match found {
        Found::Nothing => created(place),
        _ => edited(place, found),
    };
    match named {
        _ if result < 0 || found == Found::Other => {}
        Found::Link => at_target(place, note_at),
        _ => note_at(place),
    }
    result
}

fn at_target<'a>(link: Place, visit: impl FnOnce(Place<'a>)) {
    const PATH_ONLY_CLOEXEC: c_int = 0o12000000;
    // SAFETY: the path is a C string, and only the new descriptor is closed.
    c::keeping_errno(|| unsafe {
        let fd = real!(openat(c_int, c::Path, c_int, c_uint) -> c_int)(link.folder, link.as_c(), PATH_ONLY_CLOEXEC, 0);
        if fd < 0 {
            return record::lose();
        }
        visit(Place::behind(fd));
        c::close(fd);
    });
}

pub fn removing(place: Place, call: impl FnOnce() -> c_int) -> c_int {
    let (found, result) = (before(place), call());
    if result >= 0 {
        edited(place, found);
    }
    result
}

pub fn moving(from: Place, to: Place, call: impl FnOnce() -> c_int) -> c_int {
    let result = removing(to, call);
    if result >= 0 {
        note(touch::MOVE, &[from, to], 0);
    }
    result
}

pub fn exchanging(one: Place, other: Place, call: impl FnOnce() -> c_int) -> c_int {
    let result = removing(one, || removing(other, call));
    if result >= 0 {
        note(touch::EXCHANGE, &[one, other], 0);
    }
    result
}

fn edited(place: Place, found: Found) {
    if let Found::File { length } = found {
        note(touch::EDIT, &[place], length);
    }
}

/// Long paths are spelled in pages of their own, since the stack may be a signal handler's small one.
#[inline(never)]
fn note(kind: u8, places: &[Place], value: u64) {
    if threads::in_test().is_none() || try_note(&mut Text::of(&[]), kind, places, value) {
        return;
    }
    // SAFETY: zeroes are a valid `Text`.
    let is_noted =
        unsafe { c::with_zeroed(|text: &mut Text<{ 2 * PATH_MAX + 1 }>| try_note(text, kind, places, value)) };
    if is_noted != Some(true) {
        record::lose();
    }
}

/// Returns false if a path cannot be spelled whole, or is too long for the command to use.
fn try_note<const CAPACITY: usize>(text: &mut Text<CAPACITY>, kind: u8, places: &[Place], value: u64) -> bool {
    let (mut are_temporary, mut are_usable) = (true, true);
    for (index, place) in places.iter().enumerate() {
        if index > 0 {
            text.push(b"\0");
        }
        let start = text.bytes().len();
        paths::push_absolute(text, place.folder, place.name());
        are_temporary &= is_temporary(&text.bytes()[start..]);
        are_usable &= text.bytes().len() - start < PATH_MAX;
    }
    match text.whole() {
        _ if are_temporary => {}
        Some(subject) if are_usable => record::touch(kind, subject, value),
        _ => return false,
    }
    true
}
