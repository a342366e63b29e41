//! The files that `init` writes, given what it was told and what it found.

use std::path::PathBuf;

use super::needs::Need;
use super::origin::Origin;
use super::template;
use crate::{program, text};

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
    pub ci: Ci,
    pub schedule: Schedule,
    pub fix: bool,
    pub shards: u32,
    pub needs: Vec<Need>,
    pub origin: Origin,
    /// GitHub Enterprise Server takes the artifact actions only up to v3.
    pub has_old_artifacts: bool,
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
                steps.extend(self.has_old_artifacts.then(|| {
                    "the remote looks like Enterprise Server; on github.com, raise the artifact actions from v3".into()
                }));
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
                steps.push(format!(
                    "under Build > Pipeline schedules, add one with the pattern \"{}\" and the description \"deflake\" \
                     (before GitLab 17.8, the variable DEFLAKE_SCHEDULE=1)",
                    self.cron()
                ));
                let is_taken = is_taken(".gitlab-ci.yml");
                steps.extend(is_taken.then(|| {
                    "keep your other jobs out of that schedule: give them the `if` of deflake's jobs, with `when: never`".into()
                }));
                steps.extend(
                    is_taken.then(|| "add `- local: .gitlab/deflake.yml` to `include` in .gitlab-ci.yml".into()),
                );
                if is_taken { ".gitlab/deflake.yml" } else { ".gitlab-ci.yml" }
            }
            Ci::Circleci => {
                steps.extend(self.has_forge.then(|| "put DEFLAKE_FORGE_TOKEN in a context called deflake".into()));
                steps.push(format!(
                    "in the project's settings, add a schedule trigger (\"{}\") that sets the parameter `deflake` to true",
                    self.cron()
                ));
                let is_taken = is_taken(".circleci/config.yml");
                steps.extend(
                    is_taken.then(|| "give your other workflows `unless: << pipeline.parameters.deflake >>`".into()),
                );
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

    /// What follows the lock files in a cache's key.
    fn cache_key(&self) -> String {
        let files = self.lock_files().into_iter();
        match self.ci {
            Ci::Circleci => files.map(|file| format!("-{{{{ checksum \"{file}\" }}}}")).collect(),
            _ => files.map(|file| format!("-${{{{ hashFiles('{file}') }}}}")).collect(),
        }
    }

    /// GitLab refuses the whole configuration if a job names a stage that it lacks.
    fn gitlab_stage(&self) -> String {
        let own = std::fs::read_to_string(self.top.join(".gitlab-ci.yml")).unwrap_or_default();
        let documents = yaml_rust2::YamlLoader::load_from_str(own.trim_start_matches('\u{feff}')).unwrap_or_default();
        let listed = documents.iter().filter_map(|it| it["stages"].as_vec()).flatten().filter_map(|it| it.as_str());
        let stages: Vec<&str> = listed.filter(|stage| !stage.starts_with('.')).collect();
        stages.first().filter(|_| !stages.contains(&"test")).unwrap_or(&"test").to_string()
    }

    fn fill(&self, template: &str) -> String {
        let switches = [
            if self.fix { "fix" } else { "" },
            if self.has_forge { "forge" } else { "no-forge" },
            if self.prefix.is_empty() { "top" } else { "subfolder" },
            if self.tool_key().is_some() { "compiled" } else { "" },
            if self.cached_folders().is_empty() { "" } else { "cache" },
            if self.has_submodules() { "submodules" } else { "" },
            if self.has_old_artifacts { "" } else { "new-artifacts" },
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
            "FOLDER" => yaml(self.prefix.strip_suffix('/').unwrap_or(".")),
            "ENTER" => only_if(!self.prefix.is_empty(), enter()),
            "DEFLAKE" => self.program().to_owned(),
            "LINT" | "ADMIT" => {
                let command = format!("{} {}", program::portable().unwrap_or("deflake"), key.to_lowercase());
                if self.prefix.is_empty() { yaml(&command) } else { in_folder(command) }
            }
            "IMAGE" => self.image(),
            "INSTALL" => self.install(),
            "PREPARE" => self.prepare(),
            "TOOLCHAINS" => self.set_up_actions(),
            "TOOL_KEY" => self.tool_key().unwrap_or_default(),
            "CACHED" => self.cached_folders().join("\n"),
            "CACHED_LIST" => self.cached_folders().iter().map(|it| format!("- {}\n", yaml(it))).collect(),
            "CACHE_KEY" => self.cache_key(),
            "STAGE" => yaml(&self.gitlab_stage()),
            "UPLOAD" => format!("actions/upload-artifact@v{}", if self.has_old_artifacts { 3 } else { 7 }),
            "DOWNLOAD" => format!("actions/download-artifact@v{}", if self.has_old_artifacts { 3 } else { 8 }),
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
    let is_path = text.chars().all(|c| c.is_ascii_alphabetic() || "-_./ ".contains(c))
        && text.contains("deflake")
        && text.trim() == text;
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
