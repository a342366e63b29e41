//! What the experiments look at: the tests that a change bears on, and the functions that they may run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use deflake_syntax::{Kind, Node};

use super::Change;
use crate::fix::project::{SourceTree, names, sources_of};
use crate::report::TestReport;
use crate::text::pattern;

const MOST_TESTS: usize = 6;
const DEPTH: usize = 5;
const MOST_LITERALS: usize = 5;
/// Nothing that could be a path, which a test might go on to remove.
const HARMLESS: &str = r"^\w[\w ,;:=&?!#@+.-]{0,80}$";
/// A bug near one of these could make it end the wrong process.
const KILLS: &str = r"(?i)^(p?kill\w*|send_signal)$";
/// Or act on the wrong file, where nothing confines it.
const WRITES: &str = r"(?i)^(remove\w*|rm(tree|dir|sync)?|unlink\w*|rename\w*|move|replace|truncate|chmod|chown|open\w*|create\w*|write\w*|copy\w*|command|popen|subprocess|system|exec\w*|spawnsync|child_process)$";

#[derive(Clone)]
pub struct Examined {
    pub id: String,
    pub name: String,
    pub has_changed: bool,
    /// The functions that its old code calls, and those of them whose results its checks look at.
    pub called: BTreeSet<String>,
    pub subjects: BTreeSet<String>,
    /// Those whose results only its new checks look at. It may take what it expects from them.
    pub oracles: BTreeSet<String>,
}

impl Examined {
    /// Whether its checks look at a function's result, before the change or after it.
    pub fn looks_at(&self, function: &str) -> bool {
        self.subjects.contains(function) || self.oracles.contains(function)
    }
}

#[derive(Clone, Default)]
pub struct Focus {
    pub tests: Vec<Examined>,
    /// More tests have changed than can be examined.
    pub is_partial: bool,
    /// By `key`, each with its file.
    pub functions: BTreeMap<String, String>,
    /// Tests can change files only in the copy and the temp folder.
    pub is_confined: bool,
    pub kills: bool,
    pub writes: bool,
    /// What the checks compare with, and what the change adds or takes away.
    pub numbers: Vec<f64>,
    pub strings: Vec<String>,
}

/// The same for a function on both sides of a change.
pub fn key(function: Node) -> String {
    let owners = function.ancestors().filter(|up| matches!(up.kind(), Kind::Class | Kind::Module));
    let owners: Vec<&str> =
        owners.map(|up| if matches!(up.text(), "" | "for") { up.head() } else { up.text() }).collect();
    format!("{} {} {}", function.path(), owners.join(" "), function.title())
}

impl Focus {
    pub fn of(change: &Change) -> Result<Focus> {
        let (mut focus, work_copy) = (Focus::default(), change.judge.work_copy);
        let culprits = change.test.diagnosis.as_ref().map_or(&[][..], |found| &found.culprits);
        let others = change.judge.known.iter().filter(|other| other.id != change.test.id && other.runs > 0);
        let others = others.filter(|other| culprits.contains(&other.id) || has_changed(change, other));
        let mut tests: Vec<&TestReport> = [change.test].into_iter().chain(others).collect();
        focus.is_confined = super::confinement::is_possible();
        focus.is_partial = tests.len() > MOST_TESTS;
        tests.truncate(MOST_TESTS);
        for (state, is_old) in [(&change.judge.base, true), (change.after, false)] {
            work_copy.switch_to(state)?;
            let project = SourceTree::new(change.root);
            for test in &tests {
                let Some(function) = project.locate(test) else { continue };
                let (called, subjects) = focus.add(&project, function);
                if is_old {
                    let (id, name, has_changed) = (test.id.clone(), test.name.clone(), has_changed(change, test));
                    focus.tests.push(Examined { id, name, has_changed, called, subjects, oracles: BTreeSet::new() });
                } else if let Some(old) = focus.tests.iter_mut().find(|old| old.id == test.id) {
                    old.oracles = &subjects - &old.subjects;
                }
            }
        }
        for file in change.changes {
            let [old, new] = [&file.before, &file.after].map(|side| side.test_nodes().collect::<Vec<_>>());
            let texts = |nodes: &[Node]| -> BTreeSet<String> { nodes.iter().map(|it| it.text().to_owned()).collect() };
            let common = &texts(&old) & &texts(&new);
            old.into_iter().chain(new).filter(|it| !common.contains(it.text())).for_each(|it| focus.add_literal(it));
        }
        focus.add_wrong_values(change.test.failure.as_ref().map_or("", |failure| &failure.message));
        Ok(focus)
    }

    /// Whether a bug that is more than a plain failure could do harm.
    pub fn is_destructive(&self) -> bool {
        self.kills || (self.writes && !self.is_confined)
    }

    fn add<'a>(&mut self, project: &'a SourceTree, test: Node<'a>) -> (BTreeSet<String>, BTreeSet<String>) {
        for function in project.reached_from(test, DEPTH) {
            self.functions.insert(key(function), function.path().to_owned());
            self.kills |= names(function, KILLS);
            self.writes |= names(function, WRITES);
        }
        let (mut called, mut subjects) = (BTreeSet::new(), BTreeSet::new());
        for function in project.test_code_of(test) {
            called.extend(function.calls().flat_map(|call| project.definitions(call)).map(key));
            let code = project.code(function);
            for operand in code.checks(function).into_iter().flat_map(|check| check.operands) {
                add_subjects(project, operand, 12, &mut subjects);
                let parts = sources_of(code, operand).into_iter().map(|part| project.follow(part));
                parts
                    .filter(|part| part.passed_to().is_none_or(|call| project.definitions(call).is_empty()))
                    .for_each(|it| self.add_literal(it));
            }
        }
        (called, subjects)
    }

    /// The strings that the test failed on, unless they are what it expects in another order.
    fn add_wrong_values(&mut self, message: &str) {
        let letters =
            |text: &str| text.chars().fold(BTreeMap::new(), |mut all, it| (*all.entry(it).or_insert(0) += 1, all).1);
        let quotes = pattern(r#""([^"\n]*)"|'([^'\n]*)'"#);
        let quoted = quotes.captures_iter(message).map(|found| found.extract::<1>().1[0]);
        let is_new = |text: &&str| {
            pattern(HARMLESS).is_match(text) && self.strings.iter().all(|it| letters(it) != letters(text))
        };
        let wrong: Vec<String> = quoted.filter(is_new).take(2).map(str::to_owned).collect();
        self.strings.splice(..0, wrong);
    }

    fn add_literal(&mut self, node: Node) {
        let is_harmless = pattern(HARMLESS).is_match(node.text());
        match (node.kind(), node.text().replace('_', "").parse::<f64>()) {
            (Kind::Number, Ok(number)) if number < 1e15 && !self.numbers.contains(&number) => self.numbers.push(number),
            (Kind::Text, _) if is_harmless && !self.strings.iter().any(|known| known == node.text()) => {
                self.strings.push(node.text().to_owned())
            }
            _ => {}
        }
        self.numbers.truncate(MOST_LITERALS);
        self.strings.truncate(MOST_LITERALS);
    }
}

/// The outermost calls of the product in an expression.
fn add_subjects<'a>(project: &'a SourceTree, node: Node<'a>, steps: u8, found: &mut BTreeSet<String>) {
    let Some(steps) = steps.checked_sub(1) else { return };
    let callees = node.only(Kind::Call).map(|call| project.definitions(call)).unwrap_or_default();
    let (helpers, product): (Vec<_>, Vec<_>) = callees.into_iter().partition(|&it| project.is_test_code(it));
    if product.is_empty() {
        let values = project.code(node).variable(node).into_iter().flat_map(|variable| variable.values());
        let parts = node.children().chain(values).chain(helpers.into_iter().filter_map(|it| it.statements().pop()));
        parts.for_each(|part| add_subjects(project, part, steps, found));
    }
    found.extend(product.into_iter().map(key));
}

fn has_changed(change: &Change, test: &TestReport) -> bool {
    let is_home = |path: &str| test.file.as_ref().is_some_and(|file| std::path::Path::new(path).ends_with(file));
    change.changes.iter().filter(|file| is_home(&file.after.path)).any(|file| {
        let [old, new] = [&file.before, &file.after].map(|side| side.test(&test.name, test.line).map(Node::compact));
        old != new
    })
}
