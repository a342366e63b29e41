//! Exit codes, and the one place where errors are mapped to them.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Clean = 0,
    /// Flaky tests, denied lint findings, a refusal, or a replay that failed.
    Found = 1,
    Usage = 2,
    Broken = 3,
    NoSuite = 4,
    Incomplete = 5,
    /// What `git bisect run` takes for a commit that cannot be tested.
    Untestable = 125,
    Interrupted = 130,
}

/// An error that knows its exit code. Any other error is bad usage, or incomplete work if I/O caused it.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NoSuite(String),
    /// The suite is there, but has none of the tests asked for.
    #[error("{0}")]
    NoMatch(String),
    #[error("{0}")]
    Incomplete(String),
    #[error("interrupted")]
    Interrupted,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Exit {
        match error.downcast_ref::<Problem>() {
            Some(Problem::Usage(_)) => Exit::Usage,
            Some(Problem::NoSuite(_) | Problem::NoMatch(_)) => Exit::NoSuite,
            Some(Problem::Incomplete(_)) => Exit::Incomplete,
            Some(Problem::Interrupted) => Exit::Interrupted,
            None if error.chain().any(|cause| cause.is::<io::Error>()) => Exit::Incomplete,
            None => Exit::Usage,
        }
    }
}
