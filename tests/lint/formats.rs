//! Each output format, on a file whose name and text need care.

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use serde_json::json;

use super::{Project, Ran};

fn printed(format: &str) -> Ran {
    let text = "#[test]\nfn a() { let _ = \"📦\u{1b}\"; rx.recv_timeout(Duration::from_millis(5)).unwrap(); }\n";
    let ran = Project::with(&[("tests/5%, é.rs", text)]).lint(&["--format", format]);
    assert_eq!(ran.code, 1, "{}", ran.err);
    ran
}

#[test]
fn human_shows_the_code_the_reason_and_the_way_out() {
    let out = printed("human").out;
    for part in ["error[tight-bound]", "tests/5%, é.rs:2:24", "rx.recv_timeout", "^^^", "busy machine", "from_secs(10)"]
    {
        assert!(out.contains(part), "no {part} in\n{out}");
    }
    assert!(!out.contains('\u{1b}'));
}

#[test]
fn short_and_github_are_one_line() {
    assert_eq!(
        printed("short").out,
        "tests/5%, é.rs:2:24: error[tight-bound]: the test fails if a 5 ms timeout fires\n"
    );
    let out = printed("github").out;
    let start =
        "::error file=tests/5%25%2C é.rs,line=2,endLine=2,col=24,endColumn=65,title=deflake tight-bound::the test";
    assert!(out.starts_with(start) && out.lines().count() == 1, "{out}");
}

#[test]
fn json_has_the_documented_fields_and_is_an_array_when_empty() {
    let found = printed("json").json();
    let mut keys: Vec<_> = found[0].as_object().unwrap().keys().collect();
    keys.sort();
    assert_eq!(keys, ["column", "help", "level", "line", "message", "path", "rule"]);
    assert_eq!(Project::with(&[]).lint(&["--format=json"]).json(), json!([]));
}

#[test]
fn cargo_is_a_diagnostic_that_cargo_metadata_reads() {
    let diagnostic: Diagnostic = serde_json::from_str(&printed("cargo").out).unwrap();
    let span = &diagnostic.spans[0];
    assert_eq!(
        (diagnostic.level, span.line_start, span.column_start, span.byte_start),
        (DiagnosticLevel::Error, 2, 24, 34)
    );
}

#[test]
fn sarif_points_at_its_rule_and_an_escaped_uri() {
    let run = &printed("sarif").json()["runs"][0];
    let result = &run["results"][0];
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], "tight-bound");
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "tests/5%25%2C%20%C3%A9.rs");
    assert_eq!(place["region"], json!({ "startLine": 2, "startColumn": 24, "endLine": 2, "endColumn": 65 }));
}

#[test]
fn help_names_the_command_that_tests_a_finding_and_no_comment_for_json() {
    assert!(printed("json").json()[0]["help"].as_str().unwrap().ends_with("run `cargo deflake explain a`"));
    assert!(printed("human").out.contains("\n  test: cargo deflake explain a\n"));
    let ran = Project::with(&[("package.json", r#"{ "scripts": { "test": "vitest --retry 2" } }"#)]).lint(&[]);
    assert!(ran.err.contains("[[lint.path]]") && !ran.err.contains("comment"), "{}", ran.err);
    assert!(ran.out.contains("remove the retry") && !ran.out.contains("explain"), "{}", ran.out);
}
