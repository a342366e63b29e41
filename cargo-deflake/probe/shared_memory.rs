//! Named shared memory and semaphores, which glibc keeps as files in `/dev/shm`.

use core::ffi::{c_int, c_uint, c_void};

use crate::c::{self, Path};
use crate::files;
use crate::paths::Place;
use crate::text::Text;

/// A name that does not fit is too long for a file too, so the call fails.
unsafe fn with_file<T>(prefix: &[u8], name: Path, call: impl FnOnce(Place) -> T) -> T {
    // SAFETY: the caller passes a C string, and so does `Text`.
    unsafe {
        let name = c::bytes(name);
        let slashes = name.iter().take_while(|&&byte| byte == b'/').count();
        call(Place::of(Text::<300>::sized(&[b"/dev/shm/", prefix, &name[slashes..]]).as_c()))
    }
}

hook!(shm_open(name: Path, flags: c_int, mode: c_uint) -> c_int, |real| {
    with_file(b"", name, |file| files::opening(file, flags, || real(name, flags, mode)))
});

hook!(shm_unlink(name: Path) -> c_int, |real| with_file(b"", name, |file| files::removing(file, || real(name))));

// Whoever opens a semaphore can change it.
hook!(sem_open(name: Path, flags: c_int, mode: c_uint, value: c_uint) -> *mut c_void, |real| {
    with_file(b"sem.", name, |file| files::opening_handle(file, files::WRITES, || real(name, flags, mode, value)))
});

hook!(sem_unlink(name: Path) -> c_int, |real| with_file(b"sem.", name, |file| files::removing(file, || real(name))));
