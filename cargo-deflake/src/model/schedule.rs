//! A schedule of a test's threads, and the trace of one run under it. docs/scheduling.md explains both.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

#[path = "../../probe/schedule/op.rs"]
mod op;
pub use op::{End, Op};

/// The probe has room for no more.
pub const MOST_HOLDS: usize = 8;

/// The fixed order, and the holds that depart from it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Schedule {
    pub holds: Vec<Hold>,
    /// Sleeps and timeouts really pass.
    pub is_real_time: bool,
}

/// Threads are numbered as they start, the test's own first. Step 2n is before a thread's operation n, and 2n+1 after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hold {
    pub thread: u32,
    pub step: u32,
    pub until: Until,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Until {
    /// No other thread can run.
    Idle,
    /// That, or the others have taken this many steps.
    Steps(u32),
    Time(Duration),
}

#[derive(Clone, Debug)]
pub struct Trace {
    /// Of a long loop, only the start and the end.
    pub events: Vec<Event>,
    /// The return addresses of each site, innermost first, if the run was located.
    pub frames: HashMap<u64, Vec<u64>>,
    /// For each site that the project's own code leads to, how many calls lie in between.
    pub distances: HashMap<u64, u32>,
    pub end: End,
    /// An estimate that a busy machine hardly changes.
    pub cost: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub op: Op,
    pub thread: u32,
    /// The step before it.
    pub step: u32,
    /// What it acts on. `Op` lists the exceptions.
    pub address: u64,
    /// The address is an offset in the program, and so means the same in another process.
    pub is_static: bool,
    pub site: u64,
    /// Whether another thread might run, before it and after it.
    pub rivals: [bool; 2],
}

impl Schedule {
    pub fn with_holds(&self, holds: Vec<Hold>) -> Schedule {
        Schedule { holds, is_real_time: self.is_real_time }
    }

    /// The thread that is held for a time, and for how long.
    pub fn stall(&self) -> Option<(u32, Duration)> {
        self.holds
            .iter()
            .find_map(|hold| if let Until::Time(time) = hold.until { Some((hold.thread, time)) } else { None })
    }

    pub fn describe(&self) -> String {
        match (self.stall(), self.holds.as_slice()) {
            (Some((thread, time)), _) => format!("{} {} late", thread_name(thread), crate::text::duration(time)),
            (None, []) => "threads in a fixed order".to_owned(),
            (None, [hold]) => format!("{} held at one step", thread_name(hold.thread)),
            (None, holds) => format!("threads held at {} steps", holds.len()),
        }
    }

    pub fn parse(text: &str) -> Option<Schedule> {
        let (text, is_real_time) = text.strip_suffix(",real").map_or((text, false), |rest| (rest, true));
        let hold = |text: &str| {
            let (thread, rest) = text.split_once('@')?;
            let (step, until) = match (rest.split_once('+'), rest.split_once(':')) {
                (Some((step, steps)), _) => (step, Until::Steps(steps.parse().ok().filter(|&steps| steps > 0)?)),
                (_, Some((step, time))) => {
                    let milliseconds =
                        time.strip_suffix("ms")?.parse().ok().filter(|time| (1..3_600_000).contains(time))?;
                    (step, Until::Time(Duration::from_millis(milliseconds)))
                }
                _ => (rest, Until::Idle),
            };
            Some(Hold { thread: thread.parse().ok()?, step: step.parse().ok()?, until })
        };
        let holds = if text == "fixed" { Vec::new() } else { text.split(',').map(hold).collect::<Option<_>>()? };
        (holds.len() <= MOST_HOLDS).then_some(Schedule { holds, is_real_time })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |&Hold { thread, step, until }: &Hold| match until {
            Until::Idle => format!("{thread}@{step}"),
            Until::Steps(steps) => format!("{thread}@{step}+{steps}"),
            Until::Time(time) => format!("{thread}@{step}:{}ms", time.as_millis()),
        };
        let holds = self.holds.iter().map(spell).collect::<Vec<_>>().join(",");
        write!(f, "{}{}", if holds.is_empty() { "fixed" } else { &holds }, if self.is_real_time { ",real" } else { "" })
    }
}

pub fn thread_name(thread: u32) -> String {
    if thread == 0 { "the test".to_owned() } else { format!("thread {thread}") }
}

impl Op {
    /// Whether a thread did it, as opposed to a remark of the scheduler's.
    pub fn is_operation(self) -> bool {
        !matches!(self, Op::Held | Op::Released | Op::Stuck | Op::Frame | Op::Distance)
    }
}

impl Trace {
    /// Whether the scheduler was in charge to the end.
    pub fn is_whole(&self) -> bool {
        matches!(self.end, End::Finished | End::Deadlock)
    }

    pub fn stuck(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.op == Op::Stuck)
    }
}
