//! Failures that the test shows by itself: under some condition, under some seed, or unless another test has run.

use std::time::Duration;

use super::company::{self, strongest_naps};
use super::experiment::{Experiments, Judge, reseeded};
use super::{Finding, Halt, Witness};
use crate::model::condition::{Call, Listing, Preempt, StallPoint};
use crate::model::{Condition, Footprint, Kind, Trait, Trial};
use crate::plan;
use crate::probe::What;
use crate::report::Cause;
use crate::stats::runs_to_catch;

/// A thread that starts less late than this has lost a race, and has not outlasted a timer.
const NO_TIMER_IS_SHORTER: Duration = Duration::from_millis(10);
const OTHER_SEEDS: u64 = 24;
const MOST_UPTIMES: u32 = 2000;
const MOST_EDGES: usize = 300;
/// What a test with threads is given to pass alone, before it is said to need another.
const TIME_TO_WIN: Duration = Duration::from_secs(1);
const MOST_TRIES_TO_WIN: u32 = 100;

pub async fn explain(experiments: &mut Experiments<'_>, trial: Trial) -> Result<Option<Finding>, Halt> {
    if !trial.is_plain() {
        let trial = strongest_naps(experiments, trial.clone()).await?;
        let trial = as_head_start(experiments, &trial).await?.unwrap_or(trial);
        for condition in trial.conditions.clone() {
            if let Some(finding) = blame_condition(experiments, &trial, &condition).await? {
                return Ok(Some(finding));
            }
        }
    }
    let trial = trial.with_conditions(Vec::new());
    if !experiments.always_fails(&trial).await? {
        if experiments.counts(&trial).tally.failures > 0 {
            experiments.rule_out(match experiments.case.unit.abilities.conditions.contains(&Kind::Entropy) {
                false => "other tests: it both passes and fails alone, and its entropy cannot be seeded here",
                true => "other tests and the entropy seed: alone, with one seed, it both passes and fails",
            });
        }
        return Ok(None);
    }
    match blame_seed(experiments, &trial).await? {
        Some(finding) => Ok(Some(finding)),
        None => blame_absence(experiments, trial).await,
    }
}

/// A thread that is long late may fail a test which has no timer of its own at all. It then does so when barely late.
async fn as_head_start(experiments: &mut Experiments<'_>, trial: &Trial) -> Result<Option<Trial>, Halt> {
    let [Condition::Stall { at: at @ StallPoint::Thread(_), length }] = trial.conditions[..] else { return Ok(None) };
    let has_timer = experiments.case.footprint(experiments.case.test).waits.iter().any(|wait| wait.length <= length);
    let short = trial.with_conditions(vec![Condition::Stall { at, length: NO_TIMER_IS_SHORTER / 2 }]);
    let is_enough =
        length >= NO_TIMER_IS_SHORTER && !has_timer && experiments.sample(&short, 3).await?.tally.failures == 3;
    Ok(is_enough.then_some(short))
}

/// Whether a stall that fails the test next to a call would do no harm anywhere else, so that lateness is not the cause.
async fn hinges_on_call(experiments: &mut Experiments<'_>, trial: &Trial, stall: &Condition) -> Result<bool, Halt> {
    /// If lateness were the cause, it would fail every one of them.
    const TRIES: u32 = 3;
    let Condition::Stall { at: StallPoint::Step(call, step), length } = *stall else { return Ok(false) };
    if call == Call::Forked {
        return Ok(true);
    }
    let moved = |at| replacing(trial, Some(Condition::Stall { at, length }), Kind::Stall);
    if experiments.passes_within(&moved(StallPoint::Step(call, step ^ 1)), TRIES).await? {
        return Ok(true);
    }
    // A pause before the first of two writes leaves the reader waiting, and it may then wake between them by itself.
    // So the test's timers are tried instead.
    let footprint = experiments.case.footprint(experiments.case.test);
    let has_stopwatch = (footprint.timer_readings > 1 && footprint.sites != Some(0)) || footprint.clock_readings > 1;
    let timer = footprint.waits.iter().rfind(|wait| wait.length <= length);
    Ok(match timer {
        _ if call != Call::Write || step % 2 == 0 || has_stopwatch => false,
        Some(wait) => {
            wait.is_sleep && experiments.passes_within(&moved(StallPoint::Outlast(wait.length)), TRIES).await?
        }
        None => true,
    })
}

/// `trial` with its condition of `kind` replaced or left out.
pub fn replacing(trial: &Trial, replacement: Option<Condition>, kind: Kind) -> Trial {
    let replace =
        |condition: &Condition| if condition.kind() == kind { replacement.clone() } else { Some(condition.clone()) };
    trial.with_conditions(trial.conditions.iter().filter_map(replace).collect())
}

/// What to compare a condition with. Where merely having it could do harm, that is the same thing made harmless.
pub fn controls(condition: &Condition) -> Vec<Option<Condition>> {
    match *condition {
        Condition::Clock { at, crossing } => {
            vec![Some(Condition::Clock { at: plan::ordinary_moment(at, crossing), crossing })]
        }
        Condition::Preempt(_) => vec![Some(Condition::Preempt(Preempt::Idle))],
        // Only a test that compares a time with one that it set, by a call that the probe misses, can tell.
        Condition::FileTimes(_) => vec![Some(Condition::FileTimes(Duration::from_micros(1))), None],
        Condition::Zone(ref zone) if zone != "UTC" => vec![Some(Condition::Zone("UTC".to_owned())), None],
        Condition::Listing(order) => {
            let others = [Listing::Sorted, Listing::Reversed].into_iter().filter(|&other| other != order);
            others.map(|other| Some(Condition::Listing(other))).chain([None]).collect()
        }
        // On a busy machine a race can go wrong by itself most of the time, but not if the rival is the late one.
        Condition::Stall { at: StallPoint::Thread(late), length } if length < NO_TIMER_IS_SHORTER => {
            let rivals = [late.checked_add(1), late.checked_sub(1)].into_iter().flatten();
            [None]
                .into_iter()
                .chain(rivals.map(|rival| Some(Condition::Stall { at: StallPoint::Thread(rival), length })))
                .collect()
        }
        Condition::Stall { at: StallPoint::Step(Call::Forked, step), length } => {
            vec![None, Some(Condition::Stall { at: StallPoint::Step(Call::Spawn, step + 1), length })]
        }
        _ => vec![None],
    }
}

pub fn cause_of(condition: &Condition, footprint: &Footprint) -> Cause {
    match *condition {
        Condition::Stall { at: StallPoint::Thread(_) | StallPoint::Step(Call::Write | Call::Forked, _), length }
            if length < NO_TIMER_IS_SHORTER && footprint.waits.iter().all(|it| it.is_sleep || it.length > length) =>
        {
            Cause::Race
        }
        Condition::Stall { .. } | Condition::LateReply { .. } => Cause::Timing,
        Condition::Schedule(ref schedule) if schedule.stall().is_some() => Cause::Timing,
        Condition::SharedProcess => Cause::Unknown,
        Condition::Load if footprint.uses_timers() => Cause::Timing,
        // With one thread, a nap can only take time.
        Condition::Preempt(_) if !footprint.is_concurrent() => Cause::Timing,
        Condition::Reruns(_) => Cause::Leftover,
        Condition::Cpus(_) if !footprint.cpu_count => Cause::Race,
        Condition::Preempt(_) | Condition::Schedule(_) | Condition::Load | Condition::RaceDetector => Cause::Race,
        Condition::Pair { .. } => Cause::Contention,
        Condition::Clock { .. } | Condition::FileTimes(_) => Cause::Clock,
        Condition::Zone(_) => Cause::Timezone,
        Condition::Listing(_) => Cause::DirOrder,
        Condition::Locale(_) | Condition::Cpus(_) => Cause::Environment,
        Condition::Offline => Cause::Network,
        Condition::TestSeed(_) | Condition::SeededUptime => Cause::Randomness,
    }
}

pub async fn blame_condition(
    experiments: &mut Experiments<'_>,
    trial: &Trial,
    condition: &Condition,
) -> Result<Option<Finding>, Halt> {
    for control in controls(condition) {
        let label = match &control {
            Some(Condition::Clock { crossing: Some(_), .. }) => "moved as far with nothing ticking over".to_owned(),
            Some(control) => control.describe(),
            None => "without that".to_owned(),
        };
        let off = replacing(trial, control, condition.kind());
        if experiments.contrast(trial, &off).await?.is_some()
            && let Some(proof) =
                experiments.prove((trial, condition.describe()), (std::slice::from_ref(&off), label)).await?.proof()
        {
            let hinges_on_call = hinges_on_call(experiments, trial, condition).await.unwrap_or(false);
            let cause = match *condition {
                // Being late does no harm by itself, so whatever timer the test has only lets the other side look.
                Condition::Stall { at: StallPoint::Step(call, step), .. }
                    if hinges_on_call && call != Call::Site && step % 2 == 1 =>
                {
                    Cause::Race
                }
                _ => cause_of(condition, experiments.case.footprint(experiments.case.test)),
            };
            // The proof stands even if the time runs out while the edge is looked for.
            let edge = if condition.kind() == Kind::Preempt {
                find_edge(experiments, trial).await.unwrap_or(None)
            } else {
                None
            };
            // A condition of the whole machine is the same for every test in a trial.
            let is_machine = matches!(
                condition,
                Condition::Zone(_)
                    | Condition::Listing(_)
                    | Condition::Locale(_)
                    | Condition::Cpus(_)
                    | Condition::Clock { crossing: None, .. }
            );
            return Ok(Some(Finding {
                edge,
                hinges_on_call,
                control: is_machine.then_some(off),
                ..Finding::new(cause, trial.clone(), proof)
            }));
        }
    }
    if let Some(finding) = blame_jump(experiments, trial, condition).await? {
        return Ok(Some(finding));
    }
    if experiments.is_patient {
        experiments.rule_out(&format!("the {} condition: it fails about as often without it", condition.kind()));
    }
    Ok(None)
}

/// A clock that ticks over jumps a little. If that fails the test at any moment, it is measuring time.
async fn blame_jump(
    experiments: &mut Experiments<'_>,
    trial: &Trial,
    condition: &Condition,
) -> Result<Option<Finding>, Halt> {
    let Condition::Clock { at, crossing: crossing @ Some(_) } = *condition else { return Ok(None) };
    let at = plan::ordinary_moment(at, crossing);
    let [on, off] =
        [crossing, None].map(|crossing| replacing(trial, Some(Condition::Clock { at, crossing }), Kind::Clock));
    if experiments.contrast(&on, &off).await?.is_none() {
        return Ok(None);
    }
    let labels = ("with a short jump of the clock".to_owned(), "without that".to_owned());
    let proof = experiments.prove((&on, labels.0), (&[off], labels.1)).await?.proof();
    Ok(proof.map(|proof| Finding::new(Cause::Timing, on, proof)))
}

/// An edge at which a single nap is enough. It lies inside the window of the race.
async fn find_edge(experiments: &mut Experiments<'_>, trial: &Trial) -> Result<Option<u64>, Halt> {
    let mut edges = Vec::new();
    for _ in 0..6 {
        if edges.is_empty() && experiments.fails(trial).await? {
            let touches = experiments.last.iter().flat_map(|run| &run.touches).filter(|touch| touch.count == 1);
            edges.extend(touches.filter_map(|touch| {
                if let What::Nap { edge } = touch.what { Some((touch.thread == 0, edge)) } else { None }
            }));
        }
    }
    // The window of a race is more often in a spawned thread than in the test's own.
    edges.sort_by_key(|&(is_own_thread, _)| is_own_thread);
    for (_, edge) in edges.into_iter().take(MOST_EDGES) {
        let one_nap = replacing(trial, Some(Condition::Preempt(Preempt::At(edge))), Kind::Preempt);
        if experiments.fails(&one_nap).await? && experiments.sample(&one_nap, 5).await?.tally.failures >= 4 {
            return Ok(Some(edge));
        }
    }
    Ok(None)
}

/// Where company can shift a test's draws, it may do that and be no culprit.
pub async fn failing_under_another_seed(
    experiments: &mut Experiments<'_>,
    alone: &Trial,
    witness: &Witness,
) -> Result<Option<Trial>, Halt> {
    let case = experiments.case;
    let may_be_shifted = case.unit.has(Trait::SharedDraws)
        && alone.is_plain()
        && *witness.trial != *alone
        && !case.footprint(case.test).is_concurrent();
    for other in (0..if may_be_shifted { OTHER_SEEDS } else { 0 }).map(|nth| reseeded(alone, nth)) {
        if experiments.always_fails(&other).await? {
            return Ok(Some(other));
        }
    }
    Ok(None)
}

/// Linked naps go by a thread's number, which any company shifts.
pub async fn failing_under_other_naps(experiments: &mut Experiments<'_>, alone: &Trial) -> Result<Option<Trial>, Halt> {
    let case = experiments.case;
    let has_naps = matches!(alone.condition(Kind::Preempt), Some(Condition::Preempt(Preempt::Seeded(_))));
    if !(has_naps && case.unit.has(Trait::LinkedPauses)) || experiments.counted_threads == Some(0) {
        return Ok(None);
    }
    let best = strongest_naps(experiments, alone.clone()).await?;
    Ok((experiments.counts(&best).tally.failures > 0).then_some(best))
}

async fn blame_seed(experiments: &mut Experiments<'_>, trial: &Trial) -> Result<Option<Finding>, Halt> {
    let known = experiments.case.known[experiments.case.test]
        .pass
        .as_ref()
        .map(|pass| Trial { seed: pass.seed, ..trial.clone() });
    for other in known.into_iter().chain((0..3).map(|nth| reseeded(trial, nth))) {
        if experiments.sample(&other, 1).await?.tally.passes() > 0 {
            let labels = (format!("with seed {}", trial.seed), format!("with seed {}", other.seed));
            let proof = experiments.prove((trial, labels.0), (&[other], labels.1)).await?.proof();
            return Ok(proof.map(|proof| Finding::new(Cause::Randomness, trial.clone(), proof)));
        }
    }
    Ok(None)
}

/// It fails alone under any seed, so something in the trial where it passed is what it needs.
async fn blame_absence(experiments: &mut Experiments<'_>, alone: Trial) -> Result<Option<Finding>, Halt> {
    let (test, Some(pass)) = (experiments.case.test, experiments.case.known[experiments.case.test].pass.clone()) else {
        return Ok(None);
    };
    let end = pass.tests.iter().position(|&other| other == test).unwrap_or(0);
    // In a parallel run, a test that started just after it may still have been first.
    let beside = pass.tests.iter().skip(end + 1).take(pass.threads - 1);
    let tests = pass.tests[..end].iter().chain(beside).copied().chain([test]).collect();
    let helped = Trial { threads: 1, earlier: Vec::new(), ..pass.with_tests(tests) }.without(Kind::Pair);
    let passes = Judge { with_effect: 0.1, without: 0.9 };
    if !experiments.has_effect(&helped, passes).await? {
        experiments.rule_out("the tests that ran before it: it now fails after those that it once passed after");
        return Ok(None);
    }
    let helped = company::drop_spare_conditions(experiments, helped, passes).await?;
    let unaided = helped.with_tests(vec![test]);
    if experiments.has_effect(&unaided, passes).await? {
        // A witness that pins the failing value of this condition makes a better replay, so those go first.
        let Some(condition) = helped.conditions.first().filter(|_| experiments.is_patient) else { return Ok(None) };
        let cause = cause_of(condition, experiments.case.footprint(test));
        let proof = experiments
            .prove((&alone, "as this machine is".to_owned()), (&[unaided], condition.describe()))
            .await?
            .proof();
        return Ok(proof.map(|proof| Finding::new(cause, alone, proof)));
    }
    if wins_race_alone(experiments, &alone).await? {
        experiments.rule_out("missing set-up: it passes alone now and then");
        return Ok(None);
    }
    let (culprits, helped) = company::needed_before(experiments, &helped, passes).await?;
    let (alone, label) = (helped.with_tests(vec![test]), format!("after {}", experiments.names(&culprits)));
    let proof = experiments.prove((&alone, "alone".to_owned()), (&[helped], label)).await?.proof();
    // A test that passes alone now and then needs nobody.
    let proof = proof.filter(|proof| proof.on.tally.rate() >= 0.9);
    Ok(proof.map(|proof| Finding { culprits, ..Finding::new(Cause::NeedsSetup, alone, proof) }))
}

/// A busy machine can lose a race dozens of times in a row, and win it after any test that sleeps. One more busy core
/// changes those odds, and does nothing for a test that lacks its set-up.
async fn wins_race_alone(experiments: &mut Experiments<'_>, alone: &Trial) -> Result<bool, Halt> {
    let case = experiments.case;
    if !case.footprint(case.test).is_concurrent() || experiments.counted_threads == Some(0) {
        return Ok(false);
    }
    let tries = (TIME_TO_WIN.div_duration_f64(case.cost(alone)) as u32).clamp(5, MOST_TRIES_TO_WIN);
    let can_load = case.unit.abilities.conditions.contains(&Kind::Load);
    Ok(experiments.passes_within(alone, tries).await?
        || (can_load && experiments.passes_within(&alone.with_conditions(vec![Condition::Load]), tries / 4).await?))
}

/// Blames the network only if cutting it gives the very failure that was seen.
pub async fn try_offline(experiments: &mut Experiments<'_>, witness: &Witness) -> Result<Option<Finding>, Halt> {
    let case = experiments.case;
    let online = experiments.alone(witness);
    let offline = online.with_conditions(vec![Condition::Offline]);
    if !(case.may_go_offline && case.footprint(case.test).goes_online() && experiments.fails(&offline).await?) {
        return Ok(None);
    }
    blame_condition(experiments, &offline, &Condition::Offline).await
}

/// A generator such as fastrand seeds itself from the monotonic clock, so no seed repeats its draws until that is pinned.
pub async fn try_uptimes(experiments: &mut Experiments<'_>, witness: &Witness) -> Result<Option<Finding>, Halt> {
    let (case, footprint) = (experiments.case, experiments.case.footprint(experiments.case.test));
    let may_help = case.unit.has(Trait::UptimeSeeds) && footprint.timer_readings > 0 && witness.trial.is_plain();
    let seeds = runs_to_catch(case.rate.smoothed_rate() / 3.0, 0.02).min(MOST_UPTIMES);
    let pinned = experiments.alone(witness).with_conditions(vec![Condition::SeededUptime]);
    for nth in 0..if may_help && footprint.waits.is_empty() && !footprint.is_concurrent() { seeds } else { 0 } {
        let trial = reseeded(&pinned, nth.into());
        if experiments.always_fails(&trial).await? {
            return blame_seed(experiments, &trial).await;
        }
    }
    Ok(None)
}
