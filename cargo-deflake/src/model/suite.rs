//! Tests, and the units that they run in.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Kind, seed};
use crate::exit::Problem;
use crate::{secrets, text};

#[derive(Clone, Debug)]
pub struct Test {
    /// Unique, and stable across machines and edits. It starts with its unit's id.
    pub id: String,
    /// As the framework spells it. Secrets are masked in it and in the id.
    pub name: String,
    /// The name with its secrets, if it has any.
    pub secret_name: Option<String>,
    /// The hash of the id. Orders and entropy are derived from it.
    pub key: u64,
    /// Relative to the project's root.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Why the test is listed but never run.
    pub skipped: Option<String>,
    /// Keys of the file and the blocks around it, the outermost first, where a framework runs each of those in one piece.
    pub blocks: Vec<u64>,
    /// The project always runs it after the tests of lower stages, as pytest-django does transactional ones.
    pub stage: u32,
    /// It is marked to run on one event loop with its neighbours.
    pub is_concurrent: bool,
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
        let masked = secrets::mask_name(name);
        Test {
            key: seed::of_name(&id),
            id: secrets::mask_name(&id),
            secret_name: (masked != name).then(|| name.to_owned()),
            name: masked,
            stage: 0,
            is_concurrent: false,
            file: None,
            line: None,
            skipped: None,
            blocks: Vec::new(),
            needs: Needs::default(),
        }
    }

    /// The name to give the framework, and nobody else.
    pub fn real_name(&self) -> &str {
        self.secret_name.as_ref().unwrap_or(&self.name)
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
    pub fn has(&self, wanted: Trait) -> bool {
        self.abilities.traits.contains(&wanted)
    }

    /// Whether a seed also decides something that is fixed when a process starts, so that another start is costly.
    pub fn has_start_seed(&self) -> bool {
        self.abilities.conditions.contains(&Kind::HashSeed)
    }

    pub fn runnable(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.tests.len()).filter(|&test| self.tests[test].skipped.is_none())
    }

    /// Sorts `tests` into the order that `seed` stands for. Within a stage, each block stays in one piece.
    pub fn shuffle(&self, tests: &mut [usize], seed: u64) {
        seed::shuffle(tests, seed, |&test| self.tests[test].key);
        let depth = tests.iter().map(|&test| self.tests[test].blocks.len()).max().unwrap_or(0);
        for level in (0..depth).rev() {
            seed::shuffle(tests, seed, |&test| *self.tests[test].blocks.get(level).unwrap_or(&self.tests[test].key));
        }
        tests.sort_by_key(|&test| self.tests[test].stage);
    }

    /// The nearest order to `tests` that keeps the stages, and each block in one piece. A block goes where its last test is.
    pub fn contiguous(&self, tests: &[usize]) -> Vec<usize> {
        let blocks = |at: usize| &self.tests[tests[at]].blocks;
        let mut places: Vec<usize> = (0..tests.len()).collect();
        let stage = |at: usize| self.tests[tests[at]].stage;
        let last: HashMap<(u32, u64), usize> =
            places.iter().flat_map(|&at| blocks(at).iter().map(move |&block| ((stage(at), block), at))).collect();
        if last.is_empty() && places.is_sorted_by_key(|&at| stage(at)) {
            return tests.to_vec();
        }
        let place =
            |at: usize| blocks(at).iter().map(|&block| last[&(stage(at), block)]).chain([at]).collect::<Vec<_>>();
        places.sort_by_cached_key(|&at| (stage(at), place(at)));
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
    /// Tests may start in another order than the one asked for.
    pub is_order_loose: bool,
    /// It cannot choose tests, so all of them run in every trial.
    pub runs_whole: bool,
    /// The conditions that it can honour.
    pub conditions: Vec<Kind>,
    pub traits: &'static [Trait],
    /// What starting a process costs, as a rule. Allowances count this and not the clock, so that they are the same
    /// on a busy machine.
    pub start: Duration,
    /// The same for a fork of a process that has loaded the tests, if trials may be such forks.
    pub fork: Option<Duration>,
}

/// How a runtime behaves, where that bears on what is worth trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// The condition needs a second build.
    BuildsFor(Kind),
    /// The only pauses are naps and late threads, and they cannot tell the tests of one process apart.
    LinkedPauses,
    /// Background work runs on an event loop, where two timers can race with no thread in sight.
    EventLoop,
    /// In a pool of threads, one that is free takes over the work of those that are held.
    WorkStealing,
    /// Its scheduler reads the number of CPUs for every test that has background work.
    ReadsCpuCount,
    /// A stall can be aimed at a reading of the calendar clock.
    CalendarStalls,
    /// A stall can be aimed at a place in the project's code that reads the monotonic clock.
    CallSites,
    /// Some generators seed themselves from the monotonic clock.
    UptimeSeeds,
    /// Some draws of entropy are seeded but not seen.
    UnseenDraws,
    /// Native code can write files unseen.
    UnseenWrites,
    /// A seed can put a draw at the edge of its range.
    EdgeDraws,
    /// Libraries draw entropy when they are first used, so company can shift a test's draws.
    SharedDraws,
    /// Lines are found through the binary's debug information.
    DebugInformation,
}

impl Abilities {
    pub const QUICK_START: Duration = Duration::from_millis(3);
    pub const SLOW_START: Duration = Duration::from_millis(500);
}

/// The tests that `query` names: an id, or else a name, or else an ending of either that starts at a word.
/// Failing those, it may be an id or a name as it was shown: masked, and without its control characters.
pub fn matching<'a, T>(
    query: &str,
    tests: impl Iterator<Item = T> + Clone,
    names: impl Fn(&T) -> [&'a str; 2],
) -> Vec<T> {
    let ends_with = |text: &str| {
        text.strip_suffix(query).is_some_and(|head| !head.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    type Rule<'a> = &'a dyn Fn([&str; 2]) -> bool;
    let shown = as_shown(query);
    // Where the secret is not set, or is another one, only the rest of the name is known.
    let unmasked = shown.split(secrets::STAND_IN).map(regex::escape).collect::<Vec<_>>().join(".*");
    let unmasked = std::cell::LazyCell::new(|| text::pattern(&format!("^{unmasked}$")));
    let rules: [Rule; 5] = [
        &|[id, _]| id == query,
        &|[_, name]| name == query,
        &|[id, name]| ends_with(id) || ends_with(name),
        &|names| names.iter().any(|name| as_shown(name) == shown),
        &|names| shown.contains(secrets::STAND_IN) && names.iter().any(|name| unmasked.is_match(&as_shown(name))),
    ];
    let found = rules.iter().map(|rule| tests.clone().filter(|test| rule(names(test))).collect::<Vec<_>>());
    found.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// What is left of a name however it was printed. A CI log gets a space or a backslash in what looks like a command.
pub fn as_shown(name: &str) -> String {
    text::printable(&secrets::mask(name)).replace(|c: char| c.is_whitespace() || c == '\\', "")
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

    #[test]
    fn a_name_is_found_as_it_was_printed() {
        let tests = ["a\tb\n\u{1b}[31mc", "##[group]", "url[u:one@db]", "url[cache]"].map(|name| Test::new("u", name));
        let found = |query| matching(query, tests.iter().enumerate(), |(_, test)| [&test.id, &test.name]);
        for (at, query) in ["u::a b c", "## [group]", "u::url[u:***@db]"].into_iter().enumerate() {
            assert!(matches!(found(query)[..], [(found, _)] if found == at), "{query}");
        }
    }
}
