//! A trial written down by test id, so that it means the same in another checkout.

use serde::{Deserialize, Serialize};

use crate::exit::Problem;
use crate::model::{Condition, Trial, Unit, suite};
use crate::settings::Span;
use crate::{secrets, text};

/// More names than this make a command too long to paste.
const MOST_NAMES: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Recipe {
    /// The test to judge: an id, or a name or ending that matches one test [default: the last failure]
    #[arg(value_name = "TEST", default_value = "", hide_default_value = true)]
    pub test: String,
    /// A test that starts before it, in the same process (repeatable)
    #[arg(long, value_name = "TEST", help_heading = "The trial")]
    pub after: Vec<String>,
    /// A test that starts after it, in the same process (repeatable)
    #[arg(long, value_name = "TEST", help_heading = "The trial")]
    pub before: Vec<String>,
    /// A test that runs first in another process, and whose leftovers stay (repeatable)
    #[arg(long, value_name = "TEST", help_heading = "The trial")]
    pub earlier: Vec<String>,
    /// Run all the tests of its unit, in the order that the seed stands for
    #[arg(long, conflicts_with_all = ["after", "before"], help_heading = "The trial")]
    pub shuffle: bool,
    /// Run the same tests twice, in two processes, and judge the second pass
    #[arg(long, conflicts_with = "earlier", help_heading = "The trial")]
    pub second_pass: bool,
    /// How many tests run at once [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "The trial")]
    pub threads: Option<u16>,
    /// The seed of the tests' entropy
    #[arg(long, value_name = "N", default_value_t, help_heading = "The trial")]
    pub seed: u64,
    /// A condition, such as zone=Asia/Tokyo or stall=wait:0:50ms (repeatable)
    #[arg(long = "with", value_name = "CONDITION", help_heading = "The trial")]
    pub conditions: Vec<Condition>,
    /// The limit for one run of one test
    #[arg(long, value_name = "TIME", help_heading = "The trial")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Run up to this many times, and stop at the first failure [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "The trial")]
    pub tries: Option<u32>,
}

impl Recipe {
    /// `whole_unit` says that the hunt filtered no test out, so that a seed alone can name a long order.
    pub fn of(unit: &Unit, trial: &Trial, test: usize, whole_unit: bool) -> Recipe {
        if unit.abilities.runs_whole && trial.tests != [test] {
            let earlier = trial.earlier.first().map(|_| test).into_iter().collect();
            return Recipe::of(unit, &Trial { earlier, ..trial.with_tests(vec![test]) }, test, whole_unit);
        }
        let names = |tests: &[usize]| tests.iter().map(|&test| short_name(unit, test).to_owned()).collect::<Vec<_>>();
        let at = trial.tests.iter().rposition(|&other| other == test).unwrap_or(0);
        let shuffle = trial.shuffled && whole_unit && trial.tests.len() > MOST_NAMES;
        let second_pass = trial.earlier == trial.tests;
        let later = if trial.threads > 1 || second_pass { trial.tests.get(at + 1..).unwrap_or(&[]) } else { &[] };
        Recipe {
            test: unit.tests[test].id.clone(),
            after: if shuffle { Vec::new() } else { names(&trial.tests[..at]) },
            before: if shuffle { Vec::new() } else { names(later) },
            earlier: if second_pass { Vec::new() } else { names(&trial.earlier) },
            shuffle,
            second_pass,
            threads: (trial.threads > 1).then_some(trial.threads as u16),
            seed: trial.seed,
            conditions: trial.conditions.clone(),
            timeout: None,
            tries: None,
        }
    }

    pub fn is_scheduled(&self) -> bool {
        self.conditions.iter().any(|condition| matches!(condition, Condition::Schedule(_)))
    }

    /// All the tests that it runs, or none if it does not name them.
    pub fn named_tests(&self) -> Vec<String> {
        let all = [std::slice::from_ref(&self.test), &self.after, &self.before, &self.earlier];
        if self.shuffle { Vec::new() } else { all.concat() }
    }

    /// The trial, and the index of the test to judge.
    pub fn resolve<'a>(&self, units: impl Iterator<Item = &'a Unit> + Clone) -> Result<(Trial, usize), Problem> {
        let (unit_index, test) = find(&self.test, units.clone())?;
        let unit = units.clone().nth(unit_index).ok_or_else(|| gone(&self.test))?;
        let all = |names: &[String]| -> Result<Vec<usize>, Problem> {
            names.iter().map(|name| Ok(find(name, std::iter::once(unit))?.1)).collect()
        };
        let mut tests = [all(&self.after)?, vec![test], all(&self.before)?].concat();
        if self.shuffle {
            tests = unit.runnable().collect();
            unit.shuffle(&mut tests, self.seed);
        }
        let trial = Trial {
            unit: unit_index,
            earlier: if self.second_pass { tests.clone() } else { all(&self.earlier)? },
            tests,
            shuffled: self.shuffle,
            threads: self.threads.map_or(1, usize::from),
            seed: self.seed,
            conditions: self.conditions.clone(),
        };
        Ok((trial, test))
    }

    /// The arguments after `cargo deflake`. `selection` is the report's: the flags that build the suite.
    pub fn arguments(&self, selection: &[String]) -> Vec<String> {
        let mut words = vec!["replay".to_owned(), self.test.clone()];
        let mut flag = |name: &str, value: String| match value.starts_with('-') {
            true => words.push(format!("{name}={value}")),
            false => words.extend([name.to_owned(), value]),
        };
        for (name, tests) in [("--earlier", &self.earlier), ("--after", &self.after), ("--before", &self.before)] {
            tests.iter().for_each(|test| flag(name, test.clone()));
        }
        self.threads.iter().for_each(|threads| flag("--threads", threads.to_string()));
        flag("--seed", self.seed.to_string());
        self.conditions.iter().for_each(|condition| flag("--with", condition.to_string()));
        self.timeout.iter().for_each(|timeout| flag("--timeout", timeout.to_string()));
        self.tries.iter().for_each(|tries| flag("--tries", tries.to_string()));
        words.extend(self.shuffle.then(|| "--shuffle".to_owned()));
        words.extend(self.second_pass.then(|| "--second-pass".to_owned()));
        words.extend_from_slice(selection);
        words
    }

    pub fn command(&self, selection: &[String]) -> String {
        let words: Vec<_> = self.arguments(selection).iter().map(|word| secrets::mask_name(word)).collect();
        format!("{} {}", crate::program::command(), text::shell_command(&words))
    }
}

/// The unit and index of the one test that `query` names.
pub fn find<'a>(query: &str, units: impl Iterator<Item = &'a Unit> + Clone) -> Result<(usize, usize), Problem> {
    let tests =
        units.enumerate().flat_map(|(u, unit)| unit.tests.iter().enumerate().map(move |(t, test)| (u, t, test)));
    match suite::matching(query, tests, |(_, _, test)| [&test.id, &test.name]).as_slice() {
        [(unit, test, _)] => Ok((*unit, *test)),
        [] => Err(gone(query)),
        several => Err(suite::ambiguous(query, several.iter().map(|(_, _, test)| test.id.as_str()))),
    }
}

fn gone(name: &str) -> Problem {
    Problem::NoSuite(format!(
        "there is no test called {name}; it was renamed or removed, or needs other flags to be built"
    ))
}

/// The name where that is as lasting as the id, and unique.
fn short_name(unit: &Unit, test: usize) -> &str {
    let test = &unit.tests[test];
    let is_plain_id = test.id.strip_prefix(&unit.id).and_then(|rest| rest.strip_prefix("::")) == Some(&test.name);
    if is_plain_id { &test.name } else { &test.id }
}
