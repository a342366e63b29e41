//! Records the fixes that passed verification and are in the working tree.

use jiff::Timestamp;

use super::project::machine;
use super::{Origin, Project, Recording, Remark, Run, Sample};
use crate::text;

/// The verdict stands without the history, so an error is only a warning.
pub fn remember(project: &Project, ids: &[&str], seed: u64) {
    let (started, commit) = (Timestamp::now(), project.revision());
    let run = Run { source: Origin::Verify, started, seconds: 0.0, commit, machine: machine(), seed: Some(seed) };
    let sample = |&id: &&str| Sample { id: id.to_owned(), own: true, remark: Some(Remark::Fixed), ..Sample::default() };
    let recording = Recording::once(run, ids.iter().map(sample).collect());
    if let Err(error) = project.history_to_write().and_then(|mut history| history.record(&[recording])) {
        text::say(&format!("warning: this fix is not in the history: {error:#}"));
    }
}
