//! Tells each child process which test it belongs to.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

use crate::c::Path;
use crate::spawn_actions::{self, Actions};
use crate::text::{self, Text};
use crate::wire::{ARENA_VARIABLE, IDENTITY_VARIABLE, Word, touch};
use crate::{arena, c, descriptors, environment, outputs, record, threads};

pub type List = *const *const c_char;

/// A larger environment is passed on as it is, and its child gets true entropy.
const MOST_VARIABLES: usize = 1000;
/// Up to this many are copied in little enough stack for a signal handler.
const FEW_VARIABLES: usize = 200;

/// This process's slot and lineage. The variable is removed, so that no child can inherit them by accident.
pub fn take_identity() -> Option<(u64, u64)> {
    // SAFETY: the value is null or a C string, and no other thread runs yet.
    unsafe {
        let value = core::str::from_utf8(c::bytes(environment::lookup(IDENTITY_VARIABLE.to_bytes()))).ok()?;
        let (slot, lineage) = value.split_once(':')?;
        let identity = (u64::from_str_radix(slot, 16).ok()?, u64::from_str_radix(lineage, 16).ok()?);
        real!(unsetenv(Path) -> c_int)(IDENTITY_VARIABLE.as_ptr());
        Some(identity)
    }
}

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
}

/// A test that hangs must not outlive a hunt that is killed outright.
pub fn die_with_parent() {
    const PR_SET_PDEATHSIG: c_int = 1;
    const SIGKILL: usize = 9;
    // SAFETY: this option takes one number.
    unsafe { prctl(PR_SET_PDEATHSIG, SIGKILL) };
}

/// A program takes back its own count when it loads the probe.
pub fn count_programs(change: i64) {
    if arena::is_open() {
        arena::word(Word::UnprobedPrograms).fetch_add(change as u64, SeqCst);
    }
}

fn starting_shell() {
    record::touch(touch::CHILD, b"sh", 0);
    count_programs(1);
}

/// Calls `start` with `variables` plus the child's identity. A test that cleared the environment gets it cleared.
pub unsafe fn starting(program: Path, variables: List, start: impl FnOnce(List) -> c_int) -> c_int {
    let start = |variables| {
        outputs::before_spawn();
        descriptors::linger_before_exec();
        count_programs(1);
        let failure = start(variables);
        count_programs(-i64::from(failure != 0));
        failure
    };
    // SAFETY: the caller passes a C string and a null-terminated list of them.
    unsafe {
        let name = c::bytes(program).rsplit(|&byte| byte == b'/').next().filter(|name| !name.is_empty());
        record::touch(touch::CHILD, name.unwrap_or(b"a program"), 0);
        descriptors::record_program(program);
        let Some(thread) = threads::current().filter(|thread| !thread.is_stray.get() && !variables.is_null()) else {
            return start(variables);
        };
        let entries = (0..).map(|index| *variables.add(index)).take_while(|entry| !entry.is_null());
        let is_arena = |entry| matches!(c::bytes(entry).strip_prefix(ARENA_VARIABLE.to_bytes()), Some([b'=', ..]));
        let count = entries.clone().count();
        if count > MOST_VARIABLES || !entries.clone().any(is_arena) {
            record::touch(touch::OUTSIDE_VIEW, b"", 0);
            return start(variables);
        }
        let mut identity = Text::<64>::sized(&[IDENTITY_VARIABLE.to_bytes(), b"="]);
        identity.push_number(thread.test_slot(), 16);
        identity.push(b":");
        identity.push_number(thread.next_lineage(), 16);
        let entries = [identity.as_c()].into_iter().chain(entries);
        match count {
            ..=FEW_VARIABLES => with_list::<{ FEW_VARIABLES + 2 }>(entries, start),
            _ => with_list::<{ MOST_VARIABLES + 2 }>(entries, start),
        }
    }
}

/// The list is on the stack, because a child of `vfork` would leave anything else behind in its parent.
#[inline(never)]
fn with_list<const ROOM: usize>(entries: impl Iterator<Item = Path>, start: impl FnOnce(List) -> c_int) -> c_int {
    let mut list = [core::ptr::null(); ROOM];
    list.iter_mut().zip(entries).for_each(|(slot, entry)| *slot = entry);
    start(list.as_ptr())
}

hook!([posix_spawn, posix_spawnp, pidfd_spawn, pidfd_spawnp](id: *mut c_int, program: Path, actions: *const Actions, attributes: *const c_void, arguments: List, variables: List) -> c_int, |real| {
    let failure = spawn_actions::performing(actions, &|| {
        starting(program, variables, |variables| real(id, program, actions, attributes, arguments, variables))
    });
    outputs::after_spawn();
    failure
});

hook!(fexecve(fd: c_int, arguments: List, variables: List) -> c_int, |real| {
    starting(core::ptr::null(), variables, |variables| real(fd, arguments, variables))
});

hook!(execveat(folder: c_int, program: Path, arguments: List, variables: List, flags: c_int) -> c_int, |real| {
    starting(program, variables, |variables| real(folder, program, arguments, variables, flags))
});

hook!([execve, execvpe](program: Path, arguments: List, variables: List) -> c_int, |real| {
    starting(program, variables, |variables| real(program, arguments, variables))
});

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execv(program: Path, arguments: List) -> c_int {
    // SAFETY: this is how libc defines it.
    unsafe { execve(program, arguments, c::environ) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn execvp(program: Path, arguments: List) -> c_int {
    // SAFETY: this is how libc defines it.
    unsafe { execvpe(program, arguments, c::environ) }
}

unsafe extern "C" fn exec_with_trailing_variables(program: Path, arguments: List) -> c_int {
    // SAFETY: the caller of `execle` ends the arguments with a null, and passes the environment after it.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        execve(program, arguments, (*arguments.add(count + 1)).cast())
    }
}

/// Stable Rust cannot define a variadic function. This one pushes the arguments that came in registers just below those
/// that came on the stack, which makes one list of them, and calls `$with_list`.
macro_rules! variadic {
    ($name:ident, $with_list:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                "pop r11; push r9; push r8; push rcx; push rdx; push rsi; mov rsi, rsp; push r11",
                "call {}",
                "pop r11; add rsp, 40; push r11; ret",
                sym $with_list,
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                "stp x30, x1, [sp, -64]!; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]",
                "add x1, sp, 8; bl {}",
                "ldr x30, [sp], 64; ret",
                sym $with_list,
            );
        }
    };
}

variadic!(execl, execv);
variadic!(execlp, execvp);
variadic!(execle, exec_with_trailing_variables);

// libc starts these shells past the hooks, so they get no identity and work for whichever test is running.
hook!(system(command: Path) -> c_int, |real| {
    starting_shell();
    real(command)
});

hook!(popen(command: Path, mode: *const c_char) -> *mut c_void, |real| {
    starting_shell();
    real(command, mode)
});

hook!(wordexp(words: *const c_char, expanded: *mut c_void, flags: c_int) -> c_int, |real| {
    const WRDE_NOCMD: c_int = 4;
    if flags & WRDE_NOCMD == 0 && [&b"$("[..], b"`"].iter().any(|start| text::find(c::bytes(words), start).is_some()) {
        starting_shell();
    }
    real(words, expanded, flags)
});
