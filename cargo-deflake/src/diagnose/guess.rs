//! What is left when no experiment gave a proof.

use super::experiment::Experiments;
use super::{Finding, Witness, solo};
use crate::model::{Condition, Footprint, Kind, Trial};
use crate::report::Cause;
use crate::stats::Tally;

/// The trial that failed most often, and at best a guess from it and from the footprint.
pub fn guess(experiments: &Experiments, witness: &Witness, was_cut_short: bool) -> Finding {
    let case = experiments.case;
    let footprint = case.footprint(case.test);
    let tallies = experiments.counts.iter().map(|(trial, counts)| (trial, counts.of_tries()));
    let failing = tallies.clone().filter(|(_, tally)| tally.failures > 0);
    let strength = |(trial, tally): &(&Trial, Tally)| {
        let size = std::cmp::Reverse((trial.tests.len(), trial.earlier.len(), trial.threads));
        (
            (tally.interval().0 * 10.0) as u32,
            size,
            tally.failures,
            trial.seed,
            trial.conditions.clone(),
            trial.tests.clone(),
        )
    };
    // A condition is not in the replay of a test that the whole search saw fail without it.
    let fails_plain = !was_cut_short && failing.clone().any(|(trial, _)| trial.is_plain());
    let has_threads = experiments.counted_threads != Some(0);
    let candidates =
        failing.clone().filter(|(trial, _)| trial.is_plain() || !fails_plain || (has_threads && has_pauses(trial)));
    let (trial, tally) =
        candidates.max_by_key(strength).unwrap_or((&witness.trial, experiments.counts(&witness.trial).of_tries()));
    let trial = trial.clone();
    let is_alone = |trial: &Trial| trial.tests.len() == 1 && trial.earlier.is_empty();
    let varies_alone = failing.clone().any(|(trial, tally)| is_alone(trial) && tally.passes() > 0);
    let never_passed_again = case.passes == 1 && experiments.all.passes() == 0;
    let failed_in = || failing.clone().map(|(trial, _)| trial).chain(case.witnesses.iter().map(|it| &*it.trial));
    let is_needed =
        |condition: &&Condition| has_pauses(&trial) || failed_in().all(|it| it.condition(condition.kind()).is_some());
    let provoked =
        untested(&trial, was_cut_short).filter(is_needed).map(|condition| solo::cause_of(condition, footprint));
    let cause = provoked.unwrap_or(match () {
        () if never_passed_again && footprint.reaches_outside() => Cause::Leftover,
        () if !varies_alone => Cause::Unknown,
        () if experiments.counted_threads == Some(0) => Cause::Randomness,
        () if experiments.counted_threads.is_some() => Cause::Race,
        () if footprint.is_unknown() => Cause::Unknown,
        () if footprint.goes_online() => Cause::Network,
        () if !footprint.waits.is_empty() => Cause::Timing,
        () if footprint.is_concurrent() => Cause::Race,
        () if footprint.timer_readings > 1 => Cause::Timing,
        () if footprint.clock_readings > 1 => Cause::Clock,
        () if footprint.servers.is_empty() => Cause::Randomness,
        () => Cause::Unknown,
    });
    // The summary reads the grounds for the guess from the trial.
    let trial = if provoked.is_none() && untested(&trial, was_cut_short).is_some() {
        trial.with_conditions(Vec::new())
    } else {
        trial
    };
    Finding {
        cause,
        culprits: Vec::new(),
        trial,
        tally,
        proof: None,
        control: None,
        was_cut_short,
        is_fallout: false,
        hinges_on_call: false,
        ruled_out: experiments.ruled_out.clone(),
        edge: None,
        narrowed: None,
    }
}

/// A pause makes more likely what can also happen without it.
fn has_pauses(trial: &Trial) -> bool {
    let pauses = [Kind::Stall, Kind::Preempt, Kind::Schedule, Kind::Pair, Kind::Load, Kind::LateReply];
    pauses.into_iter().any(|kind| trial.condition(kind).is_some())
}

/// A condition that the experiments had time for has been ruled out.
fn untested(trial: &Trial, was_cut_short: bool) -> Option<&Condition> {
    trial.conditions.first().filter(|_| was_cut_short && trial.threads == 1)
}

pub fn summary(finding: &Finding, footprint: &Footprint) -> String {
    let provoked = untested(&finding.trial, finding.was_cut_short)
        .map(|it| format!("it failed when provoked ({})", it.describe()));
    let grounds = match finding.cause {
        Cause::Unknown if finding.was_cut_short => return "the time ran out before a cause was found".to_owned(),
        Cause::Unknown => return "no experiment made a difference".to_owned(),
        _ if provoked.is_some() => &provoked.unwrap_or_default(),
        Cause::Race if footprint.is_unknown() => "it fails now and then by itself, and it has threads",
        Cause::Randomness if footprint.is_unknown() => {
            "it fails now and then by itself, and no thread runs your code. That leaves a hash order, a random draw or \
             the clock, unless it waits for a child process, a server or a library's thread"
        }
        Cause::Leftover => "it passed only its first run, and it changes things outside its temp folder",
        Cause::Network => "it fails now and then by itself, and it goes online",
        Cause::Timing => "it fails now and then by itself, and it uses timers or measures time",
        Cause::Clock => "it fails now and then by itself, and it reads the clock more than once",
        Cause::Race => "it fails now and then by itself, and it has threads and no timers",
        _ => "it fails now and then by itself with no threads or timers, so it may use entropy that cannot be seeded",
    };
    format!("a guess{}: {grounds}", if finding.was_cut_short { ", as the time ran out before a proof" } else { "" })
}
