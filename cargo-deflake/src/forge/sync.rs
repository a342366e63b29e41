//! `quarantine sync`: keeps the list in step with the open issues.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use serde_json::json;

use super::api::{Forge, Issue};
use super::branch::{BranchRepo, Pushed, prefix_of};
use super::marker::{MarkedTest, Marker, titled_test};
use super::markup::{self, code, list};
use crate::ci;
use crate::exit::Exit;
use crate::quarantine::{Entry, FILE, Quarantine, Subject};
use crate::report::Report;
use crate::report::folder::OutArgs;
use crate::{settings, text};

const BRANCH: &str = "deflake/quarantine";
const TITLE: &str = "Update the quarantine of flaky tests";

const EXAMPLES: &str = "\
Examples:
  cargo deflake quarantine sync --dry-run   show what would change
  cargo deflake quarantine sync --open-pr   propose the change";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct SyncArgs {
    /// Propose the change as a pull request, and leave the working tree alone
    #[arg(long)]
    open_pr: bool,
    /// Also set aside tests that have failed only when provoked
    #[arg(long)]
    provoked: bool,
    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    out: OutArgs,
}

struct Change {
    verb: &'static str,
    subject: Subject,
    issue: u64,
}

pub fn run(args: &SyncArgs) -> Result<Exit> {
    let here = std::env::current_dir()?;
    let forge = Forge::signed_in(&settings::load(&here)?)?;
    let mut own = Quarantine::load(&here)?;
    let issues = forge.open_issues()?;
    // Only an issue written by hand needs the last hunt, to turn its title into an id.
    let by_hand = issues.iter().any(|issue| titled_test(issue).is_some());
    let report = by_hand.then(|| Report::load(&args.out.folder(&here)).ok()).flatten().unwrap_or_default();
    let bring_in_step = |list: &mut Quarantine| {
        let changes = bring_in_step(list, &forge, &issues, &report, args.provoked)?;
        for Change { verb, subject, issue } in &changes {
            ci::print(&format!("{}{verb} {subject} (#{issue})", if args.dry_run { "would " } else { "" }));
        }
        if changes.is_empty() {
            ci::print("the quarantine is in step with the open issues");
        }
        anyhow::Ok(changes)
    };
    if !args.open_pr {
        if !bring_in_step(&mut own)?.is_empty() && !args.dry_run {
            own.save()?;
        }
        return Ok(Exit::Clean);
    }

    let repo = BranchRepo::open(&forge)?;
    let path = prefix_of(own.path().parent().unwrap_or(&here)) + FILE;
    let copy = tempfile::tempdir()?;
    fs::write(copy.path().join(FILE), repo.read(&path)?.unwrap_or_default())?;
    let mut theirs = Quarantine::load(copy.path()).with_context(|| format!("{path} on {} is faulty", repo.base))?;
    let changes = bring_in_step(&mut theirs)?;
    if !args.dry_run {
        propose(&forge, &repo, &path, &theirs, &changes)?;
    }
    Ok(Exit::Clean)
}

fn bring_in_step(
    list: &mut Quarantine,
    forge: &Forge,
    open: &[Issue],
    report: &Report,
    provoked: bool,
) -> Result<Vec<Change>> {
    // An entry goes only when its own issue says that it is closed. Being absent from a listing proves nothing.
    let mut is_closed = BTreeMap::new();
    for number in list.entries().iter().filter_map(|entry| entry.issue) {
        if !is_closed.contains_key(&number) && open.iter().all(|issue| issue.number != number) {
            is_closed.insert(number, has_closed(forge, number)?);
        }
    }
    let is_due = |entry: &Entry| entry.issue.is_some_and(|number| is_closed.get(&number) == Some(&true));

    let (mut changes, mut held_back) = (Vec::new(), 0);
    for issue in open {
        for MarkedTest { id, plain } in tests_of(issue, list, report) {
            let subject = Subject::Test(id.clone());
            let (verb, entry) = match list.covers(&id, None) {
                Some(old) if matches!(old.subject, Subject::Test(_)) && (old.issue.is_none() || is_due(old)) => {
                    ("link", old.clone())
                }
                Some(old) if !is_due(old) => continue,
                _ if plain || provoked => ("add", new_entry(subject, issue)),
                _ => {
                    held_back += 1;
                    continue;
                }
            };
            changes.push(Change { verb, subject: entry.subject.clone(), issue: issue.number });
            list.add(Entry { issue: Some(issue.number), ..entry });
        }
    }
    for entry in list.entries().to_vec().into_iter().filter(is_due) {
        list.remove(&entry.subject);
        changes.push(Change { verb: "release", subject: entry.subject, issue: entry.issue.unwrap_or_default() });
    }
    if held_back > 0 {
        let tests = text::count(held_back, "test");
        text::say(&format!("{tests} left in the gate, having failed only when provoked; --provoked sets them aside"));
    }
    Ok(changes)
}

fn has_closed(forge: &Forge, number: u64) -> Result<bool> {
    let why = match forge.issue(number)? {
        Some(issue) if issue.state != "closed" => return Ok(false),
        Some(issue) if forge.trusts(issue.user.as_ref())? => return Ok(true),
        Some(_) => "is closed, but another account wrote it",
        None => "cannot be found",
    };
    text::say(&format!("#{number} {why}; its entries stay until `{} quarantine remove`", crate::program::command()));
    Ok(false)
}

fn tests_of(issue: &Issue, list: &Quarantine, report: &Report) -> Vec<MarkedTest> {
    if let Some(marker) = Marker::of(issue) {
        return marker.tests;
    }
    let Some(name) = titled_test(issue) else { return Vec::new() };
    match report.position(name) {
        // A person who writes an issue has seen the test fail.
        Ok(at) => vec![MarkedTest { id: report.tests[at].id.clone(), plain: true }],
        Err(_) if list.entries().iter().any(|entry| entry.issue == Some(issue.number)) => Vec::new(),
        Err(why) => {
            text::say(&format!("#{} is left out: {}; hunt first", issue.number, text::one_line(&why.to_string())));
            Vec::new()
        }
    }
}

/// Dated by its issue, so that every night's proposal is the same until something changes.
fn new_entry(subject: Subject, issue: &Issue) -> Entry {
    let cause = Marker::of(issue).and_then(|marker| Some(format!(": {}", marker.cause?.split_once(':')?.0)));
    let entry = Entry::new(subject, &format!("flaky{}", cause.unwrap_or_default()));
    Entry { date: issue.created_at.map_or(entry.date, |at| at.to_zoned(jiff::tz::TimeZone::UTC).date()), ..entry }
}

/// Keeps one pull request up to date, and closes it once it has nothing to say.
fn propose(forge: &Forge, repo: &BranchRepo, path: &str, wanted: &Quarantine, changes: &[Change]) -> Result<()> {
    let open = forge.open_pulls()?.into_iter().find(|pull| pull.head.branch == BRANCH);
    let lines = changes.iter().map(|it| format!("{} {} (#{})", it.verb, code(&it.subject.to_string()), it.issue));
    let body = markup::body([
        "This brings the quarantine in step with the open `Flaky:` issues.".to_owned(),
        list(lines, 200),
        "A quarantined test still runs in the gate, but its failures do not fail it. A released test \
         counts again."
            .to_owned(),
    ]);
    if changes.is_empty() {
        if let Some(pull) = open {
            forge.edit_pull(pull.number, &json!({ "state": "closed" }))?;
            ci::print(&format!("#{} closed: it is no longer needed", pull.number));
        }
        return Ok(());
    }
    let tree = repo.with_file(path, wanted.to_toml().as_bytes())?;
    // With no pull request open, whatever is on the branch has been merged or declined.
    match (repo.push(BRANCH, &tree, TITLE, open.is_none())?, open) {
        (Pushed::TakenOver, _) => ci::print(&format!("{BRANCH} has someone's commits, and is left alone")),
        (Pushed::Unchanged, Some(pull)) if pull.body.as_ref() == Some(&body) => {
            ci::print(&format!("#{} is open: {TITLE}", pull.number));
        }
        (_, Some(pull)) => {
            forge.edit_pull(pull.number, &json!({ "body": body }))?;
            ci::print(&format!("#{} updated: {TITLE}", pull.number));
        }
        (_, None) => {
            let pull = forge.create_pull(&repo.base, BRANCH, TITLE, &body)?;
            ci::print(&format!("#{} opened: {TITLE}\n  {}", pull.number, text::one_line(&pull.html_url)));
            forge.require_trusted(pull.user.as_ref())?;
        }
    }
    Ok(())
}
