use super::{has_go, hunt, places, proven, run, with_files};

const MODULE: (&str, &str) = ("go.mod", "module example.com/shop\n\ngo 1.22\n");

#[test]
#[ignore = "slow"]
fn each_kind_of_flake_is_proven_and_correct_tests_are_spared() {
    if !has_go() {
        return;
    }
    let project = crate::support::Project::copy_of("tests/fixtures/go");
    let report = hunt(&project, "--runs 20 --without race-detector,load,cpus", 1);
    let causes = [
        ("TestDefaultRate", "polluted"),
        ("TestMapOrder", "randomness"),
        ("TestOnlyOnce", "leftover"),
        ("TestLostUpdate", "race"),
        ("TestSleepsForWorker", "timing"),
        ("TestDayBefore", "clock"),
        ("TestEpochYear", "timezone"),
        ("TestListing", "dir-order"),
    ];
    let mut expected = causes.map(|(test, _)| test);
    expected.sort();
    assert_eq!(report.named("flaky"), expected);
    causes.iter().for_each(|(test, cause)| _ = proven(&project, &report, test, cause));
    assert_eq!(report.test("TestDefaultRate")["diagnosis"]["culprits"][0], "go::TestOtherRate");
    let changed = places(&report.test("TestDefaultRate")["diagnosis"]);
    assert!(changed.iter().any(|place| place.ends_with("leaves rate changed from 20 to 7")), "{changed:?}");
    assert_eq!(report.test("ExampleRate")["verdict"], "passed");
    let line = project.read("shop_test.go").lines().position(|line| line.contains("time.Unix(0")).unwrap() + 1;
    assert_eq!(
        places(&report.test("TestEpochYear")["diagnosis"]),
        [format!("shop_test.go:{line} uses the local zone")]
    );
}

#[test]
fn a_sleep_for_a_goroutine_that_a_handler_starts_is_outlasted() {
    if !has_go() {
        return;
    }
    let test = r#"package shop

import ("net/http"; "net/http/httptest"; "sync/atomic"; "testing"; "time")

func TestLogs(t *testing.T) {
	var logged atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { go logged.Store(true) }))
	defer server.Close()
	http.Get(server.URL)
	time.Sleep(100 * time.Millisecond)
	if !logged.Load() { t.Fatal("not logged") }
}
"#;
    let project = with_files(&[MODULE, ("shop_test.go", test)]);
    proven(&project, &hunt(&project, "--runs 4 --only stall", 1), "TestLogs", "timing");
}

#[test]
fn the_race_detector_counts_only_data_races() {
    if !has_go() {
        return;
    }
    let tests = r#"package shop
import "testing"
func TestUnlocked(t *testing.T) {
	flag, done := false, make(chan bool)
	go func() { flag = true; done <- true }()
	flag = true
	if <-done != flag { t.Fail() }
}
func TestNotUnderTheDetector(t *testing.T) {
	done := make(chan bool)
	go func() { done <- isDetecting }()
	if <-done { t.Fail() }
}
"#;
    let project = with_files(&[
        MODULE,
        ("shop_test.go", tests),
        ("race.go", "//go:build race\npackage shop\nconst isDetecting = true\n"),
        ("plain.go", "//go:build !race\npackage shop\nconst isDetecting = false\n"),
    ]);
    let report = hunt(&project, "--runs 2 --only race-detector", 1);
    assert_eq!(report.named("flaky"), ["TestUnlocked"]);
    proven(&project, &report, "TestUnlocked", "race");
}

#[test]
#[ignore = "slow"]
fn panics_exits_hangs_and_build_errors_are_named() {
    if !has_go() {
        return;
    }
    let tests = r#"package cash_test
import ("os"; "testing"; "time")
func TestMain(m *testing.M) { os.Setenv("READY", "yes"); os.Exit(m.Run()) }
func TestPanic(t *testing.T) { t.Run("sub", func(t *testing.T) { panic("no change") }) }
func TestExit(t *testing.T) { os.Exit(7) }
func TestHang(t *testing.T) { time.Sleep(time.Hour) }
func TestSkip(t *testing.T) { t.Skip() }
func TestÉcho(t *testing.T) { t.Parallel(); print("--- FAIL: TestÉcho"); if os.Getenv("READY") != "yes" { t.Fail() } }
"#;
    let settings = ("deflake.toml", "[[test]]\nmatch = 'TestHang'\ntimeout = '200ms'\n");
    let project = with_files(&[MODULE, settings, ("cash/cash_test.go", tests)]);
    let report = hunt(&project, "--runs 5 --plain", 3);
    let failure = |test: &str| &report.test(&format!("go/cash::{test}"))["failure"];
    assert!(
        failure("TestPanic")["message"].as_str().unwrap().starts_with("panic: no change"),
        "{}",
        failure("TestPanic")
    );
    assert_eq!(failure("TestPanic")["location"], "cash/cash_test.go:4");
    assert_eq!(["TestExit", "TestHang"].map(|test| &failure(test)["status"]), ["crashed", "timed-out"]);
    assert_eq!((report.named("passed"), report.named("skipped")), (vec!["TestÉcho"], vec!["TestSkip"]));
    project.write("cash/cash_test.go", "package cash\nvar n int = \"one\"\n");
    run(&project, "deflake").exits(4).says("did not build").says("cash_test.go:2");
}

#[test]
fn a_panic_is_its_tests_failure_and_no_trouble_outside_it() {
    if !has_go() {
        return;
    }
    let tests = "package shop\nimport \"testing\"\nfunc TestA(t *testing.T) { panic(\"no stock\") }\n\
                 func TestB(t *testing.T) {}\n";
    let report = hunt(&with_files(&[MODULE, ("shop_test.go", tests)]), "--runs 4 --plain", 3);
    assert_eq!((report.named("broken"), report.named("passed")), (vec!["TestA"], vec!["TestB"]));
    assert!(report.0["stopped"].is_null(), "{}", report.0["notes"]);

    // Parallel tests go on only once all have started, so in a process that has both, B is running when A panics.
    let beside = "package shop\nimport \"testing\"\nvar hasA, hasB bool\nvar meeting = make(chan bool)\n\
                  func TestA(t *testing.T) { hasA = true; t.Parallel(); if hasB { <-meeting }; panic(\"no stock\") }\n\
                  func TestB(t *testing.T) { hasB = true; t.Parallel(); if hasA { meeting <- true; select {} } }\n";
    let project = with_files(&[MODULE, ("shop_test.go", beside)]);
    run(&project, "deflake replay TestB --before TestA --threads 2").exits(0);
    run(&project, "deflake replay TestA --before TestB --threads 2").exits(1).says("panic: no stock");

    let teardown = "package shop\nimport \"testing\"\nfunc TestA(t *testing.T) { t.Fail() }\n\
                    func TestMain(m *testing.M) { defer func() { panic(recover()) }(); m.Run(); panic(\"no door\") }\n";
    let report = hunt(&with_files(&[MODULE, ("shop_test.go", teardown)]), "--runs 1 --plain", 3);
    assert_eq!(report.0["stopped"], "error");
}

#[test]
fn the_repeat_of_a_fuzz_target_is_no_trouble() {
    if !has_go() {
        return;
    }
    let tests = "package shop\nimport \"testing\"\n\
                 func FuzzA(f *testing.F) { f.Add(1); f.Fuzz(func(*testing.T, int) {}) }\n";
    let report = hunt(&with_files(&[MODULE, ("shop_test.go", tests)]), "--runs 1 --only repeat", 0);
    assert!(!report.0["notes"].to_string().contains("outside any test"), "{}", report.0["notes"]);
}
