//! Hunts of tests that use the `deflake` crate.

use crate::support::Project;

const LIBRARY: &str = r#"#![cfg(test)]
use std::{env, fs};

#[deflake::test(runs = 100)]
fn one_in_500(mut rng: deflake::SeededRng) {
    assert_ne!(rng.below(500), 0, "unlucky");
}

#[deflake::test(isolated)]
fn changes_the_process(folder: deflake::TempDir) {
    assert!(env::var_os("SHOP_OPEN").is_none());
    env::set_var("SHOP_OPEN", "1");
    env::set_current_dir(&folder).unwrap();
}

#[test]
fn sees_no_change() {
    assert!(env::var_os("SHOP_OPEN").is_none() && fs::exists("Cargo.toml").unwrap());
}

fn use_the_till() {
    fs::create_dir("till").unwrap();
    fs::remove_dir("till").unwrap();
}

#[deflake::test(lock = "deflake hunted till")]
fn locked() {
    use_the_till();
}

#[deflake::test(lock = "deflake hunted till", isolated)]
fn locked_and_isolated() {
    use_the_till();
}
"#;

const HARNESS: &str = r#"use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static POLLUTED: AtomicBool = AtomicBool::new(false);

#[deflake::test]
fn polluter() {
    POLLUTED.store(true, SeqCst);
}

#[deflake::test]
fn victim() {
    assert!(!POLLUTED.load(SeqCst));
}

#[deflake::test(isolated)]
fn isolated() {
    assert!(!POLLUTED.load(SeqCst));
}

fn main() -> std::process::ExitCode {
    deflake::harness!([deflake::Test::new("built", |mut rng: deflake::SeededRng| assert!(rng.below(2) < 2))])
}
"#;

fn shop() -> Project {
    let project = Project::rust(LIBRARY);
    let crate_folder = serde_json::Value::from(concat!(env!("CARGO_MANIFEST_DIR"), "/deflake"));
    let tables = format!(
        "[dev-dependencies]\ndeflake = {{ path = {crate_folder}, features = [\"harness\"] }}\n\
         [[test]]\nname = \"own\"\nharness = false\n[profile.dev]\ndebug = false\n"
    );
    project.write("Cargo.toml", &(project.read("Cargo.toml") + &tables));
    project.write("Cargo.lock", include_str!("../../Cargo.lock"));
    project.write("tests/own.rs", HARNESS);
    project
}

#[test]
#[ignore = "slow"]
fn a_rare_seed_and_a_harness_order_are_found_and_replayed_and_sound_tests_pass() {
    let project = shop();
    let report = project.hunt("--tests --without preempt", 1);
    assert_eq!(report.named("flaky"), ["one_in_500", "victim"]);
    assert_eq!(report.named("passed").len(), 7);
    assert!(!project.read("out/report.md").contains("outside any test"));
    assert!(report.replay("one_in_500").contains("--with test-seed="), "{}", report.replay("one_in_500"));
    assert!(report.replay("victim").contains("--after polluter"), "{}", report.replay("victim"));
    for _ in 0..20 {
        project.shell(report.replay("one_in_500")).exits(1).says("unlucky");
    }
    project.shell(report.replay("victim")).exits(1);
}
