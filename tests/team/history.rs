use std::process::Stdio;

use super::*;

fn standings(repo: &Repo) -> Vec<String> {
    let line = |test: &Value| format!("{} {}", test["id"].as_str().unwrap(), test["standing"].as_str().unwrap());
    repo.history()["tests"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn flakes_and_regressions_are_told_apart_and_ranked_by_cost() {
    let repo = Repo::new();
    let (first, second) = (repo.commit(), repo.commit());
    repo.import(&first, &[("rare", "F"), ("often", "Fp"), ("broke", "p"), ("sound", "p")]);
    repo.import(&first, &[("rare", "p"), ("often", "FFp"), ("broke", "p"), ("sound", "p")]);
    repo.import(&second, &[("rare", "p"), ("often", "Fp"), ("broke", "F"), ("sound", "p")]);
    repo.import(&repo.commit(), &[("rare", "p"), ("often", "p"), ("broke", "F"), ("sound", "p")]);
    assert_eq!(standings(&repo), ["shop::lib::broke regression", "shop::lib::often flaky", "shop::lib::rare flaky"]);
    repo.deflake("history").says("3 min").says(&format!("at {})", &second[..8])).never_says("sound");
    repo.deflake("history often").exits(0).says("often went wrong").says(&format!("at {}, last", &first[..8]));
    repo.deflake("history nothing").exits(4);
    for command in ["history", "quarantine add"] {
        repo.deflake(&format!("{command} Ofte")).exits(4).says("did you mean shop::lib::often?");
    }
}

#[test]
fn importing_again_changes_nothing_but_can_name_the_commit() {
    let repo = Repo::new();
    repo.results("a.xml", &[("totals", "F")]);
    repo.results("b.xml", &[("totals", "p")]);
    repo.deflake("history import a.xml b.xml").exits(0).says("imported 2 runs").says("--commit REV");
    let before = fs::read(repo.path(".deflake/history.db")).unwrap();
    repo.write("copy.xml", &format!("\u{feff}{}", repo.read("a.xml").replace('\n', "\r\n")));
    repo.deflake("history import a.xml copy.xml").exits(0).says("2 already");
    assert_eq!(fs::read(repo.path(".deflake/history.db")).unwrap(), before);
    assert_eq!(standings(&repo), ["shop::lib::totals recovered"]);
    repo.deflake("history import a.xml b.xml --commit HEAD").exits(0);
    assert_eq!(standings(&repo), ["shop::lib::totals flaky"]);
}

#[test]
fn a_folder_is_one_run_and_its_name_can_give_the_commit() {
    let repo = Repo::new();
    let commit = repo.commit();
    for (job, totals) in [(1, "F"), (2, "p")] {
        repo.results(&format!("ci/{}-{job}/TEST-a.xml", &commit[..9]), &[("totals", totals)]);
        repo.results(&format!("ci/{}-{job}/TEST-b.xml", &commit[..9]), &[("other", "p")]);
    }
    repo.write("ci/coverage.xml", "<?xml version='1.0'?><coverage lines='3'/>");
    repo.deflake("history import ci").exits(0).says("imported 2 runs with 4 results");
    assert_eq!(standings(&repo), ["shop::lib::totals flaky"]);
}

#[test]
fn one_bad_file_stops_the_whole_import() {
    let repo = Repo::new();
    repo.results("good.xml", &[("totals", "Fp")]);
    repo.write("cut.xml", &repo.read("good.xml")[..150]);
    repo.deflake("history import good.xml cut.xml").exits(2).says("cut.xml").says("cut off");
    assert_eq!(repo.history()["runs"], 0);
}

#[test]
fn runs_are_dropped_after_ninety_days_unless_the_settings_keep_them() {
    let repo = Repo::new();
    repo.write("old.xml", &junit(Timestamp::now() - SignedDuration::from_hours(24 * 100), &[("old", "Fp")]));
    repo.deflake("history import old.xml").exits(0).says("older than 90 days");
    repo.write("deflake.toml", "[history]\nkeep-days = 200\n");
    repo.deflake("history import old.xml").exits(0).says("imported 1 run");
    repo.write("deflake.toml", "");
    repo.import("HEAD", &[("new", "Fp")]);
    repo.write("deflake.toml", "[history]\nkeep-days = 200\n");
    assert_eq!(standings(&repo), ["shop::lib::new flaky"]);
}

#[test]
fn the_histories_of_parallel_jobs_merge() {
    let repo = Repo::new();
    for (job, totals) in [("one", "F"), ("two", "p")] {
        repo.results("run.xml", &[("totals", totals)]);
        repo.deflake(&format!("history import run.xml --commit HEAD --machine {job} --out {job}")).exits(0);
    }
    repo.deflake("history import one/history.db two/history.db one/history.db").exits(0).says("imported 2 runs");
    assert_eq!(repo.history()["tests"][0]["machines"], serde_json::json!({ "one": { "runs": 1, "failures": 1 } }));
    assert_eq!(standings(&repo), ["shop::lib::totals flaky"]);
}

#[test]
fn writers_at_the_same_time_lose_nothing() {
    let repo = Repo::new();
    (0..8).for_each(|job| repo.results(&format!("{job}.xml"), &[("totals", "Fp")]));
    let start = |job| repo.deflake_command(&format!("history import {job}.xml")).stdout(Stdio::null()).spawn().unwrap();
    for mut writer in (0..8).map(start).collect::<Vec<_>>() {
        assert!(writer.wait().unwrap().success());
    }
    assert_eq!(repo.history()["tests"][0]["plain"], serde_json::json!({ "runs": 16, "failures": 8 }));
}

#[test]
fn a_writer_killed_in_mid_write_leaves_whole_runs() {
    let repo = Repo::new();
    repo.import("HEAD", &[("totals", "Fp")]);
    let names: Vec<_> = (0..5000).map(|number| format!("test_{number}")).collect();
    repo.results("big.xml", &names.iter().map(|name| (name.as_str(), "Fp")).collect::<Vec<_>>());
    // While this reader holds its lock the writer cannot commit, so the kill is sure to come in mid-write.
    let reader = rusqlite::Connection::open(repo.path(".deflake/history.db")).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM runs;").unwrap();
    let mut writer = repo.deflake_command("history import big.xml").spawn().unwrap();
    while !repo.path(".deflake/history.db-journal").exists() {
        assert!(writer.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    writer.kill().unwrap();
    writer.wait().unwrap();
    drop(reader);
    assert_eq!(standings(&repo), ["shop::lib::totals flaky"]);
    repo.deflake("history import big.xml").exits(0).says("imported 1 run with 5000 results");
}

#[test]
fn a_damaged_or_newer_database_is_refused_and_left_alone() {
    let repo = Repo::new();
    repo.import("HEAD", &[("totals", "p")]);
    let database = rusqlite::Connection::open(repo.path(".deflake/history.db")).unwrap();
    database.execute_batch("PRAGMA user_version = 2").unwrap();
    drop(database);
    repo.deflake("history").exits(2).says("needs a newer deflake");
    repo.write(".deflake/history.db", &"not a database ".repeat(100));
    repo.deflake("history import run.xml").exits(2).says("move it away");
    repo.gate(&[("totals", "p")]).exits(0).says("not recorded");
    assert!(repo.read(".deflake/history.db").starts_with("not a database"));
}

#[test]
fn an_outage_does_not_make_the_whole_suite_flaky() {
    let repo = Repo::new();
    let names: Vec<_> = (0..50).map(|number| format!("test_{number:02}")).collect();
    let run = |failing: usize| {
        let cases = names.iter().enumerate().map(|(at, name)| (name.as_str(), if at < failing { "F" } else { "p" }));
        repo.import("HEAD", &cases.collect::<Vec<_>>());
    };
    [40, 0].into_iter().for_each(run);
    repo.deflake("history").says("left out: 1 run").never_says("FLAKY");
    run(20);
    assert_eq!(standings(&repo).len(), 20);
}
