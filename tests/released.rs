//! What the release a6f9bf1 stored and printed for a small project still opens and replays.

use serde_json::Value;

use crate::forge::{TOKEN, fake_github::GitHub};
use crate::support::{Project, Ran};

/// The project at the very commit that the stored files name.
fn released() -> Project {
    let project = Project::copy_of("tests/fixtures/released/project");
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/a6f9bf1");
    let script = r#"export GIT_CONFIG_GLOBAL=/dev/null
        for who in AUTHOR COMMITTER; do
            export GIT_${who}_NAME=test GIT_${who}_EMAIL=test@example.invalid GIT_${who}_DATE=2026-12-25T00:00:00Z
        done
        git init -q && git add -A && git commit -qm shop && printf 'target\nCargo.lock\n' >>.git/info/exclude &&
        mkdir target && cp -R "$0/output" target/deflake && cp "$0"/*.toml "$0/issue.md" ."#;
    Ran::of(project.command("sh").args(["-c", script, stored])).exits(0);
    project
}

#[test]
fn its_replay_commands_still_fail() {
    let project = released();
    let report: Value = serde_json::from_str(&project.read("target/deflake/report.json")).unwrap();
    let replays: Vec<_> = report["tests"].as_array().unwrap().iter().filter_map(|it| it["replay"].as_str()).collect();
    assert_eq!(replays.len(), 6);
    for replay in replays {
        project.shell(replay).exits(1).says("FAILED");
    }
    project.deflake("replay charges_tax").exits(1).says("SHOP_EXEMPT");
}

#[test]
fn its_lists_baseline_and_history_still_count() {
    let project = released();
    project.deflake("history").says("charges_tax").says("scans_quickly");
    project.deflake("quarantine list").exits(0).says("writes_a_receipt").says("failed 2/7");
    project.deflake("lint --deny-warnings").exits(0);
    project.deflake("lint --no-baseline").exits(1);
    project.deflake("gate --require-admission").exits(0);
    project.write("src/lib.rs", &(project.read("src/lib.rs") + "#[test]\nfn is_new() {}\n"));
    project.deflake("gate --require-admission").exits(1).says("is_new");
}

#[test]
fn its_report_merges_and_its_issue_is_not_filed_again() {
    let (github, project) = (GitHub::start(), released());
    github.state().add("hunter", "A title of the team's own", &project.read("issue.md"));
    project.write("deflake.toml", &format!("[forge]\nurl = '{}/acme/shop'\nkind = 'github'\n", github.url));
    let mut merge = project.command("cargo-deflake");
    merge.env("DEFLAKE_FORGE_TOKEN", TOKEN).env("no_proxy", "127.0.0.1");
    Ran::of(merge.args(["merge", "target/deflake", "--out", "out", "--file-issues"])).exits(1).says("#1 is open");
    assert_eq!(github.titles().len(), 6);
    assert_eq!(project.report().test("charges_tax")["diagnosis"]["culprits"][0], "shop::lib::exempts");
}

#[test]
fn its_brief_gives_verify_the_code_before_the_change() {
    let project = released();
    let unchecked = project.read("src/lib.rs").replace("assert!(std::env::var(\"SHOP_EXEMPT\").is_err());", "");
    project.write("src/lib.rs", &unchecked);
    project.commit();
    // With no commit in the report, only the brief tells what came before.
    let report = project.read("target/deflake/report.json").replace(r#""commit":"#, r#""commit":null,"was":"#);
    project.write("target/deflake/report.json", &report);
    project.deflake("verify charges_tax").exits(1).says("removes an assertion");
}

#[test]
fn a_new_hunt_keeps_its_runs() {
    let project = released();
    let trials = project.read("target/deflake/runs/trials.jsonl");
    project.deflake("--runs 2 --plain exempts").exits(0);
    assert_eq!(project.read("target/deflake/previous/runs/trials.jsonl"), trials);
}
