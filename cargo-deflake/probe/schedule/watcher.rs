//! A thread of the probe's own, which lets go when the one that has the turn blocks unseen, or keeps the others
//! waiting.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::SeqCst;

use super::decide::MOST_THREADS;
use super::op::End;
use super::{HAS_COMPANY, RUNNING, STATE, THREAD_IDS, TURN, let_go};
use crate::c::{self, CLOCK_PROCESS_CPUTIME, MILLISECOND, SECOND};
use crate::text::Text;

const PERIOD: u64 = 25 * MILLISECOND;
/// A longer turn would be a stall beyond what a verdict may rest on.
const LONGEST_TURN: u64 = 150 * MILLISECOND;
const MOST_CPU_TIME: u64 = 3 * SECOND;

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    fn pthread_sigmask(how: c_int, new: *const [u64; 16], old: *mut [u64; 16]) -> c_int;
}

pub fn start() {
    // SAFETY: the handle is valid to write, and the routine ignores its argument.
    unsafe {
        let create = real!(pthread_create(*mut usize, *const c_void, Routine, *mut c_void) -> c_int);
        create(&mut 0, core::ptr::null(), watch, core::ptr::null_mut());
    }
}

extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    const SIG_BLOCK: c_int = 0;
    // SAFETY: the set is as large as `sigset_t`.
    unsafe { pthread_sigmask(SIG_BLOCK, &[u64::MAX; 16], core::ptr::null_mut()) };
    let (mut last_turn, mut asleep, mut cpu_at_start) = (0, 0, 0);
    while super::is_on() {
        c::nap(PERIOD);
        let (turn, cpu) = (TURN.load(SeqCst), c::now(CLOCK_PROCESS_CPUTIME));
        if turn != last_turn || STATE.load(SeqCst) != RUNNING {
            (last_turn, asleep, cpu_at_start) = (turn, 0, cpu);
        } else if is_asleep(THREAD_IDS[turn as usize % MOST_THREADS].load(SeqCst)) {
            asleep += PERIOD;
        }
        if !HAS_COMPANY.load(SeqCst) {
            cpu_at_start = cpu;
        }
        if asleep + PERIOD >= LONGEST_TURN {
            let_go(End::UnseenWait);
        } else if cpu - cpu_at_start + PERIOD >= LONGEST_TURN {
            let_go(End::UnseenWork);
        } else if cpu > MOST_CPU_TIME {
            let_go(End::TooLong);
        }
    }
    core::ptr::null_mut()
}

/// proc(5): the state follows the name, which is in brackets and at most 15 bytes long.
fn is_asleep(thread: i32) -> bool {
    let (mut path, mut status) = (Text::<48>::sized(&[b"/proc/self/task/"]), [0; 40]);
    path.push_number(thread as u64, 10);
    path.push(b"/stat");
    let status = c::read_file(path.as_c(), &mut status);
    status.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" S"))
}
