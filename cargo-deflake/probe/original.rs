//! Finds the functions that the hooks replace. `dlsym` locks and allocates, so all are found when the library loads.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::c;

const ENOSYS: c_int = 38;

/// The function that `$name` would be without the probe.
macro_rules! real {
    ($name:ident($($argument:ty),*) -> $result:ty) => {{
        #[unsafe(link_section = "deflake_originals")]
        static ORIGINAL: $crate::original::Original =
            $crate::original::Original::new::<$result>(concat!(stringify!($name), "\0"));
        core::mem::transmute::<*mut core::ffi::c_void, unsafe extern "C" fn($($argument),*) -> $result>(ORIGINAL.get())
    }};
}

/// Replaces libc functions that share a signature. In the body, `$real` is the original.
///
/// A variadic function is declared with its most arguments: both supported targets pass them in the same places.
macro_rules! hook {
    ([$($name:ident),+] $signature:tt -> $result:ty, |$real:ident| $body:expr) => {
        $(hook!($name $signature -> $result, |$real| $body);)+
    };
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty, |$real:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the libc function's contract, and the body asks no more of its arguments.
            unsafe {
                let $real = real!($name($($type),*) -> $result);
                $body
            }
        }
    };
}

pub struct Original {
    address: AtomicPtr<c_void>,
    name: &'static CStr,
    failure: isize,
}

/// What a libc function with this result returns when it fails.
pub trait Fallible {
    const FAILURE: isize = 0;
}

impl Fallible for c_int {
    const FAILURE: isize = -1;
}
impl Fallible for i64 {
    const FAILURE: isize = -1;
}
impl Fallible for isize {
    const FAILURE: isize = -1;
}
impl Fallible for usize {}
impl Fallible for () {}
impl<T> Fallible for *const T {}
impl<T> Fallible for *mut T {}

unsafe extern "C" {
    // The linker defines these at the ends of the section.
    static __start_deflake_originals: [usize; 0];
    static __stop_deflake_originals: [usize; 0];
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    fn timer_getoverrun(timer: *mut c_void) -> i32;
}

/// zig's linker drops a library that nothing is imported from, and before glibc 2.34 `shm_open` is in librt.
#[used]
static KEEPS_LIBRT: unsafe extern "C" fn(*mut c_void) -> i32 = timer_getoverrun;

pub fn find_all() {
    let (start, end) = (&raw const __start_deflake_originals, &raw const __stop_deflake_originals);
    // SAFETY: only `real!` puts anything in the section, so it is an array of `Original`.
    let all: &[Original] =
        unsafe { core::slice::from_raw_parts(start.cast(), (end.addr() - start.addr()) / size_of::<Original>()) };
    all.iter().for_each(|original| _ = original.get());
    // A lookup that succeeds clears what a failed one left for the program's `dlerror`.
    next(c"abort", None);
}

impl Original {
    pub const fn new<T: Fallible>(name: &'static str) -> Original {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("`real!` adds the NUL") };
        Original { address: AtomicPtr::new(core::ptr::null_mut()), name, failure: T::FAILURE }
    }

    /// It is still to be found only if another library's constructor calls a hook before ours has run.
    #[inline]
    pub fn get(&self) -> *mut c_void {
        let known = self.address.load(Relaxed);
        if known.is_null() { self.find() } else { known }
    }

    #[cold]
    fn find(&self) -> *mut c_void {
        let exact = || next(self.name, Some(version(self.name.to_bytes())?));
        let found = c::keeping_errno(|| exact().or_else(|| next(self.name, None))).unwrap_or_else(|| self.stand_in());
        self.address.store(found, Relaxed);
        found
    }

    /// For a function that this libc lacks. It ignores its arguments, and every result fits in one register.
    fn stand_in(&self) -> *mut c_void {
        extern "C" fn fail<const RESULT: isize>() -> isize {
            c::set_errno(ENOSYS);
            RESULT
        }
        let returns_errno =
            [&b"pthread_"[..], b"pidfd_spawn"].iter().any(|start| self.name.to_bytes().starts_with(start));
        match self.failure {
            _ if returns_errno => fail::<{ ENOSYS as isize }> as *mut c_void,
            0 => fail::<0> as *mut c_void,
            _ => fail::<-1> as *mut c_void,
        }
    }
}

/// Before glibc 2.36, `dlsym` picks the oldest version, whose condition variables have another layout. Since 2.33, it
/// may not find the `__xstat` family at all.
fn version(name: &[u8]) -> Option<&'static CStr> {
    let is_old_status = name.starts_with(b"__") && name[2..].iter().take(2).any(|&byte| byte == b'x');
    Some(match name {
        _ if cfg!(target_arch = "aarch64") => return is_old_status.then_some(c"GLIBC_2.17"),
        b"__fxstatat" | b"__fxstatat64" | b"__xmknodat" => c"GLIBC_2.4",
        _ if is_old_status => c"GLIBC_2.2.5",
        b"pthread_cond_timedwait" => c"GLIBC_2.3.2",
        b"posix_spawn" | b"posix_spawnp" => c"GLIBC_2.15",
        b"sched_getaffinity" | b"sched_setaffinity" | b"pthread_setaffinity_np" => c"GLIBC_2.3.4",
        _ => return None,
    })
}

fn next(name: &CStr, version: Option<&CStr>) -> Option<*mut c_void> {
    const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;
    // SAFETY: the name and the version are C strings.
    let found = unsafe {
        match version {
            Some(version) => dlvsym(RTLD_NEXT, name.as_ptr(), version.as_ptr()),
            None => dlsym(RTLD_NEXT, name.as_ptr()),
        }
    };
    (!found.is_null()).then_some(found)
}
