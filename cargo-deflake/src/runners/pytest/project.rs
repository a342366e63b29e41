//! Recognises a Python project, and finds its interpreter.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::exit::Problem;
use crate::runners::Spec;
use crate::runners::spec::upwards;
use crate::sys::{self, RunOptions};
use crate::text::pattern;

const SECTIONS: [(&str, &str); 3] =
    [("pyproject.toml", "[tool.pytest"), ("setup.cfg", "[tool:pytest]"), ("tox.ini", "[pytest]")];
const PROJECT_FILES: [&str; 6] = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "requirements.txt", "Pipfile"];
const OTHER_PROJECT_FILES: [&str; 3] = ["Cargo.toml", "go.mod", "package.json"];

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).is_file())
}

/// The text of the file that configures pytest in this folder.
pub fn config(folder: &Path) -> Option<String> {
    let own = ["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"].map(|file| (file, ""));
    own.into_iter().chain(SECTIONS).find_map(|(file, section)| {
        Some(String::from_utf8_lossy(&fs::read(folder.join(file)).ok()?).into_owned()).filter(|it| it.contains(section))
    })
}

/// Whether pytest, run in `top` with no arguments, may look into the folder at this path from there.
pub fn collects(top: &Path, folder: &Path) -> bool {
    let text = config(top).unwrap_or_default();
    // A TOML list, or a line and its indented continuations.
    let found = pattern(r"(?m)^testpaths\s*[=:]\s*(\[[^\]]*|.*(\n[ \t].*)*)").captures(&text);
    found.is_none_or(|found| {
        let paths = found[1].split(|c: char| c.is_whitespace() || "[\"',".contains(c)).filter(|it| !it.is_empty());
        let mut starts = paths.map(|it| it.split('*').next().unwrap_or(it).trim_start_matches("./"));
        starts.any(|start| start == "." || folder.starts_with(start) || Path::new(start).starts_with(folder))
    })
}

pub fn detect(folder: &Path) -> bool {
    let is_configured = |folder: &Path| config(folder).is_some();
    // Loose test files count only where no project claims them, as they are often scripts or data.
    let is_claimed = |folder: &Path| {
        is_configured(folder) || has_any(folder, &PROJECT_FILES) || has_any(folder, &OTHER_PROJECT_FILES)
    };
    match () {
        () if is_configured(folder) => true,
        () if has_any(folder, &PROJECT_FILES) => has_tests(folder, 4),
        () if upwards(folder).any(is_claimed) => false,
        () => has_tests(folder, 1) || ["tests", "test"].iter().any(|tests| has_tests(&folder.join(tests), 3)),
    }
}

fn has_tests(folder: &Path, depth: usize) -> bool {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.max_depth(Some(depth)).filter_entry(|entry| {
        !["node_modules", "target"].iter().any(|name| entry.file_name() == *name)
            && !entry.path().join("pyvenv.cfg").exists()
    });
    walk.build().flatten().any(|entry| {
        let stem = entry.file_name().to_str().and_then(|name| name.strip_suffix(".py"));
        stem.is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
    })
}

/// The commands that may start the project's pytest, the likeliest first.
pub fn ways_to_start(spec: &Spec) -> Result<Vec<Vec<OsString>>, Problem> {
    if let Some(words) = spec.command_words()? {
        let mut words: Vec<OsString> = words.into_iter().map(OsString::from).collect();
        if Path::new(&words[0]).components().count() > 1 {
            words[0] = spec.folder.join(&words[0]).into();
        }
        return Ok(vec![words]);
    }
    let named = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].map(std::env::var_os).into_iter().flatten();
    let beside = upwards(&spec.folder).flat_map(|folder| [".venv", "venv", "env"].map(|name| folder.join(name)));
    let environments = named.map(|folder| spec.folder.join(folder)).chain(beside).chain(of_poetry(&spec.folder));
    let python = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    let own = environments.map(|folder| folder.join(python)).filter(|python| python.is_file());
    let as_module = |python: OsString| vec![python, "-m".into(), "pytest".into()];
    let mut ways: Vec<_> = own.map(|python| as_module(python.into())).collect();
    ways.dedup();
    // Another interpreter would lack the project's packages, and fail in a way that hides the cause.
    if ways.is_empty() {
        ways = vec![as_module("python3".into()), as_module("python".into()), vec!["pytest".into()]];
    }
    Ok(ways)
}

fn of_poetry(folder: &Path) -> Option<PathBuf> {
    let top = upwards(folder).find(|folder| folder.join("poetry.lock").exists() && !folder.join(".venv").exists())?;
    let done =
        sys::finish(Command::new("poetry").args(["env", "info", "--path"]).current_dir(top), RunOptions::LISTING);
    done.ok().filter(|done| done.status.success()).map(|done| done.stdout.trim().into())
}

pub fn how_to_install(folder: &Path) -> &'static str {
    let has = |lock: &str| upwards(folder).any(|folder| folder.join(lock).exists());
    match () {
        () if has("uv.lock") => "run `uv sync` first",
        () if has("poetry.lock") => "run `poetry install` first",
        () => "activate the project's virtual environment, or give its suite a `command` in deflake.toml",
    }
}
