//! Verdicts, causes, bounds and budgets on simulated suites. `SIMULATED_SUITES` says on how many.

use super::*;
use crate::model::Condition;
use crate::plan::{Purpose, Task};
use crate::report::{Cause, Verdict};
use crate::stats::clean_bound;

const MILLI: Duration = Duration::from_millis(1);

fn suites() -> u64 {
    std::env::var("SIMULATED_SUITES").map_or(150, |count| count.parse().expect("a number of suites"))
}

fn options(seed: u64) -> HuntOptions {
    HuntOptions { runs: 50, seed, explains: true, ..HuntOptions::default() }
}

fn world(tests: usize, faults: impl IntoIterator<Item = (usize, Fault)>) -> World {
    World { tests, faults: faults.into_iter().collect(), time: MILLI, ..World::default() }
}

/// The cause that was proved, and the tests that it blames.
fn proved(entry: &Entry) -> Option<(Cause, Vec<usize>)> {
    let finding = entry.evidence.as_ref()?.finding.as_ref().filter(|finding| finding.proof.is_some())?;
    let mut culprits = finding.culprits.clone();
    culprits.sort_unstable();
    Some((finding.cause, culprits))
}

/// The first three tests have faults, or quirks that are none. Their culprits are among the rest.
fn random_world(luck: u64) -> World {
    let pick = |purpose, test: usize, count: usize| (chance(luck, purpose, test as u64) * count as f64) as usize;
    let (tests, forks) = (6 + pick("tests", 0, 20), luck.is_multiple_of(3));
    let faults = (0..3).flat_map(|test| {
        let (other, rate) = (3 + pick("other", test, tests - 4), 0.05 + 0.5 * chance(luck, "rate", test as u64));
        let polluted = Fault::Polluted(vec![other], None);
        let faults = match pick("fault", test, 14) {
            0 => vec![Fault::SkipsWithout(other)],
            1 => vec![Fault::Crowded],
            2 => vec![Fault::RealClock],
            3 => vec![Fault::Broken],
            4 => vec![polluted],
            5 => vec![polluted, Fault::Luck(0.1)],
            6 => vec![Fault::Polluted(vec![other], Some(other + 1))],
            7 => vec![Fault::NeedsSetUp(other)],
            8 => vec![Fault::Contends(other, 0.3 + rate)],
            9 => vec![Fault::Seed(rate)],
            10 if forks => vec![Fault::HashSeed(rate)],
            11 => vec![Fault::SkipsWithout(other), Fault::Luck(rate)],
            12 => vec![Fault::Zone],
            _ => vec![Fault::Luck(rate)],
        };
        faults.into_iter().map(move |fault| (test, fault))
    });
    World { forks, luck, ..world(tests, faults) }
}

#[test]
fn no_correct_test_is_called_flaky_and_an_innocent_one_is_rarely_blamed() {
    let (mut blaming, mut guilty, mut named) = (Vec::new(), 0, 0);
    for luck in 0..suites() {
        let world = random_world(luck);
        for (test, entry) in world.hunt(options(luck)).entries.iter().enumerate() {
            let is_quirk = |fault: &Fault| {
                matches!(fault, Fault::SkipsWithout(_) | Fault::Crowded | Fault::RealClock | Fault::Broken)
            };
            assert!(
                entry.verdict() != Verdict::Flaky || !world.faults_of(test).all(is_quirk),
                "suite {luck}, test {test}"
            );
            assert!(entry.verdict() != Verdict::Passed || entry.plain.failures == 0, "suite {luck}, test {test}");
            let culprit = world.faults_of(test).find_map(|fault| match fault {
                Fault::Polluted(all, _) => Some(all[0]),
                Fault::NeedsSetUp(other) | Fault::Contends(other, _) => Some(*other),
                _ => None,
            });
            let blamed = proved(entry).map(|(_, blamed)| blamed).unwrap_or_default();
            blaming.extend(blamed.iter().any(|&other| Some(other) != culprit).then_some(luck));
            guilty += u32::from(culprit.is_some() && entry.plain.failures > 0);
            named += u32::from(culprit.is_some_and(|culprit| blamed == [culprit]));
        }
    }
    println!("an innocent in {} of {} suites; {named} of {guilty} culprits named", blaming.len(), suites());
    assert!(
        blaming.len() as u64 * 100 <= suites() && guilty > 0 && named * 10 >= guilty * 9,
        "{blaming:?}, {named} of {guilty}"
    );
}

#[test]
fn a_bound_is_exceeded_at_most_one_time_in_twenty() {
    for (kind, forks) in [(Fault::Order as fn(f64) -> Fault, false), (Fault::Parallel, false), (Fault::HashSeed, true)]
    {
        // Each suite has flakes of all these rates. Those just above the bound are the hardest on it.
        let rates = [0.06, 0.07, 0.08, 0.09, 0.1, 0.12, 0.15, 0.2];
        let mut exceeded = rates.map(|_| 0_u32);
        for luck in 0..suites() {
            let world = World { forks, luck, ..world(10, rates.into_iter().map(kind).enumerate()) };
            let hunted = world.hunt(HuntOptions { is_plain: true, explains: false, ..options(luck) });
            for ((entry, rate), count) in hunted.entries.iter().zip(rates).zip(&mut exceeded) {
                *count += u32::from(entry.verdict() == Verdict::Passed && rate > clean_bound(entry.chances));
            }
        }
        println!("{:?}: exceeded {exceeded:?} times in {}", kind(0.0), suites());
        let most = 0.05 * suites() as f64 + 2.0 * (0.05 * suites() as f64).sqrt();
        assert!(exceeded.iter().all(|&count| f64::from(count) <= most), "{:?}: {exceeded:?}", kind(0.0));
    }
}

#[test]
fn each_kind_of_fault_gets_its_cause() {
    for (fault, cause, culprits) in [
        (Fault::Polluted(vec![7, 30], None), Cause::Polluted, vec![7, 30]),
        (Fault::Polluted(vec![20], Some(10)), Cause::Polluted, vec![20]),
        (Fault::NeedsSetUp(33), Cause::NeedsSetup, vec![33]),
        (Fault::Leftover, Cause::Leftover, vec![]),
        (Fault::Seed(0.3), Cause::Randomness, vec![]),
        (Fault::Zone, Cause::Timezone, vec![]),
    ] {
        assert_eq!(proved(&world(40, [(0, fault)]).hunt(options(1)).entries[0]), Some((cause, culprits)));
    }
    let contends = world(5, [(0, Fault::Contends(3, 0.7))]).hunt(options(1));
    assert_eq!(proved(&contends.entries[0]), Some((Cause::Contention, vec![3])));
    let unlucky = &world(30, [(0, Fault::Luck(0.3))]).hunt(options(1)).entries[0];
    assert_eq!((unlucky.verdict(), proved(unlucky)), (Verdict::Flaky, None));
}

#[test]
fn twenty_victims_cost_at_most_three_times_what_one_does() {
    for seed in 0..20 {
        let trials = |victims: usize| {
            let faults = (0..victims).map(|test| (test * 2, Fault::Polluted(vec![25], None)));
            let hunted = World { forks: seed % 2 == 0, ..world(60, faults) }.hunt(options(seed));
            (0..victims).for_each(|test| {
                assert_eq!(proved(&hunted.entries[test * 2]), Some((Cause::Polluted, vec![25])), "{seed}")
            });
            hunted.trials
        };
        let (one, twenty) = (trials(1), trials(20));
        println!("{one} trials for one victim, {twenty} for twenty");
        assert!(twenty <= 3 * one, "seed {seed}: {one}, {twenty}");
    }
}

#[test]
fn a_budget_of_thirty_plain_runs_explains_three_common_flakes_and_is_kept() {
    for seed in 0..suites().min(300) {
        let faults = [(0, Fault::Polluted(vec![25], None)), (40, Fault::NeedsSetUp(12)), (7, Fault::Seed(0.3))];
        let world = World { forks: seed % 2 == 0, time: 20 * MILLI, luck: seed, ..world(100, faults) };
        let budget = (START + world.time * 100) * 30;
        let hunted = world.hunt(HuntOptions { budget: Some(budget), ..options(seed) });
        let causes = [0, 40, 7].map(|test| proved(&hunted.entries[test]).map(|(cause, _)| cause));
        assert_eq!(causes, [Cause::Polluted, Cause::NeedsSetup, Cause::Randomness].map(Some), "seed {seed}");
        assert!(hunted.elapsed <= budget && hunted.first_finding < Some(budget / 4), "seed {seed}");
    }
}

#[test]
fn fail_fast_goes_on_after_a_failure_that_the_hunt_caused() {
    for seed in 0..20 {
        let world = World { luck: seed, ..world(5, [(0, Fault::RealClock), (1, Fault::Seed(0.04))]) };
        let hunted = world.hunt(HuntOptions { fail_fast: true, ..options(seed) });
        assert_eq!(hunted.entries[1].verdict(), Verdict::Flaky, "seed {seed}");
    }
}

#[test]
fn a_busy_machine_finds_what_a_quiet_one_does() {
    for seed in 0..suites().min(300) {
        let faults =
            [Fault::Polluted(vec![9], Some(5)), Fault::NeedsSetUp(6), Fault::Seed(0.02), Fault::Zone, Fault::Leftover];
        let quiet = World { luck: seed, ..world(12, faults.into_iter().enumerate()) };
        let found = |world: &World| {
            Vec::from_iter(world.hunt(options(seed)).entries.iter().map(|entry| (entry.verdict(), proved(entry))))
        };
        assert_eq!(found(&quiet), found(&World { is_busy: true, ..quiet }), "seed {seed}");
    }
}

#[test]
fn an_unfinished_search_confirms_only_the_same_failure_unprovoked_and_with_no_other_trial_running() {
    let (correct, broken) = (world(1, []), world(1, [(0, Fault::Broken)]));
    let verdict_after = |conditions: Vec<Condition>, message: &str, was_quiet: bool| {
        correct.with_hunt(&options(1), |hunt| {
            let (mut core, trial) = (Core::new(hunt), Trial::serial(0, vec![0], 1));
            let round = Task::new(trial.clone(), Purpose::Round { is_sample: true });
            for world in [&correct, &broken] {
                core.restore(&round, &[world.run(&hunt.units[0], &trial, 0, true)], false);
            }
            let experiment = Task::new(trial.with_conditions(conditions), Purpose::Experiment);
            let mut run = broken.run(&hunt.units[0], &experiment.trial, 0, !was_quiet);
            run.outcomes[0].failure.as_mut().unwrap().message = message.to_owned();
            core.restore(&experiment, &[run], was_quiet);
            core.ledger.entry((0, 0)).verdict()
        })
    };
    assert_eq!(verdict_after(Vec::new(), "boom", true), Verdict::Flaky);
    assert_eq!(verdict_after(Vec::new(), "boom", false), Verdict::Unconfirmed);
    assert_eq!(verdict_after(Vec::new(), "no such file", true), Verdict::Unconfirmed);
    assert_eq!(verdict_after(vec![Condition::Load], "boom", true), Verdict::Unconfirmed);
}
