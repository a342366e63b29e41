//! Puts a test's record into words.

use std::time::Duration;

use super::record::{Moment, Record, Standing};
use super::trend::Direction;
use crate::stats::Tally;
use crate::text;

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Standing::Regression => "regression",
            Standing::Flaky => "flaky",
            Standing::Broken => "broken",
            Standing::Machine => "machine",
            Standing::Suspect => "suspect",
            Standing::Provoked => "provoked",
            Standing::Unconfirmed => "unconfirmed",
            Standing::Recovered => "recovered",
        }
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.at.strftime("%Y-%m-%d"))?;
        self.commit.iter().try_for_each(|commit| write!(f, " at {}", short_commit(commit)))
    }
}

pub fn short_commit(commit: &str) -> String {
    let (commit, edited) = commit.split_once('+').map_or((commit, ""), |(commit, _)| (commit, "+edits"));
    let is_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    format!("{}{edited}", text::one_line(commit.get(..8).filter(|_| is_hash).unwrap_or(commit)))
}

impl Record {
    /// One sentence that says why it has its standing.
    pub fn summary(&self) -> String {
        if let Some(fixed) = &self.fixed {
            return format!("{}; a fix was verified on {fixed}", self.failures());
        }
        match (self.standing, &self.failing_since) {
            (_, Some(since)) => format!("has failed every time since {since} ({} in a row)", self.streak),
            (Standing::Broken, _) => format!("has never passed (failed {})", self.plain),
            (Standing::Machine, _) => format!("fails every time on {}, and passes elsewhere", self.machine_names()),
            (Standing::Provoked, _) => format!("failed only in provoked trials ({})", self.provoked),
            (Standing::Unconfirmed, _) => self.failures(),
            (Standing::Recovered, _) => format!("has passed {} since {}", self.clean(), self.last_failure),
            (Standing::Suspect, _) => format!("failed {}, but never passed and failed on one commit", self.plain),
            _ => format!("failed {} ({}), and passed on the same code", self.plain, text::percent(self.plain.rate())),
        }
    }

    /// Each way in which it has failed, and no count of 0.
    pub fn failures(&self) -> String {
        let plainly = if self.provoked.failures > 0 { " in plain runs" } else { "" };
        let hunts = text::count(self.unconfirmed_hunts as usize, "hunt");
        let ways = [
            (self.plain.failures, format!("{}{plainly}", self.plain)),
            (self.provoked.failures, format!("{} when provoked", self.provoked)),
            (self.unconfirmed_hunts, format!("in {hunts} that could not confirm it")),
        ];
        let ways: Vec<String> = ways.into_iter().filter_map(|(count, way)| (count > 0).then_some(way)).collect();
        format!("failed {}", ways.join(" and "))
    }

    /// Labelled lines, for a person who is looking into the test.
    pub fn details(&self) -> Vec<(&'static str, String)> {
        let cost = format!("{}, {} of CI time", text::count(self.red_runs as usize, "red run"), self.cost());
        let machines: Vec<_> = self.machines.iter().map(|(name, tally)| format!("{name} {tally}")).collect();
        let details = [
            ("record", Some(self.summary())),
            ("cost", (self.red_runs > 0).then_some(cost)),
            ("trend", (self.trend.len() > 1).then(|| format!("{} {}", self.sparkline(), self.direction_name()))),
            ("machines", (!machines.is_empty()).then(|| text::some_of(&machines, 3))),
            ("seen", Some(format!("first {}, last {}", self.first_failure, self.last_failure))),
            ("failure", self.message.as_deref().map(|message| text::one_line(&text::clip(message, 160)))),
        ];
        details.into_iter().filter_map(|(label, line)| Some((label, line?))).collect()
    }

    pub fn cost(&self) -> String {
        match self.red_runs {
            0 => "-".to_owned(),
            _ => text::duration(Duration::try_from_secs_f64(self.cost_seconds).unwrap_or_default()),
        }
    }

    pub fn sparkline(&self) -> String {
        const BARS: [char; 7] = ['▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let highest = self.trend.iter().map(|tally| tally.rate()).fold(0.0, f64::max);
        let bar = |tally: &Tally| BARS[((tally.rate() / highest * 6.0).round() as usize).min(6)];
        self.trend.iter().map(|tally| if tally.failures == 0 { '▁' } else { bar(tally) }).collect()
    }

    pub fn direction_name(&self) -> &'static str {
        match self.direction {
            _ if self.trend.is_empty() => "",
            Direction::Rising => "rising",
            Direction::Steady => "steady",
            Direction::Falling => "falling",
        }
    }

    pub fn machine_names(&self) -> String {
        match self.machines.len() {
            0 => "-".to_owned(),
            1 | 2 => text::some_of(&self.machines.keys().collect::<Vec<_>>(), 2),
            many => format!("{many} machines"),
        }
    }

    fn clean(&self) -> String {
        text::count(self.clean_runs as usize, "run")
    }
}
