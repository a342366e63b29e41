//! The quarantine, history, gate, admission bar and HTML page.

mod admit;
mod agreement;
mod frameworks;
mod gate;
mod gate_junit;
mod history;
mod page;
mod quarantine;
mod retries_off;

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::support::{DEFLAKE, Project, Ran, has_tool};

/// A project under git, with one commit.
struct Repo {
    project: Project,
    runs_written: Cell<i64>,
}

impl std::ops::Deref for Repo {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Repo {
    fn new() -> Repo {
        Repo::of(Project::empty())
    }

    fn of(project: Project) -> Repo {
        let repo = Repo { project, runs_written: Cell::new(0) };
        repo.git(&["init", "-q", "--initial-branch=main"]);
        repo.write(".gitignore", "target\n*.xml\nCargo.lock\n");
        repo.commit();
        repo
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn git(&self, args: &[&str]) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
        Ran::of(self.command("git").args(identity).args(args)).exits(0).stdout.trim().to_owned()
    }

    /// Makes a commit even if nothing changed, and gives its hash.
    fn commit(&self) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn deflake_command(&self, line: &str) -> Command {
        let mut command = self.command(DEFLAKE);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Writes one run's results, later than the last. A case is a name and a letter an attempt: `p` or `F`.
    fn results(&self, file: &str, cases: &[(&str, &str)]) {
        let started = Timestamp::now() - SignedDuration::from_hours(24);
        self.runs_written.set(self.runs_written.get() + 1);
        self.write(file, &junit(started + SignedDuration::from_mins(self.runs_written.get()), cases));
    }

    fn import(&self, commit: &str, cases: &[(&str, &str)]) {
        self.results("run.xml", cases);
        self.deflake(&format!("history import run.xml --commit {commit}")).exits(0);
    }

    fn gate(&self, cases: &[(&str, &str)]) -> Ran {
        self.results("run.xml", cases);
        self.deflake("gate --junit run.xml")
    }

    fn history(&self) -> Value {
        self.deflake("history --json").exits(0).json()
    }
}

impl Ran {
    #[track_caller]
    fn never_says(&self, words: &str) -> &Ran {
        assert!(!self.stdout.contains(words) && !self.stderr.contains(words), "`{words}` in {self:#?}");
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// As nextest writes it, for the library of a package called `shop`.
fn junit(started: Timestamp, cases: &[(&str, &str)]) -> String {
    let case = |(name, attempts): &(&str, &str)| {
        let name = quick_xml::escape::escape(*name).replace('\n', "&#10;");
        let failure = |tag: &str| format!("<{tag} message=\"{name} went wrong\">{name} printed this</{tag}>");
        let inner = match attempts.strip_suffix('p') {
            Some(retried) => failure("flakyFailure").repeat(retried.len()),
            None => failure("failure") + &failure("rerunFailure").repeat(attempts.len() - 1),
        };
        format!("<testcase classname=\"shop\" name=\"{name}\" time=\"1\">{inner}</testcase>\n")
    };
    let (count, cases) = (cases.len(), cases.iter().map(case).collect::<String>());
    format!(
        "<testsuites name=\"nextest-run\" timestamp=\"{started}\" time=\"60\">\n\
         <testsuite name=\"shop\" tests=\"{count}\">\n{cases}</testsuite></testsuites>\n"
    )
}
