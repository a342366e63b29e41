use crate::support::{DEFLAKE, Project, Ran};

#[test]
#[ignore = "slow"]
fn correct_tests_are_not_blamed_for_what_a_hunt_does() {
    let project = Project::copy_of("tests/fixtures/innocent");
    Ran::of(
        project
            .command(DEFLAKE)
            .args(["--runs", "10", "--lib", "--out", "out"])
            .env("GITHUB_TOKEN", "not-a-real-token"),
    )
    .exits(0);
    let report = project.report();
    assert_eq!(report.named("passed").len(), report.tests().len(), "{:?}", report.named("unconfirmed"));
    assert_eq!(project.read("fixture.txt"), "original");
    let note = |test| report.test(test)["note"].as_str().unwrap_or_default();
    assert!(note("has_no_environment").contains("fails under any moved clock"));
    assert!(note("preloaded_library").contains("under the probe"));
    assert_eq!(note("a_new_file_is_young"), "");
}

#[test]
fn trials_that_use_a_fixed_name_never_overlap() {
    let project = Project::rust(
        r#"#[test] fn listens() {
            use std::os::{linux::net::SocketAddrExt, unix::net::*};
            let name = SocketAddr::from_abstract_name(env!("CARGO_MANIFEST_DIR")).unwrap();
            let _listener = UnixListener::bind_addr(&name).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }"#,
    );
    assert_eq!(project.hunt("--runs 10 --plain --lib", 0).test("listens")["failures"], 0);
}

#[test]
fn a_failure_that_only_overlapping_trials_cause_is_unconfirmed() {
    // The second and third runs wait for each other, so they are sure to overlap.
    let project = Project::rust(
        r#"#[test] fn meets() {
            use std::io::Write;
            let arrivals = || std::fs::metadata("arrivals").unwrap().len();
            let mut file = std::fs::File::options().append(true).open("arrivals").unwrap();
            file.write_all(b".").unwrap();
            if matches!(std::io::Seek::stream_position(&mut file).unwrap(), 2 | 3) {
                while arrivals() < 3 { std::thread::yield_now() }
                panic!("met another run");
            }
        }"#,
    );
    project.write("arrivals", "");
    let report = project.hunt("--runs 3 --plain --lib -j 2 --without leftover", 0);
    assert_eq!(report.named("unconfirmed"), ["meets"]);
    assert!(report.test("meets")["rate"].is_null() && report.test("meets")["failure"]["message"] == "met another run");
}

#[test]
fn a_file_that_a_failing_test_left_renamed_is_put_back() {
    let project = Project::rust(
        r#"#[test] fn beside() { std::fs::rename("a.toml", "a.bak").unwrap(); panic!("early"); }
        #[test] fn parked() { std::fs::rename("b.toml", std::env::temp_dir().join("b")).unwrap(); panic!("early"); }
        #[test] fn copied() { std::fs::copy("c.toml", "c.bak").unwrap(); std::fs::write("c.toml", "").unwrap(); panic!("early"); }"#,
    );
    for (test, original, survivor) in
        [("beside", "a.toml", "a.toml"), ("parked", "b.toml", "b.toml"), ("copied", "c.toml", "c.bak")]
    {
        project.write(original, "mine");
        project.deflake(&format!("replay {test} --seed 1 --lib")).exits(1).says("early");
        assert_eq!(project.read(survivor), "mine");
    }
}

#[test]
fn half_of_a_cache_is_never_removed() {
    let project = Project::rust(
        r#"#[test] fn generates_once() {
            if std::fs::File::create_new("target/stamp").is_ok() { std::fs::write("generated.txt", "").unwrap(); }
            std::fs::read("generated.txt").unwrap();
        }"#,
    );
    assert_eq!(project.hunt("--runs 3 --plain --lib", 0).named("passed"), ["generates_once"]);
}
