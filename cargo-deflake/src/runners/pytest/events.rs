//! The lines that the plugin writes.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::runners::{Decoder, Event, protocol};

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Message {
    Listed(Listing),
    Uncollected {
        name: String,
        output: String,
    },
    #[serde(untagged)]
    Common(protocol::Message),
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
            Ok(Message::Common(message)) => message.tell(&self.keys, emit),
            Ok(Message::Uncollected { name, output }) => {
                emit(Event::Trouble(format!("cannot collect {name}:\n{output}\n")))
            }
            _ => {}
        }
    }
}
