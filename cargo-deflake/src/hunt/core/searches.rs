//! The searches that confirm and explain failures. A quick one starts as soon as a failure is seen. A patient one
//! waits until no other trial could make its work easier.

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::ledger::Entry;
use super::machine::Door;
use super::{Hunt, Ledger, News};
use crate::diagnose::{self, Answer, Attempt, Case, Doubt, Finding, Halt, Recheck, Search, Step, Witness};
use crate::exec::Run;
use crate::hunt::TestIndex;
use crate::model::{Kind, Trial, seed};
use crate::plan::{Purpose, Task};

/// What explaining one test may cost: this, or so many runs of its unit, or so many starts.
const ALLOWANCE: (Duration, u32, u32) = (Duration::from_secs(60), 15, 120);
/// When very many tests are flaky, the later ones get only a replay.
const ALLOWANCE_FOR_ALL: Duration = Duration::from_secs(1800);
/// What rechecking one test may cost, and all of them.
const RECHECK_ALLOWANCE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(15));
/// The trials that a search usually takes.
const USUAL_TRIALS: u32 = 30;
/// The share of a budget after which a search only confirms.
const EXPLAIN_UNTIL: f64 = 0.92;

#[derive(Default)]
pub struct Searches<'a> {
    /// Whether patient searches and rechecks may start.
    pub is_patient: bool,
    pub rechecks: bool,
    pub spent: Duration,
    active: Vec<Active<'a>>,
    started: u64,
    /// The findings whose cause may be another test's too, with their units.
    proved: Vec<(usize, Rc<Finding>)>,
    /// How many of those each test has been checked against.
    proved_tried: HashMap<TestIndex, usize>,
    /// The tests that have had a patient search, or a recheck.
    had: HashSet<(TestIndex, Level)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Level {
    Quick,
    Patient,
    Recheck,
}

struct Active<'a> {
    number: u64,
    level: Level,
    unit: usize,
    cases: Rc<Vec<Case<'a>>>,
    search: Search<'a, Ending>,
    state: State,
    spent: Duration,
    last_cost: Duration,
}

enum State {
    Answered(Option<Answer>),
    Asks(Task),
    Waits,
}

enum Ending {
    Attempts(Vec<Attempt>),
    Rechecked(Result<Recheck, Halt>),
}

impl<'a> Searches<'a> {
    /// The task that most needs to run. Any other trial may make a recheck needless, so that waits for spare time.
    pub fn take(&mut self, door: &mut Door, has_spare_time: bool) -> Option<(u64, Task)> {
        // The oldest quick search gives its finding soonest. The slow ones share the time. A quiet trial keeps the
        // other workers idle for as long as it waits, so it does not wait for a whole search.
        self.active.sort_by_key(|it| {
            let is_quiet = matches!(&it.state, State::Asks(task) if task.is_quiet);
            (it.level, !is_quiet, if it.level == Level::Quick { Duration::ZERO } else { it.spent }, it.number)
        });
        let is_due = |it: &&mut Active| it.level != Level::Recheck || has_spare_time || self.is_patient;
        let active = self
            .active
            .iter_mut()
            .filter(is_due)
            .find(|it| matches!(&it.state, State::Asks(task) if door.admits(task)))?;
        let State::Asks(task) = std::mem::replace(&mut active.state, State::Waits) else { return None };
        Some((active.number, task))
    }

    pub fn answer(&mut self, number: u64, runs: Vec<Run>) {
        if let Some(active) = self.active.iter_mut().find(|active| active.number == number) {
            active.state = State::Answered(Some(Ok(runs)));
        }
    }

    /// Starts the searches that are due, and takes each to its next question or its end.
    pub fn run(
        &mut self,
        hunt: &'a Hunt<'a>,
        ledger: &mut Ledger,
        now: Duration,
        urgent: &mut VecDeque<Task>,
        news: &mut Vec<News<'a>>,
    ) {
        let is_over = |share| hunt.time_left(share, now).is_some_and(|left| left.is_zero());
        while self.active.iter().any(|it| matches!(it.state, State::Answered(_)))
            || (!is_over(1.0) && self.start(hunt, ledger, now))
            || self.halt(is_over)
        {
            let Some(at) = self.active.iter().position(|it| matches!(it.state, State::Answered(_))) else { continue };
            let active = &mut self.active[at];
            let State::Answered(answer) = std::mem::replace(&mut active.state, State::Waits) else { continue };
            let is_cut_short = |runs: &Vec<Run>| runs.iter().any(|run| run.was_cut_short) && is_over(1.0);
            match active.search.resume(
                answer.map(|answer| answer.and_then(|runs| if is_cut_short(&runs) { Err(Halt) } else { Ok(runs) })),
            ) {
                Step::Asks(task) => {
                    active.last_cost = ledger.cost(hunt, &task);
                    (active.spent, self.spent) = (active.spent + active.last_cost, self.spent + active.last_cost);
                    active.state = State::Asks(task);
                }
                Step::Ends(ending) => {
                    let Active { level, unit, cases, search, .. } = self.active.remove(at);
                    drop(search);
                    match ending {
                        Ending::Attempts(attempts) => {
                            for (case, attempt) in Rc::into_inner(cases).into_iter().flatten().zip(attempts) {
                                self.conclude(ledger.entry_mut((unit, case.test)), unit, level, case, attempt, news);
                            }
                        }
                        Ending::Rechecked(Ok(Recheck::NeedsBare)) => {
                            urgent.extend(go_bare(hunt, ledger, (unit, cases[0].test)))
                        }
                        Ending::Rechecked(_) => {}
                    }
                }
            }
        }
    }

    /// Refuses a question that the budget has no time for. Returns whether there was one.
    fn halt(&mut self, is_over: impl Fn(f64) -> bool) -> bool {
        let is_late = |task: &Task| is_over(if task.is_quiet || task.locates { 1.0 } else { EXPLAIN_UNTIL });
        let Some(late) = self.active.iter().position(|it| matches!(&it.state, State::Asks(task) if is_late(task)))
        else {
            return false;
        };
        self.active[late].state = State::Answered(Some(Err(Halt)));
        true
    }

    fn conclude(
        &mut self,
        entry: &mut Entry,
        unit: usize,
        level: Level,
        case: Case<'a>,
        attempt: Attempt,
        news: &mut Vec<News<'a>>,
    ) {
        entry.provoked = entry.provoked + attempt.runs;
        attempt.dismissed.iter().for_each(|&kind| entry.dismiss(kind));
        entry.is_settled |= level == Level::Patient && !attempt.was_cut_short;
        entry.doubt = attempt.doubt.or(entry.doubt).filter(|_| entry.evidence.is_none() && attempt.evidence.is_none());
        if entry.doubt == Some(Doubt::ReusedSeed) && !attempt.was_cut_short {
            entry.forget_failures();
        }
        let Some(new) = attempt.evidence else { return };
        let is_plain = |failure: &_| case.witnesses.iter().any(|it| it.is_plain && it.failure.resembles(failure));
        let is_sought = |failure: &_| case.witnesses[0].failure.resembles(failure);
        let is_logged = |failure: &_| case.logged.is_none_or(|logged| logged.admits(failure));
        let worth = |it: &diagnose::Evidence| {
            let kind = (is_logged(&it.failure), is_plain(&it.failure), it.is_proved(), is_sought(&it.failure));
            (kind, it.is_final(), it.is_exact(), it.finding.is_some(), !it.is_by_luck())
        };
        if entry.evidence.as_ref().is_none_or(|old| worth(&new) > worth(old)) {
            let is_general = |finding: &&Finding| finding.control.is_some() && finding.is_final();
            self.proved.extend(new.finding.as_ref().filter(is_general).map(|finding| (unit, Rc::new(finding.clone()))));
            entry.is_beside_the_point = !is_logged(&new.failure);
            entry.evidence = Some(new);
            news.push(News::Finding((unit, case.test), Rc::new(case)));
        }
    }

    /// The search that a test needs now.
    fn need(&self, hunt: &Hunt, test: TestIndex, entry: &Entry) -> Option<Level> {
        if !hunt.judges(test) || entry.needs_bare || self.tests().any(|other| other == test) {
            return None;
        }
        let is_new = |level| !self.had.contains(&(test, level));
        if entry.has_only_failed() {
            return (self.rechecks && is_new(Level::Recheck)).then_some(Level::Recheck);
        }
        // A failure that plain runs show matters more than one that is already explained.
        let is_known = |it: &Witness| entry.evidence.as_ref().is_some_and(|known| known.failure.resembles(&it.failure));
        let mut plain = entry.witnesses.iter().filter(|it| it.is_plain);
        let is_other = plain.clone().next().is_some() && !plain.any(is_known);
        let is_done = if hunt.options.explains { entry.is_explained() } else { entry.evidence.is_some() };
        let is_done = is_done && !entry.has_better_witness();
        match () {
            () if !entry.is_mixed() || (is_done && !is_other) => None,
            () if entry.witnesses.iter().any(|it| !it.is_tried) => Some(Level::Quick),
            () => (self.is_patient && is_new(Level::Patient) && !entry.witnesses.is_empty()).then_some(Level::Patient),
        }
    }

    /// Returns whether there was one to start.
    fn start(&mut self, hunt: &'a Hunt<'a>, ledger: &mut Ledger, now: Duration) -> bool {
        let has_room = |level| self.active.iter().filter(|it| it.level == level).count() < 2 * hunt.jobs();
        let needs = ledger.doubtful.iter().filter_map(|&test| Some((self.need(hunt, test, ledger.entry(test))?, test)));
        let needs: Vec<(Level, TestIndex)> = if has_room(Level::Quick) { needs.collect() } else { return false };
        // Tests that fail in company may share a culprit, so each waits for what the one before it finds.
        let has_company = |witnesses: &[Witness]| {
            witnesses.iter().any(|it| !it.is_tried && it.trial.is_plain() && it.trial.tests.len() > 1)
        };
        let is_hurried =
            hunt.options.budget.is_some() && needs.iter().filter(|(level, _)| *level == Level::Quick).count() <= 3;
        let must_wait = |test: TestIndex| {
            let is_rival = |it: &Active| {
                it.level == Level::Quick
                    && it.unit == test.0
                    && (it.cases.len() > 1 || has_company(&it.cases[0].witnesses))
            };
            !is_hurried && has_company(&ledger.entry(test).witnesses) && self.active.iter().any(is_rival)
        };
        let due = needs.iter().filter(|&&(level, test)| has_room(level) && !(level == Level::Quick && must_wait(test)));
        let Some(&(level, test)) = due.min_by_key(|&&(level, test)| (level, ledger.entry(test).plain.failures == 0))
        else {
            return false;
        };
        let is_victim = |finding: &Finding, test: TestIndex| {
            let witnesses = ledger.entry(test).ranked_witnesses();
            witnesses.iter().any(|it| {
                it.failure.resembles(&witnesses[0].failure) && diagnose::is_likely_victim(finding, test.1, it)
            })
        };
        let untried = |test| self.proved.iter().enumerate().skip(self.proved_tried.get(&test).copied().unwrap_or(0));
        let proved = untried(test)
            .find(|(_, (unit, finding))| level != Level::Recheck && *unit == test.0 && is_victim(finding, test));
        let proved = proved.map(|(at, (_, finding))| (at, Rc::clone(finding)));
        let tests: Vec<TestIndex> = match &proved {
            Some((_, finding)) => (needs.iter().filter(|(level, other)| *level != Level::Recheck && other.0 == test.0))
                .map(|&(_, other)| other)
                .filter(|&other| is_victim(finding, other))
                .collect(),
            None => vec![test],
        };
        let rivals = needs.iter().filter(|(other, _)| *other == level).count()
            + self.active.iter().filter(|it| it.level == level).count();
        let known = Arc::new(ledger.units[test.0].tests.iter().map(|entry| entry.known.clone()).collect());
        let case = |&test: &TestIndex| self.case(hunt, ledger, test, level, (Arc::clone(&known), rivals as u32, now));
        let cases: Rc<Vec<Case>> = Rc::new(tests.iter().map(case).collect());
        match &proved {
            Some((at, _)) => self.proved_tried.extend(tests.iter().map(|&test| (test, at + 1))),
            None if level == Level::Quick => {
                ledger.entry_mut(test).witnesses.iter_mut().for_each(|it| it.is_tried = true)
            }
            None => _ = self.had.insert((test, level)),
        }
        let (own, level) = (Rc::clone(&cases), if proved.is_some() { Level::Quick } else { level });
        let has_few_rounds = hunt.options.fail_fast || hunt.options.budget.is_some() || hunt.options.runs < 10;
        let search = Search::new(|lab| async move {
            match (proved, level) {
                (Some((_, finding)), _) => Ending::Attempts(diagnose::try_on_victims(&lab, &finding, &own).await),
                (None, Level::Recheck) => {
                    Ending::Rechecked(diagnose::recheck(&lab, &own[0], hunt.options.seed, has_few_rounds).await)
                }
                (None, _) => Ending::Attempts(vec![diagnose::attempt(&lab, &own[0]).await]),
            }
        });
        self.started += 1;
        let (spent, last_cost) = Default::default();
        self.active.push(Active {
            number: self.started,
            level,
            unit: test.0,
            cases,
            search,
            state: State::Answered(None),
            spent,
            last_cost,
        });
        true
    }

    fn case(
        &self,
        hunt: &'a Hunt<'a>,
        ledger: &Ledger,
        test: TestIndex,
        level: Level,
        (known, rivals, now): (Arc<Vec<diagnose::Known>>, u32, Duration),
    ) -> Case<'a> {
        let (unit, entry) = (&hunt.units[test.0], ledger.entry(test));
        let mut witnesses = entry.ranked_witnesses();
        witnesses.sort_by_key(|it| !hunt.may_be_sought(&it.failure));
        let one_run: Duration = known.iter().filter_map(|known| known.least_time).sum();
        let usual = match level {
            Level::Recheck => RECHECK_ALLOWANCE.0.min(RECHECK_ALLOWANCE.1 / rivals) * hunt.depth(),
            _ => {
                ALLOWANCE.0.max(one_run * ALLOWANCE.1).max(unit.abilities.start * ALLOWANCE.2)
                    * hunt.depth().min(4).pow(2)
            }
        };
        let share = if level == Level::Recheck { 10 * rivals } else { 1 };
        let is_own = hunt.shares[test.0].explains(unit.tests[test.1].key, entry.plain);
        let (switches, footprint) = (hunt.switches(), &entry.known.footprint);
        Case {
            unit,
            test: test.1,
            rate: entry.rate_in(&witnesses[0]),
            witnesses,
            passes: entry.total().passes(),
            known,
            logged: hunt.options.sought.as_ref(),
            confirmed: (entry.evidence.as_ref()).map(|it| {
                (it.failure.clone(), (it.is_final() || !hunt.options.explains) && !entry.has_better_witness())
            }),
            // The team's own servers are cut off only on request.
            may_go_offline: hunt.allows(test, Kind::Offline)
                && (switches.asks_for(Kind::Offline, &unit.tests[test.1]) || !footprint.uses_private_server()),
            awaits_schedules: ledger.awaits_schedules(hunt, test),
            is_whole_unit: !hunt.options.is_filtered,
            explains: hunt.options.explains
                && is_own
                && self.spent < ALLOWANCE_FOR_ALL.max(super::plain::whole_cost(hunt, ledger)) * hunt.depth(),
            is_patient: level == Level::Patient,
            allowance: hunt.time_left(1.0, now).map_or(usual, |left| usual.min(left / share)),
            salt: seed::derive(hunt.salt, "search", self.started),
        }
    }

    pub fn tests(&self) -> impl Iterator<Item = TestIndex> {
        self.active.iter().flat_map(|active| active.cases.iter().map(|case| (active.unit, case.test)))
    }

    pub fn has_quick(&self) -> bool {
        self.active.iter().any(|active| active.level == Level::Quick)
    }

    /// Whether a failure is known that is not yet explained.
    pub fn has_open(&self, ledger: &Ledger) -> bool {
        ledger.doubtful.iter().any(|&test| ledger.entry(test).is_mixed() && !ledger.entry(test).is_explained())
    }

    /// What the searches that are under way may still cost.
    pub fn left(&self) -> Duration {
        self.active
            .iter()
            .map(|active| (active.last_cost * USUAL_TRIALS).saturating_sub(active.spent).max(active.last_cost * 5))
            .sum()
    }
}

/// A test that passes only without the probe is not broken. It gets its runs that way.
fn go_bare(hunt: &Hunt, ledger: &mut Ledger, (unit, test): TestIndex) -> Vec<Task> {
    *ledger.entry_mut((unit, test)) = Entry { needs_bare: true, ..Entry::default() };
    let trial = |round: u32| Trial::serial(unit, vec![test], seed::derive(hunt.options.seed, "bare", round.into()));
    let task = |round| Task {
        is_bare: true,
        is_quiet: true,
        is_fresh: true,
        ..Task::new(trial(round), Purpose::Round { is_sample: true })
    };
    hunt.shares[unit].rounds().map(task).collect()
}
