//! Writes what one process is to do, for its plugin to read. `plugin/types.d.ts` describes the result.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

use super::Framework;
use super::project::JsProject;
use crate::model::Condition;
use crate::model::condition::StallPoint;

/// Where a test is, in the terms that its plugin finds it by.
#[derive(Clone, Debug)]
pub struct Address {
    pub file: PathBuf,
    pub project: String,
    pub path: Vec<Step>,
    /// Shared by concurrent tests that are declared one after another.
    pub batch: usize,
}

impl Address {
    pub fn is_next_to(&self, earlier: &Address) -> bool {
        let positions = |address: &Address| address.path.iter().map(|step| step.at).collect::<Vec<_>>();
        let mut next = positions(earlier);
        next.last_mut().into_iter().for_each(|at| *at = at.saturating_add(1));
        (&self.file, &self.project) == (&earlier.file, &earlier.project) && positions(self) == next
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub title: String,
    pub nth: u32,
    at: u32,
    of: u32,
}

pub struct JsPlan {
    pub json: Value,
    /// Starts each event, where they share bun's stderr with what tests print.
    pub marker: String,
    /// Where the events go otherwise.
    pub events: Option<PathBuf>,
    pub files: Vec<TempPath>,
    folder: PathBuf,
}

impl JsPlan {
    /// A plan to list every test, with its files in `folder`.
    pub fn new(project: &JsProject, folder: &Path) -> Result<JsPlan> {
        let json = json!({
            "lists": true, "root": project.folder, "own": project.own, "arguments": project.script.arguments,
            "files": [], "workers": 1, "bare": false, "observe": false, "locate": false, "maxStall": 0,
        });
        let mut plan =
            JsPlan { json, marker: String::new(), events: None, files: Vec::new(), folder: folder.to_owned() };
        match project.framework {
            Framework::Bun => plan.marker = format!("deflake-{}:", crate::model::seed::fresh()),
            _ => plan.events = Some(plan.new_file(b"")?),
        }
        (plan.json["marker"], plan.json["events"]) = (json!(plan.marker), json!(plan.events));
        Ok(plan)
    }

    /// `tests` are those of the trial, the holder of a pair first.
    pub fn apply(&mut self, condition: &Condition, tests: &[usize]) -> Result<()> {
        let (key, value) = match condition {
            Condition::Stall { at, length } => {
                let (point, which) = match *at {
                    StallPoint::Outlast(wait) => ("outlast", millis(wait)),
                    StallPoint::Wait(nth) => ("wait", nth.into()),
                    StallPoint::Reading(nth) | StallPoint::Calendar(nth) => ("reading", nth.into()),
                    StallPoint::Thread(nth) => ("thread", nth.into()),
                    StallPoint::Step(..) => anyhow::bail!("`{condition}` needs the probe, which JavaScript tests lack"),
                };
                self.allow_stalls(*length);
                ("stall", json!({ "point": point, "which": which, "length": millis(*length) }))
            }
            Condition::Pair { resource, step, swap, limit } => {
                let pair = json!({
                    "file": self.new_file(b"")?, "holder": tests[0], "partners": tests.len() - 1,
                    "resource": resource.to_string(), "step": step, "swap": swap, "limit": millis(*limit),
                });
                ("pair", pair)
            }
            Condition::Clock { at, crossing } => ("clock", json!({ "at": at.as_millisecond(), "crossing": crossing })),
            Condition::Listing(order) => ("listing", json!(order.to_string())),
            Condition::Locale(locale) => ("locale", json!(language_tag(locale))),
            Condition::Cpus(cpus) => ("cpus", json!(cpus)),
            Condition::Offline => ("offline", json!(true)),
            Condition::Zone(_)
            | Condition::LateReply { .. }
            | Condition::FileTimes(_)
            | Condition::Reruns(_)
            | Condition::SeededUptime
            | Condition::SharedProcess
            | Condition::RaceDetector
            | Condition::Load
            | Condition::Preempt(_)
            | Condition::Schedule(_)
            | Condition::TestSeed(_) => return Ok(()),
        };
        self.json[key] = value;
        Ok(())
    }

    /// A replay may come from a hunt that allowed longer stalls than today's settings do.
    pub fn allow_stalls(&mut self, length: Duration) {
        self.json["maxStall"] = json!(millis(length).max(self.json["maxStall"].as_f64().unwrap_or(0.0)));
    }

    pub fn write(&mut self) -> Result<PathBuf> {
        self.new_file(self.json.to_string().as_bytes())
    }

    fn new_file(&mut self, content: &[u8]) -> Result<PathBuf> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(content)?;
        let path = file.path().to_owned();
        self.files.push(file.into_temp_path());
        Ok(path)
    }
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn language_tag(locale: &str) -> String {
    match locale.split(['.', '@']).next().unwrap_or_default() {
        "C" | "POSIX" => "en-US".to_owned(),
        name => name.replace('_', "-"),
    }
}
