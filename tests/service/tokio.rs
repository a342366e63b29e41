//! Async tests, under both of tokio's runtimes.

use crate::support::Project;

#[test]
#[ignore = "slow"]
fn timer_and_task_order_flakes_are_found_and_sound_tests_are_left_alone() {
    let project = Project::copy_of("tests/fixtures/tokio");
    // Tokio is built once, and kept from one run of these tests to the next.
    let build = shlex::try_quote(concat!(env!("CARGO_TARGET_TMPDIR"), "/tokio")).unwrap();
    let report = project.hunt(&format!("--lib --runs 20 --only stall --target-dir {build}"), 1);
    for test in report.tests() {
        let name = test["name"].as_str().unwrap();
        assert_eq!(test["verdict"], if name.starts_with("flaky") { "flaky" } else { "passed" }, "{name}");
    }
    for runtime in ["one_thread", "many_threads"] {
        let cause = |name| &report.test(&format!("{runtime}::{name}"))["diagnosis"]["cause"];
        assert_eq!(cause("sleeps_in_place_of_an_await"), "timing");
        assert_eq!(cause("has_a_tight_timeout"), "timing");
        assert_eq!(cause("expects_tasks_to_finish_in_order"), "timing");
        assert_eq!(cause("expects_the_first_branch"), "randomness");
    }
    let late_pool = "many_threads::sleeps_in_place_of_an_await --with stall=thread:all:70ms --tries 100";
    project.deflake(&format!("replay {late_pool} --lib --target-dir {build}")).exits(1);
}
