//! More seeds for the quick tests that draw entropy, since fifty runs miss a one-in-a-hundred draw most of the time.

use std::time::Duration;

use super::{Aimed, Subject, Survey};
use crate::model::{Abilities, Kind, Trait, Trial, seed};

const SEEDS: u32 = 400;
const QUICK: Duration = Duration::from_millis(20);
/// Tests this quick get more seeds still, so many for each plain run, where a process is cheap.
const INSTANT: (Duration, u32) = (Duration::from_millis(2), 32);
/// In a larger unit, the seeds take turns over its tests.
const AT_ONCE: usize = 200;

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let may_draw = |Subject { footprint, .. }: &Subject| {
        // A single reading times nothing.
        let may_use_uptime = survey.unit.has(Trait::UptimeSeeds) && footprint.timer_readings == 1;
        footprint.entropy || survey.unit.has(Trait::UnseenDraws) || (may_use_uptime && !footprint.is_concurrent())
    };
    let drawing: Vec<&Subject> =
        survey.allowing(Kind::Entropy).filter(|it| may_draw(it) && it.duration < QUICK).collect();
    let is_instant =
        |it: &Subject| it.duration < INSTANT.0 && !it.footprint.is_concurrent() && !it.footprint.reaches_outside();
    let seeds = SEEDS * survey.depth;
    let stride =
        if survey.start() > Abilities::QUICK_START { 1 } else { (INSTANT.1 * survey.runs / seeds).clamp(1, 4) };
    let aimed = |(nth, subjects): (u32, &[&Subject])| {
        let tests: Vec<usize> =
            subjects.iter().filter(|it| nth % stride == 0 || is_instant(it)).map(|it| it.test).collect();
        let seed = seed::derive(survey.seed, "entropy", nth.into());
        let trial =
            Trial::serial(survey.index, tests, super::rounds::with_shared_start(survey.unit, seed, survey.seed));
        Aimed { trial, kind: Kind::Entropy, rank: (nth / stride) as usize / 10, is_sweep: true }
    };
    let turns = drawing.chunks(AT_ONCE).cycle().flat_map(|subjects| std::iter::repeat_n(subjects, stride as usize));
    (0..seeds * stride).zip(turns).map(aimed).filter(|aimed| !aimed.trial.tests.is_empty()).collect()
}
