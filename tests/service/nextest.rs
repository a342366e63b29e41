//! A project that is correct only under nextest's rules.

use crate::support::{Project, has_tool};

fn depot() -> Project {
    Project::copy_of("tests/fixtures/nextest")
}

#[test]
#[ignore = "slow"]
fn a_project_that_nextest_passes_hunts_clean_and_its_pollution_in_memory_is_labelled() {
    let project = depot();
    let report = project.hunt("--tests --runs 12 --without preempt,load,stall", 0);
    assert_eq!(report.named("flaky"), ["starts_with_no_logger"]);
    assert_eq!(report.named("passed").len(), 6);
    let finding = report.test("starts_with_no_logger");
    assert_eq!(finding["only_in_shared_process"], true);
    assert_eq!(finding["diagnosis"]["culprits"][0], "depot::lib::installs_the_logger");
    assert!(!project.read("out/junit.xml").contains("<failure"));
    project.shell(report.replay("starts_with_no_logger")).exits(1);
    project.deflake("--lib --runs 2 --only shared-process").exits(1).says("not under nextest");
    project.hunt("--lib --runs 2 --without preempt,shared-process", 0);
    project.hunt("--lib --runs 4 --plain --no-nextest logger", 1);
}

#[test]
#[ignore = "slow"]
fn without_its_group_or_its_threads_the_same_project_fails() {
    for rule in ["test-group = \"shelf\"", "threads-required = \"num-test-threads\""] {
        let project = depot();
        project.write(".config/nextest.toml", &project.read(".config/nextest.toml").replace(rule, ""));
        let report = project.hunt("--test store --runs 40 --plain --fail-fast --no-explain --skip ticket", 1);
        assert!(!report.named("flaky").is_empty(), "{rule}");
    }
}

#[test]
fn a_profile_inherits_its_default_filter_and_timeout() {
    let project = depot();
    let report = project.hunt("--lib --plain -P nightly", 3);
    assert_eq!(report.tests().len(), 1);
    assert!(report.test("needs_hardware")["failure"]["message"].as_str().unwrap().contains("after 200 ms"));
    assert!(report.replay("needs_hardware").contains("--nextest-profile=nightly"));
}

#[test]
fn expressions_choose_the_tests_that_nextest_chooses() {
    if !has_tool("cargo", &["nextest", "--version"]) {
        return;
    }
    let project = depot();
    project.shell("cargo nextest run").exits(0);
    for expression in ["kind(lib) | test(/^s.*t$/) & !binary(depot)", "rdeps(dep*) - group(shelf) - test(#*logger)"] {
        let listed = project.shell(&format!("cargo nextest list --message-format oneline -E '{expression}'"));
        let mut names: Vec<_> = listed.exits(0).stdout.lines().map(|line| line.split_once(' ').unwrap().1).collect();
        names.sort();
        assert_eq!(project.hunt(&format!("--runs 1 --plain -E '{expression}'"), 0).named("passed"), names);
    }
}

#[test]
fn a_bad_setting_or_a_failing_script_is_named() {
    let project = depot();
    project.deflake("-P absent").exits(2).says("there is no profile `absent`");
    project.deflake("-E 'test(a'").exits(2).says("expected `)`");
    let config = project.read(".config/nextest.toml");
    let saved_on_windows = format!("\u{feff}{}", config.replace('\n', "\r\n"));
    project.write(".config/nextest.toml", &saved_on_windows.replace("touch store/ticket", "echo no room; exit 9"));
    project.deflake("--test store").exits(5).says("set-up script fill-store").says("no room");
    project.write(".config/nextest.toml", &config.replace("test-group = \"shelf\"", "test-group = \"self\""));
    project.deflake("").exits(2).says("there is no test group `self`");
    project.write(".config/nextest.toml", "[profile.default]\ntest-threads = 'many'");
    project.deflake("").exits(2).says("line 2").says("a number of threads");
}

#[test]
fn no_test_is_started_after_the_end_of_the_budget() {
    let tests: String = (0..200).map(|nth| format!("#[test] fn t{nth}() {{ loop {{ nap() }} }}\n")).collect();
    let project = Project::rust(&format!("fn nap() {{ std::thread::sleep(std::time::Duration::MAX) }}\n{tests}"));
    project.write(".config/nextest.toml", "");
    // Each start of the test binary leaves a line.
    project.write("count", "echo >> \"$STARTS\"; exec \"$@\"\n");
    project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = \"sh count\"\n");
    project.shell("STARTS=$PWD/../starts cargo-deflake --lib --plain --budget 1s").exits(5);
    assert!(project.read("../starts").lines().count() < 200);
}
