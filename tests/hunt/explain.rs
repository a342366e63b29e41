use super::POLLUTED;
use crate::support::Project;

#[test]
fn a_ci_log_leads_to_the_cause() {
    let project = Project::rust(POLLUTED);
    project.write("deflake.toml", "[[known]]\npattern = \"the old flag problem\"\nsignature = \"flag is \\\\w+\"\n");
    project.commit();
    let lines = ["HEAD is now at 0000000 Older", "test polluter ... ok", "test a_victim ... \u{1b}[31mFAILED\u{1b}[0m"];
    project.write("ci.log", &lines.map(|line| format!("2026-03-04T05:06:07.1234567Z {line}\r\n")).concat());
    let ran = project.shell("cargo-deflake explain --log - --runs 1 --plain --lib --out out < ci.log");
    ran.exits(1).says("the log is from commit 0000000").says("the old flag problem");
    assert_eq!(project.report().test("a_victim")["diagnosis"]["polluter"], "shop::lib::polluter");
}

#[test]
fn a_failure_that_does_not_come_back_gets_only_a_guess() {
    let project = Project::rust("#[test] fn serves() {}");
    project.write("ci.log", "test serves ... FAILED\n---- serves stdout ----\nAddress already in use\n");
    project.deflake("explain --log ci.log --runs 2 --lib --out out").exits(5).says("a guess");
    let diagnosis = project.report().test("serves")["diagnosis"].clone();
    assert!(diagnosis["cause"] == "port" && diagnosis["proof"].is_null() && diagnosis["requires_human_review"] == true);
    project.write("ci.log", "test serves ... ok\n");
    project.deflake("explain --log ci.log").exits(2).says("shows no failed test");
}

#[test]
fn explaining_one_test_keeps_the_rest_of_the_report() {
    let project = Project::rust(POLLUTED);
    assert!(project.hunt("--runs 4 --plain --no-explain --lib", 1).test("a_victim")["diagnosis"].is_null());
    project.deflake("explain a_victim --runs 2 --plain --lib --out out").exits(1).says("after polluter");
    let report = project.report();
    assert_eq!((report.tests().len(), &report.test("a_victim")["diagnosis"]["cause"]), (8, &"polluted".into()));
}

fn panic_log(test: &str, place: &str, message: &str) -> String {
    format!(
        "test {test} ... FAILED\n---- {test} stdout ----\nthread '{test}' panicked at {place}:5:\n{message}\nfailures:\n"
    )
}

#[test]
fn a_log_chooses_the_build_and_the_failure_and_confirms_it() {
    let project = Project::rust("#[test] fn does_not_build() { nothing() }");
    project.write("Cargo.toml", &format!("{}[features]\nfull = []\n", project.read("Cargo.toml")));
    let test = r#"#![cfg(feature = "full")]
        #[test] fn picks() {
            let first = *std::collections::HashSet::from([0, 1, 2, 3, 4, 5, 6, 7]).iter().next().unwrap();
            assert!(first > 2, "too small");
            assert!(first < 7, "the last one");
        }
        #[test] fn hangs() { loop { std::thread::sleep(std::time::Duration::from_secs(1)) } }"#;
    project.write("tests/api.rs", test);
    let failure = panic_log("picks", "tests/api.rs:5", "the last one");
    project
        .write("ci.log", &format!("Run cargo test -F full\n{failure}error: test failed, to rerun pass `--test api`\n"));
    project
        .deflake("explain --log ci.log --skip hangs --seed 1 --out out")
        .exits(1)
        .says("it matches the failure in the log");
    let report = project.report();
    assert_eq!(report.test("picks")["failure"]["message"], "the last one");
    assert!(report.replay("picks").ends_with("--features=full --test=api"), "{}", report.replay("picks"));
    project.shell(report.replay("picks")).exits(1).says("the last one");
}

#[test]
#[ignore = "slow"]
fn only_the_logged_failure_is_worth_a_stall_beyond_the_limit() {
    let project = Project::rust(
        "#[test] fn answers() {
            let start = std::time::Instant::now();
            assert!(start.elapsed().as_millis() < 1500, \"too slow\");
        }",
    );
    let explain = "explain --log ci.log --runs 2 --lib --without preempt --out";
    project.write("ci.log", &panic_log("answers", "src/lib.rs:3", "too slow"));
    project.deflake(&format!("{explain} out")).exits(1).says("a longer stall than --max-stall");
    project.shell(project.report().replay("answers")).exits(1).says("too slow");
    project.deflake(&format!("{explain} other --max-stall 150ms")).exits(5).says("stall").says("a guess");
}

#[test]
fn a_failure_that_stays_away_comes_with_what_the_lint_finds() {
    let project = Project::rust(
        "#[test] fn serves() {\n if false { std::net::TcpListener::bind(\"127.0.0.1:8080\").unwrap(); } }",
    );
    project.write("ci.log", &panic_log("serves", "src/lib.rs:2", "no"));
    project
        .deflake("explain --log ci.log --runs 2 --lib --out out")
        .exits(5)
        .says("src/lib.rs:2 is flagged by the lint");
}
