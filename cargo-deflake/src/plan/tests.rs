use std::collections::BTreeSet;

use clap::ValueEnum;

use super::*;
use crate::model::footprint::{Kept, Usage, Wait};
use crate::model::{Abilities, Language, Resource, Test};

const MAX_STALL: Duration = Duration::from_millis(150);

fn aimed_at(footprints: &[Footprint], now: &str) -> Vec<Trial> {
    let tests = (0..footprints.len()).map(|n| Test::new("shop::lib", &format!("m{n}::t"))).collect();
    let unit = Unit { id: "shop::lib".to_owned(), language: Language::Rust, tests, abilities: Abilities::default() };
    let subject = |(test, footprint)| Subject {
        races: Races::NotScheduled,
        test,
        footprint,
        duration: Duration::ZERO,
        // The others are for runners that start slowly or repeat tests, whatever a test touches.
        allowed: Kind::value_variants()
            .iter()
            .copied()
            .filter(|kind| !matches!(kind, Kind::Repeat | Kind::HashSeed | Kind::RaceDetector | Kind::SharedProcess))
            .collect(),
    };
    let subjects = footprints.iter().enumerate().map(subject).collect();
    let now = now.parse().unwrap();
    let survey = Survey {
        index: 0,
        unit: &unit,
        subjects,
        may_share_memory: false,
        shared_numbered: &HashSet::from(["./run-7".to_owned()]),
        runs: 50,
        seed: 1,
        now,
        max_stall: MAX_STALL,
        depth: 1,
        is_hurried: false,
    };
    aim(&survey).into_iter().map(|aimed| aimed.trial).collect()
}

fn using(resource: &str, written: bool) -> Footprint {
    let resource: Resource = resource.parse().unwrap();
    Footprint { resources: [(resource, Usage { written, listed: false, calls: 2 })].into(), ..Footprint::default() }
}

const NOW: &str = "2026-06-15T10:00:00Z";

#[test]
fn pure_tests_cost_nothing_extra() {
    assert_eq!(aimed_at(&[Footprint::default(), Footprint::default()], NOW), []);
}

#[test]
fn no_day_of_the_year_puts_a_test_into_one_trial_twice() {
    let footprint = Footprint { clock_readings: 3, zone: true, ..Footprint::default() };
    for day in jiff::civil::date(2026, 1, 1).series(jiff::Span::new().days(1)).take(365) {
        for trial in aimed_at(&[footprint.clone(), footprint.clone()], &format!("{day}T10:00:00Z")) {
            assert_eq!(BTreeSet::from_iter(&trial.tests).len(), trial.tests.len(), "{day}: {trial:?}");
        }
    }
}

#[test]
fn only_tests_that_conflict_are_paired() {
    let footprints = [using("env:A", true), using("env:A", false), using("env:AB", false), using("env:AB", false)];
    let trials = aimed_at(&footprints, NOW);
    assert!(!trials.is_empty() && trials.iter().all(|trial| trial.tests.iter().all(|&test| test < 2)));
}

fn pairs(footprints: &[Footprint]) -> Vec<Trial> {
    aimed_at(footprints, NOW).into_iter().filter(|trial| trial.condition(Kind::Pair).is_some()).collect()
}

#[test]
fn removing_a_folder_conflicts_with_what_is_in_it_but_two_files_do_not() {
    assert!(!pairs(&[using("path:./out", true), using("path:./out/a", false)]).is_empty());
    assert_eq!(pairs(&[using("path:./out/a", true), using("path:./out/b", true)]), []);
}

#[test]
fn a_numbered_folder_is_shared_only_if_two_tests_used_it_in_one_run() {
    assert_eq!(pairs(&[using("path:./run-8/a", true), using("path:./run-8/a", true)]), []);
    assert_eq!(pairs(&[using("path:$TMP/t$PID", true), using("path:$TMP/t$PID", true)]), []);
    assert!(!pairs(&[using("path:./run-7/a", true), using("path:./run-7/a", true)]).is_empty());
}

#[test]
fn a_descriptor_is_kept_only_by_a_neighbour_that_spawns() {
    let mut holder = Footprint::default();
    holder.descriptors.releases.insert((Kept::Lock, 1));
    let spawner = Footprint { children: ["sh".to_owned()].into(), ..Footprint::default() };
    assert_eq!(pairs(&[holder.clone(), Footprint::default()]), []);
    let [trial] = &pairs(&[spawner, Footprint::default(), holder])[..] else { panic!("one pair") };
    assert_eq!((&trial.tests, trial.conditions[0].to_string().as_str()), (&vec![2, 0], "pair=2:150ms:fork"));
}

proptest::proptest! {
    #![proptest_config(seed::property_config())]
    #[test]
    fn no_stall_exceeds_the_limit(milliseconds in proptest::collection::vec(1..2000_u64, 1..6)) {
        let waits = milliseconds.iter().map(|&ms| Wait { length: Duration::from_millis(ms), is_sleep: true }).collect();
        let footprint = Footprint { threads: 2, waits, wait_calls: 3, timer_readings: 4, ..Footprint::default() };
        let lengths: Vec<_> = aimed_at(&[footprint], NOW).into_iter().flat_map(|trial| trial.conditions).filter_map(|condition| {
            if let Condition::Stall { length, .. } = condition { Some(length) } else { None }
        }).collect();
        assert!(!lengths.is_empty() && lengths.iter().all(|&length| length <= MAX_STALL));
    }

    #[test]
    fn a_control_is_never_nearer_than_the_moment_that_it_checks(second in 1_700_000_000..2_000_000_000_i64) {
        let now = Timestamp::from_second(second).unwrap();
        let footprint = Footprint { clock_readings: 2, zone: true, ..Footprint::default() };
        for condition in aimed_at(&[footprint], &now.to_string()).into_iter().flat_map(|trial| trial.conditions) {
            if let Condition::Clock { at, crossing } = condition {
                assert!(at.as_second() > second - 30 && ordinary_moment(at, crossing) > at, "{condition}");
            }
        }
    }

    #[test]
    fn the_rows_put_every_test_directly_after_every_other(count in 2..24_usize) {
        let rows: Vec<Vec<usize>> = (0..count.next_multiple_of(2)).map(|row| orders::williams_row(count, row).collect()).collect();
        let pairs: BTreeSet<_> = rows.iter().flat_map(|row| row.windows(2)).collect();
        assert_eq!(pairs.len(), count * (count - 1));
    }
}
