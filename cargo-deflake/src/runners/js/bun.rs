//! What only bun needs: a copy of its settings, its flags, and the reading of its own output.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::project::JsProject;
use crate::model::Status;
use crate::settings::parse_toml;

/// Settings that retry, reorder or overlap tests, or that change what bun prints.
const SWITCHED_OFF: [&str; 7] =
    ["retry", "rerunEach", "randomize", "seed", "concurrentTestGlob", "onlyFailures", "reporter"];
/// With any of these set, bun prints no line for a test that passes.
const QUIETING: [&str; 3] = ["AGENT", "CLAUDECODE", "REPL_ID"];

pub fn write_config(folder: &Path, own: &Path) -> Result<()> {
    let path = folder.join("bunfig.toml");
    let mut config: toml::Table = parse_toml(&path, &fs::read_to_string(&path).unwrap_or_default())?;
    // It may hold a registry's token, and tests do not need it.
    config.remove("install");
    if let Some(toml::Value::Table(test)) = config.get_mut("test") {
        test.retain(|key, _| !SWITCHED_OFF.contains(&key));
    }
    fs::write(own.join("gate.toml"), config.to_string())?;
    config.get_mut("test").and_then(toml::Value::as_table_mut).map(|test| test.remove("coverage"));
    Ok(fs::write(own.join("bunfig.toml"), config.to_string())?)
}

pub fn add_arguments(command: &mut Command, project: &JsProject, files: &[&Path], is_gate: bool) {
    let config = project.own.join(if is_gate { "gate.toml" } else { "bunfig.toml" });
    command.arg("test").arg(format!("--config={}", config.display()));
    command.args((is_gate && project.script.has_coverage).then_some("--coverage"));
    // Filters have done their work once the files are known.
    let arguments = &project.script.arguments;
    let is_filter = |at: usize| {
        !arguments[at].starts_with('-')
            && (at == 0 || !arguments[at - 1].starts_with('-') || arguments[at - 1].contains('='))
    };
    command.args((0..arguments.len()).filter(|&at| files.is_empty() || !is_filter(at)).map(|at| &arguments[at]));
    command.arg("--preload").arg(project.own.join("bun-preload.cjs")).args(files);
    for name in QUIETING.into_iter().chain(["FORCE_COLOR", "GITHUB_ACTIONS"]) {
        command.env_remove(name);
    }
    if std::env::var_os("CI").is_none() {
        command.env("CI", "deflake");
    }
}

/// The status in the line that bun prints when a test or a hook is over.
pub fn status_in(line: &str) -> Option<Status> {
    match line.split_once(' ')?.0 {
        "(pass)" => Some(Status::Passed),
        "(fail)" => Some(Status::Failed),
        "(skip)" | "(todo)" => Some(Status::Skipped),
        _ => None,
    }
}

/// The test that such a line names by number, as it does for tests that overlap.
pub fn test_in(line: &str, marker: &str) -> Option<usize> {
    line.split_once(&format!("{marker}#"))?.1.split(' ').next()?.parse().ok()
}
