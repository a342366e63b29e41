//! What the history keeps of one run, and how a hunt's report or a JUnit file becomes that.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use serde::Serialize;

use crate::junit::{Case, Results};
use crate::model::{Status, seed};
use crate::report::{Report, TestReport, Verdict};
use crate::stats::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Hunt,
    Gate,
    Verify,
    Import,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Origin::Hunt => "hunt",
            Origin::Gate => "gate",
            Origin::Verify => "verify",
            Origin::Import => "import",
        }
    }

    pub fn named(name: &str) -> Origin {
        let own = [Origin::Hunt, Origin::Gate, Origin::Verify];
        own.into_iter().find(|source| source.name() == name).unwrap_or(Origin::Import)
    }

    /// Whether a failure in it costs a build.
    pub fn is_ci(self) -> bool {
        matches!(self, Origin::Gate | Origin::Import)
    }
}

/// What a run showed about a test that its counts cannot say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// It failed in a hunt that may have caused the failure itself.
    Unconfirmed,
    /// The code of that run holds a fix that passed verification.
    Fixed,
}

impl Remark {
    pub fn name(self) -> &'static str {
        match self {
            Remark::Unconfirmed => "unconfirmed",
            Remark::Fixed => "fixed",
        }
    }

    pub fn named(name: &str) -> Option<Remark> {
        [Remark::Unconfirmed, Remark::Fixed].into_iter().find(|remark| remark.name() == name)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub source: Origin,
    pub started: Timestamp,
    pub seconds: f64,
    /// Names the code that ran. Without it, a run is never compared with another for flakiness.
    pub commit: Option<String>,
    pub machine: String,
    pub seed: Option<u64>,
}

/// One test's part in a run. With both tallies empty, the test was there but gave no evidence.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub id: String,
    pub file: Option<String>,
    /// The id is one of ours, rather than what a JUnit file tells of it.
    pub own: bool,
    pub plain: Tally,
    pub provoked: Tally,
    pub message: Option<String>,
    pub remark: Option<Remark>,
}

#[derive(Clone, Debug)]
pub struct Recording {
    /// A digest of each file that it came from. A recording whose digests are all known is not kept again.
    pub digests: Vec<i64>,
    pub run: Run,
    pub samples: Vec<Sample>,
}

impl Sample {
    pub fn of_case(case: &Case) -> Sample {
        let failures = case.failed_attempts();
        Sample {
            id: case.id.clone(),
            file: case.file.clone(),
            plain: Tally { runs: failures + u32::from(case.status == Status::Passed), failures },
            message: case.failure().map(|(message, _)| message.to_owned()),
            ..Sample::default()
        }
    }

    fn of_hunted(test: &TestReport) -> Sample {
        let known = Sample { id: test.id.clone(), file: test.file.clone(), own: true, ..Sample::default() };
        let message = test.failure.as_ref().map(|failure| failure.message.clone());
        let [plain, provoked] = [test.plain - test.resumed[0], test.provoked - test.resumed[1]];
        match test.verdict {
            Verdict::Unconfirmed => Sample { message, remark: Some(Remark::Unconfirmed), ..known },
            // A hunt that lost a shard clears no test.
            Verdict::NotRun => known,
            _ => Sample { plain, provoked, message, ..known },
        }
    }
}

impl Recording {
    /// A run that has no file to be imported from again.
    pub fn once(run: Run, samples: Vec<Sample>) -> Recording {
        Recording { digests: vec![RandomState::new().hash_one(run.started) as i64], run, samples }
    }

    pub fn of_hunt(report: &Report, machine: Option<String>) -> Recording {
        let tests = report.tests.iter().fold(0, |digest, test| seed::hash::mix(digest, seed::of_name(&test.id)));
        Recording {
            digests: vec![seed::of_name(&format!("hunt {} {} {tests}", report.seed, report.started)) as i64],
            run: Run {
                source: Origin::Hunt,
                started: report.started,
                seconds: report.seconds,
                commit: report.commit.clone().filter(|_| !report.dirty),
                machine: machine.unwrap_or_else(|| format!("{}-{}", report.machine.os, report.machine.arch)),
                seed: Some(report.seed),
            },
            samples: report.tests.iter().map(Sample::of_hunted).collect(),
        }
    }

    /// `run` gives what the file does not.
    pub fn of_junit(results: &Results, run: Run) -> Recording {
        // Two runs can write the same bytes if the file has no time in it. Then only the commit tells them apart.
        let origin = results.started.map_or_else(|| format!("{:?}", run.commit), |started| started.to_string());
        let digest = results.cases.iter().fold(seed::of_name(&origin), |digest, case| {
            let facts = format!("{} {:?} {} {}", case.id, case.status, case.seconds, case.reruns.len());
            seed::hash::mix(digest, seed::of_name(&facts))
        });
        let seconds = |case: &Case| case.seconds + case.reruns.iter().map(|rerun| rerun.seconds).sum::<f64>();
        Recording {
            digests: vec![digest as i64],
            run: Run {
                started: results.started.map_or(run.started, |started| started.min(run.started)),
                seconds: results.seconds.unwrap_or_else(|| results.cases.iter().map(seconds).sum()),
                ..run
            },
            samples: results.cases.iter().map(Sample::of_case).collect(),
        }
    }

    pub fn absorb(&mut self, mut other: Recording) {
        self.digests.append(&mut other.digests);
        self.samples.append(&mut other.samples);
        self.run.seconds += other.run.seconds;
    }
}
