//! The scheduler, on real threads.

use serde_json::Value;

use crate::support::{Project, Report};

const SCHEDULES: &str = "--lib --runs 2 --only schedule";

/// The lines of the two operations that race, in the order that fails.
fn racing(test: &Value) -> Vec<String> {
    let moves = test["diagnosis"]["interleaving"].as_array().into_iter().flatten().filter(|it| it["races"] == true);
    moves.map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"])).collect()
}

fn notes(report: &Report) -> String {
    report.0["notes"].to_string()
}

#[test]
#[ignore = "slow"]
fn each_race_is_found_proved_and_replayed_and_no_twin_is_blamed() {
    let project = Project::copy_of("tests/fixtures/races");
    let report = project.hunt(&format!("{SCHEDULES} --skip radio --timeout 5s"), 1);
    let races = [
        ("a_berth_goes_to_one_ship", ["src/berths.rs:12", "src/berths.rs:19"], true),
        ("the_manifest_weighs_every_sack", ["src/cargo.rs:22", "src/cargo.rs:25"], true),
        ("an_audit_finds_no_unstamped_import", ["src/customs.rs:30", "src/customs.rs:14"], true),
        ("crew_board_once_it_opens", ["src/gangway.rs:21", "src/gangway.rs:15"], true),
        ("the_lamp_burns_at_full_power", ["src/lighthouse.rs:42", "src/lighthouse.rs:15"], false),
        ("boats_never_meet_in_the_canal", ["src/locks.rs:28", "src/locks.rs:29"], true),
        ("a_pilot_boards_before_leaving", ["src/pilots.rs:13", "src/pilots.rs:13"], false),
        ("pumping_both_ways_keeps_the_total", ["src/tanks.rs:7", "src/tanks.rs:8"], true),
        ("every_trolley_is_in_one_place", ["src/trolleys.rs:25", "src/trolleys.rs:25"], true),
        ("passengers_from_both_gates_are_counted", ["src/turnstile.rs:13", "src/turnstile.rs:14"], true),
    ];
    assert_eq!(report.named("flaky").len(), races.len(), "{:?}", report.named("flaky"));
    for (name, lines, is_in_product) in races {
        let test = report.test(name);
        assert_eq!((racing(test), &test["diagnosis"]["cause"]), (lines.map(String::from).into(), &"race".into()));
        assert_eq!(test["diagnosis"]["product_bug"], is_in_product, "{name}");
        assert!(!report.replay(name).contains("--tries"), "{}", report.replay(name));
    }
    // A busy kernel may deliver bytes late, which costs the test with a socket its schedules.
    let has_scheduled = |count| notes(&report).contains(&format!("{count} of 23 tests with threads ran under the"));
    assert!(has_scheduled(23) || has_scheduled(22), "{}", notes(&report));
    let waits = report.test("pumping_both_ways_keeps_the_total")["diagnosis"]["interleaving"].to_string();
    assert_eq!(waits.matches("waits for ever in Mutex::lock").count(), 2, "{waits}");

    // Other lines and other code elsewhere move every address.
    project.write("src/tanks.rs", &format!("// More.\npub fn more() {{}}\n{}", project.read("src/tanks.rs")));
    project.shell(report.replay("pumping_both_ways_keeps_the_total")).exits(1).says("deadlock");
    for name in ["a_pilot_boards_before_leaving", "boats_never_meet_in_the_canal"] {
        project.shell(report.replay(name)).exits(1).says(name);
    }
    let printed = project.shell(&format!("{} --print", report.replay("a_berth_goes_to_one_ship")));
    project.shell(&printed.exits(0).stdout).exits(101).says("left: 2");
    project.deflake("report --out out --html page.html").exits(0);
    assert!(project.read("page.html").contains("berths.rs:19 calls Mutex::lock"));
}

#[test]
#[ignore = "slow"]
fn a_stall_is_a_verdict_within_the_limit_and_a_margin_beyond_it() {
    let project = Project::rust(
        "use std::{sync::*, thread, time::Duration};
        #[test] fn tight() {
            let (sender, receiver) = mpsc::channel();
            thread::spawn(move || sender.send(1));
            receiver.recv_timeout(Duration::from_millis(900)).unwrap();
        }
        #[test] fn roomy() {
            let (sender, receiver) = mpsc::channel();
            thread::spawn(move || sender.send(1));
            receiver.recv_timeout(Duration::from_secs(60)).unwrap();
        }",
    );
    let hunt = project.deflake("--seed 1 --out out --lib --runs 2 --only schedule,stall");
    hunt.exits(0).says("fragile: tight passes, but fails if thread 1 is 900 ms late");
    let report = project.report();
    assert_eq!((&report.test("tight")["margin_ms"], &report.test("roomy")["margin_ms"]), (&900.into(), &Value::Null));
    let report = project.hunt("--lib --runs 2 --only schedule,stall --max-stall 950ms", 1);
    assert_eq!((report.named("flaky"), &report.test("tight")["diagnosis"]["cause"]), (vec!["tight"], &"timing".into()));
}

#[test]
fn a_test_that_fails_in_the_fixed_order_is_explained_by_one_that_passes() {
    let project = Project::rust(
        "use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
        static DONE: AtomicBool = AtomicBool::new(false);
        #[test] fn hasty() {
            std::thread::spawn(|| DONE.store(true, SeqCst));
            // Unless the scheduler is on, this gives the thread all the time that it needs.
            while option_env!(\"DEFLAKE_INSTRUMENT\").is_none() && !DONE.load(SeqCst) {}
            assert!(DONE.load(SeqCst));
        }",
    );
    let report = project.hunt(SCHEDULES, 1);
    assert_eq!(racing(report.test("hasty")), ["src/lib.rs:7", "src/lib.rs:4"]);
    assert!(report.replay("hasty").contains("schedule=fixed"), "{}", report.replay("hasty"));
}

#[test]
#[ignore = "slow"]
fn correct_tests_that_the_scheduler_could_fool_pass_and_those_that_it_cannot_run_are_counted() {
    let project = Project::copy_of("tests/fixtures/unschedulable");
    let report = project.hunt(SCHEDULES, 0);
    assert_eq!(report.named("passed").len(), 15);
    let notes = notes(&report);
    // A file's real age can outrun the virtual clock on a busy machine, and that test then rightly falls back too.
    let scheduled = 11 - usize::from(notes.contains("(finds_that_a_new_file_has_an_age)"));
    for part in [
        &*format!("{scheduled} of 15 tests with threads ran under the scheduler"),
        "1 failed in every schedule, and got naps instead (knows_the_second_build)",
        "1 blocked where the scheduler cannot see, and got naps instead (waits_on_a_semaphore)",
        "1 took too many steps or too long, and got naps instead (counts_for_long)",
        "1 had too many threads, and got naps instead (has_a_crowd)",
    ] {
        assert!(notes.contains(part), "no `{part}` in {notes}");
    }
}

#[test]
#[ignore = "slow"]
fn two_tests_are_interleaved_at_a_static_of_a_dependency() {
    let project = Project::rust(
        "#[test] fn loud() { logger::with_level(2, || assert_eq!(logger::level(), 2)); }
        #[test] fn quiet() { assert_eq!(logger::level(), 0); }
        #[test] fn apart() { assert_eq!(1 + 1, 2); }",
    );
    let logger = tempfile::tempdir().unwrap();
    std::fs::write(
        logger.path().join("Cargo.toml"),
        "[package]\nname = \"logger\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n",
    )
    .unwrap();
    let source = "use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
        static LEVEL: AtomicU8 = AtomicU8::new(0);
        pub fn level() -> u8 { LEVEL.load(SeqCst) }
        pub fn with_level(level: u8, work: fn()) { LEVEL.store(level, SeqCst); work(); LEVEL.store(0, SeqCst); }";
    std::fs::write(logger.path().join("lib.rs"), source).unwrap();
    let dependency = format!("[dependencies]\nlogger.path = {:?}\n", logger.path());
    project.write("Cargo.toml", &(project.read("Cargo.toml") + &dependency));
    let report = project.hunt(&format!("{SCHEDULES},pair"), 1);
    let diagnosis = &report.test("quiet")["diagnosis"];
    assert_eq!((report.named("flaky"), &diagnosis["cause"]), (vec!["quiet"], &"contention".into()));
    assert_eq!(diagnosis["culprits"][0], "shop::lib::loud");
    assert_eq!(diagnosis["shared"], serde_json::json!(["static:logger::LEVEL"]));
    project.shell(report.replay("quiet")).exits(1).says("quiet");

    // The recorded steps move, and the culprit becomes too slow to be paired unasked.
    project.write(".gitignore", "out\nCargo.lock\n");
    project.commit();
    let slow =
        "logger::level(); let start = std::time::Instant::now(); while start.elapsed().as_millis() < 60 {} work();";
    project.write(
        "src/lib.rs",
        &project.read("src/lib.rs").replace(
            "logger::with_level(2, || assert_eq!(logger::level(), 2));",
            &format!("let work = || logger::with_level(2, || assert_eq!(logger::level(), 2)); {slow}"),
        ),
    );
    project.deflake("verify quiet --out out --base HEAD").exits(1);
}

#[test]
#[ignore = "slow"]
fn verify_searches_afresh_so_a_race_that_only_moved_is_refused() {
    let racy = "use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
pub fn bump(count: &AtomicU32) {
    let old = count.load(SeqCst);
    count.store(old + 1, SeqCst);
}
#[test]
fn both_count() {
    let count = AtomicU32::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| bump(&count));
        scope.spawn(|| bump(&count));
    });
    assert_eq!(count.load(SeqCst), 2);
}
";
    let project = Project::rust(racy);
    project.write("deflake.toml", "without = [\"load\"]\n");
    project.write(".gitignore", "out\nCargo.lock\n");
    project.commit();
    project.hunt(SCHEDULES, 1);
    project.write(
        "src/lib.rs",
        &racy.replace("    let old", "    count.load(SeqCst);\n    count.load(SeqCst);\n    let old"),
    );
    project.deflake("verify both_count --out out").exits(1).says("still fails under a neighbouring condition");
    let atomic =
        racy.replace("let old = count.load(SeqCst);\n    count.store(old + 1, SeqCst);", "count.fetch_add(1, SeqCst);");
    project.write("src/lib.rs", &atomic);
    project.deflake("verify both_count --out out").exits(0).says("schedule");
}

#[test]
fn a_deadlock_in_a_plain_run_is_not_waited_out_and_a_long_wait_is_none() {
    let project = Project::rust(
        "use std::{sync::*, thread, time::Duration};
        #[test] fn every_other_run() {
            let mark = std::path::Path::new(\"out/mark\");
            if mark.exists() { thread::spawn(|| loop { thread::park() }).join().unwrap(); }
            std::fs::write(mark, \"\").unwrap();
        }
        #[test] fn woken_by_a_signal() {
            unsafe extern \"C\" { fn signal(number: i32, handler: extern \"C\" fn(i32)) -> usize; fn alarm(after: u32) -> u32; }
            static WAITER: OnceLock<thread::Thread> = OnceLock::new();
            extern \"C\" fn wake(_: i32) { WAITER.get().unwrap().unpark() }
            if std::env::var_os(\"ALARM\").is_some() {
                WAITER.get_or_init(thread::current);
                unsafe { signal(14, wake); alarm(2); }
                thread::park();
            }
        }
        #[test] fn patient() {
            let is_slow = std::path::Path::new(\"out/slow\").exists();
            std::fs::write(\"out/slow\", \"\").unwrap();
            let (_sender, receiver) = mpsc::channel::<()>();
            let wait = Duration::from_millis(if is_slow { 1500 } else { 0 });
            thread::spawn(move || receiver.recv_timeout(wait)).join().unwrap().unwrap_err();
        }",
    );
    project.deflake("--seed 1 --out out --lib --runs 2 --plain --no-explain --timeout 1m");
    let report = project.report();
    assert_eq!(report.named("passed"), ["patient", "woken_by_a_signal"]);
    assert!(report.test("every_other_run").to_string().contains("deadlock: all threads wait"));
    project.shell("ALARM=1 cargo deflake replay woken_by_a_signal --seed 1").exits(0);
}

#[test]
fn a_writer_does_not_time_out_because_the_scheduler_keeps_its_reader_back() {
    let project = Project::rust(
        "use std::{io::*, thread, time::Duration};
        #[test] fn streams() {
            let (mut writer, mut reader) = std::os::unix::net::UnixStream::pair().unwrap();
            // Only the scheduler's build has a limit that a busy machine could break.
            let limit = option_env!(\"DEFLAKE_INSTRUMENT\").map(|_| Duration::from_millis(100));
            writer.set_write_timeout(limit).unwrap();
            let reading = thread::spawn(move || reader.read_to_end(&mut Vec::new()).unwrap());
            thread::sleep(Duration::from_millis(1));
            (0..100).for_each(|_| writer.write_all(&[0; 4096]).unwrap());
            drop(writer);
            assert_eq!(reading.join().unwrap(), 409600);
        }",
    );
    assert_eq!(project.hunt(&format!("{SCHEDULES},stall --max-stall 20ms"), 0).named("passed"), ["streams"]);
}
