//! The files that `init` writes, given what it was told and what it found.

use std::path::PathBuf;

use super::{template, toolchain};
use crate::model::Language;
use crate::text;

/// Each shard's `--budget` in the workflows.
const BUDGET_SECONDS: f64 = 45.0 * 60.0;
/// Aimed trials and diagnosis take about as long again as the plain runs.
const WORK_PER_RUN: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Ci {
    Github,
    #[value(alias = "gitea")]
    Forgejo,
    Gitlab,
    Circleci,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Schedule {
    Daily,
    Weekly,
    Monthly,
}

pub struct InitPlan {
    /// The top of the repository.
    pub top: PathBuf,
    /// The way from there to the project: empty, or ending in a slash.
    pub prefix: String,
    pub branch: String,
    pub ci: Ci,
    pub schedule: Schedule,
    pub fix: bool,
    pub shards: u32,
    pub language: Language,
    pub install: String,
    pub hunt_flags: Vec<String>,
    /// Whether the repository is on a forge that deflake can file issues on.
    pub has_forge: bool,
}

pub fn shards_for(seconds_a_run: f64, runs: u32) -> u32 {
    ((seconds_a_run * f64::from(runs) * WORK_PER_RUN / BUDGET_SECONDS).ceil() as u32).clamp(2, 20)
}

impl InitPlan {
    pub fn settings(&self) -> String {
        self.fill(include_str!("templates/deflake.toml"))
    }

    pub fn hooks(&self) -> String {
        self.fill(include_str!("templates/pre-commit.yml"))
    }

    pub fn workflow(&self) -> String {
        self.fill(match self.ci {
            Ci::Github => include_str!("templates/github.yml"),
            Ci::Forgejo => include_str!("templates/forgejo.yml"),
            Ci::Gitlab => include_str!("templates/gitlab.yml"),
            Ci::Circleci => include_str!("templates/circleci.yml"),
        })
    }

    /// Where the workflow goes, from the top, and what is left for the user to do.
    pub fn workflow_home(&self) -> (&'static str, Vec<String>) {
        let has = |name: &str| self.top.join(name).exists();
        let is_taken = |name: &str| {
            let text = std::fs::read(self.top.join(name)).unwrap_or_default();
            has(name) && !String::from_utf8_lossy(&text).contains("deflake-hunt:")
        };
        let mut steps = Vec::new();
        let path = match self.ci {
            Ci::Github => {
                steps.push("under Settings > Actions > General, allow Actions to create pull requests".to_owned());
                ".github/workflows/deflake.yml"
            }
            Ci::Forgejo => {
                steps.push("set `runs-on` in the workflow to a label of your runners".to_owned());
                // The forge reads only the first of these folders that exists, so a new one would hide the others.
                [".forgejo/workflows/deflake.yml", ".gitea/workflows/deflake.yml", ".github/workflows/deflake.yml"]
                    .into_iter()
                    .find(|path| has(path.trim_end_matches("deflake.yml")))
                    .unwrap_or(".forgejo/workflows/deflake.yml")
            }
            Ci::Gitlab => {
                steps.push(format!("under Build > Pipeline schedules, add one with the pattern \"{}\"", self.cron()));
                let is_taken = is_taken(".gitlab-ci.yml");
                steps.extend(
                    is_taken.then(|| "add `- local: .gitlab/deflake.yml` to `include` in .gitlab-ci.yml".into()),
                );
                if is_taken { ".gitlab/deflake.yml" } else { ".gitlab-ci.yml" }
            }
            Ci::Circleci => {
                steps.extend(self.has_forge.then(|| "put DEFLAKE_FORGE_TOKEN in a context called deflake".into()));
                let is_taken = is_taken(".circleci/config.yml");
                steps.extend(
                    is_taken.then(|| "copy the parts of .circleci/deflake.yml into config.yml beside it".into()),
                );
                if is_taken { ".circleci/deflake.yml" } else { ".circleci/config.yml" }
            }
        };
        (path, steps)
    }

    /// Off the hour, when CI systems are least busy.
    fn cron(&self) -> &'static str {
        match self.schedule {
            Schedule::Daily => "23 2 * * *",
            Schedule::Weekly => "23 2 * * 1",
            Schedule::Monthly => "23 2 1 * *",
        }
    }

    fn fill(&self, template: &str) -> String {
        let switches = [
            if self.fix { "fix" } else { "" },
            if self.has_forge { "forge" } else { "no-forge" },
            if self.prefix.is_empty() { "top" } else { "subfolder" },
        ];
        template::fill(template, &switches, &|key| self.value(key))
    }

    fn value(&self, key: &str) -> String {
        let only_if = |is_wanted: bool, text: String| if is_wanted { text } else { String::new() };
        let enter = || text::shell_command(&["cd", &format!("./{}", self.prefix)]);
        let in_folder = |command| yaml(&text::shell_command(&["sh", "-c", &format!("{} && {command}", enter())]));
        match key {
            "EVERY" => format!("{:?}", self.schedule).to_lowercase(),
            "CRON" => self.cron().to_owned(),
            "SHARDS" => self.shards.to_string(),
            "SHARD_LIST" => (1..=self.shards).map(|shard| shard.to_string()).collect::<Vec<_>>().join(", "),
            "FLAGS" => only_if(!self.hunt_flags.is_empty(), format!(" {}", text::shell_command(&self.hunt_flags))),
            "OPEN_PR" => only_if(self.fix, " --open-pr".to_owned()),
            "BRANCH" => yaml(&self.branch),
            "FOLDER" => yaml(self.prefix.strip_suffix('/').unwrap_or(".")),
            "ENTER" => only_if(!self.prefix.is_empty(), enter()),
            "LINT_IN_FOLDER" => in_folder("cargo deflake lint"),
            "ADMIT" if self.prefix.is_empty() => "cargo deflake admit".to_owned(),
            "ADMIT" => in_folder("cargo deflake admit"),
            "IMAGE" => toolchain::image(self.language).to_owned(),
            "INSTALL" => toolchain::install(self.ci, self.language, &self.install),
            "PREPARE" => toolchain::prepare(self.ci, self.language, &self.top.join(&self.prefix)),
            "KIND" => match self.ci {
                Ci::Github => "kind = \"github\"".to_owned(),
                Ci::Forgejo => "kind = \"forgejo\"".to_owned(),
                Ci::Gitlab | Ci::Circleci => String::new(),
            },
            // So that a run on a laptop knows the workflow's issues.
            "BOTS" => only_if(self.ci == Ci::Github, "\"github-actions[bot]\"".to_owned()),
            _ => yaml(&format!("{}{}", self.prefix, key.strip_prefix("PATH ").expect("a key that templates use"))),
        }
    }
}

/// A YAML string, quoted unless it is plainly a path.
fn yaml(text: &str) -> String {
    let is_path = text.chars().all(|c| c.is_ascii_alphabetic() || "-_./".contains(c)) && text.contains("deflake");
    if is_path || text == "." { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_suite_gets_more_shards() {
        assert_eq!([0.1, 480.0, 1e9].map(|seconds| shards_for(seconds, 50)), [2, 18, 20]);
    }
}
