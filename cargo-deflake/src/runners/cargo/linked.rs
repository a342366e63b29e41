//! The command's side of `probe/linked.rs`: the pauses that a second build links in where the probe cannot load.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::model::Condition;
use crate::model::condition::{Preempt, StallPoint};

pub const SOURCE: &str = include_str!("../../../probe/linked.rs");
pub const VARIABLE: &str = "DEFLAKE_PAUSES";
/// Each thread prints it as a line, when threads are being counted.
pub const MARK: &str = "@deflake-thread";
/// The main thread and the test's own.
pub const OWN_THREADS: u32 = 2;

/// The value of `VARIABLE`, if a condition needs one.
pub fn plan(conditions: &[Condition], max_stall: Duration) -> Result<Option<String>> {
    let mut plan = None;
    for condition in conditions {
        plan = Some(match *condition {
            Condition::Preempt(Preempt::Idle) => (2, 0, Duration::ZERO),
            Condition::Preempt(Preempt::Seeded(seed)) => (3, seed, max_stall),
            Condition::Stall { at: StallPoint::ALL_THREADS, length } => (4, 0, length),
            Condition::Stall { at: StallPoint::Thread(nth @ 1..), length } => (4, u64::from(nth) + 1, length),
            // This is a control, in which the test's own thread would be the late one.
            Condition::Stall { at: StallPoint::Thread(0), .. } => continue,
            Condition::Preempt(_) | Condition::Stall { .. } => {
                bail!("`{condition}` needs the probe, which cannot load here")
            }
            _ => continue,
        });
    }
    Ok(plan.map(|(mode, value, time)| format!("{mode} {value} {}", time.as_micros())))
}

/// The object file for a target, which is compiled beside `source` the first time.
pub fn object(rustc: &OsStr, target: Option<&OsString>, source: &Path) -> Result<PathBuf> {
    let name = target.and_then(|target| Path::new(target).file_name()).unwrap_or("host".as_ref());
    let object = source.with_file_name(OsString::from_iter([name, ".o".as_ref()]));
    if !object.exists() {
        // Cargo runs several compilers at once.
        let draft = tempfile::tempdir_in(source.parent().unwrap_or(source))?;
        let mut compile = Command::new(rustc);
        compile.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "-Copt-level=2", "-Cpanic=abort"]);
        compile
            .args(["-Ccodegen-units=1", "--cap-lints=allow"])
            .args(target.iter().flat_map(|it| ["--target".as_ref(), it.as_os_str()]));
        ensure!(
            compile.arg(source).arg("-o").arg(draft.path().join("o")).status()?.success(),
            "the pauses did not compile"
        );
        std::fs::rename(draft.path().join("o"), &object)
            .or_else(|error| if object.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(object)
}
