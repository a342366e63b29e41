//! Records the fixes that passed verification and are in the working tree.

use anyhow::Result;
use jiff::Timestamp;

use super::project::machine;
use super::{Origin, Project, Recording, Remark, Run, Sample};
use crate::text;

/// The verdict stands without the history, so an error is only a warning.
pub fn remember(project: Result<Project>, ids: &[&str], seed: u64) {
    if let Err(error) = project.and_then(|project| record(&project, ids, seed)) {
        text::say(&format!("warning: this fix is not in the history: {error:#}"));
    }
}

fn record(project: &Project, ids: &[&str], seed: u64) -> Result<()> {
    let (started, commit) = (Timestamp::now(), project.revision());
    let run = Run { source: Origin::Verify, started, seconds: 0.0, commit, machine: machine(), seed: Some(seed) };
    let sample = |&id: &&str| Sample { id: id.to_owned(), own: true, remark: Some(Remark::Fixed), ..Sample::default() };
    project.history_to_write()?.record(&[Recording::once(run, ids.iter().map(sample).collect())]).map(drop)
}
