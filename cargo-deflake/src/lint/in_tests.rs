//! What the lint finds, or only doubts, inside given tests. A hint may be wrong where a warning may not.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use deflake_lints::Finding;

use super::LintProject;
use crate::model::Test;

/// By file and function.
#[derive(Default)]
pub struct InTests(HashMap<(String, String), Vec<Finding>>);

impl InTests {
    /// A file that cannot be linted only gives no hint.
    pub fn find<'a>(root: &Path, tests: impl Iterator<Item = &'a Test>) -> InTests {
        let files: BTreeSet<&str> = tests.filter_map(|test| test.file.as_deref()).collect();
        let lint_all = || {
            let (project, mut found) = (LintProject::load(root).ok()?, InTests::default());
            for (file, path) in files.into_iter().map(|file| (file, root.join(file))) {
                let linted = project.lint(&path, &std::fs::read_to_string(&path).unwrap_or_default());
                for finding in linted.findings.into_iter().map(|flagged| flagged.finding).chain(linted.doubtful) {
                    found.0.entry((file.to_owned(), finding.scope.clone())).or_default().push(finding);
                }
            }
            Some(found)
        };
        deflake_lints::with_large_stack(lint_all).ok().flatten().unwrap_or_default()
    }

    pub fn of(&self, test: &Test) -> &[Finding] {
        let function = test.name.rsplit([':', '>']).next().unwrap_or_default().trim();
        let function = function.split(['[', '/']).next().unwrap_or_default();
        test.file.clone().and_then(|file| self.0.get(&(file, function.to_owned()))).map_or(&[], Vec::as_slice)
    }
}
