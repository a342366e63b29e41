//! The parts of libc that the probe calls.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};

pub const SECOND: u64 = 1_000_000_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const MICROSECOND: u64 = 1_000;
pub const CLOCK_REALTIME: c_int = 0;
pub const CLOCK_MONOTONIC: c_int = 1;
pub const CLOCK_PROCESS_CPUTIME: c_int = 2;
pub const AT_FDCWD: c_int = -100;

pub type Path = *const c_char;

/// System calls, by their numbers on x86-64 and on AArch64. A negative number stands for one that the target lacks.
pub mod number {
    const fn of(x86_64: i64, aarch64: i64) -> i64 {
        if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
    }

    pub const FUTEX: i64 = of(202, 98);
    pub const GETTID: i64 = of(186, 178);
    pub const READ: i64 = of(0, 63);
    pub const CLOSE: i64 = of(3, 57);
    pub const FSTAT: i64 = of(5, 80);
    pub const KILL: i64 = of(62, 129);
    pub const WAIT4: i64 = of(61, 260);
    pub const EXIT_GROUP: i64 = of(231, 94);
    pub const UTIMENSAT: i64 = of(280, 88);
    pub const FCNTL: i64 = of(72, 25);
    pub const IOCTL: i64 = of(16, 29);
    pub const FSTATFS: i64 = of(138, 44);
    pub const IO_URING_SETUP: i64 = of(425, 425);
    pub const GETRANDOM: i64 = of(318, 278);
    pub const NEWFSTATAT: i64 = of(262, 79);
    pub const OPENAT: i64 = of(257, 56);
    pub const OPENAT2: i64 = of(437, 437);
    pub const MKDIRAT: i64 = of(258, 34);
    pub const MKNODAT: i64 = of(259, 33);
    pub const UNLINKAT: i64 = of(263, 35);
    pub const SYMLINKAT: i64 = of(266, 36);
    pub const LINKAT: i64 = of(265, 37);
    pub const RENAMEAT: i64 = of(264, 38);
    pub const RENAMEAT2: i64 = of(316, 276);
    pub const TRUNCATE: i64 = of(76, 45);
    pub const FCHMODAT: i64 = of(268, 53);
    pub const FCHMODAT2: i64 = of(452, 452);
    pub const CHDIR: i64 = of(80, 49);
    pub const FCHDIR: i64 = of(81, 50);
    pub const CLONE: i64 = of(56, 220);
    pub const CLONE3: i64 = of(435, 435);
    pub const EXECVE: i64 = of(59, 221);
    pub const EXECVEAT: i64 = of(322, 281);
    pub const OPEN: i64 = of(2, -2);
    pub const CREAT: i64 = of(85, -3);
    pub const MKDIR: i64 = of(83, -4);
    pub const MKNOD: i64 = of(133, -5);
    pub const UNLINK: i64 = of(87, -6);
    pub const RMDIR: i64 = of(84, -7);
    pub const SYMLINK: i64 = of(88, -8);
    pub const LINK: i64 = of(86, -9);
    pub const RENAME: i64 = of(82, -10);
    pub const CHMOD: i64 = of(90, -11);
    pub const FORK: i64 = of(57, -12);
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Timespec {
    pub seconds: i64,
    pub nanoseconds: i64,
}

impl Timespec {
    pub fn of(nanoseconds: u64) -> Timespec {
        Timespec { seconds: (nanoseconds / SECOND) as i64, nanoseconds: (nanoseconds % SECOND) as i64 }
    }

    pub fn total(self) -> u64 {
        (self.seconds.max(0) as u64).saturating_mul(SECOND).saturating_add(self.nanoseconds.max(0) as u64)
    }
}

#[link(name = "c")]
unsafe extern "C" {
    pub static mut environ: *const *const c_char;
    pub safe fn abort() -> !;
    safe fn getpid() -> c_int;
    safe fn __errno_location() -> *mut c_int;
    pub fn mmap(at: *mut u8, size: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut u8;
    fn munmap(at: *mut u8, size: usize) -> c_int;
    pub safe fn calloc(count: usize, size: usize) -> *mut c_void;
    pub fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
    pub fn free(block: *mut c_void);
}

/// `struct stat`, whose layout differs between the two targets.
#[repr(C)]
#[derive(Default)]
pub struct Status([u64; 18]);

#[derive(Clone, Copy, PartialEq)]
pub enum FileType {
    File,
    Link,
    Pipe,
    Socket,
    /// The side of a pseudo-terminal that drives a child.
    Terminal,
    Other,
}

impl Status {
    /// This and `at` leave errno alone. libc has no symbol for either before 2.33.
    pub fn of(fd: c_int) -> Option<Status> {
        let mut status = Status::default();
        (keeping_errno(|| system_call(number::FSTAT, [fd as usize, &raw mut status as usize])) == 0).then_some(status)
    }

    pub unsafe fn at(folder: c_int, path: Path, follows_links: bool) -> Result<Status, c_int> {
        const NO_FOLLOW: usize = 0x100;
        let (mut status, flags) = (Status::default(), if follows_links { 0 } else { NO_FOLLOW });
        let arguments = [folder as usize, path as usize, &raw mut status as usize, flags];
        keeping_errno(|| if system_call(number::NEWFSTATAT, arguments) == 0 { Ok(()) } else { Err(errno()) })
            .map(|()| status)
    }

    pub fn inode(&self) -> u64 {
        self.0[1]
    }

    pub fn length(&self) -> u64 {
        self.0[6]
    }

    /// The major and the minor number, for a device.
    pub fn device(&self) -> u64 {
        self.0[if cfg!(target_arch = "x86_64") { 5 } else { 4 }]
    }

    pub fn file_type(&self) -> FileType {
        const PTMX: u64 = 5 << 8 | 2;
        match self.0[if cfg!(target_arch = "x86_64") { 3 } else { 2 }] & 0o170000 {
            0o100000 => FileType::File,
            0o120000 => FileType::Link,
            0o010000 => FileType::Pipe,
            0o140000 => FileType::Socket,
            0o020000 if self.device() == PTMX => FileType::Terminal,
            _ => FileType::Other,
        }
    }
}

/// Goes past the hooks. The caller passes what its call takes, and the other arguments are zero.
pub fn system_call<const COUNT: usize>(number: c_long, arguments: [usize; COUNT]) -> c_long {
    let [a, b, c, d, e, f] = core::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
    // SAFETY: the kernel checks the arguments, and each caller's buffers have the size that its call needs.
    unsafe { real!(syscall(c_long, usize, usize, usize, usize, usize, usize) -> c_long)(number, a, b, c, d, e, f) }
}

/// Reads as much of a small file as fits.
pub fn read_file(path: Path, buffer: &mut [u8]) -> &[u8] {
    const READ_ONLY_CLOEXEC: usize = 0o2000000;
    let length = keeping_errno(|| {
        let fd = system_call(number::OPENAT, [AT_FDCWD as usize, path as usize, READ_ONLY_CLOEXEC]) as usize;
        let length = system_call(number::READ, [fd, buffer.as_mut_ptr() as usize, buffer.len()]);
        system_call(number::CLOSE, [fd]);
        length
    });
    &buffer[..length.max(0) as usize]
}

pub unsafe fn readlink(path: Path, buffer: *mut u8, size: usize) -> isize {
    // SAFETY: the caller passes a C string and a buffer of that size.
    unsafe { real!(readlink(Path, *mut u8, usize) -> isize)(path, buffer, size) }
}

/// The probe's own descriptors are no step of a schedule.
pub unsafe fn close(fd: c_int) -> c_int {
    // SAFETY: the caller owns the descriptor.
    unsafe { real!(close(c_int) -> c_int)(fd) }
}

pub fn process_id() -> u64 {
    getpid() as u64
}

pub fn errno() -> c_int {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: as in `errno`.
    unsafe { *__errno_location() = value }
}

/// Runs the probe's own work without disturbing what the caller will read from errno.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno();
    let result = work();
    set_errno(saved);
    result
}

/// Lends `work` a `T` in new pages, which unlike the heap are safe to ask for in a signal handler.
pub unsafe fn with_zeroed<T, R>(work: impl FnOnce(&mut T) -> R) -> Option<R> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS: c_int = 0x22;
    // SAFETY: the caller knows that zeroes are a valid `T`, and the loan ends before the pages are unmapped.
    keeping_errno(|| unsafe {
        let pages = mmap(core::ptr::null_mut(), size_of::<T>(), READ_WRITE, PRIVATE_ANONYMOUS, -1, 0);
        (pages as isize != -1).then(|| {
            let result = work(&mut *pages.cast());
            munmap(pages, size_of::<T>());
            result
        })
    })
}

/// The true time on a clock, in nanoseconds.
pub fn now(clock: c_int) -> u64 {
    let mut time = Timespec::default();
    // SAFETY: `time` is valid to write.
    unsafe { real!(clock_gettime(c_int, *mut Timespec) -> c_int)(clock, &mut time) };
    time.total()
}

pub fn nap(nanoseconds: u64) {
    // SAFETY: the length is valid, and the remainder is optional.
    keeping_errno(|| unsafe {
        real!(nanosleep(*const Timespec, *mut Timespec) -> c_int)(&Timespec::of(nanoseconds), core::ptr::null_mut())
    });
}

/// The bytes of a C string; none for a null pointer.
pub unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller passes null or a C string.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

pub type Syscall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;
