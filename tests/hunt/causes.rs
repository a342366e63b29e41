use serde_json::{Value, json};

use crate::support::Project;

const CAUSES: [&str; 11] = [
    "polluted",
    "needs-setup",
    "leftover",
    "contention",
    "race",
    "timing",
    "clock",
    "randomness",
    "timezone",
    "dir-order",
    "environment",
];

#[test]
#[ignore = "slow"]
fn each_cause_is_found_proved_and_replayed() {
    let project = Project::copy_of("tests/fixtures/causes");
    let report = project.hunt("--runs 16 --lib", 1);
    assert_eq!((report.named("broken"), report.named("skipped")), (vec!["broken"], vec!["ignored"]));
    assert_eq!(report.named("flaky").len(), CAUSES.len() + 1, "{:?}", report.named("flaky"));
    assert!(!project.root.join("orders.log").exists(), "what a test made in the tree is removed");
    let schema: Value = serde_json::from_str(include_str!("../../docs/diagnosis.schema.json")).unwrap();
    for cause in CAUSES {
        let module = cause.replace('-', "_");
        let victim = format!("::{module}::victim");
        let diagnosis = &report.test(&victim)["diagnosis"];
        assert_eq!((&diagnosis["cause"], diagnosis["proof"].is_object()), (&json!(cause), true), "{diagnosis:#}");
        let has_culprit = matches!(cause, "polluted" | "needs-setup" | "contention");
        assert_eq!(
            diagnosis["culprits"],
            json!(Vec::from_iter(has_culprit.then(|| format!("causes::lib::{module}::culprit"))))
        );
        assert_eq!(diagnosis["polluter"].is_string(), matches!(cause, "polluted" | "needs-setup" | "leftover"));
        let output = report.test(&victim)["failure"]["output"].as_str().unwrap();
        assert!(diagnosis["evidence"].as_array().unwrap().iter().all(|line| output.contains(line.as_str().unwrap())));
        assert!(diagnosis.as_object().unwrap().keys().eq(schema["properties"].as_object().unwrap().keys()));
        project.shell(report.replay(&victim)).exits(1).says(&victim[2..]);
    }
    assert_eq!(report.test("memory::victim")["diagnosis"]["shared"], json!(["static:causes::memory::LEVEL"]));
    let points_at = |victim: &str, what: &str| {
        let places = report.test(victim)["diagnosis"]["places"].as_array().unwrap();
        let line = places
            .iter()
            .find(|place| place["what"].as_str().unwrap().contains(what))
            .unwrap_or_else(|| panic!("{places:?}"))["line"]
            .as_u64();
        project.read("src/lib.rs").lines().nth(line.unwrap() as usize - 1).unwrap().to_owned()
    };
    assert!(points_at("timing::victim", "sleeps 100 ms").contains("thread::sleep"));
    assert!(points_at("polluted::victim", "static RATE").contains("static RATE"));
    assert!(points_at("contention::victim", "PAGE_SIZE").contains("set_var"));
}

#[test]
fn a_plain_hunt_provokes_nothing_and_a_condition_can_be_chosen_alone() {
    let project = Project::copy_of("tests/fixtures/causes");
    let provoked_only = "timezone::victim environment::victim --lib --runs 2";
    assert_eq!(project.hunt(&format!("{provoked_only} --plain"), 0).test("timezone::victim")["provoked"]["runs"], 0);
    assert_eq!(project.hunt(&format!("{provoked_only} --only zone"), 1).named("flaky"), ["timezone::victim"]);
    project.write("deflake.toml", "[[test]]\nmatch = \"timezone::*\"\nwithout = [\"zone\"]\n");
    assert_eq!(project.hunt(provoked_only, 1).named("flaky"), ["environment::victim"]);
}

#[test]
fn a_test_that_fails_49_times_in_50_is_flaky() {
    let project = Project::rust(
        "#[test] fn rare_pass() { use std::hash::*; assert_eq!(RandomState::new().hash_one(0) % 50, 0); }",
    );
    assert_eq!(project.hunt("--runs 100 --plain --no-explain --lib", 1).named("flaky"), ["rare_pass"]);
}

#[test]
fn the_same_seed_gives_the_same_failures() {
    let project =
        Project::rust("#[test] fn coin() { use std::hash::*; assert_eq!(RandomState::new().hash_one(0) % 2, 0); }");
    let failures = || project.hunt("--runs 40 --plain --no-explain --lib", 1).test("coin")["plain"].clone();
    assert_eq!(failures(), failures());
    assert!(!project.root.join("target/deflake-hooks").exists());
}

#[test]
fn a_build_without_debug_information_says_why_it_names_no_lines() {
    let project = Project::copy_of("examples/shop");
    let mut hunt = project.command(crate::support::DEFLAKE);
    hunt.args(["sells_best", "--lib", "--plain", "--seed", "1"]).env("CARGO_PROFILE_DEV_DEBUG", "0");
    crate::support::Ran::of(&mut hunt).exits(1).says("the build has no debug information");
}

#[test]
fn a_bound_on_the_calendar_clock_is_timing() {
    let project = Project::rust(
        "#[test] fn is_quick() {
            let start = std::time::SystemTime::now();
            assert!(start.elapsed().unwrap().as_millis() < 100);
        }",
    );
    let report = project.hunt("--lib --runs 5", 1);
    let diagnosis = &report.test("is_quick")["diagnosis"];
    assert_eq!((&diagnosis["cause"], &diagnosis["places"][0]["line"]), (&"timing".into(), &2.into()));
}
