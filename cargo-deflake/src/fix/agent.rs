//! `fix --agent`: any coding agent, run on the brief in the copy.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::time::Instant;

use anyhow::Result;

use super::attempt::Case;
use super::helper::{AttemptError, Reply};
use crate::{sys, text};

pub const DONE_WHEN: &str = "The command under \"The failure\" passes, for a reason that cures the cause. Edit the files in \
    the current folder, which is a copy of the project, and then exit. Deflake then reruns the failure with fresh seeds, \
    runs the other tests and reads the change for cover-ups.";
/// How much of the end of its output is kept.
const MOST_OUTPUT: u64 = 256 << 10;
const MARK: &str = "DEFLAKE_BRIEF";

pub fn run(script: &str, task: &str, case: &Case) -> Result<Reply> {
    let work_copy = case.judge.work_copy;
    let brief = work_copy.aside("brief.md");
    fs::write(&brief, task)?;
    let mut output = tempfile::tempfile()?;
    let mut command = sys::shell(script);
    command.current_dir(case.root).env("PWD", case.root).env(MARK, &brief).env("CARGO_TARGET_DIR", &work_copy.target);
    command.envs(case.judge.settings.env.get_key_value("PYTHONPATH"));
    crate::work_copy::forget_repository(&mut command)
        .stdin(File::open(&brief)?)
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let limit = case.judge.settings.fix.attempt_timeout.0;
    // On a thread that has the network, since the agent needs its model.
    let running = crate::work_copy::sandbox::online(move || {
        let (started, mut child) = (Instant::now(), sys::spawn_agent(&mut command)?);
        while !child.pump(&mut |_, _| {})? && started.elapsed() < limit {
            sys::check_interrupt()?;
        }
        anyhow::Ok(child.status()?)
    })?;
    let status = running.recv();
    sys::end_marked_processes(MARK, &brief);
    let change = match status?? {
        None => Err(AttemptError::Final(format!(
            "the agent did not finish within {}, and was ended (`attempt-timeout` under [fix])",
            text::duration(limit)
        ))),
        Some(status) if matches!(status.code(), Some(126 | 127)) => {
            Err(AttemptError::Final(format!("the shell could not start the agent ({status})")))
        }
        Some(status) if !status.success() => Err(AttemptError::Refused(format!("the agent failed ({status})"))),
        Some(_) if work_copy.record()? == case.judge.base => {
            Err(AttemptError::Refused("the agent changed nothing".to_owned()))
        }
        Some(_) => Ok("make the change that the agent wrote".to_owned()),
    };
    let mut bytes = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(MOST_OUTPUT)))?;
    output.take(MOST_OUTPUT).read_to_end(&mut bytes)?;
    Ok(Reply { transcript: String::from_utf8_lossy(&bytes).into_owned(), change })
}
