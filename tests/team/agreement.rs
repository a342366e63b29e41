//! The gate is red whenever the framework is: a fault in each phase, with and without a quarantined failure beside it.
//!
//! Each fixture in `tests/fixtures/phases` plants the fault that `FAULT` names. Its test `flake` fails once if the
//! file that `FLAKE` names does not exist yet.

use super::*;
use crate::suites::{has_go, has_pytest};

const PHASES: [&str; 6] = ["load", "set-up", "test", "teardown", "session", "exit"];

/// `framework` is the team's own command.
fn agrees(project: Project, framework: &str, flags: &str, flake: &str, extra: &[&str]) {
    let outside = tempfile::tempdir().unwrap();
    let mark = outside.path().join("has failed");
    let entry = format!("[[quarantine]]\ntest = '{flake}'\nreason = 'flaky'\ndate = 2026-01-31\n");
    project.write("deflake-quarantine.toml", &entry);
    let run = |script: &str, fault: &str, flakes: bool| {
        if flakes { fs::remove_file(&mark) } else { fs::write(&mark, "") }.unwrap();
        let mut shell = project.command("sh");
        shell.envs(std::env::var_os("PYTEST_VENV").map(|venv| ("VIRTUAL_ENV", venv))).env_remove("CI");
        Ran::of(shell.args(["-c", script]).env("FAULT", fault).env("FLAKE", &mark))
    };
    let mut wrong = Vec::new();
    for fault in ["none"].iter().chain(&PHASES).chain(extra) {
        let theirs = run(framework, fault, false);
        let is_red = theirs.code != Some(0);
        assert_eq!(is_red, *fault != "none", "the fixture's {fault}: {theirs:#?}");
        for flakes in [false, true] {
            let ours = run(&format!("cargo-deflake gate --seed 1 {flags}"), fault, flakes);
            let was_excused = ours.stdout.contains("QUARANTINED");
            if (ours.code != Some(0)) != is_red || (!is_red && was_excused != flakes) {
                wrong.push(format!("{fault}, with a flake: {flakes}\n{}{}", ours.stdout, ours.stderr));
            }
            for replay in ours.stdout.lines().filter_map(|line| line.strip_prefix("  replay")).filter(|_| !flakes) {
                run(replay, fault, false).exits(1);
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n----\n"));
}

fn fixture(name: &str) -> Project {
    Project::copy_of(&format!("tests/fixtures/phases/{name}"))
}

#[test]
fn with_cargo_test() {
    agrees(fixture("rust"), "cargo test --lib", "--lib", "shop::lib::flake", &[]);
}

#[test]
#[ignore = "slow"]
fn with_pytest() {
    let extra = ["shared-teardown", "unraisable", "summary", "only-when-green", "coverage"];
    if has_pytest() {
        let flake = "pytest::test_shop.py::test_flake";
        agrees(fixture("pytest"), "$VIRTUAL_ENV/bin/python -m pytest", "", flake, &extra);
    }
}

#[test]
#[ignore = "slow"]
fn with_go_test() {
    if has_go() {
        agrees(fixture("go"), "go test -count=1 ./...", "", "go::TestFlake", &["fuzz-seed"]);
    }
}

#[test]
#[ignore = "slow"]
fn with_what_go_test_checks_beside_the_tests() {
    for source in
        ["package tool\nimport \"fmt\"\nfunc F() { fmt.Printf(\"%d\") }\n", "package tool\nfunc F() { g() }\n"]
    {
        let project = fixture("go");
        project.write("tool/tool.go", source);
        if has_go() {
            project.shell("FLAKE=go.mod go test ./...").exits(1);
            project.shell("FLAKE=go.mod cargo-deflake gate").exits(4).says("tool.go");
        }
    }
}

#[test]
#[cfg(unix)]
#[ignore = "slow"]
fn with_vitest() {
    let Some(project) = crate::js::install(fixture("js"), "vitest run --globals") else { return };
    agrees(
        project,
        "vitest run --globals",
        "",
        "vitest::shop.test.js > flake",
        &["unhandled", "empty-file", "empty-block"],
    );
}

#[test]
#[cfg(unix)]
#[ignore = "slow"]
fn with_jest() {
    let Some(project) = crate::js::install(fixture("js"), "jest") else { return };
    agrees(project, "jest", "", "jest::shop.test.js > flake", &["empty-file", "coverage", "late-log"]);
}

#[test]
#[cfg(unix)]
#[ignore = "slow"]
fn with_bun() {
    let Some(project) = crate::js::install(fixture("js"), "bun test") else { return };
    agrees(project, "bun test", "", "bun::shop.test.js > flake", &["unhandled"]);
}

#[test]
#[cfg(unix)]
fn with_any_command() {
    agrees(fixture("command"), "sh run.sh", "--runner command -- sh run.sh", "command::flake", &[]);
}

#[test]
fn a_quarantined_test_that_fails_several_times_in_a_row_hides_nothing() {
    let project = Project::empty();
    project.write("go.mod", "module shop\ngo 1.24\n");
    project.write("runs", "");
    project.write(
        "deflake-quarantine.toml",
        "[[quarantine]]\ntest = 'go::TestFlake'\nreason = 'flaky'\ndate = 2026-01-31\n",
    );
    project.write(
        "shop_test.go",
        r#"package shop
import ("os"; "testing")
func TestMain(m *testing.M) { m.Run(); println("leaked"); os.Exit(1) }
func TestFlake(t *testing.T) {
    runs, _ := os.ReadFile("runs")
    os.WriteFile("runs", append(runs, 'x'), 0o644)
    if len(runs) < 3 { t.Fatal("flake") }
}"#,
    );
    if has_go() {
        project.deflake("gate").exits(1).says("leaked");
    }
}

#[test]
fn a_replay_does_not_rely_on_what_the_gate_left_behind() {
    let project = Project::rust(
        r#"#[test] fn a_stamps() { std::fs::write("stamp", "").unwrap() }
        #[test] fn b_is_first() { assert!(std::fs::metadata("stamp").is_err()) }"#,
    );
    let gate = project.deflake("gate --lib --in-order --threads 1");
    let replay = gate.exits(1).stdout.lines().find_map(|line| line.strip_prefix("  replay")).unwrap();
    fs::remove_file(project.root.join("stamp")).unwrap();
    project.shell(replay).exits(1);
}
