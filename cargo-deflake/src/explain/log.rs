//! Reads a CI log: which tests failed, in what order the tests ran, and any seed or commit.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::build::Build;
use crate::junit;
use crate::model::outcome::test_seed_in;
use crate::text::pattern;

#[derive(Debug, Default, PartialEq)]
pub struct Log {
    /// The names of all tests, in the order that they were reported.
    pub order: Vec<String>,
    /// The pytest-xdist worker that ran each.
    pub workers: HashMap<String, String>,
    pub failed: Vec<Failed>,
    /// The seed of a deflake hunt or gate.
    pub seed: Option<u64>,
    /// The seed of `#[deflake::test]`.
    pub test_seed: Option<u64>,
    pub commit: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Failed {
    pub name: String,
    pub output: String,
    pub has_hung: bool,
    /// How cargo built it, if it did.
    pub build: Option<Build>,
}

/// The failures that are read. A log with more shows a broken build.
const MOST_READ: usize = 200;
const MOST_TRACEBACK_LINES: usize = 400;
const SLOW: &str = " has been running for over ";

/// What CI systems put in front of each line: a job and step, then a time.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[^\t]*\t[^\t]*\t)?\u{feff}?(?:\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]?(?: \d\d[OE]\+?)?|\[\d\d:\d\d:\d\d(?:\.\d+)?\]) ?",
    )
});

/// A line that reports one test, in each framework's words.
static RESULTS: LazyLock<[Regex; 9]> = LazyLock::new(|| {
    [
        r"^test (?<name>.+?)(?: - should panic)? \.\.\. (?<status>ok|FAILED)",
        r"^test (?<name>.+?) has been (?<status>running) for over \d+ seconds",
        r"^\s*(?:TRY \d+ )?(?<status>PASS|FAIL|SIG\w+|TIMEOUT|ABORT) \[ *[\d.]+s\] (?:\([\d ─/]+\) )?(?<binary>\S+) (?<name>\S+)$",
        r"^(?<name>\S+\.py::.+?) (?<status>PASSED|FAILED|ERROR|RERUN)\b",
        r"^(?:\[(?<worker>gw\d+)\] (?:\[[ \d%/]+\] )?)?(?<status>PASSED|FAILED|ERROR) (?<name>\S+\.py::.+?)(?: - .*)?\s*$",
        r"^--- (?<status>PASS|FAIL): (?<name>[^/\s]+) \(",
        r"^\((?<status>pass|fail)\) (?<name>.+?)(?: \[[\d.]+m?s\])?$",
        r"^\s*(?<status>FAIL|[✓×✕]) +(?<name>\S+ > .+?)(?: \d+ ?ms)?$",
        r"^\s*(?<status>[✓✕●]) (?<name>[^\s].+?)(?: \(\d+ m?s\))?$",
    ]
    .map(pattern)
});
static OUTPUT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^---- (?<name>.+) stdout ----$"));
static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^    (?<name>\S.*)$"));
/// pytest heads a failure's traceback with the test's class and name.
static TRACEBACK_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^_+ (?:ERROR at \w+ of )?(\S.*?) _+$"));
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
    let (mut seen, mut failed_at, mut list) = (HashSet::new(), HashMap::new(), "");
    for (at, line) in lines.iter().enumerate() {
        // libtest ends with lists. Where tests print freely, only those say which failed.
        if matches!(line.as_str(), "failures:" | "successes:") || line.starts_with("test result: ") {
            list = line;
        }
        let listed = LISTED
            .captures(line)
            .filter(|it| list == "failures:" && is_in_list(&lines, at) && !failed_at.contains_key(&it["name"]));
        let header = OUTPUT_START.captures(line).filter(|_| list != "successes:").or(listed);
        let Some(result) = header.or_else(|| RESULTS.iter().find_map(|pattern| pattern.captures(line))) else {
            continue;
        };
        let part = |name| result.name(name).map(|part| part.as_str());
        let (name, status) = (result["name"].replace(" › ", " > "), part("status").unwrap_or_default());
        log.order.extend(seen.insert(name.clone()).then(|| name.clone()));
        log.workers.extend(part("worker").map(|worker| (name.clone(), worker.to_owned())));
        // A test that was only slow has a result later.
        if let Some(&known) = failed_at.get(&name).filter(|&&known: &&usize| log.failed[known].output.contains(SLOW)) {
            log.failed[known] = Failed::default();
            failed_at.remove(&name);
        }
        if matches!(status, "ok" | "PASS" | "PASSED" | "pass" | "✓") || log.failed.len() >= MOST_READ {
            continue;
        }
        let panic = || lines[..at].iter().rposition(|line| line.contains(&format!("thread '{name}'")));
        let output = match status {
            "running" => line.clone(),
            "" if LISTED.is_match(line) => panic().map_or_else(|| line.clone(), |at| output_after(&lines, at)),
            _ => output_after(&lines, at),
        };
        match failed_at.get(&name).map(|&known| &mut log.failed[known]) {
            Some(known) if output.len() > known.output.len() || status.is_empty() => known.output = output,
            Some(_) => {}
            None => {
                let is_cargo = line.starts_with("test ") || status.is_empty() || part("binary").is_some();
                let build = is_cargo.then(|| Build::around(&lines, at, part("binary")));
                failed_at.insert(name.clone(), log.failed.len());
                log.failed.push(Failed { name, output, has_hung: matches!(status, "running" | "TIMEOUT"), build });
            }
        }
    }
    log.failed.retain(|failed| !failed.name.is_empty());
    add_tracebacks(&mut log.failed, &lines);
    Ok(log)
}

fn is_in_list(lines: &[String], at: usize) -> bool {
    lines[..at].iter().rev().take(MOST_READ).find(|line| !LISTED.is_match(line)).is_some_and(|line| line == "failures:")
}

fn add_tracebacks(failed: &mut [Failed], lines: &[String]) {
    let is_next =
        |line: &&String| line.starts_with("===") || (TRACEBACK_START.is_match(line) && !line.starts_with("_ _"));
    for (at, title) in lines.iter().enumerate().filter_map(|(at, line)| Some((at, TRACEBACK_START.captures(line)?))) {
        let is_its =
            |it: &&mut Failed| it.name.split_once("::").is_some_and(|(_, own)| own.replace("::", ".") == title[1]);
        if let Some(failed) = failed.iter_mut().find(is_its) {
            let traceback = lines[at + 1..].iter().take(MOST_TRACEBACK_LINES).take_while(|line| !is_next(line));
            // The first line sums a failure up, and what follows its line in the log is about other tests.
            let error = traceback.clone().find_map(|line| line.strip_prefix("E ")).unwrap_or(&failed.name);
            failed.output = [error].into_iter().chain(traceback.map(String::as_str)).collect::<Vec<_>>().join("\n");
        }
    }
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
    let failed = results.cases.iter().filter_map(|case| Some((case.id.clone(), case.failure()?)));
    let failed = failed.map(|(name, (message, output))| Failed {
        name,
        output: format!("{message}\n{output}"),
        ..Failed::default()
    });
    let failed: Vec<_> = failed.take(MOST_READ).collect();
    Ok(Log {
        order: results.cases.iter().map(|case| case.id.clone()).collect(),
        seed: property("seed").and_then(|seed| seed.parse().ok()),
        test_seed: failed.iter().find_map(|failed| test_seed_in(&failed.output)),
        commit: property("commit"),
        failed,
        ..Log::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(raw: &str) -> Vec<String> {
        parse(raw).unwrap().failed.into_iter().map(|failed| failed.name).collect()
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
        assert_eq!(
            Vec::from_iter(log.failed.iter().map(|it| (&*it.name, &*it.output))),
            [("a::c", "---- a::c stdout ----\nboom")]
        );
    }

    #[test]
    fn libtests_closing_lists_tell_failures_from_successes() {
        let log = "test a ... thread 'a' panicked at a.rs:1:1:\nno\nFAILED\ntest b ... ok\nsuccesses:\n---- b stdout ----\n\
                   hi\nsuccesses:\n    b\nfailures:\nfailures:\n    a\ntest result: FAILED\n    other";
        let [failed] = &parse(log).unwrap().failed[..] else { panic!("one test failed") };
        assert!(failed.name == "a" && failed.output.contains("a.rs:1"));
    }

    #[test]
    fn a_slow_test_has_hung_only_if_it_never_ends() {
        let slow = "test a has been running for over 60 seconds\ntest b has been running for over 60 seconds\n";
        let log = parse(&format!("{slow}test a ... ok\n")).unwrap();
        assert_eq!(Vec::from_iter(log.failed.iter().map(|it| (&*it.name, it.has_hung))), [("b", true)]);
        assert!(!parse(&format!("{slow}test b ... FAILED")).unwrap().failed[1].has_hung);
    }

    #[test]
    fn a_pytest_failure_has_its_worker_and_its_traceback() {
        let log = parse(
            "[gw0] [ 50%] PASSED t.py::a\n[gw1] [100%] FAILED t.py::Cart::b[1]\n___ Cart.b[1] ___\n>  f()\n_ _ _ _\n\
             E   KeyError: 7\nt.py:9: KeyError\n=== short test summary ===\nFAILED t.py::Cart::b[1] - KeyError: 7\n",
        );
        let Log { workers, failed, .. } = log.unwrap();
        assert_eq!([&workers["t.py::a"], &workers["t.py::Cart::b[1]"]], ["gw0", "gw1"]);
        assert!(failed[0].output.starts_with("  KeyError: 7\n") && failed[0].output.ends_with("t.py:9: KeyError"));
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
            assert!(parse(&raw).iter().all(|log| log.failed.iter().all(|failed| log.order.contains(&failed.name))));
        }

        #[test]
        fn every_failed_test_is_also_in_the_order(raw in r"(test \PC{0,4} \.\.\. FAILED|---- \PC{0,3} stdout ----|\PC{0,9}|\r|\n){0,12}") {
            let log = parse(&raw).unwrap();
            assert!(log.failed.iter().all(|failed| log.order.contains(&failed.name)));
        }
    }
}
