//! The process layer, and the only seam between platforms.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[allow(unsafe_code)]
mod platform;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
#[allow(unsafe_code)]
mod extras;

pub mod janitor;

use std::io::{self, Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use extras::{
    Symbols, end_marked_processes, first_byte_from, lacks_debug_information, mutable_statics, shared_file,
};
pub use extras::{gain_namespace_rights, leave_network};
pub use janitor::TempFolder;
pub use platform::{Child, copy_access, link, link_program, resource_limits, shell, short_temp_folder};

use crate::exit::Problem;

/// Marks every process of a trial, so that one that leaves its group can still be found.
pub const TRIAL_VARIABLE: &str = "DEFLAKE_TRIAL";
/// The longest that `Child::pump` waits, and so how late a timeout or an interrupt is noticed.
const TICK: Duration = Duration::from_millis(20);
/// How long a process has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_millis(500);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CAPTURES_BUILDS: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A Rust `static` in a program.
#[derive(Clone, Debug)]
pub struct Static {
    pub path: String,
    pub address: u64,
    pub size: u64,
}

/// From now on Ctrl-C and SIGTERM only set a flag, so that children are ended and results are written first.
/// After SIGKILL, the janitor ends the children.
pub fn catch_interrupts() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        platform::interrupts()
            .into_iter()
            .for_each(|signal| drop(signal_hook::flag::register(signal, INTERRUPTED.clone())));
        janitor::start();
    });
}

pub fn check_interrupt() -> Result<(), Problem> {
    if INTERRUPTED.load(Ordering::SeqCst) { Err(Problem::Interrupted) } else { Ok(()) }
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Starts a process in a group of its own, with no stdin and no tokens.
pub fn spawn(command: &mut Command) -> Result<Child> {
    crate::secrets::withhold_tokens(command).stdin(Stdio::null());
    Child::spawn(command).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Starts a coding agent in a group of its own. It keeps its model keys, but gets no forge token.
pub fn spawn_agent(command: &mut Command) -> Result<Child> {
    Child::spawn(crate::secrets::withhold_forge_tokens(command)).context("cannot start the agent")
}

/// From now on a build's messages go into its error, and not to the user.
pub fn capture_builds() {
    CAPTURES_BUILDS.store(true, Ordering::SeqCst);
}

/// What a build, a listing or a hook printed.
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    /// Empty if it was shown to the user.
    pub stderr: String,
}

#[derive(Clone, Copy, Default)]
pub struct Errand {
    pub show_stderr: bool,
    pub limit: Option<Duration>,
    pub outlives_interrupt: bool,
}

impl Errand {
    pub const CLEAN_UP: Errand =
        Errand { show_stderr: false, limit: Some(Duration::from_secs(300)), outlives_interrupt: true };
    pub const BUILD: Errand = Errand { show_stderr: true, limit: None, outlives_interrupt: false };
    pub const LISTING: Errand =
        Errand { show_stderr: false, limit: Some(Duration::from_secs(120)), outlives_interrupt: false };
}

/// Runs a command that is not a test to its end. A daemon that it starts on purpose is left running.
pub fn finish(command: &mut Command, errand: Errand) -> Result<Finished> {
    // Files, because a daemon would hold a pipe open.
    let temp_file = || tempfile::tempfile().context("cannot write to the temp folder");
    let (mut stdout, mut stderr) = (temp_file()?, temp_file()?);
    command.stdout(stdout.try_clone()?);
    if !errand.show_stderr || CAPTURES_BUILDS.load(Ordering::SeqCst) {
        command.stderr(stderr.try_clone()?);
    }
    let (started, mut child) = (Instant::now(), spawn(command)?);
    while !child.pump(&mut |_, _| {})? {
        if !errand.outlives_interrupt {
            check_interrupt()?;
        }
        if let Some(limit) = errand.limit.filter(|&limit| started.elapsed() > limit) {
            let (program, limit) = (command.get_program().display(), crate::text::duration(limit));
            return Err(Problem::Incomplete(format!("{program} did not finish within {limit}")).into());
        }
    }
    let read = |file: &mut std::fs::File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Finished { status: child.release()?, stdout: read(&mut stdout)?, stderr: read(&mut stderr)? })
}
