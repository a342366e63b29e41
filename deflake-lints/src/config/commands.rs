//! Commands that run tests, and the flags and shell idioms that run them again.

use std::ops::Range;

use super::shell::{Command, Style, Word, split};
use super::{reruns, retry_at, unquoted};
use crate::Rule;
use crate::rules::Hit;
use crate::rules::retry::Reruns;

/// Flags and variables that only test runners have, and the largest count that is no retry.
const RUNNER_SETTINGS: &[(&str, u32)] = &[
    ("--reruns", 0),
    ("--force-reruns", 0),
    ("--flaky_test_attempts", 1),
    ("--flake-attempts", 1),
    ("-ginkgo.flake-attempts", 1),
    ("--ginkgo.flake-attempts", 1),
    ("-flakeAttempts", 1),
    ("--rerun-fails", 0),
    ("-Dsurefire.rerunFailingTestsCount", 0),
    ("-Dfailsafe.rerunFailingTestsCount", 0),
    ("-DrerunFailingTestsCount", 0),
    ("NEXTEST_RETRIES", 0),
];

/// Flags that many tools have, which count only on a test command.
const COMMON_FLAGS: &[&str] = &["--retry", "--retries", "--retry.count", "retries"];

/// A task with one of these words in its name serves the tests, and runs none.
const CHORES: &[&str] = &[
    "log", "logs", "report", "reports", "results", "clean", "cleanup", "up", "down", "start", "stop", "teardown",
    "prepare", "compile", "image", "images", "data", "fixtures", "upload", "download", "list", "lint", "env",
];

pub(super) const RERUN_EACH: &str = "every test is run several times; a gate runs each test once";
const FALLBACK: &str = "this runs not only when the tool is missing but also when its tests fail; use `if` and `else`";

pub(super) fn scan(text: &str, range: Range<usize>, style: Style) -> Vec<Hit> {
    scan_within(text, range, style, false, 3)
}

/// Scans options that are known to reach a test runner, such as pytest's `addopts`.
pub(super) fn scan_options(text: &str, range: Range<usize>) -> Vec<Hit> {
    scan_within(text, unquoted(text, range), Style::Arguments, true, 3)
}

pub(super) fn runs_tests(text: &str, range: Range<usize>) -> bool {
    split(text, unquoted(text, range), Style::Script).iter().any(|command| runner_at(&command.words).is_some())
}

fn scan_within(text: &str, range: Range<usize>, style: Style, for_runner: bool, levels: u8) -> Vec<Hit> {
    let commands = split(text, range, style);
    let runners: Vec<Option<usize>> = commands.iter().map(|command| runner_at(&command.words)).collect();
    let mut hits = Vec::new();
    for (index, command) in commands.iter().enumerate().filter(|(_, command)| !only_mentions(&command.words)) {
        let start = hits.len();
        hits.extend(flags(&command.words, if for_runner { Some(0) } else { runners[index] }));
        if let Some(reruns) = runners[index].and_then(|runner| repeats(&commands, &runners, index, runner)) {
            let span = command.words[0].span.start..command.words[command.words.len() - 1].span.end;
            let is_fallback = index > 1 && commands[index - 1].after == "&&" && looks_for_a_tool(&commands[index - 2]);
            hits.push(if is_fallback { Hit::new(Rule::Retry, span, FALLBACK) } else { retry_at(span, reruns) });
        }
        // `sh -c '…'` and `PYTEST_ADDOPTS="…"`
        for word in command.words.iter().filter(|word| levels > 0 && word.text.contains(['-', '|'])) {
            let named = text[word.span.clone()].split_once('=').filter(|(name, _)| !name.contains([' ', '"', '\'']));
            let value = word.span.start + named.map_or(0, |(name, _)| name.len() + 1)..word.span.end;
            let options = named.is_some_and(|(name, _)| name.ends_with("ADDOPTS"));
            if options || (word.text.contains(' ') && unquoted(text, value.clone()) != value) {
                hits.extend(scan_within(text, unquoted(text, value), Style::Script, options, levels - 1));
            }
        }
        hits[start..].iter_mut().for_each(|hit| hit.anchor = command.anchor);
    }
    hits
}

/// `$(CARGO)`, `@pytest` and `./node_modules/.bin/jest` name `cargo`, `pytest` and `jest`.
fn program(word: &Word) -> String {
    let name = word.text.rsplit('/').next().unwrap_or("").trim_matches(['@', '$', '(', ')', '{', '}', '"', '\\']);
    name.trim_end_matches(".js").to_ascii_lowercase()
}

fn looks_for_a_tool(command: &Command) -> bool {
    matches!(&*program(&command.words[0]), "command" | "which" | "type" | "hash")
}

fn only_mentions(words: &[Word]) -> bool {
    let first = words.iter().map(program).find(|name| !matches!(&**name, "then" | "do" | "else" | "if" | "!"));
    first.is_some_and(|name| {
        matches!(
            &*name,
            "echo"
                | "printf"
                | "grep"
                | "rg"
                | "sed"
                | "git"
                | "gh"
                | "which"
                | "command"
                | "type"
                | "cat"
                | "cd"
                | "rm"
                | "mkdir"
        )
    })
}

/// The index of the word that names a test runner, if the command runs tests.
fn runner_at(words: &[Word]) -> Option<usize> {
    let idle = |word: &Word| {
        matches!(
            word.text.trim_end_matches("=true"),
            "--no-run"
                | "--notest"
                | "--version"
                | "--help"
                | "--collect-only"
                | "--co"
                | "--list"
                | "--listTests"
                | "--dry-run"
                | "--build-only"
                | "--sdistonly"
                | "--install-only"
                | "-DskipTests"
                | "-Dmaven.test.skip"
        )
    };
    let only_builds = |pair: &[Word]| matches!((pair[0].text, pair[1].text), ("test", "-c") | ("-x", "test"));
    if only_mentions(words) || words.iter().any(idle) || words.windows(2).any(only_builds) {
        return None;
    }
    let fetches = |word: &Word| {
        matches!(
            word.text,
            "install" | "binstall" | "add" | "i" | "get" | "curl" | "wget" | "show" | "download" | "pull"
        )
    };
    let is_test_task = |task: &str| {
        let task = task.rsplit(':').next().filter(|_| task.starts_with(':')).unwrap_or(task);
        let mut parts = task.split([':', '-', '_']);
        let prepares = ["build", "install", "setup", "deps"].iter().any(|word| task.contains(word))
            || parts.clone().any(|part| CHORES.contains(&part));
        !task.starts_with('-')
            && !prepares
            && (parts.any(|part| matches!(part, "test" | "tests" | "e2e")) || task.ends_with("Test"))
    };
    words.iter().take(32).take_while(|word| !fetches(word)).enumerate().position(|(index, word)| {
        let mut rest = words[index + 1..].iter().map(|word| word.text).take(12);
        let mut operands = rest.clone().filter(|word| !word.starts_with(['-', '+']));
        match &*program(word) {
            "pytest" | "py.test" | "vitest" | "jest" | "mocha" | "_mocha" | "ava" | "gotestsum" | "ginkgo"
            | "ctest" | "tox" | "unittest" | "wdio" => true,
            "cargo" | "cross" | "miri" => matches!(operands.next(), Some("test" | "t")),
            "nextest" | "cargo-nextest" => !matches!(operands.next(), Some("list" | "archive" | "self")),
            "go" | "playwright" | "dotnet" | "bazel" | "bazelisk" => {
                matches!(operands.next(), Some("test" | "coverage"))
            }
            "cypress" => operands.next() == Some("run"),
            "node" => rest.any(|flag| flag == "--test"),
            "mvn" | "mvnw" => operands.any(|goal| matches!(goal, "test" | "verify" | "integration-test")),
            "gradle" | "gradlew" => operands.any(|task| task == "check" || is_test_task(task)),
            "npm" | "pnpm" | "yarn" | "bun" | "deno" | "make" | "just" => {
                operands.take_while(|&word| !matches!(word, "install" | "ci" | "add")).take(3).any(is_test_task)
            }
            script => script.strip_suffix(".sh").is_some_and(is_test_task),
        }
    })
}

/// Retry flags among the words. Those that many tools have count only after the word `runner`.
fn flags(words: &[Word], runner: Option<usize>) -> Vec<Hit> {
    let stays_red = words.windows(2).any(|pair| pair[0].text == "--flaky-result" && pair[1].text == "fail")
        || words.iter().any(|word| {
            matches!(
                word.text,
                "--flaky-result=fail" | "NEXTEST_FLAKY_RESULT=fail" | "--fail-on-flaky" | "--fail-on-flaky-tests"
            )
        });
    let hit = |(index, word): (usize, &Word)| {
        let (name, joined) = word.text.split_once('=').map_or((word.text, None), |(name, value)| (name, Some(value)));
        // Make writes `NAME ?= value`.
        let next = words[index + 1..].iter().take(2).find(|next| !matches!(next.text, "=" | "?=" | ":="));
        let count = joined.or(next.map(|next| next.text)).unwrap_or("");
        let span = word.span.start..next.filter(|_| joined.is_none()).unwrap_or(word).span.end;
        let on_tests = runner.is_some_and(|runner| index >= runner);
        match name {
            "--rerun-each" => Some(reruns(count, 1)?.on(Hit::new(Rule::Retry, span, RERUN_EACH))),
            "--rerun-fails" if joined.is_none() => Some(retry_at(word.span.clone(), Reruns(Some(2)))),
            "--force-flaky" => Some(retry_at(word.span.clone(), Reruns::UNKNOWN)),
            "--repeat" => Some(retry_at(span, reruns(count.strip_prefix("until-pass:")?, 1)?)),
            _ if on_tests && COMMON_FLAGS.contains(&name) => Some(retry_at(span, reruns(count, 0)?)),
            _ => {
                let &(_, floor) = RUNNER_SETTINGS.iter().find(|(setting, _)| *setting == name)?;
                // Bazel's count may follow a pattern, as in `//net/.*@3`.
                Some(retry_at(span, reruns(count.rsplit('@').next()?, floor)?))
            }
        }
    };
    words.iter().enumerate().filter(|_| !stays_red).filter_map(hit).collect()
}

/// How often this test command is run again when tests fail.
fn repeats(commands: &[Command], runners: &[Option<usize>], index: usize, runner: usize) -> Option<Reruns> {
    let command = &commands[index];
    let before: Vec<String> = command.words[..runner].iter().map(program).collect();
    let has = |word: &str| before.iter().any(|name| name == word);
    // What follows a package manager's `workspace` or `--filter` is a package, and no program.
    let is_wrapper = |at: &usize| {
        let is_operand = at.checked_sub(1).is_some_and(|it| before[it] == "workspace" || is_selector(&before[it]));
        let name = &before[*at];
        !is_operand
            && !name.contains('=')
            && !name.starts_with('-')
            && name.split(['_', '-', '.']).any(|part| part == "retry")
    };
    let wrapper = (0..before.len()).find(is_wrapper);
    let later = &commands[index + 1..commands.len().min(index + 16)];
    let leaves = |next: &Command| {
        let words: Vec<&str> = next.words.iter().map(|word| word.text).filter(|&word| word != "then").collect();
        matches!(words[..], ["break", ..] | ["exit" | "return", "0"])
    };
    let mut on_success = later.iter().take_while(|next| {
        next.after == "&&"
            || next.after == "|"
            || (has("if") && !has("!") && !matches!(next.words[0].text, "fi" | "else"))
    });
    if let Some(wrapper) = wrapper {
        return Some(before[wrapper..].iter().find_map(|word| reruns(word, 1)).unwrap_or(Reruns::UNKNOWN));
    }
    // `until ! tests` and `while tests` go on until the tests fail.
    if (has("until") && !has("!")) || (has("while") && has("!")) {
        return Some(Reruns::UNKNOWN);
    }
    if let Some(header) = enclosing_loop(&commands[..=index]).filter(|_| on_success.any(leaves)) {
        return Some(rounds(header).and_then(|rounds| Reruns::above(rounds, 1)).unwrap_or(Reruns::UNKNOWN));
    }
    let fails = |next: &Command| match next.words[..] {
        [ref word] => word.text == "false",
        [ref word, ref code] => word.text == "exit" && code.text != "0",
        _ => false,
    };
    let same_line = |next: &&Command| {
        next.after != "||" && (next.after != "\n" || next.depth > 0 || command.words[0].text == "then")
    };
    (follows_failed_tests(commands, runners, index) && !later.iter().take_while(same_line).any(fails))
        .then_some(Reruns::ONCE)
}

fn is_selector(flag: &str) -> bool {
    matches!(
        flag,
        "--filter"
            | "-f"
            | "--workspace"
            | "-w"
            | "--prefix"
            | "--cwd"
            | "--dir"
            | "-c"
            | "--scope"
            | "-p"
            | "--package"
            | "--project"
            | "--directory"
    )
}

fn enclosing_loop<'c, 'a>(commands: &'c [Command<'a>]) -> Option<&'c Command<'a>> {
    let is = |command: &Command, words: &[&str]| words.contains(&command.words[0].text.trim_start_matches('@'));
    commands.iter().rev().take(32).take_while(|it| !is(it, &["done"])).find(|it| is(it, &["for", "while", "until"]))
}

/// How often `for i in 1 2 3`, `for i in {1..3}` or `for i in $(seq 3)` goes round.
fn rounds(header: &Command) -> Option<f64> {
    let last = header.words.last().filter(|_| header.words.get(2).is_some_and(|word| word.text == "in"))?;
    last.text.trim_end_matches(['}', ')', '`']).rsplit(['.', ' ']).next()?.parse().ok()
}

/// `tests || tests`, `tests || (sleep 5 && tests)` and `if ! tests; then tests; fi`
fn follows_failed_tests(commands: &[Command], runners: &[Option<usize>], index: usize) -> bool {
    let depth = commands[index].depth;
    for at in (index.saturating_sub(4).max(1)..=index).rev() {
        let (command, previous) = (&commands[at], &commands[at - 1]);
        let negated = previous.words.len() > 2 && previous.words[0].text == "if" && previous.words[1].text == "!";
        if command.after == "||" || (negated && command.words[0].text == "then") {
            let piped = previous.after == "|" && at > 1 && runners[at - 2].is_some();
            return runners[at - 1].is_some() || piped;
        }
        let opens_branch = previous.words[0].text == "then";
        if !opens_branch && (depth == 0 || previous.depth < depth) {
            return false;
        }
    }
    false
}
