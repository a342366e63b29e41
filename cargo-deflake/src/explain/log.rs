//! Reads a CI log: which tests failed, in what order the tests ran, and any seed or commit.

use std::sync::LazyLock;

use regex::Regex;

use crate::junit;
use crate::model::outcome::test_seed_in;
use crate::text::pattern;

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    /// The names of all tests, in the order that they were reported.
    pub order: Vec<String>,
    /// Each failed test, and what it printed.
    pub failed: Vec<(String, String)>,
    /// The seed of a deflake hunt or gate.
    pub seed: Option<u64>,
    /// The seed of `#[deflake::test]`.
    pub test_seed: Option<u64>,
    pub commit: Option<String>,
}

/// What CI systems put in front of each line: a job and step, then a time.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[^\t]*\t[^\t]*\t)?\u{feff}?(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?(?: \d\d[OE]\+?)?|\[\d\d:\d\d:\d\d(?:\.\d+)?\]) ?",
    )
});

/// A line that reports one test, in each framework's words.
static RESULTS: LazyLock<[Regex; 8]> = LazyLock::new(|| {
    [
        r"^test (?<name>.+?)(?: - should panic)? \.\.\. (?<status>ok|FAILED)",
        r"^\s*(?:TRY \d+ )?(?<status>PASS|FAIL|SIG\w+|TIMEOUT|ABORT) \[ *[\d.]+s\] (?:\([\d ─/]+\) )?\S+ (?<name>\S+)$",
        r"^(?<name>\S+\.py::.+?) (?<status>PASSED|FAILED|ERROR|RERUN)\b",
        r"^(?:\[gw\d+\] \[ *\d+%\] )?(?<status>PASSED|FAILED|ERROR) (?<name>\S+\.py::.+?)(?: - .*)?\s*$",
        r"^--- (?<status>PASS|FAIL): (?<name>[^/\s]+) \(",
        r"^\((?<status>pass|fail)\) (?<name>.+?)(?: \[[\d.]+m?s\])?$",
        r"^\s*(?<status>FAIL|[✓×✕]) +(?<name>\S+ > .+?)(?: \d+ ?ms)?$",
        r"^\s*(?<status>[✓✕●]) (?<name>[^\s].+?)(?: \(\d+ m?s\))?$",
    ]
    .map(pattern)
});
static OUTPUT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^---- (.+) stdout ----$"));
static SEED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:deflake|with) .*--seed[ =](\d+)"));
static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)(?:HEAD is now at |Checking out |(?:GITHUB_SHA|CI_COMMIT_SHA|CIRCLE_SHA1)[=:] ?|log -1 --format=.*\n'?|^commit )([0-9a-f]{7,40})\b",
    )
});

pub fn parse(raw: &str) -> Result<Log, String> {
    let start = raw.trim_start_matches(['\u{feff}', ' ', '\r', '\n', '\t']);
    if start.starts_with("<?xml") || start.starts_with("<testsuite") {
        return from_junit(start);
    }
    let clean = |line: &str| crate::text::printable(&PREFIX.replace(&console::strip_ansi_codes(line), ""));
    let lines: Vec<String> = raw.split(['\n', '\r']).filter(|line| !line.is_empty()).map(clean).collect();
    let whole = lines.join("\n");
    let first = |pattern: &Regex| pattern.captures(&whole).map(|found| found[1].to_owned());
    let mut log = Log {
        seed: first(&SEED).and_then(|seed| seed.parse().ok()),
        test_seed: test_seed_in(&whole),
        commit: first(&COMMIT),
        ..Log::default()
    };
    let mut seen = std::collections::HashSet::new();
    for (at, line) in lines.iter().enumerate() {
        let header = OUTPUT_START.captures(line).map(|header| (header[1].to_owned(), true));
        let result = || {
            RESULTS.iter().find_map(|pattern| pattern.captures(line)).map(|result| {
                (
                    result["name"].replace(" › ", " > "),
                    !matches!(&result["status"], "ok" | "PASS" | "PASSED" | "pass" | "✓"),
                )
            })
        };
        let Some((name, has_failed)) = header.or_else(result) else { continue };
        if seen.insert(name.clone()) {
            log.order.push(name.clone());
        }
        if has_failed {
            let output = output_after(&lines, at);
            match log.failed.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) if output.len() > known.len() || OUTPUT_START.is_match(line) => *known = output,
                Some(_) => {}
                None => log.failed.push((name, output)),
            }
        }
    }
    Ok(log)
}

/// A failure's line and those that follow, up to the next test's.
fn output_after(lines: &[String], at: usize) -> String {
    let is_next = |line: &&String| {
        line.as_str() == "failures:"
            || OUTPUT_START.is_match(line)
            || RESULTS.iter().any(|pattern| pattern.is_match(line))
    };
    let following = lines[at + 1..].iter().take(60).take_while(|line| !is_next(line));
    [&lines[at]].into_iter().chain(following).map(String::as_str).collect::<Vec<_>>().join("\n")
}

fn from_junit(xml: &str) -> Result<Log, String> {
    let results = junit::read_text(xml)?;
    let property = |word: &str| {
        results.properties.iter().find(|(name, _)| name.to_lowercase().contains(word)).map(|(_, value)| value.clone())
    };
    let failed = results
        .cases
        .iter()
        .filter_map(|case| case.failure().map(|(message, output)| (case.id.clone(), format!("{message}\n{output}"))));
    let failed: Vec<_> = failed.collect();
    Ok(Log {
        order: results.cases.iter().map(|case| case.id.clone()).collect(),
        seed: property("seed").and_then(|seed| seed.parse().ok()),
        test_seed: failed.iter().find_map(|(_, output)| test_seed_in(output)),
        commit: property("commit"),
        failed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(raw: &str) -> Vec<String> {
        parse(raw).unwrap().failed.into_iter().map(|(name, _)| name).collect()
    }

    #[test]
    fn times_colours_and_carriage_returns_make_no_difference() {
        let clean = "HEAD is now at 1a2b3c4 Fix\ntest a::b ... ok\ntest a::c ... FAILED\n---- a::c stdout ----\nboom\nfailures:\n";
        let raw: String =
            clean.lines().map(|line| format!("2026-01-02T03:04:05.1234567Z \u{1b}[31m{line}\u{1b}[0m\r\n")).collect();
        let log = parse(&raw).unwrap();
        assert_eq!(log, parse(clean).unwrap());
        assert_eq!(
            (log.order, log.commit.unwrap()),
            (vec!["a::b".to_owned(), "a::c".to_owned()], "1a2b3c4".to_owned())
        );
        assert_eq!(log.failed, [("a::c".to_owned(), "---- a::c stdout ----\nboom".to_owned())]);
    }

    #[test]
    fn each_framework_names_its_failures() {
        assert_eq!(failed("  TRY 1 FAIL [   0.004s] (1/9) shop cart::totals"), ["cart::totals"]);
        assert_eq!(failed("FAILED tests/test_a.py::test_b[x y] - assert 1 == 2"), ["tests/test_a.py::test_b[x y]"]);
        assert_eq!(failed("--- FAIL: TestLink (0.00s)\n    --- FAIL: TestLink/sub (0.00s)"), ["TestLink"]);
        assert_eq!(failed(" FAIL  test/a.test.js > text > clips"), ["test/a.test.js > text > clips"]);
        assert_eq!(failed("  ● questions › marks answers"), ["questions > marks answers"]);
        assert_eq!(failed("(fail) reads history [0.12ms]"), ["reads history"]);
        assert!(failed("test a ... ok\nall good").is_empty());
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_damaged_log_names_only_tests_that_it_lists(raw in crate::model::seed::damaged(&[
            "HEAD is now at 1a2b3c4\nwith --seed 7\ntest a::c ... FAILED\n---- a::c stdout ----\nDEFLAKE_SEED=4\n",
            "  TRY 1 FAIL [   0.004s] (1/9) shop é\nFAILED a.py::b[x y] - no\n--- FAIL: TestA (0s)\n  ● a › b\n",
            r#"<testsuite><testcase name="a" time="1"><failure message="no">x</failure></testcase></testsuite>"#,
        ])) {
            assert!(parse(&raw).iter().all(|log| log.failed.iter().all(|(name, _)| log.order.contains(name))));
        }

        #[test]
        fn every_failed_test_is_also_in_the_order(raw in r"(test \PC{0,4} \.\.\. FAILED|---- \PC{0,3} stdout ----|\PC{0,9}|\r|\n){0,12}") {
            let log = parse(&raw).unwrap();
            assert!(log.failed.iter().all(|(name, _)| log.order.contains(name)));
        }
    }
}
