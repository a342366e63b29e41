//! Finds a project's framework and runtime, and makes the command that starts them with the plugins.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use super::script::{self, Script};
use super::{Framework, bun};
use crate::exit::Problem;
use crate::runners::{NotInstalled, Request};
use crate::sys::{self, RealPath, RunOptions};

macro_rules! embed {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("plugin/", $name)))),*] };
}

#[rustfmt::skip]
const PLUGINS: &[(&str, &str)] = embed![
    "session.cjs", "order.cjs", "harness.cjs", "clock.cjs", "timers.cjs", "entropy.cjs", "files.cjs", "outside.cjs",
    "pair.cjs", "vitest-main.cjs", "vitest-runner.mjs", "jest-main.cjs", "jest-host.cjs", "jest-runner.cjs",
    "bun-preload.cjs", "changes.cjs", "closures.cjs", "code-cache.cjs", "worker.cjs", "jest-team.cjs", "residue.cjs",
    "idle.cjs"
];

pub struct JsProject {
    pub framework: Framework,
    /// With no links in it, as the runtimes spell paths.
    pub folder: PathBuf,
    /// Holds the plugins and the caches.
    pub own: PathBuf,
    pub script: Script,
    pub versions: Vec<String>,
    /// The program that runs JavaScript, and its first arguments.
    runtime: Vec<PathBuf>,
}

/// The frameworks that the `test` script starts.
fn scripted(folder: &Path) -> Vec<Framework> {
    let scripts = read_manifest(folder).map(|manifest| scripts(&manifest)).unwrap_or_default();
    let all = [Framework::Vitest, Framework::Jest, Framework::Bun];
    all.into_iter().filter(|&one| Script::of(&scripts, one).is_some()).collect()
}

/// Whether the folder has a `test` script that starts no framework there, as `pnpm -r test` does.
pub fn passes_tests_on(folder: &Path) -> bool {
    read_manifest(folder).is_ok_and(|manifest| manifest["scripts"]["test"].is_string()) && scripted(folder).is_empty()
}

/// Whether the folder has settings for the framework of this name.
pub fn has_config(folder: &Path, name: &str) -> bool {
    let has_file = |name: &str| {
        ["js", "ts", "mjs", "mts", "cjs", "json"].iter().any(|end| folder.join(format!("{name}.config.{end}")).exists())
    };
    has_file(name)
        || (name == "vitest" && has_file("vite"))
        || (name == "bun" && folder.join("bunfig.toml").exists())
        || read_manifest(folder).is_ok_and(|manifest| manifest.get(name).is_some())
}

/// Whether `folder` is the top of a project that is tested with `framework`.
pub fn uses(folder: &Path, framework: Framework) -> bool {
    let Ok(manifest) = read_manifest(folder) else { return false };
    let scripted = scripted(folder);
    let packages =
        || ["devDependencies", "dependencies"].into_iter().filter_map(|key| manifest[key].as_object()).flatten();
    // A wrapper may bring Vitest with it, and then only its plugins are listed.
    let depends = |name: &str| packages().any(|(it, _)| it == name || (name == "vitest" && it.starts_with("@vitest/")));
    let has_config = |name: &str| {
        ["js", "ts", "mjs", "mts", "cjs", "json"].iter().any(|end| folder.join(format!("{name}.config.{end}")).exists())
    };
    let is_there = |name: &str| depends(name) || has_config(name) || manifest.get(name).is_some();
    match framework {
        _ if !scripted.is_empty() => scripted.contains(&framework),
        Framework::Bun => {
            let is_buns = ["bunfig.toml", "bun.lock", "bun.lockb"].iter().any(|file| folder.join(file).exists());
            is_buns && manifest["scripts"].get("test").is_none() && !is_there("vitest") && !is_there("jest")
        }
        _ => is_there(framework.name()),
    }
}

impl JsProject {
    pub fn find(framework: Framework, request: Request) -> Result<JsProject> {
        let spec = request.spec;
        let folder = spec.folder.real_path()?;
        let mut script = match spec.command_words()? {
            Some(words) => Script::read(&words, framework, true).ok_or_else(|| {
                let example = framework.command();
                Problem::Usage(format!("suite {}: `command` must start {example} itself, not a script", spec.name))
            })?,
            None if folder.join("package.json").exists() => {
                Script::of(&scripts(&read_manifest(&folder)?), framework).unwrap_or_default()
            }
            None => Script::default(),
        };
        script.is_serial |= script::is_serial(&spec.args);
        script.arguments.extend_from_slice(&spec.args);
        script.arguments.retain(|flag| !["-i", "--runInBand"].contains(&flag.as_str()));
        let own = tempfile::Builder::new().prefix("js").tempdir_in(request.query.scratch.path())?.keep();
        for (name, source) in PLUGINS {
            fs::write(own.join(name), source).context("cannot write the plugins to the temp folder")?;
        }
        let mut project = JsProject { framework, folder, own, script, versions: Vec::new(), runtime: Vec::new() };
        if framework == Framework::Bun { project.find_bun() } else { project.find_node() }?;
        Ok(project)
    }

    fn find_bun(&mut self) -> Result<()> {
        self.runtime = vec![self.above("node_modules/.bin/bun").unwrap_or_else(|| "bun".into())];
        let version = self.ask(&["--version"]).ok_or_else(|| {
            NotInstalled("bun is neither on PATH nor in node_modules; `npm install --no-save bun` gets it".to_owned())
        })?;
        self.accept("bun", &version, [1, 3])?;
        bun::write_config(&self.folder, &self.own)
    }

    fn find_node(&mut self) -> Result<()> {
        let name = self.framework.name();
        // Yarn's Plug'n'Play has no node_modules, and only `yarn node` can find a package.
        let is_plugged = self.above(".pnp.cjs").is_some();
        self.runtime = if is_plugged { vec!["yarn".into(), "node".into()] } else { vec!["node".into()] };
        let node = self
            .ask(&["--version"])
            .ok_or_else(|| NotInstalled(format!("{name} needs {}, which is not on PATH", self.runtime[0].display())))?;
        self.accept("node", node.trim_start_matches('v'), [18, 0])?;
        let version = match self.above(&format!("node_modules/{name}")) {
            Some(package) => read_manifest(&package)?["version"].as_str().map(str::to_owned),
            None if is_plugged => self.ask(&["-p", &format!("require('{name}/package.json').version")]),
            None => None,
        };
        let version = version.ok_or_else(|| {
            let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
            let manager = locks.iter().find(|(file, _)| self.above(file).is_some()).map_or("npm", |(_, name)| name);
            NotInstalled(format!("{name} is not installed in {}; run `{manager} install`", self.folder.display()))
        })?;
        self.accept(name, &version, if self.framework == Framework::Vitest { [2, 1] } else { [28, 1] })
    }

    fn accept(&mut self, name: &str, version: &str, oldest: [u32; 2]) -> Result<()> {
        let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
        if numbers.as_slice() < oldest.as_slice() {
            return Err(NotInstalled(format!(
                "{name} {version} is too old: deflake needs {}.{} or later; `--runner command` can hunt any version",
                oldest[0], oldest[1]
            ))
            .into());
        }
        self.versions.push(format!("{name} {version}"));
        Ok(())
    }

    fn above(&self, path: &str) -> Option<PathBuf> {
        self.folder.ancestors().map(|folder| folder.join(path)).find(|path| path.exists())
    }

    fn runtime(&self) -> Command {
        let mut command = Command::new(sys::program(self.runtime[0].as_ref()));
        command.args(&self.runtime[1..]).current_dir(&self.folder);
        command
    }

    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let answer = sys::finish(self.runtime().args(arguments), RunOptions::LISTING).ok()?;
        answer.status.success().then(|| answer.stdout.trim().to_owned())
    }

    /// The command that carries out the plan in `plan`, which names `files`.
    pub fn command(&self, plan: &Path, files: &[&Path], is_gate: bool) -> Command {
        let mut command = self.runtime();
        // As a package manager runs a script.
        let tools = self.folder.ancestors().map(|folder| folder.join("node_modules/.bin")).filter(|bin| bin.exists());
        let path = std::env::var_os("PATH").unwrap_or_default();
        command.env("PATH", std::env::join_paths(tools.chain(std::env::split_paths(&path))).unwrap_or(path));
        command.envs(self.script.env.iter().cloned());
        command.env("DEFLAKE_JS_PLAN", plan).env("DEFLAKE_JS_PLUGIN", self.own.join("session.cjs"));
        match self.framework {
            Framework::Bun => bun::add_arguments(&mut command, self, files, is_gate),
            other => {
                command.env("NODE_COMPILE_CACHE", self.own.join("compiled")).args(&self.script.node_flags);
                command.arg(self.own.join(format!("{}-main.cjs", other.name())));
            }
        }
        command
    }
}

fn read_manifest(folder: &Path) -> Result<Value, Problem> {
    let path = folder.join("package.json");
    let refuse = |why: String| Problem::NoSuite(format!("cannot read {}: {why}", path.display()));
    let text = fs::read_to_string(&path).map_err(|error| refuse(error.to_string()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| refuse(error.to_string()))
}

fn scripts(manifest: &Value) -> BTreeMap<String, String> {
    let all = manifest["scripts"].as_object().into_iter().flatten();
    all.filter_map(|(name, line)| Some((name.clone(), line.as_str()?.to_owned()))).collect()
}
