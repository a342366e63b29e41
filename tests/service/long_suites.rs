//! Hunting part of a long suite, on a budget, and in several sittings.

use crate::support::{Project, Report};

const PASSING: &str = "#[test] fn works() {}\n";

/// `api` depends on `store`, `store`'s tests on `mocks`, and `tool` on nothing.
fn workspace() -> Project {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nmembers = ['api', 'store', 'mocks', 'tool']\nresolver = '2'\n");
    project.write(".gitignore", "out\nCargo.lock\n");
    let uses = ["[dependencies]\nstore.path = '../store'", "[dev-dependencies]\nmocks.path = '../mocks'", "", ""];
    for (name, uses) in ["api", "store", "mocks", "tool"].into_iter().zip(uses) {
        project.write(&format!("{name}/Cargo.toml"), &format!("[package]\nname = '{name}'\nedition = '2021'\n{uses}"));
        project.write(&format!("{name}/src/lib.rs"), PASSING);
    }
    project.commit();
    project
}

fn ids(report: &Report) -> Vec<&str> {
    report.tests().iter().map(|test| test["id"].as_str().unwrap()).collect()
}

#[test]
fn since_hunts_the_packages_that_a_change_can_reach() {
    let project = workspace();
    let packages_after = |file: &str| {
        project.write(file, &format!("{PASSING}// changed"));
        project.commit();
        let report = project.hunt("--lib --runs 1 --plain --since HEAD~", 0);
        ids(&report).iter().map(|id| id.split("::").next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(packages_after("store/src/lib.rs"), "api store");
    assert_eq!(packages_after("mocks/src/lib.rs"), "mocks store");
    assert_eq!(packages_after("store/tests/néw one.txt"), "store");
    assert_eq!(packages_after("schema.sql"), "api mocks store tool");

    project.write("README.md", "words");
    project.deflake("--since HEAD").exits(0).says("nothing to hunt");
    project.write("tool/src/uncommitted.rs", "");
    assert_eq!(ids(&project.hunt("--lib --runs 1 --plain --since HEAD", 0)), ["tool::lib::works"]);
    project.deflake("--since absent").exits(2).says("no commit that HEAD shares with `absent`");
}

#[test]
fn from_hunts_what_failed_or_was_retried() {
    let project = Project::rust("#[test] fn failed() {} #[test] fn retried() {} #[test] fn passed() {}");
    let junit = |cases: &[(&str, &str)]| {
        let case =
            |(name, inside): &(&str, &str)| format!(r#"<testcase name="{name}" classname="shop">{inside}</testcase>"#);
        let cases: String = cases.iter().map(case).collect();
        let file = format!(r#"<testsuites name="nextest-run"><testsuite name="shop">{cases}</testsuite></testsuites>"#);
        project.write("ci.xml", &file);
    };
    junit(&[("failed", "<failure/>"), ("retried", "<flakyFailure/>"), ("passed", ""), ("gone", "<failure/>")]);
    project
        .deflake("--out out --runs 2 --plain --from ci.xml")
        .exits(0)
        .says("not among the tests here: shop::lib::gone");
    assert_eq!(project.report().named("passed"), ["failed", "retried"]);
    junit(&[("passed", "")]);
    project.deflake("--from ci.xml").exits(0).says("nothing to hunt");
    junit(&[("gone", "<failure/>")]);
    project.deflake("--from ci.xml").exits(4).says("no test that failed in the JUnit file is here");
    project.deflake("--from absent.xml").exits(2).says("cannot read absent.xml");
}

#[cfg(unix)]
#[test]
fn resume_keeps_finished_trials_and_refuses_other_code() {
    let project = Project::rust(PASSING);
    let hook = "echo >> ../count; [ $(wc -l < ../count) -ne 6 ] || { kill -INT $PPID; sleep 600; }";
    project.write("deflake.toml", &format!("before-run = '{hook}'"));
    project.deflake("--lib --out out --resume").exits(2).says("holds no hunt");
    assert_eq!(project.hunt("--lib --runs 9 --plain", 130).test("works")["runs"], 5);

    project.write("out/runs/trials.jsonl", &(project.read("out/runs/trials.jsonl") + r#"{"key":12,"ki"#));
    project.deflake("--lib --runs 9 --plain --out out --resume").exits(0).says("kept its 5 finished trials");
    assert_eq!(project.report().0["seed"], 1);
    assert_eq!(project.report().test("works")["runs"], 9);
    assert_eq!(project.read("../count").len(), 6 + 4);

    project.deflake("--lib --out out --resume --seed 2").exits(2).says("had --seed 1");
    project.write("src/lib.rs", "#[test] fn works() { assert!(true) }");
    project.deflake("--lib --out out --resume").exits(2).says("have changed since");
}

#[test]
fn resume_reads_the_first_releases_file() {
    let project = Project::rust(PASSING);
    project.hunt("--lib --runs 1 --plain", 0);
    let header: serde_json::Value =
        serde_json::from_str(project.read("out/runs/trials.jsonl").lines().next().unwrap()).unwrap();
    let trial = r#"{"key":42507921587,"kind":"order","is_plain":true,"was_quiet":true,"runs":[{"trial":{"unit":0,"tests":[0],"shuffled":false,"earlier":[],"threads":1,"seed":190840719720,"conditions":[]},"outcomes":[[0,"passed",4952,null]],"timeline":[0,1],"touches":[],"unattributed":null,"trouble":null,"micros":8382}]}"#;
    project.write("out/runs/resume.jsonl", &format!("{}\n{trial}\n{trial}\n", header["checkpoint"]));
    project.write("out/runs/trials.jsonl", r#"{"format":1,"seed":1,"runs":1,"selection":["--lib"]}"#);
    project.deflake("--lib --runs 5 --plain --out out --resume").exits(0).says("kept its 2 finished trials");
    assert_eq!(project.report().test("works")["runs"], 5);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn a_short_budget_goes_to_quick_suspects_and_the_report_says_what_each_got() {
    let project = Project::rust(
        "#[test] fn slow() { std::thread::sleep(std::time::Duration::from_secs(2)) }
         #[test] fn unordered() { assert_ne!((0..4).collect::<std::collections::HashSet<_>>().iter().next(), Some(&0)) }",
    );
    project
        .deflake("--lib --plain --seed 1 --out out --budget 12s --no-explain")
        .exits(1)
        .says("the budget is too short");
    let report = project.report();
    let runs = |name| report.test(name)["plain"]["runs"].as_u64().unwrap();
    assert_eq!(report.named("flaky"), ["unordered"]);
    assert!(runs("unordered") > runs("slow") && runs("slow") > 0);
    assert_eq!(report.0["stopped"], "budget");
}
