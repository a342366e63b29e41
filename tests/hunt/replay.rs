use super::POLLUTED;
use crate::support::{DEFLAKE, Project, Ran};

#[test]
fn a_replay_works_in_a_fresh_clone_and_says_when_its_tests_are_gone() {
    let project = Project::rust(POLLUTED);
    let report = project.hunt("--runs 4 --plain", 1);
    let (replay, clone) = (report.replay("a_victim"), Project::rust(&format!("{POLLUTED} #[test] fn added() {{}}")));
    clone.shell(replay).exits(1).says("flag is set").says("FAILED a_victim");
    clone.write("src/lib.rs", &POLLUTED.replace("store(true", "store(false"));
    clone.shell(replay).exits(0).says("PASSED a_victim");
    clone.write("src/lib.rs", &POLLUTED.replace("polluter", "renamed"));
    clone.shell(replay).exits(4).says("no test called polluter");
}

#[test]
#[cfg(target_os = "linux")]
fn a_replay_of_more_tests_than_the_binary_has_is_refused() {
    let project = Project::rust("#[test] fn a() {} #[test] fn b() {}");
    project.deflake("replay b --after a --after a --lib").exits(2).says("can run at most 2 tests");
}

#[test]
fn the_last_failure_is_the_default_and_print_gives_the_bare_process() {
    let project = Project::rust(POLLUTED);
    project.deflake("--runs 4 --plain --no-explain --lib").exits(1);
    project.deflake("replay").exits(1).says("FAILED a_victim");
    let printed = project.deflake("replay a_victim --print");
    for _ in 0..2 {
        project.shell(&printed.exits(0).stdout).exits(101).says("flag is set");
    }
    std::fs::remove_dir_all(printed.stderr.split("program; ").nth(1).unwrap().split(" holds").next().unwrap()).unwrap();
}

#[test]
fn without_the_probe_order_is_still_explained_and_the_loss_is_stated() {
    let project = Project::rust(POLLUTED);
    let unprobed = |program: &str, arguments: &[&str]| {
        Ran::of(project.command(program).args(arguments).env("DEFLAKE_NO_PROBE", "1"))
    };
    unprobed(DEFLAKE, &["--runs", "12", "--seed", "1", "--plain", "--lib", "--out", "out"])
        .exits(1)
        .says("entropy is not seeded");
    let report = project.report();
    assert_eq!(report.test("a_victim")["diagnosis"]["culprits"][0], "shop::lib::polluter");
    unprobed("sh", &["-c", report.replay("a_victim")]).exits(1);
    unprobed(DEFLAKE, &["replay", "b", "--with", "listing=sorted"]).exits(5).says("not available");
}

#[test]
fn without_the_probe_short_orders_are_exact() {
    let test = |nth| format!("#[test]\nfn t{nth}() {{\n    assert_eq!(NEXT.fetch_sub(1, SeqCst), {nth});\n}}\n");
    let start = "#![cfg(test)]\nuse std::sync::atomic::{AtomicU8, Ordering::SeqCst};\nstatic NEXT: AtomicU8 = AtomicU8::new(5);\n";
    let project = Project::rust(&(1..=5).map(test).fold(start.to_owned(), |all, test| all + &test));
    let replay = "DEFLAKE_NO_PROBE=1 cargo-deflake replay t1 --after t5 --after t4 --after t3 --after t2 --lib";
    project.shell(&format!("{replay} --seed 1 && {replay} --seed 99999")).exits(0);
}

#[test]
#[ignore = "slow"]
fn without_the_probe_linked_pauses_prove_a_race_and_a_sleep_and_a_count_of_threads_leaves_randomness() {
    let project = Project::rust(
        r#"#![cfg(test)]
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{thread, time::Duration};

fn count(add: fn(&AtomicU32)) {
    let count = AtomicU32::new(0);
    let add = || (0..4).for_each(|_| add(&count));
    thread::scope(|scope| drop([scope.spawn(add), scope.spawn(add)]));
    assert_eq!(count.load(SeqCst), 8);
}

#[test]
fn races() {
    // Only a thread that was held up loses an update, so that the proof is not left to luck.
    count(|count| {
        let (started, seen) = (std::time::Instant::now(), count.load(SeqCst));
        match started.elapsed() > Duration::from_micros(50) {
            true => count.store(seen + 1, SeqCst),
            false => drop(count.fetch_add(1, SeqCst)),
        }
    });
}

#[test]
fn steady() {
    count(|count| drop(count.fetch_add(1, SeqCst)));
    assert!(std::env::var_os("DEFLAKE_PAUSES").is_none());
}

#[test]
fn sleeps() {
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || sender.send(()));
    thread::sleep(Duration::from_millis(90));
    receiver.try_recv().unwrap();
}

#[test]
fn hashes() {
    // At even odds, unseeded runs would most often pass for a proof by luck.
    assert_ne!(Vec::from_iter(std::collections::HashSet::from([1, 2, 3, 4]))[0], 1);
}
"#,
    );
    let unprobed = |command: &str| project.shell(&format!("export DEFLAKE_NO_PROBE=1; {command}"));
    unprobed("cargo-deflake --runs 20 --seed 1 --lib --without load --out out").exits(1).says("in a container");
    let report = project.report();
    assert_eq!(report.named("flaky"), ["hashes", "races", "sleeps"]);
    for (test, cause) in [("races", "race"), ("sleeps", "timing")] {
        let diagnosis = &report.test(test)["diagnosis"];
        assert!(diagnosis["cause"] == cause && diagnosis["proof"].is_object(), "{diagnosis:#}");
        unprobed(report.replay(test)).exits(1);
    }
    assert_eq!(report.test("hashes")["diagnosis"]["cause"], "randomness");
    unprobed("cargo-deflake replay sleeps --lib --with stall=wait:0:50ms").says("needs the probe");
}

#[test]
fn commands_are_printed_as_the_user_spells_them() {
    let project = Project::rust(POLLUTED);
    project.shell("deflake --runs 8 --seed 1 --plain --lib --out out").exits(1).says(" deflake replay shop::");
    let replay = project.report().replay("a_victim").to_owned();
    assert!(replay.starts_with("deflake replay"), "{replay}");
    project.shell(&replay).exits(1).says("FAILED a_victim");
    let help = project.shell("UV_RUN_RECURSION_DEPTH=1 deflake quarantine remove --help");
    assert!(!help.says("Usage: uv run deflake quarantine remove").stdout.contains("cargo deflake"));
    project.shell("cargo deflake --help").says("  cargo deflake replay");
}

#[test]
fn bash_completes_every_spelling() {
    let project = Project::empty();
    for (words, function) in
        [("deflake", "_deflake"), ("cargo-deflake", "_deflake"), ("cargo deflake", "_deflake_in_cargo")]
    {
        let script = format!(
            "source <(deflake completions bash); COMP_WORDS=({words} lint --upd); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             complete -p $COMP_WORDS | grep -qw {function} && {function} $COMP_WORDS --upd lint; echo $COMPREPLY"
        );
        Ran::of(project.command("bash").args(["-c", &script])).says("--update-baseline");
    }
}

/// Commits each library in turn, and bisects with the replay of the last one's finding. Gives the bad commit's number.
fn first_bad(libraries: &[String], hunt: &str, victim: &str) -> String {
    let project = Project::rust("");
    project.write(".gitignore", "Cargo.lock\nout\n");
    for (nth, library) in libraries.iter().enumerate() {
        project.write("src/lib.rs", library);
        project.write("number", &nth.to_string());
        project.commit();
    }
    let replay = project.hunt(hunt, 1).replay(victim).to_owned();
    let oldest = libraries.len() - 1;
    project.shell(&format!("git bisect start HEAD HEAD~{oldest} && git bisect run {replay} --bisect")).exits(0);
    project.shell("git show refs/bisect/bad:number").exits(0).stdout.clone()
}

#[test]
fn a_replay_bisects_past_commits_that_do_not_build_or_lack_a_test() {
    let (whole, broken) = (super::POLLUTED.to_owned(), "fn broken(".to_owned());
    let harmless = whole.replace("fn polluter() { FLAG.store(true", "fn other() { FLAG.store(false");
    let libraries = [&harmless, &String::new(), &broken, &broken, &harmless, &whole, &whole].map(String::clone);
    assert_eq!(first_bad(&libraries, "--runs 4 --plain --lib", "a_victim"), "5");
    let project = Project::rust(&broken);
    project.deflake("replay a_victim --seed 1 --bisect").exits(125);
    project.write("src/lib.rs", "");
    project.deflake("replay a_victim --seed 1 --bisect").exits(125).says("no test called a_victim");
}

#[test]
fn a_bisection_searches_again_where_a_schedule_has_other_steps() {
    let library = |first: &str, add: &str| {
        format!(
            "use std::sync::atomic::{{AtomicU32, Ordering::SeqCst}};
            #[test] fn counts() {{
                let (sum, other) = (AtomicU32::new(0), AtomicU32::new(0));
                let add = || {{ {first}; {add}; }};
                std::thread::scope(|scope| {{ scope.spawn(add); scope.spawn(add); }});
                assert_eq!(sum.load(SeqCst), 2);
            }}"
        )
    };
    let (sound, racy) = ("sum.fetch_add(1, SeqCst)", "sum.store(sum.load(SeqCst) + 1, SeqCst)");
    let more = "(0..9).for_each(|_| _ = other.load(SeqCst))";
    let libraries = [library("", sound), library("", sound), library("", racy), library(more, racy)];
    assert_eq!(first_bad(&libraries, "--runs 1 --only schedule --lib", "counts"), "2");
}
