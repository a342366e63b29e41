//! Levels, paths, ignore files and the baseline.

use std::fs;

use super::{Project, SLEEP, TIMEOUT};

const BASELINE: &str = "deflake-baseline.toml";

#[test]
fn errors_fail_the_run_and_warnings_do_when_denied() {
    let project = Project::with(&[("tests/a.rs", SLEEP), ("tests/b.rs", TIMEOUT)]);
    let codes = [&["tests/a.rs"][..], &["tests/a.rs", "--deny-warnings"], &[], &["--only", "retry"]];
    assert_eq!(codes.map(|args| project.lint(args).code), [0, 1, 1, 0]);
}

#[test]
fn settings_move_levels_by_rule_and_by_path() {
    let settings = "[lint]\ntight-bound = '50ms'\nexclude = ['gen_*']\nrules = { fixed-sleep = 'error' }\n\
                    [[lint.path]]\nmatch = 'tests/old'\nrules = { fixed-sleep = 'off' }\n\
                    [[lint.path]]\nmatch = ['tests/old/k*.rs']\nrules = { fixed-sleep = 'warning' }\n";
    let files = ["tests/a.rs", "tests/gen_a.rs", "tests/old/b.rs", "tests/old/kept.rs"].map(|name| (name, SLEEP));
    let project = Project::with(&files);
    project.write("tests/c.rs", TIMEOUT);
    project.write("Cargo.toml", settings.replace("[lint", "[workspace.metadata.deflake.lint"));
    assert_eq!(project.findings(&[]), ["tests/a.rs:3 fixed-sleep error", "tests/old/kept.rs:3 fixed-sleep warning"]);
    let from_below = project.lint_in("tests/old", &["--format=json", ".", "../a.rs"], "").findings();
    assert_eq!(from_below, ["../a.rs:3 fixed-sleep error", "kept.rs:3 fixed-sleep warning"]);
}

#[test]
fn an_optional_rule_is_off_until_it_is_named() {
    let project = Project::with(&[("tests/a.rs", "#[test] fn a() { let rng = rand::rng(); }")]);
    assert_eq!(project.findings(&[]), [""; 0]);
    assert_eq!(project.findings(&["--only", "unseeded-random"]), ["tests/a.rs:1 unseeded-random warning"]);
}

#[test]
fn a_file_alone_gets_what_it_gets_in_the_tree() {
    let helper = "pub fn start() { spawn(); std::thread::sleep(TICK); }";
    let files = [
        ("src/lib.rs", "#[cfg(test)] mod checks; mod real;"),
        ("src/checks.rs", "mod deep;"),
        ("src/checks/deep.rs", helper),
        ("src/real.rs", helper),
        (".gitignore", "/tests/made*\n"),
        ("tests/.ignore", "!made_by_hand.rs\nout/\n"),
        ("tests/made.rs", SLEEP),
        ("tests/made_by_hand.rs", SLEEP),
        ("tests/out/a.rs", SLEEP),
        ("vendor/a/tests/a.rs", SLEEP),
        ("target/CACHEDIR.TAG", ""),
        ("target/tests/a.rs", SLEEP),
    ];
    let project = Project::with(&files);
    let expected = ["src/checks/deep.rs:1 fixed-sleep warning", "tests/made_by_hand.rs:3 fixed-sleep warning"];
    assert_eq!(project.findings(&[]), expected);
    assert_eq!(files.iter().flat_map(|(name, _)| project.findings(&[name])).collect::<Vec<_>>(), expected);
    let unsaved =
        project.lint_in("", &["--format=json", "--stdin-filename", "src/checks/deep.rs"], &format!("\n{helper}"));
    assert_eq!(unsaved.findings(), ["src/checks/deep.rs:2 fixed-sleep warning"]);
}

#[test]
fn the_baseline_survives_moves_and_reformatting_and_blames_the_copy() {
    let project = Project::with(&[("tests/a.rs", TIMEOUT)]);
    assert_eq!(project.lint(&["--update-baseline"]).code, 0);
    let moved = format!("\n\n{}", TIMEOUT.replace("(Duration::from_millis(50))", "(\n Duration::from_millis(50),\n)"));
    project.write("tests/a.rs", &moved);
    assert_eq!((project.lint_in("tests", &[], "").code, project.lint(&["--no-baseline"]).code), (0, 1));
    project.write("tests/a.rs", TIMEOUT.replace("hears", "copy") + &moved);
    assert_eq!(project.findings(&[]), ["tests/a.rs:3 tight-bound error"]);
}

#[test]
fn a_hook_that_is_given_one_file_follows_a_test_from_another() {
    let project = Project::with(&[("tests/a.rs", &format!("{SLEEP}{TIMEOUT}"))]);
    project.lint(&["--update-baseline"]);
    project.write("tests/b.rs", TIMEOUT.replace("rx", "replies"));
    assert_eq!(project.findings(&["tests/b.rs"]), ["tests/b.rs:3 tight-bound error"]);
    project.write("tests/a.rs", SLEEP);
    assert_eq!(project.findings(&["tests/b.rs"]), [""; 0]);
    project.write("tests/b.rs", TIMEOUT.replace("50", "49"));
    assert_eq!(project.findings(&["tests/b.rs"]), ["tests/b.rs:3 tight-bound error"]);
}

#[test]
fn a_baseline_of_format_1_holds_what_it_held_even_after_a_partial_update() {
    let released = "format = 1\n\n[files]\n\
        \"tests/a.rs\" = [\n  { in = \"old\", rule = \"tight-bound\", code = \"rx.recv_timeout(Duration::from_millis(50))\" },\n]\n\
        \"Makefile\" = [\n  { in = \"\", rule = \"retry\", code = \"--reruns 2\" },\n]\n";
    let files = [(BASELINE, released), ("tests/a.rs", TIMEOUT), ("Makefile", "test:\n\tpytest --reruns 2\n")];
    let project = Project::with(&files);
    assert_eq!(project.findings(&[]), [""; 0]);
    project.write("tests/b.rs", SLEEP);
    project.lint(&["--update-baseline", "tests/b.rs"]);
    assert!(fs::read_to_string(project.path(BASELINE)).unwrap().contains("format = 2"));
    assert_eq!(project.findings(&[]), [""; 0]);
    project.write("Makefile", "test:\n\tpytest --reruns 3\n");
    assert_eq!(project.findings(&[]), ["Makefile:2 retry error"]);
    assert!(project.lint(&[]).err.contains("whose rules saw less"));
}

#[test]
fn updating_part_of_the_baseline_keeps_the_rest() {
    let project = Project::with(&[("tests/a.rs", TIMEOUT), ("tests/b.rs", SLEEP), ("tests/gone.rs", SLEEP)]);
    project.lint(&["--update-baseline"]);
    fs::remove_file(project.path("tests/gone.rs")).unwrap();
    project.lint(&["--update-baseline", "tests/a.rs", "--only", "retry"]);
    assert_eq!(project.findings(&[]), [""; 0]);
    assert!(!fs::read_to_string(project.path(BASELINE)).unwrap().contains("gone"));
}

#[test]
fn broken_settings_or_a_broken_baseline_stop_the_run() {
    for (file, text, cause) in [
        ("deflake.toml", "[lint]\nrules = { sleep = 'off' }", "no rule `sleep`"),
        ("deflake.toml", "[lint]\nrules = { retry = 'deny' }", "no level `deny`"),
        ("deflake.toml", "[lint]\nexclude = ['[a']", "unclosed character class"),
        ("deflake.toml", "[lint]\nexclud = []", "unknown field `exclud`"),
        (BASELINE, "", "missing field `format`"),
        (BASELINE, "format = 3", "needs a newer deflake"),
        (BASELINE, "format = 1\n<<<<<<< HEAD\n", "merge conflict"),
    ] {
        let project = Project::with(&[(file, text)]);
        for ran in [project.lint(&[]), project.lint(&["--update-baseline"])] {
            assert!(ran.code == 2 && ran.err.contains(cause), "{text}: {}", ran.err);
        }
        assert_eq!(fs::read_to_string(project.path(file)).unwrap(), text);
    }
}
