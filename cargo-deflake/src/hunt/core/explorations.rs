//! The searches through schedules: each test with threads or timers by itself, and then pairs that share a static.
//! Where there is no scheduler, the searches for margins take their place.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::ledger::Scheduling;
use super::machine::Door;
use super::{Hunt, Ledger, News};
use crate::diagnose::{self, Answer, Expedition, Explored, Halt, Search, Step};
use crate::exec::Run;
use crate::hunt::TestIndex;
use crate::hunt::suspicion::weight;
use crate::model::{Abilities, Condition, Kind, Trial, seed};
use crate::plan::rounds::with_shared_start;
use crate::plan::{self, Purpose, Task, holds};

/// What one test may cost, and a pair; then all tests, all that are only traced, and all pairs.
const TEST_ALLOWANCE: Duration = Duration::from_millis(1500);
const PAIR_ALLOWANCE: Duration = Duration::from_millis(100);
const WHOLE_ALLOWANCE: Duration = Duration::from_secs(600);
const MOST_TRACED: usize = 1000;
const MOST_PAIRS: usize = 40;
const MOST_BESIDE: usize = 4;
const MOST_MARGINS: usize = 20;
/// What a test usually costs.
const USUAL: Duration = Duration::from_millis(500);
/// A slower test overlaps its neighbours in any parallel run.
const QUICK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Explorations<'a> {
    waiting: VecDeque<Expedition>,
    active: Vec<Active<'a>>,
    /// For each unit whose pairs are still to be chosen, whether each test writes each static that it uses.
    statics: BTreeMap<usize, BTreeMap<usize, BTreeMap<u64, bool>>>,
    pub spent: Duration,
}

struct Active<'a> {
    unit: usize,
    tests: Vec<usize>,
    is_for_margin: bool,
    search: Search<'a, Explored>,
    asks: Option<Task>,
}

fn can_be_scheduled(hunt: &Hunt, ledger: &Ledger, test: TestIndex) -> bool {
    let entry = ledger.entry(test);
    hunt.allows(test, Kind::Schedule) && entry.total().passes() > 0 && !entry.needs_bare
}

fn is_own(hunt: &Hunt, test: TestIndex) -> bool {
    hunt.judges(test) && hunt.shares[test.0].owns(hunt.test(test).key)
}

fn may_be_paired(hunt: &Hunt, ledger: &Ledger, test: TestIndex) -> bool {
    let entry = ledger.entry(test);
    !hunt.units[test.0].abilities.process_per_test
        && hunt.allows(test, Kind::Parallel)
        && hunt.allows(test, Kind::Pair)
        && entry.least_time() < QUICK
        && !entry.is_hazard
}

/// The focus and the partner that it is to be scheduled with, whatever they seem to share.
fn named_pair(hunt: &Hunt) -> Option<(usize, [usize; 2])> {
    let (unit, test) = hunt.options.focus.filter(|&focus| hunt.allows(focus, Kind::Schedule))?;
    Some((unit, [test, hunt.options.partner?]))
}

/// What the unit's explorations will cost, if it is worth the second build.
pub fn expected_cost(hunt: &Hunt, ledger: &Ledger, unit: usize) -> Option<Duration> {
    let tests =
        hunt.units[unit].runnable().map(|test| (unit, test)).filter(|&test| can_be_scheduled(hunt, ledger, test));
    let threaded =
        tests.clone().filter(|&test| is_own(hunt, test) && ledger.entry(test).known.footprint.threads > 0).count();
    let has_pairs =
        || tests.filter(|&test| may_be_paired(hunt, ledger, test)).nth(1).is_some() && (hunt.sharing)(unit).is_some();
    (threaded > 0 || named_pair(hunt).is_some_and(|pair| pair.0 == unit) || has_pairs())
        .then(|| USUAL * threaded as u32)
}

fn expedition(hunt: &Hunt, ledger: &Ledger, unit: usize, tests: Vec<usize>, allowance: Duration) -> Expedition {
    let key = tests.iter().fold(0, |all, &test| seed::hash::mix(all, hunt.units[unit].tests[test].key));
    let footprints = || tests.iter().map(|&test| &ledger.entry((unit, test)).known.footprint);
    let (counts_cpus, has_outsiders) = (footprints().any(|it| it.cpu_count), footprints().any(|it| it.has_outsiders()));
    let draws = footprints().any(|it| it.entropy);
    let trial = Trial {
        threads: tests.len(),
        // A pool with another number of workers would take other steps, and the replay is for other machines too.
        conditions: counts_cpus.then_some(Condition::Cpus(hunt.cpus as u32)).into_iter().collect(),
        ..Trial::serial(unit, tests, seed::derive(hunt.options.seed, "schedule", key) % 1_000_000)
    };
    Expedition {
        trial,
        has_outsiders,
        draws,
        allowance: allowance * hunt.depth(),
        depth: hunt.depth(),
        max_stall: None,
        long_stalls: Vec::new(),
    }
}

impl<'a> Explorations<'a> {
    /// The unit's second build is ready.
    pub fn begin(&mut self, hunt: &Hunt, ledger: &Ledger, unit: usize) {
        let is_searched = |&test: &TestIndex| {
            let footprint = &ledger.entry(test).known.footprint;
            is_own(hunt, test) && (footprint.threads > 0 || footprint.uses_timers())
        };
        let tests = hunt.units[unit].runnable().map(|test| (unit, test));
        let (mut searched, mut others): (Vec<_>, Vec<_>) =
            tests.filter(|&test| can_be_scheduled(hunt, ledger, test)).partition(is_searched);
        searched.sort_by(|&one, &other| weight(hunt, ledger, other).total_cmp(&weight(hunt, ledger, one)));
        let rivals = hunt.targets().filter(is_searched).count().max(1) as u32;
        let whole = hunt.options.budget.map_or(WHOLE_ALLOWANCE, |budget| budget / 2 * hunt.jobs() as u32);
        for test in searched {
            let footprint = &ledger.entry(test).known.footprint;
            let has_timers =
                (footprint.uses_timers() || footprint.clock_readings > 1) && hunt.allows(test, Kind::Stall);
            let alone = expedition(hunt, ledger, unit, vec![test.1], TEST_ALLOWANCE.min(whole / rivals));
            self.waiting.push_back(Expedition { max_stall: has_timers.then_some(hunt.max_stall), ..alone });
        }
        others.retain(|&test| may_be_paired(hunt, ledger, test) && (hunt.sharing)(unit).is_some());
        seed::shuffle(&mut others, hunt.options.seed, |&(_, test)| hunt.units[unit].tests[test].key);
        others.sort_by_key(|&test| !hunt.judges(test));
        let traced = others.into_iter().take(MOST_TRACED * hunt.depth() as usize);
        self.waiting.extend(traced.map(|(_, test)| expedition(hunt, ledger, unit, vec![test], Duration::ZERO)));
        if let Some((_, [test, partner])) = named_pair(hunt).filter(|pair| pair.0 == unit) {
            let both = [vec![test, partner], vec![partner, test]];
            self.waiting.extend(both.map(|tests| expedition(hunt, ledger, unit, tests, TEST_ALLOWANCE)));
        }
    }

    /// For the units that have no scheduler.
    pub fn begin_margins(&mut self, hunt: &Hunt, ledger: &Ledger) {
        let is_wanted = |&test: &TestIndex| {
            let is_scheduled = hunt.units[test.0].abilities.conditions.contains(&Kind::Schedule);
            let can_aim = !hunt.units[test.0].has(crate::model::Trait::LinkedPauses);
            !is_scheduled && can_aim && is_own(hunt, test) && hunt.allows(test, Kind::Stall)
        };
        let mut tests: Vec<_> = hunt.targets().filter(is_wanted).collect();
        tests.sort_by(|&one, &other| weight(hunt, ledger, other).total_cmp(&weight(hunt, ledger, one)));
        let margin = |(unit, test): TestIndex| {
            let (footprint, is_flagged) =
                (&ledger.entry((unit, test)).known.footprint, hunt.suspicion[unit][test] > 1.0);
            let long_stalls = plan::long_stalls(footprint, is_flagged, hunt.max_stall..diagnose::LONGEST_MARGIN);
            let mut alone = expedition(hunt, ledger, unit, vec![test], TEST_ALLOWANCE);
            alone.trial.seed = with_shared_start(&hunt.units[unit], alone.trial.seed, hunt.options.seed);
            (!long_stalls.is_empty()).then_some(Expedition { max_stall: Some(hunt.max_stall), long_stalls, ..alone })
        };
        self.waiting.extend(tests.into_iter().filter_map(margin).take(MOST_MARGINS * hunt.depth() as usize));
    }

    pub fn take(&mut self, hunt: &Hunt, ledger: &Ledger, door: &mut Door) -> Option<Task> {
        while door.has_room() {
            if let Some(active) =
                self.active.iter_mut().find(|it| it.asks.as_ref().is_some_and(|task| door.admits(task)))
            {
                return active.asks.take();
            }
            if self.active.len() >= 2 * hunt.jobs() {
                break;
            }
            let mut expedition = self.waiting.pop_front()?;
            let (unit, tests) = (expedition.trial.unit, expedition.trial.tests.clone());
            let mut entries = tests.iter().map(|&test| ledger.entry((unit, test)));
            let is_for_margin = !expedition.long_stalls.is_empty();
            if is_for_margin && entries.clone().any(|entry| entry.total().failures > 0) {
                continue;
            }
            // A stall may have shown only one of the ways in which the test's threads can fail it.
            if let Some(known) =
                entries.clone().filter(|entry| entry.is_explained()).find_map(|entry| entry.evidence.as_ref())
            {
                expedition.max_stall = None;
                expedition.allowance *= u32::from(known.may_be_sharpened());
            }
            // Few pairs are worth a long search, but one whose test is known to fail beside others is.
            if tests.len() > 1
                && entries.any(|entry| entry.witnesses.iter().any(|it| it.trial.threads > 1) && !entry.is_explained())
            {
                expedition.allowance = expedition.allowance.max(TEST_ALLOWANCE);
            }
            let mut search = Search::new(|lab| async move { diagnose::explore(&lab, &expedition).await });
            if let Step::Asks(task) = search.resume(None) {
                self.active.push(Active { unit, tests, is_for_margin, search, asks: Some(task) });
            }
        }
        None
    }

    /// Gives the task's unit if that was the last of its explorations.
    pub fn answer(
        &mut self,
        hunt: &Hunt,
        ledger: &mut Ledger,
        task: &Task,
        runs: Vec<Run>,
        news: &mut Vec<News>,
    ) -> Option<usize> {
        let Trial { unit, ref tests, .. } = task.trial;
        let at = self.active.iter().position(|it| (it.unit, &it.tests) == (unit, tests))?;
        self.spent += Abilities::QUICK_START + runs.iter().flat_map(|run| &run.trace).map(|it| it.cost).sum();
        self.resume(at, Ok(runs), hunt, ledger, news);
        if self.has_work_in(unit) {
            return None;
        }
        let statics = self.statics.remove(&unit).unwrap_or_default();
        // Whatever ran beside a failure is a suspect, also where they share no static that is seen to change.
        let open = statics.keys().filter(|&&test| !ledger.entry((unit, test)).is_explained());
        let beside = |&test: &usize| {
            let others = ledger.entry((unit, test)).witnesses.iter().flat_map(|witness| &witness.beside);
            others.filter(|other| statics.contains_key(other)).take(MOST_BESIDE).map(move |&other| [test, other])
        };
        let mut pairs = holds::sharing_pairs(&statics, MOST_PAIRS * hunt.depth() as usize, hunt.options.seed);
        pairs.extend(open.flat_map(beside).filter(|pair| !pairs.contains(pair)).collect::<BTreeSet<_>>());
        // A named pair has been searched already.
        let is_new =
            |pair: &[usize; 2]| named_pair(hunt).is_none_or(|(_, named)| named.iter().any(|it| !pair.contains(it)));
        let pairs =
            pairs.into_iter().filter(|pair| is_new(pair) && pair.iter().any(|&test| is_own(hunt, (unit, test))));
        self.waiting.extend(pairs.map(|pair| expedition(hunt, ledger, unit, pair.into(), PAIR_ALLOWANCE)));
        Some(unit)
    }

    /// Ends each search that is not waiting for a trial, with what it has found. Says whether there was one.
    pub fn stop(&mut self, hunt: &Hunt, ledger: &mut Ledger, news: &mut Vec<News>) -> bool {
        self.waiting.clear();
        let count = self.active.len();
        while let Some(at) = self.active.iter().position(|it| it.asks.is_some()) {
            self.resume(at, Err(Halt), hunt, ledger, news);
        }
        self.active.len() < count
    }

    fn resume(&mut self, at: usize, answer: Answer, hunt: &Hunt, ledger: &mut Ledger, news: &mut Vec<News>) {
        let explored = match self.active[at].search.resume(Some(answer)) {
            Step::Asks(task) => return self.active[at].asks = Some(task),
            Step::Ends(explored) => explored,
        };
        let Active { unit, tests, is_for_margin, .. } = self.active.remove(at);
        let Explored { failing, passing, passes, margin, fallback, statics, was_cut_short } = explored;
        let scheduling = match fallback {
            Some(why) => Scheduling::FellBack(why),
            None if was_cut_short => Scheduling::Pending,
            None => Scheduling::Searched,
        };
        if is_for_margin {
            let entry = ledger.entry_mut((unit, tests[0]));
            (entry.margin, entry.had_long_stalls) = (margin.map(Box::new), !was_cut_short);
        } else if let [test] = tests[..] {
            if may_be_paired(hunt, ledger, (unit, test)) {
                self.statics.entry(unit).or_default().insert(test, statics);
            }
            let entry = ledger.entry_mut((unit, test));
            (entry.margin, entry.known.passing_schedule) = (margin.map(Box::new), passing.map(Into::into));
            entry.provoked.runs += passes;
            entry.scheduling = scheduling;
        } else if let Some((_, pair)) =
            named_pair(hunt).filter(|(_, pair)| pair.iter().all(|test| tests.contains(test)))
        {
            let beside = &mut ledger.entry_mut((unit, pair[0])).beside_partner;
            *beside = scheduling.max(*beside);
        }
        for run in failing {
            let task = Task::new(run.trial.clone(), Purpose::Aimed(Kind::Schedule));
            news.extend(ledger.record(hunt, &task, &[run], false));
        }
    }

    fn has_work_in(&self, unit: usize) -> bool {
        self.active.iter().any(|it| it.unit == unit) || self.waiting.iter().any(|it| it.trial.unit == unit)
    }

    pub fn is_over(&self) -> bool {
        self.active.is_empty() && self.waiting.is_empty()
    }

    pub fn left(&self) -> Duration {
        let cost = |it: &Expedition| it.allowance.min(USUAL) + Abilities::QUICK_START;
        self.waiting.iter().map(cost).sum::<Duration>() + USUAL / 2 * self.active.len() as u32
    }
}
