//! Spells paths, and records their use as resources.

use core::ffi::c_int;

use crate::c::{self, AT_FDCWD};
use crate::text::{self, Text};
use crate::wire::{Word, touch};
use crate::{arena, descriptors, record, threads};

/// A path as a call names it: if it is relative, it starts at the open folder.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub folder: c_int,
    /// A NUL follows it, unless it is empty.
    name: &'a [u8],
}

impl<'a> Place<'a> {
    pub unsafe fn at(folder: c_int, path: c::Path) -> Place<'a> {
        // SAFETY: the caller passes null or a C string.
        Place { folder, name: unsafe { c::bytes(path) } }
    }

    pub unsafe fn of(path: c::Path) -> Place<'a> {
        // SAFETY: the caller passes null or a C string.
        unsafe { Place::at(AT_FDCWD, path) }
    }

    /// Where an open file is.
    pub fn behind(fd: c_int) -> Place<'a> {
        Place { folder: fd, name: b"" }
    }

    pub fn name(self) -> &'a [u8] {
        self.name
    }

    pub fn as_c(self) -> c::Path {
        if self.name.is_empty() { c"".as_ptr() } else { self.name.as_ptr().cast() }
    }

    pub fn is_device(self) -> bool {
        [&b"/proc/"[..], b"/sys/", b"/dev/"].iter().any(|top| self.name.starts_with(top))
            && !self.name.starts_with(b"/dev/shm/")
    }
}

pub fn push_absolute<const CAPACITY: usize>(whole: &mut Text<CAPACITY>, folder: c_int, path: &[u8]) {
    if path.starts_with(b"/") {
        return whole.push(path);
    }
    let mut link = Text::<40>::sized(&[if folder == AT_FDCWD { b"/proc/self/cwd" } else { b"/proc/self/fd/" }]);
    if folder != AT_FDCWD {
        link.push_number(folder as u64, 10);
    }
    // SAFETY: the link is a C string, and the buffer has the size that is passed.
    whole.push_from(|buffer, size| c::keeping_errno(|| unsafe { c::readlink(link.as_c(), buffer, size) }));
    for part in path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")) {
        whole.push(b"/");
        whole.push(part);
    }
}

pub fn inside(path: &[u8], folder: Word) -> Option<&[u8]> {
    let folder = arena::text(folder);
    path.strip_prefix(folder).filter(|rest| !folder.is_empty() && matches!(rest, [] | [b'/', ..]))
}

/// Spells a path so that it means the same in another trial, process or checkout.
#[inline(never)]
pub fn push_resource(resource: &mut Text, folder: c_int, path: &[u8]) {
    let mut whole = Text::of(&[]);
    push_absolute(&mut whole, folder, path);
    let whole = whole.bytes().strip_suffix(b"/").unwrap_or(whole.bytes());
    let (start, rest): (&[u8], _) = match (inside(whole, Word::TempFolder), inside(whole, Word::ProjectFolder)) {
        (Some(rest), _) => (b"path:$TMP", rest),
        (_, Some(rest)) => (b"path:.", rest),
        _ => (b"path:", whole),
    };
    // A child uses the paths that its parent named after itself.
    let find_id = |id: u64| {
        let mut digits = Text::<24>::sized(&[]);
        digits.push_number(id, 10);
        let is_digit = |at: usize| rest.get(at).is_some_and(u8::is_ascii_digit);
        let span = text::find(rest, digits.bytes()).map(|at| at..at + digits.bytes().len());
        span.filter(|span| !is_digit(span.start.wrapping_sub(1)) && !is_digit(span.end))
    };
    resource.push(start);
    match find_id(c::process_id()).or_else(|| find_id(record::test_process())) {
        Some(id) => [&rest[..id.start], b"$PID", &rest[id.end..]].iter().for_each(|part| resource.push(part)),
        None => resource.push(rest),
    }
}

pub fn using<T>(kind: u8, place: Place, call: impl FnOnce() -> T) -> T {
    let path = place.name;
    if !record::is_watching() || path.is_empty() || threads::in_test().is_none() {
        return call();
    }
    if path == b"/etc/localtime" {
        record::touch(touch::ZONE, b"", 0);
    }
    if path == b"/proc/cpuinfo" || path.starts_with(b"/sys/devices/system/cpu") {
        record::touch(touch::OUTSIDE_VIEW, b"", 0);
    }
    match (place.is_device(), place.folder == AT_FDCWD && !path.starts_with(b"/")) {
        (true, _) => descriptors::using_device(path, call),
        (false, true) => record::using(touch::READ, b"cwd", || using_resource(kind, place, call)),
        (false, false) => using_resource(kind, place, call),
    }
}

/// Not inlined, so that only a watched call takes the stack for the text.
#[inline(never)]
fn using_resource<T>(kind: u8, place: Place, call: impl FnOnce() -> T) -> T {
    let mut resource = Text::of(&[]);
    push_resource(&mut resource, place.folder, place.name);
    record::using(kind, resource.bytes(), call)
}
