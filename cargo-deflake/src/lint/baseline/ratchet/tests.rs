use super::*;

type Files<'a> = &'a [(&'a str, &'a str)];

fn present(file: &str, text: &str) -> Present {
    let findings = deflake_lints::Linter::default().lint(file.as_ref(), text).findings;
    Present { text: text.to_owned(), found: findings.iter().map(|finding| Entry::of(finding, text)).collect() }
}

/// The scopes of the findings that block. A hook that is given only the last file must agree on that file.
fn blocked(before: Files, after: Files) -> Vec<String> {
    let recorded: BTreeMap<_, _> =
        before.iter().map(|(file, text)| (file.to_string(), present(file, text).found)).collect();
    assert!(recorded.values().any(|entries| !entries.is_empty()));
    let look = |wanted: &str| after.iter().find(|(file, _)| *file == wanted).map(|(file, text)| present(file, text));
    let linted: Vec<_> = after.iter().map(|(file, text)| (file.to_string(), present(file, text))).collect();
    assert!(linted.iter().any(|(_, now)| !now.found.is_empty()));
    let all = excused(&recorded, &linted, |file| look(file).unwrap_or_default());
    let alone = excused(&recorded, &linted[linted.len() - 1..], |file| look(file).unwrap_or_default());
    assert_eq!(all.last(), alone.last());
    let found = linted.iter().flat_map(|(_, now)| &now.found).zip(all.concat());
    found.filter(|(_, is_excused)| !is_excused).map(|(found, _)| found.scope.clone()).collect()
}

fn edited(file: &str, text: &str, from: &str, to: &str) -> Vec<String> {
    assert!(text.contains(from));
    blocked(&[(file, text)], &[(file, &text.replace(from, to))])
}

const HEARS: &str =
    "def test_hears():\n    radio = tune(16)\n    radio.call('harbour')\n    assert radio.heard.wait(0.05)\n";
const OTHER: &str =
    "def test_pays():\n    till = open_till(cash=3)\n    sale = till.ring('ticket')\n    assert sale.done.wait(0.05)\n";
const WORKFLOW: &str = "jobs:\n  unit:\n    runs-on: linux\n    steps:\n      - uses: a/retry@v3\n        with:\n          max_attempts: 3\n          command: pytest\n";
const NONE: [&str; 0] = [];

#[test]
fn what_is_no_worse_passes() {
    for (from, to) in [("radio", "set"), ("0.05", "0.15"), ("test_hears", "test_listens"), ("0.05", "\n  1 / 20,\n")] {
        assert_eq!(edited("test_a.py", HEARS, from, to), NONE, "{to}");
    }
    for (from, to) in [("@v3", "@v4"), ("attempts: 3", "attempts: 2"), ("unit:", "fast:")] {
        assert_eq!(edited("ci.yml", WORKFLOW, from, to), NONE, "{to}");
    }
}

#[test]
fn more_retries_and_a_tighter_bound_block() {
    assert_eq!(edited("test_a.py", HEARS, "0.05", "0.04"), ["test_hears"]);
    assert_eq!(edited("ci.yml", WORKFLOW, "attempts: 3", "attempts: 4"), ["unit"]);
    for (file, text) in [
        ("test_a.py", "N = 2\n@pytest.mark.flaky(reruns=N)\ndef test_a(): pass\n"),
        ("a.test.js", "test('a', { retry: process.env.CI ? 2 : 0 }, () => {})\n"),
        ("Makefile", "test:\n\tfor i in 1 2; do cargo test && break; done\n"),
        ("ci.sh", "retry 2 go test ./...\n"),
        ("nextest.toml", "[profile.ci]\nretries = { count = 2 }\n"),
        ("pom.xml", "<rerunFailingTestsCount>2</rerunFailingTestsCount>\n"),
    ] {
        assert_eq!(edited(file, text, "2", "20").len(), 1, "{file}");
    }
}

#[test]
fn a_moved_file_or_test_passes_and_a_copy_does_not() {
    let both = format!("{HEARS}{OTHER}");
    assert_eq!(blocked(&[("test_a.py", &both)], &[("tests/test_b.py", &both)]), NONE);
    assert_eq!(blocked(&[("test_a.py", &both)], &[("test_a.py", OTHER), ("test_b.py", HEARS)]), NONE);
    assert_eq!(blocked(&[("test_a.py", HEARS)], &[("test_a.py", HEARS), ("test_b.py", HEARS)]), ["test_hears"]);
    let twice = format!("{}{HEARS}", HEARS.replace("hears", "copy"));
    assert_eq!(blocked(&[("test_a.py", HEARS)], &[("test_b.py", &twice)]), ["test_copy"]);
}

#[test]
fn the_entry_of_a_mended_or_deleted_test_excuses_nothing_else() {
    let (mended, copy) = (HEARS.replace("0.05", "10"), HEARS.replace("hears", "copy"));
    assert_eq!(edited("test_a.py", HEARS, HEARS, &format!("{mended}{copy}")), ["test_copy"]);
    assert_eq!(blocked(&[("test_a.py", HEARS)], &[("test_a.py", &mended), ("test_b.py", HEARS)]), ["test_hears"]);
    assert_eq!(edited("test_a.py", HEARS, HEARS, OTHER), ["test_pays"]);
    assert_eq!(edited("test_a.py", HEARS, "radio.heard.wait(0.05)", "job.result(0.05)"), ["test_hears"]);
    let elsewhere = WORKFLOW.replace("  unit:\n", "  unit:\n    steps:\n      - run: pytest\n  slow:\n");
    assert_eq!(edited("ci.yml", WORKFLOW, WORKFLOW, &elsewhere), ["slow"]);
}

#[test]
fn a_line_may_move_into_a_helper_of_its_test() {
    let split = "expect_reply(radio)\ndef expect_reply(radio):\n    assert radio.heard.wait(0.05)";
    assert_eq!(edited("test_a.py", HEARS, "assert radio.heard.wait(0.05)", split), NONE);
}

#[test]
fn two_bounds_in_one_test_are_each_held_to_their_own() {
    let two = "def test_a():\n    assert a.wait(0.1)\n    assert b.wait(0.01)\n";
    let after = |first, second| format!("def test_a():\n    assert c.wait({first})\n    assert d.wait({second})\n");
    assert_eq!(edited("test_a.py", two, two, &after(0.02, 0.15)), NONE);
    assert_eq!(edited("test_a.py", two, two, &after(0.05, 0.05)), ["test_a"]);
}

#[test]
fn sketches_never_change() {
    assert_eq!(present("test_a.py", HEARS).found[0].sketch.unwrap().to_string(), "dc4a9bd18869d2b0");
}
