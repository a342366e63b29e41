//! The files that `posix_spawn` opens for its child, which it does past the hooks.

use core::ffi::{c_int, c_uint};

use crate::c::Path;
use crate::paths::Place;
use crate::{changes, files, record};

const OPEN: c_int = 2;
const CHDIR: c_int = 3;
const FCHDIR: c_int = 4;

/// The start of `posix_spawn_file_actions_t`.
#[repr(C)]
pub struct Actions {
    allocated: c_int,
    used: c_int,
    list: *const Action,
}

/// glibc's `struct __spawn_action`. No header has it, but it has only ever gained kinds.
#[repr(C)]
struct Action {
    kind: c_int,
    open: core::mem::MaybeUninit<Open>,
}

#[repr(C)]
struct Open {
    fd: c_int,
    path: Path,
    flags: c_int,
    mode: c_uint,
}

pub unsafe fn performing(actions: *const Actions, spawn: &dyn Fn() -> c_int) -> c_int {
    // SAFETY: the caller passes null or actions that libc made, whose list has `used` entries.
    unsafe {
        match actions.as_ref().filter(|actions| actions.used > 0) {
            Some(actions) => opening(core::slice::from_raw_parts(actions.list, actions.used as usize), false, spawn),
            None => spawn(),
        }
    }
}

/// Runs `spawn` as the call of each action that opens a file.
unsafe fn opening(actions: &[Action], mut has_moved: bool, spawn: &dyn Fn() -> c_int) -> c_int {
    for (index, action) in actions.iter().enumerate() {
        has_moved |= matches!(action.kind, CHDIR | FCHDIR);
        if action.kind != OPEN {
            continue;
        }
        // SAFETY: an action of this kind has these fields, and its path is a C string.
        unsafe {
            let open = action.open.assume_init_ref();
            let place = Place::of(open.path);
            if !has_moved || place.name().starts_with(b"/") {
                let mut result = 0;
                files::opening(place, open.flags, || {
                    result = opening(&actions[index + 1..], has_moved, spawn);
                    // The file is opened even if the program then cannot be started.
                    -c_int::from(result != 0 && !changes::exists(place))
                });
                return result;
            }
            if files::is_writing(open.flags) {
                record::lose();
            }
        }
    }
    spawn()
}
