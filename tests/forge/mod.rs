//! Shards, issues, pull requests and `init`. Every server here is the test's own, on loopback.

pub mod fake_github;
#[cfg(unix)]
mod gitea;
mod init;
mod issues;
mod logs;
mod merge;
#[cfg(unix)]
mod on_gitea;
mod pulls;
pub mod server;
mod shards;
mod sync;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{DEFLAKE, Ran};

pub const TOKEN: &str = "test-token-0123456789";

/// `totals` fails after `discount`.
const POLLUTED_SUITE: &str = r#"#[test]
fn discount() {
    std::env::set_var("SHOP_DISCOUNT", "10");
    assert_eq!(std::env::var("SHOP_DISCOUNT").unwrap(), "10");
}

#[test]
fn totals() {
    assert!(std::env::var("SHOP_DISCOUNT").is_err());
}
"#;

/// A git repository, with room beside it. Commands in it know nothing of the CI that runs these tests.
struct Checkout {
    folder: TempDir,
    /// The subfolder that commands run in.
    start: &'static str,
    variables: Vec<(&'static str, String)>,
}

impl Checkout {
    fn new() -> Checkout {
        let checkout = Checkout { folder: tempfile::tempdir().unwrap(), start: "", variables: Vec::new() };
        checkout.write("../gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        checkout.git(&["init", "-q", "-b", "main"]);
        checkout
    }

    /// A checkout of acme/shop on the forge at `url`.
    fn of_forge(url: &str, kind: &str, more_settings: &str) -> Checkout {
        let mut checkout = Checkout::new();
        checkout.write("deflake.toml", &format!("[forge]\nurl = '{url}/acme/shop'\nkind = '{kind}'\n{more_settings}"));
        checkout.variables.push(("DEFLAKE_FORGE_TOKEN", TOKEN.to_owned()));
        checkout
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("my shop").join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path("")).unwrap();
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn write_crate(&self, folder: &str, source: &str) {
        let manifest = "[package]\nname = 'shop'\nedition = '2021'\n[lib]\ndoctest = false\n[workspace]\n";
        self.write(&format!("{folder}/Cargo.toml"), manifest);
        self.write(&format!("{folder}/src/lib.rs"), source);
        self.write(".gitignore", "target\nCargo.lock\n");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn report(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/report.json"))).unwrap()
    }

    fn write_report(&self, folder: &str, tests: &[Value]) {
        let report = json!({ "format": 1, "started": "2026-06-01T00:00:00Z", "commit": "abc123", "tests": tests });
        self.write(&format!("{folder}/report.json"), &report.to_string());
    }

    /// Files the issues for a hunt that found these tests.
    fn file(&self, tests: &[Value], flags: &str) -> Ran {
        self.write_report("../hunt", tests);
        self.deflake(&format!("merge ../hunt --out ../merged --file-issues {flags}"))
    }

    fn deflake(&self, arguments: &str) -> Ran {
        self.run(Path::new(DEFLAKE), &shlex::split(arguments).unwrap())
    }

    fn git(&self, arguments: &[&str]) -> String {
        self.run(Path::new("git"), arguments).exits(0).stdout.clone()
    }

    fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "-m", "Work"]);
    }

    fn run(&self, program: &Path, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Ran {
        let mut command = Command::new(program);
        let foreign = ["GIT", "GH_", "FORGEJO", "CI", "BUILD", "DEFLAKE", "CARGO_TARGET_DIR"];
        for (name, _) in env::vars_os() {
            if foreign.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("GIT_CONFIG_GLOBAL", self.path("../gitconfig")).env("no_proxy", "127.0.0.1");
        Ran::of(command.envs(self.variables.clone()).args(arguments).current_dir(self.path(self.start)))
    }
}

/// A flaky test with no diagnosis, as a report holds it.
fn flaky(name: &str) -> Value {
    json!({
        "id": format!("shop::lib::{name}"), "name": name, "unit": "shop::lib", "verdict": "flaky",
        "runs": 10, "failures": 3, "plain": { "runs": 10, "failures": 3 },
        "replay": format!("cargo deflake replay shop::lib::{name} --seed 7"),
        "failure": { "status": "failed", "message": "left: 1", "output": "assertion failed\nleft: 1" },
    })
}

fn polluted(name: &str, culprit: &str) -> Value {
    let mut test = flaky(name);
    test["diagnosis"] = json!({
        "cause": "polluted", "culprits": [format!("shop::lib::{culprit}")], "confidence": 0.99,
        "summary": "it reads what another test leaves", "advice": "restore the variable",
        "proof": {
            "on": { "label": "after it", "runs": 10, "failures": 10 },
            "off": { "label": "alone", "runs": 10, "failures": 0 },
        },
    });
    test
}

/// An outside tool. A test skips without it, except under CI.
fn installed(name: &str) -> Option<PathBuf> {
    let found = env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        crate::support::skip(&format!("{name} is not installed"));
    }
    found.map(|path| path.canonicalize().unwrap())
}
