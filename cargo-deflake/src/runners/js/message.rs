//! The lines that the plugins write.

use std::path::PathBuf;

use serde::Deserialize;

use super::plan::Step;
use crate::runners::protocol;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Message {
    Project {
        serial: bool,
        global_setup: bool,
    },
    /// Tests that the project's own run has and ours cannot.
    LeftOut {
        text: String,
    },
    Test {
        file: PathBuf,
        project: String,
        path: Vec<Step>,
        line: Option<u32>,
        skipped: Option<String>,
        concurrent: bool,
    },
    /// A file is due to load, or bun begins to run a block.
    Enter {
        file: Option<PathBuf>,
        tests: Vec<usize>,
    },
    Loaded {
        file: PathBuf,
    },
    Broken {
        file: PathBuf,
        tests: Vec<usize>,
        output: String,
    },
    #[serde(untagged)]
    Common(protocol::Message),
}

impl Message {
    /// The text of a line, and the message that follows `marker` in it.
    pub fn split<'a>(line: &'a str, marker: &str) -> (&'a str, Option<Message>) {
        let found = line.split_once(marker).and_then(|(text, json)| Some((text, serde_json::from_str(json).ok()?)));
        found.map_or((line, None), |(text, message)| (text, Some(message)))
    }
}
