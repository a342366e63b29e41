use super::{has_pytest, hunt, places, proven, run, with_files};

#[test]
#[ignore = "slow"]
fn a_polluter_is_named_with_the_state_that_it_changed_despite_the_projects_plugins() {
    if !has_pytest() {
        return;
    }
    let tests = r#"
import unittest, pytest, shop

@pytest.mark.flaky(reruns=5)
@pytest.mark.parametrize("label", ["a b::[é]"])
def test_victim(label):
    rate, shop.SETTINGS["rate"] = shop.SETTINGS["rate"], 20
    assert rate == 20

class Rates(unittest.TestCase):
    def test_culprit(self):
        shop.SETTINGS["rate"] = 7

@pytest.mark.skip
def test_skipped(): assert False

@pytest.mark.xfail
def test_known(): assert False
"#;
    let project = with_files(&[
        ("pytest.ini", "[pytest]\naddopts = -x -n2 --reruns 3 --cov=shop --junitxml=own.xml --strict-markers\n"),
        ("shop.py", "import os\nSETTINGS = {'rate': 20}\n"),
        ("test_shop.py", tests),
    ]);
    let report = hunt(&project, "--runs 4 --plain", 1);
    assert_eq!(report.named("flaky"), [r"test_shop.py::test_victim[a b::[\xe9]]"]);
    assert_eq!(report.named("skipped"), ["test_shop.py::test_skipped"]);
    let diagnosis = proven(&project, &report, r"test_victim[a b::[\xe9]]", "polluted");
    assert_eq!(diagnosis["culprits"][0], "pytest::test_shop.py::Rates::test_culprit");
    assert_eq!(places(diagnosis), ["shop.py:2 leaves shop.SETTINGS['rate'] changed from 20 to 7"]);
    assert!(!report.0["notes"].to_string().contains("collects its tests again"), "{}", report.0["notes"]);
    assert!([".coverage", "own.xml", ".pytest_cache"].iter().all(|file| !project.root.join(file).exists()));
}

#[test]
#[ignore = "slow"]
fn seeds_repeats_and_thread_switches_find_their_flakes_and_spare_correct_tests() {
    if !has_pytest() {
        return;
    }
    let tests = r#"
import random, threading, pytest
CALLS = []

def test_set(): assert list({"a", "b"}) == ["a", "b"]

def test_draw(): assert random.random() < 0.5

def test_once():
    CALLS.append(1)
    assert len(CALLS) == 1

def run(work):
    gate = threading.Barrier(3)
    threads = [threading.Thread(target=lambda: (gate.wait(), work())) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

def test_claim():
    owners = []
    def claim():
        if not owners:
            owners.append(1)
    run(claim)
    assert owners == [1]

def test_locked():
    owners, lock = [], threading.Lock()
    def claim():
        with lock:
            if not owners:
                owners.append(1)
    run(claim)
    assert owners == [1]

@pytest.mark.parametrize("stack", [[1]])
def test_uses_up_its_case(stack): assert stack.pop() == 1

@pytest.fixture(scope="module")
def rows(): return []

def test_fills_a_fixture(rows):
    rows.append(1)
    assert rows == [1]

class TestInstance:
    def test_is_new(self):
        assert not hasattr(self, "used")
        self.used = True
"#;
    let project = with_files(&[("test_luck.py", tests)]);
    let report = hunt(&project, "--runs 20 --only repeat,preempt", 1);
    assert_eq!(
        report.named("flaky"),
        ["claim", "draw", "once", "set"].map(|name| format!("test_luck.py::test_{name}"))
    );
    for (test, cause) in [("test_set", "randomness"), ("test_draw", "randomness"), ("test_claim", "race")] {
        proven(&project, &report, test, cause);
    }
    let diagnosis = proven(&project, &report, "test_once", "leftover");
    assert_eq!(places(diagnosis), ["test_luck.py:3 leaves test_luck.CALLS changed from [] to [1]"]);
    assert_eq!(report.test("test_once")["plain"]["failures"], 0);
}

#[test]
#[ignore = "slow"]
fn the_zone_is_varied_and_pytests_own_work_calls_for_no_aimed_trials() {
    if !has_pytest() {
        return;
    }
    let tests = "import logging, time\ndef test_epoch():\n    assert time.localtime(0).tm_year == 1970\n\
                 def test_quiet(tmp_path, capfd):\n    logging.error('hello')\n    assert tmp_path.is_dir()\n";
    let project = with_files(&[("test_zone.py", tests)]);
    let report = hunt(&project, "--runs 1 --only zone test_epoch", 1);
    assert_eq!(places(proven(&project, &report, "test_epoch", "timezone")), ["test_zone.py:3 uses the local zone"]);
    let report = hunt(&project, "--runs 1 --only clock,listing,stall test_quiet", 0);
    let used = report.0["conditions"].as_array().unwrap().iter().filter(|condition| condition["trials"] != 0);
    assert!(
        used.clone().all(|condition| ["order", "leftover"].contains(&condition["name"].as_str().unwrap())),
        "{:?}",
        Vec::from_iter(used)
    );
}

#[test]
fn a_failure_is_placed_in_the_project_and_not_in_the_library_that_raised_it() {
    if !has_pytest() {
        return;
    }
    let tests =
        "import unittest\nclass Sums(unittest.TestCase):\n    def test_less(self):\n        self.assertLess(2, 1)\n";
    let project = with_files(&[("test_sums.py", tests)]);
    run(&project, "deflake replay test_less --seed 1").exits(1).says("2 not less than 1\n  at test_sums.py:4");
}

#[test]
#[ignore = "slow"]
fn a_crash_and_a_hang_are_named_and_the_rest_still_run() {
    if !has_pytest() {
        return;
    }
    let tests = "import os, threading\ndef test_crash(): os._exit(3)\ndef test_hang(): threading.Event().wait()\n\
                 def test_last(): assert True\n";
    let settings = "[[test]]\nmatch = '*hang'\ntimeout = '200ms'\n";
    let project = with_files(&[("test_ends.py", tests), ("deflake.toml", settings)]);
    let report = hunt(&project, "--runs 2 --plain", 3);
    assert_eq!(
        ["test_crash", "test_hang"].map(|test| &report.test(test)["failure"]["status"]),
        ["crashed", "timed-out"]
    );
    assert_eq!(report.named("passed"), ["test_ends.py::test_last"]);
}

#[test]
fn changing_ids_and_imports_that_cannot_be_forked_still_get_their_runs() {
    if !has_pytest() {
        return;
    }
    let tests = "import os, tempfile, pytest\nHOME = tempfile.mkdtemp()\n\
                 @pytest.mark.parametrize('process', [os.getpid()])\ndef test_home(process):\n    os.mkdir(HOME + '/new')\n";
    let project = with_files(&[("test_home.py", tests)]);
    run(&project, "deflake --runs 3 --plain --out out").exits(0).says("importing the tests uses the temp folder");
    assert_eq!(project.report().tests()[0]["runs"], 3);
}

#[test]
fn a_suite_that_cannot_start_says_why() {
    if !has_pytest() {
        return;
    }
    let project = with_files(&[("test_shop.py", "import no_such_module\n"), ("uv.lock", "")]);
    run(&project, "deflake").exits(4).says("could not collect test_shop.py").says("No module named 'no_such_module'");
    run(&project, "deflake -- --no-such-flag").exits(4).says("unrecognized arguments: --no-such-flag");
    run(&project, "unset VIRTUAL_ENV; PATH=/nowhere deflake").exits(4).says("cannot find pytest").says("uv sync");
}

#[test]
#[ignore = "slow"]
fn a_generator_that_seeds_itself_on_import_follows_the_seed_and_one_with_a_seed_is_left_alone() {
    if !has_pytest() {
        return;
    }
    let tests = "import copy, random
LOOSE, PINNED, COPIED = random.Random(), random.Random(7), random.Random()
COPY = copy.deepcopy(COPIED)
def test_rare(): assert LOOSE.randrange(12) > 0
def test_pinned(): assert PINNED.random() == random.Random(7).random()
def test_copied(): assert COPIED.random() == COPY.random()
";
    let project = with_files(&[("pytest.ini", "[pytest]\n"), ("test_draws.py", tests)]);
    let report = hunt(&project, "--runs 2 --only entropy", 1);
    assert_eq!(report.named("flaky"), ["test_draws.py::test_rare"]);
    proven(&project, &report, "test_rare", "randomness");
}

#[test]
#[ignore = "slow"]
fn a_write_to_a_child_that_has_ended_is_a_race() {
    if !has_pytest() {
        return;
    }
    let tests = "import subprocess
def test_feeds():
    with subprocess.Popen(['sleep', '0.02'], stdin=subprocess.PIPE, bufsize=0) as child:
        child.stdin.write(b'x')
";
    let project = with_files(&[("pytest.ini", "[pytest]\n"), ("test_child.py", tests)]);
    let report = hunt(&project, "--runs 2 --only stall", 1);
    assert_eq!(places(proven(&project, &report, "test_feeds", "race")), ["test_child.py:3 starts a child"]);
}

#[test]
fn one_workers_order_is_rebuilt_from_an_xdist_log() {
    if !has_pytest() {
        return;
    }
    let tests = "STATE = []
def test_victim(): assert not STATE
def test_cleaner(): STATE.clear()
def test_polluter(): STATE.append(1)
";
    let log = "[gw1] [ 33%] PASSED test_x.py::test_polluter\n[gw0] [ 66%] PASSED test_x.py::test_cleaner\n\
               [gw1] [100%] FAILED test_x.py::test_victim\n____ test_victim ____\nE   assert not [1]\ntest_x.py:2: AssertionError\n";
    let project = with_files(&[("pytest.ini", "[pytest]\n"), ("test_x.py", tests), ("ci.log", log)]);
    run(&project, "cargo-deflake explain --log ci.log --runs 1 --plain --out out")
        .exits(1)
        .says("matches the failure in the log");
    assert_eq!(project.report().test("test_victim")["diagnosis"]["polluter"], "pytest::test_x.py::test_polluter");
}

#[test]
#[ignore = "slow"]
fn aimed_trials_skip_the_waits_of_an_idle_loop_and_blame_no_test_that_needs_them() {
    // `os.times` is a clock that does not leap.
    let tests = "import asyncio, os, pathlib, time

def wait():
    time.localtime()
    timer, real = time.monotonic(), os.times().elapsed
    asyncio.run(asyncio.sleep(1))
    assert time.monotonic() - timer > 0.9
    return os.times().elapsed - real

def test_sleeps():
    if wait() < 0.9:
        pathlib.Path(os.environ['SKIPPED']).touch()

def test_needs_real_time():
    assert wait() > 0.9
";
    if !has_pytest() {
        return;
    }
    let project = with_files(&[("test_loop.py", tests)]);
    let hunt = "export SKIPPED=$PWD/../skipped; deflake --seed 1 --runs 1 --only zone --out out";
    run(&project, &format!("{hunt} sleeps && test -e ../skipped")).exits(0);
    run(&project, &format!("{hunt} real")).exits(0);
    assert_eq!(project.report().test("test_needs_real_time")["failures"], 0);
}

#[test]
fn no_test_fails_for_the_repeat_of_a_doctest_or_of_an_iterator() {
    if !has_pytest() {
        return;
    }
    let example = "'''\n>>> 1\n1\n'''\n";
    let project = with_files(&[
        ("pytest.ini", "[pytest]\naddopts = --doctest-modules -p no:randomly\n"),
        ("shop/__init__.py", ""),
        ("shop/cart.py", example),
        ("shop/till.py", example),
        ("tests/test_shop.py", "def test_after(): pass\n"),
        (
            "tests/test_sum.py",
            "import pytest\n@pytest.mark.parametrize('n', [[iter([1])]])\ndef test_sum(n): assert sum(*n)",
        ),
    ]);
    assert_eq!(hunt(&project, "--runs 1 --only repeat", 0).test("test_after")["failures"], 0);
}

#[test]
fn a_fixture_that_fakes_pytests_clock_makes_no_test_slow() {
    if !has_pytest() {
        return;
    }
    let tests = "import _pytest.timing as timing, pytest, time
@pytest.fixture(autouse=True)
def frozen():
    timing.perf_counter = lambda: -1e9
    yield
    timing.perf_counter = time.perf_counter
def test_quick(): pass
";
    let report = hunt(&with_files(&[("test_shop.py", tests)]), "--runs 1 --plain", 0);
    assert!(report.test("test_quick")["seconds"].as_f64().unwrap() < 3600.0);
}
