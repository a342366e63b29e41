//! Progress on stderr: a bar on a terminal, and otherwise a line now and then.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::core::{Core, Hunt, Ledger};
use crate::locks::Locked;
use crate::model::{Condition, Trial};
use crate::{ci, heartbeat, text};

/// With no terminal, the longest silence.
const QUIET_SPELL: Duration = Duration::from_secs(25);
/// A hunt that will take longer than this says so.
const LONG: Duration = Duration::from_secs(300);
const STEPS: u64 = 1000;

pub struct Progress {
    bar: ProgressBar,
    budget: Option<Duration>,
    state: Mutex<State>,
}

struct State {
    last_line: Instant,
    last_drawn: Instant,
    /// When the first run ended. Its time says little about that of the others.
    began: Option<Duration>,
    slow: Option<String>,
}

impl Progress {
    pub fn new(budget: Option<Duration>) -> Progress {
        let style = ProgressStyle::with_template("[{bar:24}] {prefix} {wide_msg}").expect("a valid template");
        let bar = ProgressBar::new(STEPS).with_style(style.progress_chars("=> "));
        let state = State { last_line: Instant::now(), last_drawn: Instant::now(), began: None, slow: None };
        Progress { bar, budget, state: Mutex::new(state) }
    }

    pub fn show(&self, core: &Core, hunt: &Hunt, now: Duration) {
        let mut state = self.state.locked();
        let is_due = if self.bar.is_hidden() {
            state.last_line.elapsed() > QUIET_SPELL
        } else {
            state.last_drawn.elapsed() > super::TICK
        };
        if !is_due {
            return;
        }
        let (began, work) = (state.began.unwrap_or(now), core.work());
        // Nothing says how long a second build will take.
        let left = (work.filter(|_| !core.machine.is_building()))
            .and_then(|(done, left)| time_left(now - began, done, left))
            .map(|left| self.budget.map_or(left, |budget| left.min(budget.saturating_sub(now))));
        let headline = match left {
            Some(left) => {
                // The plan grows as failures are found, and the bar then waits for it.
                let position = (now.div_duration_f64(now + left) * STEPS as f64) as u64;
                self.bar.set_position(position.max(self.bar.position()).min(STEPS - 10));
                format!(
                    "{}%, about {} left",
                    self.bar.position() * 100 / STEPS,
                    text::duration(left.max(Duration::from_secs(1)))
                )
            }
            None if work.is_none() => format!("first run, {}", text::duration(now)),
            None if core.machine.is_building() => format!("{}, building again", text::duration(now)),
            None => text::duration(now),
        };
        let explained = core.searches.tests().next().map(|test| format!("checking {}", hunt.test(test).name));
        let detail = text::one_line(&state.slow.take().or(explained).unwrap_or_default());
        state.last_drawn = Instant::now();
        drop(state);
        if self.bar.is_hidden() {
            return self.say(&if detail.is_empty() { headline } else { format!("{headline}; {detail}") });
        }
        heartbeat::note_output();
        self.bar.set_prefix(headline);
        self.bar.set_message(detail);
    }

    pub fn slow(&self, name: &str, time: Duration) {
        self.state.locked().slow = Some(format!("{name} has been running for {}", text::duration(time)));
    }

    pub fn suspect(&self, name: &str, trial: &Trial) {
        let under = trial.conditions.first().map(Condition::describe).map(|condition| format!(" ({condition})"));
        let (label, name) = (style("suspect").for_stderr().yellow(), text::one_line(name));
        self.say(&format!("{label} {name} has both passed and failed{}", under.unwrap_or_default()));
    }

    /// Names the servers that the first run showed, and warns of a long hunt.
    pub fn tell_what_to_expect(&self, hunt: &Hunt, ledger: &Ledger, one_run: Duration) {
        self.state.locked().began = Some(one_run);
        let servers = |test| &ledger.entry(test).known.footprint.servers;
        let users: Vec<_> = hunt.targets().filter(|&test| !servers(test).is_empty()).collect();
        if let Some(&(unit, _)) = users.first() {
            let overlap = match hunt.has_slots[unit] {
                true => "Each worker has its own DEFLAKE_SLOT, so their trials overlap",
                false if hunt.options.jobs.is_some_and(|jobs| jobs > 1) => "Their trials overlap, as --jobs asks",
                false => "Their trials run one at a time, unless DEFLAKE_SLOT gives each worker its own",
            };
            let all = Vec::from_iter(users.iter().flat_map(|&test| servers(test)).collect::<BTreeSet<_>>());
            self.say(&format!(
                "servers that the tests did not start: {}, used by {}. {overlap}; their clock moves only with `--also clock`",
                text::one_line(&text::some_of(&all, 5)),
                text::count(users.len(), "test")
            ));
        }
        let runs = hunt.shares.iter().map(|share| share.count()).fold(1, u32::max);
        let jobs = hunt.options.jobs.unwrap_or(if hunt.targets().any(|test| ledger.entry(test).is_hazard) {
            1
        } else {
            hunt.cpus
        });
        let estimate = one_run * (runs - 1) / jobs as u32;
        let slowest = hunt.targets().max_by_key(|&test| ledger.entry(test).plain_time);
        if let Some((unit, test)) = slowest.filter(|_| estimate > LONG && self.budget.is_none()) {
            let [one_run, estimate, time] =
                [one_run, estimate, ledger.entry((unit, test)).plain_time].map(text::duration);
            self.say(&format!(
                "one run took {one_run}, so {runs} will take about {estimate}. The slowest test is {} ({time}). To narrow the hunt, use --budget 10m, a name filter, --skip, --package or --test",
                text::one_line(&hunt.units[unit].tests[test].name)
            ));
        }
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| text::say(&ci::inert(line)));
        self.state.locked().last_line = Instant::now();
    }

    pub fn print(&self, results: &str) {
        self.bar.suspend(|| ci::print(results));
        self.state.locked().last_line = Instant::now();
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

/// At the pace so far, once there is enough of that to go by.
fn time_left(taken: Duration, done: Duration, left: Duration) -> Option<Duration> {
    (taken > Duration::from_secs(1) && done * 50 > left && !done.is_zero())
        .then(|| taken.mul_f64(left.div_duration_f64(done)))
}
