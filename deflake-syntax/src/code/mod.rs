//! What the rules may ask about a parsed file: what a name means, what a value is, what a test expects.

mod clocks;
mod durations;
mod expectation;
mod names;
mod params;
mod paths;
mod sleeps;
mod test_scope;
mod value;
mod verdict;
mod virtual_time;

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

pub use clocks::{Clock, Reading, names_a_start};
pub use names::{Origin, Variable};
pub use params::Param;
pub use paths::Path;
pub use sleeps::{Sleep, Wrapper};
pub use test_scope::{is_test_function, is_test_only, js_test_call};
pub use value::{UNKNOWN, Value};
pub use verdict::matcher_of;

use crate::Language;
use crate::syntax::{Kind, Node, Tree};

/// What a top-level name is worth to the files that import it.
#[derive(Clone)]
pub enum Export {
    Value(Value),
    Sleep(Wrapper),
    /// A function that makes a duration of a count, and the milliseconds in each 1.
    Duration(f64),
    /// A function that returns this reading of a clock.
    Clock(Value),
    /// A function that listens on the port or address that it is given.
    Listens(Param),
    /// Something that is put around a test. A Kotlin one `is_blocking` if it runs coroutines on the real clock.
    AroundTest {
        retrier: Option<Retrier>,
        is_blocking: bool,
    },
    Other,
}

/// A decorator, a set of options or a function that gives a test more than one try.
#[derive(Clone)]
pub struct Retrier {
    /// How many reruns it allows, if that is fixed and known.
    pub reruns: Option<u32>,
    /// The parameter that counts them.
    pub count: Option<Param>,
}

/// Looks up a dotted path in the project's other files.
pub type Foreign<'a> = &'a dyn Fn(&str) -> Option<Export>;

pub struct Code<'a> {
    pub root: Node<'a>,
    pub language: Language,
    /// The whole file is test code, by its path or by how it is declared.
    test_file: bool,
    names: names::Names<'a>,
    foreign: Foreign<'a>,
    switches: OnceCell<virtual_time::Switches>,
    /// Ids of assertions and failures, ascending.
    checks: OnceCell<Vec<usize>>,
    answers: RefCell<HashMap<(&'static str, usize), bool>>,
    wrappers: RefCell<HashMap<usize, Option<Wrapper>>>,
}

impl<'a> Code<'a> {
    pub fn new(tree: &'a Tree, language: Language, test_file: bool, foreign: Foreign<'a>) -> Self {
        Self {
            root: tree.root(),
            language,
            test_file,
            names: names::Names::new(tree, language),
            foreign,
            switches: OnceCell::new(),
            checks: OnceCell::new(),
            answers: RefCell::default(),
            wrappers: RefCell::default(),
        }
    }

    /// Asks a costly question about a node only once. While it is being answered, the answer is no.
    pub fn once(&self, question: &'static str, node: Node, answer: impl FnOnce() -> bool) -> bool {
        if let Some(&known) = self.answers.borrow().get(&(question, node.id)) {
            return known;
        }
        self.answers.borrow_mut().insert((question, node.id), false);
        let found = answer();
        self.answers.borrow_mut().insert((question, node.id), found);
        found
    }

    /// What the file offers under each of its top-level names. The caller's `own` reading of a name comes first.
    pub fn exports(&self, own: impl Fn(&Variable<'a>) -> Option<Export>) -> HashMap<String, Export> {
        let usual = |variable: &Variable<'a>| match variable.function() {
            Some(function) => {
                let clock = || self.clock_of(function).map_or(Export::Other, Export::Clock);
                let duration = || self.unit_of(function).map_or_else(clock, Export::Duration);
                Some(self.wrapper(function).map_or_else(duration, Export::Sleep))
            }
            None => self.value(variable.constant()?).map(Export::Value),
        };
        let export = |variable: &Variable<'a>| own(variable).or_else(|| usual(variable));
        let top_level = self.names.variables.iter().filter(|variable| variable.declared.function().is_none());
        let mut exports = HashMap::new();
        for (variable, export) in top_level.filter_map(|variable| Some((variable, export(variable)?))) {
            // Go declares a name twice under different build tags.
            let is_ambiguous = self.language == Language::Go && exports.contains_key(variable.declared.text());
            exports.insert(variable.declared.text().to_owned(), if is_ambiguous { Export::Other } else { export });
        }
        exports
    }

    /// What another file exports under the name that this node refers to.
    pub fn imported(&self, node: Node<'a>) -> Option<Export> {
        let path = self.path(node)?;
        let globbed = || self.names.globs.iter().find_map(|glob| (self.foreign)(&format!("{glob}.{}", path.text)));
        (self.foreign)(&path.text).or_else(|| (!path.imported).then(globbed).flatten())
    }
}

/// Whether any of the words occurs in the name, ignoring case.
pub fn mentions(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes())))
}

/// Whether a word of a name or a sentence starts with one of the stems, so that `settle` does not say `ttl`.
pub fn says(text: &str, stems: &[&str]) -> bool {
    let bytes = text.as_bytes();
    let starts_word = |&at: &usize| {
        let before = at.checked_sub(1).map_or(b' ', |before| bytes[before]);
        !before.is_ascii_alphabetic() || (before.is_ascii_lowercase() && bytes[at].is_ascii_uppercase())
    };
    // A stem that ends in a space is a whole word.
    let is_at = |at: usize, stem: &str| {
        let (word, end) = (stem.trim_end(), at + stem.trim_end().len());
        bytes.get(at..end).is_some_and(|part| part.eq_ignore_ascii_case(word.as_bytes()))
            && (word == stem || !bytes.get(end).is_some_and(u8::is_ascii_lowercase))
    };
    (0..bytes.len()).filter(starts_word).any(|at| stems.iter().any(|stem| is_at(at, stem)))
}

/// The name of a function, or of the variable or field that holds a closure.
pub fn function_name(function: Node<'_>) -> &str {
    match function.parent() {
        Some(holder) if function.text().is_empty() && matches!(holder.kind(), Kind::Let | Kind::Assign) => {
            holder.child(0).map_or("", Node::name)
        }
        _ => function.text(),
    }
}
