//! The built-in repairs. Each starts from the places that the diagnosis proved, and proposes edits. None runs anything:
//! the judge does.

mod bound;
mod cleaner;
mod clock;
mod idea;
mod join;
mod lock;
mod mutable_default;
mod own_name;
mod poll;
mod port;
mod restore;
mod set_up;
mod sort;
mod streams;
mod temp_path;

use deflake_syntax::code::Code;
use deflake_syntax::{Check, Edit, Kind, Language, Node};

pub use idea::Proposal;

use super::project::{SourceTree, names};
use crate::report::Cause::{self, *};
use crate::report::{Diagnosis, Report, TestReport};
use idea::Idea;

type Repair = fn(&Flake) -> Vec<Idea>;

/// In the order that they are tried, each with the causes that it is for.
const REPAIRS: &[(&[Cause], Repair)] = &[
    (&[Port, Leftover], port::propose),
    (&[Leftover, Contention, Polluted], temp_path::propose),
    (&[Contention, Polluted], own_name::propose),
    (&[Polluted, Leftover], mutable_default::propose),
    (&[Polluted], restore::propose),
    (&[Polluted, Leftover], cleaner::propose),
    (&[Polluted, Leftover], restore::propose_seen),
    (&[NeedsSetup], set_up::propose),
    (&[Contention], lock::propose),
    (&[Clock, Timing], clock::propose),
    (&[Timing, Race], join::propose),
    (&[Timing, Race], poll::propose),
    (&[Timing], bound::propose),
    (&[Race], streams::propose),
    (&[DirOrder, Randomness], sort::propose),
];
/// Each costs a build and a verification.
const MOST_PROPOSALS: usize = 5;

/// A diagnosed test, found in the source.
struct Flake<'a> {
    project: &'a SourceTree,
    test: &'a TestReport,
    diagnosis: &'a Diagnosis,
    language: Language,
    function: Node<'a>,
    /// The test, its fixtures and its helpers.
    scope: Vec<Node<'a>>,
    culprits: Vec<Node<'a>>,
}

pub fn propose(project: &SourceTree, test: &TestReport, report: &Report) -> Vec<Proposal> {
    // No repair knows how to mend a race in the product, and one in the test would only hide it.
    let Some(diagnosis) = test.diagnosis.as_ref().filter(|diagnosis| !diagnosis.product_bug) else { return Vec::new() };
    let Some(function) = project.locate(test) else { return Vec::new() };
    let culprits = report.tests.iter().filter(|other| diagnosis.culprits.contains(&other.id));
    let culprits = culprits.filter_map(|culprit| project.locate(culprit)).filter(|it| *it != function).collect();
    let (language, scope) = (function.language(), project.test_code_of(function));
    let flake = Flake { project, test, diagnosis, language, function, scope, culprits };
    let repairs = REPAIRS.iter().filter(|(causes, _)| causes.contains(&diagnosis.cause));
    let mut proposals = unique(repairs.flat_map(|(_, repair)| repair(&flake)).filter_map(|it| it.worked_out(project)));
    proposals.truncate(MOST_PROPOSALS);
    proposals
}

impl<'a> Flake<'a> {
    fn code(&self, node: Node) -> &'a Code<'a> {
        self.project.code(node)
    }

    /// The test and its culprits.
    fn everyone(&self) -> Vec<Node<'a>> {
        [self.function].into_iter().chain(self.culprits.iter().copied()).collect()
    }

    /// All of the test's own code, at any depth.
    fn nodes(&self) -> impl Iterator<Item = Node<'a>> {
        self.scope.iter().flat_map(|function| function.walk())
    }

    fn checks(&self) -> Vec<Check<'a>> {
        self.scope.iter().flat_map(|&function| self.code(function).checks(function)).collect()
    }

    fn has_failed_at(&self, node: Node) -> bool {
        let place = self.test.failure.as_ref().and_then(|failure| failure.location.as_ref()?.rsplit_once(':'));
        place.is_some_and(|(file, line)| {
            (node.path().ends_with(file) || file.ends_with(node.path()))
                && line.parse().is_ok_and(|it| node.lines().contains(&it))
        })
    }

    /// Whether the failure, or a place of the diagnosis, is in this node's lines.
    fn points_at(&self, node: Node) -> bool {
        let lines = node.lines();
        self.has_failed_at(node)
            || self.diagnosis.places.iter().any(|it| it.file == node.path() && lines.contains(&it.line))
    }

    /// The check that failed, or all of them if the failure does not say which.
    fn failed_checks(&self) -> Vec<Check<'a>> {
        narrowed(self.checks(), |check| self.has_failed_at(check.node))
    }

    /// The shared resources of one kind, such as `port:`, without it.
    fn shared(&self, kind: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.diagnosis.shared.iter().filter_map(move |resource| resource.strip_prefix(kind))
    }

    /// The names of the statics that the diagnosis saw change.
    fn statics(&self) -> Vec<&'a str> {
        let placed = self.diagnosis.places.iter().filter_map(|place| place.static_name());
        unique(placed.chain(self.shared("static:").filter_map(|path| path.rsplit("::").next())))
    }

    /// Whether a function, or one that it calls, names one of those statics. With none, any function may be the one.
    fn may_touch_state(&self, function: Node<'a>) -> bool {
        let (statics, reached) = (self.statics(), self.project.reached_from(function, 1));
        statics.is_empty() || reached.into_iter().flat_map(Node::walk).any(|node| statics.contains(&node.text()))
    }
}

/// Those that the proof points at, or all if it points at none.
fn narrowed<T>(mut all: Vec<T>, is_proved: impl Fn(&T) -> bool) -> Vec<T> {
    if all.iter().any(&is_proved) {
        all.retain(is_proved);
    }
    all
}

/// The first of these names that a function does not use yet.
fn free_name(function: Node, candidates: &[&'static str]) -> Option<&'static str> {
    candidates.iter().copied().find(|name| !function.walk().any(|node| node.is(Kind::Name, name)))
}

fn imports(node: Node, path: &str) -> bool {
    node.walk().any(|it| it.is(Kind::Import, path))
}

/// Whether a statement binds a name only to keep its value alive.
fn is_guard(statement: Node) -> bool {
    statement.binding().is_some_and(|(name, _)| name.text().starts_with('_'))
}

/// Each item once, in the order that they first come.
fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    items.into_iter().for_each(|item| kept.extend((!kept.contains(&item)).then_some(item)));
    kept
}

/// Lines at the start of a function, after any lock that it takes.
fn prepend(function: Node, lines: &str) -> Option<Edit> {
    let is_preamble = |statement: &Node| {
        is_guard(*statement)
            || matches!(statement.name(), "Parallel" | "global")
            || statement.walk().any(|part| part.kind() == Kind::Import)
    };
    Some(function.statements().into_iter().find(|statement| !is_preamble(statement))?.lines_before(lines))
}

/// Whether a Python function is a method of unittest's, which cannot ask for a fixture.
fn is_unittest(function: Node) -> bool {
    let is_case = |class: Node| {
        class.kind() == Kind::Class && class.children().any(|bases| bases.kind() == Kind::Group && names(bases, "Test"))
    };
    function.ancestors().any(is_case)
}

/// Asks for a pytest fixture.
fn with_fixture(function: Node, name: &str) -> Option<Vec<Edit>> {
    let signature =
        function.signature().filter(|_| function.is_test() || function.attrs().any(|it| it.name() == "fixture"))?;
    let inside = signature.written().strip_suffix(')')?.trim_end().trim_end_matches(',');
    let (end, comma) = (signature.extent().start + inside.len(), if inside == "(" { "" } else { ", " });
    let is_new = !function.params().any(|param| param.text() == name);
    Some(is_new.then(|| signature.splice(end..end, &format!("{comma}{name}"))).into_iter().collect())
}

#[cfg(test)]
mod tests;
