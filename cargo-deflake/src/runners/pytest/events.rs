//! The lines that the plugin writes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::model::Status;
use crate::probe::{Touch, What};
use crate::runners::{Decoder, Event};

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Message {
    Listed(Listing),
    Uncollected { name: String, output: String },
    Trouble { output: String },
    TornDown,
    Started { test: usize },
    Finished { test: usize, status: Status, seconds: f64, output: String },
    Changed { test: usize, file: PathBuf, line: u32, name: String, before: String, after: String, is_default: bool },
}

#[derive(Deserialize)]
pub struct Listing {
    pub tests: Vec<Listed>,
    pub python: PathBuf,
    pub toolchain: String,
    /// Why the process cannot be forked once it has collected.
    pub obstacle: Option<String>,
    pub has_set_order: bool,
}

#[derive(Deserialize)]
pub struct Listed {
    pub name: String,
    pub file: PathBuf,
    pub line: Option<u32>,
    /// Its place among the cases of its function, and how many those are.
    pub place: usize,
    pub count: usize,
    pub stage: u32,
}

pub struct Events {
    /// The key of each test of the job.
    pub keys: HashMap<usize, u64>,
}

impl Decoder for Events {
    /// The plugin keeps failed tests out of the exit code.
    fn means_failed_tests(&self, _: std::process::ExitStatus) -> bool {
        false
    }

    fn decode(&mut self, line: &str, emit: &mut dyn FnMut(Event)) {
        match serde_json::from_str(line) {
            Ok(Message::Started { test }) if self.keys.contains_key(&test) => emit(Event::Started(test)),
            Ok(Message::Finished { test, status, seconds, output }) => {
                emit(Event::Finished { test, status, duration: Duration::try_from_secs_f64(seconds).ok(), output });
            }
            Ok(Message::Uncollected { name, output }) => {
                emit(Event::Trouble(format!("cannot collect {name}:\n{output}\n")))
            }
            Ok(Message::Trouble { output }) => emit(Event::Trouble(output)),
            Ok(Message::TornDown) => emit(Event::TornDown),
            Ok(Message::Changed { test, file, line, name, before, after, is_default })
                if let Some(&key) = self.keys.get(&test) =>
            {
                let what = What::changed([&name, &before, &after], is_default);
                emit(Event::Touched(Touch::of(key, what, 1, Some((file, line)))));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_line_starts_only_a_test_of_the_job(
            line in r#"\{"event":"(started|finished|changed|uncollected|listed)","test":-?[0-2],"status":"(passed|.)","seconds":-?1e[0-9]{1,3},"file":"","line":1,"output":".?","name":".?","before":"","after":"","is_default":false\}?"#,
        ) {
            let mut events = Events { keys: HashMap::from([(0, 7)]) };
            events.decode(&line, &mut |event| assert!(!matches!(event, Event::Started(1..))));
        }
    }
}
