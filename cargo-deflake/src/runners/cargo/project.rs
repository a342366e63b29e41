//! Talks to cargo: what the workspace holds, and how it would run each test binary.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand, TargetKind};

use super::flags::{CargoFlags, Targets};
use super::stand_in::{self, Capture};
use crate::exit::Problem;
use crate::sys::{self, Finished, RunOptions};

static SCRATCH_TARGET: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

/// From now on builds go to this target folder, whatever the flags say. A copy of the project must not use the user's.
pub fn build_in(folder: &Path) {
    SCRATCH_TARGET.get_or_init(|| folder.to_owned());
}

pub struct CargoProject {
    pub metadata: Metadata,
    pub flags: CargoFlags,
    pub rustdoc: PathBuf,
    pub rustdoc_flags: cargo_config2::Flags,
    pub toolchain: Option<String>,
    /// The 95 of Rust 1.95.
    pub rust_minor: u32,
    pub triple: String,
    pub host: String,
    /// The project's own target runner, such as an emulator.
    pub runner: Vec<OsString>,
    pub target_folder: PathBuf,
    /// This program, under a path with no spaces, since cargo splits a runner on them.
    stand_in: PathBuf,
    variables: Vec<(String, String)>,
    scratch: PathBuf,
}

/// A test binary.
#[derive(Clone, Debug)]
pub struct Binary {
    /// `package::label`.
    pub unit: String,
    /// `lib`, or a kind and a name such as `test/api`.
    pub label: String,
    pub uses_libtest: bool,
    pub source: PathBuf,
    pub capture: Capture,
}

impl CargoProject {
    pub fn find(flags: &CargoFlags, variables: Vec<(String, String)>, scratch: &Path) -> Result<CargoProject> {
        let flags =
            &CargoFlags { target_dir: SCRATCH_TARGET.get().or(flags.target_dir.as_ref()).cloned(), ..flags.clone() };
        let mut query = MetadataCommand::new();
        if let Some(path) = &flags.manifest_path {
            query.manifest_path(path);
        }
        let metadata = query.no_deps().exec().map_err(|error| match error {
            cargo_metadata::Error::CargoMetadata { stderr } => {
                Problem::NoSuite(stderr.trim().trim_start_matches("error: ").to_owned())
            }
            other => Problem::NoSuite(format!("cannot run cargo: {other}")),
        })?;
        let config = cargo_config2::Config::load().context("cannot read cargo's configuration")?;
        let triple = match config.build_target_for_cli(&flags.target)?.as_slice() {
            [] => config.host_triple()?.to_owned(),
            [triple] => triple.clone(),
            _ => {
                return Err(Problem::Usage(
                    "cargo is set to build several targets; choose one with --target".to_owned(),
                )
                .into());
            }
        };
        let runner =
            config.runner(&triple)?.map(|runner| [vec![runner.path.into()], runner.args].concat()).unwrap_or_default();
        let stand_in = scratch.join(format!("stand-in{}", env::consts::EXE_SUFFIX));
        if !stand_in.exists() {
            sys::link_program(&env::current_exe()?, &stand_in)?;
        }
        let target_folder =
            std::path::absolute(flags.target_dir.as_deref().unwrap_or(metadata.target_directory.as_std_path()))?;
        let rustdoc_flags = config.rustdocflags(&triple)?.unwrap_or_default();
        let toolchain = config
            .rustc_version()
            .ok()
            .map(|rustc| format!("rustc {}.{}.{} for {triple}", rustc.major, rustc.minor, rustc.patch.unwrap_or(0)));
        Ok(CargoProject {
            metadata,
            flags: flags.clone(),
            rustdoc: config.build.rustdoc.clone().unwrap_or_else(|| "rustdoc".into()),
            rustdoc_flags,
            toolchain,
            rust_minor: config.rustc_version().map_or(u32::MAX, |rustc| rustc.minor),
            host: config.host_triple()?.to_owned(),
            triple,
            runner,
            target_folder,
            stand_in,
            variables,
            scratch: scratch.to_owned(),
        })
    }

    pub fn cargo_test(&self, target_folder: Option<&Path>) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        // Cargo splits the variable that `capture` sets on spaces, and this setting goes before it.
        if self.stand_in.to_string_lossy().contains(char::is_whitespace) {
            let [triple, path] = [self.triple.as_str(), &self.stand_in.to_string_lossy()].map(toml::Value::from);
            cargo.arg("--config").arg(format!("target.{triple}.runner=[{path}]"));
        }
        cargo.arg("test").args(self.flags.for_build()).envs(self.variables.iter().cloned());
        if let Some(folder) = target_folder.or(self.flags.target_dir.as_deref()) {
            cargo.arg("--target-dir").arg(folder);
        }
        // `build.build-dir` holds the compiled code wherever the target folder is, and ours must not get into the user's.
        cargo.envs(
            target_folder.or(SCRATCH_TARGET.get().map(PathBuf::as_path)).map(|own| ("CARGO_BUILD_BUILD_DIR", own)),
        );
        cargo
    }

    /// Runs `cargo` with this program as its target runner. The captures are keyed by name, in the order made.
    pub fn capture(&self, cargo: &mut Command, options: RunOptions) -> Result<(Finished, Vec<(String, Capture)>)> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        let runner_variable = format!("CARGO_TARGET_{}_RUNNER", self.triple.to_uppercase().replace(['-', '.'], "_"));
        let done = sys::finish(
            cargo.env(&runner_variable, &self.stand_in).env(stand_in::CAPTURE_VARIABLE, folder.path()),
            options,
        )?;
        let is_passed_by_us = |name: &OsString| cargo.get_envs().any(|(ours, _)| ours == name);
        let mut captures = Vec::new();
        for entry in fs::read_dir(folder.path())? {
            let entry = entry?;
            let mut capture: Capture = serde_json::from_slice(&fs::read(entry.path())?)?;
            capture
                .variables
                .retain(|(name, value)| !is_passed_by_us(name) && env::var_os(name).as_ref() != Some(value));
            captures.push((entry.file_name().to_string_lossy().into_owned(), capture));
        }
        captures.sort_by(|a, b| a.0.cmp(&b.0));
        Ok((done, captures))
    }

    /// Builds the test binaries of `targets` with `cargo`, a command from `cargo_test`.
    pub fn binaries(&self, cargo: &mut Command, targets: &Targets, options: RunOptions) -> Result<Vec<Binary>> {
        cargo.args(targets.for_build()).arg("--message-format=json-render-diagnostics");
        let (done, captures) = self.capture(cargo, options)?;
        require_success(&done)?;
        let artifact = |line| match serde_json::from_str(line) {
            Ok(Message::CompilerArtifact(artifact)) if artifact.profile.test => {
                Some((artifact.executable.clone()?.into(), artifact))
            }
            _ => None,
        };
        let artifacts: HashMap<PathBuf, Artifact> =
            done.stdout.lines().filter(|line| line.contains(r#""executable":""#)).filter_map(artifact).collect();
        let binary = |(_, capture): (String, Capture)| {
            let artifact = artifacts
                .get(&capture.program)
                .with_context(|| format!("cargo did not say what {} is", capture.program.display()))?;
            Ok(describe(artifact, capture))
        };
        captures.into_iter().map(binary).collect()
    }
}

pub fn require_success(cargo: &Finished) -> Result<(), Problem> {
    match cargo.status.success() {
        true => Ok(()),
        false if cargo.stderr.is_empty() => {
            Err(Problem::NoSuite("the tests did not build; cargo's message is above".to_owned()))
        }
        false => Err(Problem::NoSuite(format!(
            "the tests did not build:\n{}",
            crate::excerpt::Excerpt::of(cargo.stderr.trim_end())
        ))),
    }
}

fn describe(artifact: &Artifact, capture: Capture) -> Binary {
    let target = &artifact.target;
    let kind = match target.kind.first() {
        Some(TargetKind::Bin) => "bin",
        Some(TargetKind::Test) => "test",
        Some(TargetKind::Example) => "example",
        Some(TargetKind::Bench) => "bench",
        _ => "lib",
    };
    let label = if kind == "lib" { kind.to_owned() } else { format!("{kind}/{}", target.name) };
    // Cargo's messages say neither the package's name nor whether a target has libtest's harness.
    let text = fs::read_to_string(&artifact.manifest_path).unwrap_or_default();
    let manifest: toml::Table = text.trim_start_matches('\u{feff}').parse().unwrap_or_default();
    let package = ["package", "project"]
        .iter()
        .find_map(|table| manifest.get(*table)?.get("name")?.as_str())
        .unwrap_or(&target.name);
    let is_this = |entry: &&toml::Value| entry.get("name").and_then(toml::Value::as_str) == Some(&target.name);
    let entry =
        manifest.get(kind).and_then(|entries| entries.as_array().map_or(Some(entries), |all| all.iter().find(is_this)));
    let uses_libtest = entry.and_then(|entry| entry.get("harness")?.as_bool()).unwrap_or(true);
    Binary { unit: format!("{package}::{label}"), label, uses_libtest, source: target.src_path.clone().into(), capture }
}

impl Capture {
    pub fn command(&self, runner: &[OsString]) -> Command {
        let mut words = runner.iter().map(Path::new).chain([self.program.as_path()]);
        let mut command = Command::new(words.next().unwrap_or(&self.program));
        // A backtrace takes about 0.1 s, which would swamp short tests and change their timing.
        command.args(words).current_dir(&self.folder).env_remove("RUST_BACKTRACE").envs(self.variables.iter().cloned());
        command
    }

    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.variables
            .iter()
            .find(|(other, _)| other == name)
            .map(|(_, value)| value.clone())
            .or_else(|| env::var_os(name))
    }
}
