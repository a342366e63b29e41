//! `fix --apply`. Each patch held by itself, so they are joined and rerun in the copy before the user's tree is touched.

use std::path::Path;

use anyhow::Result;

use super::judge::Judge;
use crate::ci;
use crate::exit::Problem;
use crate::report::TestReport;
use crate::text;
use crate::work_copy::State;

type Held<'a> = (&'a TestReport, Vec<u8>);

/// Gives the ids of the tests whose patch was applied.
pub fn all<'a>(judge: &Judge, root: &Path, held: &[Held<'a>]) -> Result<Vec<&'a str>> {
    if held.is_empty() {
        return Ok(Vec::new());
    }
    text::say("trying the patches together");
    let (mut state, mut tests) = join(judge, root, held, false)?;
    if tests.len() > 1 && !judge.replays_pass(&state, &tests)? {
        (state, tests) = join(judge, root, held, true)?;
    }
    anyhow::ensure!(!tests.is_empty(), Problem::Incomplete("nothing was applied: no patch fits any more".to_owned()));
    let refuse = |why| {
        Problem::Incomplete(format!("nothing was applied, as the working tree differs from what was tried: {why}"))
    };
    judge.work_copy.deliver(&judge.base, &state)?.map_err(refuse)?;
    ci::print(&format!("applied the patches for {}", text::count(tests.len(), "test")));
    for (test, _) in held.iter().filter(|(test, _)| tests.iter().all(|applied| applied.id != test.id)) {
        ci::print(&format!(
            "not applied, as it clashes with another patch: {}; hunt and fix it again",
            text::one_line(&test.name)
        ));
    }
    Ok(tests.into_iter().map(|test| test.id.as_str()).collect())
}

/// Stacks the patches that apply. With `checks_each`, only those after which every replay so far passes.
fn join<'a>(judge: &Judge, root: &Path, held: &[Held<'a>], checks_each: bool) -> Result<(State, Vec<&'a TestReport>)> {
    let (mut state, mut tests, mut patches) = (judge.base.clone(), Vec::new(), Vec::new());
    for (test, patch) in held {
        let next = if patches.contains(&patch) {
            Ok(state.clone())
        } else {
            judge.work_copy.stacked(&judge.base, &state, root, patch)?
        };
        let with_it = [tests.as_slice(), &[*test]].concat();
        if let Ok(next) = next
            && (!checks_each || tests.is_empty() || judge.replays_pass(&next, &with_it)?)
        {
            (state, tests) = (next, with_it);
            patches.push(patch);
        }
    }
    Ok((state, tests))
}
