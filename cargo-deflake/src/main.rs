//! `cargo deflake`: finds flaky tests, makes them fail on demand, and proves why.

mod ci;
mod cli;
mod completions;
mod diagnose;
mod excerpt;
mod exec;
mod exit;
mod explain;
mod fix;
mod forge;
mod git;
mod heartbeat;
mod history;
mod hooks;
mod hunt;
mod init;
mod journal;
mod junit;
mod lint;
mod locks;
mod merge;
mod model;
mod plan;
mod probe;
mod program;
mod quarantine;
mod recipe;
mod replay;
mod report;
mod runners;
mod scratch;
mod secrets;
mod settings;
mod shard;
mod sources;
mod stats;
mod sys;
mod team;
mod text;
mod work_copy;

use std::io;
use std::process::ExitCode;

use exit::Exit;

fn main() -> ExitCode {
    let result = (sys::janitor::run_if_asked().map(Ok))
        .or_else(runners::cargo::stand_in::run_if_asked)
        .unwrap_or_else(|| cli::run().map(|exit| ExitCode::from(exit as u8)));
    sys::janitor::dismiss();
    result.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        text::say_error(&error);
        ExitCode::from(Exit::of(&error) as u8)
    })
}
