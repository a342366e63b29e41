//! The old tests on the new product code. If they pass the provoked trials, the cure is in the product.

use anyhow::Result;
use deflake_syntax::Source;

use super::Change;
use crate::exit::Exit;
use crate::fix::judge::{Mark, Ruling};
use crate::text;
use crate::work_copy::{FileChange, State};

pub fn state(change: &Change) -> Result<State> {
    let sources: Vec<Source> = change.changes.iter().filter_map(with_old_tests).collect();
    change.judge.work_copy.with_sources(change.after, &change.judge.work_copy.top, &sources)
}

pub fn pass(change: &Change, ruling: &mut Ruling) -> Result<bool> {
    let (judge, Some(recipe)) = (change.judge, &change.test.recipe) else { return Ok(false) };
    text::say("running the old tests on the changed code");
    let state = state(change)?;
    let mut own = Ruling::default();
    let retry =
        |build: crate::fix::judge::Build| change.before.retry(build, recipe, judge.seed, &|_| String::new(), &mut own);
    match judge.with_build(&state, Some(&change.test.id), retry) {
        // They may call what the change has renamed.
        Err(error) if Exit::of(&error) == Exit::NoSuite => return Ok(false),
        other => other?,
    }
    if own.holds() {
        ruling.add(Mark::Passed, "the old test passes the same trials on the changed code, so the cure is real");
    }
    Ok(own.holds())
}

fn with_old_tests(FileChange { before, after, .. }: &FileChange) -> Option<Source> {
    if after.is_test_file() {
        return Some(Source::new(&before.path, before.text.clone()));
    }
    let (old, new) = (before.test_parts(), after.test_parts());
    let name = |part: &deflake_syntax::Node| (part.kind(), part.text().to_owned());
    let edits = new.iter().filter_map(|part| {
        let text = old.iter().find(|it| !it.text().is_empty() && name(it) == name(part))?.written().to_owned();
        Some(deflake_syntax::Edit { text, ..part.replace("") })
    });
    after.edited(&edits.collect::<Vec<_>>()).filter(|_| !new.is_empty())
}
