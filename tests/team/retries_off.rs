//! Follows the third walk of docs/start.md. The commands are taken from the page itself.

use super::*;

fn documented(containing: &str) -> &'static str {
    let blocks = include_str!("../../docs/start.md").split("```sh\n").skip(1);
    blocks.map(|block| block.split("```").next().unwrap()).find(|block| block.contains(containing)).unwrap()
}

#[test]
#[ignore = "slow"]
fn a_project_goes_from_retries_to_a_gate_that_is_red_only_for_bugs() {
    if !has_tool("cargo", &["nextest", "--version"]) {
        return;
    }
    let repo = Repo::of(Project::copy_of("tests/fixtures/retried"));
    let follow = |step: &str| repo.shell(&format!("set -e\n{}", documented(step)));
    let edit = |file: &str, old: &str, new: &str| {
        repo.write(file, &repo.read(file).replace(old, new));
        repo.commit();
    };
    for _ in 0..6 {
        follow("history import").exits(0);
    }
    follow("--from-history").exits(0).says("takes_a_tenth_off").says("sends_a_receipt").never_says("adds_up");
    edit(".config/nextest.toml", "retries = 2", "retries = 0");
    let (own, judging) = ("deflake gate\n", "gate --junit");
    for (gate, runs) in [(own, 50), (judging, 6)] {
        let excused = (0..runs).filter(|_| follow(gate).exits(0).stdout.contains("failed in quarantine")).count();
        assert!(excused >= runs / 3, "{excused} of {runs}");
    }
    edit("src/lib.rs", ".sum()", ".product()");
    for gate in [own, judging] {
        follow(gate).exits(1).says("FAILED  shop::lib::tests::adds_up");
    }
    edit("src/lib.rs", ".product()", ".sum()");
    edit("src/lib.rs", "* 9 /", "* 8 /");
    follow(own).exits(1).says("REGRESSION  shop::lib::tests::takes_a_tenth_off");
}
