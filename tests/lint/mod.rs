//! `lint`, `lsp` and the pre-commit hooks. The rules themselves are tested in deflake-lints.

mod adoption;
mod editor;
mod formats;
mod hooks;
mod input;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

const DEFLAKE: &str = env!("CARGO_BIN_EXE_cargo-deflake");

/// A warning on line 3.
const SLEEP: &str =
    "#[test]\nfn waits() {\n    std::thread::sleep(Duration::from_millis(50));\n    assert!(is_up());\n}\n";
/// An error on line 3.
const TIMEOUT: &str = "#[test]\nfn hears() {\n    rx.recv_timeout(Duration::from_millis(50)).unwrap();\n}\n";

struct Project(TempDir);

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("Cargo.toml", "");
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// The project sits under a folder called `tests`, which must not make all of it test code.
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("tests/my café").join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn lint(&self, args: &[&str]) -> Ran {
        self.lint_in("", args, "")
    }

    fn lint_in(&self, folder: &str, args: &[&str], input: &str) -> Ran {
        run(Command::new(DEFLAKE).arg("lint").args(args).current_dir(self.path(folder)), input)
    }

    /// Each finding as `path:line rule level`.
    fn findings(&self, args: &[&str]) -> Vec<String> {
        self.lint(&[args, &["--format", "json"]].concat()).findings()
    }
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.out, self.err))
    }

    fn findings(&self) -> Vec<String> {
        let spell = |found: &Value| format!("{}:{} {} {}", found["path"], found["line"], found["rule"], found["level"]);
        self.json().as_array().unwrap().iter().map(|found| spell(found).replace('"', "")).collect()
    }
}

fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn is_installed(tool: &str) -> bool {
    crate::support::has_tool(tool, &["--version"])
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn deflake_passes_its_own_lint() {
    let ran = run(Command::new(DEFLAKE).arg("lint").current_dir(repository()), "");
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

#[test]
fn the_rules_page_is_what_explain_prints() {
    let explain =
        |rule: &deflake_lints::Rule| run(Command::new(DEFLAKE).args(["lint", "--explain", rule.id()]), "").out;
    let sections: Vec<String> = deflake_lints::Rule::ALL.iter().map(explain).collect();
    let page = format!(
        "# Lint rules\n\n`cargo deflake lint --explain RULE` prints a section of this page. [lint.md](lint.md) has the \
         command and its settings.\n\n{}",
        sections.join("\n")
    );
    let path = repository().join("docs/rules.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap().replace('\r', "") == page, "run this test with UPDATE_DOCS=1");
}
