//! Reads libtest's JSON events.
//!
//! The lines are read by their fixed shape and not with a JSON parser, because a flood of output is cut in the middle
//! and a test can leave text in front of a line.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::linked;
use crate::model::Status;
use crate::probe::{Touch, What};
use crate::runners::{Decoder, Event};

const TEST_EVENT: &str = r#"{ "type": "test", "#;

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub name: std::borrow::Cow<'a, str>,
    /// `started`, `ok`, `failed`, `ignored` or `timeout`.
    pub event: &'a str,
    rest: &'a str,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Option<Line<'a>> {
        let rest =
            line.strip_prefix(TEST_EVENT).or_else(|| Some(&line[line.rfind(TEST_EVENT)? + TEST_EVENT.len()..]))?;
        let (event, name, rest) = match rest.strip_prefix(r#""event": ""#) {
            Some(rest) => {
                let (event, rest) = split_string(rest);
                let (name, rest) = split_string(rest.strip_prefix(r#", "name": ""#)?);
                (event, name, rest)
            }
            None => {
                let (name, rest) = split_string(rest.strip_prefix(r#""name": ""#)?);
                let (event, rest) = split_string(rest.strip_prefix(r#", "event": ""#)?);
                (event, name, rest)
            }
        };
        Some(Line { name: if name.contains('\\') { unescape(name).into() } else { name.into() }, event, rest })
    }

    /// What the test printed, and then what libtest has to say about it.
    pub fn output(&self) -> String {
        let field = |key: &str| Some(unescape(split_string(self.rest.split_once(key)?.1).0));
        [r#""stdout": ""#, r#""message": ""#].into_iter().filter_map(field).collect::<Vec<_>>().join("\n")
    }

    fn duration(&self) -> Option<Duration> {
        let seconds = self.rest.strip_prefix(r#", "exec_time": "#)?.split([',', ' ']).next()?;
        Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
    }
}

/// Splits after the opening quote of a JSON string into its raw content and what follows its closing quote.
fn split_string(text: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = text.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    end.map_or((text, ""), |end| (&text[..end], &text[end + 1..]))
}

fn unescape(raw: &str) -> String {
    serde_json::from_str(&format!("\"{raw}\"")).unwrap_or_else(|_| raw.replace("\\n", "\n").replace("\\\"", "\""))
}

pub struct LibtestDecoder {
    /// Each test's index in its unit.
    names: Arc<HashMap<String, usize>>,
    /// The last time that the probe put in front of an event.
    now: Option<Duration>,
    running: Vec<(usize, Option<Duration>)>,
    /// The key of the test whose threads the linked pauses are counting, and the marks so far.
    pub counted: Option<(u64, u32)>,
}

impl LibtestDecoder {
    pub fn new(names: Arc<HashMap<String, usize>>) -> LibtestDecoder {
        LibtestDecoder { names, now: None, running: Vec::new(), counted: None }
    }
}

impl Decoder for LibtestDecoder {
    fn means_failed_tests(&self, status: std::process::ExitStatus) -> bool {
        status.code() == Some(101)
    }

    fn decode(&mut self, text: &str, emit: &mut dyn FnMut(Event)) {
        if let Some(nanoseconds) = text.strip_prefix('@').and_then(|stamp| stamp.parse().ok()) {
            self.now = Some(Duration::from_nanos(nanoseconds));
            return;
        }
        if text.ends_with(linked::MARK) {
            return self.counted.iter_mut().for_each(|(_, marks)| *marks += 1);
        }
        let Some((line, &test)) =
            Line::parse(text).and_then(|line| self.names.get(&*line.name).map(|test| (line, test)))
        else {
            if !text.starts_with(r#"{ "type": "suite""#) {
                emit(Event::Output(format!("{text}\n")));
            }
            return;
        };
        let at = self.running.iter().position(|&(running, _)| running == test);
        let (status, at) = match (line.event, at) {
            ("started", None) => {
                self.running.push((test, self.now));
                return emit(Event::Started(test));
            }
            ("ok", Some(at)) => (Status::Passed, at),
            ("failed", Some(at)) => (Status::Failed, at),
            ("ignored", Some(at)) => (Status::Skipped, at),
            _ => return,
        };
        if let Some((key, marks)) = self.counted {
            let threads = marks.saturating_sub(linked::OWN_THREADS);
            // A test that failed may have ended before its first thread began.
            if status == Status::Passed || threads > 0 {
                emit(Event::Touched(Touch::of(key, What::AllThreads, threads, None)));
            }
        }
        let stamped = self.now.zip(self.running.swap_remove(at).1).map(|(now, start)| now.saturating_sub(start));
        let mut output = if line.rest.len() > 2 { line.output() } else { String::new() };
        if status == Status::Passed && !output.is_empty() {
            emit(Event::Output(std::mem::take(&mut output)));
        }
        emit(Event::Finished { test, status, duration: line.duration().or(stamped), output });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(lines: &[&str]) -> Vec<Event> {
        let (mut decoder, mut events) = (LibtestDecoder::new(Arc::new([("a".to_owned(), 0)].into())), Vec::new());
        lines.iter().for_each(|line| decoder.decode(line, &mut |event| events.push(event)));
        events
    }

    #[test]
    fn a_failure_has_its_output_and_the_time_between_its_stamps() {
        let events = decode(&[
            "@1000",
            r#"half a line{ "type": "test", "event": "started", "name": "a" }"#,
            "@3000",
            r#"{ "type": "test", "name": "a", "event": "failed", "stdout": "say \"hi\"\n", "message": "no panic" }"#,
        ]);
        let (duration, output) = (Some(Duration::from_micros(2)), "say \"hi\"\n\nno panic".to_owned());
        assert_eq!(events, [Event::Started(0), Event::Finished { test: 0, status: Status::Failed, duration, output }]);
    }

    #[test]
    fn a_result_for_a_test_that_is_not_running_is_no_event() {
        assert_eq!(decode(&[r#"{ "type": "test", "name": "a", "event": "failed" }"#]), []);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_test_finishes_only_after_it_starts(text in crate::model::seed::damaged(&[concat!(
            "@1000\n", r#"{ "type": "test", "event": "started", "name": "a" }"#, "\n@3000\n",
            r#"{ "type": "test", "name": "a", "event": "failed", "exec_time": 0.1, "stdout": "\"é\u001b\n" }"#,
        )])) {
            let mut events = decode(&text.lines().collect::<Vec<_>>());
            events.retain(|event| !matches!(event, Event::Output(_)));
            assert!(matches!(events.first(), None | Some(Event::Started(0))));
        }

        #[test]
        fn any_output_comes_back_whole(output in ".*") {
            let line = format!(r#"{TEST_EVENT}"name": "a", "event": "failed", "stdout": {} }}"#, serde_json::json!(output));
            assert_eq!(Line::parse(&line).unwrap().output(), output);
        }

        #[test]
        fn a_line_that_is_cut_anywhere_in_its_output_is_still_a_failure(cut in 0..12_usize) {
            let line = format!(r#"{TEST_EVENT}"name": "a", "event": "failed", "stdout": "{}"#, &r#"a\n\u001b\"b"#[..cut]);
            assert_eq!(Line::parse(&line).unwrap().event, "failed");
        }
    }
}
