//! Legal but unlucky conditions.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Resource;
use super::schedule::Schedule;
use crate::text;

/// A family of trials that the user can switch on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Different test orders, and tests alone
    Order,
    /// Tests side by side
    Parallel,
    /// More passes over what the first left behind
    Leftover,
    /// The same test twice in one process (pytest and Go)
    Repeat,
    /// More values of PYTHONHASHSEED than the plain rounds have
    HashSeed,
    /// Hundreds more seeds for quick tests that draw entropy
    Entropy,
    /// A pause that outlasts a sleep or timeout, or that comes between two writes or after a spawn
    Stall,
    /// Two tests paused at the variable, file, port or descriptors that they share
    Pair,
    /// Midnight, month end, leap day and other awkward moments
    Clock,
    /// Other time zones
    Zone,
    /// Other orders of folder listings
    Listing,
    /// File times that move only by the kernel's tick
    FileTimes,
    /// File times in whole seconds; only on request
    WholeSeconds,
    /// Other locales
    Locale,
    /// Other numbers of CPUs
    Cpus,
    /// Threads interrupted between any two steps
    Preempt,
    /// One thread at a time, held at chosen steps, with sleeps and timeouts skipped
    Schedule,
    /// Go's race detector
    RaceDetector,
    /// Busy CPUs
    Load,
    /// A late reply from a server that the test did not start
    LateReply,
    /// In a nextest project, tests in one process; what only this shows fails a hunt only if it is named
    SharedProcess,
    /// No outside network; only on request, or to explain a failure
    Offline,
    /// The seed of `#[deflake::test]`, forced in a replay
    #[value(hide = true)]
    TestSeed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Condition {
    Stall {
        at: StallPoint,
        length: Duration,
    },
    /// The trial's first test is held at its `step`th approach to `resource` while the others run.
    /// Even steps come just before a call, odd ones just after it.
    Pair {
        resource: Resource,
        step: u32,
        /// The step at which the others are in turn held while the first finishes.
        swap: Option<u32>,
        limit: Duration,
    },
    /// With `crossing`, the clock starts just short of `at` and reaches it before that reading, counted from 0.
    Clock {
        at: Timestamp,
        crossing: Option<u32>,
    },
    Zone(String),
    Listing(Listing),
    /// The times of new files are multiples of this.
    FileTimes(Duration),
    /// The earlier pass runs this many times.
    Reruns(u32),
    /// The monotonic clock starts where the seed says, for generators that seed themselves from it.
    SeededUptime,
    Locale(String),
    Cpus(u32),
    Preempt(Preempt),
    Schedule(Schedule),
    RaceDetector,
    Load,
    /// The test's `request`th write to a TCP connection, counted from 0, reaches the server `length` late.
    LateReply {
        request: u32,
        length: Duration,
    },
    /// Tests that usually get a process each share one. It comes last among a trial's conditions.
    SharedProcess,
    Offline,
    TestSeed(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum StallPoint {
    /// The test's other threads, while one of them is in a sleep or timeout of this length.
    Outlast(Duration),
    /// The end of the test's nth sleep or timed wait.
    Wait(u32),
    /// Just after the test's nth reading of the monotonic clock.
    Reading(u32),
    /// The same for the calendar clock, where the probe tells the two apart.
    Calendar(u32),
    /// The start of the nth thread that the test spawns. Thread 0 is the test itself, just after it spawns one.
    Thread(u32),
    /// Step 2n is just before the test's call n of this kind, and 2n+1 just after it.
    Step(Call, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Call {
    /// The first reading of the monotonic clock from each place in the project's own code.
    Site,
    /// One that starts a child.
    Spawn,
    /// The return from `fork` in the child.
    Forked,
    /// One that creates or empties a file.
    Create,
    /// A write to a file, pipe or socket.
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Listing {
    Sorted,
    Reversed,
    Shuffled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Preempt {
    /// Naps at the places that this seed picks.
    Seeded(u64),
    /// A nap at one edge of the instrumented build.
    At(u64),
    /// The instrumented build with no naps: the control.
    Idle,
}

impl StallPoint {
    /// The start of every thread that the test spawns. `probe/stall.rs` knows this number too.
    pub const ALL_THREADS: StallPoint = StallPoint::Thread(u32::MAX);
}

impl Kind {
    /// These mean nothing to most frameworks, so their absence is no loss to report.
    pub const OF_SOME_RUNNERS: [Kind; 3] = [Kind::Repeat, Kind::HashSeed, Kind::RaceDetector];
}

impl Condition {
    pub fn kind(&self) -> Kind {
        match self {
            Condition::Stall { .. } => Kind::Stall,
            Condition::Pair { .. } => Kind::Pair,
            Condition::Clock { .. } => Kind::Clock,
            Condition::Zone(_) => Kind::Zone,
            Condition::Listing(_) => Kind::Listing,
            Condition::FileTimes(_) => Kind::FileTimes,
            Condition::Reruns(_) => Kind::Leftover,
            Condition::SeededUptime => Kind::Entropy,
            Condition::Locale(_) => Kind::Locale,
            Condition::Cpus(_) => Kind::Cpus,
            Condition::Preempt(_) => Kind::Preempt,
            Condition::Schedule(_) => Kind::Schedule,
            Condition::RaceDetector => Kind::RaceDetector,
            Condition::Load => Kind::Load,
            Condition::LateReply { .. } => Kind::LateReply,
            Condition::SharedProcess => Kind::SharedProcess,
            Condition::Offline => Kind::Offline,
            Condition::TestSeed(_) => Kind::TestSeed,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Condition::Stall { at, length } => {
                let length = text::duration(*length);
                match at {
                    StallPoint::Outlast(wait) => format!("other threads held past its {} wait", text::duration(*wait)),
                    StallPoint::Wait(_) => format!("a timer {length} late"),
                    StallPoint::Reading(_) | StallPoint::Calendar(_) => {
                        format!("paused {length} after reading the time")
                    }
                    &StallPoint::ALL_THREADS => format!("its threads started {length} late"),
                    StallPoint::Thread(0) => format!("paused {length} after starting a thread"),
                    StallPoint::Thread(thread) => format!("thread {thread} started {length} late"),
                    StallPoint::Step(Call::Forked, _) => format!("its forked child started {length} late"),
                    StallPoint::Step(call, step) => {
                        let doing = match call {
                            Call::Site => "reading the time",
                            Call::Spawn | Call::Forked => "starting a child",
                            Call::Create => "creating a file",
                            Call::Write => "a write",
                        };
                        format!("paused {length} {} {doing}", if step % 2 == 0 { "before" } else { "after" })
                    }
                }
            }
            Condition::Pair { resource, .. } => format!("paused at {}", resource.describe()),
            Condition::Clock { at, crossing: None } => format!("clock at {}", at.strftime("%a %Y-%m-%d %H:%M:%S UTC")),
            Condition::Clock { at, .. } => format!("clock ticking over to {}", at.strftime("%Y-%m-%d %H:%M:%S UTC")),
            Condition::Zone(zone) => format!("in zone {zone}"),
            Condition::Listing(order) => format!("folders listed {order}"),
            Condition::FileTimes(grain) => format!("with file times in steps of {}", text::duration(*grain)),
            Condition::Reruns(runs) => format!("after {}", text::count(*runs as usize, "earlier run")),
            Condition::SeededUptime => "with the machine's uptime seeded".to_owned(),
            Condition::Locale(locale) => format!("in locale {locale}"),
            Condition::Cpus(cpus) => format!("on {}", text::count(*cpus as usize, "CPU")),
            Condition::Preempt(Preempt::Idle) => "not preempted".to_owned(),
            Condition::Preempt(_) => "threads preempted".to_owned(),
            Condition::Schedule(schedule) => schedule.describe(),
            Condition::TestSeed(seed) => format!("with DEFLAKE_SEED={seed}"),
            Condition::RaceDetector => "under the race detector".to_owned(),
            Condition::LateReply { length, .. } => format!("with a server's reply {} late", text::duration(*length)),
            Condition::SharedProcess => "in one process with other tests".to_owned(),
            Condition::Load => "under CPU load".to_owned(),
            Condition::Offline => "with no outside network".to_owned(),
        }
    }
}
