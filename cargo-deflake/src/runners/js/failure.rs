//! Puts a failure's one-line message and its place in the project first, where `Failure` looks for them.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

static ERROR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(error|\w*(Error|Exception)): "));
static FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+at (?:.*? \()?(.+?:\d+)(?::\d+)?\)?$"));

pub fn has_error(output: &str) -> bool {
    output.lines().any(|line| ERROR.is_match(line))
}

pub fn tidy(output: &str, root: &Path) -> String {
    let inside = format!("{}{}", root.display(), std::path::MAIN_SEPARATOR);
    let text = console::strip_ansi_codes(output).replace("file://", "").replace(&inside, "");
    let place = |line: &str| FRAME.captures(line).map(|frame| frame[1].to_owned());
    let is_own = |place: &String| {
        !(place.contains("node_modules") || place.starts_with("node:") || Path::new(place).is_absolute())
            && place.contains('.')
    };
    let is_shown =
        |line: &&str| !line.trim_start().starts_with("at ") || place(line).is_some_and(|place| is_own(&place));
    let lines: Vec<&str> = text.lines().filter(is_shown).collect();
    // bun prints what the test logged, and the source, before the error.
    let is_buns = text.contains(" | ") || text.contains("error: ");
    let first = lines.iter().position(|line| is_buns && ERROR.is_match(line));
    let first = first.or_else(|| lines.iter().position(|line| !line.trim().is_empty())).unwrap_or(0);
    let Some((headline, rest)) = lines[first..].split_first() else { return String::new() };
    let mut message = headline.trim().trim_start_matches("error: ").to_owned();
    if message.starts_with("expect(") {
        message.truncate(message.find(" //").unwrap_or(message.len()));
        let is_value =
            |line: &&&str| (line.starts_with("Expected") || line.starts_with("Received")) && line.contains(':');
        for value in rest.iter().filter(is_value).take(2) {
            message += &format!("; {}", value.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
    let at = rest.iter().find_map(|line| place(line)).map(|place| format!("\n  at {place}")).unwrap_or_default();
    format!("{message}{at}\n{}\n", rest.join("\n").trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Failure, Status};

    #[test]
    fn the_message_has_the_values_and_the_place_is_the_projects_own() {
        let output = "logged\n4 | expect(n).toBe(2)\nerror: expect(received).toBe(expected)\n\nExpected: 2\n\
                      Received: \"b.js:9\"\n\n    at f (/my app/node_modules/x/i.js:1:1)\n    at /my app/é t/a.test.ts:4:15\n";
        let failure = Failure::from_output(Status::Failed, tidy(output, Path::new("/my app")));
        assert_eq!(failure.message, "expect(received).toBe(expected); Expected: 2; Received: \"b.js:9\"");
        assert_eq!(failure.location.as_deref(), Some("é t/a.test.ts:4"));
        assert!(!failure.output.contains("node_modules"));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_output_loses_its_colours(output in r"((error: |expect\(|Expected:|    at |file://|/app/|\x1b\[31m| // |:1|\(|\)|[a-zé |]){0,6}\r?\n){0,8}") {
            assert!(!tidy(&output, Path::new("/app")).contains('\x1b'));
        }
    }
}
