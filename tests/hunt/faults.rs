use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::support::{DEFLAKE, Project};

fn is_alive(process: &str) -> bool {
    std::fs::read(format!("/proc/{process}/cmdline")).is_ok_and(|line| !line.is_empty())
}

pub fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_so() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
#[ignore = "slow"]
fn each_fault_is_named_and_the_other_tests_get_their_runs() {
    let project = Project::copy_of("tests/fixtures/faults");
    project.write("daemons", "");
    project.write("deflake.toml", "[[test]]\nmatch = \"hangs\"\ntimeout = \"1s\"\n");
    let report = project.hunt("--runs 5 --plain --lib", 3);
    assert_eq!(report.named("broken"), ["aborts", "exits_with_zero", "fails_with_markup", "hangs", "segfaults"]);
    for (test, status) in
        [("hangs", "timed-out"), ("aborts", "crashed"), ("segfaults", "crashed"), ("exits_with_zero", "crashed")]
    {
        assert_eq!(report.test(test)["failure"]["status"], status);
    }
    assert_eq!(report.named("passed").len(), 4);
    assert!(report.named("passed").iter().all(|test| report.test(test)["runs"].as_u64() >= Some(5)));
    let daemons = project.read("daemons");
    assert!(daemons.lines().count() >= 5 && !daemons.lines().any(is_alive), "{daemons}");
    let junit = project.read("out/junit.xml");
    assert!(junit.contains("&lt;script&gt;") && !junit.contains(['\u{1b}', '\0']));
    project.shell(report.replay("hangs")).exits(1).says("still running after");
}

/// A hunt whose one test passes once, and then writes its process id to a file and hangs.
fn hanging_hunt() -> (Project, Child, String) {
    let project = Project::rust(
        r#"#[test] fn stuck() {
            if std::fs::read("state").unwrap().is_empty() { return std::fs::write("state", "passed").unwrap(); }
            std::fs::write("process", format!("{}\n", std::process::id())).unwrap();
            loop { std::thread::park_timeout(std::time::Duration::from_secs(3600)) }
        }"#,
    );
    project.write("state", "");
    project.write("process", "");
    project.write("deflake.toml", "timeout = \"10m\"\nteardown = \"touch torn-down\"\n");
    let hunt = project
        .command(DEFLAKE)
        .args(["--lib", "--out", "out"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the test hangs", || project.read("process").ends_with('\n'));
    let process = project.read("process").trim().to_owned();
    (project, hunt, process)
}

#[test]
fn a_signal_ends_the_tests_and_writes_the_report_so_far() {
    for signal in ["INT", "TERM"] {
        let (project, mut hunt, process) = hanging_hunt();
        project.deflake("--lib --out out").exits(2).says("another deflake is using");
        project.shell(&format!("kill -{signal} {}", hunt.id())).exits(0);
        assert_eq!(hunt.wait().unwrap().code(), Some(130));
        assert!(!is_alive(&process) && project.root.join("torn-down").exists());
        let report = project.report();
        assert_eq!((&report.0["stopped"], &report.test("stuck")["runs"]), (&"interrupted".into(), &1.into()));
    }
}

#[test]
fn after_a_kill_the_finished_trials_are_on_disk_and_no_test_lives_on() {
    let (project, mut hunt, process) = hanging_hunt();
    hunt.kill().unwrap();
    hunt.wait().unwrap();
    assert!(project.read("out/runs/trials.jsonl").contains("\"passed\":1"));
    wait_until("the test ends", || !is_alive(&process));
}

#[test]
#[cfg(target_os = "linux")]
fn after_a_kill_nothing_that_a_test_started_or_made_is_left() {
    let project = Project::rust(
        r#"#[test] fn serves() {
            use std::{os::unix::process::CommandExt, process::Command};
            let child = Command::new("sleep").arg("600").env_clear().spawn().unwrap();
            let daemon = Command::new("sleep").arg("600").process_group(0).spawn().unwrap();
            let left = format!("{}\n{}\n{}\n", child.id(), daemon.id(), std::env::temp_dir().display());
            std::fs::write("left", left).unwrap();
            loop { std::thread::park_timeout(std::time::Duration::from_secs(3600)) }
        }"#,
    );
    project.write("left", "");
    let mut hunt = project.command(DEFLAKE).arg("--lib").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the test hangs", || project.read("left").ends_with('\n'));
    hunt.kill().unwrap();
    hunt.wait().unwrap();
    let left = project.read("left");
    let [child, daemon, temp] = left.lines().collect::<Vec<_>>()[..] else { panic!("{left}") };
    wait_until("both processes end", || !is_alive(child) && !is_alive(daemon));
    wait_until("the temp folder goes", || !std::path::Path::new(temp).parent().unwrap().exists());
}

#[test]
fn a_budget_ends_a_hunt_in_the_middle_of_a_test() {
    let project = Project::rust(
        "#[test] fn endless() { loop { std::thread::park_timeout(std::time::Duration::from_secs(3600)) } }",
    );
    let report = project.hunt("--lib --budget 1s", 5);
    assert_eq!((report.named("not-run"), &report.0["stopped"]), (vec!["endless"], &"budget".into()));
}

#[test]
fn a_binary_that_dies_after_its_tests_is_no_clean_result() {
    let project = Project::rust(
        r#"extern "C" { fn atexit(handler: extern "C" fn()) -> i32; }
        extern "C" fn die() { std::process::abort() }
        #[test] fn registers() { unsafe { atexit(die) }; }"#,
    );
    project.deflake("--lib --runs 2 --plain").exits(5).says("outside any test");
}

#[test]
fn under_nohup_a_hang_up_stops_nothing() {
    let project = Project::rust("#[test] fn passes() {}");
    project.write("deflake.toml", "setup = 'kill -HUP $PPID'\n");
    project.shell("nohup cargo-deflake --lib --runs 2 --plain").exits(0);
}
