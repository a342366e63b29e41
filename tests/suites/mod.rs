//! pytest and Go, and how suites are found and named.

mod detection;
mod go;
mod ordinary;
mod pytest;

use serde_json::Value;

use crate::support::{DEFLAKE, Project, Ran, Report, has_tool};

/// The environment that `.ci/install/pytest.sh` makes.
pub fn has_pytest() -> bool {
    let venv = std::env::var("PYTEST_VENV").unwrap_or_else(|_| "$PYTEST_VENV".to_owned());
    has_tool(&format!("{venv}/bin/python"), &["-c", "import pytest, pytest_randomly, pytest_rerunfailures, xdist"])
}

pub fn has_go() -> bool {
    has_tool("go", &["version"])
}

fn with_files(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    files.iter().for_each(|(path, content)| project.write(path, content));
    project
}

/// Runs a shell command in which `deflake` is the built command, with pytest's environment active.
pub fn run(project: &Project, script: &str) -> Ran {
    let script = format!("deflake() {{ '{DEFLAKE}' \"$@\"; }}; {script}");
    let mut shell = project.command("sh");
    shell.envs(std::env::var_os("PYTEST_VENV").map(|venv| ("VIRTUAL_ENV", venv))).env_remove("PYTHONHASHSEED");
    Ran::of(shell.args(["-c", &script]))
}

#[track_caller]
fn hunt(project: &Project, arguments: &str, code: i32) -> Report {
    run(project, &format!("deflake --seed 1 --out out {arguments}")).exits(code);
    project.report()
}

/// Checks the cause, and that the replay fails. Gives the diagnosis.
#[track_caller]
fn proven<'a>(project: &Project, report: &'a Report, test: &str, cause: &str) -> &'a Value {
    let diagnosis = &report.test(test)["diagnosis"];
    assert_eq!(diagnosis["cause"], cause, "{:#}", report.test(test));
    run(project, report.replay(test)).exits(1).says(test);
    diagnosis
}

fn places(diagnosis: &Value) -> Vec<String> {
    let place = |place: &Value| {
        format!("{}:{} {}", place["file"].as_str().unwrap(), place["line"], place["what"].as_str().unwrap())
    };
    diagnosis["places"].as_array().unwrap().iter().map(place).collect()
}
