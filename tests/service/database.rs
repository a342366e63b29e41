//! A service whose tests use a real PostgreSQL.

#[path = "postgres.rs"]
mod postgres;

use crate::support::Project;
use postgres::Postgres;

const SET_UP: &str = "setup = 'psql -d postgres -c \"CREATE DATABASE $PGDATABASE\" && psql -f schema.sql'\n";
const RESET: &str = "before-run = \"psql -c 'DELETE FROM orders; DELETE FROM tokens'\"\n";
const QUICK: &str = "--lib --runs 8 --without preempt,load";

fn service(settings: &str) -> Project {
    let project = Project::copy_of("tests/fixtures/postgres");
    project.write("deflake.toml", settings);
    project
}

#[test]
#[ignore = "slow"]
fn with_one_database_the_leak_and_the_tight_timeout_are_the_only_findings() {
    let Some(server) = Postgres::start() else { return };
    let project = service(&format!("{SET_UP}{RESET}{}", server.env("shop")));
    let ran = project.deflake(&format!("--seed 1 --out out {QUICK}"));
    ran.exits(1).says(&format!("did not start: localhost:{}, used by 8 tests", server.port())).says("one at a time");
    let report = project.report();
    assert_eq!(report.named("flaky"), ["faulty::counts_no_orders", "faulty::gives_up_early"]);
    assert_eq!(report.named("passed").len(), 6);
    let leak = &report.test("counts_no_orders")["diagnosis"];
    assert_eq!(leak["cause"], "polluted");
    assert_eq!(leak["culprits"][0], "orders::lib::faulty::leaks_an_order");
    assert!(leak["summary"].as_str().unwrap().contains("the server at localhost"));
    assert_eq!(report.test("gives_up_early")["diagnosis"]["cause"], "timing");
    assert!(report.replay("gives_up_early").contains("late-reply="));
    let misdated = "SELECT count(*) FROM visits WHERE abs(seconds - extract(epoch FROM now())) > 3600";
    assert_eq!(server.query("shop", misdated), "0");

    project.write("deflake.toml", &format!("{RESET}{}", server.env("shop")));
    project.shell(report.replay("counts_no_orders")).exits(1);
    project.shell(report.replay("gives_up_early")).exits(1);
}

#[test]
#[ignore = "slow"]
fn with_a_database_for_each_slot_trials_overlap_and_find_the_same() {
    let Some(server) = Postgres::start() else { return };
    let project = service(&format!("{SET_UP}{RESET}{}", server.env("shop_${DEFLAKE_SLOT}")));
    let report = project.hunt("--lib --runs 12 --plain --skip gives_up_early", 1);
    assert_eq!(report.named("flaky"), ["faulty::counts_no_orders"]);
    assert_eq!(report.named("passed").len(), 6);
    assert_eq!(report.test("counts_no_orders")["diagnosis"]["culprits"][0], "orders::lib::faulty::leaks_an_order");
    let slots = report.0["machine"]["cpus"].to_string();
    assert_eq!(server.query("postgres", "SELECT count(*) FROM pg_database WHERE datname LIKE 'shop%'"), slots);
    assert_eq!(project.read("out/runs/trials.jsonl").contains(r#""quiet":false"#), slots != "1");
}

#[test]
#[ignore = "slow"]
fn with_no_reset_a_reused_seed_is_no_finding_and_a_leak_asks_for_the_hook() {
    let Some(server) = Postgres::start() else { return };
    let project = service(&format!("{SET_UP}{}", server.env("shop")));
    project.hunt("--lib --runs 4 --plain sound", 0);
    project.write("deflake.toml", &server.env("shop"));
    let again = project.hunt("--lib --runs 4 --plain sound", 0);
    assert_eq!(again.named("passed").len(), 5);
    assert!(again.test("stores_a_random_token")["note"].as_str().unwrap().contains("the same seed"));

    project.deflake("--lib --runs 4 --plain --no-explain order").exits(1).says("with a `before-run` command");
}
