//! One search against a rule. `hunt::simulation` tests whole hunts.

use super::*;
use crate::exec::Run;
use crate::model::condition::Preempt;
use crate::model::{Abilities, Language, Outcome, Status, Test, Trait, seed};

const VICTIM: usize = 0;

/// Whether the victim fails in a trial. The second argument is a fresh random number from 0 to 1.
type Rule<'a> = &'a dyn Fn(&Trial, f64) -> bool;

fn ran_before(trial: &Trial, other: usize) -> bool {
    trial.tests.iter().take_while(|&&test| test != VICTIM).any(|&test| test == other)
}

/// The other tests in order, then the victim.
fn whole(count: usize) -> Trial {
    Trial::serial(0, (1..count).chain([VICTIM]).collect(), 1)
}

fn witness(trial: Trial, message: &str) -> Witness {
    let (order, is_plain) = (Arc::new(trial.tests.clone()), trial.is_plain());
    let failure = Failure::from_output(Status::Failed, message.to_owned());
    Witness { order, trial: Arc::new(trial), beside: Vec::new(), failure, is_plain, was_quiet: true, is_tried: false }
}

/// A patient attempt that is halted after `most` trials, and how many it took.
fn attempt_within(most: u64, failing: Trial, passing: Trial, luck: u64, rule: Rule) -> (Attempt, u64) {
    attempt_from(vec![witness(failing, "boom")], most, passing, luck, rule)
}

/// Each failure by the rule is like the first witness's.
fn attempt_from(witnesses: Vec<Witness>, most: u64, passing: Trial, luck: u64, rule: Rule) -> (Attempt, u64) {
    attempt_with(Default::default(), witnesses, most, passing, luck, rule)
}

fn attempt_with(
    (abilities, footprint): (Abilities, Footprint),
    witnesses: Vec<Witness>,
    most: u64,
    passing: Trial,
    luck: u64,
    rule: Rule,
) -> (Attempt, u64) {
    let count = witnesses[0].trial.tests.len().max(passing.tests.len());
    let tests = (0..count).map(|n| Test::new("", &n.to_string())).collect();
    let unit = Unit { id: String::new(), language: Language::Other, tests, abilities };
    let failure = witnesses[0].failure.clone();
    let known = Known { pass: Some(Arc::new(passing)), footprint: Arc::new(footprint), ..Known::default() };
    let case = Case {
        unit: &unit,
        test: VICTIM,
        witnesses,
        rate: Tally { runs: 11, failures: 1 },
        passes: 10,
        known: Arc::new(vec![known; unit.tests.len()]),
        logged: None,
        confirmed: None,
        may_go_offline: false,
        awaits_schedules: false,
        is_whole_unit: true,
        explains: true,
        is_patient: true,
        allowance: Duration::from_secs(60),
        salt: luck,
    };
    let (mut search, mut answer) = (Search::new(|lab| async move { attempt(&lab, &case).await }), None);
    for trials in 0.. {
        let trial = match search.resume(answer) {
            Step::Asks(task) => task.trial,
            Step::Ends(attempt) => return (attempt, trials),
        };
        let fails = rule(&trial, (seed::hash::mix(luck, trials) >> 11) as f64 / (1_u64 << 53) as f64);
        let (status, failure) =
            if fails { (Status::Failed, Some(Box::new(failure.clone()))) } else { (Status::Passed, None) };
        let outcomes = vec![Outcome { test: VICTIM, status, duration: Duration::ZERO, failure }];
        answer = Some(if trials < most { Ok(vec![Run { outcomes, ..Run::empty(trial) }]) } else { Err(Halt) });
    }
    unreachable!("a search ends")
}

fn diagnose(failing: Trial, passing: Trial, luck: u64, rule: Rule) -> Option<Finding> {
    attempt_within(u64::MAX, failing, passing, luck, rule).0.evidence?.finding
}

fn check(failing: Trial, rule: Rule, cause: Cause, culprits: &[usize]) {
    let finding = diagnose(failing, whole(1), 1, rule).unwrap();
    assert_eq!((finding.cause, finding.culprits.as_slice(), finding.proof.is_some()), (cause, culprits, true));
}

#[test]
fn one_polluter_takes_trials_that_grow_with_the_logarithm() {
    let cost = |count: usize| {
        let (attempt, trials) = attempt_within(u64::MAX, whole(count), whole(1), 1, &|trial, _| ran_before(trial, 1));
        assert_eq!(attempt.evidence.unwrap().finding.unwrap().culprits, [1]);
        trials
    };
    let (small, medium, large) = (cost(20), cost(200), cost(2000));
    assert!(large - medium <= medium - small + 4 && large < 100, "{small} {medium} {large}");
}

#[test]
fn company_that_only_makes_a_failure_rarer_is_no_set_up() {
    let rule = |trial: &Trial, chance: f64| chance < if ran_before(trial, 3) { 0.05 } else { 0.6 };
    let findings = (0..200).filter_map(|luck| diagnose(whole(1), whole(5), luck, &rule));
    assert!(findings.filter(|finding| finding.cause == Cause::NeedsSetup).count() <= 4);
}

#[test]
fn a_race_that_a_busy_machine_keeps_losing_is_no_set_up() {
    let blamed = |rule: Rule| {
        let is_blamed = |luck: &u64| {
            let unseen = (Abilities { conditions: vec![Kind::Load], ..Abilities::default() }, Footprint::unknown());
            let (attempt, _) = attempt_with(unseen, vec![witness(whole(1), "boom")], u64::MAX, whole(5), *luck, rule);
            attempt.evidence.and_then(|it| it.finding).is_some_and(|it| it.culprits == [3])
        };
        (0..100).filter(is_blamed).count()
    };
    let race = |trial: &Trial, chance| !ran_before(trial, 3) && chance < if trial.is_plain() { 0.99 } else { 0.5 };
    assert_eq!([blamed(&race), blamed(&|trial, _| !ran_before(trial, 3))], [0, 100]);
}

#[test]
fn a_condition_that_makes_no_difference_is_not_the_cause() {
    let zoned = whole(30).with_conditions(vec!["zone=Asia/Tokyo".parse().unwrap()]);
    check(zoned.clone(), &|trial, _| ran_before(trial, 9), Cause::Polluted, &[9]);
    check(zoned.clone(), &|trial, _| trial.conditions == zoned.conditions, Cause::Timezone, &[]);
}

#[test]
fn a_failure_that_nothing_explains_has_no_proof_and_says_what_was_ruled_out() {
    let finding = diagnose(whole(30), whole(1), 1, &|_, chance| chance < 0.3).unwrap();
    assert!(finding.proof.is_none() && finding.culprits.is_empty() && !finding.ruled_out.is_empty(), "{finding:?}");
}

#[test]
fn a_failure_at_any_jump_of_the_clock_is_dismissed_and_one_at_midnight_is_the_clock() {
    let midnight = "2028-02-29T00:00:00Z".parse().unwrap();
    let crossing = whole(1).with_conditions(vec![Condition::Clock { at: midnight, crossing: Some(1) }]);
    let jumps = |trial: &Trial, _| matches!(trial.conditions[..], [Condition::Clock { crossing: Some(_), .. }]);
    assert_eq!(attempt_within(u64::MAX, crossing.clone(), whole(1), 1, &jumps).0.dismissed, [Kind::Clock]);
    check(crossing.clone(), &|trial, _| *trial == crossing, Cause::Clock, &[]);
}

#[test]
fn a_search_that_is_halted_at_any_point_proves_nothing_false() {
    for most in 0..60 {
        let (attempt, _) = attempt_within(most, whole(30), whole(1), 1, &|trial, _| ran_before(trial, 9));
        let finding = attempt.evidence.and_then(|evidence| evidence.finding).filter(|finding| finding.proof.is_some());
        assert!(finding.is_none_or(|finding| finding.culprits == [9]), "{most}");
    }
}

#[test]
fn a_test_that_cannot_stand_the_tool_is_not_flaky() {
    for condition in ["clock=2028-02-29T12:00:00Z".parse().unwrap(), Condition::Preempt(Preempt::Seeded(1))] {
        let (dismissed, failing) = (vec![condition.kind()], whole(1).with_conditions(vec![condition]));
        let attempt = |rule: Rule| attempt_within(u64::MAX, failing.clone(), whole(1), 1, rule).0;
        let always = attempt(&|trial, _| !trial.is_plain());
        assert_eq!((always.evidence.is_some(), always.dismissed), (false, dismissed));
        assert!(attempt(&|trial, _| *trial == failing).evidence.is_some());
    }
}

#[test]
fn without_the_probe_only_a_control_that_keeps_failing_rules_out_naps() {
    let napping = whole(1).with_conditions(vec![Condition::Preempt(Preempt::Seeded(1))]);
    let dismissals = |in_control: f64| {
        let rule = |trial: &Trial, chance| *trial == napping || (!trial.is_plain() && chance < in_control);
        let is_dismissed = |luck: &u64| {
            let linked = Abilities { traits: &[Trait::LinkedPauses], ..Abilities::default() };
            let witnesses = vec![witness(napping.clone(), "boom")];
            !attempt_with((linked, Footprint::default()), witnesses, u64::MAX, whole(1), *luck, &rule)
                .0
                .dismissed
                .is_empty()
        };
        (0..100).filter(is_dismissed).count()
    };
    let [rare, common, usual] = [0.1, 0.3, 0.9].map(dismissals);
    assert!(rare <= 12 && common >= 45 && usual >= 97, "{rare} {common} {usual}");
}

#[test]
fn a_rare_parallel_failure_is_explained_by_moving_a_pause_that_gave_another() {
    let paused = |step: &str| {
        Trial { threads: 2, ..whole(2) }.with_conditions(vec![format!("pair={step}:100ms:path:./out").parse().unwrap()])
    };
    let witnesses = vec![witness(Trial { threads: 2, ..whole(5) }, "empty"), witness(paused("2"), "missing")];
    let rule =
        |trial: &Trial, _| trial.threads == 2 && trial.tests.len() == 2 && trial.conditions == paused("3+1").conditions;
    let evidence = attempt_from(witnesses, u64::MAX, whole(1), 1, &rule).0.evidence.unwrap();
    assert_eq!((evidence.failure.message.as_str(), evidence.finding.unwrap().cause), ("empty", Cause::Contention));
}
