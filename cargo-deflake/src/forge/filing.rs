//! `--file-issues`: one issue a cause, and never a second.

use std::path::Path;

use anyhow::Result;

use super::api::{Forge, Issue};
use super::group::{self, Group};
use super::issue_text::{self, Provenance};
use super::location::{environment, run_url};
use super::marker::{Marker, covers};
use super::markup::LONGEST_BODY;
use crate::ci;
use crate::report::{Report, Verdict};
use crate::settings;
use crate::text;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(group = clap::ArgGroup::new("to_forge").multiple(true))]
pub struct FilingArgs {
    /// Open an issue on the project's forge for each cause of flaky tests
    #[arg(long, group = "to_forge", help_heading = "Forge")]
    pub file_issues: bool,
    /// Show what would be sent to the forge, and send nothing
    #[arg(long, requires = "to_forge", help_heading = "Forge")]
    pub dry_run: bool,
}

/// Files a report's findings. It is made before the work, so that a missing token does not waste a night's hunt.
pub struct Filer {
    /// A dry run can do without.
    forge: Option<Forge>,
    dry_run: bool,
    most: usize,
}

#[derive(Debug)]
enum Step<'a> {
    Open {
        earlier: Option<u64>,
    },
    /// The issue is open, and this hunt adds a test, a cause or an unprovoked failure to it.
    Extend(&'a Issue, Marker),
    Leave(&'a Issue, &'static str),
}

impl FilingArgs {
    pub fn prepare(&self, start: &Path) -> Result<Option<Filer>> {
        if !self.file_issues {
            return Ok(None);
        }
        let settings = settings::load(start)?;
        let forge = match Forge::checked(&settings) {
            Ok(forge) => Some(forge),
            Err(why) if self.dry_run => {
                text::say(&format!("note: existing issues are not checked: {why}"));
                None
            }
            Err(why) => return Err(why),
        };
        Ok(Some(Filer { forge, dry_run: self.dry_run, most: settings.forge.max_issues }))
    }
}

impl Filer {
    pub fn file(&self, report: &Report) -> Result<()> {
        let groups = group::by_cause(report);
        let source = Provenance { report, run_url: run_url(&environment) };
        let (mut open, mut closed) = (Vec::new(), Vec::new());
        if let Some(forge) = self.forge.as_ref().filter(|_| !groups.is_empty()) {
            (open, closed) = (forge.open_issues()?, forge.closed_issues()?);
        }
        let (mut opened, mut waiting) = (0, 0);
        for group in &groups {
            let title = issue_text::title(group);
            match next_step(group, &open, &closed, report) {
                Step::Open { .. } if opened == self.most => waiting += 1,
                Step::Open { earlier } => {
                    self.open(&title, &issue_text::body(group, &source, earlier))?;
                    opened += 1;
                }
                Step::Extend(issue, marker) => {
                    let (number, body) = (issue.number, marker.replace_in(issue));
                    self.extend(issue, &body, &issue_text::update(group, &source))?;
                    // Two causes may turn out to share an issue, and the second must not undo the first.
                    open.iter_mut().filter(|issue| issue.number == number).for_each(|it| it.body = Some(body.clone()));
                }
                Step::Leave(issue, why) => ci::print(&format!("#{} {why}: {title}", issue.number)),
            }
        }
        if groups.is_empty() {
            ci::print("no issues to file");
        }
        if waiting > 0 {
            let (causes, most) = (text::count(waiting, "more cause"), self.most);
            ci::print(&format!("{causes} not filed: a run opens at most {most} (`max-issues` under [forge])"));
        }
        let advisory = report.with_verdict(Verdict::Flaky).filter(|test| test.advisory).count();
        if advisory > 0 {
            let tests = text::count(advisory, "test");
            ci::print(&format!("{tests} not filed: only a shared process fails; `--also shared-process` files those"));
        }
        let broken = report.with_verdict(Verdict::Broken).count();
        if broken > 0 {
            ci::print(&format!("{} not filed: broken is not flaky", text::count(broken, "broken test")));
        }
        Ok(())
    }

    fn writable(&self) -> Option<&Forge> {
        self.forge.as_ref().filter(|_| !self.dry_run)
    }

    fn open(&self, title: &str, body: &str) -> Result<()> {
        let Some(forge) = self.writable() else {
            let body: String = body.lines().skip(2).map(|line| format!("  | {line}\n")).collect();
            ci::print(&format!("would open: {title}\n{body}"));
            return Ok(());
        };
        let issue = forge.create_issue(title, body)?;
        ci::print(&format!("#{} opened: {title}\n  {}", issue.number, text::one_line(&issue.html_url)));
        forge.require_trusted(issue.user.as_ref())
    }

    fn extend(&self, issue: &Issue, body: &str, comment: &str) -> Result<()> {
        let (number, title) = (issue.number, super::markup::title(&issue.title));
        match self.writable() {
            None => ci::print(&format!("would update #{number}: {title}")),
            Some(_) if body.len() > LONGEST_BODY + 5000 => ci::print(&format!("#{number} is full: {title}")),
            Some(forge) => {
                // The marker goes first: if the comment then fails, a second try repeats nothing.
                forge.edit_issue(number, body)?;
                forge.comment(number, comment)?;
                ci::print(&format!("#{number} updated: {title}"));
            }
        }
        Ok(())
    }
}

fn next_step<'a>(group: &Group, open: &'a [Issue], closed: &'a [Issue], report: &Report) -> Step<'a> {
    let has_a_test = |issue: &&Issue| group.tests.iter().any(|test| covers(issue, test));
    let has_the_cause =
        |issue: &&Issue| group.cause.is_some() && Marker::of(issue).and_then(|m| m.cause) == group.cause;
    if let Some(issue) = open.iter().find(has_a_test).or_else(|| open.iter().find(has_the_cause)) {
        let elsewhere = |test| open.iter().any(|other| other.number != issue.number && covers(other, test));
        let tests: Vec<_> = group.tests.iter().copied().filter(|test| !elsewhere(test)).collect();
        let known = Marker::of(issue);
        let mut now = known.clone().unwrap_or_else(|| Marker::new(None, &[])).with(group.cause.clone(), &tests);
        // A person who wrote the issue has seen the test fail.
        now.tests.iter_mut().for_each(|test| test.plain |= known.is_none());
        return if known.as_ref() == Some(&now) { Step::Leave(issue, "is open") } else { Step::Extend(issue, now) };
    }
    match closed.iter().rfind(has_a_test) {
        Some(issue) if is_declined(issue) => Step::Leave(issue, "was closed as not planned"),
        Some(issue) if issue.closed_at.is_some_and(|closed| closed.as_second() >= report.started.as_second()) => {
            Step::Leave(issue, "was closed after this hunt began")
        }
        earlier => Step::Open { earlier: earlier.map(|issue| issue.number) },
    }
}

fn is_declined(issue: &Issue) -> bool {
    let is_wontfix = |name: &str| name.to_lowercase().replace(['\'', ' ', '-'], "").ends_with("wontfix");
    issue.state_reason.as_deref() == Some("not_planned")
        || issue.labels.iter().flatten().any(|label| is_wontfix(&label.name))
}
