//! What must be the same for a hunt to go on where another stopped.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::Event;
use crate::exec::Run;
use crate::exit::Problem;
use crate::model::{Unit, seed};
use crate::plan::Task;
use crate::report::folder::{JOURNAL, OutFolder, PREVIOUS};
use crate::runners::Suite;

/// Where the first release kept the checkpoint and the events, each on a line of its own.
const RELEASED_FILE: &str = "runs/resume.jsonl";
const FORMAT: u32 = 1;
/// Data files are left out, since a test that was interrupted may have been editing one.
const CODE: &[&str] = &[
    "rs", "py", "go", "js", "jsx", "mjs", "cjs", "ts", "tsx", "c", "cc", "cpp", "h", "sh", "sql", "toml", "lock",
    "mod", "mts", "cts", "vue", "svelte", "rb", "java", "kt", "kts", "scala", "gradle", "groovy", "cs", "fs", "php",
    "swift", "ex", "exs", "erl", "hs", "ml", "pl", "pm", "t", "lua", "dart", "zig", "hpp", "bats", "cmake", "ini",
    "cfg",
];

const MANIFESTS: &[&str] = &["package.json", "pom.xml", "Makefile", "Gemfile", "CMakeLists.txt"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    format: u32,
    version: String,
    pub seed: u64,
    code: u64,
    choice: u64,
    /// The log that is being resumed. It stays open, since it is about to be moved aside.
    #[serde(skip)]
    log: Option<Arc<File>>,
}

impl Checkpoint {
    /// `flags` are those that choose and build the tests.
    pub fn new(suite: &Suite, flags: &str, seed: u64) -> Checkpoint {
        let tests = suite.units.iter().flat_map(|unit| &unit.tests);
        let tests = tests.fold(0, |all, test| seed::hash::mix(all, test.key ^ u64::from(test.skipped.is_some())));
        let (version, choice) = (env!("CARGO_PKG_VERSION").to_owned(), seed::derive(tests, flags, 0));
        Checkpoint { format: FORMAT, version, seed, code: digest(&suite.root), choice, log: None }
    }

    /// The checkpoint of the hunt in `out`, if this one can go on from it. With `has_seed`, the user chose the seed.
    pub fn resuming(self, out: &OutFolder, has_seed: bool) -> Result<Checkpoint, Problem> {
        let refuse =
            |why: &str| Problem::Usage(format!("cannot resume: {why}; without --resume the hunt starts afresh"));
        let read = |name: PathBuf| {
            let file = File::open(out.path().join(name)).ok()?;
            let first: Value = serde_json::from_str(&BufReader::new(&file).lines().next()?.ok()?).ok()?;
            let saved = Checkpoint::deserialize(first.get("checkpoint").unwrap_or(&first)).ok()?;
            Some(Checkpoint { log: Some(Arc::new(file)), ..saved })
        };
        // An `explain` since then has moved the hunt's log aside.
        let saved =
            [JOURNAL.into(), Path::new(PREVIOUS).join(JOURNAL), RELEASED_FILE.into()].into_iter().find_map(read);
        let saved = saved.ok_or_else(|| refuse(&format!("{} holds no hunt", out.path().display())))?;
        let changes = [
            ((saved.format, &saved.version) != (FORMAT, &self.version), "another version of deflake began that hunt"),
            (saved.code != self.code, "the code or the settings have changed since that hunt"),
            (saved.choice != self.choice, "that hunt chose other tests, or built them with other flags"),
            (has_seed && saved.seed != self.seed, &format!("that hunt had --seed {}", saved.seed)),
        ];
        changes.into_iter().find(|(has_changed, _)| *has_changed).map_or(Ok(()), |(_, why)| Err(refuse(why)))?;
        Ok(saved)
    }

    /// The finished trials of the hunt that is resumed. A line that a kill cut short only means that its trial runs again.
    pub fn saved<'a>(&'a self, units: &'a [Unit]) -> Option<impl Iterator<Item = (Task, Vec<Run>, bool)> + 'a> {
        let mut log = self.log.as_deref()?;
        log.rewind().ok()?;
        let event = |bytes: Vec<u8>| {
            let line: Value = serde_json::from_slice(&bytes).ok()?;
            Event::deserialize(line.get("event").unwrap_or(&line)).ok()?.into_parts(units)
        };
        Some(BufReader::new(log).split(b'\n').map_while(Result::ok).skip(1).filter_map(event))
    }
}

/// Of the names and contents of the project's source files, committed or not.
fn digest(root: &Path) -> u64 {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false).parents(false).git_global(false).filter_entry(|entry| {
        let is_made = || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| entry.path().join(mark).exists());
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        !(is_folder && (entry.file_name() == ".git" || entry.file_name() == "node_modules" || is_made()))
    });
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|kind| CODE.iter().any(|code| kind == *code))
            || MANIFESTS.iter().any(|name| path.ends_with(name))
    };
    let files = walk.build().flatten().map(ignore::DirEntry::into_path).filter(is_code).filter(|path| path.is_file());
    files.fold(0, |all: u64, path| {
        let content = seed::hash::name(&fs::read(&path).unwrap_or_default());
        all.wrapping_add(seed::derive(content, &path.strip_prefix(root).unwrap_or(&path).to_string_lossy(), 0))
    })
}
