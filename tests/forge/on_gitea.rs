//! The whole round against a real Gitea. Its pages hold two items, so every listing is paged.

use serde_json::{Value, json};

use super::gitea::{Account, Gitea, wait_until};
use super::{Checkout, flaky, installed};

const REPOSITORY: &str = "/repos/acme/shop";

/// Makes acme/shop on the forge, and a checkout that acts as acme.
fn publish(gitea: &Gitea, acme: &Account, fill: impl Fn(&Checkout)) -> Checkout {
    acme.send("POST", "/user/repos", json!({ "name": "shop", "default_branch": "main" }));
    let mut checkout = Checkout::of_forge(&gitea.url, "gitea", "");
    checkout.variables = vec![("GITEA_TOKEN", acme.token.clone())];
    fill(&checkout);
    checkout.commit();
    let remote = format!("{}/acme/shop.git", gitea.url.replace("//", &format!("//acme:{}@", acme.token)));
    checkout.git(&["remote", "add", "origin", &remote]);
    checkout.git(&["push", "-q", "-u", "origin", "main"]);
    wait_until("Gitea has taken the push in", || acme.get(REPOSITORY)["empty"] == false);
    checkout
}

fn item(account: &Account, number: u64) -> Value {
    account.get(&format!("{REPOSITORY}/issues/{number}"))
}

#[test]
#[ignore = "slow"]
fn gitea_shows_hostile_output_as_text_and_knows_a_declined_patch() {
    let Some(program) = installed("gitea") else { return };
    let gitea = Gitea::start(&program);
    let (acme, _bystander) = (gitea.account("acme"), gitea.account("bystander"));
    let checkout = publish(&gitea, &acme, |checkout| checkout.write("a.txt", "racy\n"));
    let hostile = "@bystander <img src=x> [link](x) #1 ``` ` -->";
    let mut tests = [flaky("a"), flaky("b"), flaky("c"), flaky(&format!("d {hostile} {}", "é".repeat(300)))];
    tests[3]["failure"]["output"] = json!(format!("```\n{hostile}"));
    tests[3]["note"] = json!(hostile);
    checkout.file(&tests, "").exits(1).says("#4 opened");
    checkout.file(&tests, "").exits(1).says("#1 is open").says("#4 is open");
    assert_eq!(item(&acme, 4)["labels"][0]["name"], "flaky");
    let render = |text: &Value| {
        let request = json!({ "Text": text, "Mode": "comment", "Context": format!("{}/acme/shop", gitea.url) });
        acme.try_send("POST", "/markdown", &request).1
    };
    let (armed, page) = (render(&json!(hostile)), render(&item(&acme, 4)["body"]));
    assert!(armed.contains("<a ") && armed.contains("<img"), "{armed}");
    assert!(!page.contains("<a ") && !page.contains("<img") && !page.contains("format"), "{page}");

    checkout.write("../hunt/a.diff", "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-racy\n+sound\n");
    tests[0]["fix"] = json!({ "held": true, "patch": "a.diff" });
    checkout.file(&tests, "--open-pr").exits(1).says("#5 opened: Fix flaky test a");
    checkout.file(&tests, "--open-pr").exits(1).says("#5 is open");
    acme.send("PATCH", &format!("{REPOSITORY}/pulls/5"), json!({ "state": "closed" }));
    checkout.file(&tests, "--open-pr").exits(1).says("#5 with this patch was declined");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_flake_goes_from_a_sharded_hunt_through_quarantine_and_a_fix_to_release() {
    let Some(program) = installed("gitea") else { return };
    let gitea = Gitea::start(&program);
    let (acme, stranger) = (gitea.account("acme"), gitea.account("stranger"));
    let checkout = publish(&gitea, &acme, |checkout| checkout.write_crate(".", super::POLLUTED_SUITE));
    let merge_and_pull = |number| {
        acme.merge(REPOSITORY, number);
        checkout.git(&["pull", "-q", "--ff-only"]);
    };
    let quarantined = || checkout.deflake("quarantine list --json").exits(0).stdout.clone();

    for index in 1..=3 {
        let shard = checkout.deflake(&format!("--shard {index}/3 --runs 24 --seed 1 --out ../shards/{index}"));
        assert!(matches!(shard.code, Some(0 | 1)), "{shard:?}");
    }
    let file = "merge ../shards --out ../night --file-issues";
    checkout.deflake(file).exits(1).says("#1 opened: Flaky: totals");
    let body = item(&acme, 1)["body"].as_str().unwrap().to_owned();
    assert!(body.contains("**polluted**") && body.contains("SHOP_DISCOUNT"), "{body}");

    let copy = json!({ "title": "Flaky: discount", "body": body.replace("totals", "discount") });
    stranger.send("POST", &format!("{REPOSITORY}/issues"), copy);
    checkout.deflake(file).exits(1).says("#1 is open");
    let red_gate =
        (1..=20).map(|seed| format!("gate --seed {seed}")).find(|gate| checkout.deflake(gate).code == Some(1));
    let red_gate = red_gate.expect("an order in which `totals` fails");

    checkout.deflake("quarantine sync --out ../night --open-pr").exits(0).says("#3 opened");
    merge_and_pull(3);
    assert!(quarantined().contains("totals") && !quarantined().contains("discount"));
    checkout.deflake(&red_gate).exits(0);

    checkout.deflake("fix --out ../night --open-pr").says("#4 opened: Fix flaky test totals");
    assert_eq!(checkout.git(&["status", "--porcelain"]), "");
    merge_and_pull(4);
    wait_until("the merge has closed the issue", || item(&acme, 1)["state"] == "closed");

    checkout.deflake("quarantine sync --out ../night --open-pr").exits(0).says("release shop::lib::totals (#1)");
    merge_and_pull(5);
    assert!(!quarantined().contains("shop::lib"));
    checkout.deflake(&red_gate).exits(0);
    assert_eq!(item(&acme, 2)["state"], "open");
}
