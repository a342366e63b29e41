//! Adds to a test binary's command what nextest would.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::super::flags::HarnessArgs;
use super::super::project::Binary;
use super::rules::{NO_GROUP, Terms};
use super::scripts::Scripts;
use crate::model::Kind;
use crate::runners::{Driver, Job, Launch, SetUp, Sharing};

pub struct Isolated {
    inner: Box<dyn Driver>,
    scripts: Arc<Scripts>,
    binary_id: String,
    uses_libtest: bool,
    /// Nextest's names for the package's programs, and their paths.
    programs: Vec<(String, std::ffi::OsString)>,
    /// For each test of the unit.
    terms: Vec<Terms>,
}

impl Isolated {
    pub fn new(
        inner: Box<dyn Driver>,
        scripts: Arc<Scripts>,
        binary: &Binary,
        binary_id: String,
        terms: Vec<Terms>,
    ) -> Isolated {
        let mut programs = Vec::new();
        for (variable, path) in &binary.capture.variables {
            let names = variable.to_str().and_then(|name| name.strip_prefix("CARGO_BIN_EXE_"));
            let names = names.into_iter().flat_map(|name| [name.to_owned(), name.replace('-', "_")]);
            programs.extend(names.map(|name| (format!("NEXTEST_BIN_EXE_{name}"), path.clone())));
        }
        Isolated { inner, scripts, binary_id, uses_libtest: binary.uses_libtest, programs, terms }
    }

    fn any_needs(&self, tests: &[usize], script: usize) -> bool {
        tests.iter().any(|&test| self.terms[test].scripts.contains(&script))
    }
}

impl Driver for Isolated {
    fn launch(&self, job: &Job) -> Result<Launch> {
        let mut launch = self.inner.launch(job)?;
        let (command, terms) = (&mut launch.command, &self.terms[job.tests[0]]);
        command.envs(self.scripts.variables(|script| self.any_needs(job.tests, script), job.slot));
        command.envs(self.programs.iter().cloned());
        // A test that sees that it is under nextest may count on having the process to itself.
        if job.conditions.iter().any(|condition| condition.kind() == Kind::SharedProcess) {
            return Ok(launch);
        }
        // libtest refuses a flag that deflake has already given.
        let extra = &terms.extra_args;
        command.args(if self.uses_libtest { HarnessArgs::parse(extra)?.passed_on } else { extra.clone() });
        let (name, group) = (job.unit.tests[job.tests[0]].real_name(), terms.needs.group.as_ref());
        command.envs(self.scripts.common.iter().cloned()).envs([
            ("NEXTEST_EXECUTION_MODE", "process-per-test"),
            ("NEXTEST_BINARY_ID", &self.binary_id),
            ("NEXTEST_TEST_NAME", name),
            ("NEXTEST_ATTEMPT", "1"),
            ("NEXTEST_TOTAL_ATTEMPTS", "1"),
            ("NEXTEST_TEST_GROUP", group.map_or(NO_GROUP, |group| &group.name)),
            ("NEXTEST_TEST_GLOBAL_SLOT", &job.seat.among_all.to_string()),
            ("NEXTEST_TEST_GROUP_SLOT", &group.map_or("none".to_owned(), |_| job.seat.in_group.to_string())),
        ]);
        let run = Scripts::run_id(job.seed);
        command.env("NEXTEST_ATTEMPT_ID", format!("{run}:{}${name}", self.binary_id)).env("NEXTEST_RUN_ID", run);
        Ok(launch)
    }

    fn set_up(&self, set_up: &SetUp) -> Result<()> {
        self.scripts.run(|script| self.any_needs(set_up.tests, script), set_up)
    }

    fn prepare(&self, kind: Kind, until: Option<Instant>, announce: &dyn Fn(&str)) -> Result<()> {
        self.inner.prepare(kind, until, announce)
    }

    fn is_nearly_prepared(&self) -> bool {
        self.inner.is_nearly_prepared()
    }

    fn sharing(&self) -> Option<Sharing> {
        self.inner.sharing()
    }

    fn failures_hide_trouble(&self) -> bool {
        false
    }
}
