//! The ways to copy a process that skip the handlers of `pthread_atfork`. `fork`, `daemon` and `forkpty` run them.
//!
//! `vfork` has no hook: its child would return through the hook's frame and overwrite it before the parent resumes. That
//! child may only exit or call the `exec` family, whose hooks record it.

use core::ffi::{c_int, c_long, c_void};

use crate::wire::touch;
use crate::{record, threads};

const CLONE_VM: usize = 0x100;
const CLONE_THREAD: usize = 0x10000;

type Routine = unsafe extern "C" fn(*mut c_void) -> c_int;

/// Runs a call with these flags of `clone`, which returns 0 in the child.
pub fn cloning(flags: usize, call: impl FnOnce() -> c_long) -> c_long {
    if flags & CLONE_VM != 0 {
        if flags & CLONE_THREAD == 0 {
            record::touch(touch::CHILD, b"a fork", 0);
        }
        return call();
    }
    threads::before_fork();
    let result = call();
    if result == 0 {
        threads::after_fork_in_child();
    }
    result
}

unsafe extern "C" fn run_copy(start: *mut c_void) -> c_int {
    threads::after_fork_in_child();
    // SAFETY: the child has a copy of the stack on which the hook of `clone` put the routine and its argument.
    unsafe {
        let (routine, argument) = *start.cast::<(Routine, *mut c_void)>();
        routine(argument)
    }
}

hook!(_Fork() -> c_int, |real| cloning(0, || real().into()) as c_int);

hook!(clone(routine: Option<Routine>, stack: usize, flags: c_int, argument: *mut c_void, parent_id: usize, tls: usize, child_id: usize) -> c_int, |real| {
    let call = |routine, argument| real(routine, stack, flags, argument, parent_id, tls, child_id).into();
    cloning(flags as usize, || match routine {
        Some(routine) if flags as usize & CLONE_VM == 0 => call(Some(run_copy), (&mut (routine, argument) as *mut (Routine, _)).cast()),
        _ => call(routine, argument),
    }) as c_int
});
