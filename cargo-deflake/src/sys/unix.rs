//! Processes on Unix: a group for each child, and one `poll` for its pipes and its end.

mod forked;

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::Instant;

pub use forked::fork;

use super::janitor::CleanUpGuard;
use super::{GRACE, Stream, TICK, extras};

/// Dropping it ends its whole group.
///
/// The child is not reaped until then, so its id, which is also the group's, cannot pass to a stranger.
pub struct Child {
    id: u32,
    parent: Parent,
    pipes: [Option<File>; 2],
    /// Becomes readable when the child ends, where the system has such a thing.
    end: Option<OwnedFd>,
    /// Waking for every line of results would cost more than short tests do, so stdout is read once a tick
    /// unless it fills up faster.
    stdout_is_busy: bool,
    /// Given up just before the child is reaped.
    guard: Option<CleanUpGuard>,
}

/// Who knows how a child has ended, and reaps it.
enum Parent {
    We(std::process::Child),
    Server(forked::Connection),
}

impl Child {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
        let mut process = in_own_group(command).spawn()?;
        let pipes = [process.stdout.take().map(OwnedFd::from), process.stderr.take().map(OwnedFd::from)];
        Ok(Child::new(process.id(), pipes, extras::end_of(process.id()), Parent::We(process)))
    }

    fn new(id: u32, pipes: [Option<OwnedFd>; 2], end: Option<OwnedFd>, parent: Parent) -> Child {
        let guard = Some(CleanUpGuard::group(id));
        for pipe in pipes.iter().flatten() {
            // SAFETY: the descriptor is open, and the call takes only numbers.
            unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
        }
        let is_roomy = pipes[0].as_ref().is_some_and(extras::enlarge_pipe);
        Child { id, parent, pipes: pipes.map(|pipe| pipe.map(File::from)), end, stdout_is_busy: !is_roomy, guard }
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    /// Waits for at most a tick and passes on any output. Returns whether the child has ended.
    pub fn pump(&mut self, sink: &mut dyn FnMut(Stream, &[u8])) -> io::Result<bool> {
        let watch = |fd: Option<i32>, events| libc::pollfd { fd: fd.unwrap_or(-1), events, revents: 0 };
        let [stdout, stderr] = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(File::as_raw_fd));
        let mut watched = [
            watch(stdout, if self.stdout_is_busy { libc::POLLIN } else { 0 }),
            watch(stderr, libc::POLLIN),
            watch(self.end.as_ref().map(OwnedFd::as_raw_fd), libc::POLLIN),
        ];
        let is_blind = self.end.is_none() && stdout.is_none() && stderr.is_none();
        // SAFETY: the array has as many entries as are passed.
        unsafe { libc::poll(watched.as_mut_ptr(), 3, if is_blind { 1 } else { TICK.as_millis() as i32 }) };
        let has_ended = self.status()?.is_some();
        self.stdout_is_busy |= self.drain(Stream::Stdout, sink)? > 200_000;
        self.drain(Stream::Stderr, sink)?;
        Ok(has_ended)
    }

    /// Reads at most what a pipe can hold, so that a child that never stops printing cannot keep us here.
    fn drain(&mut self, stream: Stream, sink: &mut dyn FnMut(Stream, &[u8])) -> io::Result<usize> {
        let (mut buffer, mut total) = ([0; 1 << 16], 0);
        while let Some(pipe) = self.pipes[stream as usize].as_mut().filter(|_| total <= 1 << 20) {
            match pipe.read(&mut buffer) {
                Ok(0) => self.pipes[stream as usize] = None,
                Ok(length) => {
                    total += length;
                    sink(stream, &buffer[..length]);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(total)
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        if let Parent::Server(connection) = &mut self.parent {
            return connection.status();
        }
        // SAFETY: zeroes are a valid `siginfo_t`, and `waitid` fills in the fields that are read.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            if libc::waitid(libc::P_PID, self.id, &mut info, flags) != 0 {
                return Err(io::Error::last_os_error());
            }
            let shift = if info.si_code == libc::CLD_EXITED { 8 } else { 0 };
            Ok((info.si_pid() != 0).then(|| ExitStatus::from_raw(info.si_status() << shift)))
        }
    }

    pub(super) fn interrupt(&mut self) {
        signal_group(self.id, libc::SIGINT);
    }

    /// Whether any of its group may still be acting on the interrupt. A shell often goes before its command does.
    pub(super) fn is_winding_down(&mut self) -> bool {
        if matches!(self.status(), Ok(None)) {
            return true;
        }
        // Nothing else makes the caller's loop wait once the child has ended.
        std::thread::sleep(TICK / 10);
        extras::heeds_interrupts(self.id).unwrap_or_else(|| self.pipes.iter().any(Option::is_some))
    }

    /// Reaps a child that has ended, and leaves the rest of its group alone.
    pub fn release(mut self) -> io::Result<ExitStatus> {
        self.reap()
    }

    fn reap(&mut self) -> io::Result<ExitStatus> {
        self.guard = None;
        match &mut self.parent {
            Parent::We(process) => process.wait(),
            Parent::Server(connection) => connection.wait(),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.guard.is_none() {
            return;
        }
        if matches!(self.status(), Ok(None)) {
            signal_group(self.id, libc::SIGTERM);
            let asked = Instant::now();
            while asked.elapsed() < GRACE && matches!(self.pump(&mut |_, _| {}), Ok(false)) {}
        }
        kill_group(self.id);
        let _ = self.reap();
    }
}

/// The signals that ask us to stop. Under `nohup`, a hang-up is not one.
pub(super) fn interrupts() -> Vec<i32> {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    let ignores_hang_up = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    };
    [libc::SIGINT, libc::SIGTERM].into_iter().chain((!ignores_hang_up).then_some(libc::SIGHUP)).collect()
}

pub(super) fn in_own_group(command: &mut Command) -> &mut Command {
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
    if !*HAS_TERMINAL {
        return command.process_group(0);
    }
    // A background group that touches the terminal is stopped. A session has none, as on a CI machine.
    // SAFETY: `setsid` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) }
}

pub(super) fn kill_group(id: u32) {
    signal_group(id, libc::SIGKILL);
}

fn signal_group(id: u32, signal: i32) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::killpg(id as i32, signal) };
}

pub fn exit_status(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(script);
    shell
}

/// Gives a file the permissions of another, and its owner where we may.
pub fn copy_access(of: &Metadata, to: &Path) -> io::Result<()> {
    let _ = std::os::unix::fs::chown(to, Some(of.uid()), Some(of.gid()));
    std::fs::set_permissions(to, of.permissions())
}

pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, link)
}

/// A long path breaks tests of Unix sockets, and `LD_PRELOAD` cannot hold a space or a colon.
pub fn short_temp_folder() -> PathBuf {
    let usual = std::env::temp_dir();
    let is_plain = usual.to_str().is_some_and(|path| path.len() <= 24 && !path.contains([' ', ':']));
    if is_plain || tempfile::tempfile_in("/tmp").is_err() { usual } else { PathBuf::from("/tmp") }
}

pub fn resource_limits() -> Vec<String> {
    let limits = [("open files", libc::RLIMIT_NOFILE), ("processes", libc::RLIMIT_NPROC), ("memory", libc::RLIMIT_AS)];
    let describe = |(name, resource)| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid to write.
        let is_known = unsafe { libc::getrlimit(resource, &mut limit) } == 0;
        (is_known && limit.rlim_cur != libc::RLIM_INFINITY).then(|| format!("{name} {}", limit.rlim_cur))
    };
    limits.into_iter().filter_map(describe).collect()
}

/// Well under what macOS allows for arguments and variables together.
pub const MOST_ARGUMENT_BYTES: usize = 500_000;
/// Whether a native program takes them from `TZ` and `LC_ALL`.
pub const HEEDS_ZONE_AND_LOCALE: bool = true;

/// What to give `Command` to start the program that a shell would.
pub fn program(name: &std::ffi::OsStr) -> std::ffi::OsString {
    name.to_owned()
}

pub fn split_command(line: &str) -> Option<Vec<String>> {
    shlex::split(line)
}
