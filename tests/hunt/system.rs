//! The operating system's own bad luck, on real processes, files and sockets.

use serde_json::Value;

use crate::support::{Project, Report};

fn hunt(arguments: &str, code: i32) -> (Project, Report) {
    let project = Project::copy_of("tests/fixtures/system");
    let report = project.hunt(&format!("--lib --runs 2 {arguments}"), code);
    (project, report)
}

/// Checks that the victim's cause is proved, in these words, and that its replay has this condition and fails.
#[track_caller]
fn check(project: &Project, report: &Report, victim: &str, [cause, condition, words]: [&str; 3]) -> Value {
    let (diagnosis, replay) = (&report.test(victim)["diagnosis"], report.replay(victim));
    assert!(diagnosis["cause"] == cause && diagnosis["proof"].is_object(), "{diagnosis:#}");
    assert!(
        diagnosis["summary"].as_str().unwrap().contains(words) && replay.contains(condition),
        "{replay} {diagnosis:#}"
    );
    project.shell(replay).exits(1).says(victim);
    diagnosis.clone()
}

fn line_of(project: &Project, text: &str) -> usize {
    project.read("src/lib.rs").lines().position(|line| line.contains(text)).unwrap() + 1
}

#[test]
fn a_neighbour_keeps_a_descriptor_or_takes_its_number() {
    let (project, report) = hunt("table:: --skip port_ --only pair", 1);
    assert_eq!(report.named("flaky"), ["table::busy_victim", "table::number_victim"]);
    let busy = check(&project, &report, "busy_victim", ["contention", ":fork", "cannot be run"]);
    assert_eq!(busy["culprits"][0], "system::lib::table::spawner");
    check(&project, &report, "number_victim", ["contention", ":fd", "by their numbers"]);
}

#[test]
fn a_free_port_is_taken_only_by_a_neighbour_that_asks_for_one() {
    let (project, report) = hunt("port_ --only pair", 1);
    assert_eq!(report.named("flaky"), ["table::port_victim"]);
    check(&project, &report, "port_victim", ["port", ":free-port", "staying free"]);
    project
        .deflake("replay port_victim --lib --threads 2 --before number_cured --with pair=1:150ms:free-port")
        .exits(0);
}

#[test]
fn a_lock_around_every_spawn_cures_a_busy_file() {
    let (_, report) = hunt("spawner busy_under --include-ignored --only pair", 0);
    assert!(report.0["conditions"].as_array().unwrap().iter().any(|it| it["name"] == "pair" && it["trials"] != 0));
}

#[test]
fn a_pause_beside_a_spawn_a_creation_or_a_write_shows_a_race() {
    let (project, report) = hunt("gaps:: --only stall", 1);
    assert_eq!(report.named("flaky"), ["gaps::file_victim", "gaps::pipe_victim", "gaps::read_victim"]);
    check(&project, &report, "pipe_victim", ["race", "stall=spawn:1", "its child"]);
    check(&project, &report, "file_victim", ["race", "stall=create:1", "not yet filled"]);
    check(&project, &report, "read_victim", ["race", "stall=write:1", "several writes"]);
}

#[test]
fn file_times_move_by_a_tick_or_on_request_by_seconds_and_one_that_was_set_stays_exact() {
    let (project, report) = hunt("times:: --skip tick_victim --only file-times", 0);
    assert!(report.tests().iter().all(|test| test["note"].is_null() && test["provoked"]["runs"] != 0));
    // Alone, a test starts with a tick. A busy machine may still take it into the next.
    project.deflake("replay tick_victim --lib --with file-times=500ms --tries 5").exits(1);
    let report = project.hunt("needs_less --lib --runs 2 --only whole-seconds,file-times", 1);
    check(&project, &report, "needs_less_than_a_second", ["clock", "file-times=1000ms", "exact file times"]);
}

#[test]
fn leftovers_pile_up() {
    let (project, report) = hunt("pile:: --only leftover", 1);
    check(&project, &report, "pile::victim", ["leftover", "leftover=5", "passes 5 times"]);
}

#[test]
fn draws_from_a_device_or_from_the_uptime_follow_the_seed() {
    let (project, report) = hunt("draws:: --only entropy", 1);
    check(&project, &report, "device_victim", ["randomness", "--seed", "entropy"]);
    check(&project, &report, "uptime_victim", ["randomness", "entropy=uptime", "from the clock"]);
    assert!(!report.replay("device_victim").contains("--tries"));
}

#[test]
#[ignore = "slow"]
fn a_stall_is_aimed_at_a_call_site_and_a_late_stopwatch_is_told_so() {
    let (project, report) = hunt("sites:: --only stall", 1);
    let bound = check(&project, &report, "bound_victim", ["timing", "stall=site:6", "time limit"]);
    assert_eq!(bound["places"][0]["line"], line_of(&project, "from_millis(120)"));
    assert!(bound["advice"].as_str().unwrap().contains("generous"));
    let late = check(&project, &report, "stopwatch_victim", ["timing", "stall=", "stopwatch starts after"]);
    assert_eq!(late["places"][0]["line"], line_of(&project, "from_millis(140)") + 1);
    assert!(!late["advice"].as_str().unwrap().contains("generous"));
    assert!(report.0["notes"].to_string().contains("no stall outlasted the sleep of sites::sleeps_long (200 ms)"));
}
