//! `init`, and the workflows that it writes.

use super::fake_github::{Fault, refusal};
use super::{Checkout, installed};
use crate::support::DEFLAKE;

const GITHUB: &str = ".github/workflows/deflake.yml";

fn project(folder: &str) -> Checkout {
    let checkout = Checkout::new();
    checkout
        .write_crate(folder, "#[test]\nfn naps() {\n    std::thread::sleep(std::time::Duration::from_millis(5));\n    assert_eq!(1 + 1, 2);\n}\n");
    checkout
}

#[test]
fn a_project_is_set_up_and_no_file_is_overwritten() {
    let checkout = project(".");
    checkout.write(".pre-commit-config.yaml", "repos: []\n");
    checkout.deflake("init --schedule weekly --shards 3").exits(0).says("1 test passed").says("id: deflake-lint");
    assert_eq!(checkout.read(".pre-commit-config.yaml"), "repos: []\n");
    let workflow = checkout.read(GITHUB);
    assert!(workflow.contains("23 2 * * 1") && workflow.contains("[1, 2, 3]") && !workflow.contains("deflake fix"));
    assert!(!checkout.deflake("lint").exits(0).stdout.contains("src/lib.rs"), "the old sleep is in the baseline");

    checkout.commit();
    checkout.deflake("init --fix").exits(0).says("kept  .github/workflows/deflake.yml");
    assert_eq!(checkout.git(&["status", "--porcelain"]), "");
}

#[test]
fn nothing_is_written_if_the_suite_does_not_run() {
    let checkout = Checkout::new();
    checkout.write_crate(".", "fn broken( {");
    checkout.deflake("init").exits(4).says("unclosed delimiter").says("nothing was written");
    checkout.deflake("init -- '${{ secrets.KEY }}'").exits(2).says("cannot be written into a workflow");
    assert!(!checkout.path("deflake.toml").exists() && !checkout.path(".github").exists());
}

#[test]
fn settings_in_the_manifest_and_a_ci_file_that_exists_are_respected() {
    let checkout = project(".");
    checkout.write("Cargo.toml", &(checkout.read("Cargo.toml") + "[package.metadata.deflake]\nruns = 7\n"));
    checkout.write(".gitlab-ci.yml", "test:\n  script: cargo test\n");
    checkout.deflake("init").exits(0).says("wrote .gitlab/deflake.yml").says("Pipeline schedules");
    assert!(!checkout.path("deflake.toml").exists());
}

/// A copy of the program, with cargo's record of where it came from.
fn installed_from_git(checkout: &Checkout) -> std::path::PathBuf {
    let source = format!("cargo-deflake {} (git+https://me:secret@git.test/deflake#abc)", env!("CARGO_PKG_VERSION"));
    checkout.write("../tool/.crates2.json", &serde_json::json!({ "installs": { source: {} } }).to_string());
    checkout.write("../tool/bin/.keep", "");
    let program = checkout.path("../tool/bin/cargo-deflake");
    // A file that this process has written may still be open in another test's child, and so could not be run.
    checkout.run("cp".as_ref(), &[DEFLAKE.as_ref(), program.as_os_str()]).exits(0);
    program
}

#[test]
fn gitlabs_jobs_use_a_stage_that_the_project_has_and_an_unknown_origin_is_said() {
    let checkout = project(".");
    checkout.write(".gitlab-ci.yml", "stages: [.pre, check, ship]\n");
    checkout.deflake("init").exits(0).says("the workflow cannot install deflake yet").says("DEFLAKE_SCHEDULE");
    assert!(checkout.read(".gitlab/deflake.yml").contains("stage: \"check\""));
}

#[test]
#[ignore = "slow"]
fn every_workflow_passes_its_checker() {
    let [Some(actionlint), Some(schemas), Some(_)] = ["actionlint", "check-jsonschema", "shellcheck"].map(installed)
    else {
        return;
    };
    let systems = [
        ("github", GITHUB, "github-workflows"),
        ("forgejo", ".forgejo/workflows/deflake.yml", "github-workflows"),
        ("gitlab", ".gitlab-ci.yml", "gitlab-ci"),
        ("circleci", ".circleci/config.yml", "circle-ci"),
    ];
    for (folder, flags) in [(".", ""), ("the app", "--fix --schedule monthly -- --skip \"it's: #1\"")] {
        let mut checkout = project(folder);
        checkout.write(".forgejo/workflows/.keep", "");
        if !flags.is_empty() {
            checkout.write(".gitmodules", "");
            checkout.write("the app/deflake.toml", "[forge]\nurl = 'http://127.0.0.1/acme/shop'\nkind = 'gitea'\n");
        }
        for (ci, file, schema) in systems {
            checkout.start = folder;
            let program = if flags.is_empty() { DEFLAKE.into() } else { installed_from_git(&checkout) };
            checkout.run(&program, &shlex::split(&format!("init --ci {ci} {flags}")).unwrap()).exits(0);
            checkout.start = "";
            assert_eq!(checkout.read(file).contains("deflake fix"), !flags.is_empty(), "{file}");
            assert_eq!(checkout.read(file).contains("--git https://git.test/deflake --rev abc"), !flags.is_empty());
            checkout.run(&schemas, &["--builtin-schema", &format!("vendor.{schema}"), file]).exits(0);
        }
        checkout.run(&actionlint, &[GITHUB]).exits(0);
    }
}

/// The scripts of the workflow's steps that run deflake, in order.
fn scripts(workflow: &str) -> Vec<String> {
    let script = |step: &str| {
        let lines = step.split_once("run: ")?.1.trim_start_matches('|').lines();
        let own = lines.enumerate().take_while(|(at, line)| *at == 0 || line.starts_with("          "));
        Some(own.map(|(_, line)| format!("{}\n", line.trim())).collect::<String>())
    };
    workflow.split("\n      - ").filter_map(script).filter(|script| script.contains("cargo deflake")).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn the_steps_of_githubs_workflow_do_their_job() {
    let (github, mut checkout) = super::pulls::start("");
    checkout.write_crate(".", super::POLLUTED_SUITE);
    checkout.deflake("init --shards 2 --install true").exits(0);
    checkout.commit();
    checkout.git(&["push", "-q", "../forge.git", "main"]);
    let [hunt, merge, sync] = scripts(&checkout.read(GITHUB)).try_into().unwrap();
    let tools = std::path::Path::new(DEFLAKE).parent().unwrap().display();
    checkout.variables.push(("PATH", format!("{tools}:{}", std::env::var("PATH").unwrap())));
    let step = |script: &str| checkout.run("bash".as_ref(), &["-e", "-c", script]);
    let shard = |index| {
        format!("SHARD={index}/2 GITHUB_RUN_ID=9\n{hunt}mkdir -p deflake-shards; mv deflake-out deflake-shards/{index}")
    };

    step(&shard(1)).exits(0);
    step(&shard(2)).exits(0);
    step(&merge).exits(0);
    // The stand-in's repository is reached only through a rewritten address, and CircleCI's rewrite is undone.
    step(&format!("CIRCLECI=true {sync}")).exits(5).says("could not read Username");
    step(&sync).exits(0);
    assert_eq!(github.titles(), ["Flaky: totals", "Update the quarantine of flaky tests"]);
    github.state().faults.push(Fault::always(("GET", "/issues"), refusal(401, "Bad credentials")));
    step(&merge).exits(1).says("refused the token");
}
