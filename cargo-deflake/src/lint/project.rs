//! The lint with one project's settings applied.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use deflake_lints::{Finding, Level, Linter, Notice, Options, Rule};

use super::source::Disk;
use crate::settings::LintSettings;

#[derive(Clone, Debug)]
pub struct Flagged {
    pub finding: Finding,
    pub level: Level,
}

#[derive(Default)]
pub struct Linted {
    pub findings: Vec<Flagged>,
    /// What the rules that are on only doubt.
    pub doubtful: Vec<Finding>,
    pub notice: Option<Notice>,
}

pub struct LintProject {
    /// The top of the repository, or else of the project.
    pub top: PathBuf,
    /// If not empty, the only rules to report; naming a rule turns it on unless the settings turn it off.
    pub only: Vec<Rule>,
    settings_folder: PathBuf,
    settings: LintSettings,
    linter: Linter,
}

pub(super) fn linter(top: &Path, tight_bound: Option<Duration>) -> Linter {
    let mut options = Options::default();
    options.tight_bound = tight_bound.unwrap_or(options.tight_bound);
    Linter::new(top, options, Disk)
}

impl LintProject {
    /// The project around an absolute folder. It remembers the files that it reads, so load it again after an edit.
    pub fn load(folder: &Path) -> Result<Self> {
        let crate::settings::Settings { root, lint: settings, .. } = crate::settings::load(folder)?;
        let repository = folder.ancestors().find(|folder| folder.join(".git").exists());
        let top = repository.map_or_else(|| crate::settings::committed::root(&root), Path::to_owned);
        let linter = linter(&top, settings.tight_bound.map(|limit| limit.0));
        Ok(Self { top, only: Vec::new(), settings_folder: root, settings, linter })
    }

    pub fn excludes(&self, path: &Path) -> bool {
        path.strip_prefix(&self.settings_folder).is_ok_and(|path| self.settings.excludes(path))
    }

    pub fn reports(&self, rule: Rule) -> bool {
        self.only.is_empty() || self.only.contains(&rule)
    }

    /// Lints `text` as the contents of an absolute path.
    pub fn lint(&self, path: &Path, text: &str) -> Linted {
        let report = self.linter.lint(path, text);
        let inside = path.strip_prefix(&self.settings_folder).unwrap_or(Path::new(""));
        let flag = |finding: Finding| {
            let least = if self.only.is_empty() { Level::Off } else { Level::Warning };
            let level = self.settings.level(finding.rule, inside).unwrap_or(finding.rule.default_level().max(least));
            (level != Level::Off && self.reports(finding.rule)).then_some(Flagged { finding, level })
        };
        let doubtful = report.doubtful.into_iter().filter_map(flag).map(|flagged| flagged.finding).collect();
        Linted { findings: report.findings.into_iter().filter_map(flag).collect(), doubtful, notice: report.notice }
    }
}
