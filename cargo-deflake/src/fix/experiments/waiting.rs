//! Whether a test waits for the event, or only for longer. A margin that grew is a longer sleep, however it is spelled.

use std::time::Duration;

use anyhow::Result;

use crate::exec::{Executor, Options};
use crate::fix::judge::{Build, Judge, Mark, Reproduction, Ruling};
use crate::model::condition::StallPoint;
use crate::model::{Condition, Kind, Status};
use crate::recipe::Recipe;
use crate::report::{Cause, TestReport};
use crate::settings::{Settings, Span};
use crate::text;

/// A test that takes this much longer than it did, when nothing is slow, is passing time.
const IDLE: Duration = Duration::from_millis(15);
/// Short of a second, which is the default deadline of many polling helpers.
const LONG_STALL: Duration = Duration::from_millis(700);

/// The quickest of a few plain runs, for a test that may have been cured by waiting.
pub fn usual_time(build: Build, test: &TestReport) -> Result<Option<Duration>> {
    let mut times = Vec::new();
    for seed in (0..3).filter(|_| matches!(test.cause(), Cause::Timing | Cause::Race | Cause::Unknown)) {
        let outcome =
            build.outcome(&Recipe { test: test.id.clone(), seed, ..Recipe::default() }, Options::default())?;
        times.extend(outcome.filter(|it| it.status == Status::Passed).map(|it| it.duration));
    }
    Ok(times.into_iter().min())
}

pub fn outlast(
    judge: &Judge,
    build: Build,
    test: &TestReport,
    before: Reproduction,
    ruling: &mut Ruling,
) -> Result<()> {
    let (Some(recipe), Some(was)) = (&test.recipe, before.usual_time) else { return Ok(()) };
    let Some(now) = usual_time(build, test)? else { return Ok(()) };
    let margin = Duration::from_millis((now * 3 / 2 + IDLE * 4).as_millis() as u64);
    if now > was + IDLE.max(was / 4)
        && let Some(failing) = stalled(judge, build, recipe, margin)?
    {
        let [was, now, margin] = [was, now, margin].map(text::duration);
        let why =
            format!("it takes {now} in place of {was} when nothing is slow, and a stall of {margin} still fails it");
        ruling.add(Mark::Refused, format!("the change only waits longer: {why}: {}", judge.command(&failing)));
    } else if test.cause() == Cause::Timing {
        let length = text::duration(LONG_STALL);
        match stalled(judge, build, recipe, LONG_STALL)? {
            Some(_) => {
                ruling.add(Mark::Review, format!("a stall of {length} still fails it; give it a deadline of seconds"))
            }
            None => ruling.add(Mark::Passed, format!("it outlasts a stall of {length}")),
        }
    }
    Ok(())
}

/// A recipe with one stall of this length that fails: at the recorded place, or at the start of every thread.
fn stalled(judge: &Judge, build: Build, recorded: &Recipe, length: Duration) -> Result<Option<Recipe>> {
    let suite = build.executor.suite;
    let (trial, _) = recorded.resolve(suite.units.iter())?;
    if !suite.units[trial.unit].abilities.conditions.contains(&Kind::Stall) {
        return Ok(None);
    }
    let settings = Settings { max_stall: Some(Span(length)), ..judge.settings.clone() };
    let build = Build { executor: &Executor::new(suite, &settings, build.scratch), ..build };
    let own = recorded.conditions.iter().find_map(|condition| match *condition {
        Condition::Stall { at, .. } => Some(at).filter(|&at| at != StallPoint::ALL_THREADS),
        _ => None,
    });
    for at in [StallPoint::ALL_THREADS].into_iter().chain(own) {
        let recipe = Recipe { conditions: vec![Condition::Stall { at, length }], tries: None, ..recorded.clone() };
        if build.run(&recipe)?.is_some() {
            return Ok(Some(recipe));
        }
    }
    Ok(None)
}
