//! `--snapshot` and `--no-network`.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};

use super::WorkCopy;
use crate::exit::Problem;
use crate::report::folder::OutArgs;
use crate::runners::Selection;
use crate::sys;

type Job = Box<dyn FnOnce() + Send>;

/// A thread that keeps the network when the rest of the process gives it up.
static ONLINE: OnceLock<Sender<Job>> = OnceLock::new();

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SandboxFlags {
    /// Work in a scratch copy of a commit's files, without uncommitted or ignored ones [default: HEAD]
    #[arg(long, value_name = "REV", num_args = 0..=1, default_missing_value = "HEAD")]
    pub snapshot: Option<String>,
    /// Leave builds, hooks and tests only loopback (Linux)
    #[arg(long)]
    pub no_network: bool,
}

/// A hunt's copy of the committed files, and what the hunt must use while it lasts.
pub struct Snapshot {
    _work_copy: WorkCopy,
    pub selection: Selection,
    pub out: PathBuf,
}

impl SandboxFlags {
    /// Call it before any thread is started, and in place of `sys::catch_interrupts`.
    pub fn begin(&self) -> Result<()> {
        if self.no_network && ONLINE.get().is_none() {
            let refuse = |error| Problem::Usage(format!("--no-network needs Linux and a network namespace: {error}"));
            sys::gain_namespace_rights().map_err(refuse)?;
            let (jobs, queue) = mpsc::channel::<Job>();
            std::thread::spawn(move || queue.into_iter().for_each(|job| job()));
            ONLINE.get_or_init(|| jobs);
            sys::leave_network().map_err(refuse)?;
        }
        sys::catch_interrupts();
        Ok(())
    }

    /// For a hunt. The output folder stays the one that the user's own tree has.
    pub fn enter(&self, selection: &Selection, out: &OutArgs) -> Result<Option<Snapshot>> {
        self.begin()?;
        let Some(revision) = &self.snapshot else { return Ok(None) };
        let out = std::path::absolute(out.folder(&selection.start()))?;
        let work_copy = WorkCopy::open(selection, &out, Some(revision))?;
        Ok(Some(Snapshot { selection: work_copy.selection(selection), out, _work_copy: work_copy }))
    }
}

/// Starts work that needs the network, such as asking a model, on a thread that has it.
pub fn online<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<mpsc::Receiver<T>> {
    let (answer, receiver) = mpsc::channel();
    let start = move || drop(std::thread::spawn(move || answer.send(work()).is_ok()));
    match ONLINE.get() {
        Some(jobs) => jobs.send(Box::new(start)).ok().context("the network is out of reach")?,
        None => start(),
    }
    Ok(receiver)
}

/// Does work that needs the network, such as talking to the forge, and waits for it.
pub fn with_network<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    online(work)?.recv().context("the work on the network ended without an answer")?
}
