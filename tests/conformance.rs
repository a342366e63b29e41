//! What every runner must do: the same small flake of each cause, and its correct twin, in each language.

use std::net::{TcpListener, TcpStream};

use crate::support::Project;
use crate::{js, suites};

const RUNNERS: [&str; 6] = ["cargo", "pytest", "go", "vitest", "jest", "bun"];
const ONE_AT_A_TIME: &[(&str, &str)] = &[("pytest", "tests never overlap"), ("bun", "files never overlap")];

struct Case {
    /// Its tests are called `flaky NAME` and `steady NAME`, in the language's spelling. A culprit is `other NAME`.
    name: &'static str,
    words: &'static str,
    cause: &'static str,
    /// The runners that have no such flake, and why.
    lacking: &'static [(&'static str, &'static str)],
}

const fn case(name: &'static str, words: &'static str, cause: &'static str) -> Case {
    Case { name, words, cause, lacking: &[] }
}

const CASES: &[Case] = &[
    case("polluted", "Another test changes a global", "polluted"),
    case("needssetup", "Another test does its set-up", "needs-setup"),
    case("leftover", "It leaves a file behind", "leftover"),
    Case { lacking: ONE_AT_A_TIME, ..case("contention", "Two tests write one file", "contention") },
    Case { lacking: ONE_AT_A_TIME, ..case("port", "Two tests listen on one port", "port") },
    case("race", "Two threads or tasks race", "race"),
    case("sleep", "A sleep waits for a thread or a write", "timing"),
    Case {
        lacking: &[("cargo", "std has no event loop")],
        ..case("callback", "A sleep waits for a handler or a timer", "timing")
    },
    case("bound", "A tight bound on elapsed time", "timing"),
    case("clock", "Midnight passes between two readings", "clock"),
    case("randomness", "A random value or a hash order", "randomness"),
    case("timezone", "The local zone", "timezone"),
    case("dirorder", "The order of a folder's files", "dir-order"),
    case("environment", "The number of CPUs", "environment"),
];

impl Case {
    fn why_not(&self, runner: &str) -> Option<&str> {
        self.lacking.iter().find(|(lacking, _)| *lacking == runner).map(|(_, why)| *why)
    }
}

fn is_called(id: &serde_json::Value, role: &str, case: &Case) -> bool {
    let letters = id.as_str().unwrap().to_lowercase().replace([' ', '_'], "");
    letters.ends_with(&format!("{role}{}", case.name))
}

fn fixture(folder: &str) -> Project {
    Project::copy_of(&format!("tests/fixtures/conformance/{folder}"))
}

fn conforms(runner: &str, project: Option<Project>) {
    let Some(project) = project else { return };
    let _reserved = give_free_port(&project);
    let run = |command: &str| suites::run(&project, &format!("export TZ=UTC; {command}"));
    run("deflake --seed 1 --runs 8 --without race-detector,load --out out").exits(1);
    let (report, mut wrong) = (project.report(), Vec::new());
    let cases = || CASES.iter().filter(|case| case.why_not(runner).is_none());
    for case in cases() {
        let test = |role| report.tests().iter().find(|test| is_called(&test["id"], role, case));
        let (flaky, steady) = (test("flaky").expect(case.name), test("steady").expect(case.name));
        let diagnosis = &flaky["diagnosis"];
        let culprits = Vec::from_iter(test("other").map(|other| other["id"].clone()));
        let is_right = diagnosis["cause"] == case.cause
            && diagnosis["proof"].is_object()
            && diagnosis["culprits"].as_array() == Some(&culprits)
            && run(flaky["replay"].as_str().unwrap()).code == Some(1);
        wrong.extend((!is_right).then(|| format!("{flaky:#}")));
        wrong.extend((steady["verdict"] != "passed").then(|| format!("{steady:#}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(report.named("flaky").len(), cases().count(), "{:#?}", report.named("flaky"));
}

/// The open connection keeps the system from giving the port to anyone else, and lets the suite listen on it.
fn give_free_port(project: &Project) -> [TcpStream; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for file in ["src/lib.rs", "cases_test.go", "cases.test.js", "others.test.js"] {
        if project.root.join(file).exists() {
            project.write(file, &project.read(file).replace("8123", &address.port().to_string()));
        }
    }
    [TcpStream::connect(address).unwrap(), listener.accept().unwrap().0]
}

#[test]
#[ignore = "slow"]
fn of_cargo() {
    conforms("cargo", Some(fixture("cargo")));
}

#[test]
#[ignore = "it takes a minute or two; .ci/versions runs it"]
fn of_pytest() {
    conforms("pytest", suites::has_pytest().then(|| fixture("pytest")));
}

#[test]
#[ignore = "it takes a minute or two; .ci/versions runs it"]
fn of_go() {
    conforms("go", suites::has_go().then(|| fixture("go")));
}

#[test]
#[ignore = "it takes a minute or two; .ci/versions runs it"]
fn of_vitest() {
    conforms("vitest", js::install(fixture("js"), "vitest run --globals"));
}

#[test]
#[ignore = "it takes a minute or two; .ci/versions runs it"]
fn of_jest() {
    conforms("jest", js::install(fixture("js"), "jest"));
}

#[test]
#[ignore = "slow"]
fn of_bun() {
    conforms("bun", js::install(fixture("js"), "bun test"));
}

/// `UPDATE_DOCS=1` writes it.
#[test]
fn the_table_in_the_manual_is_that_of_these_cases() {
    let mut table = format!("| flake | cause | {} |\n|---|---|{}\n", RUNNERS.join(" | "), "---|".repeat(RUNNERS.len()));
    for case in CASES {
        let cells = RUNNERS.map(|runner| case.why_not(runner).unwrap_or("yes"));
        table += &format!("| {} | {} | {} |\n", case.words, case.cause, cells.join(" | "));
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/suites.md");
    let page = std::fs::read_to_string(path).unwrap();
    let start = page.find("| flake |").unwrap();
    let written = &page[start..=start + page[start..].find("\n\n").unwrap()];
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, page.replace(written, &table)).unwrap();
    }
    assert_eq!(written, table);
}
