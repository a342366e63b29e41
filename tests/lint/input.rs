//! Files that are not what their names promise.

use super::{Project, SLEEP};

#[test]
fn other_encodings_give_the_same_finding() {
    let text = format!("// café\n{SLEEP}");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let project = Project::with(&[]);
    for bytes in [
        text.chars().map(|c| c as u8).collect(),
        utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        text.replace('\n', "\r").into_bytes(),
    ] {
        project.write("tests/a.rs", bytes);
        assert_eq!(project.findings(&[]), ["tests/a.rs:4 fixed-sleep warning"]);
    }
}

#[test]
fn each_unreadable_file_gets_one_notice_and_the_rest_are_linted() {
    let project = Project::with(&[("tests/broken.rs", &format!("{SLEEP}fn ( {{ ) fn")), ("tests/good.rs", SLEEP)]);
    project.write("tests/binary.rs", [0, 159, 146, 150].repeat(500));
    project.write("tests/huge.rs", SLEEP.repeat(100_000));
    project.write("tests/deep.rs", "(\n".repeat(200_000));
    project.write("tests/packed.test.js", "Date.now();".repeat(9000));
    let ran = project.lint(&["--format", "json"]);
    assert_eq!(ran.findings(), ["tests/broken.rs:3 fixed-sleep warning", "tests/good.rs:3 fixed-sleep warning"]);
    let named: Vec<_> =
        ran.err.lines().filter_map(|line| line.strip_prefix("note: tests/")?.split('.').next()).collect();
    assert_eq!((ran.code, named), (0, vec!["binary", "broken", "deep", "huge", "packed"]));
}

#[test]
fn a_missing_path_is_bad_usage() {
    let ran = Project::with(&[]).lint(&["tests/none.rs"]);
    assert!(ran.code == 2 && ran.err.contains("cannot lint tests/none.rs"), "{}", ran.err);
}

#[cfg(unix)]
#[test]
fn link_loops_and_pipes_are_passed_over() {
    let project = Project::with(&[("tests/a.rs", SLEEP)]);
    std::os::unix::fs::symlink("..", project.path("tests/up")).unwrap();
    std::os::unix::fs::symlink("self.rs", project.path("tests/self.rs")).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(project.path("tests/pipe.rs")).status().unwrap().success());
    assert_eq!(project.findings(&[".", "tests/pipe.rs"]), ["tests/a.rs:3 fixed-sleep warning"]);
}
