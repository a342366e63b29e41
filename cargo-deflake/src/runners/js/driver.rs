//! Starts a trial, on just the files that hold its tests.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::events::Events;
use super::plan::{Address, JsPlan};
use super::project::JsProject;
use super::workers::Workers;
use crate::model::condition::StallPoint;
use crate::model::{Condition, Kind, seed};
use crate::runners::protocol::Plan;
use crate::runners::{Driver, Handle, Job, Launch, Results};
use crate::sys;

pub struct Js {
    pub project: JsProject,
    /// For each test of the unit.
    pub addresses: Vec<Address>,
    pub has_global_setup: bool,
    pub runs_files_at_once: bool,
    /// `None` where each trial needs a start of its own.
    pub workers: Option<Workers>,
}

impl Js {
    fn planned_file(&self, job: &Job, tests: &[usize]) -> Value {
        let stream = |key: u64| seed::derive(job.seed, "javascript entropy", key);
        let wanted = |&test: &usize| json!({ "index": test, "seed": stream(job.unit.tests[test].key), "path": self.addresses[test].path });
        let (Address { file, project, .. }, first) = (&self.addresses[tests[0]], &job.unit.tests[tests[0]]);
        let tests: Vec<Value> = tests.iter().map(wanted).collect();
        json!({ "path": file, "project": project, "seed": stream(first.blocks[0]), "tests": tests })
    }
}

impl Driver for Js {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let mut tests = job.unit.contiguous(job.tests);
        if job.threads > 1 {
            // Concurrent tests overlap only while they are neighbours, so a shuffle must not part them.
            let mut places = HashMap::new();
            let place_of_batch = |&test: &usize| {
                let next = places.len();
                *places.entry(self.addresses[test].batch).or_insert(next)
            };
            let places: HashMap<usize, usize> = tests.iter().copied().zip(tests.iter().map(place_of_batch)).collect();
            tests.sort_by_key(|test| places[test]);
        }
        let file_of = |test: usize| job.unit.tests[test].blocks[0];
        let files: Vec<&[usize]> = tests.chunk_by(|&one, &other| file_of(one) == file_of(other)).collect();
        let needs_probe = |it: &&Condition| matches!(it, Condition::Stall { at: StallPoint::Step(..), .. });
        if let Some(stall) = job.conditions.iter().find(needs_probe) {
            anyhow::bail!("`{stall}` needs the probe, which JavaScript tests lack");
        }
        let mut common = Plan::of(job);
        // Only a test with a worker to itself can be held while others run.
        common.pair.take_if(|_| job.threads == 1 || files.len() < 2 || files[0] != &job.tests[..1]);
        let mut plan = JsPlan::new(&self.project, job.folder, &common)?;
        plan.json["files"] = files.iter().map(|tests| self.planned_file(job, tests)).collect();
        plan.json["workers"] = json!(if self.runs_files_at_once { job.threads.min(files.len()) } else { 1 });
        plan.json["edge"] = json!(seed::Edge::of(job.seed));
        plan.json["lists"] = json!(false);
        plan.json["coverage"] = json!(job.is_gate && self.project.script.has_coverage);
        let paths: Vec<&Path> = files.iter().map(|tests| self.addresses[tests[0]].file.as_path()).collect();
        let command = self.project.command(&plan.write()?, &paths, job.is_gate);
        let events = Box::new(Events::new(job, &self.project.folder, plan.marker, self.has_global_setup));
        let results = match plan.events {
            Some(path) => Results::File(path, events),
            None => Results::Stderr(events),
        };
        Ok(Launch { command, results, entry: None, program: None, files: plan.files })
    }

    fn end_workers(&self) {
        self.workers.iter().for_each(Workers::end_idle);
    }

    fn start(&self, job: &Job, command: &mut Command) -> Result<Handle> {
        // A runtime reads these once, as it starts.
        let needs_start = job.conditions.iter().any(|condition| matches!(condition.kind(), Kind::Zone | Kind::Locale));
        match self.workers.as_ref().filter(|_| !job.fresh && !needs_start) {
            Some(workers) => workers.start(command, &self.project.own),
            None => sys::spawn(command).map(Handle::from),
        }
    }
}
