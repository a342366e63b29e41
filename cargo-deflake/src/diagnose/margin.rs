//! The shortest stall that fails a test which the scheduler cannot run, where that is too long for a verdict.

use std::time::Duration;

use super::shrink::first_that;
use super::{Halt, Lab, Margin};
use crate::model::condition::StallPoint;
use crate::model::{Condition, Trial};
use crate::plan::{Purpose, Task};

/// Each try sits out its stall, so the search stops at this.
const GRAIN: Duration = Duration::from_millis(20);

/// `stalls` are where to pause the one test of `trial`, each with the longest pause that is worth trying there.
pub async fn search(
    lab: &Lab,
    trial: &Trial,
    stalls: &[(StallPoint, Duration)],
    max_stall: Duration,
) -> Result<Option<Margin>, Halt> {
    let grains = |time: Duration| time.div_duration_f64(GRAIN).ceil() as u32;
    for &(at, longest) in stalls {
        let run = async |length| {
            let stalled = trial.with_conditions(vec![Condition::Stall { at, length }]);
            let runs = lab.run(Task::new(stalled, Purpose::Exploration)).await?;
            Ok(runs.into_iter().flat_map(|run| run.outcomes).find_map(|outcome| outcome.failure))
        };
        let Some(failure) = run(longest).await? else { continue };
        let fails = async |count| Ok(run(GRAIN * count).await?.is_some_and(|other| other.resembles(&failure)));
        let low = grains(max_stall);
        let shortest = first_that(low, grains(longest).max(low + 1), fails).await?;
        // One failure may have been a busy machine's, and a test that the usual stall fails has no margin.
        if fails(shortest + 1).await? && !fails(low - u32::from(low > 1)).await? {
            return Ok(Some(Margin { thread: None, stall: GRAIN * shortest, failure: *failure }));
        }
    }
    Ok(None)
}
