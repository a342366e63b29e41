//! The process layer, and the only seam between platforms.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[allow(unsafe_code)]
mod platform;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
#[allow(unsafe_code)]
mod extras;

mod interrupts;
pub mod janitor;
pub mod kept;

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub use extras::{Symbols, end_marked_processes, functions, lacks_debug_information, mutable_statics, shared_file};
pub use extras::{confine_writes, gain_namespace_rights, leave_network, with_fixed_addresses};
pub use interrupts::{catch_interrupts, check_interrupt};
pub use janitor::TempFolder;
pub use platform::{
    Child, HEEDS_ZONE_AND_LOCALE, MOST_ARGUMENT_BYTES, copy_access, exit_status, fork, link, link_program, program,
    resource_limits, shell, short_temp_folder, split_command,
};

use crate::exit::Problem;

/// Marks every process of a trial, so that one that leaves its group can still be found.
pub const TRIAL_VARIABLE: &str = "DEFLAKE_TRIAL";
/// Those that tell a program where its temp folder is.
pub const TEMP_VARIABLES: [&str; 3] = ["TMPDIR", "TMP", "TEMP"];
/// The longest that `Child::pump` waits, and so how late a timeout or an interrupt is noticed.
const TICK: Duration = Duration::from_millis(20);
/// How long a process has to end by itself once it has been asked to.
const GRACE: Duration = Duration::from_millis(500);

/// How long tests have to tear down once they have been interrupted.
pub const TEARDOWN: Duration = Duration::from_secs(30);

static CAPTURES_BUILDS: AtomicBool = AtomicBool::new(false);
static IMPOSED: OnceLock<Vec<(&str, OsString)>> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// A Rust `static` or a function in a program.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub path: String,
    pub address: u64,
    pub size: u64,
}

/// One call in a backtrace.
pub struct Frame {
    pub file: std::path::PathBuf,
    pub line: u32,
    /// The function that the line is in.
    pub function: Option<String>,
}

/// Where another process can open one of our descriptors. It is by thread, since a confined process may not look into a
/// thread that is not.
#[cfg(unix)]
fn path_of_descriptor(descriptor: i32) -> String {
    let thread = std::fs::read_link("/proc/thread-self").unwrap_or_else(|_| std::process::id().to_string().into());
    format!("/proc/{}/fd/{descriptor}", thread.display())
}

pub trait RealPath {
    /// With no links in it, and on Windows without the `\\?\` in front that git, cargo and cmd refuse.
    fn real_path(&self) -> io::Result<std::path::PathBuf>;
}

impl RealPath for std::path::Path {
    fn real_path(&self) -> io::Result<std::path::PathBuf> {
        dunce::canonicalize(self)
    }
}

pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Starts a process in a group of its own, with no stdin and no tokens.
pub fn spawn(command: &mut Command) -> Result<Child> {
    crate::secrets::withhold_tokens(with_imposed(command)).stdin(Stdio::null());
    Child::spawn(command).with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Starts a coding agent in a group of its own. It keeps its model keys, but gets no forge token.
pub fn spawn_agent(command: &mut Command) -> Result<Child> {
    Child::spawn(crate::secrets::withhold_forge_tokens(with_imposed(command))).context("cannot start the agent")
}

/// From now on every process gets these variables in place of the ones that it would inherit.
pub fn impose(variables: Vec<(&'static str, OsString)>) {
    IMPOSED.get_or_init(|| variables);
}

fn with_imposed(command: &mut Command) -> &mut Command {
    for (name, value) in IMPOSED.get().into_iter().flatten() {
        if !command.get_envs().any(|(own, _)| own == *name) {
            command.env(name, value);
        }
    }
    command
}

/// Interrupts a child's group as Ctrl-C would, and waits for it to tear down. Whatever is left is then killed.
///
/// `watch` passes on the output, and says whether the teardown is known to be over.
pub fn stop(mut child: Child, watch: &mut dyn FnMut(&mut Child) -> io::Result<bool>) {
    child.interrupt();
    let (mut limit, mut has_said) = (Instant::now() + TEARDOWN, false);
    while child.is_winding_down() && Instant::now() < limit && !interrupts::is_hurried() {
        match watch(&mut child) {
            Ok(false) => {}
            Ok(true) => limit = limit.min(Instant::now() + GRACE),
            Err(_) => break,
        }
        if !has_said && check_interrupt().is_err() && limit - Instant::now() < TEARDOWN - 2 * GRACE {
            interrupts::explain_the_wait();
            has_said = true;
        }
    }
}

/// Whether only the child's first thread could ever wake any of its others. The threads cannot all be looked at in one
/// instant, so none may have run between two looks.
pub fn stands_still(child: &Child) -> bool {
    extras::standstill(child.id()).is_some_and(|first| {
        std::thread::sleep(TICK);
        extras::standstill(child.id()) == Some(first)
    })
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
pub struct RunOptions {
    pub show_stderr: bool,
    pub limit: Option<Duration>,
    pub outlives_interrupt: bool,
}

impl RunOptions {
    pub const CLEAN_UP: RunOptions =
        RunOptions { show_stderr: false, limit: Some(Duration::from_secs(300)), outlives_interrupt: true };
    pub const BUILD: RunOptions = RunOptions { show_stderr: true, limit: None, outlives_interrupt: false };
    pub const LISTING: RunOptions =
        RunOptions { show_stderr: false, limit: Some(Duration::from_secs(120)), outlives_interrupt: false };
}

/// Runs a command that is not a test to its end. A daemon that it starts on purpose is left running.
pub fn finish(command: &mut Command, options: RunOptions) -> Result<Finished> {
    // Files, because a daemon would hold a pipe open.
    let temp_file = || tempfile::tempfile().context("cannot write to the temp folder");
    let (mut stdout, mut stderr) = (temp_file()?, temp_file()?);
    command.stdout(stdout.try_clone()?);
    if !options.show_stderr || CAPTURES_BUILDS.load(Ordering::SeqCst) {
        command.stderr(stderr.try_clone()?);
    }
    let (started, mut child) = (Instant::now(), spawn(command)?);
    while !child.pump(&mut |_, _| {})? {
        let is_late = options.limit.filter(|&limit| started.elapsed() > limit).map(|limit| {
            let (program, limit) = (command.get_program().display(), crate::text::duration(limit));
            Problem::Incomplete(format!("{program} did not finish within {limit}"))
        });
        if let Some(problem) = check_interrupt().err().filter(|_| !options.outlives_interrupt).or(is_late) {
            stop(child, &mut |child| child.pump(&mut |_, _| {}).map(|_| false));
            return Err(problem.into());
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
