use super::*;

const OLD: &str = "#[test]\nfn old_and_broken() {\n    panic!();\n}\n\n#[test]\nfn edited() {\n    assert!(true);\n}\n";

#[test]
fn a_sound_test_runs_in_ten_processes_and_its_record_lists_ten_seeds() {
    let repo = Repo::of(Project::rust(OLD));
    let admit = repo.deflake("admit edited --lib --seed 5");
    admit.exits(0).says("| shop::lib::edited | admitted | failed 0/10 |").never_says("old_and");
    let seeds = admit.stdout.split("new process: ").nth(1).unwrap().split('.').next().unwrap();
    assert_eq!(seeds.split(", ").collect::<std::collections::HashSet<_>>().len(), 10);
    repo.deflake("admit edited --lib --seed 5").exits(0).says(seeds);
    repo.deflake("admit src/lib.rs --lib").exits(1).says("1 of 2 tests admitted");
    repo.deflake("history old_and_broken").exits(0).says("BROKEN");
    repo.deflake("admit edit --lib").exits(4).says("did you mean shop::lib::edited?");
    assert!(!repo.path("target/deflake/report.json").exists());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the probe")]
fn the_lint_and_the_aimed_trials_each_refuse_what_ten_runs_pass() {
    let repo = Repo::of(Project::rust(
        "#[test]\nfn sleeps() {\n    std::thread::sleep(std::time::Duration::from_millis(5));\n    assert_eq!(1 + 1, 2);\n}\n
#[test]\nfn zoned() {
    let _ = std::env::var(\"TZ\").map(|zone| assert!(zone.contains(\"UTC\")));
}\n\n#[test]\nfn sound() {}\n",
    ));
    let admit = Ran::of(repo.deflake_command("admit src/lib.rs --lib --seed 1 --deny-warnings").env_remove("TZ"));
    admit.exits(1).says("| shop::lib::sleeps | REFUSED | failed 0/10").says("src/lib.rs:3: fixed-sleep");
    admit
        .says("| shop::lib::zoned | REFUSED | failed 0/10")
        .says("flaky in the hunt: timezone")
        .says("cargo deflake replay");
    admit.says("| shop::lib::sound | admitted").says("cargo deflake fix --out");
    Ran::of(repo.deflake_command("admit zoned --lib --without zone --budget 5m").env_remove("TZ")).exits(0);
}

#[test]
fn since_picks_the_new_and_changed_tests_and_the_gate_then_accepts_them() {
    let repo = Repo::of(Project::rust(OLD));
    repo.deflake("admit --baseline --tests").exits(0).says("added 2 tests");
    repo.commit();
    repo.git(&["checkout", "-qb", "topic"]);
    repo.deflake("admit --tests").exits(0).says("no test to admit since main");
    repo.write("src/lib.rs", &format!("pub fn helper() {{}}\n\n{}", OLD.replace("    assert!(true);\n", "")));
    repo.commit();
    repo.write("tests/fresh.rs", "#[test]\nfn untracked() {}\n");
    repo.deflake("gate --tests --skip old_and --require-admission")
        .exits(1)
        .says("NOT ADMITTED  shop::test/fresh::untracked");
    let admit = repo.deflake("admit --tests --since main");
    admit.exits(0).says("2 of 2 tests admitted").says("lib::edited").says("fresh::untracked").says("added 1 test");
    repo.deflake("gate --tests --skip old_and --require-admission").exits(0);
    repo.deflake("admit --since nowhere").exits(2).says("cannot compare");
}

#[test]
#[cfg(unix)]
fn an_interrupted_admission_shows_what_it_found_and_admits_nothing() {
    let repo = Repo::of(Project::rust(
        "#[test]\nfn fails() { panic!(); }\n#[test]\nfn sound() {}\n#[test]\nfn waits() {
    std::fs::write(\"../started\", \"\").unwrap();
    loop { std::thread::park_timeout(std::time::Duration::from_secs(3600)); }
}\n",
    ));
    let mut admit = repo.deflake_command("admit src/lib.rs --lib");
    let mut admit = admit.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    while !repo.path("../started").exists() {
        assert!(admit.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    repo.shell(&format!("kill -INT {}", admit.id())).exits(0);
    let ended = admit.wait_with_output().unwrap();
    let record = String::from_utf8_lossy(&ended.stdout);
    assert_eq!(ended.status.code(), Some(130));
    assert!(record.contains("fails | REFUSED") && record.contains("sound | not judged"), "{record}");
}

#[test]
fn a_new_test_in_a_member_that_cargo_leaves_out_by_default_is_still_examined() {
    let repo = Repo::of(Project::rust(""));
    repo.write("Cargo.toml", &format!("{}members = ['till']\n", repo.read("Cargo.toml")));
    repo.write("till/Cargo.toml", "[package]\nname = 'till'\nedition = '2021'\n");
    repo.write("till/src/lib.rs", "");
    repo.commit();
    repo.write("till/src/lib.rs", "#[test]\nfn fresh() {\n    panic!();\n}\n");
    repo.deflake("admit --since HEAD --lib").exits(1).says("| till::lib::fresh | REFUSED");
}

#[test]
#[ignore = "slow"]
fn only_the_suites_and_go_packages_with_a_changed_test_are_built() {
    if !has_tool("go", &["version"]) {
        return;
    }
    let repo = Repo::of(Project::rust("does not compile"));
    let test = |body: &str| format!("package a\n\nimport \"testing\"\n\nfunc TestA(t *testing.T) {{ {body} }}\n");
    repo.write("go.mod", "module shop\n\ngo 1.24\n");
    repo.write("other/a_test.go", &test("missing()"));
    repo.commit();
    repo.write("fresh/a_test.go", &test("t.Fail()"));
    repo.deflake("admit --since HEAD").exits(1).says("0 of 1 test admitted");
    // A change in a member that cargo leaves out by default does not make it a run of cargo's alone.
    repo.write("src/lib.rs", "");
    repo.write("Cargo.toml", &format!("{}members = ['till']\n", repo.read("Cargo.toml")));
    repo.write("till/Cargo.toml", "[package]\nname = 'till'\nedition = '2021'\n");
    repo.write("till/src/lib.rs", "");
    repo.deflake("admit --since HEAD --no-explain").exits(1).says("0 of 1 test admitted");
}

#[test]
fn a_test_that_the_default_filter_leaves_out_comes_with_the_flag_that_includes_it() {
    let repo = Repo::of(Project::rust(OLD));
    repo.write(".config/nextest.toml", "[profile.default]\ndefault-filter = 'not test(edited)'\n");
    repo.commit();
    repo.deflake("admit edited --lib").exits(4).says("--ignore-default-filter includes");
    repo.write("src/lib.rs", &OLD.replace("true", "1 > 0"));
    repo.deflake("admit --since HEAD --lib").exits(0).says("no test to admit").says("--ignore-default-filter");
}

#[test]
#[ignore = "slow"]
fn the_hook_stops_the_push_of_a_failing_new_test() {
    if !has_tool("pre-commit", &["--version"]) {
        return;
    }
    let hooks = Repo::new();
    let manifest = include_str!("../../.pre-commit-hooks.yaml");
    hooks.write(".pre-commit-hooks.yaml", &manifest.replace("language: rust", "language: system"));
    let (repo, revision) = (Repo::of(Project::rust(OLD)), hooks.commit());
    let config =
        format!("repos:\n- repo: {}\n  rev: {revision}\n  hooks: [{{ id: deflake-admit }}]\n", hooks.root.display());
    repo.write(".pre-commit-config.yaml", &config);
    repo.commit();
    let shell = |script: &str| repo.shell(&format!("export PRE_COMMIT_HOME=\"$PWD/../cache\"; {script}"));
    shell("git clone -q --bare . ../remote && git remote add origin ../remote && pre-commit install -t pre-push")
        .exits(0);
    for (body, exit, result) in [("panic!();", 1, "REFUSED"), ("", 0, "admitted")] {
        repo.write("src/lib.rs", &format!("{OLD}\n#[test]\nfn new() {{ {body} }}\n"));
        repo.commit();
        shell("git push origin main").exits(exit).says(&format!("| shop::lib::new | {result}")).never_says("old_and");
    }
}
