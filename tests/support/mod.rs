//! A throwaway project, and the built command run inside it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const DEFLAKE: &str = env!("CARGO_BIN_EXE_cargo-deflake");

pub struct Project {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// The path has a space and a non-ASCII letter in it, so that every test also checks those.
    pub fn empty() -> Project {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("my projéct");
        fs::create_dir(&root).unwrap();
        Project { _folder: folder, root }
    }

    /// A copy of a folder of this repository. Files named `X.in` become `X`.
    pub fn copy_of(folder: &str) -> Project {
        let project = Project::empty();
        copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &project.root);
        project
    }

    /// The package `shop`, with this as its library.
    pub fn rust(library: &str) -> Project {
        let project = Project::empty();
        project
            .write("Cargo.toml", "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[workspace]\n");
        project.write("src/lib.rs", library);
        project
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// A command in the project, with the built deflake first on PATH and none of this build's or CI's settings.
    pub fn command(&self, program: &str) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = Path::new(DEFLAKE).parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null()).env("PATH", std::env::join_paths(folders).unwrap());
        let is_inherited = |name: &str| {
            ["GITHUB_", "DEFLAKE_", "CARGO_TARGET", "RUST_TEST_", "NEXTEST"].iter().any(|start| name.starts_with(start))
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_inherited(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env_remove("LD_PRELOAD");
        command
    }

    /// Runs deflake with arguments that are split as a shell would.
    pub fn deflake(&self, arguments: &str) -> Ran {
        Ran::of(self.command(DEFLAKE).args(shlex::split(arguments).unwrap()))
    }

    /// Hunts with a fixed seed into `out/`, and gives the report.
    pub fn hunt(&self, arguments: &str, code: i32) -> Report {
        self.deflake(&format!("--seed 1 --out out {arguments}")).exits(code);
        self.report()
    }

    pub fn report(&self) -> Report {
        Report(serde_json::from_str(&self.read("out/report.json")).unwrap())
    }

    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-c", script]))
    }

    pub fn commit(&self) {
        let identity = "-c user.name=test -c user.email=test@example.invalid";
        self.shell(&format!(
            "git init -q && echo target >> .git/info/exclude && git add -A && git {identity} commit -qm change"
        ))
        .exits(0);
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Ran {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Ran {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

pub struct Report(pub Value);

impl Report {
    pub fn tests(&self) -> &[Value] {
        self.0["tests"].as_array().unwrap()
    }

    /// The one test whose id ends in `ending`.
    #[track_caller]
    pub fn test(&self, ending: &str) -> &Value {
        let found: Vec<_> = self.tests().iter().filter(|test| test["id"].as_str().unwrap().ends_with(ending)).collect();
        assert_eq!(
            found.len(),
            1,
            "{ending} in {:#?}",
            self.tests().iter().map(|test| &test["id"]).collect::<Vec<_>>()
        );
        found[0]
    }

    /// The names of the tests with a verdict, sorted.
    pub fn named(&self, verdict: &str) -> Vec<&str> {
        let mut names: Vec<_> = self
            .tests()
            .iter()
            .filter(|test| test["verdict"] == verdict)
            .map(|test| test["name"].as_str().unwrap())
            .collect();
        names.sort();
        names
    }

    #[track_caller]
    pub fn replay(&self, ending: &str) -> &str {
        self.test(ending)["replay"].as_str().unwrap()
    }
}

/// Whether an outside tool runs. If it does not, the test must return; under CI it fails instead.
pub fn has_tool(program: &str, arguments: &[&str]) -> bool {
    let runs = Command::new(program).args(arguments).output().is_ok_and(|output| output.status.success());
    if !runs {
        skip(&format!("`{program} {}` does not run here", arguments.join(" ")));
    }
    runs
}

/// Names the test as skipped: in the list of `.ci/test`, or past libtest's capture, which would hide it.
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    match std::env::var_os("SKIPPED_TESTS") {
        Some(list) => fs::OpenOptions::new().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap(),
        None => std::io::stderr().write_all(line.as_bytes()).unwrap(),
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.file_type().unwrap().is_dir() {
            true if name == "target" => {}
            true => copy(&entry.path(), &to.join(name)),
            false => {
                fs::write(to.join(name.strip_suffix(".in").unwrap_or(&name)), fs::read(entry.path()).unwrap()).unwrap()
            }
        }
    }
}
