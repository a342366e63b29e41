//! Which of a test binary's statics and functions are the workspace's own.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use super::project::CargoProject;
use crate::probe::OwnCode;
use crate::sys::{self, Symbol};

/// The statics that one test could change under another.
pub struct Statics {
    /// Those of the workspace's crates.
    pub own: Vec<Symbol>,
    /// Whether any other crate has one, apart from the standard library.
    pub has_foreign: bool,
}

fn own_crates(project: &CargoProject) -> HashSet<String> {
    let targets = project.metadata.packages.iter().flat_map(|package| &package.targets);
    targets.map(|target| target.name.replace('-', "_")).collect()
}

fn crate_of(path: &str) -> Option<&str> {
    Some(path.trim_start_matches(['<', '&']).split_once("::")?.0)
}

pub fn statics(project: &CargoProject, program: &Path) -> Statics {
    const STANDARD: [&str; 5] = ["std", "core", "alloc", "test", "std_detect"];
    let crates = own_crates(project);
    // Logging macros make a static at every call.
    let is_own =
        |it: &Symbol| crate_of(&it.path).is_some_and(|it| crates.contains(it)) && !it.path.contains("CALLSITE");
    let (own, others): (Vec<_>, Vec<_>) = sys::mutable_statics(program).into_iter().partition(is_own);
    Statics { own, has_foreign: others.iter().filter_map(|it| crate_of(&it.path)).any(|it| !STANDARD.contains(&it)) }
}

/// In a binary without symbols, all of the code counts as the workspace's.
pub fn own_code(project: &CargoProject, program: &Path) -> OwnCode {
    let (crates, mut functions) = (own_crates(project), sys::functions(program));
    functions.retain(|it| it.path.split(" as ").filter_map(crate_of).any(|name| crates.contains(name)));
    let mut spans: Vec<Range<u32>> =
        functions.iter().map(|it| it.address as u32..(it.address + it.size) as u32).collect();
    spans.sort_by_key(|span| span.start);
    spans.extend(spans.is_empty().then_some(0..u32::MAX));
    spans.into()
}
