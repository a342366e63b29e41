//! Picks the tests to admit: by name, by file, or by what a branch has changed.

use std::collections::BTreeSet;
use std::path::Path;

use super::changes::Changes;
use crate::exit::Problem;
use crate::history::Project;
use crate::hunt::TestIndex;
use crate::model::{Test, suite};
use crate::runners::Suite;
use crate::sources::Sources;

pub fn all(suite: &Suite) -> impl Iterator<Item = (TestIndex, &Test)> + Clone {
    let units = suite.units.iter().enumerate();
    units.flat_map(|(index, unit)| unit.tests.iter().enumerate().map(move |(at, test)| ((index, at), test)))
}

pub fn named(query: &str, suite: &Suite, project: &Project) -> Result<BTreeSet<TestIndex>, Problem> {
    if let Some(path) = project.relative(Path::new(query)) {
        let is_inside = |file: &String| Path::new(&project.rebased(&suite.root, file)).starts_with(&path);
        let found = all(suite).filter(|(_, test)| test.file.as_ref().is_some_and(is_inside));
        let found: BTreeSet<_> = found.map(|(index, _)| index).collect();
        return if found.is_empty() {
            Err(Problem::NoSuite(format!("none of the selected tests is in {query}")))
        } else {
            Ok(found)
        };
    }
    match suite::matching(query, all(suite), |(_, test)| [&test.id, &test.name]).as_slice() {
        [(index, _)] => Ok([*index].into()),
        [] => cases_of(query, suite),
        several => Err(suite::ambiguous(query, several.iter().map(|(_, test)| test.id.as_str()))),
    }
}

/// All the cases of one parametrised test.
fn cases_of(query: &str, suite: &Suite) -> Result<BTreeSet<TestIndex>, Problem> {
    let cases = suite::matching(query, all(suite), |(_, test)| [without_case(&test.id), without_case(&test.name)]);
    let tests: BTreeSet<_> = cases.iter().map(|(_, test)| without_case(&test.id)).collect();
    match tests.len() {
        0 => {
            let near = crate::team::layout::did_you_mean(query, all(suite).map(|(_, test)| test.id.as_str()));
            let way_out = near.map(|near| format!("; {near}")).unwrap_or_default();
            Err(Problem::NoSuite(format!("{query} is no file, and none of the selected tests{way_out}")))
        }
        1 => Ok(cases.iter().map(|&(index, _)| index).collect()),
        _ => Err(suite::ambiguous(query, tests.into_iter())),
    }
}

/// pytest adds `[1-a]` to a test's name, and rstest adds `::case_1`.
fn without_case(name: &str) -> &str {
    let split = if name.ends_with(']') { name.split_once('[') } else { name.rsplit_once("::case_") };
    split.map_or(name, |(test, _)| test)
}

pub fn changed(changes: &Changes, suite: &Suite, project: &Project, sources: &Sources) -> BTreeSet<TestIndex> {
    let has_changed = |test: &Test| {
        let file = test.file.as_deref().map(|file| project.rebased(&suite.root, file));
        file.is_some_and(|file| changes.has(&file) && changes.touch(&file, &sources.lines_of(test)))
    };
    all(suite).filter(|(_, test)| has_changed(test)).map(|(index, _)| index).collect()
}
