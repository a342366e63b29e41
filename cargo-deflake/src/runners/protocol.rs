//! What the command and every plugin tell each other: the plan of a job, and its events as lines of JSON.
//!
//! Times are in milliseconds, and a test is its index in the unit. A runner adds only how its plugin finds a test.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, Job};
use crate::model::condition::{Preempt, StallPoint};
use crate::model::footprint::Wait;
use crate::model::{Condition, Status};
use crate::probe::{Touch, What};

/// A plugin leaves out what the probe or the executor does for it.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    root: PathBuf,
    seed: u64,
    threads: usize,
    gate: bool,
    pub bare: bool,
    observe: bool,
    locate: bool,
    max_stall: f64,
    skips_waits: bool,
    stall: Option<Stall>,
    pub pair: Option<Pair>,
    clock: Option<Clock>,
    naps: Option<Naps>,
    listing: Option<String>,
    locale: Option<String>,
    cpus: Option<u32>,
    offline: bool,
}

#[derive(Serialize)]
struct Stall {
    point: &'static str,
    /// The length of the wait that is outlasted, or else the number of the wait, reading or thread.
    which: f64,
    length: f64,
}

#[derive(Serialize)]
pub struct Pair {
    holder: usize,
    partners: usize,
    resource: String,
    step: u32,
    swap: Option<u32>,
    limit: f64,
}

#[derive(Serialize)]
struct Clock {
    /// Since 1970.
    at: i64,
    crossing: Option<u32>,
}

#[derive(Serialize)]
struct Naps {
    mode: &'static str,
    value: u64,
}

impl Plan {
    pub fn of(job: &Job) -> Plan {
        let Job { seed, threads, bare, observe, locate, skips_waits, is_gate: gate, .. } = *job;
        let (root, max_stall) = (job.root.to_owned(), millis(job.max_stall));
        let mut plan =
            Plan { root, seed, threads, gate, bare, observe, locate, max_stall, skips_waits, ..Plan::default() };
        job.conditions.iter().for_each(|condition| plan.add(condition, job.tests));
        // A replay may come from a hunt that allowed longer stalls than today's settings do.
        let asked = plan.stall.iter().map(|it| it.length).chain(plan.pair.iter().map(|it| it.limit));
        plan.max_stall = asked.fold(max_stall, f64::max);
        plan
    }

    fn add(&mut self, condition: &Condition, tests: &[usize]) {
        match *condition {
            Condition::Stall { at, length } => {
                let (point, which) = match at {
                    StallPoint::Outlast(wait) => ("outlast", millis(wait)),
                    StallPoint::Wait(nth) => ("wait", nth.into()),
                    StallPoint::Reading(nth) | StallPoint::Calendar(nth) => ("reading", nth.into()),
                    StallPoint::Thread(nth) => ("thread", nth.into()),
                    StallPoint::Step(..) => return,
                };
                self.stall = Some(Stall { point, which, length: millis(length) });
            }
            Condition::Pair { ref resource, step, swap, limit } => {
                let [holder, ref partners @ ..] = *tests else { return };
                let (partners, resource) = (partners.len(), resource.to_string());
                self.pair = Some(Pair { holder, partners, resource, step, swap, limit: millis(limit) });
            }
            Condition::Clock { at, crossing } => self.clock = Some(Clock { at: at.as_millisecond(), crossing }),
            Condition::Preempt(Preempt::Seeded(value)) => self.naps = Some(Naps { mode: "seeded", value }),
            Condition::Preempt(Preempt::At(value)) => self.naps = Some(Naps { mode: "edge", value }),
            Condition::Listing(order) => self.listing = Some(order.to_string()),
            Condition::Locale(ref locale) => self.locale = Some(language_tag(locale)),
            Condition::Cpus(cpus) => self.cpus = Some(cpus),
            Condition::Offline => self.offline = true,
            _ => {}
        }
    }

    /// With a runner's own fields, and without the conditions that are off.
    pub fn with(&self, own: Value) -> Value {
        let fields = [serde_json::json!(self), own].map(|it| if let Value::Object(it) = it { Some(it) } else { None });
        Value::Object(fields.into_iter().flatten().flatten().filter(|(_, value)| !value.is_null()).collect())
    }
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

pub fn duration(millis: f64) -> Duration {
    Duration::try_from_secs_f64(millis / 1000.0).unwrap_or_default()
}

fn language_tag(locale: &str) -> String {
    match locale.split(['.', '@']).next().unwrap_or_default() {
        "C" | "POSIX" => "en-US".to_owned(),
        name => name.replace('_', "-"),
    }
}

type Line = Option<(PathBuf, u32)>;

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Message {
    Start {
        test: usize,
    },
    Finish {
        test: usize,
        /// Without it, the framework's own output tells.
        status: Option<Status>,
        time: f64,
        output: String,
    },
    Touch {
        tests: Vec<usize>,
        #[serde(flatten)]
        seen: Seen,
    },
    /// State that the test left changed.
    Changed {
        test: usize,
        name: String,
        before: String,
        after: String,
        line: Line,
        #[serde(default)]
        is_default: bool,
    },
    /// Something failed that is no test's own doing.
    Trouble {
        output: String,
    },
    TornDown,
    /// A wait was skipped.
    Skipped,
}

#[derive(Deserialize)]
pub struct Seen {
    what: String,
    pub subject: String,
    /// The length of a wait, or the edge of a nap.
    value: f64,
    count: u32,
    #[serde(default)]
    thread: u64,
    line: Line,
}

impl Message {
    /// `keys` has the key of each test of the job. What is said of any other is dropped.
    pub fn tell(self, keys: &HashMap<usize, u64>, emit: &mut dyn FnMut(Event)) {
        match self {
            Message::Start { test } if keys.contains_key(&test) => emit(Event::Started(test)),
            Message::Finish { test, status: Some(status), time, output } if keys.contains_key(&test) => {
                emit(Event::Finished { test, status, duration: Some(duration(time)), output });
            }
            Message::Touch { tests, seen } => {
                let touches = tests.iter().filter_map(|test| seen.by(*keys.get(test)?));
                touches.for_each(|touch| emit(Event::Touched(touch)));
            }
            Message::Changed { test, name, before, after, line, is_default } => {
                let Some(&key) = keys.get(&test) else { return };
                emit(Event::Touched(Touch::of(key, What::changed([&name, &before, &after], is_default), 1, line)));
            }
            Message::Trouble { output } => emit(Event::Trouble(output)),
            Message::TornDown => emit(Event::TornDown),
            Message::Skipped => emit(Event::SkippedWait),
            _ => {}
        }
    }
}

impl Seen {
    pub fn by(&self, key: u64) -> Option<Touch> {
        let subject = self.subject.clone();
        let what = match self.what.as_str() {
            "thread" => What::Thread,
            "child" => What::Child(subject),
            kind @ ("sleep" | "timeout") => {
                What::Wait(Wait { length: duration(self.value), is_sleep: kind == "sleep" })
            }
            "timer" => What::TimerReading,
            "clock" => What::ClockReading,
            "zone" => What::Zone,
            "locale" => What::Locale,
            "cpus" => What::CpuCount,
            "entropy" => What::Entropy,
            "read" => What::Read(subject.parse().ok()?),
            "write" => What::Write(subject.parse().ok()?),
            "list" => What::List(subject.parse().ok()?),
            "create" => What::Create(subject),
            "move" => subject.split_once('\0').map(|(from, to)| What::Move { from: from.into(), to: to.into() })?,
            "listen" => What::Listen(subject),
            "connect" => What::Connect(subject),
            "nap" => What::Nap { edge: self.value as u64 },
            _ => return None,
        };
        Some(Touch { thread: self.thread, ..Touch::of(key, what, self.count, self.line.clone()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_line_speaks_only_of_a_test_of_the_job(
            line in r#"\{"event":"(start|finish|changed|touch)","test":-?[0-2],"tests":\[[0-2]\],"status":"(passed|.)","time":-?1e[0-9]{1,3},"value":-?1e[0-9]{1,2},"count":1,"what":"(sleep|read|nap)","subject":"[a-z:é]{0,6}","output":".?","name":".?","before":"","after":""\}"#,
        ) {
            let mut check = |event| match event {
                Event::Started(test) | Event::Finished { test, .. } => assert_eq!(test, 0),
                event => assert!(matches!(event, Event::Touched(Touch { test: 7, .. }))),
            };
            serde_json::from_str(&line).into_iter().for_each(|it: Message| it.tell(&[(0, 7)].into(), &mut check));
        }
    }
}
