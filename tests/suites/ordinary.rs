//! Projects as teams really set them up start, and get no false alarm.

use super::{has_pytest, hunt, run, with_files};
use crate::support::Project;

#[test]
#[ignore = "slow"]
fn an_order_that_a_plugin_insists_on_is_kept() {
    if !has_pytest() {
        return;
    }
    let project = Project::copy_of("tests/fixtures/django");
    let report = hunt(&project, "--runs 4 --plain --no-explain", 0);
    assert_eq!(report.named("passed").len(), 3);
    (1..=3).for_each(|seed| _ = run(&project, &format!("deflake gate --seed {seed}")).exits(0));
}

#[test]
fn a_hypothesis_method_is_not_run_on_two_instances() {
    let source = "from hypothesis import given, strategies\nclass TestFlag:\n    @given(strategies.booleans())\n    \
                  def test_flag(self, flag):\n        assert flag in (True, False)\n";
    if has_pytest() {
        let project = with_files(&[("pytest.ini", "[pytest]\n"), ("test_flag.py", source)]);
        assert_eq!(hunt(&project, "--runs 2 --only repeat --no-explain", 0).named("passed").len(), 1);
    }
}

#[test]
fn pytest_randomly_still_reseeds_and_keeps_a_seed_that_the_team_has_set() {
    let source = "def test_draws(request):\n    \
                  print('seed', request.config.option.randomly_seed, request.config.option.randomly_reset_seed)\n    assert False\n";
    if has_pytest() {
        let project = with_files(&[
            ("pytest.ini", "[pytest]\naddopts = -p randomly --randomly-seed=1234\n"),
            ("test_ids.py", source),
        ]);
        run(&project, "deflake gate").exits(1).says("seed 1234 True");
    }
}

#[test]
fn the_gate_fails_when_a_suite_cannot_run_or_no_test_did() {
    if !has_pytest() {
        return;
    }
    let project = Project::rust("#[test] fn adds() {}");
    project.write("pytest.ini", "[pytest]\n");
    project.write(
        "test_sums.py",
        "import os, pytest\n@pytest.mark.skipif('SKIP' in os.environ, reason='')\ndef test_adds(): pass\n",
    );
    run(&project, "deflake gate").exits(0).says("2 passed");
    let bare = "$VIRTUAL_ENV/bin/python -m venv --without-pip bare && VIRTUAL_ENV=$PWD/bare deflake gate";
    run(&project, bare).exits(5).says("NOT RUN  the pytest tests are left out");
    run(&project, "SKIP=1 deflake gate --runner pytest").exits(4).says("no test ran");
    run(&project, "deflake gate --runner pytest -- --setup-only").exits(4);
}

#[test]
#[ignore = "slow"]
fn each_replay_of_a_red_gate_fails_and_none_is_given_for_luck() {
    if !has_pytest() {
        return;
    }
    let fillers: String = (0..4).map(|nth| format!("def test_{nth}(): pass\n")).collect();
    let project = with_files(&[
        ("pytest.ini", "[pytest]\n"),
        ("test_a.py", &format!("import os\ndef test_pollutes(): os.dirty = True\n{fillers}")),
        ("test_b.py", &format!("import os\ndef test_victim(): assert not hasattr(os, 'dirty')\n{fillers}")),
    ]);
    let gates = (1..20).map(|seed| run(&project, &format!("deflake gate --seed {seed}")));
    let replays = gates.filter_map(|gate| Some(gate.stdout.split_once("  replay")?.1.lines().next()?.to_owned()));
    assert_eq!(replays.take(2).map(|replay| run(&project, &replay).code).collect::<Vec<_>>(), [Some(1); 2]);
    let once = Project::rust("#[test] fn once() { std::fs::File::create_new(\"target/mark\").unwrap_err(); }");
    once.deflake("gate --lib").exits(1).says("no replay is known to fail; cargo deflake explain shop::lib::once");
}

#[test]
#[ignore = "slow"]
fn a_secret_in_an_id_is_written_nowhere_and_the_test_still_matches_and_replays() {
    if !has_pytest() {
        return;
    }
    let source = "import os, random, pytest\n@pytest.mark.parametrize('url', [os.environ['DATABASE_URL']])\n\
                  def test_connects(url):\n    assert random.random() < 0.5, os.environ['STRIPE_KEY']\n";
    let project = with_files(&[("pytest.ini", "[pytest]\n"), ("test_db.py", source)]);
    let with = |password: &str, line: &str| {
        let secrets =
            format!("export DATABASE_URL=pg://app:{password}@db STRIPE_KEY=sk4Hidden PYTHONDONTWRITEBYTECODE=1");
        run(&project, &format!("{secrets}; ({line}) >>said 2>&1"))
    };
    with("pw1Hidden", "deflake --seed 1 --runs 12 --plain --out out").exits(1);
    with("pw1Hidden", project.report().replay("test_connects[pg://app:***@db]")).exits(1);
    with("pw1Hidden", "deflake quarantine add --from-hunt --out out").exits(0);
    with("pw2Hidden", "for seed in 1 2 3 4 5 6; do deflake gate --seed $seed || exit; done").exits(0);
    assert!(project.read("said").contains("QUARANTINED"));
    project.shell("grep -rla Hidden .").exits(1);
}

#[test]
#[cfg(unix)]
fn vitest_runs_under_a_dom() {
    let Some(project) = crate::js::install(Project::empty(), "vitest run --environment jsdom --globals") else {
        return;
    };
    project.write("page.test.js", "it('makes one', () => expect(document.createElement('p').tagName).toBe('P'));");
    project.deflake("gate").exits(0).says("1 passed");
}

/// `.ci/versions` sets `OLD_RUST` to the folders of older toolchains.
#[test]
fn a_doctest_is_rerun_by_each_toolchain() {
    let old = std::env::var_os("OLD_RUST").unwrap_or_default();
    let folders = std::env::split_paths(&old).filter(|folder| folder.exists()).map(Some);
    for folder in folders.chain([None]) {
        let project = Project::rust(
            "/// ```\n/// use std::hash::{BuildHasher, RandomState};\n/// assert!(RandomState::new().hash_one(0) % 2 == 0);\n/// ```\n\
             /// ```should_panic\n/// panic!()\n/// ```\n/// ```compile_fail,E0001\n/// no\n/// ```\npub fn coin() {}",
        );
        let edition = if folder.as_ref().is_some_and(|folder| folder.ends_with("rust-1.82")) { "2021" } else { "2024" };
        project.write("Cargo.toml", &project.read("Cargo.toml").replace("2021", edition));
        let path = folder.map(|folder| format!("unset CARGO RUSTUP_TOOLCHAIN; PATH='{}/bin':$PATH", folder.display()));
        project.shell(&format!("{} cargo-deflake --doc --seed 1 --out out --plain", path.unwrap_or_default())).exits(1);
        assert_eq!([project.report().named("flaky").len(), project.report().named("passed").len()], [1, 1]);
    }
}
