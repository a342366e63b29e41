//! Builds `sample/` as a project of its own, and runs things in it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const LIBRARY: &str = include_str!("sample/src/lib.rs");
const HARNESS: &str = include_str!("sample/tests/harness.rs");

struct Project {
    root: PathBuf,
    library: PathBuf,
    harness: PathBuf,
}

static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("attributes sample");
    fs::create_dir_all(&root).unwrap();
    // Under nextest, every test's process comes through here.
    let turn = File::create(root.join("build.lock")).unwrap();
    turn.lock().unwrap();
    let deflake = serde_json::to_string(env!("CARGO_MANIFEST_DIR")).unwrap();
    let manifest = include_str!("sample/Cargo.toml.in").replace("@DEFLAKE@", &deflake);
    for (name, text) in [("Cargo.toml", &*manifest), ("src/lib.rs", LIBRARY), ("tests/harness.rs", HARNESS)] {
        let path = root.join(name);
        if fs::read_to_string(&path).ok().as_deref() != Some(text) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
    if !root.join("Cargo.lock").exists() {
        fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.lock"), root.join("Cargo.lock")).unwrap();
    }
    let arguments = ["test", "--no-run", "--features=gifts", "--message-format=json-render-diagnostics"];
    let build = command_in(&root, Path::new(env!("CARGO"))).args(arguments).passes();
    let executable = |name: &str| {
        let artifact = build.json().find(|m| m["target"]["name"] == name && m["executable"].is_string()).unwrap();
        PathBuf::from(artifact["executable"].as_str().unwrap())
    };
    Project { library: executable("shop"), harness: executable("own-harness"), root }
});

fn command_in(root: &Path, program: &Path) -> Command {
    let mut command = Command::new(program);
    let steers =
        |name: &str| ["DEFLAKE_", "NEXTEST", "RUST_TEST_", "RUST_BACKTRACE"].iter().any(|s| name.starts_with(s));
    for (name, _) in std::env::vars_os().filter(|(name, _)| steers(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.current_dir(root).env("CARGO_TARGET_DIR", root.join("target")).env("CARGO_TERM_COLOR", "never");
    command
}

/// The unit tests, under libtest.
pub fn library(arguments: &[&str]) -> Command {
    let mut command = command_in(&PROJECT.root, &PROJECT.library);
    command.args(arguments);
    command
}

/// The target with deflake's harness.
pub fn harness(arguments: &[&str]) -> Command {
    let mut command = command_in(&PROJECT.root, &PROJECT.harness);
    command.args(arguments);
    command
}

pub fn shell(line: &str) -> Command {
    let mut command = command_in(&PROJECT.root, Path::new("sh"));
    command.args(["-c", line]);
    command
}

pub fn has_nextest() -> bool {
    let found = shell("cargo nextest --version").output().is_ok_and(|output| output.status.success());
    assert!(found || std::env::var_os("CI").is_none(), "cargo-nextest is not installed");
    if !found {
        // Into the list of `.ci/test`, or past libtest's capture, which would hide it.
        let list = std::env::var_os("SKIPPED_TESTS").map(|list| File::options().append(true).open(list).unwrap());
        let mut out = list.map_or(Box::new(std::io::stderr()) as Box<dyn Write>, |list| Box::new(list));
        writeln!(out, "SKIPPED {}: cargo-nextest is not installed", std::thread::current().name().unwrap()).unwrap();
    }
    found
}

/// How a panic names the line that is marked `// site: NAME`.
pub fn site(name: &str) -> String {
    let mark = format!("// site: {name}");
    let find = |(file, source): (&str, &str)| {
        source.lines().position(|line| line.ends_with(&mark)).map(|index| format!("{file}:{}:", index + 1))
    };
    [("lib.rs", LIBRARY), ("harness.rs", HARNESS)].into_iter().find_map(find).unwrap()
}

/// Standard output, then standard error.
pub struct Printed(pub String);

pub trait Run {
    fn passes(&mut self) -> Printed;
    fn fails(&mut self) -> Printed;
}

impl Run for Command {
    #[track_caller]
    fn passes(&mut self) -> Printed {
        run(self, true)
    }

    #[track_caller]
    fn fails(&mut self) -> Printed {
        run(self, false)
    }
}

#[track_caller]
fn run(command: &mut Command, succeeds: bool) -> Printed {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.success(), succeeds, "{command:?}\n{text}");
    Printed(text)
}

impl Printed {
    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no {text:?} in:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.0.contains(text), "{text:?} in:\n{}", self.0);
        self
    }

    /// The rest of each line that starts with `label`.
    pub fn after(&self, label: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| Some(line.trim().strip_prefix(label)?.trim())).collect()
    }

    pub fn json(&self) -> impl Iterator<Item = serde_json::Value> {
        self.0.lines().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap())
    }
}
