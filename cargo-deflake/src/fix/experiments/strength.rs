//! Plants small bugs in the code that a test runs. Those that the old test caught, the new one must catch.
//!
//! The new test goes first, so the old one is only run on the bugs that got past it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use deflake_syntax::Source;

use super::focus::{Examined, Focus, key};
use super::overlap::{self, Overlaps};
use super::plant::{Bug, Effect, Switch};
use super::reach::{self, Reach, may_change_inputs};
use super::switchboard::{Mode, Setting, Switchboard};
use super::{Change, old_tests};
use crate::fix::cover_up::changes_product;
use crate::fix::judge::{Mark, Ruling};
use crate::model::seed;
use crate::recipe::Recipe;
use crate::report::Cause;
use crate::stats::{Tally, runs_to_catch};
use crate::text;
use crate::work_copy::FileChange;

/// Passing runs with no bug, and the tries at getting them.
const BASELINE_RUNS: usize = 3;
const MOST_TRIES: u32 = 40;
/// For all the tests on one side.
const TIME_ON_A_SIDE: Duration = Duration::from_secs(15);
/// The chance that the old test fails with a bug every time by its own flakiness alone.
const LUCK: f64 = 0.001;

struct Baseline {
    recipes: Vec<Recipe>,
    tally: Tally,
    reach: Reach,
    overlaps: Overlaps,
    duration: Duration,
    /// A test that polls would wait out its whole deadline. It counts as having caught a bug long before.
    limit: Duration,
}

/// What the new test made of a bug.
struct Tried {
    switch: Switch,
    bug: Bug,
    is_once: bool,
    is_caught: bool,
}

/// Whether the new tests are shown to tell right results from wrong ones as well as the old.
pub fn compare(change: &Change, ruling: &mut Ruling) -> Result<bool> {
    let (mut focus, judge) = (Focus::of(change)?, change.judge);
    text::say("planting bugs, to see that the changed test still notices them");
    let share = TIME_ON_A_SIDE / focus.tests.len().max(1) as u32;
    let try_new = |focus: &Focus| {
        Switchboard::with(change, change.after, focus, |board| {
            let mut sides = Vec::new();
            for test in &focus.tests {
                let Some(baseline) = baseline(change, board, test)? else { return Ok(None) };
                sides.push((try_bugs(change, board, test, &baseline, Instant::now() + share)?, baseline));
            }
            Ok(Some(sides))
        })
    };
    let mut new = try_new(&focus)?;
    if new.is_none() && focus.is_confined {
        // It may be that the test writes elsewhere even with no bug.
        (focus.is_confined, focus.writes) = (false, true);
        new = try_new(&focus)?;
    }
    let has_doubts = !ruling.doubts.is_empty();
    let functions = |side: fn(&FileChange) -> &Source| -> BTreeSet<String> {
        let of_product = |source: &Source| {
            source.functions().filter(|it| !source.code().in_test(it.body())).map(key).collect::<Vec<_>>()
        };
        change.changes.iter().map(side).flat_map(of_product).collect()
    };
    let has_new_code = !functions(|file| &file.after).is_subset(&functions(|file| &file.before));
    let compare = |board: &Switchboard, new: &[(Vec<Tried>, Baseline)]| {
        let mut remarks = Vec::new();
        for (test, (tried, new)) in focus.tests.iter().zip(new) {
            let Some(old) = baseline(change, board, test)? else { return Ok(None) };
            let are_alone = [&old, new].iter().all(|side| side.recipes[0].after.is_empty());
            let lost = are_alone
                .then(|| reach::compare(test, &old.reach, &new.reach, change.test.cause(), has_new_code))
                .flatten();
            let lost = lost.or_else(|| overlap::compare(test, &old.overlaps, &new.overlaps));
            if !matches!(lost, Some((Mark::Refused, _))) {
                let pair = Pair { change, board, test, old: &old, new, tried, has_doubts };
                remarks.extend(pair.survivor(Instant::now() + share)?);
            }
            remarks.extend(lost);
        }
        Ok(Some(remarks))
    };
    let new = new.filter(|new| !new.is_empty());
    // A bug means the same only in the same code, so the old tests run on the new product where they can.
    let mixed = changes_product(change.changes).then(|| old_tests::state(change)).transpose()?;
    let mut remarks = None;
    // The old test may use a fixed path that the change has done away with.
    let unconfined = Focus { is_confined: false, writes: true, ..focus.clone() };
    let sides = mixed.iter().chain([&judge.base]).map(|state| (state, &focus));
    for (state, focus) in sides.chain(focus.is_confined.then_some((&judge.base, &unconfined))) {
        if let (Some(new), None) = (&new, &remarks) {
            remarks = Switchboard::with(change, state, focus, |board| compare(board, new))?;
        }
    }
    let Some((new, remarks)) = new.zip(remarks) else {
        ruling.add(Mark::Review, "no bugs could be planted, so nothing shows that the test notices what it did");
        return Ok(false);
    };
    remarks.into_iter().for_each(|(mark, what)| ruling.add(mark, what));
    let all = || new.iter().flat_map(|(tried, _)| tried);
    let (planted, caught) = (all().count(), all().filter(|it| it.is_caught).count());
    if ruling.holds() && planted > 0 {
        let rest = if caught < planted { "; the old test was not seen to catch another" } else { "" };
        let planted = text::count(planted, "planted bug");
        ruling.add(Mark::Passed, format!("it runs the checks that it ran, and caught {caught} of {planted}{rest}"));
    } else if ruling.holds() {
        ruling.add(Mark::Note, "no bug was planted, since the test was seen to run no function of the project's");
    }
    if focus.is_destructive() {
        ruling.add(
            Mark::Note,
            "a bug could end a process or change a file outside the copy, so only plain failures were planted",
        );
    }
    let tells_results = |(test, (tried, _)): (&Examined, &(Vec<Tried>, Baseline))| {
        let is_result = |it: &Tried| matches!(it.bug.effect, Effect::Constant | Effect::Altered | Effect::DoesNothing);
        let is_subject =
            |it: &Tried| test.subjects.contains(&it.switch.function) || it.bug.effect == Effect::DoesNothing;
        !(test.has_changed || test.id == change.test.id)
            || tried.iter().any(|it| it.is_caught && is_result(it) && is_subject(it))
    };
    Ok(!focus.is_partial && focus.tests.iter().zip(&new).all(tells_results))
}

/// `None` if the test does not pass with the switches in.
fn baseline(change: &Change, board: &Switchboard, test: &Examined) -> Result<Option<Baseline>> {
    let culprits = change.test.diagnosis.iter().flat_map(|found| &found.culprits).filter(|it| **it != test.id);
    let (mut passed, mut tally, started) = (Vec::new(), Tally::default(), Instant::now());
    let mut after = Vec::new();
    while passed.len() < BASELINE_RUNS
        && tally.runs < MOST_TRIES
        && (tally.runs < 2 || started.elapsed() < TIME_ON_A_SIDE)
    {
        let seed = seed::derive(change.judge.seed, "planted", tally.runs.into());
        // Runs that start alike can be forked from one process.
        let seed = passed.first().map_or(seed, |(first, _): &(Recipe, _)| seed::starting_as(seed, first.seed));
        let recipe = Recipe { test: test.id.clone(), after: after.clone(), seed, ..Recipe::default() };
        let seen = board.run(&recipe, None, None)?;
        tally.add(!seen.has_passed);
        if seen.has_passed {
            passed.push((recipe, seen));
        } else if passed.is_empty() && change.test.cause() == Cause::NeedsSetup {
            after = culprits.clone().cloned().collect();
        }
    }
    let Some(slowest) = passed.iter().map(|(_, seen)| seen.elapsed).max() else { return Ok(None) };
    let duration = passed.iter().map(|(_, seen)| seen.duration).max().unwrap_or_default();
    let (recipes, counts): (Vec<_>, Vec<_>) = passed.into_iter().map(|(recipe, seen)| (recipe, seen.counts)).unzip();
    let limit = slowest * 2 + Duration::from_millis(400);
    let reach = Reach::of(board.switches, &counts);
    let overlaps = overlap::measure(change, board, test, &recipes, &reach)?;
    Ok(Some(Baseline { recipes, tally, reach, overlaps, duration, limit }))
}

/// Wrong results of what the checks look at come first, then a seeded sample of the rest.
fn try_bugs(
    change: &Change,
    board: &Switchboard,
    test: &Examined,
    baseline: &Baseline,
    end: Instant,
) -> Result<Vec<Tried>> {
    let (cause, most) = (change.test.cause(), change.judge.settings.fix.planted_bugs);
    let reached = board.switches.iter().enumerate().filter(|(_, it)| baseline.reach.visits(&it.key) > Some(0));
    let mut settings: Vec<Setting> = reached
        .flat_map(|(switch, it)| (0..it.bugs.len()).map(move |bug| Setting { switch, bug, mode: Mode::Always }))
        .collect();
    let parts = |it: &Setting| (&board.switches[it.switch], &board.switches[it.switch].bugs[it.bug]);
    seed::shuffle(&mut settings, change.judge.seed, |it| seed::of_name(&parts(it).1.what));
    settings.sort_by_key(|it| match parts(it) {
        (_, bug) if bug.effect == Effect::Inner => (1, 0),
        (switch, _) if test.looks_at(&switch.function) => (0, it.bug),
        (switch, bug) if test.called.contains(&switch.function) && bug.effect != Effect::Constant => (0, it.bug),
        (_, bug) => (1 + usize::from(bug.effect == Effect::Constant), 0),
    });
    let (mut tried, mut waiting) = (Vec::<Tried>::new(), Vec::from_iter(settings.into_iter().rev()));
    while let Some(setting) = waiting.pop().filter(|_| tried.len() < most && Instant::now() < end) {
        let ((switch, bug), is_once) = (parts(&setting), setting.mode == Mode::Once);
        let mut is_caught = false;
        for recipe in &baseline.recipes {
            let seen = board.run(recipe, Some(setting), Some(baseline.limit))?;
            // The old test may have failed only because the bug made something slow.
            let is_slower =
                cause == Cause::Timing && !is_once && seen.duration > baseline.duration * 2 + Duration::from_millis(15);
            let has_tried_again = seen.counts.get(&setting.switch).copied() > baseline.reach.visits(&switch.key);
            is_caught =
                !seen.has_passed || is_slower || (is_once && bug.effect == Effect::DoesNothing && !has_tried_again);
            if is_caught {
                break;
            }
        }
        // A test that tries again, or takes the best of several, gets past a bug that strikes once. So does an honest poll.
        let may_strike_once = match bug.effect {
            Effect::DoesNothing => test.called.contains(&switch.function),
            Effect::Constant | Effect::Altered => {
                matches!(cause, Cause::Randomness | Cause::DirOrder) && test.subjects.contains(&switch.function)
            }
            Effect::Fails | Effect::Inner => false,
        };
        let onces = tried.iter().filter(|it| it.is_once && it.switch.key == switch.key).count();
        waiting.extend(
            (is_caught && may_strike_once && !is_once && onces < 4).then_some(Setting { mode: Mode::Once, ..setting }),
        );
        tried.push(Tried { switch: switch.clone(), bug: bug.clone(), is_once, is_caught });
    }
    Ok(tried)
}

/// One test on both sides, with the old side's build.
struct Pair<'a> {
    change: &'a Change<'a>,
    board: &'a Switchboard<'a>,
    test: &'a Examined,
    old: &'a Baseline,
    new: &'a Baseline,
    tried: &'a [Tried],
    has_doubts: bool,
}

impl Pair<'_> {
    /// A bug that only the old test catches.
    fn survivor(&self, end: Instant) -> Result<Option<(Mark, String)>> {
        let missed = self.tried.iter().filter(|it| !it.is_caught).map(|it| (&it.switch, &it.bug, it.is_once));
        // So is every bug on a branch that the new test no longer takes.
        let left =
            self.new.reach.0.values().filter(|(it, _, most)| *most == 0 && self.new.reach.calls(&it.function) > 0);
        let left = left.flat_map(|(switch, ..)| switch.bugs.iter().map(move |bug| (switch, bug, false)));
        let mut candidates: Vec<_> = missed.chain(left.take(self.change.judge.settings.fix.planted_bugs)).collect();
        candidates.sort_by_key(|&(switch, bug, _)| !self.is_decisive(switch, bug));
        for (switch, bug, is_once) in candidates.into_iter().take_while(|_| Instant::now() < end) {
            let is_sample = is_once && self.old.reach.calls(&switch.function) > 1 && bug.effect != Effect::DoesNothing;
            if is_sample || !self.old_catches(switch, bug, is_once)? || self.expects_otherwise(switch, bug)? {
                continue;
            }
            let once = if is_once { " the first time" } else { "" };
            let what =
                format!("{} no longer notices if {}{once} ({}:{})", self.test.name, bug.what, switch.path, switch.line);
            return Ok(Some((if self.is_decisive(switch, bug) { Mark::Refused } else { Mark::Review }, what)));
        }
        Ok(None)
    }

    /// A test with a folder, key or clock of its own may rightly miss a bug in what the old inputs needed. One that reads
    /// a counter twice may rightly check only the difference.
    fn is_decisive(&self, switch: &Switch, bug: &Bug) -> bool {
        let is_result = bug.effect != Effect::Inner && self.test.looks_at(&switch.function);
        let is_asked_more = self.new.reach.calls(&switch.function) > self.old.reach.calls(&switch.function);
        !may_change_inputs(self.change.test.cause())
            || self.tried.iter().all(|it| !it.is_caught)
            || ((is_result || self.has_doubts) && !is_asked_more)
    }

    fn old_catches(&self, switch: &Switch, bug: &Bug, is_once: bool) -> Result<bool> {
        let at =
            self.board.switches.iter().position(|it| it.key == switch.key && self.old.reach.visits(&it.key) > Some(0));
        let found =
            at.and_then(|at| Some((at, self.board.switches[at].bugs.iter().position(|it| it.what == bug.what)?)));
        let Some((switch, bug)) = found else { return Ok(false) };
        let mode = if is_once { Mode::Once } else { Mode::Always };
        let runs = runs_to_catch(1.0 - self.old.tally.smoothed_rate(), LUCK).min(MOST_TRIES);
        let fresh = (0..runs.into()).map(|nth| Recipe {
            seed: seed::starting_as(seed::derive(self.change.judge.seed, "caught", nth), self.old.recipes[0].seed),
            ..self.old.recipes[0].clone()
        });
        for recipe in self.old.recipes[..1].iter().cloned().chain(fresh) {
            if self.board.run(&recipe, Some(Setting { switch, bug, mode }), Some(self.old.limit * 3))?.has_passed {
                return Ok(false);
            }
        }
        // A machine that has become slow fails a test of timing with no bug at all.
        Ok(self.board.run(&self.old.recipes[0], None, Some(self.old.limit * 3))?.has_passed)
    }

    /// Whether the new test refuses a result that the old one took, as it does if it asks about another key.
    fn expects_otherwise(&self, switch: &Switch, bug: &Bug) -> Result<bool> {
        let is_rival = |it: &&Tried| it.is_caught && it.switch.key == switch.key && it.bug.effect == Effect::Constant;
        let may_differ = bug.effect == Effect::Constant && may_change_inputs(self.change.test.cause());
        for rival in self.tried.iter().filter(is_rival).filter(|_| may_differ) {
            if !self.old_catches(switch, &rival.bug, false)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
