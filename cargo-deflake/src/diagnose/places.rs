//! Turns the probe's backtraces into lines of the project's own code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Finding;
use crate::exec::Run;
use crate::model::condition::{Call, StallPoint};
use crate::model::{Condition, Resource, Trait, Unit};
use crate::probe::{Touch, What};
use crate::report::Cause;
use crate::report::diagnosis::{Place, State};
use crate::sources::Sources;
use crate::sys::{Frame, Symbols};
use crate::text;

const MOST_PLACES: usize = 5;

pub struct Locator<'a> {
    pub sources: &'a Sources,
    pub unit: &'a Unit,
    pub test: usize,
    pub finding: &'a Finding,
    pub shared: &'a BTreeSet<Resource>,
    /// A run of the tests involved, with backtraces.
    pub run: &'a Run,
}

/// A program's debug information is slow to load, and the findings of a hunt share few programs.
#[derive(Default)]
pub struct SymbolCache(Option<(PathBuf, Option<Symbols>)>);

impl SymbolCache {
    pub(super) fn of(&mut self, program: &Path) -> Option<&Symbols> {
        self.0.take_if(|(loaded, _)| loaded != program);
        self.0.get_or_insert_with(|| (program.to_owned(), Symbols::load(program))).1.as_ref()
    }
}

impl Locator<'_> {
    /// The places that bear on the cause.
    pub fn places(&self, cache: &mut SymbolCache) -> Vec<Place> {
        let symbols = self.run.program.as_deref().and_then(|program| cache.of(program));
        let mut places: Vec<(Place, u8)> = Vec::new();
        for &test in self.finding.culprits.iter().chain([&self.test]) {
            let place =
                |(file, line), what, state| Place { file, line, what, test: self.unit.tests[test].id.clone(), state };
            for touch in self.run.touches.iter().filter(|touch| touch.is_by(&self.unit.tests[test])) {
                let found = match touch.what {
                    What::StaticChanged { address } if self.is_source_of_state(test) => {
                        symbols.and_then(|symbols| self.declaration(symbols, address)).map(|(at, name)| {
                            place(at, format!("leaves the static {name} changed"), Some(State::Static(name)))
                        })
                    }
                    _ => self
                        .describe(touch)
                        .and_then(|what| Some(place(self.best_line(symbols, touch)?, what, state_of(touch)))),
                };
                let is_new =
                    |new: &Place| !places.iter().any(|(old, _)| (&old.file, old.line) == (&new.file, new.line));
                let Some(found) = found.filter(is_new) else { continue };
                places.push((found, self.rank(touch)));
                if matches!(touch.what, What::Nap { .. }) {
                    // A window often opens where a getter returns, and the fault is in its caller.
                    let caller = self.own_lines(symbols, touch).into_iter().nth(1);
                    places.extend(caller.map(|at| (place(at, "is its caller".to_owned(), None), self.rank(touch))));
                }
            }
        }
        let own_file = self.unit.tests[self.test].file.as_ref().filter(|_| self.finding.cause == Cause::Timing);
        places.sort_by_key(|(place, rank)| (own_file.is_some_and(|file| *file != place.file), *rank));
        places.into_iter().take(MOST_PLACES).map(|(place, _)| place).collect()
    }

    /// The pause leads, and the start of a thread says least.
    fn rank(&self, touch: &Touch) -> u8 {
        match touch.what {
            What::Site(site) if site == self.paused(Call::Site).map(|step| step / 2) => 0,
            What::Gap(..) => 0,
            What::Thread => 2,
            _ => 1,
        }
    }

    fn paused(&self, at: Call) -> Option<u32> {
        match self.finding.trial.conditions.first()? {
            &Condition::Stall { at: StallPoint::Step(call, step), .. } if call == at => Some(step),
            _ => None,
        }
    }

    /// Whether the pause that fails the test comes just before it starts a stopwatch that it later reads.
    pub fn starts_stopwatch_late(&self, cache: &mut SymbolCache) -> bool {
        let symbols = self.run.program.as_deref().and_then(|program| cache.of(program));
        let paused = self.paused(Call::Site).filter(|step| step % 2 == 0 && self.finding.hinges_on_call);
        let Some((symbols, paused)) = symbols.zip(paused.map(|step| step / 2)) else { return false };
        // What the test's own line calls, at each site from that one on.
        let callee = |touch: &Touch| {
            let frames: Vec<Frame> = touch.frames.iter().flat_map(|&frame| symbols.frames(frame)).collect();
            let is_tests = |it: &Frame| {
                own_file(&self.sources.root, &it.file).is_some_and(|file| !self.sources.is_product(&file, it.line))
            };
            frames.get(frames.iter().position(is_tests)?.checked_sub(1)?)?.function.clone()
        };
        let sites = self.run.touches.iter().filter(|it| matches!(it.what, What::Site(Some(site)) if site >= paused));
        let mut callees = sites.map(|touch| callee(touch).unwrap_or_default());
        callees.next().is_some_and(|first| first.ends_with("::now"))
            && callees.any(|later| later.ends_with("::now") || later.ends_with("::elapsed"))
    }

    /// A library has one clock for all its callers, so for a reading the test's own line says more.
    fn best_line(&self, symbols: Option<&Symbols>, touch: &Touch) -> Option<(String, u32)> {
        let mut lines = self.own_lines(symbols, touch);
        let is_reading = matches!(touch.what, What::Site(_) | What::TimerReading | What::ClockReading);
        let in_test = || lines.iter().position(|(file, line)| !self.sources.is_product(file, *line));
        let at = (is_reading && self.finding.cause == Cause::Timing).then(in_test).flatten().unwrap_or(0);
        (at < lines.len()).then(|| lines.swap_remove(at))
    }

    fn is_source_of_state(&self, test: usize) -> bool {
        matches!(self.finding.cause, Cause::Polluted | Cause::NeedsSetup) && test != self.test
    }

    /// What the touch does, if it bears on the cause.
    fn describe(&self, touch: &Touch) -> Option<String> {
        let outlasted = self.finding.trial.conditions.iter().find_map(|condition| match condition {
            Condition::Stall { at: StallPoint::Outlast(wait), .. } => Some(*wait),
            _ => None,
        });
        let is_aimed_at =
            |length: Duration| outlasted.is_none_or(|wait| (wait.mul_f64(0.7)..wait.mul_f64(1.3)).contains(&length));
        let is_shared = |resource: &Resource| self.shared.iter().any(|shared| shared.covers(resource));
        let is_by_culprit = self.finding.culprits.is_empty() || !touch.is_by(&self.unit.tests[self.test]);
        // What a polluter reads does no harm.
        let is_only_a_source = self.finding.cause == Cause::Polluted && is_by_culprit;
        let first = self.finding.trial.conditions.first();
        let pair = first.and_then(|it| {
            if let Condition::Pair { resource, step, .. } = it { Some((resource, step / 2)) } else { None }
        });
        let is_holder = touch.is_by(&self.unit.tests[self.finding.trial.tests[0]]);
        let half_written = self.run.touches.iter().find_map(|it| match &it.what {
            What::Gap(Call::Create, step, file) if self.paused(Call::Create) == Some(*step) => file.as_ref(),
            _ => None,
        });
        Some(match (self.finding.cause, &touch.what) {
            (_, &What::Site(Some(site))) => match self.paused(Call::Site)? {
                step if step == 2 * site => "measures time, and the pause comes just before".to_owned(),
                step if step == 2 * site + 1 => "measures time, and the pause comes just after".to_owned(),
                step if (step / 2).abs_diff(site) == 1 => "measures time".to_owned(),
                _ => return None,
            },
            (_, What::TimerReading) if self.paused(Call::Site).is_some() => return None,
            (_, &What::Gap(call, step, _)) if self.paused(call) == Some(step) => match call {
                Call::Spawn | Call::Forked => "starts a child",
                Call::Create => "creates the file",
                _ if step % 2 == 1 => "makes one of several writes",
                _ => "writes to the file",
            }
            .to_owned(),
            (_, What::Read(file)) if half_written == Some(file) => "looks at the file".to_owned(),
            (Cause::Race, What::Child(program)) if self.paused(Call::Spawn).is_none() => format!("starts {program}"),
            (_, &What::Release { nth, .. })
                if is_holder && matches!(pair, Some((Resource::Fork | Resource::FreePort, at)) if at == nth) =>
            {
                "closes the descriptor".to_owned()
            }
            (_, What::Child(program)) if matches!(pair, Some((Resource::Fork, _))) => format!("starts {program}"),
            (_, What::FreePort) if !is_holder && matches!(pair, Some((Resource::FreePort, _))) => {
                "asks for a free port".to_owned()
            }
            (_, &What::NumberCheck(nth)) if is_holder && pair == Some((&Resource::DescriptorNumbers, nth)) => {
                "uses a descriptor by its number".to_owned()
            }
            (Cause::Clock, What::Gap(Call::Create, ..)) if matches!(first, Some(Condition::FileTimes(_))) => {
                "writes a file".to_owned()
            }
            (Cause::Polluted | Cause::NeedsSetup | Cause::Leftover, What::Changed { name, before, after, .. })
                if is_by_culprit && self.finding.trial.earlier.is_empty() =>
            {
                format!("leaves {name} changed from {before} to {after}")
            }
            (Cause::Timing, What::Wait(wait)) if is_aimed_at(wait.length) => {
                format!("{} {}", if wait.is_sleep { "sleeps" } else { "waits at most" }, text::duration(wait.length))
            }
            (Cause::Timing, What::TimerReading) if !self.finding.trial.conditions.iter().any(holds_up_threads) => {
                "measures time".to_owned()
            }
            (Cause::Timing, What::ClockReading) if self.finding.trial.conditions.iter().any(is_on_calendar) => {
                "measures time".to_owned()
            }
            (Cause::Timing | Cause::Race, What::Thread) if self.unit.has(Trait::EventLoop) => {
                "starts background work".to_owned()
            }
            (Cause::Timing | Cause::Race, What::Thread) => "starts a thread".to_owned(),
            (Cause::Race, What::Nap { edge }) if Some(*edge) == self.finding.edge => {
                "can be interrupted here".to_owned()
            }
            (Cause::Timing | Cause::Leftover, What::Child(program)) => format!("starts {program}"),
            (Cause::Clock, What::ClockReading) => "reads the clock".to_owned(),
            (Cause::Timezone, What::Zone) => "uses the local zone".to_owned(),
            (Cause::Randomness, What::Entropy) => "draws entropy, for a hash map or a generator".to_owned(),
            (Cause::DirOrder, What::List(_)) => "lists a folder".to_owned(),
            (Cause::Environment, What::Locale) => "reads the locale".to_owned(),
            (Cause::Environment, What::CpuCount) => "counts the CPUs".to_owned(),
            (Cause::Network, What::Connect(address)) => format!("connects to {address}"),
            (_, What::Write(port @ Resource::Port(_))) if is_shared(port) => format!("listens on {}", port.describe()),
            (_, What::Read(Resource::Port(_))) => return None,
            // Every relative path uses the working folder, so only the victim's uses say anything.
            (_, What::Read(Resource::WorkingFolder)) if !touch.is_by(&self.unit.tests[self.test]) => return None,
            (_, What::Write(resource)) if is_shared(resource) => format!("changes {}", resource.describe()),
            (_, What::Read(resource) | What::List(resource)) if is_shared(resource) && !is_only_a_source => {
                format!("uses {}", resource.describe())
            }
            _ => return None,
        })
    }

    /// The project's own lines in a touch's backtrace, innermost first.
    fn own_lines(&self, symbols: Option<&Symbols>, touch: &Touch) -> Vec<(String, u32)> {
        let own =
            |(path, line): (PathBuf, u32)| Some((own_file(&self.sources.root, &path)?, line)).filter(|_| line > 0);
        let frames = touch.frames.iter().flat_map(|&frame| symbols.map(|symbols| symbols.frames(frame))).flatten();
        let lines = frames.map(|frame| (frame.file, frame.line));
        touch
            .line
            .iter()
            .map(|(file, line)| (self.sources.root.join(file), *line))
            .chain(lines)
            .filter_map(own)
            .collect()
    }

    /// Debug information is slow to search for data, so a static is looked up by name in the likely files.
    fn declaration(&self, symbols: &Symbols, address: u64) -> Option<((String, u32), String)> {
        let path = symbols.name(address)?;
        let parts: Vec<&str> =
            path.split(|c: char| !(c.is_alphanumeric() || c == '_')).filter(|part| !part.is_empty()).collect();
        if matches!(*parts.first()?, "std" | "core" | "alloc" | "test") {
            return None;
        }
        // `lazy_static` keeps the value in a static of its own, inside a function named after the user's.
        let name = parts.iter().find(|part| part.len() > 1 && !part.contains(|c: char| c.is_lowercase()))?;
        let own_files = [self.test]
            .iter()
            .chain(&self.finding.culprits)
            .filter_map(|&test| self.unit.tests[test].file.clone())
            .collect::<Vec<_>>();
        let package = own_files
            .first()
            .and_then(|file| file.rsplit_once("src/").or_else(|| file.rsplit_once("tests/")))
            .map_or("", |(package, _)| package);
        let modules = (1..parts.len()).rev().map(|end| parts[1..end].join("/"));
        let files = modules.flat_map(|module| match module.as_str() {
            "" => [format!("{package}src/lib.rs"), format!("{package}src/main.rs")],
            _ => [format!("{package}src/{module}.rs"), format!("{package}src/{module}/mod.rs")],
        });
        files.chain(own_files.iter().cloned()).find_map(|file| {
            let line = self.sources.static_line(&file, name)?;
            Some(((file, line), (*name).to_owned()))
        })
    }
}

/// The path from the root, if the file is the project's own.
pub fn own_file(root: &Path, path: &Path) -> Option<String> {
    let file =
        path.strip_prefix(root).ok().filter(|file| !file.starts_with("target") && !file.starts_with("vendor"))?;
    Some(file.to_string_lossy().into_owned())
}

fn state_of(touch: &Touch) -> Option<State> {
    match &touch.what {
        What::Changed { name, is_default: true, .. } => Some(State::DefaultArgument(name.clone())),
        What::Changed { name, .. } => Some(State::Value(name.clone())),
        What::Read(Resource::Static(path)) | What::Write(Resource::Static(path)) => {
            Some(State::Static(path.rsplit("::").next().unwrap_or(path).to_owned()))
        }
        _ => None,
    }
}

fn holds_up_threads(condition: &Condition) -> bool {
    matches!(condition, Condition::Stall { at: StallPoint::Outlast(_) | StallPoint::Thread(1..), .. })
}

fn is_on_calendar(condition: &Condition) -> bool {
    matches!(condition, Condition::Clock { .. } | Condition::Stall { at: StallPoint::Calendar(_), .. })
}
