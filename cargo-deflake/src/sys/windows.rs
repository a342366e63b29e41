//! Processes on Windows: a thread for each pipe, and a Job Object to end a tree.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
    TerminateJobObject,
};

use super::{GRACE, Stream, TICK};

/// A command line holds 32,767 characters in all.
pub const MOST_ARGUMENT_BYTES: usize = 30_000;
pub const HEEDS_ZONE_AND_LOCALE: bool = false;

/// A process and all that it starts. The system ends them when the handle closes, even if deflake is killed.
struct Job(OwnedHandle);

impl Job {
    fn around(process: &std::process::Child) -> io::Result<Job> {
        // SAFETY: it takes no attributes and no name, and gives a handle that nothing else owns, or null.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(std::ptr::null(), std::ptr::null())) };
        let job = Job(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE);
        // SAFETY: both handles are open. It fails for a process that has ended already, which needs no job.
        unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process.as_raw_handle()) };
        Ok(job)
    }

    fn set_limits(&self, flags: u32) {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (handle, size) = (self.0.as_raw_handle(), size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and the pointer and the size are those of the structure that the class names.
        unsafe { SetInformationJobObject(handle, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) };
    }

    fn end(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}

/// Dropping it ends its whole tree.
pub struct Child {
    /// `None` once the tree has been let go.
    job: Option<Job>,
    process: std::process::Child,
    output: Receiver<(Stream, Vec<u8>)>,
}

impl Child {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
        let mut process = in_own_group(command).spawn()?;
        let (sender, output) = sync_channel(64);
        forward(process.stdout.take(), Stream::Stdout, sender.clone());
        forward(process.stderr.take(), Stream::Stderr, sender);
        let job = Job::around(&process).inspect_err(|_| _ = process.kill())?;
        Ok(Child { job: Some(job), process, output })
    }

    pub(super) fn id(&self) -> u32 {
        self.process.id()
    }

    /// Waits for at most a tick and passes on any output. Returns whether the child has ended.
    pub fn pump(&mut self, sink: &mut dyn FnMut(Stream, &[u8])) -> io::Result<bool> {
        let has_ended = self.status()?.is_some();
        // A grandchild may keep the pipes open, so their end is not waited for long.
        let deadline = Instant::now() + if has_ended { GRACE } else { TICK };
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            match self.output.recv_timeout(left) {
                Ok((stream, bytes)) => sink(stream, &bytes),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) if has_ended => break,
                Err(RecvTimeoutError::Disconnected) => {
                    std::thread::sleep(Duration::from_millis(1));
                    break;
                }
            }
        }
        Ok(has_ended)
    }

    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.try_wait()
    }

    /// Windows can send no Ctrl-C to another group, so a trial there gets no teardown.
    pub(super) fn interrupt(&mut self) {}

    pub(super) fn is_winding_down(&mut self) -> bool {
        false
    }

    /// Reaps a child that has ended, and leaves its own children alone.
    pub fn release(mut self) -> io::Result<ExitStatus> {
        self.job.take().inspect(|job| job.set_limits(0));
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.job.iter().for_each(Job::end);
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(super) fn interrupts() -> Vec<i32> {
    signal_hook::consts::TERM_SIGNALS.to_vec()
}

pub(super) fn in_own_group(command: &mut Command) -> &mut Command {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

/// A job ends its processes by itself.
pub(super) fn kill_group(_id: u32) {}

fn forward(pipe: Option<impl Read + Send + 'static>, stream: Stream, sender: SyncSender<(Stream, Vec<u8>)>) {
    let Some(mut pipe) = pipe else { return };
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            if sender.send((stream, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
}

pub fn exit_status(code: u8) -> ExitStatus {
    std::os::windows::process::ExitStatusExt::from_raw(code.into())
}

pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("cmd");
    shell.arg("/C").raw_arg(script);
    shell
}

pub fn copy_access(of: &std::fs::Metadata, to: &Path) -> io::Result<()> {
    std::fs::set_permissions(to, of.permissions())
}

/// A symbolic link needs Developer Mode, and a junction or a copy does not.
pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    let whole = std::path::absolute(link.parent().unwrap_or(link).join(target))?;
    if whole.is_dir() {
        symlink_dir(target, link).or_else(|_| junction::create(&whole, link))
    } else {
        symlink_file(target, link).or_else(|_| link_program(&whole, link))
    }
}

/// `Command` looks only for an `.exe`, and `yarn` or `.bin/bun` is a `.cmd`.
pub fn program(name: &OsStr) -> OsString {
    which::which(name).map_or_else(|_| name.to_owned(), PathBuf::into_os_string)
}

/// A backslash is part of a path, and escapes nothing.
pub fn split_command(line: &str) -> Option<Vec<String>> {
    Some(shlex::split(&line.replace('\\', "\0"))?.iter().map(|word| word.replace('\0', "\\")).collect())
}

pub fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    std::fs::copy(program, link).map(drop)
}

pub fn short_temp_folder() -> PathBuf {
    std::env::temp_dir()
}

pub fn resource_limits() -> Vec<String> {
    Vec::new()
}

pub fn fork(_socket: &Path, _command: &Command, _server: impl Send + 'static) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}
