//! Drives the core with made-up tests and a made-up clock.

mod tests;

use std::time::Duration;

use super::HuntOptions;
use super::core::{Core, Entry, Event, Hunt, News, Work};
use crate::exec::{Run, Step};
use crate::model::{Abilities, Failure, Kind, Language, Outcome, Status, Test, Trial, Unit, seed};
use crate::probe::{Touch, What};
use crate::settings::Settings;
use crate::shard::Shard;

const START: Duration = Duration::from_millis(5);

/// What makes a test fail. A number from 0 to 1 is how often it then does.
#[derive(Clone, Debug)]
enum Fault {
    /// It is correct, and skips itself unless that test has run.
    SkipsWithout(usize),
    /// It is correct, and fails only if the hunt runs another trial beside it.
    Crowded,
    /// It is correct, and fails under any moved clock.
    RealClock,
    Broken,
    /// All of these have run, and the second has not since.
    Polluted(Vec<usize>, Option<usize>),
    NeedsSetUp(usize),
    Contends(usize, f64),
    Leftover,
    Zone,
    Seed(f64),
    HashSeed(f64),
    Order(f64),
    Parallel(f64),
    Luck(f64),
}

#[derive(Clone, Default)]
struct World {
    tests: usize,
    faults: Vec<(usize, Fault)>,
    /// What each test takes.
    time: Duration,
    /// It has a hash seed and forks, as pytest does, in place of threads.
    forks: bool,
    /// Each trial takes up to five times as long.
    is_busy: bool,
    luck: u64,
}

struct Hunted {
    entries: Vec<Entry>,
    trials: u64,
    elapsed: Duration,
    first_finding: Option<Duration>,
}

fn chance(luck: u64, purpose: &str, subject: u64) -> f64 {
    (seed::hash::mix(seed::hash::mix(luck, seed::of_name(purpose)), subject) >> 11) as f64 / (1_u64 << 53) as f64
}

impl World {
    fn unit(&self) -> Unit {
        let own = if self.forks { Kind::HashSeed } else { Kind::Parallel };
        let abilities = Abilities {
            probed: true,
            parallel: !self.forks,
            conditions: vec![Kind::Order, Kind::Leftover, Kind::Entropy, Kind::Zone, Kind::Clock, own],
            start: START,
            fork: self.forks.then_some(START),
            ..Abilities::default()
        };
        let tests = (0..self.tests).map(|test| Test::new("shop", &format!("t{test}"))).collect();
        Unit { id: "shop".to_owned(), language: Language::Other, tests, abilities }
    }

    fn faults_of(&self, test: usize) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(move |(owner, _)| *owner == test).map(|(_, fault)| fault)
    }

    /// Tests start in batches of `threads`. `nth` numbers the trial in its hunt.
    fn run(&self, unit: &Unit, trial: &Trial, nth: u64, is_crowded: bool) -> Run {
        let mut run = Run::empty(trial.clone());
        let slowdown = if self.is_busy { 1.0 + 4.0 * chance(self.luck, "busy", nth) } else { 1.0 };
        for (batch, beside) in trial.tests.chunks(trial.threads).enumerate() {
            run.timeline.extend(
                beside.iter().map(|&test| Step::Started(test)).chain(beside.iter().map(|&test| Step::Finished(test))),
            );
            let ran = |other: usize| trial.tests[..batch * trial.threads].iter().rposition(|&test| test == other);
            for &test in beside {
                let draw = |purpose, subject| chance(self.luck ^ unit.tests[test].key, purpose, subject);
                let fails = |fault: &Fault| match *fault {
                    Fault::SkipsWithout(_) => false,
                    Fault::Crowded => is_crowded,
                    Fault::RealClock => trial.condition(Kind::Clock).is_some(),
                    Fault::Broken => true,
                    Fault::Polluted(ref all, cleaner) => all.iter().all(|&other| ran(other) > cleaner.and_then(ran)),
                    Fault::NeedsSetUp(other) => ran(other).is_none(),
                    Fault::Contends(other, rate) => beside.contains(&other) && draw("luck", nth) < rate,
                    Fault::Leftover => trial.earlier.contains(&test),
                    Fault::Zone => trial.condition(Kind::Zone).is_some(),
                    Fault::Seed(rate) => draw("seed", trial.seed) < rate,
                    Fault::HashSeed(rate) => draw("hash", seed::of_start(trial.seed)) < rate,
                    Fault::Order(rate) => {
                        draw("order", trial.tests.iter().fold(0, |all, &test| seed::hash::mix(all, test as u64))) < rate
                    }
                    Fault::Parallel(rate) => trial.threads > 1 && draw("luck", nth) < rate,
                    Fault::Luck(rate) => draw("luck", nth) < rate,
                };
                let skips = |fault: &Fault| matches!(*fault, Fault::SkipsWithout(other) if ran(other).is_none());
                let status = match () {
                    () if self.faults_of(test).any(skips) => Status::Skipped,
                    () if self.faults_of(test).any(fails) => Status::Failed,
                    () => Status::Passed,
                };
                let failure = Failure { status, message: "boom".to_owned(), location: None, output: String::new() };
                let (failure, duration) = (status.is_failure().then(|| Box::new(failure)), self.time.mul_f64(slowdown));
                run.outcomes.push(Outcome { test, status, duration, failure });
                let touches = self.faults_of(test).filter_map(|fault| match fault {
                    Fault::RealClock => Some(What::ClockReading),
                    Fault::Leftover => Some(What::Write(format!("path:$TMP/t{test}").parse().unwrap())),
                    Fault::Zone => Some(What::Zone),
                    Fault::Seed(_) => Some(What::Entropy),
                    _ => None,
                });
                run.touches.extend(touches.map(|what| Touch::of(unit.tests[test].key, what, 1, None)));
            }
        }
        let batches = (trial.tests.len() + trial.earlier.len()).div_ceil(trial.threads);
        Run { elapsed: (START + self.time * batches as u32).mul_f64(slowdown), ..run }
    }

    fn with_hunt<T>(&self, options: &HuntOptions, work: impl for<'a> FnOnce(&'a Hunt<'a>) -> T) -> T {
        let (units, settings) = ([self.unit()], Settings::default());
        work(&Hunt {
            units: &units,
            settings: &settings,
            options,
            shares: Shard::WHOLE.shares(&[("shop", self.tests)], options.runs),
            has_slots: vec![false],
            suspicion: vec![vec![1.0; self.tests]],
            sharing: &|_| None,
            are_builds_warm: false,
            cpus: 2,
            max_stall: Duration::from_millis(150),
            date: jiff::Timestamp::constant(1_800_000_000, 0),
            salt: self.luck,
        })
    }

    fn hunt(&self, options: HuntOptions) -> Hunted {
        self.with_hunt(&options, |hunt| self.drive(hunt))
    }

    fn drive<'a>(&self, hunt: &'a Hunt<'a>) -> Hunted {
        let (mut core, mut running) = (Core::new(hunt), Vec::new());
        let (mut now, mut trials, mut first_finding) = (Duration::ZERO, 0, None);
        loop {
            while let Some((ticket, work)) = core.next(now) {
                let Work::Trial(task) = &work else { panic!("nothing here needs a build") };
                trials += 1;
                assert!(trials < 100_000, "the hunt does not end");
                let mut run = self.run(&hunt.units[0], &task.trial, trials, !running.is_empty());
                let limit = task.limit.into_iter().chain(hunt.options.budget.map(|budget| budget - now)).min();
                if let Some(elapsed) = limit.filter(|&limit| limit < run.elapsed) {
                    run = Run { was_cut_short: true, elapsed, ..Run::empty(run.trial) };
                }
                running.push((now + run.elapsed, ticket, work, run));
            }
            if core.news.drain(..).any(|news| matches!(news, News::Finding(..))) {
                first_finding.get_or_insert(now);
            }
            let Some(at) = (0..running.len()).min_by_key(|&at| running[at].0) else { break };
            let (end, ticket, work, run) = running.remove(at);
            now = end;
            core.handle(now, ticket, &work, Event::Ran(vec![run]));
        }
        Hunted { entries: std::mem::take(&mut core.ledger.units[0].tests), trials, elapsed: now, first_finding }
    }
}
