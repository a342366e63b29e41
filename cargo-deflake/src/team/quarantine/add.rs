//! `quarantine add`: by name, from the last hunt, or from the history.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use crate::ci;
use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::history::{Record, Standing, View};
use crate::model::suite;
use crate::quarantine::{Entry, Quarantine, Subject};
use crate::report::folder::{self, OutArgs};
use crate::report::{Cause, Report, TestReport, Verdict};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  cargo deflake quarantine add totals --issue 412               one test
  cargo deflake quarantine add tests/api.rs --reason 'a port'   every test of a file
  cargo deflake quarantine add --from-history                   all that CI has shown to be flaky";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct AddArgs {
    /// An id, a name or ending that matches one test, or a source file
    #[arg(value_name = "TEST or FILE", required_unless_present_any = ["from_hunt", "from_history"])]
    subjects: Vec<String>,
    /// Add the last hunt's flaky tests
    #[arg(long)]
    from_hunt: bool,
    /// Add the tests that the history shows to be flaky
    #[arg(long)]
    from_history: bool,
    /// Why it is set aside [default: what the hunt or the history found]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The issue that tracks it
    #[arg(long, value_name = "N")]
    issue: Option<u64>,
    /// Also add tests that failed only in provoked trials
    #[arg(long)]
    provoked: bool,
    /// Add a test that no run has named, or that fails every time
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    out: OutArgs,
}

/// A test that might go in, and what is known of it.
struct Candidate<'a> {
    id: String,
    file: Option<String>,
    hunted: Option<&'a TestReport>,
    record: Option<Record>,
}

pub fn run(args: &AddArgs) -> Result<Exit> {
    let project = Project::here(&args.out)?;
    let mut list = Quarantine::load(&project.root)?;
    let has_hunt = args.from_hunt || project.out.join(folder::REPORT).exists();
    let report = if has_hunt { Report::load(&project.out)? } else { Report::default() };
    let history = project.history()?;
    let evidence = Evidence { report: &report, view: history.view()? };
    let (before, mut lines) = (list.entries().to_vec(), Vec::new());
    let mut add = |list: &mut Quarantine, entry: Entry| {
        let (subject, reason) = (entry.subject.clone(), entry.reason.clone());
        let verb = if list.add(Entry { issue: args.issue, ..entry }) { "quarantined" } else { "updated" };
        lines.push(format!("{verb} {subject}: {reason}"));
    };
    for query in &args.subjects {
        let entry = named(query, args, &project, &evidence, &list)?;
        add(&mut list, entry);
    }
    let mut left_out = BTreeMap::<_, Vec<_>>::new();
    for candidate in evidence.flaky(args)? {
        match candidate.objection(args) {
            _ if list.covers(&candidate.id, candidate.file.as_deref()).is_some() => {}
            Some(objection) => left_out.entry(objection).or_default().push(text::one_line(&candidate.id)),
            None => add(&mut list, candidate.entry(args.reason.as_deref())?),
        }
    }
    lines.extend(left_out.iter().map(|(objection, ids)| format!("left out {}: {objection}", text::some_of(ids, 3))));
    if list.entries() == before {
        lines.push("nothing new to quarantine".to_owned());
    } else {
        list.save()?;
        lines.push(format!("commit {}", list.path().display()));
    }
    ci::print(&lines.join("\n"));
    Ok(Exit::Clean)
}

fn named(query: &str, args: &AddArgs, project: &Project, evidence: &Evidence, list: &Quarantine) -> Result<Entry> {
    let refuse = |why: String| Err(Problem::Usage(why).into());
    let old_reason = |subject: &Subject| list.entries().iter().find(|entry| entry.subject == *subject);
    let reason = |subject: &Subject| args.reason.as_deref().or(old_reason(subject).map(|entry| entry.reason.as_str()));
    if Path::new(query).is_file() {
        return match project.relative(Path::new(query)).map(Subject::File) {
            Some(file) => match reason(&file) {
                Some(reason) => Ok(Entry::new(file, reason)),
                None => refuse(format!("say why {query} is set aside, with --reason")),
            },
            None => refuse(format!("{query} is outside the project, {}", project.root.display())),
        };
    }
    let mut ids: Vec<&str> = evidence.report.tests.iter().map(|test| test.id.as_str()).collect();
    ids.extend(evidence.view.tests.iter().map(|test| test.id.as_str()));
    ids.extend(list.entries().iter().filter_map(|entry| match &entry.subject {
        Subject::Test(id) => Some(id.as_str()),
        Subject::File(_) => None,
    }));
    ids.sort_unstable();
    ids.dedup();
    let id = match suite::matching(query, ids.iter().copied(), |&id| [id, id]).as_slice() {
        [id] => id,
        [] if args.force => query,
        [] => {
            let way_out = crate::team::layout::did_you_mean(query, ids.into_iter()).unwrap_or_else(|| {
                "run the gate or import results first, or give its whole id with --force".to_owned()
            });
            return Err(
                Problem::NoSuite(format!("{query} is no file, and no test of a recorded run; {way_out}")).into()
            );
        }
        several => return Err(suite::ambiguous(query, several.iter().copied()).into()),
    };
    let candidate = evidence.about(id)?;
    let subject = Subject::Test(id.to_owned());
    match candidate.objection(args).filter(|_| old_reason(&subject).is_none()) {
        Some(objection) => refuse(format!("{id} was not quarantined: {objection}")),
        None => candidate.entry(reason(&subject)),
    }
}

struct Evidence<'a> {
    report: &'a Report,
    view: View<'a>,
}

impl Evidence<'_> {
    fn about(&self, id: &str) -> Result<Candidate<'_>> {
        let (hunted, known) = (self.report.tests.iter().find(|test| test.id == id), self.view.find(id));
        Ok(Candidate {
            id: id.to_owned(),
            file: hunted.and_then(|test| test.file.clone()).or_else(|| known?.file.clone()),
            hunted,
            record: known.map(|known| self.view.record(known)).transpose()?.flatten(),
        })
    }

    fn flaky(&self, args: &AddArgs) -> Result<Vec<Candidate<'_>>> {
        let hunted = self.report.with_verdict(Verdict::Flaky).filter(|_| args.from_hunt).map(|test| test.id.clone());
        let records = if args.from_history { self.view.ranking()? } else { Vec::new() };
        let recorded =
            records.into_iter().filter(|record| matches!(record.standing, Standing::Flaky | Standing::Provoked));
        let ids: BTreeSet<_> = hunted.chain(recorded.map(|record| record.id)).collect();
        ids.iter().map(|id| self.about(id)).collect()
    }
}

impl Candidate<'_> {
    fn objection(&self, args: &AddArgs) -> Option<&'static str> {
        let mut tallies: Vec<_> = self.hunted.iter().map(|test| (test.plain, test.provoked)).collect();
        tallies.extend(self.record.iter().map(|record| (record.plain, record.provoked)));
        let only_provoked = tallies.iter().all(|(plain, _)| plain.failures == 0)
            && tallies.iter().any(|(_, provoked)| provoked.failures > 0);
        let always_fails = self.record.as_ref().is_some_and(|record| {
            record.standing == Standing::Regression || (record.standing == Standing::Broken && record.plain.runs >= 5)
        });
        let is_flaky = self.hunted.is_some_and(|test| test.verdict == Verdict::Flaky);
        let fails_in_ci = self.record.as_ref().is_some_and(|record| record.red_runs > 0);
        if args.force {
            None
        } else if self.hunted.is_some_and(|test| test.only_in_shared_process) && !fails_in_ci {
            Some("it fails only in a shared process, which neither nextest nor the gate uses; --force allows it")
        } else if only_provoked && !args.provoked {
            Some("failures in provoked trials alone have cost no build; --provoked allows them")
        } else if always_fails && !is_flaky {
            Some("a test that fails every time is a bug and no flake; --force allows it")
        } else {
            None
        }
    }

    fn entry(&self, reason: Option<&str>) -> Result<Entry> {
        let hunted = self.hunted.filter(|test| test.verdict.is_finding());
        let diagnosed = hunted.and_then(|test| test.diagnosis.as_ref()).filter(|found| found.cause != Cause::Unknown);
        let message = hunted.and_then(|test| test.failure.as_ref()).map(|failure| &failure.message);
        let seen = hunted.map(|test| (format!("failed {}", test.plain + test.provoked), message));
        let seen = self.record.as_ref().map(|record| (record.failures(), record.message.as_ref())).or(seen);
        let reason = match (reason, diagnosed, seen) {
            (Some(reason), ..) => reason.to_owned(),
            (_, Some(diagnosis), _) => format!("{}: {}", diagnosis.cause.name(), diagnosis.summary),
            (.., Some((failures, Some(message)))) => format!("{failures}: {}", text::clip(message, 120)),
            (.., Some((failures, None))) => failures,
            _ => {
                let why = format!("no failure of {} is on record; say why it is set aside, with --reason", self.id);
                return Err(Problem::Usage(why).into());
            }
        };
        let replay = hunted.and_then(|test| test.replay.clone());
        Ok(Entry { replay, ..Entry::new(Subject::Test(self.id.clone()), &reason) })
    }
}
