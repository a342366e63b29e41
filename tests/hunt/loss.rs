//! Deflake is never more dangerous than running the tests.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use super::faults::wait_until;
use crate::suites::{has_pytest, run};
use crate::support::{DEFLAKE, Project, Ran};

/// Its fixture saves `local.cfg`, overwrites it and restores it. `WAIT` names where it waits for the file `go`.
fn with_fixture() -> Project {
    let project = Project::empty();
    project.write("pytest.ini", "[pytest]\n");
    project.write(
        "test_settings.py",
        "import os, pathlib, time, pytest
def wait(phase):
    if os.environ['WAIT'] == phase:
        pathlib.Path('target/state').write_text(phase)
        while not os.path.exists('go'):
            time.sleep(0.01)
@pytest.fixture
def defaults(tmp_path):
    live, saved = pathlib.Path('local.cfg'), tmp_path / 'saved'
    saved.write_text(live.read_text())
    live.write_text('the defaults')
    wait('set-up')
    yield
    wait('teardown')
    live.write_text(saved.read_text())
def test_defaults(defaults):
    wait('test')
",
    );
    project.write("local.cfg", "mine");
    project.write("target/state", "");
    project
}

/// A hunt that has reached the wait. What it says goes to the file `said`.
fn waiting(project: &Project, phase: &str) -> Child {
    let mut hunt = project.command(DEFLAKE);
    hunt.envs(std::env::var_os("PYTEST_VENV").map(|venv| ("VIRTUAL_ENV", venv))).env("WAIT", phase);
    let hunt = hunt.stdout(Stdio::null()).stderr(fs::File::create(project.root.join("said")).unwrap()).spawn().unwrap();
    wait_until("the test waits", || project.read("target/state") == phase);
    hunt
}

/// The content of the files in the folder that `said` names as kept, which is then removed.
fn kept(said: &str) -> Vec<String> {
    let folder =
        said.lines().find_map(|line| line.split_once("temp folder is kept: ")).unwrap_or_else(|| panic!("{said}"));
    let folder = PathBuf::from(folder.1);
    let files = walkdir::WalkDir::new(&folder).into_iter().flat_map(|entry| fs::read_to_string(entry.unwrap().path()));
    let files = files.collect();
    fs::remove_dir_all(folder).unwrap();
    files
}

#[test]
#[ignore = "slow"]
fn an_interrupt_lets_a_fixture_restore_its_file_in_whichever_phase_it_comes() {
    for phase in ["set-up", "test", "teardown"].into_iter().filter(|_| has_pytest()) {
        let project = with_fixture();
        let mut hunt = waiting(&project, phase);
        project.shell(&format!("kill -INT {}", hunt.id())).exits(0);
        if phase != "test" {
            wait_until("it waits for the fixture", || project.read("said").contains("Ctrl-C again"));
            project.write("go", "");
        }
        assert_eq!((hunt.wait().unwrap().code(), &*project.read("local.cfg")), (Some(130), "mine"), "{phase}");
        assert!(!project.read("said").contains("is kept"));
    }
}

#[test]
#[ignore = "slow"]
fn a_timeout_or_the_end_of_a_budget_lets_a_fixture_restore_its_file() {
    for limit in
        ["--timeout 1s --runs 1 --plain --no-explain --budget 5s", "--budget 5s"].into_iter().filter(|_| has_pytest())
    {
        let project = with_fixture();
        run(&project, &format!("WAIT=test deflake {limit}"));
        assert_eq!(project.read("local.cfg"), "mine", "{limit}");
    }
}

#[test]
#[ignore = "slow"]
fn a_second_interrupt_or_a_kill_keeps_the_temp_folder_and_names_it() {
    for signal in ["INT", "KILL"].into_iter().filter(|_| has_pytest()) {
        let project = with_fixture();
        let mut hunt = waiting(&project, "teardown");
        project.shell(&format!("kill -INT {}", hunt.id())).exits(0);
        wait_until("it waits for the fixture", || project.read("said").contains("Ctrl-C again"));
        project.shell(&format!("kill -{signal} {}", hunt.id())).exits(0);
        hunt.wait().unwrap();
        wait_until("the folder is named", || project.read("said").contains("is kept"));
        assert!(kept(&project.read("said")).contains(&"mine".to_owned()));
    }
}

#[test]
fn a_file_that_is_moved_or_saved_out_of_the_records_sight_survives() {
    let project = Project::rust(
        r#"fn unseen(script: &str) {
            let mut shell = std::process::Command::new("/bin/sh");
            shell.env_clear().env("T", std::env::temp_dir()).args(["-c", script]).status().unwrap();
            panic!("early");
        }
        #[test] fn into_folder() { std::fs::create_dir("backup").unwrap(); unseen("mv a.cfg backup/") }
        #[test] fn onto_file() { std::fs::write("b.bak", "").unwrap(); unseen("mv b.cfg b.bak") }
        #[test] fn into_temp() { unseen("cp c.cfg $T/saved; echo defaults > c.cfg") }"#,
    );
    ["a.cfg", "b.cfg", "c.cfg"].iter().for_each(|file| project.write(file, &format!("my {file}")));
    let replay = |test: &str| project.deflake(&format!("replay {test} --seed 1 --lib"));
    replay("into_folder").exits(1);
    replay("onto_file").exits(1);
    assert_eq!([project.read("backup/a.cfg"), project.read("b.bak")], ["my a.cfg", "my b.cfg"]);
    assert_eq!(kept(&replay("into_temp").exits(1).says("c.cfg changed or gone").stderr), ["my c.cfg"]);
}

#[test]
fn a_folder_that_a_test_filled_and_renamed_is_removed() {
    let project = Project::rust(
        r#"#[test] fn publishes() {
            std::fs::create_dir_all("draft/inner").unwrap();
            std::fs::write("draft/inner/page", "text").unwrap();
            std::fs::rename("draft", "site").unwrap();
        }"#,
    );
    project.deflake("replay publishes --seed 1 --lib").exits(0);
    assert!(!project.root.join("site").exists());
}

#[test]
#[ignore = "slow"]
fn a_patched_copy_is_not_built_in_the_users_build_folder() {
    let project = Project::rust(
        r#"#[test] fn names() {
            let set = std::collections::HashSet::from(["a", "b", "c", "d"]);
            let names: Vec<_> = set.iter().copied().collect();
            assert_eq!(names, ["a", "b", "c", "d"]);
        }"#,
    );
    let build = tempfile::tempdir().unwrap();
    project.write(".cargo/config.toml", &format!("[build]\nbuild-dir = '{}'\n", build.path().display()));
    project.commit();
    project.hunt("--lib --plain", 1);
    let stamps = || {
        let files = walkdir::WalkDir::new(build.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = files.filter(|file| file.file_name().to_string_lossy().starts_with("shop-"));
        files.map(|file| (file.metadata().unwrap().modified().unwrap(), file.into_path())).collect::<Vec<_>>()
    };
    let before = stamps();
    Ran::of(project.command(DEFLAKE).args(["fix", "--seed", "1", "--out", "out"])).exits(0);
    assert_eq!((project.report().test("names")["fix"]["held"].as_bool(), before.is_empty()), (Some(true), false));
    assert_eq!(stamps(), before);
}

#[test]
fn the_end_of_a_budget_waits_for_a_test_whose_only_backup_is_in_memory() {
    let project = Project::rust(
        r#"#[test] fn overrides() {
            let mine = std::fs::read("local.cfg").unwrap();
            std::fs::write("local.cfg", "the defaults").unwrap();
            std::thread::sleep(std::time::Duration::from_secs(3));
            std::fs::write("local.cfg", mine).unwrap();
        }"#,
    );
    project.write("local.cfg", "mine");
    project.deflake("--lib --budget 1s");
    assert_eq!(project.read("local.cfg"), "mine");
}

#[test]
fn what_a_failed_test_made_stays_if_it_left_a_file_changed() {
    let project = Project::rust(
        r#"fn pack(from: &str, to: std::path::PathBuf) {
            std::fs::write(to, format!("packed {}", std::fs::read_to_string(from).unwrap())).unwrap();
            std::fs::remove_file(from).unwrap();
            panic!("early");
        }
        #[test] fn into_temp() { pack("a.cfg", std::env::temp_dir().join("saved")) }
        #[test] fn into_project() { pack(&std::env::var("RC").unwrap(), "rc.bak".into()) }"#,
    );
    let home = Project::empty();
    project.write("a.cfg", "mine");
    home.write("rc", "mine");
    assert_eq!(kept(&project.deflake("replay into_temp --seed 1 --lib").exits(1).stderr), ["packed mine"]);
    let mut replay = project.command(DEFLAKE);
    Ran::of(replay.args(["replay", "into_project", "--seed=1", "--lib"]).env("RC", home.root.join("rc"))).exits(1);
    assert_eq!(project.read("rc.bak"), "packed mine");
}

#[test]
fn trials_do_not_overlap_if_a_shell_escapes_the_probe() {
    let project = Project::rust(
        r#"#[test] fn swaps() {
            let script = "cp config config.bak; echo test > config; sleep 0.05; mv config.bak config";
            let mut shell = std::process::Command::new("sh");
            // The names of the shell's own children are never seen.
            assert!(shell.env_remove("LD_PRELOAD").args(["-c", script]).status().unwrap().success());
        }"#,
    );
    project.write("config", "precious");
    assert_eq!(project.hunt("--lib --runs 12 --plain", 0).named("passed"), ["swaps"]);
    assert_eq!(project.read("config"), "precious");
}
