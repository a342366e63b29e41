//! Failures that take another test: one that ran before, beside, or in an earlier process.

use super::experiment::{Experiments, Judge, Observation, Proved, reseeded};
use super::shrink::{Shrink, first_that};
use super::{Class, Finding, Halt, Witness, solo};
use crate::model::condition::Preempt;
use crate::model::{Condition, Kind, Resource, Trial, seed};
use crate::report::Cause;

/// More culprits than this means that the search was led astray, or that any load will do.
const MOST_CULPRITS: usize = 5;
const MOST_STEPS: u32 = 8;

/// Trials with the witness's company, the simplest first.
pub fn settings(witness: &Witness, test: usize) -> Vec<Trial> {
    let serial = |tests: Vec<usize>| {
        Trial { threads: 1, earlier: Vec::new(), ..witness.trial.with_tests(tests) }
            .without(Kind::Pair)
            .without(Kind::Leftover)
    };
    let before = witness.before(test);
    let mut trials =
        vec![serial([&before[..], &[test]].concat()), serial([&before[..], &witness.beside, &[test]].concat())];
    if witness.trial.threads > 1 || !witness.trial.earlier.is_empty() {
        trials.push(Trial::clone(&witness.trial));
    }
    trials.dedup();
    trials
}

/// A pause at a shared resource has failed the test in another way. One at another step may give the failure that
/// parallel runs show.
pub async fn paused_elsewhere(experiments: &mut Experiments<'_>, sought: &[&Witness]) -> Result<Option<Witness>, Halt> {
    let case = experiments.case;
    let is_lead = |it: &&Witness| Class::of(&it.trial) == Class::Pair && !it.failure.resembles(experiments.sought);
    let lead =
        case.witnesses.iter().find(is_lead).filter(|_| sought.iter().any(|it| Class::of(&it.trial) == Class::Parallel));
    let Some((lead, Some(Condition::Pair { resource, limit, .. }))) =
        lead.map(|it| (it, it.trial.condition(Kind::Pair)))
    else {
        return Ok(None);
    };
    let mut other_way = lead.trial.tests.clone();
    other_way.swap(0, 1);
    for (step, swap) in (1..MOST_STEPS).flat_map(|step| [None, Some(1), Some(3)].map(|swap| (step, swap))) {
        for tests in [&lead.trial.tests, &other_way] {
            let pause = Condition::Pair { resource: resource.clone(), step, swap, limit: *limit };
            let trial = solo::replacing(&lead.trial.with_tests(tests.clone()), Some(pause), Kind::Pair);
            if experiments.fails(&trial).await? {
                let (failure, beside) = (
                    experiments.failures[&trial].clone(),
                    tests.iter().copied().filter(|&test| test != case.test).collect(),
                );
                return Ok(Some(Witness {
                    trial: trial.into(),
                    order: tests.clone().into(),
                    beside,
                    failure,
                    ..lead.clone()
                }));
            }
        }
    }
    Ok(None)
}

pub async fn explain(
    experiments: &mut Experiments<'_>,
    witness: &Witness,
    trial: Trial,
    judge: Judge,
) -> Result<Option<Finding>, Halt> {
    let found = match (trial.earlier.is_empty(), trial.threads) {
        (false, _) => leftover(experiments, trial, judge).await?,
        (true, 1) => polluted(experiments, trial, judge).await?,
        (true, _) => contention(experiments, witness, trial, judge).await?,
    };
    let case = experiments.case;
    let shares_port = |finding: &Finding| {
        let culprits = if finding.culprits.is_empty() { &[case.test][..] } else { &finding.culprits };
        let mut shared =
            culprits.iter().flat_map(|&culprit| case.footprint(case.test).conflicts(case.footprint(culprit)));
        let is_in_use = witness.failure.output.to_lowercase().contains("address already in use")
            || witness.failure.output.contains("EADDRINUSE");
        is_in_use
            || (shared.next().is_some_and(|first| matches!(first, Resource::Port(_)))
                && shared.all(|rest| matches!(rest, Resource::Port(_))))
    };
    Ok(found.map(|finding| if shares_port(&finding) { Finding { cause: Cause::Port, ..finding } } else { finding }))
}

/// The tests that `trial` needs in front of its last one to keep what `judge` looks for, and the trial of just those.
pub async fn needed_before(
    experiments: &mut Experiments<'_>,
    trial: &Trial,
    judge: Judge,
) -> Result<(Vec<usize>, Trial), Halt> {
    let test = experiments.case.test;
    let after = |others: &[usize]| trial.with_tests([others, &[test]].concat());
    let others = trial.tests[..trial.tests.len() - 1].to_vec();
    let likely = likely(experiments, &others);
    let needed = Shrink { experiments, trial_of: &after, judge }.run(&others, &likely).await?;
    let smallest = after(&needed);
    Ok((needed, smallest))
}

/// The tests among `others` that touch what the victim does, the nearest first.
fn likely(experiments: &Experiments, others: &[usize]) -> Vec<usize> {
    let (test, case) = (experiments.case.test, experiments.case);
    others
        .iter()
        .rev()
        .copied()
        .filter(|&other| other == test || !case.footprint(test).conflicts(case.footprint(other)).is_empty())
        .take(3)
        .collect()
}

async fn polluted(experiments: &mut Experiments<'_>, trial: Trial, judge: Judge) -> Result<Option<Finding>, Halt> {
    let test = experiments.case.test;
    let (company, trial) = needed_before(experiments, &trial, judge).await?;
    let trial = drop_spare_conditions(experiments, trial, judge).await?;
    // Company shifts the call at which a stall or a nap lands, and the condition is then still the cause.
    if let Some(condition) = trial.conditions.iter().find(|condition| lands_by_count(condition)) {
        return solo::blame_condition(experiments, &trial, condition).await;
    }
    if let Some(alone) = unlucky_seed(experiments, &trial).await? {
        return solo::explain(experiments, alone).await;
    }
    if company.len() > MOST_CULPRITS {
        return Ok(None);
    }
    // Each culprit must be shown to matter, so each control leaves one out.
    let (mut culprits, mut found) = (Vec::new(), None);
    for (at, &suspect) in company.iter().enumerate() {
        let control = trial.with_tests([&trial.tests[..at], &trial.tests[at + 1..]].concat());
        let on = format!("after {}", experiments.names(&company));
        let off =
            if company.len() == 1 { "alone".to_owned() } else { format!("without {}", experiments.names(&[suspect])) };
        match experiments.prove((&trial, on), (std::slice::from_ref(&control), off)).await? {
            Proved::Yes(proof) => {
                culprits.push(suspect);
                found = Some((proof, control));
            }
            // It only lets the test get that far, so it stays in the replay and is not blamed.
            Proved::NoControl => {}
            Proved::No => {
                experiments.rule_out("the tests that ran before it: no small set of them made it fail more often");
                return Ok(None);
            }
        }
    }
    let Some((proof, control)) = found else { return Ok(None) };
    if culprits == [test] {
        return Ok(Some(Finding::new(Cause::Leftover, trial, proof)));
    }
    let is_fallout = is_fallout(experiments, &trial, &culprits).await.unwrap_or(false);
    let control = (culprits.len() == 1).then_some(control);
    Ok(Some(Finding { culprits, control, is_fallout, ..Finding::new(Cause::Polluted, trial, proof) }))
}

fn lands_by_count(condition: &Condition) -> bool {
    matches!(
        condition,
        Condition::Stall { .. }
            | Condition::LateReply { .. }
            | Condition::Preempt(Preempt::Seeded(_) | Preempt::At(_))
            | Condition::Clock { crossing: Some(_), .. }
            | Condition::FileTimes(_)
    )
}

/// Some generators, such as the one behind tokio's `select!`, mix a process-wide count into their seed, so earlier tests
/// change the draw without being at fault. This finds a seed under which such a test fails by itself.
async fn unlucky_seed(experiments: &mut Experiments<'_>, trial: &Trial) -> Result<Option<Trial>, Halt> {
    let test = experiments.case.test;
    let mut follows_seed = false;
    for nth in (0..8).filter(|_| experiments.case.footprint(test).entropy) {
        follows_seed = follows_seed || !experiments.fails(&reseeded(trial, nth)).await?;
    }
    for nth in (0..60).filter(|_| follows_seed) {
        let alone = reseeded(&trial.with_tests(vec![test]), nth).with_conditions(Vec::new());
        if experiments.always_fails(&alone).await? {
            return Ok(Some(alone));
        }
    }
    Ok(None)
}

/// Whether the culprit does its harm only by failing, as when it skips its clean-up or poisons a lock.
async fn is_fallout(experiments: &mut Experiments<'_>, trial: &Trial, culprits: &[usize]) -> Result<bool, Halt> {
    let (&[culprit], true) = (culprits, experiments.fails(trial).await?) else { return Ok(false) };
    if !experiments.last_failed(culprit) {
        return Ok(false);
    }
    if experiments
        .last_failure()
        .is_some_and(|failure| failure.output.contains("PoisonError") || failure.output.contains("poisoned"))
    {
        return Ok(true);
    }
    // It is fallout if the test passes after a culprit that passed.
    let Some(pass) = experiments.case.known[culprit].pass.clone() else { return Ok(false) };
    let end = pass.tests.iter().position(|&other| other == culprit).map_or(0, |at| at + 1);
    let test = experiments.case.test;
    let tests = pass.tests[..end].iter().copied().filter(|&other| other != test).chain([test]).collect();
    let after_passing = Trial { threads: 1, earlier: Vec::new(), ..pass.with_tests(tests) };
    Ok(experiments.observe(&after_passing, false).await? == Observation::Passed && !experiments.last_failed(culprit))
}

async fn leftover(experiments: &mut Experiments<'_>, trial: Trial, judge: Judge) -> Result<Option<Finding>, Halt> {
    let test = experiments.case.test;
    let second = Trial { threads: 1, ..trial.with_tests(vec![test]) };
    if !experiments.has_effect(&second, judge).await? {
        return Ok(None);
    }
    let after = |earlier: &[usize]| Trial { earlier: earlier.to_vec(), ..second.clone() };
    let likely = [vec![test], likely(experiments, &trial.earlier)].concat();
    let earlier = Shrink { experiments, trial_of: &after, judge }.run(&trial.earlier, &likely).await?;
    let (most, trial) = (second.earlier_passes(), after(&earlier));
    let rerun = |runs| match runs {
        1 => trial.without(Kind::Leftover),
        _ => solo::replacing(&trial, Some(Condition::Reruns(runs)), Kind::Leftover),
    };
    let runs = first_that(0, most, async |runs| experiments.has_effect(&rerun(runs), judge).await).await?;
    let label = match (runs, earlier == [test]) {
        (1, true) => "run a second time".to_owned(),
        (1, false) => format!("after a process that ran {}", experiments.names(&earlier)),
        _ => format!("after {runs} processes that ran {}", experiments.names(&earlier)),
    };
    let (trial, clean) = (rerun(runs), after(&[]).without(Kind::Leftover));
    let proof = experiments.prove((&trial, label), (&[clean], "on a clean machine".to_owned())).await?.proof();
    let culprits = earlier.into_iter().filter(|&other| other != test).collect();
    Ok(proof.map(|proof| Finding { culprits, ..Finding::new(Cause::Leftover, trial, proof) }))
}

async fn contention(
    experiments: &mut Experiments<'_>,
    witness: &Witness,
    trial: Trial,
    judge: Judge,
) -> Result<Option<Finding>, Halt> {
    let test = experiments.case.test;
    let is_holder = trial.tests[0] == test;
    let mut suspects = match trial.condition(Kind::Pair) {
        Some(_) if is_holder => {
            let beside = |partners: &[usize]| trial.with_tests([&[test], partners].concat());
            Shrink { experiments, trial_of: &beside, judge }.run(&trial.tests[1..], &[]).await?
        }
        Some(_) => vec![trial.tests[0]],
        None => [likely(experiments, &witness.beside), witness.beside.clone()].concat(),
    };
    suspects.truncate(10);
    for culprit in suspects {
        let starts_first = |one| trial.tests.iter().position(|&other| other == one);
        let tests = if starts_first(test) < starts_first(culprit) { vec![test, culprit] } else { vec![culprit, test] };
        let mut pair = Trial { threads: 2, ..trial.with_tests(tests) };
        if pair.condition(Kind::Preempt).is_some() {
            pair = strongest_naps(experiments, pair).await?;
        }
        // Two tests by themselves may well meet less often than they did in a crowd.
        if !experiments
            .has_effect(&pair, Judge { with_effect: judge.with_effect.min(0.4), without: judge.without.min(0.05) })
            .await?
        {
            continue;
        }
        let apart = [vec![culprit, test], vec![test, culprit]]
            .map(|tests| Trial { threads: 1, ..pair.with_tests(tests) }.without(Kind::Pair));
        let label = format!("beside {}", experiments.names(&[culprit]));
        if let Some(proof) = experiments.prove((&pair, label), (&apart, "before or after it".to_owned())).await?.proof()
        {
            return Ok(Some(Finding { culprits: vec![culprit], ..Finding::new(Cause::Contention, pair, proof) }));
        }
    }
    experiments.rule_out("the tests that ran beside it: none of them alone made it fail more often");
    Ok(None)
}

/// The trial with the seed of naps that fails most often among a few.
pub async fn strongest_naps(experiments: &mut Experiments<'_>, trial: Trial) -> Result<Trial, Halt> {
    let Some(&Condition::Preempt(Preempt::Seeded(first))) = trial.condition(Kind::Preempt) else { return Ok(trial) };
    let mut best = (0.0, trial.clone());
    for nth in 0..24 {
        let naps = if nth == 0 { first } else { seed::derive(first, "naps", nth) % 1_000_000 };
        let candidate = solo::replacing(&trial, Some(Condition::Preempt(Preempt::Seeded(naps))), Kind::Preempt);
        if experiments.fails_within(&candidate, 1).await? {
            let rate = experiments.sample(&candidate, 6).await?.of_tries().rate();
            if rate > best.0 {
                best = (rate, candidate);
            }
        }
        if best.0 > 0.9 {
            break;
        }
    }
    Ok(best.1)
}

pub async fn drop_spare_conditions(
    experiments: &mut Experiments<'_>,
    trial: Trial,
    judge: Judge,
) -> Result<Trial, Halt> {
    let plain = trial.with_conditions(Vec::new());
    Ok(if !trial.is_plain() && experiments.has_effect(&plain, judge).await? { plain } else { trial })
}
