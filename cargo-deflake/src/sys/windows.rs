//! Processes on Windows: a thread for each pipe, and `taskkill` to end a tree.

use std::io::{self, Read};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use super::janitor::Charge;
use super::{GRACE, Stream, TICK};

/// Dropping it ends its whole tree.
pub struct Child {
    _charge: Charge,
    process: std::process::Child,
    output: Receiver<(Stream, Vec<u8>)>,
}

impl Child {
    pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
        let mut process = in_own_group(command).spawn()?;
        let (sender, output) = sync_channel(64);
        forward(process.stdout.take(), Stream::Stdout, sender.clone());
        forward(process.stderr.take(), Stream::Stderr, sender);
        Ok(Child { _charge: Charge::group(process.id()), process, output })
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
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if matches!(self.status(), Ok(None)) {
            kill_group(self.process.id());
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

pub(super) fn interrupts() -> Vec<i32> {
    signal_hook::consts::TERM_SIGNALS.to_vec()
}

pub(super) fn in_own_group(command: &mut Command) -> &mut Command {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

pub(super) fn kill_group(id: u32) {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &id.to_string()]).stdout(Stdio::null()).status();
}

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

pub fn link(target: &Path, link: &Path) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    if target.is_dir() { symlink_dir(target, link) } else { symlink_file(target, link) }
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
