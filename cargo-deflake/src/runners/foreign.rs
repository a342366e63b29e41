//! Results that another tool wrote, under the ids that our runners give.

use std::path::Path;
use std::sync::LazyLock;

use super::go::Modules;
use crate::exit::Problem;
use crate::junit::{self, Case, Results};

pub fn read_junit(path: &Path) -> Result<Results, Problem> {
    // Go's tools name a package by its import path, and we by its folder.
    static GO_MODULES: LazyLock<Modules> = LazyLock::new(Modules::here);
    let may_be_go = |case: &&mut Case| case.name.starts_with("Test") || case.name.starts_with("Example");
    let mut results = junit::read(path)?;
    for case in results.cases.iter_mut().filter(may_be_go) {
        GO_MODULES.id(&case.id).into_iter().for_each(|id| case.id = id);
    }
    Ok(results)
}
