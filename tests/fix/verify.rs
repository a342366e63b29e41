use super::*;

const VERIFY: &str = "verify lines_start_at_one --out out --seed 1";

#[test]
#[ignore = "slow"]
fn only_a_cure_is_verified_even_once_it_is_committed() {
    let project = hunted_shop("");
    let judge = |library: &str| {
        project.write("src/lib.rs", library);
        let before = state(&project);
        let ran = project.deflake(VERIFY);
        assert_eq!(state(&project), before);
        ran
    };
    let cured = SHOP.replace(FAULT, CURE);
    judge(SHOP).exits(1).says("nothing has changed");
    judge(&format!("{SHOP}// A comment.\n")).exits(1).says("the recorded trial still fails: cargo deflake replay");
    judge(&SHOP.replace("    fn lines_start", "    #[ignore]\n    fn lines_start")).exits(1).says("skips a test");
    let hook = project.deflake(&format!("{VERIFY} --hook"));
    assert!(hook.exits(2).stderr.contains("REFUSED") && hook.stdout.is_empty(), "{hook:?}");
    judge(&cured.replace("fn lines_start_at_one", "fn renamed")).exits(1).says("there is no test called");
    judge(&SHOP.replace(FAULT, "nonsense")).exits(1).says("did not build").says("nonsense");
    judge(&SHOP.replace(FAULT, "(1..=lines.min(2))"))
        .exits(1)
        .says("another test got worse: shop::lib::tests::no_line_is_lost");
    project.write("src/lib.rs", &cured);
    project.commit();
    project.write("ci.log", "DEFLAKE_SEED=1 pytest --reruns 3\n");
    project
        .deflake(VERIFY)
        .exits(0)
        .says("VERIFIED")
        .says("not judged as part of the change: ci.log")
        .says("0/12 after")
        .says("the chance that a test which is still broken");
    project.deflake("history lines_start_at_one --out out").exits(0).says("a fix was verified on");
    project.deflake("quarantine add lines_start_at_one --out out").exits(0);
    project.deflake("quarantine list --check --out out").exits(1).says("RELEASE").says("its replay passes");
    project.shell("grep -v ^replay deflake-quarantine.toml > ../list && mv ../list deflake-quarantine.toml").exits(0);
    project.deflake("quarantine list --check --out out").exits(0).says("HELD");
    project.shell("rm deflake-quarantine.toml").exits(0);
    project.write("deflake.toml", "");
    project.deflake(VERIFY).exits(1).says("edits deflake's settings");
}

#[test]
fn a_patch_is_judged_in_a_copy_and_a_bad_one_is_refused() {
    let project = shop("");
    project.write("src/lib.rs", &SHOP.replace(FAULT, CURE));
    project.shell("git diff > ../cure.diff && git checkout -q .").exits(0);
    project.write("../stale.diff", &project.read("../cure.diff").replace("pub fn", "fn"));
    project.write("../outside.diff", "--- /dev/null\n+++ b/../escaped.txt\n@@ -0,0 +1 @@\n+text\n");
    project.write("../empty.diff", "");
    let verify = |patch: &str| project.deflake(&format!("{VERIFY} --lib --patch ../{patch}.diff"));
    for patch in ["stale", "outside", "empty"] {
        verify(patch).exits(1).says("the patch does not apply");
    }
    verify("missing").exits(2).says("cannot read");
    verify("cure").exits(0).says("is hunted first").says("VERIFIED");
    assert_eq!(project.read("src/lib.rs"), SHOP);
    assert!(!project.root.join("../escaped.txt").exists());
    project.deflake(&format!("{VERIFY} --base nowhere")).exits(2).says("git knows no commit nowhere");
}

#[test]
fn a_test_that_cannot_be_made_to_fail_is_never_passed() {
    let project = shop("");
    project.write("src/lib.rs", &SHOP.replace(FAULT, CURE));
    project.deflake("verify no_line_is_lost --lib --out out").exits(5).says("CANNOT JUDGE");
}

#[test]
fn a_brief_holds_the_task_and_records_the_code_that_it_is_about() {
    let project = shop("");
    project.write("AGENTS.md", "Prices are always in cents.\n");
    project.write("src/lib.rs", &SHOP.replace("lines_start_at_one", "uncommitted"));
    let brief = project.deflake("brief uncommitted --lib --out out --seed 1");
    let parts = [
        "cargo deflake replay",
        "left: [",
        "cause: ",
        "pub fn number_lines",
        " change\n",
        "always in cents",
        "Add no retry",
    ];
    parts.iter().for_each(|part| assert!(brief.exits(0).stdout.contains(part), "no {part} in {}", brief.stdout));
    project.deflake("history uncommitted --out out").exits(0).says("hunt").says("first ");
    let verify = brief.stdout.lines().find(|line| line.starts_with("cargo deflake verify")).unwrap();
    project.shell(verify).exits(1).says("nothing has changed");
    project.write("src/lib.rs", &project.read("src/lib.rs").replace(FAULT, CURE));
    project.shell(verify).exits(0);
}
