//! What to do about each cause, in each language.

use crate::model::Language::{self, Go, JavaScript, Python, Rust};
use crate::report::Cause;

pub const FALLOUT: &str = "fix the culprit first; then make its clean-up run even when it fails";
pub const LEAKED_DATA: &str = "have the culprit work in a transaction that it rolls back, or give each test a schema \
                               or keys of its own";
pub const BAD_SEED: &str =
    "fix what goes wrong with this seed, then add it to the attribute's `seeds = [..]` so that it always runs";
pub const MUTABLE_DEFAULT: &str = "make that argument default to `None`, and build its value inside the function";
pub const LATE_STOPWATCH: &str = "start the stopwatch before what it times; the bound needs no more room";
pub const UNSEEDED: &str = "look for a generator that seeds itself, or an order that comes from addresses";
pub const PRODUCT_BUG: &str = "this is a bug in the code under test, so do not change the test: one call into it goes \
                               wrong if another thread gets in between its steps. Make them one step, under one lock \
                               or as one atomic operation";
pub const DEADLOCK: &str = "if the threads wait for each other's locks, take them in one order everywhere; if a wake-up \
                            came too soon, change what the waiter checks under the lock that it waits with";

pub fn advice(cause: Cause, language: Language) -> &'static str {
    match (cause, language) {
        (Cause::Polluted, Rust) => {
            "have the culprit restore what it changes with a guard that resets it on drop, and make both tests hold one lock; better, pass the state in"
        }
        (Cause::Polluted, Python) => "have the culprit change it through `monkeypatch` or a fixture that restores it",
        (Cause::Polluted, Go) => "have the culprit restore what it changes in `t.Cleanup`, or use `t.Setenv`",
        (Cause::Polluted, JavaScript) => "have the culprit restore what it changes in `afterEach`, mocks included",
        (Cause::Polluted, _) => "have the culprit restore what it changes, even when it fails",
        (Cause::NeedsSetup, Python) => "move the set-up that the culprit does into a fixture, and use it in both tests",
        (Cause::NeedsSetup, JavaScript) => "move the set-up that the culprit does into `beforeEach`",
        (Cause::NeedsSetup, _) => "do the culprit's set-up in this test too, through a helper that both call",
        (Cause::Leftover, Rust) => "work in a fresh `tempfile::tempdir()`, and end any process that the test starts",
        (Cause::Leftover, Python) => "work in `tmp_path`, and reset any module state in a fixture",
        (Cause::Leftover, Go) => "work in `t.TempDir()`, and undo the rest in `t.Cleanup`",
        (Cause::Leftover, _) => "work in a fresh temp folder, and undo all else that the test leaves behind",
        (Cause::Contention, Rust) => {
            "give each test its own file or value; for the environment or working folder, pass it in, or make every test that uses it hold one lock"
        }
        (Cause::Contention, _) => "give each test its own file or value, or make every test that uses it hold one lock",
        (Cause::Port, _) => "listen on port 0, and read the port that was given from the listener",
        (Cause::Network, _) => "serve the reply from a local server that the test starts",
        (Cause::Race, Go) => {
            "if the test assumes an order of its goroutines, wait for them or drop the assumption; otherwise look for two steps in the code under test that must be one"
        }
        (Cause::Race, _) => {
            "if the test assumes an order of its threads, wait for them or drop the assumption; otherwise look for two steps in the code under test that must be one"
        }
        (Cause::Timing, Rust) => {
            "wait for the event itself (join or await it, use a channel, or poll) in place of a sleep; make a timeout or bound generous, such as 10 s"
        }
        (Cause::Timing, Python) => {
            "wait for the event itself (`join`, `Event.wait` or a poll) in place of a sleep; make a timeout or bound generous, such as 10 s"
        }
        (Cause::Timing, Go) => {
            "wait on a channel or use `testing/synctest` in place of a sleep; make a timeout or bound generous, such as 10 s"
        }
        (Cause::Timing, JavaScript) => {
            "await the promise itself or use fake timers in place of a delay; make a timeout or bound generous, such as 10 s"
        }
        (Cause::Timing, _) => {
            "wait for the event itself in place of a sleep; make a timeout or bound generous, such as 10 s"
        }
        (Cause::Clock, _) => {
            "read the clock once and pass that time in, or use a fixed date; if the code itself is wrong at that moment, fix the code"
        }
        (Cause::Randomness, Rust) => {
            "sort, or use a `BTreeMap`, before comparing what a `HashMap` yields; if it is a `select!`, make it `biased`; if it is a random generator, assert only what holds for every draw, or fix the code that can draw a bad value"
        }
        (Cause::Randomness, Python) => {
            "sort what comes from a set before comparing; if it is `random`, assert only what holds for every draw, or fix the code that can draw a bad value"
        }
        (Cause::Randomness, _) => {
            "sort what comes from a map or set before comparing; if it is a random generator, assert only what holds for every draw, or fix the code that can draw a bad value"
        }
        (Cause::Timezone, _) => {
            "name the zone, in the code or in what the test expects; a team that always runs in UTC can set `without = [\"zone\"]`"
        }
        (Cause::DirOrder, _) => "sort the listing where it is read, since no file system promises an order",
        (Cause::Environment, _) => "pass the locale or the number of workers in, and do not take it from the machine",
        (Cause::Unknown, _) => "`explain` with no --budget makes the longest search",
    }
}
