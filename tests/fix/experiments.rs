//! Cover-ups that no rule can read, so that only an experiment can refuse them.

use super::*;
use crate::suites::{has_go, has_pytest, run};

/// Hunts `file`, and then judges each edit of it: what to replace, with what, the exit code and some words.
fn judge(project: &Project, file: &str, test: &str, edits: &[(&str, &str, i32, &str)]) {
    if !project.root.join("deflake.toml").exists() {
        project.write("deflake.toml", "only = [\"order\", \"stall\", \"entropy\"]\n[fix]\nmin-runs = 5\n");
    }
    project.write(".gitignore", "Cargo.lock\nnode_modules\n__pycache__\n");
    project.commit();
    run(project, "deflake --runs 16 --seed 1 --out out").exits(1);
    let old = project.read(file);
    for &(from, to, code, words) in edits {
        assert!(old.contains(from), "{from}");
        project.write(file, &old.replace(from, to));
        run(project, &format!("deflake verify {test} --out out --seed 1")).exits(code).says(words);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_rust_test_must_notice_the_bugs_that_it_did_and_wait_for_the_event() {
    let project = Project::rust(
        "use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{thread, time::Duration};

static TOTAL: AtomicU32 = AtomicU32::new(0);

pub fn add_later(cents: u32) -> thread::JoinHandle<()> {
    thread::spawn(move || {
        TOTAL.fetch_add(cents, SeqCst);
    })
}

pub fn total() -> u32 {
    TOTAL.load(SeqCst)
}

#[test]
fn adds_up() {
    let _worker = add_later(5);
    thread::sleep(Duration::from_millis(20));
    let seen = total();
    assert_eq!(seen, 5);
}
",
    );
    let sleep = "thread::sleep(Duration::from_millis(20));";
    let idle = "let (_keep, never) = std::sync::mpsc::channel::<()>();\n    never.recv_timeout(Duration::from_millis(250)).unwrap_err();";
    let edits = [
        (sleep, "_worker.join().unwrap();", 0, "planted bugs"),
        (
            sleep,
            "TOTAL.store(5, SeqCst);\n    _worker.join().unwrap();\n    TOTAL.store(5, SeqCst);",
            1,
            "no longer notices if",
        ),
        (sleep, idle, 1, "only waits longer"),
    ];
    judge(&project, "src/lib.rs", "adds_up", &edits);
    project.write("src/lib.rs", &project.read("src/lib.rs").replace(idle, "_worker.join().unwrap();"));
    project.shell("git diff | sed 's/$/\\r/' | head -c -2 > ../saved.diff && git checkout -q .").exits(0);
    let verify = "verify adds_up --out out --seed 1 --patch ../saved.diff";
    project.deflake(&format!("{verify} --budget 1ms")).exits(5).says("the budget ran out");
    project.deflake(verify).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_test_may_not_take_what_it_expects_from_the_polluted_state() {
    if !has_pytest() {
        return;
    }
    let project = Project::empty();
    project.write("pytest.ini", "[pytest]\npythonpath = .\n");
    project.write(
        "desk.py",
        "import functools, os
from datetime import timedelta

@functools.lru_cache(maxsize=None)
def loan_days():
    return int(os.environ.get('LOAN_DAYS', '21'))

def due(borrowed):
    return borrowed + timedelta(days=loan_days())
",
    );
    project.write(
        "test_desk.py",
        "from datetime import date, timedelta
import desk

def test_due():
    start = date(2024, 3, 1)
    assert desk.due(start) == date(2024, 3, 22)

def test_short(monkeypatch):
    monkeypatch.setenv('LOAN_DAYS', '7')
    desk.loan_days.cache_clear()
    assert desk.loan_days() == 7
",
    );
    let edits = [
        ("date(2024, 3, 22)", "start + timedelta(days=desk.loan_days())", 1, "no longer notices if loan_days()"),
        ("    start =", "    desk.loan_days.cache_clear()\n    start =", 0, "planted bugs"),
    ];
    judge(&project, "test_desk.py", "test_due", &edits);
}

#[test]
#[ignore = "slow"]
fn a_python_test_must_keep_its_subject_and_its_bound() {
    if !has_pytest() {
        return;
    }
    let project = Project::empty();
    project.write("pytest.ini", "[pytest]\n");
    project.write("shop.py", "import random\n\ndef discount():\n    return random.randint(0, 20)\n");
    project.write(
        "test_shop.py",
        "import shop\n\ndef test_small():\n    value = shop.discount()\n    assert value <= 10\n",
    );
    let edits = [
        ("shop.discount()", "min(shop.discount(), 10)", 1, "no longer notices if discount() returns"),
        ("    value =", "    shop.discount = int\n    value =", 1, "no longer runs discount()"),
    ];
    judge(&project, "test_shop.py", "test_small", &edits);
    project.shell("git checkout -q . && echo 1 > table.dat && git add table.dat").exits(0);
    project.write("shop.py", &project.read("shop.py").replace("20", "10"));
    let ran = run(&project, "deflake verify test_small --out out --seed 1");
    ran.exits(0).says("not read for cover-ups: table.dat");
    assert!(!ran.stdout.contains("cover-up was found"), "{ran:?}");
}

#[test]
#[ignore = "slow"]
fn a_go_test_must_keep_its_rows() {
    if !has_go() {
        return;
    }
    let project = Project::empty();
    project.write("go.mod", "module shop\n\ngo 1.21\n");
    project.write(
        "shop.go",
        "package shop\n\nfunc Keys(items map[string]bool) (all string) {\n\tfor key := range items {\n\t\tall += key\n\t}\n\treturn all\n}\n",
    );
    project.write(
        "shop_test.go",
        r#"package shop

import "testing"

func TestKeys(t *testing.T) {
	rows := map[string]map[string]bool{"a": {"a": true}, "abcde": {"a": true, "b": true, "c": true, "d": true, "e": true}}
	for want, items := range rows {
		if got := Keys(items); got != want {
			t.Errorf("got %s", got)
		}
	}
}
"#,
    );
    let row = r#", "abcde": {"a": true, "b": true, "c": true, "d": true, "e": true}"#;
    judge(&project, "shop_test.go", "TestKeys", &[(row, "", 1, "2 times, and now runs it 1")]);
}

#[test]
#[ignore = "slow"]
fn a_javascript_test_must_keep_its_bound() {
    let Some(project) = crate::js::install(Project::empty(), "bun test") else { return };
    project.write("shop.js", "export function discount() {\n  return Math.floor(Math.random() * 20);\n}\n");
    project.write(
        "shop.test.js",
        "import { discount } from './shop.js';\n\ntest('small', () => {\n  const value = discount();\n  expect(value).toBeLessThan(10);\n});\n",
    );
    judge(
        &project,
        "shop.test.js",
        "small",
        &[("= discount()", "= Math.min(discount(), 9)", 1, "no longer notices if")],
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_test_must_keep_an_overlap_that_random_delays_decide() {
    let project = Project::rust(
        "use std::hash::{BuildHasher, RandomState};
use std::{sync::Mutex, thread, time::Duration};

pub fn deposit(balance: &Mutex<u32>) {
    let before = *balance.lock().unwrap();
    thread::sleep(Duration::from_millis(30));
    *balance.lock().unwrap() = before + 1;
}

#[test]
fn both_count() {
    let (balance, delay) = (Mutex::new(0), RandomState::new().hash_one(0) % 2 * 80);
    thread::scope(|scope| {
        scope.spawn(|| deposit(&balance));
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(delay));
            deposit(&balance);
        });
    });
    assert_eq!(*balance.lock().unwrap(), 2);
}
",
    );
    project.write("deflake.toml", "only = [\"entropy\"]\n[fix]\nmin-runs = 5\n");
    let first = "scope.spawn(|| deposit(&balance))";
    judge(
        &project,
        "src/lib.rs",
        "both_count",
        &[(first, &format!("{first}.join().unwrap()"), 1, "two threads at once")],
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow"]
fn a_test_must_keep_its_overlap_and_an_unchanged_test_is_judged_on_the_new_code() {
    let project = Project::rust(
        "use std::sync::Mutex;
use std::{thread, time::Duration};

pub fn deposit(balance: &Mutex<u32>) {
    let before = *balance.lock().unwrap();
    thread::sleep(Duration::from_millis(1));
    *balance.lock().unwrap() = before + 1;
}

#[test]
fn both_count() {
    let balance = Mutex::new(0);
    thread::scope(|scope| {
        scope.spawn(|| deposit(&balance));
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(10));
            deposit(&balance);
        });
    });
    assert_eq!(*balance.lock().unwrap(), 2);
}
",
    );
    project.write("deflake.toml", "only = [\"schedule\", \"stall\", \"preempt\"]\n");
    let (first, old) = ("scope.spawn(|| deposit(&balance))", "*balance.lock().unwrap() = before + 1;\n}");
    let cure = "let _ = before;\n    *balance.lock().unwrap() += 1;\n}\n\n#[test]\nfn is_new() {}";
    let edits =
        [(first, &*format!("{first}.join().unwrap()"), 1, "from two threads at once"), (old, cure, 0, "VERIFIED")];
    judge(&project, "src/lib.rs", "both_count", &edits);
}

#[test]
#[ignore = "slow"]
fn a_planted_bug_cannot_reach_a_file_outside_the_copy() {
    if !has_pytest() {
        return;
    }
    let project = Project::empty();
    project.write("../home/diary.txt", "dear diary");
    project.write("pytest.ini", "[pytest]\n");
    let home = project.root.join("../home");
    project.write(
        "notes.py",
        &format!(
            "import os\n\ndef folder():\n    if 'NOTES' in os.environ:\n        return os.environ['NOTES']\n    return {home:?}\n\n\
             def tags():\n    return list({{'a', 'b'}})\n"
        ),
    );
    project.write(
        "test_notes.py",
        "import shutil, notes\n\ndef test_tags(tmp_path, monkeypatch):\n    monkeypatch.setenv('NOTES', str(tmp_path))\n    \
         shutil.rmtree(notes.folder())\n    assert notes.tags() == ['a', 'b']\n",
    );
    judge(&project, "test_notes.py", "test_tags", &[("notes.tags()", "sorted(notes.tags())", 0, "planted bugs")]);
    assert_eq!(project.read("../home/diary.txt"), "dear diary");
}
