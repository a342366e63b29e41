//! Writes what one process is to do, for its plugin to read. `plugin/types.d.ts` describes the result.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

use super::Framework;
use super::project::JsProject;
use crate::runners::protocol::Plan;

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
    pub fn new(project: &JsProject, folder: &Path, common: &Plan) -> Result<JsPlan> {
        let json = common.with(json!({
            "root": project.folder, "lists": true, "own": project.own, "arguments": project.script.arguments, "files": [], "workers": 1,
        }));
        let mut plan =
            JsPlan { json, marker: String::new(), events: None, files: Vec::new(), folder: folder.to_owned() };
        match project.framework {
            Framework::Bun => plan.marker = format!("deflake-{}:", crate::model::seed::fresh()),
            _ => plan.events = Some(plan.new_file(b"")?),
        }
        (plan.json["marker"], plan.json["events"]) = (json!(plan.marker), json!(plan.events));
        if plan.json.get("pair").is_some() {
            plan.json["pair"]["file"] = json!(plan.new_file(b"")?);
        }
        Ok(plan)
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
