//! More seeds for the quick tests that draw entropy, since fifty runs miss a one-in-a-hundred draw most of the time.

use std::time::Duration;

use super::{Aimed, Survey};
use crate::model::{Kind, Trait, Trial, seed};

const SEEDS: u32 = 400;
const QUICK: Duration = Duration::from_millis(20);
/// In a larger unit, the seeds take turns over its tests.
const AT_ONCE: usize = 200;

pub fn aim(survey: &Survey) -> Vec<Aimed> {
    let is_unseen = survey.unit.has(Trait::UnseenDraws);
    let drawing = survey
        .allowing(Kind::Entropy)
        .filter(|subject| (subject.footprint.entropy || is_unseen) && subject.duration < QUICK);
    let tests: Vec<usize> = drawing.map(|subject| subject.test).collect();
    let aimed = |(nth, tests): (u32, &[usize])| {
        let seed = seed::derive(survey.seed, "entropy", nth.into());
        let trial = Trial::serial(
            survey.index,
            tests.to_vec(),
            super::rounds::with_shared_start(survey.unit, seed, survey.seed),
        );
        Aimed { trial, kind: Kind::Entropy, rank: nth as usize / 10, is_sweep: true }
    };
    (0..SEEDS * survey.depth).zip(tests.chunks(AT_ONCE).cycle()).map(aimed).collect()
}
