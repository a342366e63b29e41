use super::*;

const LIBRARY: &str = r#"use std::sync::RwLock;

static SYMBOL: RwLock<char> = RwLock::new('$');

pub fn set_symbol(symbol: char) {
    *SYMBOL.write().unwrap() = symbol;
}

pub fn price() -> String {
    format!("{}5", SYMBOL.read().unwrap())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_are_the_default() {
        assert_eq!(price(), "$5");
    }

    #[test]
    fn euros_can_be_chosen() {
        set_symbol('€');
        assert_eq!(price(), "€5");
    }

    #[test]
    fn a_shop_can_be_opened() {
        let folder = std::env::temp_dir().join("shop");
        assert!(std::fs::create_dir(folder).is_ok());
    }
}
"#;

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn each_patch_cures_its_replay_by_itself_and_only_apply_changes_the_tree() {
    let project = Project::rust(&LIBRARY.replace('\n', "\r\n"));
    project.write("deflake.toml", QUICK);
    project.hunt("--lib --runs 6", 1);
    project.commit();
    let before = state(&project);
    project.deflake("fix --out out --seed 1").exits(0).says("2 of 2 tests got a patch that held");
    assert_eq!(state(&project), before);
    let report = project.report();
    for name in ["dollars_are_the_default", "a_shop_can_be_opened"] {
        let (test, replay) = (report.test(name), report.replay(name));
        assert!(test["fix"]["held"] == true && test["diagnosis"]["no_patch_reason"].is_null(), "{test:#}");
        let patch = test["diagnosis"]["suggested_patch"].as_str().unwrap();
        project.shell(&format!("git apply out/{patch} && {replay} && git checkout -q .")).exits(0);
    }
    project.deflake("fix --out out --seed 1 --apply").exits(0).says("applied the patches for 2 tests");
    assert!(!project.read("src/lib.rs").replace("\r\n", "").contains('\n'));
    project.hunt("--lib --runs 6", 0);
}

#[test]
fn a_test_with_no_repair_gets_a_reason() {
    let project = hunted_shop("");
    let fix = project.deflake("fix --out out");
    assert!(!fix.exits(1).says("NO FIX").stderr.contains("building"), "{fix:?}");
    let report = project.report();
    let reason = report.test("lines_start_at_one")["diagnosis"]["no_patch_reason"].as_str().unwrap();
    assert!(reason.starts_with("no built-in repair fits"), "{reason}");
    project.deflake("fix --out elsewhere").exits(2).says("hunt first");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn apply_keeps_a_files_mode_and_the_line_endings_that_git_converts() {
    let project = Project::rust(&LIBRARY.replace('\n', "\r\n"));
    project.write(".gitattributes", "*.rs text eol=crlf\n");
    project.write("deflake.toml", QUICK);
    project.commit();
    project.shell("chmod 600 src/lib.rs").exits(0);
    project.hunt("--lib --runs 6", 1);
    project.deflake("fix --out out --seed 1 --apply").exits(0).says("applied the patches for 2 tests");
    assert!(!project.read("src/lib.rs").replace("\r\n", "").contains('\n'));
    project.shell("stat -c %a src/lib.rs").says("600");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_test_that_flakes_in_two_ways_gets_both_repairs_in_one_patch() {
    let project = Project::rust(
        r#"use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Arc;

pub fn start() -> Arc<AtomicBool> {
    let is_done = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_done);
    std::thread::spawn(move || flag.store(true, SeqCst));
    is_done
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::{Duration, Instant};

    #[test]
    fn finishes() {
        let before = Instant::now();
        let is_done = start();
        assert!(before.elapsed() < Duration::from_millis(120));
        std::thread::sleep(Duration::from_millis(100));
        assert!(is_done.load(SeqCst));
    }
}
"#,
    );
    project.write("deflake.toml", "without = [\"preempt\"]\n");
    project.commit();
    project.hunt("--lib --runs 4 --only stall", 1);
    project.deflake("fix --out out --seed 1 --apply").exits(0).says("the failure that is left");
    let mended = project.read("src/lib.rs");
    assert!(!mended.contains("from_millis(100)") && !mended.contains("from_millis(120)"), "{mended}");
}
