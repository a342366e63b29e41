//! Ctrl-C and SIGTERM. The first asks for an orderly stop, and a second one hurries it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once, OnceLock};
use std::time::{Duration, Instant};

use super::{janitor, platform};
use crate::exit::Problem;

/// `timeout` and some CI systems signal both a process and its group, which is still one request.
const ECHO: Duration = Duration::from_millis(200);

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static FIRST: OnceLock<Instant> = OnceLock::new();
static IS_HURRIED: AtomicBool = AtomicBool::new(false);

/// From now on the signals only set a flag, so that children are stopped and results are written first.
/// After SIGKILL, the janitor ends the children.
pub fn catch_interrupts() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        for signal in platform::interrupts() {
            drop(signal_hook::flag::register(signal, SIGNALLED.clone()));
        }
        janitor::start();
    });
}

pub fn check_interrupt() -> Result<(), Problem> {
    if SIGNALLED.load(SeqCst) {
        let first = FIRST.get_or_init(Instant::now);
        IS_HURRIED.fetch_or(SIGNALLED.swap(false, SeqCst) && first.elapsed() > ECHO, SeqCst);
    }
    if FIRST.get().is_some() { Err(Problem::Interrupted) } else { Ok(()) }
}

pub(super) fn is_hurried() -> bool {
    check_interrupt().is_err() && IS_HURRIED.load(SeqCst)
}

pub(super) fn explain_the_wait() {
    static SAID: Once = Once::new();
    SAID.call_once(|| crate::text::say("waiting for the tests to tear down; Ctrl-C again kills them"));
}
