use serde_json::json;

use super::*;

const LIST: &str = "deflake-quarantine.toml";

fn states(repo: &Repo) -> Vec<String> {
    let list = repo.deflake("quarantine list --json").exits(0).json();
    list["entries"].as_array().unwrap().iter().map(|entry| entry["state"].as_str().unwrap().to_owned()).collect()
}

/// Writes a hunt's report. Each test has a name, and its failures in 50 plain and 20 provoked trials.
fn hunt(repo: &Repo, tests: &[(&str, u32, u32)]) {
    let test = |&(name, plain, provoked): &(&str, u32, u32)| {
        json!({
            "id": format!("shop::lib::{name}"), "name": name,
            "verdict": if plain + provoked > 0 { "flaky" } else { "passed" },
            "plain": { "runs": 50, "failures": plain }, "provoked": { "runs": 20, "failures": provoked },
        })
    };
    let tests: Vec<_> = tests.iter().map(test).collect();
    repo.write(
        ".deflake/report.json",
        &json!({ "format": 1, "started": Timestamp::now(), "tests": tests }).to_string(),
    );
    repo.deflake("history import .deflake").exits(0);
}

#[test]
fn tests_and_files_are_added_listed_and_removed_from_any_folder() {
    let repo = Repo::new();
    repo.write("tests/slow.rs", "");
    repo.import("HEAD", &[("cart::totals", "Fp"), ("till::totals", "p")]);
    repo.deflake("quarantine add totals").exits(2).says("names 2 tests");
    repo.deflake("quarantine add tottals").exits(4);
    repo.deflake("quarantine add till::totals").exits(2).says("--reason");
    repo.deflake("quarantine add cart::totals --issue 12").exits(0);
    Ran::of(repo.deflake_command("quarantine add slow.rs --reason 'shares a port'").current_dir(repo.path("tests")))
        .exits(0);
    repo.deflake("quarantine list").says("cart::totals went wrong").says("issue #12").says("tests/slow.rs");
    repo.deflake("quarantine remove totals tests/slow.rs").exits(0);
    repo.deflake("quarantine list").says("nothing is quarantined");
    repo.deflake("quarantine remove totals").exits(2);
}

#[test]
fn only_tests_that_have_cost_a_build_go_in_by_default() {
    let repo = Repo::new();
    hunt(&repo, &[("plain", 3, 9), ("provoked", 0, 9), ("sound", 0, 0)]);
    repo.deflake("quarantine add --from-hunt").exits(0).says("left out shop::lib::provoked");
    repo.deflake("quarantine add provoked").exits(2).says("--provoked");
    assert!(repo.read(LIST).contains("::plain") && !repo.read(LIST).contains("::provoked"));
    repo.deflake("quarantine add --from-hunt --provoked").exits(0).says("quarantined shop::lib::provoked");
    assert_eq!(states(&repo), ["held", "held"]);
    repo.deflake("quarantine list")
        .says("failed 3/50 in plain runs and 9/20 when provoked, last on")
        .says("failed 9/20 when provoked, last on");
}

#[test]
fn the_history_gives_its_flakes_but_not_its_regressions() {
    let repo = Repo::new();
    repo.import(&repo.commit(), &[("flake", "Fp"), ("bug", "p")]);
    repo.import(&repo.commit(), &[("flake", "p"), ("bug", "FFF")]);
    repo.deflake("quarantine add --from-history").exits(0).says("shop::lib::flake").never_says("bug");
    repo.deflake("quarantine add bug").exits(2).says("fails every time");
}

#[test]
fn entries_that_are_gone_or_have_recovered_are_reported() {
    let repo = Repo::new();
    repo.write("old.rs", "");
    hunt(&repo, &[("deleted", 9, 0), ("mended", 9, 0), ("still", 9, 0)]);
    repo.deflake("quarantine add --from-hunt").exits(0);
    repo.deflake("quarantine add old.rs --reason slow").exits(0);
    fs::remove_file(repo.path("old.rs")).unwrap();
    (0..2).for_each(|_| hunt(&repo, &[("mended", 0, 0), ("still", 1, 0)]));
    assert_eq!(states(&repo), ["held", "held", "held", "gone"]);
    hunt(&repo, &[("mended", 0, 0), ("still", 0, 0)]);
    assert_eq!(states(&repo), ["gone", "release", "held", "gone"]);
    repo.deflake("quarantine list --check").exits(1).says("quarantine remove shop::lib::mended");
}

#[test]
fn a_merge_conflict_stops_every_command_and_is_kept() {
    let repo = Repo::new();
    repo.import("HEAD", &[("totals", "Fp")]);
    let conflict = "format = 1\n<<<<<<< HEAD\n=======\n>>>>>>> topic\n";
    repo.write(LIST, conflict);
    for command in
        ["quarantine list", "quarantine add totals", "quarantine remove totals", "gate --junit run.xml", "report"]
    {
        repo.deflake(command).exits(2).says("merge conflict at line 2");
    }
    assert_eq!(repo.read(LIST), conflict);
}

#[test]
fn an_unconfirmed_failure_is_on_record_and_puts_off_a_release() {
    let repo = Repo::new();
    hunt(&repo, &[("totals", 9, 0)]);
    repo.deflake("quarantine add totals").exits(0);
    (0..3).for_each(|_| hunt(&repo, &[("totals", 0, 0)]));
    assert_eq!(states(&repo), ["release"]);
    let tests = ["totals", "other"].map(|name| json!({ "id": format!("shop::lib::{name}"), "verdict": "unconfirmed" }));
    let report = json!({ "format": 1, "started": Timestamp::now(), "tests": tests });
    repo.write(".deflake/report.json", &report.to_string());
    repo.deflake("history import .deflake").exits(0);
    repo.deflake("quarantine list").says("HELD").says("failed 9/200 and in 1 hunt that could not confirm it, last on");
    repo.deflake("history import .deflake/history.db --out elsewhere").exits(0);
    repo.deflake("history other --out elsewhere").says("UNCONFIRMED").never_says("0/0");
}
