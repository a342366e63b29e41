//! The page in a real browser. A script that is added to the page acts as the reader, and writes down what it saw.

use serde_json::json;

use super::*;

const MARKUP: &str = "</script><img src=x><!--<script>";

fn in_browser(repo: &Repo, script: &str) -> Value {
    let helpers = "const one = (selector) => document.querySelector(selector);
        const all = (selector) => [...document.querySelectorAll(selector)].map((found) => found.textContent);
        const press = (key, ctrlKey) => document.activeElement.dispatchEvent(
            new KeyboardEvent('keydown', { key, ctrlKey, bubbles: true }));
        const type = (text) => { one('#search').value = text; one('#search').dispatchEvent(new Event('input')); };
        const seen = {};";
    let ending = "document.documentElement.textContent = 'SEEN' + encodeURIComponent(JSON.stringify(seen)) + ' ';";
    repo.deflake("report").exits(0);
    let page = repo.read(".deflake/report.html");
    repo.write("read.html", &format!("{page}<script type=module>{helpers}{script}{ending}</script>"));
    let mut browser = repo.command("chromium");
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    browser.args(["--disable-component-update", "--disable-sync", "--dump-dom"]);
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    browser.args(is_root.then_some("--no-sandbox")).arg(format!("--user-data-dir={}", repo.path("profile").display()));
    let shown = Ran::of(browser.arg(repo.path("read.html"))).exits(0).says("<html lang=\"en\">SEEN").stdout.clone();
    let encoded = shown.split("SEEN").nth(1).unwrap().split(' ').next().unwrap();
    let mut parts = encoded.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    parts.for_each(|part| {
        bytes.extend([u8::from_str_radix(&part[..2], 16).unwrap()].iter().chain(&part.as_bytes()[2..]))
    });
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn every_section_shows_its_facts_as_text() {
    if !has_tool("chromium", &["--version"]) {
        return;
    }
    let repo = Repo::new();
    repo.import("HEAD", &[(MARKUP, "Fp"), ("sound", "p")]);
    repo.deflake("quarantine add --from-history").exits(0);
    repo.write(".deflake/patches/a.diff", "@@ -1 +1 @@\n-sleep();\n+join();\n");
    repo.write("private.txt", "not for the page");
    let fix = json!({ "held": true, "patch": "patches/a.diff", "log": "../private.txt", "verification": ["0/50"] });
    let finding = json!({
        "id": "shop::lib::waits", "verdict": "flaky", "plain": { "runs": 9, "failures": 2 }, "fix": fix,
        "failure": { "status": "failed", "message": "late", "output": MARKUP }, "diagnosis": { "cause": "timing" },
    });
    repo.write(".deflake/report.json", &json!({ "format": 1, "tests": [finding] }).to_string());
    let seen = in_browser(
        &repo,
        "seen.images = all('img').length; seen.causes = all('#findings h3'); seen.output = all('#findings pre');
         seen.rows = all('[role=rowheader]'); seen.trends = all('#trends code'); seen.held = all('#quarantine code');
         seen.added = all('#fixes .added'); seen.log = all('#fixes pre')[1]; seen.gists = all('#findings summary .gist');",
    );
    let id = format!("shop::lib::{MARKUP}");
    let expected = json!({
        "images": 0, "causes": ["timing 1 test"], "output": [MARKUP], "trends": [id], "held": [id],
        "rows": [id, "shop::lib::waits", "shop::lib::sound"], "added": ["+join();\n"],
        "log": "../private.txt is not in the output folder", "gists": ["late"],
    });
    assert_eq!(seen, expected);
}

#[test]
fn the_grid_puts_an_unconfirmed_test_after_the_flaky_and_before_the_sound() {
    if !has_tool("chromium", &["--version"]) {
        return;
    }
    let repo = Repo::new();
    repo.import("HEAD", &[("a_sound", "p"), ("c_flaky", "Fp")]);
    let doubted = json!({ "id": "shop::lib::b_doubted", "verdict": "unconfirmed" });
    repo.write(".deflake/report.json", &json!({ "format": 1, "tests": [doubted] }).to_string());
    let seen = in_browser(&repo, "seen.rows = all('[role=rowheader]');");
    assert_eq!(seen["rows"], json!(["shop::lib::c_flaky", "shop::lib::b_doubted", "shop::lib::a_sound"]));
}

#[test]
fn twenty_thousand_tests_are_searched_and_walked_by_keyboard_in_a_small_document() {
    if !has_tool("chromium", &["--version"]) {
        return;
    }
    let repo = Repo::new();
    let names: Vec<_> = (0..20_000).map(|number| format!("case_{number:05}")).collect();
    let cases = names.iter().map(|name| (name.as_str(), if name.ends_with('7') { "Fp" } else { "p" }));
    repo.import("HEAD", &cases.collect::<Vec<_>>());
    let seen = in_browser(
        &repo,
        "seen.small = all('*').length < 3000;
         one('[role=grid]').focus(); press('ArrowDown'); seen.second = one('#cell-detail code').textContent;
         press('End', true); seen.last = all('[role=rowheader]').pop();
         press('/'); seen.focus = document.activeElement.id;
         type('CASE_12347 wrong'); seen.rows = all('[role=rowheader]'); seen.trends = all('#trends code');",
    );
    let found = ["shop::lib::case_12347"];
    let expected = json!({
        "small": true, "second": "shop::lib::case_00017", "last": "shop::lib::case_19999", "focus": "search",
        "rows": found, "trends": found,
    });
    assert_eq!(seen, expected);
}

#[test]
fn a_page_of_the_users_own_is_not_replaced() {
    let repo = Repo::new();
    repo.deflake("report").exits(2).says("no hunt and no history");
    repo.import("HEAD", &[("totals", "p")]);
    repo.write("index.html", "mine");
    repo.deflake("report --html index.html").exits(2).says("not written by deflake");
    assert_eq!(repo.read("index.html"), "mine");
    for _ in 0..2 {
        repo.deflake("report --html page.html").exits(0);
    }
}
