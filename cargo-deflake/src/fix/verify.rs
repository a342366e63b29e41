//! `cargo deflake verify`: judges the working tree, or a patch.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::brief::Baseline;
use super::bystanders;
use super::judge::{self, Judge, Mark, Ruling};
use super::subject::{CommonFlags, Subject};
use crate::ci;
use crate::exit::{Exit, Problem};
use crate::report::TestReport;
use crate::settings::committed;
use crate::work_copy::{self, FileChange, State, WorkCopy};
use crate::{git, text};

const LARGEST_PATCH: u64 = 64 << 20;

const EXAMPLES: &str = "\
Examples:
  cargo deflake verify totals                    judge the working tree
  cargo deflake verify totals --base main        judge all that differs from main
  cargo deflake verify totals --patch fix.diff   judge a patch";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct VerifyArgs {
    /// An id, or a name or ending that matches one test
    #[arg(value_name = "TEST")]
    test: String,
    /// Judge this patch, and not the working tree
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// The code before the change [default: what the brief or the hunt recorded, else HEAD]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Answer as a coding agent's stop hook: a refusal goes to stderr, with exit code 2
    #[arg(long)]
    hook: bool,
    #[command(flatten)]
    common: CommonFlags,
}

pub fn run(args: &VerifyArgs) -> Result<Exit> {
    let (name, ruling) = match decide(args) {
        // A hook's 2 would keep the agent working on something that is not its to mend.
        Err(error) if args.hook && Exit::of(&error) == Exit::Usage => {
            text::say_error(&error);
            return Ok(Exit::Incomplete);
        }
        other => other?,
    };
    let (shown, is_refused) = (ruling.render(&name), ruling.has(Mark::Refused));
    if args.hook && !ruling.holds() {
        text::say(shown.trim_end())
    } else {
        ci::print(shown.trim_end())
    }
    Ok(match (ruling.holds(), is_refused) {
        (true, _) => Exit::Clean,
        (_, true) if args.hook => Exit::Usage,
        (_, true) => Exit::Found,
        _ => Exit::Incomplete,
    })
}

fn decide(args: &VerifyArgs) -> Result<(String, Ruling)> {
    let subject = args.common.subject(Some(&args.test))?;
    let patch = args.patch.as_deref().map(read_patch).transpose()?;
    let recorded = subject.recorded(&args.test)?;
    let name = recorded.map_or(&args.test, |test| &test.name).clone();
    let work_copy = subject.work_copy()?;
    let hunted = subject.report.as_ref().map(|report| report.started);
    let base = with_bystanders(args, &work_copy, base(args, &subject, recorded, &work_copy)?, hunted)?;
    let after = match patch {
        None => work_copy.start.clone(),
        Some(patch) => {
            match work_copy.patched(
                &base,
                &committed::root(&work_copy.selection(&subject.selection).start()),
                &patch,
            )? {
                Ok(after) => after,
                Err(why) => return Ok((name, Ruling::of(Mark::Refused, format!("the patch does not apply: {why}")))),
            }
        }
    };
    let changes = work_copy.changes(&base, &after)?;
    let mut judge = Judge::new(&work_copy, base, &subject)?;
    let test = match recorded {
        Some(test) => test.clone(),
        None => {
            text::say("no failure of this test is recorded, so the code before the change is hunted first");
            judge.hunt(&args.test)?.tests.into_iter().next().unwrap_or_default()
        }
    };
    let mut reading = judge.read(&test, &changes);
    if args.patch.is_none() {
        explain_new_files(&mut reading, &changes);
    }
    if !reading.holds() && test.recipe.is_some() {
        return Ok((test.name, reading));
    }
    let only_test = judge::stays_in_unit(&test, &changes).then_some(test.id.as_str());
    let ruling = match judge.measure(only_test, |_| vec![&test])?.1.remove(0) {
        Ok(before) => judge.rule(&test, before, &after)?,
        Err(ruling) => ruling,
    };
    if ruling.holds() && args.patch.is_none() {
        subject.remember_fixed(&[&test.id]);
    }
    Ok((test.name, ruling))
}

/// `base`, with the untracked files that are no part of the change.
fn with_bystanders(args: &VerifyArgs, work_copy: &WorkCopy, base: State, hunted: Option<Timestamp>) -> Result<State> {
    // A patch may add one of them itself.
    if args.patch.is_some() {
        return Ok(base);
    }
    let changes = work_copy.changes(&base, &work_copy.start)?;
    let paths = bystanders::among(&changes, &work_copy.original, hunted);
    if paths.is_empty() {
        return Ok(base);
    }
    let names = text::one_line(&text::some_of(&paths, 3));
    text::say(&format!("note: untracked, and not judged as part of the change: {names}; `git add` makes a file count"));
    work_copy.with_files(&base, &work_copy.start, &paths)
}

/// Settings that were written after the hunt, as by `init`, look like part of the change.
fn explain_new_files(ruling: &mut Ruling, changes: &[FileChange]) {
    let is_new = |change: &&FileChange| change.before.text.is_empty() && change.link.is_none();
    for path in changes.iter().filter(is_new).map(|change| &change.after.path) {
        if ruling.guarded_files.contains(path) {
            let advice = "if it is no part of the fix, commit it first, by itself, and name that commit with --base";
            ruling.add(Mark::Note, format!("{path} is not in the base commit; {advice}"));
        }
    }
}

fn read_patch(path: &Path) -> Result<Vec<u8>, Problem> {
    let refuse = |why: String| Problem::Usage(format!("cannot read {}: {why}", path.display()));
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_PATCH) {
        return Err(refuse("it is larger than 64 MiB".to_owned()));
    }
    std::fs::read(path).map_err(|error| refuse(error.to_string()))
}

fn base(args: &VerifyArgs, subject: &Subject, test: Option<&TestReport>, work_copy: &WorkCopy) -> Result<State> {
    let state_of = |revision: &str| work_copy.state_of(&work_copy::commit_of(&work_copy.original, revision)?);
    if let Some(revision) = &args.base {
        return state_of(revision);
    }
    let report = subject.report.as_ref().filter(|_| test.is_some());
    if let Some(baseline) = test.and_then(|test| Baseline::load(subject, test)) {
        return baseline.state(work_copy);
    }
    match (report.and_then(|report| report.commit.clone()), git::commit(&work_copy.original)) {
        // A hunt of uncommitted code has no commit to go back to, and a patch is meant for what was hunted.
        _ if args.patch.is_some() && report.is_none_or(|report| report.dirty || report.commit.is_none()) => {
            Ok(work_copy.start.clone())
        }
        (Some(commit), _) | (None, Some(commit)) => {
            if report.is_some_and(|report| report.dirty) {
                text::say("note: the hunt was of uncommitted code, so those edits count as part of the change");
            }
            state_of(&commit)
        }
        (None, None) => Err(Problem::Usage(
            "there is no commit to compare with; commit the code before the change, or use --patch".to_owned(),
        )
        .into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use deflake_syntax::Source;

    #[test]
    fn only_a_refused_file_that_the_base_lacks_gets_advice_to_commit_it() {
        let rows = |before: &str| {
            let side = |text: &str| Source::new("deflake.toml", text.to_owned());
            let mut ruling = Ruling { guarded_files: vec!["deflake.toml".to_owned()], ..Ruling::default() };
            explain_new_files(
                &mut ruling,
                &[FileChange { before: side(before), after: side("runs = 1"), link: None, is_too_large: false }],
            );
            ruling.rows()
        };
        assert!(rows("").contains("deflake.toml is not in the base commit"));
        assert!(!rows("runs = 9").contains("base commit"));
    }
}
