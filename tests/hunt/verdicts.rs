//! A finding is about the failure that happened, and comes as soon as it is known.

use std::process::Stdio;

use serde_json::json;

use super::POLLUTED;
use super::faults::wait_until;
use crate::suites::{has_pytest, run};
use crate::support::{DEFLAKE, Project};

fn with_pytest(tests: &str) -> Option<Project> {
    let project = Project::empty();
    project.write("pytest.ini", "[pytest]\n");
    project.write("test_shop.py", tests);
    has_pytest().then_some(project)
}

#[test]
fn a_finding_and_its_replay_print_while_the_hunt_goes_on() {
    let project = Project::rust(POLLUTED);
    project.write("said", "");
    let said = std::fs::File::create(project.root.join("said")).unwrap();
    let mut hunt = project.command(DEFLAKE);
    let mut hunt = hunt
        .args(["--lib", "--seed=1", "--runs=1000000", "--plain"])
        .stdout(said)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the finding prints", || project.read("said").contains("a_victim --after polluter"));
    project.shell(&format!("kill -INT {}", hunt.id())).exits(0);
    assert_eq!(hunt.wait().unwrap().code(), Some(130));
}

#[test]
fn the_failure_that_plain_runs_show_comes_before_a_provoked_one() {
    let project = Project::rust(
        r#"#[test] fn reads() {
            let (ready, is_ready) = std::sync::mpsc::channel();
            std::thread::spawn(move || ready.send(()));
            is_ready.recv_timeout(std::time::Duration::from_millis(100)).expect("the writer starts");
            let mut luck = [0];
            std::io::Read::read_exact(&mut std::fs::File::open("/dev/urandom").unwrap(), &mut luck).unwrap();
            assert!(luck[0] < 128, "a short read");
        }"#,
    );
    assert_eq!(project.hunt("--lib --without preempt", 1).test("reads")["failure"]["message"], "a short read");
}

#[test]
fn a_test_that_only_warms_something_up_is_no_polluter() {
    let project = Project::rust(
        r#"use std::time::{Duration, Instant};
        pub fn warm_up() {
            static DONE: std::sync::Once = std::sync::Once::new();
            DONE.call_once(|| (0..500).for_each(|_| drop(Instant::now())));
        }
        #[test] fn an_innocent() { warm_up() }
        #[test] fn is_instant() {
            warm_up();
            let start = Instant::now();
            assert!(start.elapsed() < Duration::from_millis(60));
        }"#,
    );
    let report = project.hunt("--lib --without preempt", 1);
    let diagnosis = &report.test("is_instant")["diagnosis"];
    assert_eq!((&diagnosis["cause"], &diagnosis["culprits"]), (&json!("timing"), &json!([])));
}

#[test]
#[ignore = "slow"]
fn a_hang_at_the_end_of_a_budget_is_not_forgotten() {
    let project = Project::rust(
        r#"#[test] fn drains() {
            if std::env::var("DEFLAKE_HUNT_SEED").unwrap().ends_with('7') {
                loop { std::thread::park_timeout(std::time::Duration::from_secs(1)) }
            }
        }"#,
    );
    project.deflake("--lib --plain --seed 1 --out out --budget 10s --timeout 60s").says("it may hang");
    assert_eq!(project.report().named("unconfirmed"), ["drains"]);
}

#[test]
#[ignore = "slow"]
fn a_control_in_which_the_victim_skips_is_no_pass() {
    let tests = "import pytest
state = set()
def test_1_prepares(): state.add('ready')
def test_2_victim():
    if 'ready' not in state: pytest.skip('not prepared')
    assert 'dirty' not in state
def test_3_pollutes(): state.add('dirty')
";
    let Some(project) = with_pytest(tests) else { return };
    run(&project, "deflake --seed 1 --runs 12 --plain --out out").exits(1);
    let culprits = json!(["pytest::test_shop.py::test_3_pollutes"]);
    assert_eq!(project.report().test("test_2_victim")["diagnosis"]["culprits"], culprits);
}

#[test]
#[ignore = "slow"]
fn a_bound_counts_no_more_chances_than_there_were_hash_seeds() {
    let tests = "def test_hashes():\n    with open('hashes', 'a') as seen: print(hash('key'), file=seen)\n";
    let Some(project) = with_pytest(tests) else { return };
    project.write("hashes", "");
    run(&project, "deflake --seed 1 --runs 10 --plain --out out").exits(0);
    let seeds = project.read("hashes").lines().collect::<std::collections::HashSet<_>>().len();
    let chances = project.report().test("test_hashes")["chances"].as_u64().unwrap() as usize;
    assert!((8..=seeds).contains(&chances), "{chances} chances, {seeds} seeds");
}

#[test]
fn a_session_that_fails_after_its_tests_have_passed_makes_a_hunt_incomplete() {
    let Some(project) = with_pytest("def test_adds(): pass\n") else { return };
    project.write("conftest.py", "def pytest_sessionfinish(session):\n    if 'DEFLAKE_TRIAL' in __import__('os').environ: session.exitstatus = 1\n");
    run(&project, "deflake --seed 1 --runs 2 --plain --out out").exits(5).says("outside any test");
}

#[test]
fn fail_fast_does_not_call_a_test_broken_for_one_hash_seed() {
    let Some(project) = with_pytest("def test_order(): assert list({'a', 'b'}) == ['a', 'b']\n") else { return };
    for seed in 2..4 {
        run(&project, &format!("deflake --seed {seed} --fail-fast --no-explain --out out")).exits(1);
    }
}
