//! Tells the probe what to do in one process, and reads back what it saw.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use super::touch::{Touch, What};
use super::wire::{self, Word, listing, preempt, stall};
use super::{log, trace};
use crate::model::condition::{Call, Listing, Preempt, StallPoint};
use crate::model::schedule::{Hold, Trace, Until};
use crate::model::{Condition, Resource, seed};
use crate::sys::Symbol;

/// A clock that is to cross a boundary starts this far short of it, which leaves time for the process to start.
const LEAD: Duration = Duration::from_secs(20);
/// Over four years, in nanoseconds, so that a seeded clock does not start behind the true one.
const LEAST_UPTIME: u64 = 1 << 57;

/// Where the project's own functions lie in a binary, in order. It is empty if the trial has no need to know.
pub type OwnCode = std::sync::Arc<[std::ops::Range<u32>]>;

/// How the probe learns which test is running.
#[derive(Clone, Debug)]
pub enum Entry {
    /// From the JSON events of this libtest binary. `table` is its offset and the test to put in each slot.
    Libtest { binary: PathBuf, table: Option<(u64, Vec<u32>)>, watched: Vec<Symbol>, own_code: OwnCode },
    /// Not at all: it is to find and reverse the table of these tests, in a listing.
    TableSearch { binary: PathBuf, names: String },
    /// The process runs only the test of this name.
    WholeProcess(String),
    /// From a runner's plugin, which calls `access` on `/.deflake/test/NAME`.
    Markers,
}

#[derive(Default)]
pub struct Setup<'a> {
    pub seed: u64,
    pub conditions: &'a [Condition],
    /// How many tests the process runs, and how many at once.
    pub tests: usize,
    pub threads: usize,
    pub max_stall: Duration,
    pub observe: bool,
    pub locate: bool,
    pub temp_folder: Option<&'a Path>,
    pub project_folder: Option<&'a Path>,
}

pub struct Arena {
    file: File,
    path: PathBuf,
}

impl Arena {
    pub fn new(entry: &Entry, setup: &Setup) -> io::Result<Arena> {
        let (file, path) = crate::sys::shared_file()?;
        ArenaPlan::new(entry, setup).write(Arena { file, path })
    }

    /// An arena that outlives deflake and that a run leaves unchanged, for a debugger.
    pub fn saved(entry: &Entry, setup: &Setup, path: PathBuf) -> io::Result<Arena> {
        let mut plan = ArenaPlan::new(entry, setup);
        plan.set(Word::Private, 1);
        plan.write(Arena { file: File::create(&path)?, path })
    }

    /// Makes `command` load the probe and use this arena.
    pub fn attach(&self, command: &mut Command, library: &Path) {
        preload(command, library);
        command.env(&*wire::ARENA_VARIABLE.to_string_lossy(), &self.path);
        command.env(&*wire::IDENTITY_VARIABLE.to_string_lossy(), "0:0");
    }

    pub fn was_loaded(&self) -> bool {
        self.get(Word::FirstProcess) != 0
    }

    pub fn found_harness(&self) -> bool {
        self.get(Word::HarnessProcess) != 0
    }

    pub fn saw_children(&self) -> bool {
        self.get(Word::HasChildren) != 0
    }

    pub fn table(&self) -> Option<u64> {
        Some(self.get(Word::Table)).filter(|&offset| offset != 0)
    }

    pub fn touches(&self) -> io::Result<Vec<Touch>> {
        let length = (self.get(Word::LogLength) as usize).min(wire::LOG_BYTES);
        let mut touches = log::parse(&self.read(wire::LOG_AT, length)?, self.incomplete_tests()?);
        if self.get(Word::UnprobedPrograms) == 0 {
            let parents = touches.iter().filter(|touch| matches!(touch.what, What::Child(_))).map(|touch| touch.test);
            let parents: BTreeSet<u64> = parents.collect();
            touches.extend(parents.into_iter().map(|test| Touch::of(test, What::ProbedChildren, 1, None)));
        }
        Ok(touches)
    }

    /// `None` unless the scheduler ran.
    pub fn trace(&self) -> io::Result<Option<Trace>> {
        let events @ 1.. = (self.get(Word::TraceLength) as usize).min(wire::MOST_EVENTS) else { return Ok(None) };
        let bytes = self.read(wire::TRACE_AT, events * wire::EVENT_WORDS * 8)?;
        Ok(trace::parse(&bytes, self.get(Word::ScheduleEnd), self.get(Word::ScheduleCost)))
    }

    fn incomplete_tests(&self) -> io::Result<BTreeSet<u64>> {
        Ok(match self.get(Word::IncompleteTests) as usize {
            0 => BTreeSet::new(),
            count @ ..=wire::MOST_INCOMPLETE => {
                let names = self.read(wire::INCOMPLETE_AT, count * 8)?;
                names.as_chunks().0.iter().map(|&name| u64::from_ne_bytes(name)).collect()
            }
            _ => BTreeSet::from([log::ANY_TEST]),
        })
    }

    fn get(&self, word: Word) -> u64 {
        self.read(word as usize * 8, 8).ok().and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_ne_bytes)
    }

    fn read(&self, at: usize, length: usize) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, vec![0; length]);
        file.seek(SeekFrom::Start(at as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

/// Makes `command` load the probe, which does nothing without an arena.
pub fn preload(command: &mut Command, library: &Path) {
    let set = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD").map(|(_, value)| value.map(OsString::from));
    let mut preload = OsString::from(library);
    if let Some(others) = set.unwrap_or_else(|| std::env::var_os("LD_PRELOAD")) {
        preload.extend([":".into(), others]);
    }
    command.env("LD_PRELOAD", preload);
}

fn encode(watched: &Symbol) -> Vec<u8> {
    /// The start of a large static is enough to see most changes.
    const MOST_BYTES: u64 = 256;
    let name = Resource::Static(watched.path.clone()).to_string();
    let head =
        [watched.address, watched.size.min(MOST_BYTES), name.len() as u64].map(|number| (number as u32).to_ne_bytes());
    [head.as_flattened(), name.as_bytes()].concat()
}

fn encode_hold(hold: &Hold) -> Vec<u8> {
    let (steps, time) = match hold.until {
        Until::Idle => (0, 0),
        Until::Steps(steps) => (steps.into(), 0),
        Until::Time(time) => (0, time.as_nanos() as u64),
    };
    let words: [u64; wire::HOLD_WORDS] = [hold.thread.into(), hold.step.into(), steps, time];
    words.map(u64::to_ne_bytes).concat()
}

/// The arena's header and texts before they are written.
struct ArenaPlan {
    header: [u64; wire::HEADER_BYTES / 8],
    texts: Vec<u8>,
}

impl ArenaPlan {
    fn new(entry: &Entry, setup: &Setup) -> ArenaPlan {
        let mut plan = ArenaPlan { header: [0; _], texts: Vec::new() };
        plan.set(Word::Seed, setup.seed);
        plan.set(Word::Observe, (setup.observe || setup.locate).into());
        plan.set(Word::Locate, setup.locate.into());
        plan.allow_stalls(setup.max_stall);
        setup.temp_folder.inspect(|folder| plan.set_path(Word::TempFolder, folder));
        setup.project_folder.inspect(|folder| plan.set_path(Word::ProjectFolder, folder));
        match entry {
            Entry::Libtest { binary, table, watched, own_code } => {
                if !own_code.is_empty() {
                    let bounds = own_code.iter().flat_map(|span| [span.start, span.end]);
                    plan.set_text(Word::OwnCode, &bounds.flat_map(u32::to_ne_bytes).collect::<Vec<_>>());
                }
                if !watched.is_empty() {
                    plan.set_text(Word::Statics, &watched.iter().flat_map(encode).collect::<Vec<_>>());
                }
                plan.set_path(Word::Harness, binary);
                if let Some((offset, order)) = table {
                    plan.set(Word::Table, *offset);
                    plan.set_text(Word::Order, &order.iter().flat_map(|index| index.to_ne_bytes()).collect::<Vec<_>>());
                }
            }
            Entry::TableSearch { binary, names } => {
                plan.set_path(Word::Harness, binary);
                plan.set_text(Word::ListedNames, names.as_bytes());
            }
            Entry::WholeProcess(name) => plan.set(Word::WholeTest, seed::of_name(name)),
            Entry::Markers => {}
        }
        setup.conditions.iter().for_each(|condition| plan.apply(condition, setup));
        plan
    }

    fn apply(&mut self, condition: &Condition, &Setup { tests, threads, seed, .. }: &Setup) {
        match condition {
            Condition::Stall { at, length } => {
                let (point, which) = match *at {
                    StallPoint::Outlast(wait) => (stall::OUTLAST, wait.as_nanos() as u64),
                    StallPoint::Wait(nth) => (stall::WAIT, nth.into()),
                    StallPoint::Reading(nth) => (stall::READING, nth.into()),
                    StallPoint::Calendar(nth) => (stall::CALENDAR, nth.into()),
                    StallPoint::Thread(nth) => (stall::THREAD, nth.into()),
                    StallPoint::Step(Call::Site, step) => (stall::SITE, step.into()),
                    StallPoint::Step(Call::Spawn, step) => (stall::SPAWN, step.into()),
                    StallPoint::Step(Call::Forked, step) => (stall::FORKED, step.into()),
                    StallPoint::Step(Call::Create, step) => (stall::CREATE, step.into()),
                    StallPoint::Step(Call::Write, step) => (stall::WRITE, step.into()),
                };
                self.set(Word::StallPoint, point);
                self.set(Word::StallWhich, which);
                self.set(Word::StallLength, length.as_nanos() as u64);
                self.allow_stalls(*length);
            }
            Condition::Pair { resource, step, swap, limit } => {
                self.set_text(Word::PairResource, resource.to_string().as_bytes());
                self.set(Word::PairStep, (*step).into());
                self.set(Word::PairSwap, swap.map_or(0, |step| u64::from(step) + 1));
                self.set(Word::PairLimit, limit.as_nanos() as u64);
                self.set(Word::PairPartners, tests.saturating_sub(1) as u64);
                self.allow_stalls(*limit);
            }
            Condition::Clock { at, crossing } => {
                let (at, now) = (at.as_nanosecond(), Timestamp::now().as_nanosecond());
                let lead = crossing.map_or(0, |_| LEAD.as_nanos() as i128);
                self.set(Word::FileTimesSince, now as u64);
                self.set(Word::ClockOffset, (at - lead - now) as u64);
                if let Some(reading) = *crossing {
                    self.set(Word::ClockBoundary, at as u64);
                    self.set(Word::ClockCrossing, reading.into());
                }
            }
            Condition::Listing(Listing::Sorted) => self.set(Word::Listing, listing::SORTED),
            Condition::Listing(Listing::Reversed) => self.set(Word::Listing, listing::REVERSED),
            Condition::Listing(Listing::Shuffled) => self.set(Word::Listing, listing::SHUFFLED),
            Condition::FileTimes(grain) => {
                self.set(Word::FileTimesSince, Timestamp::now().as_nanosecond() as u64);
                self.set(Word::FileTimeGrain, grain.as_nanos() as u64);
            }
            Condition::SeededUptime => self.set(Word::Uptime, LEAST_UPTIME + seed::derive(seed, "uptime", 0)),
            Condition::Cpus(cpus) => self.set(Word::Cpus, (*cpus).into()),
            Condition::Preempt(Preempt::Seeded(seed)) => self.preempt(preempt::SEEDED, *seed),
            Condition::Preempt(Preempt::At(edge)) => self.preempt(preempt::AT_EDGE, *edge),
            Condition::Schedule(schedule) => {
                self.set(Word::UnscheduledTests, tests.saturating_sub(threads) as u64);
                self.set(Word::ScheduledTests, threads as u64);
                self.set(Word::RealTime, schedule.is_real_time.into());
                self.set_text(Word::Holds, &schedule.holds.iter().flat_map(encode_hold).collect::<Vec<_>>());
                schedule.stall().inspect(|&(_, length)| self.allow_stalls(length));
            }
            Condition::LateReply { request, length } => {
                self.set(Word::LateRequest, (*request).into());
                self.set(Word::LateLength, length.as_nanos() as u64);
            }
            Condition::Offline => self.set(Word::Offline, 1),
            Condition::Preempt(Preempt::Idle)
            | Condition::Zone(_)
            | Condition::Locale(_)
            | Condition::Load
            | Condition::Reruns(_)
            | Condition::RaceDetector
            | Condition::SharedProcess
            | Condition::TestSeed(_) => {}
        }
    }

    fn preempt(&mut self, mode: u64, value: u64) {
        self.set(Word::Preempt, mode);
        self.set(Word::PreemptValue, value);
    }

    /// A replay may come from a hunt that allowed longer stalls than today's settings do.
    fn allow_stalls(&mut self, length: Duration) {
        self.set(Word::MaxStall, self.header[Word::MaxStall as usize].max(length.as_nanos() as u64));
    }

    fn set(&mut self, word: Word, value: u64) {
        self.header[word as usize] = value;
    }

    fn set_text(&mut self, word: Word, text: &[u8]) {
        self.set(word, ((wire::TEXT_AT + self.texts.len()) as u64) << 32 | text.len() as u64);
        self.texts.extend(text);
    }

    fn set_path(&mut self, word: Word, path: &Path) {
        self.set_text(word, path.as_os_str().as_encoded_bytes());
    }

    fn write(&self, mut arena: Arena) -> io::Result<Arena> {
        arena.file.set_len(wire::TEXT_AT as u64)?;
        arena.file.write_all(&self.header.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())?;
        arena.file.seek(SeekFrom::End(0))?;
        arena.file.write_all(&self.texts)?;
        Ok(arena)
    }
}
