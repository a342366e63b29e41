//! `--file-issues` against a stand-in for GitHub.

use std::sync::mpsc;

use serde_json::json;

use super::fake_github::{Fault, GitHub, refusal};
use super::server::{Response, serve};
use super::{Checkout, TOKEN, flaky, polluted};

fn start(settings: &str) -> (GitHub, Checkout) {
    let github = GitHub::start();
    let checkout = Checkout::of_forge(&github.url, "github", settings);
    (github, checkout)
}

#[test]
fn one_issue_a_cause_holds_what_a_person_needs() {
    let (github, mut checkout) = start("");
    checkout.variables.push(("CI_PIPELINE_URL", format!("{}/pipelines/5", github.url)));
    let mut broken = flaky("broken");
    broken["verdict"] = json!("broken");
    let tests = [polluted("a", "discount"), polluted("b", "discount"), flaky("mystery"), broken];
    checkout.file(&tests, "").exits(1).says("1 broken test not filed");
    assert_eq!(github.titles(), ["Flaky: a", "Flaky: mystery"]);
    let (proved, unproved) = (github.body(1), github.body(2));
    for part in [
        "**polluted**",
        "failed 10/10",
        "restore the variable",
        "left: 1",
        "--seed 7",
        "/pipelines/5",
        "`shop::lib::b`",
    ] {
        assert!(proved.contains(part), "no {part} in {proved}");
    }
    assert_eq!([&proved, &unproved].map(|body| body.matches("- [ ] ").count()), [0, 6]);

    checkout.file(&tests, "").exits(1).says("#1 is open").says("#2 is open");
    assert_eq!((github.titles().len(), github.state().comments.len()), (2, 0));
}

#[test]
fn what_fails_only_in_a_shared_process_is_filed_or_quarantined_only_on_request() {
    let (github, checkout) = start("");
    let mut test = flaky("a");
    (test["only_in_shared_process"], test["advisory"]) = (json!(true), json!(true));
    checkout.file(&[test.clone()], "").exits(0).says("1 test not filed");
    assert!(github.titles().is_empty());
    let add = checkout.deflake("quarantine add --from-hunt --provoked --out ../merged");
    add.exits(0).says("only in a shared process").says("nothing new");
    test["advisory"] = json!(false);
    checkout.file(&[test], "").exits(1);
    assert!(github.body(1).contains("not under nextest"));
}

#[test]
fn a_new_victim_of_a_known_cause_joins_its_issue_once() {
    let (github, checkout) = start("");
    checkout.file(&[polluted("a", "discount")], "").exits(1);
    checkout.file(&[polluted("b", "discount")], "").says("#1 updated");
    checkout.file(&[flaky("b")], "").says("#1 is open");
    assert_eq!((github.titles().len(), github.state().comments.len()), (1, 1));
}

#[test]
fn the_cap_leaves_the_rest_for_the_next_run_and_a_dry_run_writes_nothing() {
    let (github, checkout) = start("max-issues = 1");
    let tests = [flaky("a"), flaky("b")];
    checkout.file(&tests, "--dry-run").says("would open: Flaky: a").says("Things to check");
    assert!(github.state().requests.iter().all(|request| request.method == "GET"));
    checkout.file(&tests, "").says("1 more cause not filed");
    checkout.file(&tests, "");
    assert_eq!(github.titles(), ["Flaky: a", "Flaky: b"]);
}

#[test]
fn our_issue_is_found_on_a_late_page_and_a_strangers_copy_does_not_count() {
    let (github, checkout) = start("");
    checkout.file(&[flaky("a")], "").exits(1);
    let copy = github.body(1).replace("lib::a", "lib::b");
    for _ in 0..250 {
        github.state().add("stranger", "Flaky: b", &copy);
    }
    checkout.file(&[flaky("a"), flaky("b")], "").says("#1 is open").says("#252 opened");
}

#[test]
fn a_closed_issue_is_filed_again_only_if_the_test_failed_since() {
    let (github, checkout) = start("");
    checkout.file(&[flaky("a")], "").exits(1);
    github.close(1, "2026-06-02T00:00:00Z", "completed");
    checkout.file(&[flaky("a")], "").says("#1 was closed after this hunt began");
    github.close(1, "2026-05-01T00:00:00Z", "not_planned");
    checkout.file(&[flaky("a")], "").says("#1 was closed as not planned");
    github.close(1, "2026-05-01T00:00:00Z", "completed");
    checkout.file(&[flaky("a")], "").says("#2 opened");
    assert!(github.body(2).contains("flaky again after #1"));
}

#[test]
fn a_rate_limit_is_waited_out_unless_it_lasts_too_long() {
    let (github, checkout) = start("");
    let slow_down = refusal(403, "You have exceeded a secondary rate limit").with("retry-after", 1);
    github.state().faults.push(Fault { times: 1, ..Fault::always(("POST", "/issues"), slow_down) });
    checkout.file(&[flaky("a")], "").exits(1).says("waiting 1.0 s").says("#1 opened");

    let used_up = refusal(403, "API rate limit exceeded").with("x-ratelimit-remaining", 0);
    github.state().faults.push(Fault::always(("GET", "/user"), used_up.with("x-ratelimit-reset", 1_u64 << 33)));
    checkout.file(&[flaky("b")], "").exits(5).says("rate limit is used up");
    assert_eq!(github.titles(), ["Flaky: a"]);
}

#[test]
fn a_write_whose_answer_was_lost_is_not_repeated() {
    let (github, checkout) = start("");
    let outage = |on| Fault { times: 1, takes_effect: true, ..Fault::always(on, Response::new(502, "<html>")) };
    github.state().faults.extend([outage(("GET", "/issues")), outage(("POST", "/issues"))]);
    checkout.file(&[flaky("a")], "").exits(5).says("HTTP 502").says("safe to run this again");
    checkout.file(&[flaky("a")], "").exits(1).says("#1 is open");
    assert_eq!(github.titles(), ["Flaky: a"]);
}

#[test]
fn a_bad_or_missing_token_is_named_and_the_report_is_kept() {
    let (github, mut checkout) = start("");
    checkout.variables = vec![("DEFLAKE_FORGE_TOKEN", "expired-token".to_owned())];
    checkout.file(&[flaky("a")], "").exits(2).says("refused the token in DEFLAKE_FORGE_TOKEN");
    assert_eq!(checkout.report("../merged")["tests"][0]["verdict"], "flaky");

    github.state().requests.clear();
    checkout.variables = vec![("GITHUB_TOKEN", TOKEN.to_owned())];
    checkout.file(&[flaky("a")], "").exits(2).says("set DEFLAKE_FORGE_TOKEN");
    checkout.file(&[flaky("a")], "--dry-run").exits(1).says("would open");
    assert!(github.state().requests.is_empty());
}

#[test]
fn a_workflows_own_token_knows_its_issues() {
    let (github, mut checkout) = start("");
    checkout.write("deflake.toml", "");
    let ci = [("GITHUB_SERVER_URL", &*github.url), ("GITHUB_REPOSITORY", "acme/shop"), ("GITHUB_TOKEN", TOKEN)];
    checkout.variables = ci.map(|(name, value)| (name, value.to_owned())).into();
    github.state().is_installation = true;
    github.state().login = "github-actions[bot]".to_owned();
    checkout.file(&[flaky("a")], "").says("#1 opened");
    checkout.file(&[flaky("a")], "").says("#1 is open");

    github.state().login = "our-app[bot]".to_owned();
    checkout.file(&[flaky("b"), flaky("c")], "").exits(2).says("acts as our-app[bot]; add that to `bots`");
    checkout.write("deflake.toml", "[forge]\nbots = ['our-app[bot]']");
    checkout.file(&[flaky("b"), flaky("c")], "").says("#2 is open").says("#3 opened");
}

#[test]
fn the_token_does_not_follow_a_redirect_to_another_server() {
    let (github, checkout) = start("");
    let (seen, requests) = mpsc::channel();
    let other = serve(move |request| Response::new(200, seen.send(request).is_ok()));
    github.state().faults.push(Fault::always(("GET", "/user"), Response::new(301, "").with("location", other)));
    checkout.file(&[flaky("a")], "").exits(2).says("which is not sent the token");
    assert!(requests.try_recv().is_err());
}

#[test]
fn output_stays_text_and_secrets_stay_out() {
    let (github, mut checkout) = start("");
    checkout.variables.push(("DATABASE_URL", "postgres://app:hunter2-pw@db/app".to_owned()));
    let mut test = flaky(&format!("@team <b> fixes #9 {}", "é".repeat(300)));
    let output = format!("```\n@everyone <img src=x> {TOKEN} hunter2-pw\n{}the end", "noise\n".repeat(100_000));
    test["failure"]["output"] = json!(output);
    checkout.file(&[test.clone()], "").exits(1);
    let (title, body) = (github.titles().remove(0), github.body(1));
    assert!(!title.contains("@team") && !title.contains("#9"), "{title}");
    assert!(
        body.contains("````text\n```\n@everyone <img src=x> *** ***\n") && body.contains("the end\n````"),
        "{body}"
    );
    checkout.file(&[test], "").says("#1 is open");
}

#[test]
fn a_hunt_checks_its_token_first_and_keeps_it_from_the_tests() {
    let (github, mut checkout) = start("");
    let no_token = "#[test]\nfn no_token() { assert!(std::env::var(\"DEFLAKE_FORGE_TOKEN\").is_err()); }";
    checkout.write_crate(".", &format!("{}{no_token}", super::POLLUTED_SUITE));
    let hunt = "--runs 6 --seed 1 --plain --out ../hunt --file-issues";
    checkout.variables[0].1 = "expired-token".to_owned();
    checkout.deflake(hunt).exits(2).says("refused the token");
    assert!(!checkout.path("target").exists());

    checkout.variables[0].1 = TOKEN.to_owned();
    checkout.deflake(hunt).exits(1).says("1 flaky, 0 broken");
    assert_eq!(github.titles(), ["Flaky: totals"]);
}
