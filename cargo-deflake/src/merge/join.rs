//! Joins the shards' reports into the one that a single machine would have written.

use std::collections::{HashMap, HashSet};

use super::roster::{Part, Roster};
use crate::report::{ConditionUse, Report, Stop, TestReport, Verdict};
use crate::stats::Tally;

pub fn join(roster: &Roster) -> Report {
    let reports = || roster.parts.iter().map(|part| &part.report);
    let Some(first) = reports().next() else { return Report::default() };
    let mut order = Vec::new();
    let mut sightings: HashMap<&str, Vec<(&Part, &TestReport)>> = HashMap::new();
    for (part, test) in roster.parts.iter().flat_map(|part| part.report.tests.iter().map(move |test| (part, test))) {
        let seen = sightings.entry(&test.id).or_default();
        order.extend(seen.is_empty().then_some(test.id.as_str()));
        seen.push((part, test));
    }
    let mut tests: Vec<_> = order.iter().map(|id| join_test(&sightings[id])).collect();
    for test in tests.iter_mut().filter(|test| test.verdict == Verdict::Passed) {
        if let Some(why) = roster.lost.first() {
            test.verdict = Verdict::NotRun;
            test.note = Some(format!("passed {} runs, but is not cleared: {why}", test.runs));
        }
    }
    let stopped = if roster.lost.is_empty() { reports().find_map(|report| report.stopped) } else { Some(Stop::Error) };
    Report {
        started: reports().map(|report| report.started).min().unwrap_or(first.started),
        seconds: reports().map(|report| report.seconds).fold(0.0, f64::max),
        dirty: reports().any(|report| report.dirty),
        stopped,
        shard: None,
        conditions: join_conditions(reports().flat_map(|report| &report.conditions)),
        notes: [&roster.lost[..], &roster.cut_short, &roster.remarks, &join_notes(&roster.parts)].concat(),
        tests,
        ..first.clone()
    }
}

/// Of notes that differ only in their numbers, the first stands for all.
fn join_notes(parts: &[Part]) -> Vec<String> {
    let mut seen = HashSet::new();
    let notes = parts.iter().flat_map(|part| part.report.notes.iter().map(move |note| (part, note)));
    let word = |(part, note): (&Part, &String)| match part.report.shard {
        Some(shard) if note.starts_with(char::is_numeric) || parts.iter().any(|it| !it.report.notes.contains(note)) => {
            format!("in shard {}, {note}", shard.part)
        }
        _ => note.clone(),
    };
    notes.filter(|(_, note)| seen.insert(note.replace(|c: char| c.is_numeric() || c == 's', ""))).map(word).collect()
}

fn join_test(seen: &[(&Part, &TestReport)]) -> TestReport {
    let tests = || seen.iter().map(|(_, test)| *test);
    let with = |verdict| seen.iter().find(|(_, test)| test.verdict == verdict).map(|(part, _)| *part);
    // The shard that got furthest with the failure speaks for it: its replay and its diagnosis belong together.
    let progress = |test: &&TestReport| {
        let diagnosis = test.diagnosis.as_ref();
        let sureness = diagnosis.map(|it| (it.proof.is_some(), (it.confidence * 1000.0) as u32));
        let has_fix = test.fix.as_ref().is_some_and(|fix| fix.held);
        (
            std::cmp::Reverse(test.verdict),
            !test.advisory,
            has_fix,
            sureness,
            test.replay.is_some(),
            test.failure.is_some(),
            test.margin_ms.map(std::cmp::Reverse),
        )
    };
    let mut joined = tests().rev().max_by_key(progress).cloned().unwrap_or_default();
    let passed_in = seen
        .iter()
        .find(|(_, test)| test.verdict != Verdict::Broken && test.runs > test.failures)
        .map(|(part, _)| *part);
    match (joined.verdict, with(Verdict::Broken), passed_in) {
        (Verdict::Broken, Some(broken), Some(passed)) => {
            let (broken, passed) = (broken.label(), passed.label());
            joined.verdict = Verdict::Flaky;
            let next = "run `explain` on it, and compare the machines";
            joined.note = Some(format!("failed every run in {broken} but passed in {passed}; {next}"));
        }
        // A shard with no runs of this test says nothing about it.
        (Verdict::NotRun, ..) => {
            joined = tests().find(|test| test.verdict == Verdict::Passed).cloned().unwrap_or(joined);
        }
        _ => {}
    }
    let sum = |tally: fn(&TestReport) -> Tally| tests().map(tally).fold(Tally::default(), saturating_sum);
    let runs: f64 = tests().map(|test| f64::from(test.runs)).sum();
    joined.seconds = tests().map(|test| test.seconds * f64::from(test.runs)).sum::<f64>() / runs.max(1.0);
    joined.chances = Some(tests().map(TestReport::chances).fold(0, u32::saturating_add));
    joined.set_tallies(sum(|test| test.plain), sum(|test| test.provoked));
    joined
}

/// Counts read from a file can be anything. These leave room for the sum of two tallies.
fn saturating_sum(a: Tally, b: Tally) -> Tally {
    let runs = a.runs.saturating_add(b.runs).min(u32::MAX / 2);
    Tally { runs, failures: a.failures.saturating_add(b.failures).min(runs) }
}

fn join_conditions<'a>(uses: impl Iterator<Item = &'a ConditionUse>) -> Vec<ConditionUse> {
    let mut joined: Vec<ConditionUse> = Vec::new();
    for used in uses {
        match joined.iter_mut().find(|known| known.name == used.name) {
            Some(known) => {
                if known.trials == 0 && used.trials > 0 {
                    known.note.clone_from(&used.note);
                }
                known.could_not_run |= used.could_not_run;
                known.trials = known.trials.saturating_add(used.trials);
            }
            None => joined.push(used.clone()),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::merge::roster;
    use crate::shard::{Shard, ShardRecord};
    use Verdict::*;

    fn shard(index: u32, verdicts: &[(Verdict, u32, u32)]) -> Part {
        let test = |(at, &(verdict, failures, runs)): (usize, &(Verdict, u32, u32))| {
            let replay = (failures > 0).then(|| format!("replay from {index}"));
            let mut test = TestReport { id: format!("t{at}"), verdict, replay, ..Default::default() };
            test.set_tallies(Tally { runs, failures }, Tally::default());
            test
        };
        let report = Report {
            shard: Some(ShardRecord { part: Shard { index, count: 2 }, suite: 0, needed: None }),
            tests: verdicts.iter().enumerate().map(test).collect(),
            ..Default::default()
        };
        Part { folder: format!("s{index}").into(), report }
    }

    fn merged(parts: Vec<Part>) -> Report {
        join(&roster::check(parts, Vec::new()).unwrap())
    }

    #[test]
    fn verdicts_are_those_of_all_the_runs_together() {
        let cases = [
            ((Passed, 0, 5), (Flaky, 2, 5), (Flaky, 2, 10)),
            ((Broken, 5, 5), (Broken, 5, 5), (Broken, 10, 10)),
            ((Broken, 5, 5), (Flaky, 4, 5), (Flaky, 9, 10)),
            ((Broken, 5, 5), (Passed, 0, 5), (Flaky, 5, 10)),
            ((Unconfirmed, 1, 5), (Passed, 0, 5), (Unconfirmed, 1, 10)),
            ((NotRun, 0, 0), (Passed, 0, 5), (Passed, 0, 5)),
            ((NotRun, 0, 0), (NotRun, 0, 0), (NotRun, 0, 0)),
            ((Skipped, 0, 0), (Skipped, 0, 0), (Skipped, 0, 0)),
        ];
        let report = merged(vec![shard(1, &cases.map(|case| case.0)), shard(2, &cases.map(|case| case.1))]);
        let joined: Vec<_> = report.tests.iter().map(|test| (test.verdict, test.failures, test.runs)).collect();
        assert_eq!(joined, cases.map(|case| case.2));
        assert_eq!(report.tests[0].replay.as_deref(), Some("replay from 2"));
        assert!(report.tests[3].note.as_ref().unwrap().contains("compare the machines"));
    }

    #[test]
    fn a_repeat_does_not_stand_in_for_a_missing_shard() {
        let tests = [(Passed, 0, 5), (Flaky, 1, 5)];
        let report = merged(vec![shard(1, &tests), shard(1, &tests)]);
        assert_eq!(
            report.tests.iter().map(|test| (test.verdict, test.runs)).collect::<Vec<_>>(),
            [(NotRun, 5), (Flaky, 5)]
        );
        assert_eq!(report.notes, ["shard 2/2 is missing", "shard 1/2 (s1) is repeated in s1, which is left out"]);
    }

    #[test]
    fn a_finished_second_try_replaces_an_interrupted_shard() {
        let mut interrupted = shard(2, &[(Passed, 0, 1)]);
        interrupted.report.stopped = Some(Stop::Interrupted);
        let report = merged(vec![interrupted, shard(1, &[(Passed, 0, 5)]), shard(2, &[(Passed, 0, 5)])]);
        assert_eq!((report.stopped, report.tests[0].verdict, report.tests[0].runs), (None, Passed, 10));
    }
}
