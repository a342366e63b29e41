//! What became of a test in a trial.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    Crashed,
    TimedOut,
    Skipped,
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(self, Status::Failed | Status::Crashed | Status::TimedOut)
    }
}

/// A test that has no outcome in a trial did not run in it.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub test: usize,
    pub status: Status,
    pub duration: Duration,
    pub failure: Option<Box<Failure>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub status: Status,
    /// One line that sums it up.
    pub message: String,
    /// `file:line`, where the output gives one.
    pub location: Option<String>,
    pub output: String,
}

static PANIC: LazyLock<Regex> = LazyLock::new(|| pattern(r"panicked at (.+?:\d+):\d+:\r?\n(.*)"));
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\w./-]+\.(?:rs|py|go|[cm]?[jt]sx?|java|kt|rb)):(\d+)"));

impl Failure {
    /// Reads the message and the place from a test's output.
    pub fn from_output(status: Status, output: String) -> Failure {
        // The first panic is usually the cause of the rest, but a test may make its threads panic and then check on them.
        let last_check = PANIC.captures_iter(&output).last().filter(|panic| panic[2].starts_with("assertion"));
        let first = || PANIC.captures(&output).filter(|panic| status != Status::Crashed || !panic[2].trim().is_empty());
        let (message, location) = match last_check.or_else(first) {
            Some(panic) => (panic[2].trim().to_owned(), Some(panic[1].to_owned())),
            None => (
                output
                    .lines()
                    .map(str::trim)
                    .find(|line| !line.is_empty())
                    .unwrap_or("failed with no output")
                    .to_owned(),
                stated_place(&output).or(PLACE.find(&output).map(|place| place.as_str())).map(str::to_owned),
            ),
        };
        Failure { status, message: crate::text::clip(&message, 300).into_owned(), location, output }
    }

    /// The two sides of a failed comparison.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let is_value = |line: &&str| ["left:", "right:"].iter().any(|side| line.trim_start().starts_with(side));
        self.output.lines().filter(is_value).take(2)
    }

    /// Whether two failures are the same one: at one place, and in much the same words. The values in them may differ.
    pub fn resembles(&self, other: &Failure) -> bool {
        let is_worded_alike = || {
            let [ours, theirs] = [self, other].map(|failure| words(&failure.message));
            let shared = ours.iter().filter(|word| theirs.contains(word)).count();
            // A message of one plain word is mostly a value.
            self.location.is_some()
                && [self, other].iter().all(|failure| failure.message.chars().all(|c| c.is_lowercase()))
                || ours.first() == theirs.first()
                || 2 * shared >= ours.len().min(theirs.len())
        };
        // A hang is the same whether a timeout ends it or the scheduler sees a deadlock.
        (self.status, &self.location) == (other.status, &other.location)
            && (self.status == Status::TimedOut || is_worded_alike())
    }
}

/// Those before the first value, which is where a quote, a bracket or a colon is.
pub(super) fn words(message: &str) -> Vec<&str> {
    // pytest puts this in front only for some values.
    let message = message.trim_start_matches("AssertionError: ");
    let head = message.split(['\'', '"', '[', '{', '(', ':', '<']).next().unwrap_or_default();
    head.split_whitespace().filter(|word| word.chars().all(char::is_alphabetic)).collect()
}

/// A runner that knows the place puts it in the second line.
fn stated_place(output: &str) -> Option<&str> {
    let place = output.lines().nth(1)?.strip_prefix("  at ")?;
    place.rsplit_once(':')?.1.parse::<u32>().is_ok().then_some(place)
}

/// The seed that `#[deflake::test]` says it failed on. A failure that took several runs has no one seed.
pub fn test_seed_in(output: &str) -> Option<u64> {
    let rest = output.split_once("DEFLAKE_SEED=").filter(|_| !output.contains("DEFLAKE_RUNS="))?.1;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_at_one_place_differ_by_their_words_and_not_by_their_values() {
        let at = |message: &str| Failure::from_output(Status::Failed, format!("{message}\n  at a.py:3"));
        for (one, other) in [("assert [1, 2] == [2]", "assert 'b' == 'a'"), ("ann was late", "bo was late"), ("7", "x")]
        {
            assert!(at(one).resembles(&at(other)), "{one}");
        }
        for (one, other) in [("KeyError: 'id'", "TimeoutError: 'id'"), ("the writer starts: Timeout", "a short read")] {
            assert!(!at(one).resembles(&at(other)), "{one}");
        }
    }

    #[test]
    fn a_crash_whose_panic_has_no_message_says_how_the_process_ended() {
        let output = "the process ended (signal: 6)\npanicked at fmt.rs:2:8:\n\nthread panicked while processing panic";
        assert_eq!(Failure::from_output(Status::Crashed, output.to_owned()).message, "the process ended (signal: 6)");
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_output_gives_a_message_that_fits_a_report(output in crate::model::seed::damaged(&[
            "thread 'a' panicked at src/é.rs:3:9:\nassertion failed\n  left: 1\nnote: run with `RUST_BACKTRACE=1`",
            "E   AssertionError: no\n\ntests/test_a.py:12: AssertionError",
        ])) {
            let failure = Failure::from_output(Status::Failed, output);
            assert!(failure.message.chars().count() <= 303 && !failure.message.contains('\n'));
            assert!(failure.resembles(&failure));
        }
    }
}
