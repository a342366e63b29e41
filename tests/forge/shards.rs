//! Sharded hunts of real suites.

use serde_json::{Value, json};

use crate::support::{Project, Report};

const SUITE: &str = r#"
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
static SPOILED: AtomicBool = AtomicBool::new(false);
static READY: AtomicBool = AtomicBool::new(false);
#[test] fn spoils() { SPOILED.store(true, SeqCst); }
#[test] fn polluted() { assert!(!SPOILED.load(SeqCst)); }
#[test] fn a_sets_up() { READY.store(true, SeqCst); }
#[test] fn needs_setup() { assert!(READY.load(SeqCst)); }
#[test] fn broken() { assert_eq!(1, 2); }
#[test] #[ignore] fn ignored() {}
"#;

const SECOND_UNIT: &str = r#"
#[test] fn correct() {}
#[test] fn leftover() { std::fs::create_dir(std::env::temp_dir().join("fixed-name")).unwrap(); }
#[test] fn hash_order() {
    let set: std::collections::HashSet<_> = [1, 2].into();
    assert_eq!(set.into_iter().next(), Some(1));
}
"#;

fn project() -> Project {
    let project = Project::rust(SUITE);
    project.write("tests/second.rs", SECOND_UNIT);
    project
}

fn hunt_in_shards(project: &Project, count: u32, flags: &str) {
    for index in 1..=count {
        let ran = project.deflake(&format!("--seed 1 --shard {index}/{count} --out shards/{index} {flags}"));
        assert!(matches!(ran.code, Some(0 | 1 | 3)), "{ran:?}");
    }
}

fn findings(report: &Report) -> Vec<Value> {
    let finding =
        |test: &Value| json!([test["id"], test["verdict"], test["diagnosis"]["cause"], test["diagnosis"]["culprits"]]);
    report.tests().iter().map(finding).collect()
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn merged_shards_find_what_one_machine_finds() {
    let project = project();
    let whole = project.hunt("--runs 24", 1);
    assert_eq!(whole.named("flaky"), ["hash_order", "leftover", "needs_setup", "polluted"]);
    hunt_in_shards(&project, 3, "--runs 24");
    let shard = Report(serde_json::from_str(&project.read("shards/2/report.json")).unwrap());
    assert!(shard.test("correct")["plain"]["runs"].as_u64().unwrap() < 12);

    project.deflake("merge shards --out out").exits(1);
    let merged = project.report();
    assert_eq!(findings(&merged), findings(&whole));
    assert!(merged.test("correct")["plain"]["runs"].as_u64().unwrap() >= 24);
    project.shell(merged.replay("::polluted")).exits(1);
    assert!(project.read("out/report.md").contains("polluted") && project.read("out/junit.xml").contains("polluted"));
}

#[test]
fn with_more_shards_than_runs_each_unit_still_runs() {
    let project = Project::rust("#[test] fn one() {}");
    project.write("tests/second.rs", "#[test] fn two() {}");
    hunt_in_shards(&project, 4, "--runs 1");
    project.deflake("merge shards --out out").exits(0);
    assert_eq!(project.report().tests().iter().map(|test| &test["runs"]).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_shard_that_runs_out_of_time_says_how_many_are_needed() {
    let project = Project::rust("#[test] fn quick() {}");
    project.deflake("--shard 1/2 --runs 100000000 --budget 1s --out out").says("the suite needs about");
    let report = project.report().0;
    assert!(report["stopped"] == "budget" && report["shard"]["needed"].as_u64().unwrap() > 2, "{report}");
}

#[test]
fn a_shard_outside_the_count_or_one_that_files_is_refused() {
    let project = Project::empty();
    project.deflake("--shard 0/3").exits(2).says("numbered from 1 to 3");
    project.deflake("--shard 1/3 --file-issues").exits(2).says("cannot be used with");
    project.deflake("--dry-run").exits(2).says("--file-issues");
}
