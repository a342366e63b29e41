//! Tests, and the units that they run in.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Kind, seed};
use crate::exit::Problem;
use crate::text;

#[derive(Clone, Debug)]
pub struct Test {
    /// Unique, and stable across machines and edits. It starts with its unit's id.
    pub id: String,
    /// As the framework spells it.
    pub name: String,
    /// The hash of the id. Orders and entropy are derived from it.
    pub key: u64,
    /// Relative to the project's root.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Why the test is listed but never run.
    pub skipped: Option<String>,
    /// Keys of the file and the blocks around it, the outermost first, where a framework runs each of those in one piece.
    pub blocks: Vec<u64>,
    pub needs: Needs,
}

/// What the project's own runner grants a test.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Its share of all the tests that run at once, and of those in its group.
    pub threads: Option<Limit>,
    pub group: Option<Limit>,
    /// The project limits how many such tests run at once, so they are taken to share something outside.
    pub is_rationed: bool,
    /// Its runner has something to do before it.
    pub has_set_up: bool,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Limit {
    pub name: String,
    pub capacity: usize,
    /// At most the capacity.
    pub weight: usize,
}

impl Needs {
    pub fn is_heavy(&self) -> bool {
        self.threads.as_ref().is_some_and(|threads| threads.weight > 1)
    }

    pub fn fits_beside<'a>(&self, running: impl Iterator<Item = &'a Needs> + Clone) -> bool {
        let has_room = |limit: fn(&Needs) -> &Option<Limit>| {
            let fellows = running.clone().map(limit).filter(|other| Limit::is_same(other, limit(self)));
            let used: usize = fellows.flatten().map(|other| other.weight).sum();
            limit(self).as_ref().is_none_or(|own| used + own.weight <= own.capacity)
        };
        has_room(|needs| &needs.threads) && has_room(|needs| &needs.group)
    }
}

impl Limit {
    pub fn is_same(one: &Option<Limit>, other: &Option<Limit>) -> bool {
        one.as_ref().zip(other.as_ref()).is_some_and(|(one, other)| one.name == other.name)
    }
}

impl Test {
    pub fn new(unit: &str, name: &str) -> Test {
        Test::with_id(format!("{unit}::{name}"), name)
    }

    pub fn with_id(id: String, name: &str) -> Test {
        Test {
            key: seed::of_name(&id),
            id,
            name: name.to_owned(),
            file: None,
            line: None,
            skipped: None,
            blocks: Vec::new(),
            needs: Needs::default(),
        }
    }

    /// The module, class or block that holds the test.
    pub fn group(&self) -> &str {
        self.name.rsplit_once("::").or_else(|| self.name.rsplit_once(" > ")).map_or("", |(group, _)| group)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Rust,
    Python,
    Go,
    JavaScript,
    #[default]
    Other,
}

/// Tests that can share a process: a test binary, a Go package or a runner's project.
#[derive(Clone, Debug)]
pub struct Unit {
    pub id: String,
    pub language: Language,
    /// The selected tests, in the framework's own order. A trial refers to them by index.
    pub tests: Vec<Test>,
    pub abilities: Abilities,
}

impl Unit {
    pub fn runnable(&self) -> impl Iterator<Item = usize> {
        (0..self.tests.len()).filter(|&test| self.tests[test].skipped.is_none())
    }

    /// Sorts `tests` into the order that `seed` stands for. Each block stays in one piece.
    pub fn shuffle(&self, tests: &mut [usize], seed: u64) {
        seed::shuffle(tests, seed, |&test| self.tests[test].key);
        let depth = tests.iter().map(|&test| self.tests[test].blocks.len()).max().unwrap_or(0);
        for level in (0..depth).rev() {
            seed::shuffle(tests, seed, |&test| *self.tests[test].blocks.get(level).unwrap_or(&self.tests[test].key));
        }
    }

    /// The nearest order to `tests` that keeps each block in one piece. A block goes where its last test is.
    pub fn contiguous(&self, tests: &[usize]) -> Vec<usize> {
        let blocks = |at: usize| &self.tests[tests[at]].blocks;
        let mut places: Vec<usize> = (0..tests.len()).collect();
        let last: HashMap<u64, usize> =
            places.iter().flat_map(|&at| blocks(at).iter().map(move |&block| (block, at))).collect();
        if last.is_empty() {
            return tests.to_vec();
        }
        places.sort_by_cached_key(|&at| blocks(at).iter().map(|block| last[block]).chain([at]).collect::<Vec<_>>());
        places.into_iter().map(|at| tests[at]).collect()
    }
}

/// What a runner can do with a unit.
#[derive(Clone, Debug, Default)]
pub struct Abilities {
    /// The probe or a plugin watches its tests, so footprints are known.
    pub probed: bool,
    /// Its tests may run side by side.
    pub parallel: bool,
    /// Each test gets a process of its own.
    pub process_per_test: bool,
    /// It cannot choose tests, so all of them run in every trial.
    pub runs_whole: bool,
    /// The conditions that it can honour.
    pub conditions: Vec<Kind>,
}

/// The tests that `query` names: an id, or else a name, or else an ending of either that starts at a word.
pub fn matching<'a, T>(
    query: &str,
    tests: impl Iterator<Item = T> + Clone,
    names: impl Fn(&T) -> [&'a str; 2],
) -> Vec<T> {
    let ends_with = |text: &str| {
        text.strip_suffix(query).is_some_and(|head| !head.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    type Rule<'a> = &'a dyn Fn([&str; 2]) -> bool;
    let rules: [Rule; 3] =
        [&|[id, _]| id == query, &|[_, name]| name == query, &|[id, name]| ends_with(id) || ends_with(name)];
    let found = rules.iter().map(|rule| tests.clone().filter(|test| rule(names(test))).collect::<Vec<_>>());
    found.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

pub fn ambiguous<'a>(query: &str, ids: impl Iterator<Item = &'a str>) -> Problem {
    let ids: Vec<_> = ids.collect();
    Problem::Usage(format!("{query} names {} tests; use one of {}", ids.len(), text::some_of(&ids, 5)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stay_in_one_piece_and_still_run_both_ways_round() {
        let blocks: [&[u64]; 6] = [&[1], &[1, 2], &[1, 2], &[1], &[3], &[3]];
        let test = |(at, blocks): (usize, &[u64])| Test { blocks: blocks.to_vec(), ..Test::new("u", &at.to_string()) };
        let tests = blocks.into_iter().enumerate().map(test).collect();
        let unit = Unit { id: "u".to_owned(), language: Language::JavaScript, tests, abilities: Abilities::default() };
        assert_eq!(unit.contiguous(&[1, 4, 0, 5, 2]), [4, 5, 0, 1, 2]);
        for seed in 0..40 {
            let [mut one, mut other] = [[0, 1, 2, 3, 4, 5]; 2];
            unit.shuffle(&mut one, seed);
            unit.shuffle(&mut other, seed ^ 1);
            other.reverse();
            assert_eq!((unit.contiguous(&one), other), (one.to_vec(), one));
        }
    }

    #[test]
    fn a_whole_name_beats_an_ending_and_an_ending_starts_at_a_word() {
        let tests = ["totals", "cart::totals", "cart::subtotals"].map(|name| Test::new("shop::lib", name));
        let names = |query| -> Vec<_> {
            matching(query, tests.iter(), |test| [&test.id, &test.name]).iter().map(|test| test.name.as_str()).collect()
        };
        assert_eq!(names("totals"), ["totals"]);
        assert_eq!(names("subtotals"), ["cart::subtotals"]);
        assert_eq!(names("lib::cart::totals"), ["cart::totals"]);
        assert!(names("otals").is_empty());
    }
}
