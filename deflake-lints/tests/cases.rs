//! A case is a small project in one text file. `=== PATH` starts a file, and `<<< RULE` ends a line that has a finding.
//! `RULE?` is one that the lint only doubts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use deflake_lints::{Files, Linter, Options, Position, Rule};

pub const CASES: &[&str] = &[
    include_str!("cases/rust.txt"),
    include_str!("cases/rust_scope.txt"),
    include_str!("cases/python.txt"),
    include_str!("cases/go.txt"),
    include_str!("cases/javascript.txt"),
    include_str!("cases/jvm.txt"),
    include_str!("cases/libraries.txt"),
    include_str!("cases/sleep_purposes.txt"),
    include_str!("cases/calendar.txt"),
    include_str!("cases/own_helpers.txt"),
    include_str!("cases/bounds.txt"),
    include_str!("cases/config.txt"),
    include_str!("cases/scripts.txt"),
    include_str!("cases/suppressions.txt"),
];

#[derive(Clone, Default)]
pub struct Tree(pub BTreeMap<PathBuf, String>);

impl Files for Tree {
    fn exists(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    fn read(&self, path: &Path) -> Option<String> {
        self.0.get(path).cloned()
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        self.0.keys().filter(|path| path.parent() == Some(folder)).cloned().collect()
    }
}

/// The files without their labels, and the labels as `path:line rule`.
pub fn split(case: &str) -> (Tree, BTreeSet<String>) {
    let (mut tree, mut labels) = (Tree::default(), BTreeSet::new());
    for file in case.split("=== ").skip(1) {
        let (path, body) = file.split_once('\n').unwrap();
        let text = tree.0.entry(path.trim().into()).or_default();
        for (index, line) in body.lines().enumerate() {
            let (code, rules) = line.split_once(" <<< ").unwrap_or((line, ""));
            labels.extend(rules.split_whitespace().map(|rule| format!("{}:{} {rule}", path.trim(), index + 1)));
            *text += &format!("{code}\n");
        }
    }
    (tree, labels)
}

fn check(save: impl Fn(&str) -> String) {
    let mut wrong = Vec::new();
    for case in CASES {
        let (mut tree, labels) = split(case);
        tree.0.values_mut().for_each(|text| *text = save(text));
        let linter = Linter::new("", Options::default(), tree.clone());
        let mut found = BTreeSet::new();
        for (path, text) in &tree.0 {
            let (report, path) = (linter.lint(path, text), path.display());
            found.extend(
                report.findings.iter().map(|finding| format!("{path}:{} {}", finding.start.line, finding.rule)),
            );
            found.extend(report.doubtful.iter().map(|it| format!("{path}:{} {}?", it.start.line, it.rule)));
            found.extend(report.notice.map(|notice| format!("{path}:{} notice", notice.line)));
        }
        wrong.extend(labels.difference(&found).map(|label| format!("missed {label}")));
        wrong.extend(found.difference(&labels).map(|label| format!("false alarm {label}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn findings_match_the_labels() {
    check(str::to_owned);
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    check(|text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")));
}

#[test]
fn leaving_idle_functions_out_of_a_large_rust_file_changes_nothing() {
    let idle = "#[test] fn idle() { assert_eq!(\"é\".len(), 2); }\n".repeat(50);
    check(|text| if text.contains("fn ") { format!("{text}{idle}") } else { text.to_owned() });
}

#[test]
fn a_finding_gives_its_place_scope_and_duration() {
    let text =
        "\u{feff}fn waits() { start( \"é📦\"); std::thread::sleep(Duration::from_micros(1_500)); assert!(up()); }";
    let finding = &Linter::default().lint("tests/a.rs".as_ref(), text).findings[0];
    assert_eq!(&text[finding.span.clone()], "std::thread::sleep(Duration::from_micros(1_500))");
    assert_eq!(finding.start, Position { line: 1, column: 28 });
    assert_eq!((&*finding.scope, finding.duration), ("waits", Some(Duration::from_micros(1500))));
}

#[test]
fn the_limit_for_a_tight_bound_can_move() {
    let mut options = Options::default();
    options.tight_bound = Duration::from_secs(1);
    let text = "def test_a():\n    assert a.wait(0.999)\n    assert b.wait(1)\n";
    let report = Linter::new("", options, Tree::default()).lint("test_a.py".as_ref(), text);
    assert_eq!(
        report.findings.iter().map(|found| (found.rule, found.start.line)).collect::<Vec<_>>(),
        [(Rule::TightBound, 2)]
    );
}

#[test]
fn a_suppressed_finding_is_still_on_record() {
    let report = Linter::default().lint("conftest.py".as_ref(), "time.sleep(1)  # deflake: allow(fixed-sleep) mtime\n");
    assert_eq!((report.findings.len(), report.suppressed.len()), (0, 1));
}

#[test]
fn advice_fits_the_framework_and_names_a_test_only_if_deflake_can_run_it() {
    let javascript =
        |import: &str| format!("{import}\nit('saves', async () => {{ await sleep(50); assert.ok(saved) }})");
    let rust =
        |attr: &str, sleep: &str| format!("mod cart {{ #[{attr}] fn saves() {{ {sleep}; assert!(saved()); }} }}");
    let python = |sleep: &str| format!("class TestCart:\n def test_saves(self):\n  {sleep}\n  assert saved()\n");
    let package = Tree([("web/package.json".into(), r#"{ "devDependencies": { "jest": "30" } }"#.to_owned())].into());
    for (path, text, advice, test) in [
        ("a.test.js", javascript("import { it } from 'vitest'"), "vi.waitFor", Some("saves")),
        ("web/a.test.js", javascript("const { it } = require('node:test')"), "t.waitFor", None),
        ("web/a.test.js", javascript(""), "jest.advance", Some("saves")),
        ("a.test.js", javascript(""), "poll the condition", None),
        ("tests/a.rs", rust("test", "thread::sleep(SOON)"), "join the thread", Some("cart::saves")),
        ("tests/a.rs", rust("tokio::test", "tokio::time::sleep(SOON).await"), "start_paused", Some("cart::saves")),
        ("test_a.py", python("time.sleep(1)"), "threading.Event", Some("test_a.py::TestCart::test_saves")),
        ("test_a.py", python("await asyncio.sleep(1)"), "await the task", Some("test_a.py::TestCart::test_saves")),
        ("ATest.java", "class A { @Test @RetryingTest(3) void saves() {} }".to_owned(), "remove the retry", None),
        ("pytest.ini", "[pytest]\ntimeout = 0.1\n".to_owned(), "allow seconds:", None),
    ] {
        let found = &Linter::new("", Options::default(), package.clone()).lint(path.as_ref(), &text).findings[0];
        assert!(found.help.contains(advice) && found.test.as_deref() == test, "{found:?}");
    }
}
