//! The roles that this program plays for cargo: a target runner that notes how a test binary would have been run,
//! a wrapper for rustdoc, and a compiler wrapper that adds hooks.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The folder for captures. While it is set, this program is the target runner.
pub const CAPTURE_VARIABLE: &str = "DEFLAKE_CAPTURE";
/// Set for doctests: where to keep their binaries, which rustdoc is about to delete.
pub const KEEP_VARIABLE: &str = "DEFLAKE_CAPTURE_KEEP";
/// If set, a captured doctest fails, so that rustdoc prints `MARK` under the doctest's name.
pub const FAIL_VARIABLE: &str = "DEFLAKE_CAPTURE_FAIL";
/// The probe's library, or the source of the pauses to link in. While it is set, this program is the compiler wrapper.
pub const INSTRUMENT_VARIABLE: &str = "DEFLAKE_INSTRUMENT";
/// The folders of the workspace's packages, listed as in `PATH`.
pub const MEMBERS_VARIABLE: &str = "DEFLAKE_MEMBERS";
/// A file with a doctest's compile error. While it is set, this program prints that and fails.
pub const ERROR_VARIABLE: &str = "DEFLAKE_COMPILE_ERROR";
/// The real rustdoc. While it is set, this program stands in for rustdoc.
pub const RUSTDOC_VARIABLE: &str = "DEFLAKE_RUSTDOC";
/// The flag that gives rustdoc a target runner. Set before cargo 1.89, which gives it none itself.
pub const RUNNER_FLAG_VARIABLE: &str = "DEFLAKE_RUSTDOC_RUNNER_FLAG";
pub const MARK: &str = "deflake-capture:";

/// A binary of merged doctests starts this program once for each, with the doctest's number in `DOCTEST_NUMBER`.
const DOCTEST_PROGRAM: &str = "RUSTDOC_DOCTEST_BIN_PATH";
const DOCTEST_NUMBER: &str = "RUSTDOC_DOCTEST_RUN_NB_TEST";
/// Says that `RUSTC_BOOTSTRAP` is ours, and so not for the tests.
const UNLOCKED_VARIABLE: &str = "DEFLAKE_UNLOCKED";
const MERGED_VARIABLE: &str = "DEFLAKE_CAPTURE_MERGED";

/// How cargo would have run a test binary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    pub program: PathBuf,
    pub folder: PathBuf,
    /// Only the variables that differ from deflake's own.
    pub variables: Vec<(OsString, OsString)>,
}

/// Plays a role if cargo started this program for one.
pub fn run_if_asked() -> Option<Result<ExitCode>> {
    let words: Vec<OsString> = env::args_os().skip(1).collect();
    let path = |name| env::var_os(name).map(PathBuf::from);
    let is_compiler =
        |word: &OsString| Path::new(word).file_stem().is_some_and(|name| name.to_string_lossy().contains("rustc"));
    if let Some(library) = path(INSTRUMENT_VARIABLE).filter(|_| words.first().is_some_and(is_compiler)) {
        return Some(compile(&words, &library));
    }
    if let Some(rustdoc) = path(RUSTDOC_VARIABLE) {
        return Some(document(&words, &rustdoc));
    }
    if let Some(file) = path(ERROR_VARIABLE) {
        return Some(
            fs::read_to_string(file)
                .map(|error| crate::text::say(&error))
                .map(|()| ExitCode::FAILURE)
                .map_err(Into::into),
        );
    }
    path(CAPTURE_VARIABLE).map(|folder| capture(&words, &folder))
}

/// Unlocks JSON events for rustdoc alone. Build scripts watch the variable, so if cargo saw it, it would rebuild.
fn document(words: &[OsString], rustdoc: &Path) -> Result<ExitCode> {
    let mut command = Command::new(rustdoc);
    command.args(words).env_remove(RUSTDOC_VARIABLE);
    let runner_flag = env::var_os(RUNNER_FLAG_VARIABLE);
    if let Some(flag) = &runner_flag {
        // `--show-output` keeps it from merging doctests, which those versions do in a way that we cannot follow.
        command.args(["--test-args=--show-output", "-Zunstable-options"]).arg(flag).arg(env::current_exe()?);
    }
    if env::var_os("RUSTC_BOOTSTRAP").is_none() {
        // Rustdoc passes `-Z` on to the compiler, for which only `1` unlocks it.
        command.env("RUSTC_BOOTSTRAP", if runner_flag.is_some() { "1" } else { "deflake" }).env(UNLOCKED_VARIABLE, "1");
    }
    Ok(ExitCode::from(command.status()?.code().unwrap_or(1) as u8))
}

fn capture(words: &[OsString], folder: &Path) -> Result<ExitCode> {
    let merged = env::var_os(MERGED_VARIABLE).map(PathBuf::from);
    let mut program =
        std::path::absolute(merged.as_deref().or(words.first().map(Path::new)).context("no program to capture")?)?;
    if let Some(keep) = env::var_os(KEEP_VARIABLE).filter(|_| merged.is_none()) {
        let kept = Path::new(&keep).join(format!("{}{}", unique_name(), env::consts::EXE_SUFFIX));
        fs::hard_link(&program, &kept).or_else(|_| fs::copy(&program, &kept).map(drop))?;
        if contains(&kept, DOCTEST_NUMBER) {
            let mut harness = Command::new(&kept);
            harness.args(&words[1..]).env(DOCTEST_PROGRAM, env::current_exe()?).env(MERGED_VARIABLE, &kept);
            return Ok(ExitCode::from(u8::from(!harness.status()?.success())));
        }
        program = kept;
    }
    let is_ours = |name: &OsString| name == DOCTEST_PROGRAM || name.to_string_lossy().starts_with("DEFLAKE_");
    let is_unlocked = env::var_os(UNLOCKED_VARIABLE).is_some();
    let variables =
        env::vars_os().filter(|(name, _)| !(is_ours(name) || (name == "RUSTC_BOOTSTRAP" && is_unlocked))).collect();
    let name = unique_name();
    fs::write(folder.join(&name), serde_json::to_vec(&Capture { program, folder: env::current_dir()?, variables })?)?;
    if env::var_os(FAIL_VARIABLE).is_some() {
        crate::text::say(&format!("{MARK}{name}"));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Names sort in the order that they were made.
fn unique_name() -> String {
    format!("{:020}-{}", jiff::Timestamp::now().as_nanosecond(), std::process::id())
}

pub fn contains(program: &Path, text: &str) -> bool {
    let pattern = regex::bytes::Regex::new(&regex::escape(text)).expect("an escaped pattern is valid");
    fs::read(program).is_ok_and(|bytes| pattern.is_match(&bytes))
}

fn compile(words: &[OsString], library: &Path) -> Result<ExitCode> {
    let mut rustc = Command::new(&words[0]);
    rustc.args(&words[1..]);
    let has = |flag: &str, is_value: &dyn Fn(&str) -> bool| {
        words.windows(2).any(|pair| pair[0] == flag && is_value(&pair[1].to_string_lossy()))
    };
    let is_query = !has("--crate-name", &|name| name != "___");
    let runs_in_the_build = has("--crate-name", &|name| name.starts_with("build_script_"))
        || has("--crate-type", &|kind| kind == "proc-macro");
    let [members, package] = [MEMBERS_VARIABLE, "CARGO_MANIFEST_DIR"].map(|name| env::var_os(name).unwrap_or_default());
    let is_linked = library.extension().is_some_and(|extension| extension == "rs");
    if !is_query && !runs_in_the_build && env::split_paths(&members).any(|member| member == package) {
        rustc.args(["-Cpasses=sancov-module", "-Cllvm-args=-sanitizer-coverage-level=3"]);
        // Guards need sections that only some linkers make.
        rustc.arg(format!("-Cllvm-args=-sanitizer-coverage-trace-pc{}", if is_linked { "" } else { "-guard" }));
    }
    if !is_query && !runs_in_the_build && !is_linked {
        // With no sanitizer asked for, this pass changes nothing but atomics.
        rustc.args(["-Cpasses=tsan", "-Cllvm-args=-tsan-instrument-func-entry-exit=0", "-Cforce-frame-pointers=yes"]);
    }
    // Anything that links an instrumented crate needs the hooks, build scripts too. Outside a trial they do nothing.
    let link = |argument: &std::ffi::OsStr| OsString::from_iter(["-Clink-arg=".as_ref(), argument]);
    if !is_query && is_linked {
        let target = words.windows(2).find(|pair| pair[0] == "--target").map(|pair| &pair[1]);
        rustc.arg(link(super::linked::object(&words[0], target, library)?.as_os_str()));
        // The object comes last, and GNU's linker looks for what it calls only in what follows.
        let is_mingw =
            target.map_or(cfg!(all(windows, target_env = "gnu")), |it| it.to_string_lossy().contains("windows-gnu"));
        let is_linux = target.map_or(cfg!(target_os = "linux"), |it| it.to_string_lossy().contains("linux"));
        let libraries: &[&str] = if is_mingw {
            &["-lkernel32"]
        } else if is_linux {
            &["-lpthread", "-lc"]
        } else {
            &[]
        };
        rustc.args(libraries.iter().map(|name| link(name.as_ref())));
    } else if !is_query {
        let folder = library.parent().unwrap_or(library);
        rustc.args(
            [library.as_os_str(), "-Xlinker".as_ref(), "-rpath".as_ref(), "-Xlinker".as_ref(), folder.as_os_str()]
                .map(link),
        );
    }
    Ok(ExitCode::from(rustc.status()?.code().unwrap_or(1) as u8))
}
