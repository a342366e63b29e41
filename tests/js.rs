//! Vitest, Jest and bun, against the real frameworks.

use std::path::PathBuf;

use crate::support::{Project, has_tool};

const FRAMEWORKS: [(&str, &str); 3] = [("bun", "bun test"), ("jest", "jest"), ("vitest", "vitest run --globals")];

/// The `node_modules` whose commands are on PATH.
fn modules() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let has_all =
        |folder: &PathBuf| folder.ends_with(".bin") && FRAMEWORKS.iter().all(|(name, _)| folder.join(name).exists());
    let found = std::env::split_paths(&path).find(has_all);
    let bun = found.as_ref().map_or("node_modules/.bin/bun".into(), |folder| folder.join("bun"));
    has_tool(bun.to_str()?, &["--version"]).then_some(found?.parent()?.to_owned())
}

pub fn install(project: Project, script: &str) -> Option<Project> {
    std::os::unix::fs::symlink(modules()?, project.root.join("node_modules")).unwrap();
    project.write("package.json", &format!(r#"{{ "scripts": {{ "test": "{script}" }} }}"#));
    Some(project)
}

fn fixture(script: &str) -> Option<Project> {
    install(Project::copy_of("tests/fixtures/js"), script)
}

#[test]
#[ignore = "slow"]
fn bun_finds_every_cause_and_blames_no_correct_test() {
    let Some(project) = fixture("bun test") else { return };
    let report = project.hunt("--runs 8 --no-explain --skip 'named by'", 1);
    let innocent = ["polluter", "rival", "contention: a file"];
    for test in report.tests().iter().filter(|test| test["verdict"] != "skipped") {
        let name = test["name"].as_str().unwrap();
        let is_flaky = name.starts_with("test/flaky") && !innocent.iter().any(|title| name.ends_with(title));
        assert_eq!(test["verdict"], if is_flaky { "flaky" } else { "passed" }, "{test:#}");
    }
    project.shell(report.replay("randomness: rare")).exits(1).says("test/flaky.test.js:");
}

#[test]
fn a_diagnosis_names_the_culprit_and_the_line() {
    let Some(project) = fixture("bun test") else { return };
    let report = project.hunt("--runs 3 pollute timezone", 1);
    let (polluted, zone) = (&report.test("polluted")["diagnosis"], &report.test("timezone")["diagnosis"]);
    assert_eq!(polluted["culprits"][0], "bun::test/flaky.test.js > state > inner > polluter");
    assert_eq!((&polluted["cause"], &zone["cause"]), (&"polluted".into(), &"timezone".into()));
    let line = project.read("test/flaky.test.js").lines().position(|line| line.contains("test('timezone'")).unwrap();
    assert_eq!(zone["places"][0]["line"], line + 1);
}

#[test]
#[ignore = "slow"]
fn the_variable_that_a_polluter_changed_is_named_where_it_is_declared() {
    let shop = "const rates = { tax: 20 };\nexports.tax = () => rates.tax;\nexports.cut = () => void (rates.tax = 7);";
    let tests = "const shop = require('./shop.cjs');
        test('victim', () => expect(shop.tax()).toBe(20));
        test('culprit', () => shop.cut());";
    let Some(project) = install(Project::empty(), "jest") else { return };
    project.write("shop.cjs", shop);
    project.write("a.test.js", tests);
    let report = project.hunt("--runs 3 --plain --without leftover", 1);
    let place = &report.test("victim")["diagnosis"]["places"][0];
    assert_eq!((&place["file"], &place["line"]), (&"shop.cjs".into(), &1.into()));
    assert_eq!(place["what"], "leaves rates.tax changed from 20 to 7");
}

#[test]
#[ignore = "slow"]
fn each_framework_runs_the_order_asked_for_and_copes_with_awkward_names() {
    for (name, script) in FRAMEWORKS {
        let Some(project) = fixture(script) else { return };
        let report = project.hunt("--runs 3 --plain --no-explain --without leftover correct.test pollute", 1);
        assert_eq!(report.named("flaky"), ["test/flaky.test.js > state > polluted"], "{name}");
        assert_eq!(report.named("skipped"), ["test/correct.test.js > skipped"], "{name}");
        assert_eq!(report.named("passed").len(), 14, "{name}");
        assert_eq!(
            report.test("[1] > same name #2")["id"],
            format!("{name}::test/correct.test.js > row é [1] > same name #2")
        );
        assert!(!report.0.to_string().contains("order asked for"), "{name}");
    }
}

#[test]
#[ignore = "slow"]
fn conditions_reach_the_workers_of_jest_and_vitest() {
    for (name, script) in &FRAMEWORKS[1..] {
        let Some(project) = fixture(script) else { return };
        let replay = |title: &str, flags: &str| {
            project.deflake(&format!("replay '{name}::test/flaky.test.js > {title}' {flags}"))
        };
        replay("clock", "--with clock=2096-02-29T12:00:00Z").exits(1).says("02-29");
        replay("timing: timers", "--with stall=wait:0:150ms").exits(1);
        let pair = "--before 'test/correct.test.js > neighbour' --threads 2 --with 'pair=1:30s:path:$TMP/shared'";
        replay("contention: a file", pair).exits(1).says("theirs");
    }
}

#[test]
#[ignore = "slow"]
fn retries_are_off_and_a_failed_hook_or_a_crash_is_laid_on_its_tests() {
    let tests = "let tries = 0;
        const second = () => expect(++tries).toBe(2);
        if (typeof Bun === 'undefined' && typeof jest !== 'undefined') { jest.retryTimes(2); test('retried', second); }
        else test('retried', { retry: 2 }, second);
        describe('block', () => { beforeAll(() => { throw new Error('no set-up'); }); test('unreached', () => {}); });
        test('dies', () => void process.kill(process.pid, 'SIGKILL'));
        test('survivor', () => {});";
    for (name, script) in FRAMEWORKS {
        let Some(project) = install(Project::empty(), script) else { return };
        project.write("a.test.js", tests);
        project.deflake("replay retried --seed 1").exits(1);
        project.deflake("replay unreached --seed 1").exits(1).says("no set-up");
        project
            .deflake(&format!("replay '{name}::a.test.js > dies' --after unreached"))
            .exits(1)
            .says("in the middle of the test");
    }
}

#[test]
#[ignore = "slow"]
fn a_file_that_does_not_load_is_named_with_its_error() {
    for (_, script) in FRAMEWORKS {
        let Some(project) = install(Project::empty(), script) else { return };
        project.write("bad.test.js", "require('left-out');");
        project.deflake("--runs 1").exits(4).says("bad.test.js does not load").says("left-out");
        project.write("good.test.js", "test('loads', () => {});");
        project.deflake("--runs 1 --plain --out out").exits(4).says("left-out");
        assert_eq!(project.report().test("loads")["verdict"], "passed");
        project.deflake("--runs 1 bad").exits(4).says("bad.test.js does not load");
    }
}

#[test]
#[ignore = "slow"]
fn a_file_that_ends_its_process_as_it_loads_is_never_left_out_in_silence() {
    for (_, script) in FRAMEWORKS {
        let Some(project) = install(Project::empty(), script) else { return };
        // Jest starts with the longest file.
        project.write("a.test.js", &format!("test('loads', () => {{}}); // {}", "-".repeat(100)));
        project.write("z.test.js", "process.kill(process.pid, 'SIGKILL'); test('lost', () => {});");
        project.deflake("--runs 1 --plain").exits(4);
        project.deflake("gate").exits(4);
    }
}

#[test]
fn a_second_run_in_the_test_script_is_named_and_keeps_the_gate_from_passing() {
    let Some(project) = install(Project::empty(), "bun test unit && bun test whole") else { return };
    ["unit", "whole"].iter().for_each(|name| project.write(&format!("{name}.test.js"), "test('passes', () => {});"));
    project.deflake("--runs 1 --plain").exits(0).says("also runs `bun test whole`");
    project.deflake("gate").exits(5).says("also runs");
}

#[test]
#[ignore = "slow"]
fn jest_runs_no_each_hook_for_a_concurrent_test_in_a_serial_trial_either() {
    let Some(project) = install(Project::empty(), "jest") else { return };
    let tests = "let calls = 0; beforeEach(() => void calls++);
        test.concurrent('unhooked', async () => expect(calls).toBe(0));";
    project.write("a.test.js", tests);
    project.deflake("replay unhooked --threads 1").exits(0);
}

#[test]
#[ignore = "slow"]
fn jest_with_one_worker_or_a_presets_global_set_up_is_hunted_that_way() {
    let Some(project) = install(Project::empty(), "jest") else { return };
    project.write("jest.config.js", "module.exports = { maxWorkers: 1, preset: './shared/jest-preset.js' };");
    project.write("shared/jest-preset.js", "module.exports = { globalSetup: './shared/set-up.js' };");
    project.write("shared/set-up.js", "module.exports = () => {};");
    let log = project.root.join("../starts");
    let test = format!("test('notes', () => require('node:fs').appendFileSync({log:?}, `${{process.pid}}\\n`));");
    project.write("../starts", "");
    ["a.test.js", "b.test.js"].iter().for_each(|file| project.write(file, &test));
    let report = project.hunt("--runs 4 --jobs 1 --only order,parallel --no-explain", 0);
    let parallel = report.0["conditions"].as_array().unwrap().iter().find(|it| it["name"] == "parallel").unwrap();
    assert_eq!(parallel["trials"], 0);
    let starts = project.read("../starts");
    assert!(starts.lines().collect::<std::collections::HashSet<_>>().len() * 2 >= starts.lines().count(), "{starts}");
}

#[test]
fn a_missing_or_old_framework_is_named() {
    if !has_tool("node", &["--version"]) {
        return;
    }
    let project = Project::empty();
    project.write("package.json", "\u{feff}{ \"devDependencies\": { \"jest\": \"26\" } }\r\n");
    project.write("pnpm-lock.yaml", "");
    project.deflake("").exits(4).says("jest is not installed").says("pnpm install");
    project.write("node_modules/jest/package.json", r#"{ "version": "26.6.3" }"#);
    project.deflake("").exits(4).says("jest 26.6.3 is too old");
    project.write("package.json", r#"{ "scripts": { "test": "wrapper" }, "devDependencies": { "@vitest/ui": "3" } }"#);
    project.deflake("").exits(4).says("vitest is not installed");
}

#[test]
#[ignore = "slow"]
fn what_a_trial_leaves_in_a_warm_worker_is_no_finding() {
    let hunt = |script: &str, files: &[(&str, &str)]| {
        let project = install(Project::empty(), script)?;
        files.iter().for_each(|(path, text)| project.write(path, text));
        let report = project.hunt("--runs 6 --plain", 0);
        assert!(
            report.tests().iter().all(|test| test["verdict"] == "passed" && test["failures"] == 0),
            "{:#?}",
            report.tests()
        );
        Some(report.0["notes"].to_string())
    };
    let limit = "const { globalAgent } = require('node:http');
        test('limit', () => { expect(globalAgent.maxSockets).toBe(Infinity); globalAgent.maxSockets = 1; });";
    let Some(notes) = hunt("jest", &[("a.test.js", limit)]) else { return };
    assert!(notes.contains("limit failed in a reused worker"), "{notes}");
    let config = "import { mkdtempSync } from 'node:fs'; import { tmpdir } from 'node:os';
        export default { test: { env: { DATA: mkdtempSync(`${tmpdir()}/data`) } } };";
    let makes = "import { mkdirSync } from 'node:fs'; test('makes', () => void mkdirSync(`${process.env.DATA}/a`));";
    hunt("vitest run --globals", &[("vitest.config.mjs", config), ("a.test.js", makes)]);
}

#[test]
#[ignore = "slow"]
fn plain_rounds_share_a_start_and_jests_files_keep_their_own_worker_ids() {
    for (script, main) in [("jest", "process.pid"), ("vitest run --globals", "process.ppid")] {
        let Some(project) = install(Project::empty(), script) else { return };
        let log = project.root.join("../starts");
        let test = format!(
            "test('notes', () => require('node:fs').appendFileSync({log:?}, `${{{main}}} ${{process.env.JEST_WORKER_ID}}\\n`));"
        );
        project.write("../starts", "");
        ["a.test.js", "b.test.js"].iter().for_each(|file| project.write(file, &test));
        project.hunt("--runs 8 --jobs 1 --only order,parallel --no-explain", 0);
        let starts = project.read("../starts");
        let distinct: std::collections::HashSet<&str> = starts.lines().collect();
        assert!(distinct.len() * 2 < starts.lines().count(), "{starts}");
        assert_eq!(starts.contains(" 2\n"), script == "jest", "{starts}");
    }
}

#[test]
#[ignore = "slow"]
fn each_member_of_a_workspace_runs_with_its_own_settings() {
    let Some(project) = install(Project::empty(), "") else { return };
    let top =
        r#"{ "workspaces": ["libs/*/*"], "scripts": { "test": "npm test -ws" }, "devDependencies": { "jest": "*" } }"#;
    project.write("package.json", top);
    project.write("libs/@shop/till/package.json", r#"{ "scripts": { "test": "jest" } }"#);
    project.write("libs/@shop/till/jest.config.js", "module.exports = { globals: { TAX: 20 } };");
    project.write("libs/@shop/till/tax.test.js", "test('tax', () => expect(TAX).toBe(20));");
    let report = project.hunt("--runs 1 --plain", 0);
    assert_eq!(report.test("jest/libs/@shop/till::tax.test.js > tax")["file"], "libs/@shop/till/tax.test.js");
    project.deflake("replay 'jest/libs/@shop/till::tax.test.js > tax'").exits(0);
    project.deflake("replay 'jest::libs/@shop/till/tax.test.js > tax'").exits(1).says("TAX is not defined");
    // With no script, the team runs Jest at the top.
    project.write("package.json", &top.replace(r#""test""#, r#""other""#));
    project.deflake("gate").exits(1).says("TAX is not defined");
}

#[test]
fn late_background_work_lets_one_concurrent_test_pass_another() {
    let tests = "const read = () => require('node:fs/promises').readFile(__filename);
        let owner;
        test.concurrent('victim', async () => { owner = 1; await read(); expect(owner).toBe(1); });
        test.concurrent('rival', async () => {
          // A busy machine delays this read too, and one pause ends only one of the sleeps.
          await read();
          for (let step = 0; step < 4; step++) await new Promise((done) => setTimeout(done, 2));
          owner = 2;
        });";
    let Some(project) = install(Project::empty(), "bun test") else { return };
    project.write("a.test.js", tests);
    let report = project.hunt("--runs 2 --only preempt,parallel", 1);
    assert_eq!(report.named("flaky"), ["a.test.js > victim"]);
    project.shell(report.replay("victim")).exits(1);
}

#[test]
#[ignore = "slow"]
fn a_sleep_that_only_a_long_stall_outlasts_gives_a_margin() {
    let tests = "const later = (work) => require('node:fs/promises').readFile(__filename).then(work);
        const sleep = () => new Promise((done) => setTimeout(done, 600));
        test('fragile', async () => { let n = 0; later(() => n++); await sleep(); expect(n).toBe(1); });
        test('sound', async () => { let n = 0; await Promise.all([later(() => n++), sleep()]); expect(n).toBe(1); });";
    let Some(project) = install(Project::empty(), "bun test") else { return };
    project.write("a.test.js", tests);
    let report = project.hunt("--runs 1 --only stall", 0);
    assert!((300..=1000).contains(&report.test("fragile")["margin_ms"].as_u64().unwrap()));
    assert!(report.test("sound")["margin_ms"].is_null());
}

#[test]
#[ignore = "slow"]
fn aimed_trials_skip_idle_waits_and_blame_no_test_that_needs_them() {
    // `process.uptime` is a clock that does not leap.
    let tests = "const sleep = (length) => new Promise((resolve) => setTimeout(resolve, length));
        test('sleeps', async () => {
          const [date, timer, real, fired] = [Date.now(), performance.now(), process.uptime(), []];
          new Date().getHours();
          clearTimeout(setTimeout(() => fired.push('never'), 400));
          setTimeout((word) => fired.push(word), 500, 'early');
          await sleep(1000);
          expect(fired).toEqual(['early']);
          expect(Math.min(Date.now() - date, performance.now() - timer)).toBeGreaterThan(900);
          if (process.uptime() - real < 0.9) require('node:fs').writeFileSync(process.env.SKIPPED, '');
        });
        test('needs real time', async () => {
          const [, real] = [new Date().getHours(), process.uptime()];
          await sleep(300);
          expect(process.uptime() - real).toBeGreaterThan(0.2);
        });
        test('is prompt', async () => {
          const start = process.uptime();
          await sleep(150);
          await sleep(150);
          expect(process.uptime() - start).toBeLessThan(0.44);
        });";
    let Some(project) = install(Project::empty(), "bun test") else { return };
    project.write("a.test.js", tests);
    let hunt = "SKIPPED=$PWD/../skipped cargo-deflake --seed 1 --runs 1 --only zone --out out";
    project.shell(&format!("{hunt} sleeps && test -e ../skipped")).exits(0);
    assert_eq!(project.report().test("sleeps")["failures"], 0);
    project.shell(&format!("{hunt} real")).exits(0);
    assert_eq!(project.report().test("needs real time")["failures"], 0);
    project.hunt("--runs 3 --only stall prompt", 1);
}
