use super::*;

fn with_quarantined_flake() -> Repo {
    let repo = Repo::new();
    for flake in ["Fp", "p", "p", "p", "p", "p", "p", "p", "p", "p"] {
        repo.import("HEAD", &[("flake", flake), ("a", "p"), ("b", "p")]);
    }
    repo.deflake("quarantine add flake").exits(0);
    repo.commit();
    repo
}

#[test]
fn only_quarantined_tests_may_fail_or_be_retried() {
    let repo = with_quarantined_flake();
    repo.gate(&[("flake", "F"), ("a", "p"), ("b", "p")]).exits(0).says("QUARANTINED  shop::lib::flake");
    repo.gate(&[("flake", "Fp"), ("a", "p"), ("b", "p")]).exits(0).says("1 failed in quarantine, 2 passed");
    repo.gate(&[("flake", "p"), ("a", "F"), ("b", "p")]).exits(1).says("FAILED  shop::lib::a").says("| a printed this");
    repo.gate(&[("flake", "p"), ("a", "p"), ("b", "Fp")]).exits(1).says("FLAKY  shop::lib::b");
    assert_eq!(repo.history()["runs"], 14);
}

#[test]
fn a_quarantined_test_that_keeps_failing_turns_the_gate_red() {
    let repo = with_quarantined_flake();
    let gates: Vec<_> = (0..10).map(|_| repo.gate(&[("flake", "F"), ("a", "p"), ("b", "p")])).collect();
    assert_eq!((gates[3].code, gates[9].code), (Some(0), Some(1)));
    assert!(gates[9].stdout.contains("REGRESSION  shop::lib::flake"), "{}", gates[9].stdout);
    repo.gate(&[("flake", "p"), ("a", "p"), ("b", "p")]).exits(0);
}

#[test]
fn missing_empty_cut_and_stale_results_fail() {
    let repo = with_quarantined_flake();
    repo.deflake("gate --junit nowhere.xml").exits(2).says("nowhere.xml");
    repo.gate(&[]).exits(4).says("no test ran");
    repo.gate(&[("flake", "F")]).exits(5).says("--no-fail-fast");
    repo.gate(&[("flake", "p"), ("a", "p"), ("b", "p")]).exits(0);
    let whole = repo.read("run.xml");
    repo.write("cut.xml", whole.trim_end().trim_end_matches("</testsuites>"));
    repo.deflake("gate --junit cut.xml").exits(2).says("cut off");
    repo.write("short.xml", &whole.replace("tests=\"3\"", "tests=\"9\""));
    repo.deflake("gate --junit short.xml").exits(5).says("announces 9 tests and holds 3");
    repo.deflake("gate --junit run.xml").exits(0);
    repo.commit();
    repo.deflake("gate --junit run.xml").exits(5).says("stale");
}

#[test]
fn a_test_that_is_mended_between_two_runs_is_not_flaky() {
    let repo = Repo::new();
    for (source, outcome, exit) in [("draft", "F", 1), ("mended", "p", 0)] {
        repo.write("src/new.rs", source);
        repo.gate(&[("new", outcome)]).exits(exit);
    }
    assert_eq!(repo.history()["tests"][0]["standing"], "recovered");
}

#[test]
fn tests_without_an_admission_record_are_refused_on_request() {
    let repo = Repo::new();
    repo.gate(&[("old", "p"), ("new", "p")]).exits(0);
    repo.deflake("gate --junit run.xml --require-admission").exits(2).says("admit --baseline");
    repo.write("deflake-admitted.toml", "format = 1\n[admitted]\n'shop::lib::old' = 'baseline'\n");
    let gate = repo.deflake("gate --junit run.xml --require-admission");
    gate.exits(1).says("NOT ADMITTED  shop::lib::new").never_says("shop::lib::old");
}

#[test]
fn a_tests_words_stay_text_and_secrets_stay_out_of_all_that_is_written() {
    let repo = Repo::new();
    let name = "x\n::add-mask::y ##[error]z <img src=a> | @team postgres://app:hunter2-x@db";
    repo.results("run.xml", &[(name, "Fp")]);
    let in_ci = |line: &str| {
        let mut command = repo.deflake_command(line);
        command.env("DATABASE_URL", "postgres://app:hunter2-x@db/app").env("GITHUB_ACTIONS", "true");
        let ran = Ran::of(command.env("GITHUB_STEP_SUMMARY", repo.path("summary.md")));
        ran.never_says("hunter2").never_says("##[");
        ran
    };
    let gate = in_ci("gate --junit run.xml");
    gate.exits(1);
    let commands: Vec<_> = gate.stdout.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    assert!(commands.len() == 1 && commands[0].starts_with("::error title=flaky%3A shop"), "{commands:?}");
    for line in ["history", "history --json", "quarantine add --from-history", "quarantine list", "report"] {
        in_ci(line).exits(0).never_says("\n::");
    }
    in_ci("gate --junit run.xml").exits(0);
    assert!(repo.read("summary.md").contains("\\<img src=a\\> \\| @\u{200b}team"), "{}", repo.read("summary.md"));
    for file in ["summary.md", "deflake-quarantine.toml", ".deflake/history.db", ".deflake/report.html"] {
        let written = String::from_utf8_lossy(&fs::read(repo.path(file)).unwrap()).into_owned();
        assert!(written.contains("postgres://app:") && !written.contains("hunter2"), "{file}");
    }
}

#[test]
fn what_fails_outside_the_test_cases_fails_the_gate() {
    let repo = Repo::new();
    repo.deflake("quarantine add A::flake --reason flaky --force").exits(0);
    let sound = "<testcase classname='A' name='sound'/>";
    let flake = "<testcase classname='A' name='flake'><failure/></testcase>";
    for (xml, flags, code) in [
        (format!("<testsuite failures='1'>{sound}{flake}</testsuite>"), "", 0),
        (format!("<testsuite failures='1' errors='1'>{sound}{flake}</testsuite>"), "", 1),
        (format!("<testsuite>{sound}{flake}<error message='no class'/></testsuite>"), "", 1),
        ("<testsuite><testcase classname='A' name='sound' status='failed'/></testsuite>".to_owned(), "", 1),
        (format!("<testsuite name='pytest'>{sound}<testcase time='0'/></testsuite>"), "", 5),
        (
            format!("<testsuites tests='3' skipped='1'><testsuite tests='3'>{sound}{flake}</testsuite></testsuites>"),
            "",
            0,
        ),
        (
            format!("<testsuites tests='4' skipped='1'><testsuite tests='4'>{sound}{flake}</testsuite></testsuites>"),
            "",
            5,
        ),
        (format!("<testsuite>{sound}{flake}</testsuite>"), "--exit-code 1", 0),
        (format!("<testsuite>{sound}{flake}</testsuite>"), "--exit-code 137", 1),
        (format!("<testsuite>{sound}</testsuite>"), "--exit-code 1", 1),
        (format!("<testsuite>{sound}</testsuite>"), "--run false", 5),
    ] {
        repo.write("run.xml", &xml);
        assert_eq!(repo.deflake(&format!("gate --junit run.xml {flags}")).code, Some(code), "{xml} {flags}");
    }
}

#[test]
fn a_part_of_what_the_same_commit_ran_before_is_refused_but_a_shard_is_not() {
    let repo = Repo::new();
    repo.gate(&[("a", "p"), ("b", "p")]).exits(0);
    repo.gate(&[("c", "p")]).exits(0);
    repo.gate(&[("a", "p")]).exits(5).says("also had 1 test (shop::lib::b)");
    repo.deflake("gate --junit run.xml --partial").exits(0);
    repo.commit();
    repo.gate(&[("a", "p")]).exits(0);
}

#[test]
#[cfg(unix)]
fn a_file_that_jest_cannot_load_fails_the_gate_beside_a_quarantined_failure() {
    let Some(project) = crate::js::install(Project::empty(), "jest") else { return };
    let repo = Repo::of(project);
    repo.write("a.test.js", "test('flake', () => expect(1).toBe(2)); test('sound', () => {});");
    repo.deflake("quarantine add flake --reason flaky --force").exits(0);
    let gate = || repo.deflake("gate --junit junit.xml --run 'jest --reporters=jest-junit'");
    gate().exits(0).says("QUARANTINED");
    repo.write("b.test.js", "require('./gone');");
    gate().exits(1).says("b.test.js");
}

#[test]
#[cfg(unix)]
fn a_command_that_succeeds_and_writes_nothing_does_not_pass_on_an_old_file() {
    let repo = Repo::new();
    repo.results("run.xml", &[("a", "p")]);
    repo.deflake("gate --junit run.xml --run true").exits(5).says("wrote no results");
}
