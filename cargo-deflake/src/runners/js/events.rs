//! Turns what the plugins report during a trial, and bun's own output, into events.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use super::message::Message;
use super::{bun, failure};
use crate::model::Status;
use crate::probe::{Touch, What};
use crate::runners::protocol::{Message as Common, duration};
use crate::runners::{Decoder, Event, Job};

/// How much of what bun printed since the last test is kept, to explain a failure.
const MOST_PRINTED: usize = 200_000;

#[derive(Default)]
pub struct Events {
    root: PathBuf,
    marker: String,
    /// The key of each test of the job.
    keys: HashMap<usize, u64>,
    /// Where each is declared, if the job is to locate what tests touch.
    places: HashMap<usize, (PathBuf, u32)>,
    is_serial: bool,
    has_global_setup: bool,
    started: HashSet<usize>,
    running: Vec<usize>,
    bun: Transcript,
}

/// bun tells a test's status only in its own output, after the plugin has seen the test end.
#[derive(Default)]
struct Transcript {
    printed: String,
    awaited: Option<(usize, Duration)>,
    /// The tests of the file or block that was entered last.
    entered: Vec<usize>,
    is_loading: bool,
}

impl Events {
    pub fn new(job: &Job, root: &Path, marker: String, has_global_setup: bool) -> Events {
        let place =
            |&test: &usize| Some((test, (job.unit.tests[test].file.as_ref()?.into(), job.unit.tests[test].line?)));
        Events {
            places: job.tests.iter().filter(|_| job.locate).filter_map(place).collect(),
            root: root.to_owned(),
            marker,
            keys: job.keys(),
            is_serial: job.threads == 1,
            has_global_setup,
            ..Events::default()
        }
    }

    fn start(&mut self, test: usize, emit: &mut dyn FnMut(Event)) {
        let Some(&key) = self.keys.get(&test).filter(|_| self.started.insert(test)) else { return };
        // The framework goes on to the next file when a test takes its worker down.
        if let (true, &[dead]) = (self.is_serial, self.running.as_slice()) {
            self.end(dead, Status::Crashed, None, "its worker process ended in the middle of the test", emit);
        }
        self.running.push(test);
        emit(Event::Started(test));
        // It runs out of the plugin's sight, and mostly starts a server or fills a database.
        if self.has_global_setup {
            emit(Event::Touched(Touch::of(key, What::Child("globalSetup".to_owned()), 1, None)));
        }
    }

    fn end(
        &mut self,
        test: usize,
        status: Status,
        duration: Option<Duration>,
        output: &str,
        emit: &mut dyn FnMut(Event),
    ) {
        self.running.retain(|&other| other != test);
        let output = if status.is_failure() { failure::tidy(output, &self.root) } else { String::new() };
        emit(Event::Finished { test, status, duration, output });
    }

    /// Tests that cannot start, because their file or a hook before them failed, fail with it.
    fn fail_unstarted(&mut self, tests: &[usize], output: &str, emit: &mut dyn FnMut(Event)) {
        let unstarted: Vec<usize> = tests.iter().copied().filter(|test| !self.started.contains(test)).collect();
        if unstarted.is_empty() {
            emit(Event::Trouble(failure::tidy(output, &self.root)));
        }
        for test in unstarted {
            self.start(test, emit);
            self.end(test, Status::Failed, Some(Duration::ZERO), output, emit);
        }
    }

    fn end_loading(&mut self, emit: &mut dyn FnMut(Event)) {
        if self.bun.is_loading {
            let Transcript { printed, entered, .. } = std::mem::take(&mut self.bun);
            self.fail_unstarted(&entered, &printed, emit);
        }
    }

    fn read_bun(&mut self, line: &str, emit: &mut dyn FnMut(Event)) {
        // What a running test prints can never pass for a result.
        let named = bun::test_in(line, &self.marker);
        let is_due = named.is_some() || self.bun.awaited.is_some() || self.running.is_empty();
        let status = bun::status_in(line).filter(|_| is_due);
        let Some(status) = status else {
            if self.bun.printed.len() > MOST_PRINTED {
                self.bun.printed.clear();
            }
            self.bun.printed += &format!("{line}\n");
            return emit(Event::Output(format!("{line}\n")));
        };
        let mut printed = std::mem::take(&mut self.bun.printed);
        if !failure::has_error(&printed) {
            printed.insert_str(0, "error: it timed out, or was meant to fail and passed\n");
        }
        let awaited = self.bun.awaited.take().map(|(test, duration)| (test, Some(duration)));
        match named.map(|test| (test, None)).or(awaited) {
            Some((test, duration)) => self.end(test, status, duration, &printed, emit),
            None if status == Status::Failed => self.fail_unstarted(&self.bun.entered.clone(), &printed, emit),
            None => {}
        }
    }
}

impl Decoder for Events {
    fn decode(&mut self, line: &str, emit: &mut dyn FnMut(Event)) {
        let Some(message) = Message::split(line, &self.marker).1 else { return self.read_bun(line, emit) };
        match message {
            Message::Common(Common::Start { test }) => {
                if self.running.is_empty() {
                    self.bun.printed.clear();
                }
                self.start(test, emit);
            }
            Message::Common(Common::Finish { test, status, time, output }) => match status {
                Some(status) => self.end(test, status, Some(duration(time)), &output, emit),
                None => self.bun.awaited = Some((test, duration(time))),
            },
            Message::Broken { tests, output, .. } => self.fail_unstarted(&tests, &output, emit),
            Message::Enter { file, tests } => {
                self.end_loading(emit);
                self.bun = Transcript { entered: tests, is_loading: file.is_some(), ..Transcript::default() };
            }
            Message::Loaded { .. } => self.bun.is_loading = false,
            Message::Common(mut other) => {
                if let Common::Changed { test, line: line @ None, .. } = &mut other {
                    *line = self.places.get(test).cloned();
                }
                other.tell(&self.keys, emit);
            }
            Message::Project { .. } | Message::LeftOut { .. } | Message::Test { .. } => {}
        }
    }

    fn finish(&mut self, _: ExitStatus, emit: &mut dyn FnMut(Event)) {
        self.end_loading(emit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_messages_start_each_test_of_the_job_at_most_once(
            text in r#"((@\{"event":"(start|finish|broken|enter|loaded|touch|changed)","test":[0-2],"tests":\[[0-2],[0-2]\],"file":"f",("status":"failed",)?"time":-?1e[0-9]{1,2},"value":-?1e[0-9]{1,2},"count":1,"what":"(sleep|read|listen)","subject":"[a-z:é]{0,6}","output":"(error: )?.?","name":"","before":"","after":""\}|\((pass|fail|skip)\) (@#[0-2])?|.{0,9})\n){0,20}"#,
            is_serial: bool,
        ) {
            let keys = HashMap::from([(0, 7), (1, 8)]);
            let mut events = Events { marker: "@".to_owned(), keys, is_serial, ..Events::default() };
            let mut started = HashSet::new();
            let mut check = |event| assert!(!matches!(event, Event::Started(test) if test > 1 || !started.insert(test)));
            text.lines().for_each(|line| events.decode(line, &mut check));
            events.finish(ExitStatus::default(), &mut check);
        }
    }
}
