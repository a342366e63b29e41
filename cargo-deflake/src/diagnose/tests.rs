//! The search against simulated suites.

use super::confirm::Confirmation;
use super::*;
use crate::model::condition::Preempt;
use crate::model::{Abilities, Language, Status, Test, seed};

const VICTIM: usize = 0;

/// Whether the victim fails in a trial. The second argument is a fresh random number from 0 to 1.
type Rule<'a> = &'a dyn Fn(&Trial, f64) -> bool;

struct Simulation<'a> {
    rule: Rule<'a>,
    luck: u64,
    runs: u64,
}

impl Lab for Simulation<'_> {
    fn run(&mut self, trial: &Trial) -> Result<Sighting, Halt> {
        self.runs += 1;
        let fails = (self.rule)(trial, (seed::hash::mix(self.luck, self.runs) >> 11) as f64 / (1_u64 << 53) as f64);
        if self.runs > 3000 { Err(Halt) } else { Ok(Sighting { failure: fails.then(failure), ..Sighting::default() }) }
    }
}

fn failure() -> Failure {
    Failure::from_output(Status::Failed, "boom".to_owned())
}

fn ran_before(trial: &Trial, other: usize) -> Option<usize> {
    trial.tests.iter().take_while(|&&test| test != VICTIM).position(|&test| test == other)
}

/// The other tests in order, then the victim.
fn whole(count: usize) -> Trial {
    Trial::serial(0, (1..count).chain([VICTIM]).collect(), 1)
}

fn with_case<T>(failing: Trial, passing: Trial, was_quiet: bool, work: impl FnOnce(&Case) -> T) -> T {
    let tests = (0..failing.tests.len().max(passing.tests.len()) + 1).map(|n| Test::new("", &n.to_string())).collect();
    let unit = Unit { id: String::new(), language: Language::Rust, tests, abilities: Abilities::default() };
    let beside = failing.tests.iter().copied().filter(|&test| failing.threads > 1 && test != VICTIM).collect();
    let witness = Witness {
        order: Arc::new(failing.tests.clone()),
        trial: Arc::new(failing),
        beside,
        failure: failure(),
        was_quiet,
    };
    let pure = Footprint::default();
    work(&Case {
        unit: &unit,
        test: VICTIM,
        witnesses: vec![witness],
        pass: Some(Arc::new(passing)),
        passes: 10,
        footprints: vec![&pure; unit.tests.len()],
        pass_of: &|_| None,
        may_go_offline: false,
        proof_runs: 10,
    })
}

fn diagnose(failing: Trial, passing: Trial, luck: u64, rule: Rule) -> (Finding, u64) {
    let mut lab = Simulation { rule, luck, runs: 0 };
    (with_case(failing, passing, true, |case| investigate(&mut lab, case)), lab.runs)
}

fn check(failing: Trial, passing: Trial, rule: Rule, cause: Cause, culprits: &[usize]) {
    let (finding, _) = diagnose(failing, passing, 1, rule);
    assert_eq!((finding.cause, finding.culprits.as_slice(), finding.proof.is_some()), (cause, culprits, true));
}

#[test]
fn one_polluter_takes_trials_that_grow_with_the_logarithm() {
    let cost = |count: usize| {
        let (finding, runs) = diagnose(whole(count), whole(1), 1, &|trial, _| ran_before(trial, 1).is_some());
        assert_eq!(finding.culprits, [1]);
        runs
    };
    let (small, medium, large) = (cost(20), cost(200), cost(2000));
    assert!(large - medium <= medium - small + 4 && large < 90, "{small} {medium} {large}");
}

#[test]
fn a_victim_that_also_fails_by_itself_rarely_gets_an_innocent_blamed() {
    let (mut innocent, mut right) = (0, 0);
    for luck in 0..1000 {
        let polluter = 1 + (seed::hash::mix(luck, 0) % 1999) as usize;
        // In every other try the witness is one of the victim's own failures, with no polluter in it.
        let mut failing = whole(2000);
        failing.tests.retain(|&test| luck % 2 == 0 || test != polluter);
        let rule = |trial: &Trial, chance: f64| chance < 0.1 || ran_before(trial, polluter).is_some();
        let (finding, _) = diagnose(failing, whole(1), luck, &rule);
        innocent += u32::from(finding.culprits.iter().any(|&culprit| culprit != polluter));
        right += u32::from(finding.culprits == [polluter]);
    }
    assert!(innocent < 10 && right > 450, "{innocent} innocent, {right} right");
}

#[test]
fn two_polluters_that_are_needed_together_are_both_named() {
    let rule = |trial: &Trial, _| ran_before(trial, 7).and(ran_before(trial, 80)).is_some();
    check(whole(100), whole(1), &rule, Cause::Polluted, &[7, 80]);
}

#[test]
fn a_cleaner_does_not_hide_the_polluter() {
    check(whole(100), whole(1), &|trial, _| ran_before(trial, 60) > ran_before(trial, 40), Cause::Polluted, &[60]);
}

#[test]
fn a_victim_that_needs_set_up_names_who_does_it() {
    check(whole(1), whole(100), &|trial, _| ran_before(trial, 33).is_none(), Cause::NeedsSetup, &[33]);
}

#[test]
fn company_that_only_makes_a_failure_rarer_is_no_set_up() {
    let rule = |trial: &Trial, chance: f64| chance < if ran_before(trial, 3).is_some() { 0.05 } else { 0.6 };
    let causes = (0..200).map(|luck| diagnose(whole(1), whole(5), luck, &rule).0.cause);
    assert!(causes.filter(|&cause| cause == Cause::NeedsSetup).count() <= 4);
}

#[test]
fn a_partner_that_must_run_at_the_same_time_is_contention() {
    let rule = |trial: &Trial, chance: f64| trial.threads > 1 && trial.tests.contains(&3) && chance < 0.7;
    check(Trial { threads: 5, ..whole(5) }, whole(1), &rule, Cause::Contention, &[3]);
}

#[test]
fn a_second_run_that_fails_is_a_leftover() {
    let twice = Trial { earlier: whole(50).tests, ..whole(50) };
    check(twice, whole(1), &|trial, _| trial.earlier.contains(&VICTIM), Cause::Leftover, &[]);
}

#[test]
fn a_bad_seed_is_not_blamed_on_the_order() {
    check(whole(100), Trial { seed: 2, ..whole(1) }, &|trial, _| trial.seed % 2 == 1, Cause::Randomness, &[]);
}

#[test]
fn a_condition_that_makes_no_difference_is_not_the_cause() {
    let zoned = whole(30).with_conditions(vec!["zone=Asia/Tokyo".parse().unwrap()]);
    check(zoned.clone(), whole(1), &|trial, _| ran_before(trial, 9).is_some(), Cause::Polluted, &[9]);
    check(zoned.clone(), whole(1), &|trial, _| trial.conditions == zoned.conditions, Cause::Timezone, &[]);
}

#[test]
fn a_failure_that_nothing_explains_has_no_proof_and_says_what_was_ruled_out() {
    let (finding, _) = diagnose(whole(30), whole(1), 1, &|_, chance| chance < 0.3);
    assert!(finding.proof.is_none() && finding.culprits.is_empty() && !finding.ruled_out.is_empty(), "{finding:?}");
}

#[test]
fn a_failure_at_any_jump_of_the_clock_is_timing_and_one_at_midnight_is_the_clock() {
    let midnight = "2028-02-29T00:00:00Z".parse().unwrap();
    let crossing = whole(1).with_conditions(vec![Condition::Clock { at: midnight, crossing: Some(1) }]);
    let jumps = |trial: &Trial, _| matches!(trial.conditions[..], [Condition::Clock { crossing: Some(_), .. }]);
    check(crossing.clone(), whole(1), &jumps, Cause::Timing, &[]);
    check(crossing.clone(), whole(1), &|trial, _| *trial == crossing, Cause::Clock, &[]);
}

#[test]
fn with_no_time_for_a_proof_the_provocation_is_the_guess() {
    let stalled = whole(1).with_conditions(vec!["stall=wait:0:50ms".parse().unwrap()]);
    let mut lab = Simulation { rule: &|trial, _| !trial.is_plain(), luck: 1, runs: 2998 };
    let finding = with_case(stalled, whole(1), true, |case| investigate(&mut lab, case));
    assert_eq!((finding.cause, finding.proof.is_some()), (Cause::Timing, false));
    assert!(guess::summary(&finding).contains("the time ran out before a proof"));
}

fn confirmation(failing: Trial, was_quiet: bool, rule: Rule) -> Confirmation {
    with_case(failing, whole(1), was_quiet, |case| confirm(&mut Simulation { rule, luck: 1, runs: 0 }, case))
}

#[test]
fn a_failure_seen_only_beside_other_trials_is_not_confirmed() {
    assert!(!confirmation(whole(3), false, &|_, _| false).is_confirmed);
    assert!(confirmation(whole(3), false, &|_, chance| chance < 0.5).is_confirmed);
}

#[test]
fn a_test_that_cannot_stand_the_tool_is_not_flaky() {
    for condition in ["clock=2028-02-29T12:00:00Z".parse().unwrap(), Condition::Preempt(Preempt::Seeded(1))] {
        let (dismissed, failing) = (vec![condition.kind()], whole(1).with_conditions(vec![condition]));
        assert_eq!(
            confirmation(failing.clone(), true, &|trial, _| !trial.is_plain()),
            Confirmation { is_confirmed: false, dismissed }
        );
        assert!(confirmation(failing.clone(), true, &|trial, _| *trial == failing).is_confirmed);
    }
}
