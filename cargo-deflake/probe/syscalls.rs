//! The calls on files and processes that programs make through `syscall`, often because libc had no function for them.

use core::ffi::{c_int, c_long};

use crate::c::{self, AT_FDCWD, Path, number};
use crate::children::{self, List};
use crate::paths::{self, Place};
use crate::wire::touch;
use crate::{file_times, files, forks, record, schedule};

#[inline(never)]
pub unsafe fn observe(real: c::Syscall, which: c_long, [a, b, c, d, e, f]: [usize; 6]) -> c_long {
    // SAFETY: the arguments are the caller's, and each is read as the kernel would read it for this call.
    unsafe {
        let raw = || real(which, a, b, c, d, e, f);
        // Every call below returns a descriptor, 0 or -1.
        let call = || raw() as c_int;
        let at = |folder: usize, path: usize| Place::at(folder as c_int, path as Path);
        let of = |path| at(AT_FDCWD as usize, path);
        // `open_how` and `clone_args` start with the flags. A null asks whether the kernel has the call.
        let flags_in = |fields: usize| (fields as *const usize).read_unaligned();
        c_long::from(match which {
            number::OPEN => files::opening(of(a), b as c_int, call),
            number::OPENAT => files::opening(at(a, b), c as c_int, call),
            number::OPENAT2 if c != 0 && d >= 8 => files::opening(at(a, b), flags_in(c) as c_int, call),
            number::CREAT | number::TRUNCATE => files::writing(of(a), call),
            number::MKDIR => files::making_folder(of(a), call),
            number::MKDIRAT => files::making_folder(at(a, b), call),
            number::MKNOD => files::making(of(a), call),
            number::MKNODAT => files::making(at(a, b), call),
            number::LINK | number::SYMLINK => files::making(of(b), call),
            number::SYMLINKAT => files::making(at(b, c), call),
            number::LINKAT => files::making(at(c, d), call),
            number::UNLINK | number::RMDIR => files::removing(of(a), call),
            number::UNLINKAT => files::removing(at(a, b), call),
            number::RENAME => files::moving(of(a), of(b), 0, call),
            number::RENAMEAT => files::moving(at(a, b), at(c, d), 0, call),
            number::RENAMEAT2 => files::moving(at(a, b), at(c, d), e as u32, call),
            number::CHMOD => paths::using(touch::WRITE, of(a), call),
            number::FCHMODAT | number::FCHMODAT2 => paths::using(touch::WRITE, at(a, b), call),
            number::CHDIR | number::FCHDIR => record::using(touch::WRITE, b"cwd", call),
            number::EXECVE => {
                children::starting(a as Path, c as List, |list| real(which, a, b, list as usize, d, e, f) as c_int)
            }
            number::EXECVEAT => {
                children::starting(b as Path, d as List, |list| real(which, a, b, c, list as usize, e, f) as c_int)
            }
            number::FORK => return forks::cloning(0, raw),
            number::CLONE => return forks::cloning(a, raw),
            number::CLONE3 if a != 0 && b >= 8 => return forks::cloning(flags_in(a), raw),
            number::UTIMENSAT => {
                file_times::before_setting(c as *const _);
                call()
            }
            number::IO_URING_SETUP => {
                schedule::expect_outsiders();
                call()
            }
            _ => return raw(),
        })
    }
}
