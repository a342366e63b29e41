//! What happens when no thread can run. The clock jumps, unless something that the scheduler does not run could act.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};

use super::decide::{On, Scheduler};
use super::op::End;
use crate::arena;
use crate::c::{self, CLOCK_MONOTONIC, MICROSECOND, MILLISECOND, SECOND, system_call};
use crate::wire::Word;

const POLL: u64 = 200 * MICROSECOND;
/// The kernel keeps back a small write to a TCP connection for up to 200 ms.
const FOR_UNSENT_BYTES: u64 = 500 * MILLISECOND;
/// Once it has sent them, another core may still be delivering them.
const IN_FLIGHT: u64 = 20 * MILLISECOND;
/// On request the clock jumps only after this long a wait. It is also how long an outsider has to end a deadlock.
const BEFORE_A_JUMP: u64 = 2 * SECOND;
const BEFORE_A_DEADLOCK: u64 = 100 * MILLISECOND;
const IN_ALL: u64 = 8 * SECOND;

/// There is a child, a signal, a kernel timer or a server that the test did not start.
static HAS_OUTSIDERS: AtomicBool = AtomicBool::new(false);
static HIGHEST_SENDER: AtomicI32 = AtomicI32::new(0);
static REALLY_WAITED: AtomicU64 = AtomicU64::new(0);

pub struct Idle {
    /// How long this idle spell has really lasted.
    waited: u64,
    /// How long it must last for all bytes to arrive; `None` until the sockets have been asked.
    delivery: Option<u64>,
    /// The scheduler's time and the real one, when outsiders were first expected.
    anchor: Option<(u64, u64)>,
}

pub fn expect_outsiders() {
    HAS_OUTSIDERS.fetch_or(super::is_on(), SeqCst);
}

pub fn sent_on(fd: c_int) {
    HIGHEST_SENDER.fetch_max(fd, SeqCst);
}

pub fn really_waited() -> u64 {
    REALLY_WAITED.load(SeqCst)
}

impl Idle {
    pub const fn new() -> Idle {
        Idle { waited: 0, delivery: None, anchor: None }
    }

    /// Lets some of the time pass until the next deadline, if there is one.
    pub fn pass(&mut self, scheduler: &mut Scheduler, length: Option<u64>) -> Result<(), End> {
        // Only the real call can tell whether a writer is blocked. If it is, the watcher lets go.
        if scheduler.wake(On::Room, 1) > 0 {
            return Ok(());
        }
        let polls = scheduler.taken().any(|seat| scheduler.waits_on(seat) == Some(On::Descriptor));
        let has_outsiders = HAS_OUTSIDERS.load(SeqCst);
        if polls && self.awaits_bytes() {
            return Ok(());
        }
        let patience = match length {
            _ if has_outsiders && (polls || length.is_some()) => u64::MAX,
            _ if has_outsiders => BEFORE_A_JUMP,
            _ if arena::get(Word::RealTime) == 0 => 0,
            Some(_) => BEFORE_A_JUMP,
            None => BEFORE_A_DEADLOCK,
        };
        match length {
            _ if self.waited >= patience => scheduler.pass(length.ok_or(End::Deadlock)?),
            _ if really_waited() > IN_ALL => return Err(End::TooLong),
            _ => {
                let length = length.unwrap_or(u64::MAX);
                let taken = self.nap(length.min(if polls { POLL } else { 50 * POLL }));
                scheduler.pass(taken.min(length));
            }
        }
        Ok(())
    }

    /// Whether to look at the descriptors again before the clock moves. This wait is kept off the clock, so that a
    /// replay does not depend on how long it takes.
    fn awaits_bytes(&mut self) -> bool {
        // Bytes that were kept back at the first look may have gone out since.
        let is_first_look = self.delivery.is_none();
        let is_unsent = self.waited < FOR_UNSENT_BYTES && has_unsent_bytes();
        self.delivery = Some(if is_unsent { self.waited + IN_FLIGHT } else { self.delivery.unwrap_or(0) });
        let is_due = Some(self.waited) < self.delivery;
        if is_due {
            self.nap(POLL);
        }
        is_due || is_first_look
    }

    /// A thread can run. Steps move the clock too, and outsiders must not fall behind it.
    pub fn end(&mut self, now: u64) {
        if HAS_OUTSIDERS.load(SeqCst) {
            let real = c::now(CLOCK_MONOTONIC);
            let (then, really_then) = *self.anchor.get_or_insert((now, real));
            if let Some(lead) = (now - then).checked_sub(real - really_then) {
                self.nap(lead);
            }
        }
        (self.waited, self.delivery) = (0, None);
    }

    fn nap(&mut self, length: u64) -> u64 {
        let start = c::now(CLOCK_MONOTONIC);
        c::nap(length);
        let taken = c::now(CLOCK_MONOTONIC) - start;
        self.waited += taken;
        REALLY_WAITED.fetch_add(taken, SeqCst);
        taken
    }
}

fn has_unsent_bytes() -> bool {
    const SIOCOUTQNSD: usize = 0x894b;
    (3..=HIGHEST_SENDER.load(SeqCst)).any(|fd| {
        let mut bytes: c_int = 0;
        system_call(c::number::IOCTL, [fd as usize, SIOCOUTQNSD, &raw mut bytes as usize]) == 0 && bytes > 0
    })
}
