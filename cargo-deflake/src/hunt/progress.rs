//! Progress on stderr: a bar on a terminal, and otherwise a line now and then.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::locks::Locked;
use crate::model::{Condition, Trial};
use crate::text;

/// With no terminal, the longest silence.
const QUIET_SPELL: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Progress {
    pub fn new() -> Progress {
        let bar = ProgressBar::new(0);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Progress { bar, last_line: Mutex::new(Instant::now()) }
    }

    /// `steps` is 0 for work of unknown length.
    pub fn begin(&self, phase: &str, steps: u64) {
        let template = if steps == 0 {
            "{prefix} {elapsed} {wide_msg}"
        } else {
            "{prefix} [{bar:24}] {percent}%{left} {wide_msg}"
        };
        let style = ProgressStyle::with_template(template).expect("a valid template").progress_chars("=> ");
        self.bar.set_style(style.with_key("left", |state: &ProgressState, out: &mut dyn Write| {
            let _ = out.write_str(&time_left(state.eta()));
        }));
        self.bar.set_prefix(text::one_line(phase));
        self.bar.set_message("");
        self.bar.set_length(steps);
        self.bar.reset();
    }

    pub fn advance(&self, steps: u64) {
        self.bar.inc(steps);
        let done = self.bar.position() as f64 / self.bar.length().unwrap_or(1).max(1) as f64;
        if done >= 1.0 {
            return;
        }
        self.break_silence(|| {
            format!("{}: {} done{}", self.bar.prefix(), text::percent(done), time_left(self.bar.eta()))
        });
    }

    pub fn detail(&self, detail: &str) {
        self.bar.set_message(text::one_line(detail));
    }

    pub fn slow(&self, name: &str, time: Duration) {
        let news = format!("{} has been running for {}", text::one_line(name), text::duration(time));
        self.detail(&news);
        self.break_silence(|| news);
    }

    pub fn suspect(&self, name: &str, trial: &Trial) {
        let under = trial
            .conditions
            .first()
            .map(Condition::describe)
            .map(|condition| format!(" ({condition})"))
            .unwrap_or_default();
        self.say(&format!(
            "{} {name} has both passed and failed{under}",
            style("suspect").for_stderr().yellow(),
            name = text::one_line(name)
        ));
    }

    pub fn say(&self, line: &str) {
        self.bar.suspend(|| text::say(line));
        *self.last_line.locked() = Instant::now();
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn break_silence(&self, line: impl FnOnce() -> String) {
        let is_due = self.last_line.locked().elapsed() > QUIET_SPELL;
        if is_due && self.bar.is_hidden() {
            self.say(&line());
        }
    }
}

/// Empty until there is an estimate.
fn time_left(estimate: Duration) -> String {
    if estimate < Duration::from_secs(1) { String::new() } else { format!(", about {} left", text::duration(estimate)) }
}
