//! The gate, admission and history on suites that are not plain `cargo test`.

use super::*;

#[test]
fn a_go_test_has_one_record_and_one_quarantine_entry_under_both_of_its_names() {
    if !has_tool("go", &["version"]) {
        return;
    }
    let repo = Repo::new();
    repo.write("go.mod", "module example.com/shop\n\ngo 1.19\n");
    repo.write("cart/cart_test.go", "package cart\nimport \"testing\"\nfunc TestTotals(t *testing.T) {}\n");
    repo.write(
        "run.xml",
        "<testsuite name='example.com/shop/cart'>
         <testcase classname='example.com/shop/cart' name='TestTotals'><failure/></testcase></testsuite>",
    );
    repo.commit();
    repo.deflake("gate --junit run.xml").exits(1);
    repo.deflake("gate").exits(0);
    repo.deflake("history").says("1 test ").says("FLAKY").says("go/cart::TestTotals");
    repo.deflake("quarantine add TestTotals").exits(0).says("go/cart::TestTotals");
    repo.deflake("gate --junit run.xml").exits(0).says("QUARANTINED");
    repo.deflake("--from run.xml --plain --runs 2").exits(0).says("hunting 1 test");
}

#[test]
#[ignore = "slow"]
fn pytest_tests_are_gated_and_admitted() {
    let venv = std::env::var("PYTEST_VENV").unwrap_or_else(|_| "$PYTEST_VENV".to_owned());
    if !has_tool(&format!("{venv}/bin/python"), &["-c", "import pytest"]) {
        return;
    }
    let repo = Repo::new();
    let deflake = |line| Ran::of(repo.deflake_command(line).env("VIRTUAL_ENV", &venv));
    repo.write(".gitignore", "target\n__pycache__\n");
    repo.write("pytest.ini", "[pytest]\n");
    let old = "def test_broken():\n    assert 1 == 2\n";
    repo.write("test_cart.py", old);
    repo.commit();
    deflake("gate").exits(1).says("FAILED  pytest::test_cart.py::test_broken");
    repo.write("test_cart.py", &format!("{old}\n\ndef test_new():\n    assert 1 == 1\n"));
    deflake("admit --since main").exits(0).says("1 of 1 test").says("test\\_new");
}

#[test]
fn tests_that_nextest_keeps_apart_are_gated_and_admitted_apart() {
    let repo = Repo::of(Project::rust(
        "fn claim() { assert!(std::env::var(\"TILL\").is_err()); std::env::set_var(\"TILL\", \"taken\"); }
         mod claims { #[test] fn case_1() { super::claim() } #[test] fn case_2() { super::claim() } }
         #[test] fn slow() { panic!() }",
    ));
    repo.write(".config/nextest.toml", "[profile.default]\ndefault-filter = 'not test(slow)'\n");
    repo.deflake("gate --lib").exits(0).says("2 passed");
    repo.deflake("admit --lib claims").exits(0).says("2 of 2 tests admitted");
}
