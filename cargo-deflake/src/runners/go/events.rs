//! Reads what a test binary prints under `-test.v=test2json`, and the touches that the hooks add to it.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::excerpt::Excerpt;
use crate::model::{Status, seed};
use crate::probe::{Touch, What};
use crate::runners::protocol::{Message, Seen};
use crate::runners::{Decoder, Event};
use crate::text::pattern;

/// Starts each line that is not a test's own output.
const FRAME: char = '\x16';
/// What `TestMain` uses is put down to every test, so there is a limit to it.
const MOST_SHARED_TOUCHES: usize = 20;

static LOGGED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+(\S+\.go):(\d+): ?(.*)"));

#[derive(Default)]
pub struct Events {
    /// The tests of the job, by name.
    pub tests: HashMap<String, usize>,
    pub keys: HashMap<usize, u64>,
    /// The suite's folder with a final slash, and the package's folder from there.
    pub root: String,
    pub package: String,
    pub is_verbose: bool,
    /// Only a data race counts. The detector also makes tests slow and changes what they allocate.
    pub wants_races: bool,
    pub is_serial: bool,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    /// The output of each test that has started.
    outputs: HashMap<usize, Excerpt>,
    speaker: Option<usize>,
    /// A panic is printed after its test's result, so a failure waits for the next line of the harness.
    failed: Option<(usize, Option<Duration>)>,
    /// The last that the harness said was that a test failed, and not that the run is over.
    is_after_failure: bool,
    /// It then passed that test's panic on.
    has_repanicked: bool,
    shared_touches: usize,
}

impl Events {
    fn frame(&mut self, frame: &str, emit: &mut dyn FnMut(Event)) {
        let mut words = frame.split_whitespace();
        let (verb, name) = (words.nth(1).unwrap_or_default(), words.next().unwrap_or_default());
        let (top, is_top) = name.split_once('/').map_or((name, true), |(top, _)| (top, false));
        let test = self.tests.get(top).copied();
        if verb != "NAME" {
            self.release_failure(emit);
            self.state.is_after_failure = verb == "FAIL:";
        }
        let Some(test) = test else {
            self.state.speaker = self.state.failed.map(|(test, _)| test);
            return;
        };
        self.state.speaker = Some(test);
        let seconds = words.next().and_then(|time| time.trim_matches(['(', ')', 's']).parse::<f64>().ok());
        // The harness rounds to a hundredth of a second, which is still closer than the time at which we read it.
        let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match verb {
            "RUN" | "CONT" if is_top => {
                self.state.outputs.entry(test).or_default();
                emit(Event::Started(test));
            }
            "PAUSE" if is_top => emit(Event::Paused(test)),
            "PASS:" if is_top => self.conclude(test, Status::Passed, duration, emit),
            "SKIP:" if is_top => self.conclude(test, Status::Skipped, duration, emit),
            "FAIL:" if is_top && (self.is_serial || !self.has_message(test)) => {
                self.state.failed = Some((test, duration))
            }
            "FAIL:" if is_top => self.conclude(test, Status::Failed, duration, emit),
            "FAIL:" => self.output(frame, emit),
            _ => {}
        }
    }

    /// Beside other tests the harness's next line may be long in coming, so only a failure with no message waits for it.
    fn has_message(&self, test: usize) -> bool {
        self.state.outputs.get(&test).is_some_and(|output| !self.headline(&output.text()).is_empty())
    }

    fn output(&mut self, text: &str, emit: &mut dyn FnMut(Event)) {
        let line = format!("{text}\n");
        match self.state.speaker.and_then(|test| self.state.outputs.get_mut(&test)) {
            Some(output) => output.push(line.as_bytes()),
            None => emit(Event::Output(line)),
        }
    }

    fn release_failure(&mut self, emit: &mut dyn FnMut(Event)) {
        if let Some((test, duration)) = self.state.failed.take() {
            self.conclude(test, Status::Failed, duration, emit);
        }
    }

    fn conclude(&mut self, test: usize, status: Status, duration: Option<Duration>, emit: &mut dyn FnMut(Event)) {
        let output = self.state.outputs.remove(&test).unwrap_or_default().text();
        let is_beside_the_point = self.wants_races && status.is_failure() && !output.contains("DATA RACE");
        let status = if is_beside_the_point { Status::Skipped } else { status };
        if self.is_verbose && !status.is_failure() {
            emit(Event::Output(output.clone()));
        }
        let output = if status.is_failure() { self.with_headline(&output) } else { String::new() };
        emit(Event::Finished { test, status, duration, output });
    }

    fn with_headline(&self, output: &str) -> String {
        let headline = self.headline(output);
        let says_it_all = !headline.is_empty() && output.lines().count() == 1;
        if says_it_all { headline } else { headline + output }
    }

    /// The message and the place, which a failure takes from the start of its output.
    fn headline(&self, output: &str) -> String {
        let is_fatal = |line: &&str| {
            ["panic: ", "fatal error: ", "WARNING: DATA RACE"].iter().any(|start| line.starts_with(start))
        };
        let mut from_fatal = output.lines().skip_while(|line| !is_fatal(line));
        if let Some(message) = from_fatal.next() {
            let mut own_line = |from: &str| {
                let mut stack = from_fatal.by_ref().skip_while(|line| !line.starts_with(from));
                stack.find_map(|line| line.trim_start().strip_prefix(&self.root)?.split(' ').next())
            };
            // A data race is the same one whichever of its two accesses came first.
            let own = [own_line(""), message.ends_with("RACE").then(|| own_line("Previous ")).flatten()];
            let own = own.into_iter().flatten().min();
            return format!("{message}\n  at {}\n\n", own.unwrap_or("an unknown line"));
        }
        // Errors and logs look alike. The last one before the first subtest that fails is the likeliest error.
        let lines: Vec<&str> = output.lines().take_while(|line| !line.starts_with("--- FAIL")).collect();
        let Some((at, logged)) =
            lines.iter().enumerate().rev().find_map(|(at, line)| Some((at, LOGGED.captures(line)?)))
        else {
            return String::new();
        };
        // testify puts its message on a later line.
        let later = || lines[at..].iter().find_map(|line| line.trim_start().strip_prefix("Error:"));
        let message = Some(&logged[3]).filter(|message| !message.trim().is_empty()).or_else(later).unwrap_or("failed");
        let place = if logged[1].starts_with("deflake_order") {
            String::new()
        } else {
            format!("  at {}{}:{}\n", self.package, &logged[1], &logged[2])
        };
        format!("{}\n{place}\n", message.trim())
    }

    /// What `TestMain` or an `init` function does belongs to no test.
    fn touch_outside(&mut self, seen: &Seen, emit: &mut dyn FnMut(Event)) {
        let Some(touch) = seen.by(seed::of_name("")) else { return };
        let is_hazard = matches!(touch.what, What::Child(_) | What::Connect(_))
            || (matches!(touch.what, What::Write(_))
                && !seen.subject.starts_with("env:")
                && !seen.subject.starts_with("path:$TMP"));
        if matches!(touch.what, What::Listen(_) | What::Move { .. }) {
            emit(Event::Touched(touch));
        } else if is_hazard && self.state.shared_touches < MOST_SHARED_TOUCHES {
            self.state.shared_touches += 1;
            self.keys.values().for_each(|&test| emit(Event::Touched(Touch { test, ..touch.clone() })));
        }
    }
}

impl Decoder for Events {
    fn decode(&mut self, line: &str, emit: &mut dyn FnMut(Event)) {
        let (text, frame) = line.split_once(FRAME).map_or((line, None), |(text, frame)| (text, Some(frame)));
        let (is_panic, is_passed_on) = (text.starts_with("panic: "), text.contains(" [recovered"));
        self.state.has_repanicked |= self.state.is_after_failure && is_panic && is_passed_on;
        // Any other panic may be that of a test which ran beside the one that failed.
        if is_panic && !is_passed_on && !self.is_serial {
            self.release_failure(emit);
        }
        if frame.is_none() || !text.trim().is_empty() {
            self.output(text, emit);
        }
        let Some(frame) = frame else { return };
        match serde_json::from_str(frame) {
            Ok(Message::Touch { tests, seen }) if tests.is_empty() => self.touch_outside(&seen, emit),
            Ok(message) => message.tell(&self.keys, emit),
            Err(_) if frame.starts_with('{') => {}
            Err(_) => self.frame(frame.trim_start(), emit),
        }
    }

    fn finish(&mut self, status: ExitStatus, emit: &mut dyn FnMut(Event)) {
        self.release_failure(emit);
        if self.state.has_repanicked && status.code() == Some(2) {
            // The tests beside it had no part in that, and get another process.
            self.state.outputs.drain().for_each(|(test, _)| emit(Event::Paused(test)));
            emit(Event::TakenDown);
        }
        match self.state.outputs.keys().copied().collect::<Vec<_>>()[..] {
            [test] => {
                let ending = format!("the process ended ({status}) in the middle of the test\n");
                self.state.outputs.entry(test).or_default().push(ending.as_bytes());
                self.conclude(test, Status::Crashed, None, emit);
            }
            _ => self.state.outputs.drain().for_each(|(_, output)| emit(Event::Output(output.text()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_of_one_line_is_not_repeated_under_its_headline() {
        let (events, error) = (Events::default(), "    a_test.go:26: got c,a,b\n");
        assert_eq!(events.with_headline(error).trim_end(), "got c,a,b\n  at a_test.go:26");
        assert!(events.with_headline(&format!("logged\n{error}")).ends_with(&format!("logged\n{error}")));
    }

    #[test]
    fn a_data_race_has_one_place_whichever_access_came_first() {
        let events = Events { root: "/shop/".to_owned(), ..Events::default() };
        let race = |later: u32, earlier: u32| {
            let stack =
                |line| format!("  shop.TestA()\n      /shop/a_test.go:{line} +0x2e\n      /shop/a_test.go:1 +0x1\n");
            events.headline(&format!(
                "WARNING: DATA RACE\nWrite at\n{}\nPrevious write at\n{}",
                stack(later),
                stack(earlier)
            ))
        };
        assert_eq!(race(5, 6), "WARNING: DATA RACE\n  at a_test.go:5\n\n");
        assert_eq!(race(6, 5), race(5, 6));
    }

    #[test]
    fn beside_other_tests_a_failure_takes_only_the_panic_that_the_harness_passed_on() {
        let output_after = |panic: &str| {
            let (mut events, mut all) =
                (Events { tests: HashMap::from([("A".to_owned(), 0)]), ..Events::default() }, String::new());
            let mut keep = |event| {
                if let Event::Finished { output, .. } = event {
                    all += &output;
                }
            };
            ["\x16=== RUN A", "\x16--- FAIL: A (0.00s)", panic].iter().for_each(|line| events.decode(line, &mut keep));
            events.finish(ExitStatus::default(), &mut keep);
            all
        };
        assert!(output_after("panic: own [recovered]").starts_with("panic: own"));
        assert_eq!(output_after("panic: another's"), "");
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_output_speaks_only_of_the_jobs_tests(
            text in r"((.?\x16(=== (RUN|CONT|PAUSE|NAME)|--- (PASS|FAIL|SKIP):) (A|B|C|A/x) \((-?1e?[0-9]{0,3}|NaN)s\)|\x16\{.{0,6}|    a\.go:1:.{0,3}|panic: |.{0,9})\n){0,20}",
            is_serial: bool,
        ) {
            let tests = HashMap::from([("A".to_owned(), 0), ("B".to_owned(), 1)]);
            let mut events = Events { tests, is_serial, ..Events::default() };
            let mut check = |event| {
                assert!(!matches!(event, Event::Started(2..) | Event::Paused(2..) | Event::Finished { test: 2.., .. }));
            };
            text.lines().for_each(|line| events.decode(line, &mut check));
            events.finish(ExitStatus::default(), &mut check);
        }
    }
}
