//! Reads the Test Anything Protocol, subtests included.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Reported;
use crate::model::Status;
use crate::text::pattern;

static POINT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^( *)(not )?ok(?: (\d+))?(?: -)?(?: (.*?))??(?: # *(?i:(skip|todo|time=)).*)?$"));
static PLAN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^1\.\.(\d+)\b"));

/// The tests, and what is wrong with the stream. Text with neither a plan nor a version line is not TAP.
pub fn parse(text: &str) -> (Vec<Reported>, Option<String>) {
    // Each test with its indentation. Subtests come before the point that sums them up, and names them.
    let mut tests: Vec<(usize, Reported)> = Vec::new();
    let (mut planned, mut points, mut is_tap, mut trouble) = (None, 0, false, None);
    // The indentation of the YAML block that is open, and whether the last point was a failed test.
    let (mut yaml, mut is_explaining) = (None, false);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let point = POINT.captures(line.trim_end()).filter(|_| yaml.is_none_or(|open| indent < open));
        if let Some(point) = point {
            yaml = None;
            points += usize::from(indent == 0);
            let title = point.get(4).map_or("", |title| title.as_str()).replace("\\#", "#").replace("\\\\", "\\");
            let title =
                if title.is_empty() { format!("test {}", point.get(3).map_or("", |n| n.as_str())) } else { title };
            let children = tests.iter_mut().rev().take_while(|(depth, _)| *depth > indent);
            let has_children = children
                .map(|(depth, child)| (*depth, child.name) = (indent, format!("{title} > {}", child.name)))
                .count()
                > 0;
            let status = match point.get(5).filter(|directive| !directive.as_str().ends_with('=')) {
                Some(_) => Status::Skipped,
                None if point.get(2).is_some() => Status::Failed,
                None => Status::Passed,
            };
            is_explaining = status == Status::Failed && !has_children;
            if !has_children {
                tests.push((indent, Reported { name: title, status, duration: Duration::ZERO, output: String::new() }));
            }
        } else if content == "---" && yaml.is_none() && indent > 0 {
            yaml = Some(indent);
        } else if content == "..." && yaml == Some(indent) {
            (yaml, is_explaining) = (None, false);
        } else if let (true, Some((_, test))) =
            (is_explaining && (yaml.is_some() || content.starts_with('#')), tests.last_mut())
        {
            test.output += &format!("{}\n", content.trim_start_matches("# "));
        } else if let Some(plan) = PLAN.captures(line) {
            // A command may print several streams.
            planned = Some(planned.unwrap_or(0_usize).saturating_add(plan[1].parse().unwrap_or(0)));
        } else if line.starts_with("Bail out!") {
            trouble = Some(line.to_owned());
        }
        is_tap |= planned.is_some() || line.starts_with("TAP version");
    }
    if !is_tap {
        return (Vec::new(), None);
    }
    let shortfall = match planned {
        Some(planned) => (planned != points).then(|| format!("its TAP plan has {planned} tests, and {points} ran")),
        None => Some("its TAP output ends with no plan".to_owned()),
    };
    let tests = tests.into_iter().map(|(_, test)| Reported { output: message_first(&test.output), ..test });
    (tests.collect(), trouble.or(shortfall))
}

/// A YAML block has its message somewhere in the middle.
fn message_first(output: &str) -> String {
    let mut lines = output.lines();
    let value = lines.by_ref().find_map(|line| line.strip_prefix("error: ").or(line.strip_prefix("message: ")));
    match value.and_then(|value| if value.starts_with(['|', '>']) { lines.next() } else { Some(value) }) {
        Some(message) => format!("{}\n{output}", message.trim_matches(['\'', '"'])),
        None => output.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subtests_are_named_by_their_parents_and_a_diagnostic_is_no_test() {
        let text = "TAP version 13\r\n    not ok 1 - adds \\#1\r\n      ---\r\n      error: |-\r\n        1 != 2\r\n        \
                    ok 9 - quoted\r\n      ...\r\n    ok 2 - later # TODO\r\n    1..2\r\nnot ok 1 - cart\r\nok 2\r\n1..2\r\n";
        let (tests, trouble) = parse(text);
        let found: Vec<_> = tests.iter().map(|test| (test.name.as_str(), test.status)).collect();
        assert_eq!(
            found,
            [("cart > adds #1", Status::Failed), ("cart > later", Status::Skipped), ("test 2", Status::Passed)]
        );
        assert!(tests[0].output.starts_with("1 != 2\n") && trouble.is_none());
    }

    #[test]
    fn a_stream_that_stops_early_is_trouble_and_other_output_is_not_tap() {
        assert_eq!(parse("1..3\nok 1\n").1.as_deref(), Some("its TAP plan has 3 tests, and 1 ran"));
        assert!(parse("ok example.com/shop 0.2s\n").0.is_empty());
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_stream_gives_named_tests(
            text in r"(( |    |\u{a0})?(ok|not ok|1\.\.|---|\.\.\.|#|error: \||Bail out!|TAP version)( [0-9]{1,25})?( -)?.{0,6}\r?\n){0,20}",
        ) {
            assert!(parse(&text).0.iter().all(|test| !test.name.is_empty()));
        }
    }
}
