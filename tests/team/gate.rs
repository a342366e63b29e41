use super::*;

const COIN: &str = "use std::hash::{BuildHasher, RandomState};
    #[test] fn coin() { assert!(RandomState::new().hash_one(0) % 2 == 0, \"tails\"); }
    #[test] fn sound() {}";

#[test]
fn every_test_runs_once_and_a_failure_comes_with_a_replay() {
    let repo = Repo::of(Project::rust(
        "#[test] fn fails() { panic!(\"wrong total\"); }
         #[test] fn aborts() { std::process::abort(); }
         #[test] fn sound() { std::fs::File::create_new(\"ran\").unwrap(); }
         #[test] #[ignore] fn later() {}",
    ));
    let gate = repo.deflake("gate --lib --seed 7 --threads 1");
    gate.exits(1).says("wrong total").says("gate failed: 2 failed, 1 passed, 1 skipped; seed 7");
    let replay =
        gate.stdout.lines().filter_map(|line| line.strip_prefix("  replay")).find(|line| line.contains("lib::aborts"));
    repo.shell(replay.unwrap()).exits(1);
    fs::remove_file(repo.path("ran")).unwrap();
    repo.deflake("gate --lib sound").exits(0).says("gate passed: 1 passed");
}

#[test]
fn a_quarantined_file_is_excused_and_an_entry_whose_test_is_gone_is_reported() {
    let repo = Repo::of(Project::rust("#[test] fn sound() {}"));
    let first_run_fails = "#[test] fn once() { std::fs::File::create_new(\"target/mark\").unwrap_err(); }";
    repo.write("tests/slow.rs", first_run_fails);
    repo.deflake("quarantine add tests/slow.rs shop::lib::deleted --reason slow --force").exits(0);
    let gate = repo.deflake("gate --tests");
    gate.exits(0)
        .says("QUARANTINED  shop::test/slow::once")
        .says("shop::lib::deleted is in the quarantine, but the suite has no");
    repo.deflake("gate --tests sound").exits(0).never_says("deleted");
}

#[test]
fn a_quarantined_test_that_needs_its_neighbour_is_no_regression() {
    let repo = Repo::of(Project::rust(
        "use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
         static READY: AtomicBool = AtomicBool::new(false);
         #[test] fn c_sets_up() { READY.store(true, SeqCst); }
         #[test] fn b_needs_it() { assert!(READY.load(SeqCst)); }",
    ));
    repo.deflake("quarantine add shop::lib::b_needs_it --reason order --force").exits(0);
    let is_excused =
        |seed| repo.deflake(&format!("gate --lib --threads 1 --seed {seed}")).exits(0).stdout.contains("QUARANTINED");
    assert!((0..20).any(is_excused));
}

#[test]
fn a_crash_that_a_serial_rerun_would_hide_fails_the_gate() {
    let repo = Repo::of(Project::rust(
        "static BOTH: std::sync::Barrier = std::sync::Barrier::new(2);
         fn crash_once() { if !std::path::Path::new(\"mark\").exists() { BOTH.wait(); BOTH.wait();
             std::fs::write(\"mark\", \"\").unwrap(); std::process::abort(); } }
         #[test] fn a() { crash_once(); }
         #[test] fn b() { crash_once(); }",
    ));
    repo.deflake("gate --lib --threads 2 --timeout 60s").exits(1).says("the process died while running");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs seeded entropy")]
fn a_hunt_is_recorded_quotes_the_record_and_leads_to_release_after_a_fix() {
    let repo = Repo::of(Project::rust(COIN));
    repo.import("HEAD", &[("coin", "Fp"), ("sound", "p")]);
    repo.deflake("--lib --plain --seed 1 --runs 20").exits(1);
    let report: Value = serde_json::from_str(&repo.read("target/deflake/report.json")).unwrap();
    assert!(
        report["tests"][0]["diagnosis"]["context"]["record"].to_string().contains("before: failed 1/2"),
        "{report}"
    );
    assert_eq!(repo.history()["runs"], 2);
    repo.deflake("quarantine add --from-hunt").exits(0).says("randomness");
    // Clean hunts of other code do not release it while its recorded failure still fails.
    repo.write("src/lib.rs", &COIN.replace("% 2 == 0", "% 1 == 0"));
    for _ in 0..3 {
        repo.deflake("--lib --plain --runs 20").exits(0);
    }
    repo.deflake("quarantine list").says("CANDIDATE");
    repo.deflake("quarantine list --check").exits(1).says("RELEASE");
    repo.write("src/lib.rs", COIN);
    repo.deflake("quarantine list --check").exits(0).says("its replay still fails");
}
