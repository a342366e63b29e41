//! `--open-pr`: a pull request for each patch that held.

use std::path::Path;

use anyhow::Result;

use super::api::{Forge, Issue, Pull};
use super::branch::{BranchRepo, Pushed};
use super::issue_text::{self, Provenance};
use super::location::{environment, run_url};
use super::marker::{Marker, covers};
use super::markup::{self, block, code, list, prose};
use crate::ci;
use crate::exit::Problem;
use crate::model::seed;
use crate::report::attachment;
use crate::report::{Fix, Report, TestReport};
use crate::text;

const BRANCH_PREFIX: &str = "deflake/fix-";

/// A patch, and the tests that it was shown to cure.
struct Proposal<'a> {
    patch: Vec<u8>,
    fix: &'a Fix,
    tests: Vec<&'a TestReport>,
}

/// Proposes the report's held patches. They are in the output folder `out`, and apply in the folder `root`.
pub fn open_pull_requests(forge: &Forge, report: &Report, out: &Path, root: &Path, dry_run: bool) -> Result<()> {
    let proposals = proposals(report, out)?;
    if proposals.is_empty() {
        ci::print("no patch held, so no pull request to open");
        return Ok(());
    }
    let mut open: Vec<Pull> = forge.open_pulls()?;
    open.retain(|pull| pull.head.branch.starts_with(BRANCH_PREFIX));
    let mut room = forge.settings.max_pull_requests.saturating_sub(open.len());
    let (issues, repo) = (forge.open_issues()?, BranchRepo::open(forge)?);
    let (source, prefix) = (Provenance { report, run_url: run_url(&environment) }, super::branch::prefix_of(root));
    let (mut waiting, mut refused) = (0, Vec::new());
    for proposal in &proposals {
        let (title, branch) = (proposal.title(), proposal.branch());
        let is_for = |pull: &&Pull| proposal.tests.iter().any(|test| pull.head.branch.starts_with(&branch_stem(test)));
        if let Some(pull) = open.iter().find(is_for) {
            ci::print(&format!("#{} is open: {title}", pull.number));
        } else if let Some(pull) = forge.closed_pull(&repo.base, &branch)? {
            let fate = if pull.merged_at.is_some() { "merged" } else { "declined" };
            ci::print(&format!("#{} with this patch was {fate}: {title}", pull.number));
        } else if room == 0 {
            waiting += 1;
        } else {
            let tree = match repo.with_patch(&prefix, &proposal.patch) {
                Ok(tree) => tree,
                Err(why) => {
                    refused.push(format!("{title}: the patch does not apply to the forge's {}: {why}", repo.base));
                    continue;
                }
            };
            if dry_run {
                let files = text::one_line(&text::some_of(&repo.changed_files(&tree)?, 5));
                ci::print(&format!("would open: {title}\n  changes {files}"));
            } else if repo.push(&branch, &tree, &proposal.commit_message(), false)? == Pushed::TakenOver {
                ci::print(&format!("{branch} has someone's commits, and is left alone: {title}"));
                continue;
            } else {
                let pull = forge.create_pull(&repo.base, &branch, &title, &proposal.body(&source, &issues))?;
                ci::print(&format!("#{} opened: {title}\n  {}", pull.number, text::one_line(&pull.html_url)));
                forge.require_trusted(pull.user.as_ref())?;
            }
            room -= 1;
        }
    }
    if waiting > 0 {
        let most = forge.settings.max_pull_requests;
        let limit = format!("at most {most} may be open at once (`max-pull-requests` under [forge])");
        ci::print(&format!("{} not opened: {limit}", text::count(waiting, "more pull request")));
    }
    if refused.is_empty() { Ok(()) } else { Err(Problem::Incomplete(refused.join("\n")).into()) }
}

fn proposals<'a>(report: &'a Report, out: &Path) -> Result<Vec<Proposal<'a>>> {
    let mut proposals: Vec<Proposal> = Vec::new();
    for test in report.findings() {
        let Some((fix, Some(name))) = test.fix.as_ref().filter(|fix| fix.held).map(|fix| (fix, &fix.patch)) else {
            continue;
        };
        let patch = attachment::read(out, name)?;
        match proposals.iter_mut().find(|proposal| proposal.patch == patch) {
            Some(proposal) => proposal.tests.push(test),
            None => proposals.push(Proposal { patch, fix, tests: vec![test] }),
        }
    }
    Ok(proposals)
}

/// How every branch with a fix for this test begins.
fn branch_stem(test: &TestReport) -> String {
    let last = test.name.rsplit("::").next().unwrap_or_default();
    let words: Vec<_> = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").to_lowercase().chars().take(40).collect();
    format!("{BRANCH_PREFIX}{slug}-{:06x}", seed::of_name(&test.id) & 0xff_ffff)
}

impl Proposal<'_> {
    fn title(&self) -> String {
        markup::title(&format!("Fix flaky test {}", self.tests[0].name))
    }

    /// It names the change too, so that a declined patch is known again even after its lines have moved.
    fn branch(&self) -> String {
        let patch = String::from_utf8_lossy(&self.patch);
        let changes: String = patch.lines().filter(|line| line.starts_with(['+', '-'])).collect();
        format!("{}-{:06x}", branch_stem(self.tests[0]), seed::of_name(&changes) & 0xff_ffff)
    }

    fn commit_message(&self) -> String {
        format!("{}\n\n{}\n", self.title(), markup::title(&self.fix.summary))
    }

    fn body(&self, source: &Provenance, issues: &[Issue]) -> String {
        let first = self.tests[0];
        let tests = self.tests.iter().map(|test| format!("{} {}", code(&test.id), issue_text::record(test)));
        let checks = list(self.fix.verification.iter().map(|check| prose(check)), 30);
        let replay = first.replay.as_deref().filter(|replay| replay.len() < 6000).map(|replay| {
            format!("This fails without the change, and passes with it:\n\n{}", block("sh", replay, 6000))
        });
        markup::body([
            list(tests, 30),
            first.diagnosis.as_ref().map(|it| format!("## Cause\n\n{}", issue_text::cause(it))).unwrap_or_default(),
            format!("## Change\n\n{}", prose(&self.fix.summary)),
            format!("## Validation\n\n{checks}"),
            replay.unwrap_or_default(),
            issues.iter().filter_map(|issue| self.reference(issue)).collect(),
            format!("---\n{}", issue_text::provenance(source)),
        ])
    }

    /// Closing an issue releases all its tests, so only a patch that cures them all may do it.
    fn reference(&self, issue: &Issue) -> Option<String> {
        let cured = self.tests.iter().filter(|test| covers(issue, test)).count();
        let verb =
            if Marker::of(issue).is_none_or(|marker| marker.tests.len() <= cured) { "Closes" } else { "Part of" };
        (cured > 0).then(|| format!("{verb} #{}\n", issue.number))
    }
}
