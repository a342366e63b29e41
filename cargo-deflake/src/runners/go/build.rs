//! Talks to the go command: finds the packages, and builds their test binaries through an overlay.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::flags::GoArgs;
use super::library::{self, Loss};
use super::variables;
use crate::excerpt::Excerpt;
use crate::exit::{Exit, Problem};
use crate::runners::{NotInstalled, Request, relative};
use crate::sys::{self, RunOptions};
use crate::text;

const ORDER: &str = include_str!("overlay/order.go");
const ORDER_FILE: &str = "deflake_order_test.go";
const STATE: &str = include_str!("overlay/state.go");
const STATE_FILE: &str = "deflake_state_test.go";
const STEPS: &str = include_str!("overlay/steps.go");

/// The file that stands in for each path.
type Overlay = BTreeMap<PathBuf, PathBuf>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    Plain,
    /// With a call before each statement of the project.
    Stepped,
    Race,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Package {
    pub import_path: String,
    pub name: String,
    pub dir: PathBuf,
    go_files: Vec<String>,
    test_go_files: Vec<String>,
    x_test_go_files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct GoEnv {
    pub goroot: PathBuf,
    pub goversion: String,
    goos: String,
    gomodcache: PathBuf,
    cc: String,
}

pub struct Builder {
    words: Vec<String>,
    variables: Vec<(String, String)>,
    pub folder: PathBuf,
    pub args: GoArgs,
    pub env: GoEnv,
    pub packages: Vec<Package>,
    /// Holds the overlays and the binaries.
    home: PathBuf,
    /// The changes to the standard library, or why there can be none.
    library: Result<Overlay, String>,
    /// What the edits that did not fit would have given, and the file of each.
    pub losses: BTreeMap<Loss, &'static str>,
    /// Whether the plain binaries can name the variables that a test changes.
    has_state: bool,
    stepped: OnceLock<Result<Overlay, String>>,
}

impl Package {
    pub fn test_files(&self) -> impl Iterator<Item = PathBuf> {
        self.test_go_files.iter().chain(&self.x_test_go_files).map(|file| self.dir.join(file))
    }

    /// The name that `go test -c` gives the binary.
    fn binary_name(&self) -> String {
        let is_version =
            |part: &&str| part.strip_prefix('v').and_then(|n| n.parse::<u32>().ok()).is_some_and(|n| n > 1);
        let mut parts = self.import_path.rsplit('/');
        let last = parts.next().unwrap_or_default();
        let name = if is_version(&last) { parts.next().unwrap_or(last) } else { last };
        format!("{name}.test{}", std::env::consts::EXE_SUFFIX)
    }
}

impl Builder {
    pub fn new(request: Request) -> Result<Builder> {
        let (spec, variables) = (request.spec, request.variables());
        let words = spec.command_words()?.unwrap_or_else(|| vec!["go".to_owned()]);
        let query = ["env", "-json", "GOROOT", "GOVERSION", "GOOS", "GOMODCACHE", "CC"];
        let env = match ask(go(&words, &variables, &spec.folder).args(query), None) {
            Err(error) if error.downcast_ref::<std::io::Error>().is_some() => {
                return Err(NotInstalled(format!("cannot run {}; install Go, or put it on PATH", words[0])).into());
            }
            answer => serde_json::from_str(&answer?).context("cannot read what `go env` printed")?,
        };
        let mut builder = Builder {
            words,
            variables,
            folder: spec.folder.clone(),
            args: GoArgs::parse(&spec.args)?,
            env,
            packages: Vec::new(),
            home: tempfile::Builder::new().prefix("go").tempdir_in(request.query.scratch.path())?.keep(),
            library: Ok(Overlay::new()),
            losses: BTreeMap::new(),
            has_state: !request.query.is_gate,
            stepped: OnceLock::new(),
        };
        builder.packages = builder.find_packages()?;
        builder.library = match () {
            () if builder.env.goos != "linux" => Err("that is done only on Linux".to_owned()),
            () if std::env::var_os("DEFLAKE_NO_PROBE").is_some() => Err("DEFLAKE_NO_PROBE is set".to_owned()),
            () if builder.env.goroot.starts_with(&builder.env.gomodcache) => {
                Err("go allows no overlay on a toolchain that it has downloaded".to_owned())
            }
            () => builder.edit_library(&[])?,
        };
        Ok(builder)
    }

    fn edit_library(&mut self, refused: &[PathBuf]) -> Result<Result<Overlay, String>> {
        let library::Changes { files, losses } = library::changes(&self.env.goroot, refused);
        self.losses = losses;
        Ok(match self.losses.get(&Loss::Hooks) {
            Some(file) => Err(format!("its {file} is not as in Go 1.24 to 1.27")),
            None => Ok(self.store(files)?),
        })
    }

    /// Why the standard library has no hooks, if it has none.
    pub fn lack_of_hooks(&self) -> Option<&String> {
        self.library.as_ref().err()
    }

    /// Whether Go's build cache lacks the standard library with its hooks.
    pub fn is_cold(&self) -> bool {
        let Some(overlay) = self.library.as_ref().ok().and_then(|library| self.overlay_flag(library).ok()) else {
            return false;
        };
        let stale =
            ask(self.go().args(["list", &overlay, "-f", "{{.Stale}}"]).args(&self.args.build).arg("runtime"), None);
        stale.is_ok_and(|stale| stale.trim() == "true")
    }

    fn go(&self) -> Command {
        go(&self.words, &self.variables, &self.folder)
    }

    fn find_packages(&self) -> Result<Vec<Package>> {
        let mut patterns = self.args.packages.clone();
        if patterns.is_empty() && self.folder.join("go.work").is_file() {
            let modules = ask(self.go().args(["list", "-m", "-f", "{{.Dir}}/..."]), None)?;
            patterns = modules.lines().map(str::to_owned).collect();
        } else if patterns.is_empty() {
            patterns.push("./...".to_owned());
        }
        let fields = "-json=ImportPath,Name,Dir,GoFiles,TestGoFiles,XTestGoFiles";
        let listed = ask(self.go().args(["list", fields]).args(&self.args.build).args(patterns), None)?;
        let packages = serde_json::Deserializer::from_str(&listed).into_iter().collect::<Result<_, _>>();
        packages.context("cannot read what `go list` printed")
    }

    /// A line for each test binary: its name, and all the packages that it is built from.
    pub fn dependencies_of_tests(&self) -> Result<String> {
        let mut go = self.go();
        go.args(["list", "-test", "-f", r#"{{.ImportPath}} {{join .Deps " "}}"#]).args(&self.args.build);
        ask(go.args(self.packages.iter().map(|package| &package.import_path)), None)
    }

    fn store(&self, files: impl IntoIterator<Item = (PathBuf, String)>) -> Result<Overlay> {
        let folder = tempfile::tempdir_in(&self.home)?.keep();
        let store = |(nth, (path, text)): (usize, (PathBuf, String))| {
            let copy = folder.join(format!("{nth}.go"));
            fs::write(&copy, text)?;
            Ok((path, copy))
        };
        files.into_iter().enumerate().map(store).collect()
    }

    fn overlay_flag(&self, overlay: &Overlay) -> Result<String> {
        let path = tempfile::NamedTempFile::new_in(&self.home)?.into_temp_path().keep()?;
        fs::write(&path, serde_json::json!({ "Replace": overlay }).to_string())?;
        Ok(format!("-overlay={}", path.display()))
    }

    /// The plain binaries. It goes on without the hooks that do not compile with this version of Go.
    pub fn build_first(&mut self, packages: &[Package]) -> Result<Vec<PathBuf>> {
        let mut refused = Vec::new();
        loop {
            let error = match self.build(packages, Variant::Plain, None) {
                Err(error) if self.has_state && Exit::of(&error) == Exit::NoSuite => {
                    self.has_state = false;
                    continue;
                }
                Err(error) if self.library.is_ok() && Exit::of(&error) == Exit::NoSuite => error,
                built => return built,
            };
            let said = error.to_string();
            let edited = ["runtime", "internal/runtime/maps", "syscall", "time", "os", "testing"];
            if !edited.iter().any(|package| said.contains(&format!("\n# {package}\n"))) {
                return Err(error);
            }
            let is_named = |(path, copy): &(&PathBuf, &PathBuf)| {
                let ending = |path: &Path| path.iter().skip(path.iter().count().saturating_sub(2)).collect::<PathBuf>();
                [path, copy].iter().any(|path| said.contains(&format!("{}:", ending(path).display())))
            };
            // Our own added files are needed whole.
            let faulty = self.library.iter().flatten().filter(is_named).find(|(path, _)| path.exists());
            self.library = match faulty.map(|(path, _)| path.clone()) {
                Some(path) => {
                    refused.push(path);
                    self.edit_library(&refused)?
                }
                None => Err(format!("the hooks do not compile: {}", text::clip(&said, 300))),
            };
        }
    }

    /// What `go test` checks besides the tests: that every package compiles, and a part of `go vet`.
    pub fn vet(&self) -> Result<()> {
        let library = self.overlay_flag(&self.library.clone().unwrap_or_default())?;
        let mut go = self.go();
        // With `-exec`, it builds and vets each package and runs nothing.
        let nothing = if cfg!(windows) { "-exec=cmd /c rem" } else { "-exec=true" };
        go.args(["test", &library, nothing])
            .args(&self.args.build)
            .args(self.args.vet.iter().map(|vet| format!("-vet={vet}")));
        ask(go.args(self.packages.iter().map(|package| &package.import_path)), None).map(drop)
    }

    /// The test binary of each package.
    pub fn build(&self, packages: &[Package], variant: Variant, until: Option<Instant>) -> Result<Vec<PathBuf>> {
        let mut overlay = self.library.clone().unwrap_or_default();
        if variant == Variant::Stepped {
            let stepped = self.stepped.get_or_init(|| self.add_steps(until).map_err(|error| format!("{error:#}")));
            sys::check_interrupt()?;
            overlay.extend(stepped.clone().map_err(Problem::Incomplete)?);
        }
        let order = |package: &Package| {
            let wrap = |line| {
                if self.library.is_ok() && str::starts_with(line, "var deflakeWrap") {
                    "var deflakeWrap = deflakeTesting.DeflakeWrap"
                } else {
                    line
                }
            };
            let text = ORDER.lines().map(wrap).collect::<Vec<_>>().join("\n");
            (package.dir.join(ORDER_FILE), text.replace("PACKAGE", &package.name))
        };
        let state = |package: &Package| {
            let files = package.go_files.iter().chain(&package.test_go_files).map(|file| package.dir.join(file));
            let text = STATE.replace("PACKAGE", &package.name);
            (package.dir.join(STATE_FILE), text.replace("/*VARIABLES*/", &variables::entries(files, &self.folder)))
        };
        let with_state = packages.iter().filter(|_| self.has_state && variant == Variant::Plain);
        overlay.extend(self.store(packages.iter().map(order).chain(with_state.map(state)))?);
        let (overlay, mut binaries) = (self.overlay_flag(&overlay)?, Vec::new());
        // One command cannot write two binaries of the same name.
        while binaries.len() < packages.len() {
            let (mut names, out) = (HashSet::new(), tempfile::tempdir_in(&self.home)?.keep());
            let rest = packages[binaries.len()..].iter();
            let batch: Vec<_> = rest.take_while(|package| names.insert(package.binary_name())).collect();
            let mut go = self.go();
            go.args(["test", "-c", "-vet=off", &overlay, "-o"]).arg(out.join("")).args(&self.args.build);
            if variant == Variant::Race {
                go.arg("-race").env("CGO_ENABLED", "1");
                // A Go that was built without cgo names no compiler that exists.
                let compiler = self.env.cc.split(' ').next().unwrap_or_default();
                go.envs(
                    sys::finish(Command::new(compiler).arg("--version"), RunOptions::LISTING)
                        .is_err()
                        .then_some(("CC", "cc")),
                );
            }
            // Go's work folder then goes with ours, even if the build is killed.
            go.envs(std::env::var_os("GOTMPDIR").is_none().then_some(("GOTMPDIR", &self.home)));
            ask(go.args(batch.iter().map(|package| &package.import_path)), until)?;
            binaries.extend(batch.iter().map(|package| out.join(package.binary_name())));
        }
        Ok(binaries)
    }

    fn add_steps(&self, until: Option<Instant>) -> Result<Overlay> {
        let folder = tempfile::tempdir_in(&self.home)?.keep();
        let sources = self
            .packages
            .iter()
            .flat_map(|package| package.go_files.iter().map(|file| package.dir.join(file)).chain(package.test_files()));
        let overlay: Overlay =
            sources.enumerate().map(|(nth, file)| (file, folder.join(format!("{nth}.go")))).collect();
        let job = |(file, copy): (&PathBuf, &PathBuf)| {
            format!("{}\t{}\t{}\n", file.display(), relative(file, &self.folder), copy.display())
        };
        let (tool, jobs) = (folder.join("steps.go"), folder.join("jobs"));
        fs::write(&tool, STEPS)?;
        fs::write(&jobs, overlay.iter().map(job).collect::<String>())?;
        // The same library as the tests have, since that is the one in the build cache.
        let library = self.overlay_flag(&self.library.clone().unwrap_or_default())?;
        ask(self.go().args(["run", &library]).args([tool, jobs]), until)?;
        Ok(overlay)
    }
}

fn go(words: &[String], variables: &[(String, String)], folder: &Path) -> Command {
    let mut go = Command::new(&words[0]);
    // Go prefers PWD to the real path, and the packages must be found under `folder` as it is spelled.
    go.args(&words[1..]).envs(variables.iter().cloned()).current_dir(folder).env("PWD", folder);
    go
}

fn ask(go: &mut Command, until: Option<Instant>) -> Result<String> {
    let limit = until.map(|until| until.saturating_duration_since(Instant::now()));
    let done = sys::finish(go, RunOptions { limit, ..RunOptions::default() })?;
    let output = || text::printable(&Excerpt::of(format!("{}{}", done.stderr, done.stdout).trim_end()));
    anyhow::ensure!(done.status.success(), Problem::NoSuite(format!("the Go tests did not build:\n{}", output())));
    Ok(done.stdout)
}
