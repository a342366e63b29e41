//! Input that is broken, or built to exhaust the stack or the clock. `PROPTEST_CASES` makes the fuzzing longer.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use deflake_lints::{Linter, MAX_BYTES, Rule};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::cases::{CASES, split};

static FILES: LazyLock<Vec<(PathBuf, String)>> =
    LazyLock::new(|| CASES.iter().flat_map(|case| split(case).0.0).collect());

const PIECES: &[&str] = &[
    "\"",
    "'",
    "`",
    "\"\"\"",
    "\\",
    "/",
    "/*",
    "*/",
    "//",
    "#",
    "${",
    "$(",
    "{",
    "}",
    "(",
    ")",
    "[",
    "]",
    "<",
    ">",
    "\n",
    "\r",
    "\t",
    " ",
    "é",
    "📦",
    "\u{a0}",
    "\u{feff}",
    "\0",
    "r#\"",
    "f'{",
    "=>",
    "->",
    "|",
    "||",
    ":",
    "- ",
    ";",
    ",",
    "=",
    "@",
    "<<",
    "<!--",
    "1e999",
    "-1",
    "0x",
    "!",
    " deflake: allow(",
    "%",
];

fn survives(path: &Path, text: &str) {
    let report = Linter::default().lint(path, text);
    assert!(
        report.notice.is_none_or(|notice| !notice.message.contains("crashed")),
        "{}:\n{text:.2000}",
        path.display()
    );
    for finding in report.findings {
        assert!(text.get(finding.span).is_some() && finding.statement_line <= finding.start.line);
    }
}

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(1000, |cases| cases.parse().unwrap());
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn edited_files_never_crash(file: Index, edits in prop::collection::vec((any::<Index>(), 0..30usize, any::<Index>()), 1..8), cut: Option<Index>) {
        let (path, text) = file.get(&FILES);
        let mut text: Vec<char> = text.chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed.saturating_sub(15)), piece.get(PIECES).chars());
        }
        text.truncate(cut.map_or(usize::MAX, |cut| cut.index(text.len() + 1)));
        survives(path, &String::from_iter(text));
    }

    #[test]
    fn token_soup_never_crashes(file: Index, pieces in prop::collection::vec(prop::sample::select(PIECES), 0..40)) {
        survives(&file.get(&FILES).0, &pieces.concat());
    }
}

#[test]
fn deep_nesting_and_long_chains_never_overflow_the_stack() {
    let openers = [
        "(",
        "{",
        "- ",
        "& ",
        "|a, b| ",
        "A<b, ",
        "a = ",
        "if a {} else ",
        "a.b().",
        "a + ",
        "m!{",
        "`${",
        "f'{",
        "a => ",
        "lambda: ",
        "not ",
        "return ",
        "a ? b : ",
        "@a ",
        "async ",
        "const ",
    ];
    for name in
        ["tests/a.rs", "conftest.py", "a_test.go", "a.test.ts", "src/test/A.kt", "nextest.toml", "a.yml", "a.sh"]
    {
        for opener in openers {
            survives(name.as_ref(), &format!("fn a() {{ sleep(); let a: {}a }}", format!("{opener}\n").repeat(3000)));
        }
    }
}

#[test]
fn the_deepest_rust_that_syn_is_given_fits_the_stack() {
    for (opener, closer, count) in
        [("- ", "", 3900), ("|| ", "", 3900), ("return ", "", 3900), ("A::<", ">", 950), ("m!(", ")", 120)]
    {
        let text = format!("fn a() {{ sleep(); {}a{} }}", opener.repeat(count), closer.repeat(count));
        assert_eq!(Linter::default().lint("tests/a.rs".as_ref(), &(text + &"\n".repeat(20))).notice, None, "{opener}");
    }
}

#[test]
fn rust_too_deep_for_syn_gets_a_notice_and_the_patterns() {
    let text = format!(
        "fn a() {{ {}1{} }}\nfn b() {{ thread::sleep(Duration::from_secs(1)); assert!(up()); }}",
        "(".repeat(5000),
        ")".repeat(5000)
    );
    let report = Linter::default().lint("tests/a.rs".as_ref(), &text);
    assert!(report.notice.unwrap().message.contains("more than 128 deep"));
    assert_eq!(report.findings[0].rule, Rule::FixedSleep);
}

#[test]
fn huge_and_minified_files_are_refused() {
    for (text, why) in [("\n".repeat(MAX_BYTES + 1), "larger than 4 MiB"), ("Date.now();".repeat(5000), "minified")] {
        let report = Linter::default().lint("a.test.js".as_ref(), &text);
        assert!(report.notice.unwrap().message.contains(why) && report.findings.is_empty());
    }
}

#[test]
fn circular_and_doubling_definitions_end() {
    let doubling: String = (1..200).map(|n| format!("const a{n} = a{0} + a{0};\n", n - 1)).collect();
    let text = format!(
        "const a0 = a199; const f = (n) => g(n), g = (n) => f(n);\n{doubling}it('a', async () => {{ await f(a199); s.listen(a199) }});"
    );
    assert_eq!(Linter::default().lint("a.test.js".as_ref(), &text).findings, []);
}
