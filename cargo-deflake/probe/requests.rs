//! What a test sends on the connections that its process made, and replies that come late.
//!
//! Pausing the reader would not do: it would find the reply waiting, and no timeout would fire. So the request is held
//! in the kernel, with `TCP_CORK`, while the test goes on. The kernel keeps the bytes in order, and sends them at once
//! if the socket is closed, or else after 200 ms at the latest.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use crate::wire::{Word, touch};
use crate::{arena, c, network, record, threads};

const MOST_COUNTED: u64 = 64;
const IPPROTO_TCP: c_int = 6;
const TCP_CORK: c_int = 3;

/// The descriptors that `connect` was called on. A mark outlives its socket, so it is checked before it is believed.
static DIALLED: [AtomicBool; 4096] = [const { AtomicBool::new(false) }; _];

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_int, length: u32) -> c_int;
    fn pthread_detach(id: usize) -> c_int;
}

pub fn mark(fd: c_int, is_dialled: bool) {
    DIALLED.get(fd as usize).inspect(|mark| mark.store(is_dialled, Relaxed));
}

pub fn before_sending(fd: c_int) {
    let is_dialled = DIALLED.get(fd as usize).is_some_and(|mark| mark.load(Relaxed));
    if !is_dialled || (arena::get(Word::Observe) == 0 && arena::get(Word::LateLength) == 0) {
        return;
    }
    let Some((_, test)) = threads::in_test() else { return };
    c::keeping_errno(|| {
        // A pool hands one connection to many tests, and each of them uses the server.
        let Some(is_internet) = network::record_peer(fd) else { return mark(fd, false) };
        if is_internet {
            let nth = test.requests.fetch_add(1, SeqCst);
            if nth < MOST_COUNTED {
                record::touch(touch::REQUEST, b"", nth);
            }
            if arena::get(Word::LateLength) != 0 && nth == arena::get(Word::LateRequest) {
                hold(fd);
            }
        }
    });
}

fn hold(fd: c_int) {
    extern "C" fn release(fd: *mut c_void) -> *mut c_void {
        c::nap(arena::get(Word::LateLength));
        cork(fd as c_int, 0);
        core::ptr::null_mut()
    }
    if cork(fd, 1) {
        let mut id = 0;
        // SAFETY: `id` is valid to write, and the routine takes its argument as a number.
        unsafe {
            let create = real!(pthread_create(*mut usize, *const c_void, Routine, *mut c_void) -> c_int);
            match create(&mut id, core::ptr::null(), release, fd as usize as *mut c_void) {
                0 => _ = pthread_detach(id),
                _ => _ = cork(fd, 0),
            }
        }
    }
}

fn cork(fd: c_int, is_on: c_int) -> bool {
    // SAFETY: the value is an int, of the size that is passed.
    unsafe { setsockopt(fd, IPPROTO_TCP, TCP_CORK, &is_on, 4) == 0 }
}
