//! A job that has started: a process of its own, or one that a warm worker runs.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

use crate::sys::{self, Child, Stream};

pub struct Handle {
    child: Child,
    job: Option<WorkerJob>,
}

/// A worker that can take another job writes its exit code to `answer`, and then a NUL to stderr so that we look. One
/// that cannot just exits.
pub struct WorkerJob {
    pub answer: PathBuf,
    pub is_first: bool,
    pub give_back: Box<dyn FnOnce(Child)>,
}

impl WorkerJob {
    fn status(&self) -> Option<ExitStatus> {
        std::fs::read_to_string(&self.answer).ok()?.parse().ok().map(sys::exit_status)
    }
}

impl From<Child> for Handle {
    fn from(child: Child) -> Handle {
        Handle { child, job: None }
    }
}

impl Handle {
    pub fn of_worker(child: Child, job: WorkerJob) -> Handle {
        Handle { child, job: Some(job) }
    }

    /// Whether an earlier job may have left something in its process.
    pub fn is_reused(&self) -> bool {
        self.job.as_ref().is_some_and(|job| !job.is_first)
    }

    pub fn process(&self) -> &Child {
        &self.child
    }

    /// Waits for at most a tick and passes on any output. Gives the status once the job has ended.
    pub fn pump(&mut self, sink: &mut dyn FnMut(Stream, &[u8])) -> io::Result<Option<ExitStatus>> {
        let Some(job) = &self.job else {
            return if self.child.pump(sink)? { self.child.status() } else { Ok(None) };
        };
        let (earlier, mut is_told) = (job.status(), false);
        let has_ended = self.child.pump(&mut |stream, bytes| {
            let output = bytes.strip_suffix(b"\0").filter(|_| stream == Stream::Stderr);
            is_told |= output.is_some();
            sink(stream, output.unwrap_or(bytes));
        })?;
        if has_ended { self.child.status() } else { Ok(if is_told { job.status() } else { earlier }) }
    }

    /// The process, unless it is a worker that has answered and so goes back to its pool.
    pub fn end(self) -> Option<Child> {
        match self.job.filter(|job| job.status().is_some()) {
            Some(job) => {
                (job.give_back)(self.child);
                None
            }
            None => Some(self.child),
        }
    }
}
