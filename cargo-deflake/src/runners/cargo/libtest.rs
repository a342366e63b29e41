//! Runs the tests of one test binary.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use anyhow::{Context, Result};

use super::events::LibtestDecoder;
use super::listing::{self, JSON_FLAGS, Listing, ORDER_FILE_VARIABLE, Protocol};
use super::project::Binary;
use super::symbols::{self, Statics};
use super::{Shared, instrument, linked, shuffle};
use crate::exit::Problem;
use crate::model::condition::{Call, Preempt, StallPoint};
use crate::model::{Condition, Kind, Status, Test};
use crate::probe::{Entry, OwnCode};
use crate::runners::{Driver, Job, Launch, Results, Sharing};
use crate::sys::RealPath;
use crate::text;

pub struct Libtest {
    shared: Arc<Shared>,
    plain: Build,
    instrumented: OnceLock<Build>,
    /// For each test of the unit, its place in the binary's list.
    places: Vec<usize>,
    indexes: Arc<HashMap<String, usize>>,
}

pub struct Build {
    binary: Binary,
    /// As the kernel spells it.
    program: PathBuf,
    listing: Listing,
    statics: OnceLock<Statics>,
    own_code: OnceLock<OwnCode>,
}

impl Build {
    pub fn new(binary: Binary, listing: Listing) -> Result<Build> {
        let (statics, own_code) = Default::default();
        Ok(Build { program: binary.capture.program.real_path()?, binary, listing, statics, own_code })
    }
}

impl Libtest {
    /// `tests` are the selected ones, each with its place in the listing.
    pub fn new(shared: Arc<Shared>, plain: Build, tests: &[(usize, Test)]) -> Libtest {
        let indexes =
            Arc::new(tests.iter().enumerate().map(|(index, (_, test))| (test.real_name().to_owned(), index)).collect());
        Libtest {
            shared,
            plain,
            instrumented: OnceLock::new(),
            places: tests.iter().map(|(place, _)| *place).collect(),
            indexes,
        }
    }

    /// Whether a condition runs in the second build.
    fn is_hooked(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Preempt | Kind::Schedule) || (kind == Kind::Stall && !self.plain.listing.is_probed)
    }

    fn second_build(&self) -> &instrument::Instrumented {
        &self.shared.instrumented[usize::from(self.plain.listing.is_probed)]
    }

    /// The arguments that choose the tests at these places, which are sorted: the shorter of two lists.
    fn selection(&self, places: &[usize]) -> Vec<&str> {
        let all = &self.plain.listing.tests;
        if places.len() * 2 <= all.len() {
            return places.iter().map(|&place| all[place].name.as_str()).collect();
        }
        let unwanted = (0..all.len()).filter(|place| places.binary_search(place).is_err());
        unwanted.flat_map(|place| ["--skip", &all[place].name]).collect()
    }

    fn sorted_places(&self, tests: &[usize]) -> Vec<usize> {
        BTreeSet::from_iter(tests.iter().map(|&test| self.places[test])).into_iter().collect()
    }

    fn statics<'a>(&self, build: &'a Build) -> &'a Statics {
        build.statics.get_or_init(|| symbols::statics(&self.shared.project, &build.program))
    }

    fn alone(&self, build: &Build, job: &Job, mut command: Command) -> Launch {
        let name = job.unit.tests[job.tests[0]].real_name();
        if build.listing.protocol != Protocol::Opaque {
            command.args(["--exact", name]);
            command.args(build.listing.tests[self.places[job.tests[0]]].ignore.then_some("--ignored"));
        }
        if job.bare {
            command.envs(std::env::var_os("RUST_BACKTRACE").map(|value| ("RUST_BACKTRACE", value)));
        }
        let judge = if build.binary.uses_libtest { judge_libtest } else { judge_program };
        let entry = build.listing.is_probed.then(|| Entry::WholeProcess(name.to_owned()));
        Launch {
            command,
            results: Results::ExitCode(judge),
            entry,
            program: Some(build.program.clone()),
            files: Vec::new(),
        }
    }

    /// The wanted tests first. The other slots hold one unwanted test, which is then skipped: name filters would
    /// disturb the order.
    fn fill_table(&self, build: &Build, job: &Job, command: &mut Command) -> Result<Vec<u32>> {
        let mut order: Vec<u32> = job.tests.iter().map(|&test| self.places[test] as u32).collect();
        let all = &build.listing.tests;
        if order.len() < all.len() {
            let wanted = HashSet::<u32>::from_iter(order.iter().copied());
            let unwanted = (0..all.len() as u32).find(|place| !wanted.contains(place)).unwrap_or(0);
            command.args(["--exact", "--skip", &all[unwanted as usize].name]);
            order.resize(all.len(), unwanted);
        }
        // The probe would write past the end of the table.
        if order.len() > all.len() {
            let why = format!("one process of {} can run at most {}", job.unit.id, text::count(all.len(), "test"));
            return Err(Problem::Usage(format!("{why}, as many as it has; name each only once")).into());
        }
        Ok(order)
    }

    fn choose_shuffle(&self, build: &Build, job: &Job, command: &mut Command) {
        let (places, all) = (self.sorted_places(job.tests), &build.listing.tests);
        let names: Vec<&str> = places.iter().map(|&place| all[place].name.as_str()).collect();
        let wanted: Vec<usize> =
            job.tests.iter().filter_map(|&test| places.binary_search(&self.places[test]).ok()).collect();
        command.arg(format!("--shuffle-seed={}", shuffle::seed_for(&names, &wanted, job.seed))).arg("--exact");
        command.args(self.selection(&places));
    }
}

impl Driver for Libtest {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let build = match job.conditions.iter().any(|condition| self.is_hooked(condition.kind())) {
            true => self.instrumented.get().context("the second build is missing")?,
            false => &self.plain,
        };
        let mut command = build.binary.capture.command(&self.shared.project.runner);
        command.args(&self.shared.harness_args);
        let protocol = build.listing.protocol;
        if job.bare || matches!(protocol, Protocol::OneByOne | Protocol::Opaque) {
            return Ok(self.alone(build, job, command));
        }
        listing::unlock(&mut command, &build.binary);
        command.args(JSON_FLAGS).arg("--include-ignored").arg(format!("--test-threads={}", job.threads));
        command.env_remove("RUST_TEST_NOCAPTURE").env_remove("RUST_TEST_SHUFFLE").env_remove("RUST_TEST_SHUFFLE_SEED");
        command.args(job.verbose.then_some("--show-output"));
        command.args((!build.listing.is_probed && build.binary.uses_libtest).then_some("--report-time"));
        let (mut table, mut files) = (None, Vec::new());
        match (protocol, job.tests) {
            (Protocol::OrderFile, tests) => {
                let mut file = tempfile::NamedTempFile::new_in(job.folder)?;
                file.write_all(
                    tests
                        .iter()
                        .map(|&test| format!("{}\n", job.unit.tests[test].real_name()))
                        .collect::<String>()
                        .as_bytes(),
                )?;
                command.env(ORDER_FILE_VARIABLE, file.path());
                files.push(file.into_temp_path());
            }
            (_, &[test]) => _ = command.args(["--exact", job.unit.tests[test].real_name()]),
            (Protocol::Table(offset), _) => table = Some((offset, self.fill_table(build, job, &mut command)?)),
            _ => self.choose_shuffle(build, job, &mut command),
        }
        let mut decoder = LibtestDecoder::new(Arc::clone(&self.indexes));
        let is_idle = job.conditions.contains(&Condition::Preempt(Preempt::Idle));
        if !build.listing.is_probed {
            command.envs(linked::plan(job.conditions, job.max_stall)?.map(|plan| (linked::VARIABLE, plan)));
            decoder.counted = (is_idle && job.tests.len() == 1).then(|| (job.unit.tests[job.tests[0]].key, 0));
        }
        let watched = if is_idle { self.statics(build).own.clone() } else { Vec::new() };
        let is_placed = |condition: &Condition| {
            matches!(condition, Condition::Schedule(_) | Condition::Stall { at: StallPoint::Step(Call::Site, _), .. })
        };
        let own_code = match job.conditions.iter().any(is_placed) {
            true => build.own_code.get_or_init(|| symbols::own_code(&self.shared.project, &build.program)).clone(),
            false => OwnCode::default(),
        };
        let binary = build.program.clone();
        let entry = build.listing.is_probed.then_some(Entry::Libtest { binary, table, watched, own_code });
        let results = Results::Stdout(Box::new(decoder));
        Ok(Launch { command, results, entry, program: Some(build.program.clone()), files })
    }

    fn prepare(&self, kind: Kind, until: Option<Instant>, announce: &dyn Fn(&str)) -> Result<()> {
        if self.is_hooked(kind) && self.instrumented.get().is_none() {
            let binary = self.second_build().binary(&self.shared.project, &self.plain.binary, until, announce)?;
            let listing = listing::list(&binary, &self.shared.project.runner, self.shared.probe.as_deref())?;
            let names = |listing: &Listing| listing.tests.iter().map(|test| test.name.clone()).collect::<Vec<_>>();
            anyhow::ensure!(names(&listing) == names(&self.plain.listing), "the tests changed during the hunt");
            let _ = self.instrumented.set(Build::new(binary, listing)?);
        }
        Ok(())
    }

    fn failures_hide_trouble(&self) -> bool {
        !self.plain.binary.uses_libtest && !matches!(self.plain.listing.protocol, Protocol::OneByOne | Protocol::Opaque)
    }

    fn can_name(&self, tests: &[usize]) -> bool {
        let length = || self.selection(&self.sorted_places(tests)).iter().map(|word| word.len() + 3).sum::<usize>();
        self.plain.listing.protocol != Protocol::Shuffle || length() <= crate::sys::MOST_ARGUMENT_BYTES
    }

    fn is_nearly_prepared(&self) -> bool {
        self.second_build().has_been_built(&self.shared.project)
    }

    fn sharing(&self) -> Option<Sharing> {
        let Statics { own, has_foreign } = self.statics(&self.plain);
        if own.is_empty() { has_foreign.then_some(Sharing::InDependencies) } else { Some(Sharing::InOwnCode) }
    }
}

pub fn judge_program(status: ExitStatus, _output: &str) -> Status {
    match status.code() {
        Some(0) => Status::Passed,
        Some(_) => Status::Failed,
        None => Status::Crashed,
    }
}

/// The exit code is not enough: a test that calls `exit(0)` has not passed.
fn judge_libtest(status: ExitStatus, output: &str) -> Status {
    match output.rsplit_once("test result: ") {
        Some((_, summary)) if status.success() && summary.starts_with("ok. 1 passed") => Status::Passed,
        Some((_, summary)) if !status.success() && summary.starts_with("FAILED") => Status::Failed,
        _ => Status::Crashed,
    }
}
