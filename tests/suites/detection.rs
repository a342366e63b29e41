use super::{has_go, has_pytest, hunt, run, with_files};

const PASSING: &str = "def test_passes(): assert 1 + 1 == 2\n";

#[test]
#[ignore = "slow"]
fn projects_below_the_top_are_hunted_into_one_report_and_replayed_by_id() {
    if !has_pytest() || !has_go() {
        return;
    }
    let project = with_files(&[
        ("api/pyproject.toml", ""),
        ("api/tests/test_api.py", "def test_wrong(): assert 1 + 1 == 3\n"),
        ("till/go.mod", "module till\ngo 1.21\n"),
        ("till/cash/cash_test.go", "package cash\nimport \"testing\"\nfunc TestSum(t *testing.T) { t.Log(1) }\n"),
    ]);
    let report = hunt(&project, "--runs 2 --plain", 3);
    let files =
        ["go/till/cash::TestSum", "pytest/api::tests/test_api.py::test_wrong"].map(|id| &report.test(id)["file"]);
    assert_eq!(files, ["till/cash/cash_test.go", "api/tests/test_api.py"]);
    let replayed = run(&project, report.replay("test_wrong"));
    assert!(!replayed.exits(1).stderr.contains("Go package"), "{}", replayed.stderr);
    run(&project, "deflake -- -x").exits(2).says("choose with --runner or --suite");
}

#[test]
fn a_named_suite_has_its_own_folder_command_arguments_and_environment() {
    if !has_pytest() {
        return;
    }
    let settings = r#"
        [[suite]]
        name = "api"
        runner = "pytest"
        folder = "services/api"
        command = "sh start.sh"
        args = ["-k", "not left_out"]
        env = { MODE = "strict", PYTHONPATH = "lib" }

        [[suite]]
        name = "other"
        folder = "other"
    "#;
    let tests = "import os, helper\ndef test_mode(): assert os.environ['MODE'] + os.environ['BY'] == 'strictscript'\n\
                 def test_left_out(): assert False\n";
    let project = with_files(&[
        ("deflake.toml", settings),
        ("services/api/start.sh", "BY=script exec \"$VIRTUAL_ENV/bin/python\" -m pytest \"$@\"\n"),
        ("services/api/lib/helper.py", ""),
        ("services/api/test_api.py", tests),
        ("other/test_other.py", PASSING),
    ]);
    let report = hunt(&project, "--runs 2 --plain --suite api", 0);
    assert_eq!(report.tests().len(), 1);
    assert_eq!(report.test("api::test_api.py::test_mode")["verdict"], "passed");
    run(&project, "deflake --suite web").exits(2).says("no suite called web").says("api, other");
}

#[test]
fn a_detected_suite_with_no_framework_is_left_out_only_beside_another() {
    if !has_pytest() {
        return;
    }
    let project = with_files(&[("go.mod", "module till\n"), ("pytest.ini", ""), ("test_api.py", PASSING)]);
    run(&project, "PATH=/nowhere deflake --runs 1 --plain").exits(0).says("the go tests are left out: cannot run go");
    assert!(project.root.join(".deflake/report.json").exists());
    run(&project, "PATH=/nowhere deflake --runner go").exits(4).says("install Go");
}

#[test]
fn bad_settings_and_an_empty_folder_are_explained() {
    let project = with_files(&[]);
    run(&project, "deflake").exits(4).says("found no tests");
    run(&project, "deflake --runner go --lib").exits(2).says("cargo's flags mean nothing to go");
    for (suite, complaint) in [
        ("name = 'a::b'", "only letters"),
        ("name = 'a'\nrunner = 'nose'", "no runner `nose`"),
        ("name = 'a'\nfolder = 'gone'", "there is no folder"),
        ("name = 'a'", "set `runner`"),
        ("name = 'a'\n[[suite]]\nname = 'a'", "two suites called a"),
    ] {
        project.write("deflake.toml", &format!("[[suite]]\n{suite}\n"));
        run(&project, "deflake").exits(2).says(complaint);
    }
}

#[test]
fn a_suite_that_cannot_start_is_named_and_the_others_are_hunted() {
    if !has_pytest() {
        return;
    }
    let project = with_files(&[
        ("api/pytest.ini", ""),
        ("api/test_api.py", "import left_out\n"),
        ("web/pytest.ini", ""),
        ("web/test_web.py", PASSING),
    ]);
    let report = hunt(&project, "--runs 2 --plain", 4);
    assert_eq!((report.named("passed").len(), &report.0["stopped"]), (1, &"error".into()));
    assert!(report.0["notes"].to_string().contains("the pytest/api tests could not start"));
    assert!(project.read("out/junit.xml").contains("the hunt is incomplete"));
    run(&project, "deflake gate").exits(4).says("left_out");
}

#[test]
#[cfg(unix)]
fn since_narrows_each_suite_to_the_tests_that_a_change_reaches() {
    if !has_pytest() || !has_go() {
        return;
    }
    let go_test = |package: &str, uses: &str| {
        format!("package {package}\nimport (\"testing\"; _ \"{uses}\")\nfunc TestIt(t *testing.T) {{ t.Log(1) }}\n")
    };
    let project = with_files(&[
        (".gitignore", "out\n__pycache__\nnode_modules\npackage.json\n"),
        ("api/pytest.ini", ""),
        ("api/tax.py", ""),
        ("api/test_tax.py", &format!("import tax\n{PASSING}")),
        ("api/test_other.py", PASSING),
        ("till/go.mod", "module till\ngo 1.21\n"),
        ("till/coins/coins.go", "package coins\n"),
        ("till/cash/cash.go", "package cash\nimport _ \"till/coins\"\n"),
        ("till/user/user_test.go", &go_test("user", "till/cash")),
        ("till/other/other_test.go", &go_test("other", "fmt")),
        ("web/price.js", ""),
        ("web/price.test.js", "require('./price.js'); test('a', () => {});"),
        ("web/other.test.js", "test('a', () => {});"),
    ]);
    let Some(project) = crate::js::install(project, "bun test") else { return };
    project.shell("mv package.json web").exits(0);
    project.commit();
    run(&project, "deflake --since HEAD --out out").exits(0).says("the changes can affect none");
    let reached = [
        ("api/tax.py", "api/test_tax.py"),
        ("till/coins/coins.go", "till/user/user_test.go"),
        ("web/price.js", "web/price.test.js"),
    ];
    for (changed, test) in reached {
        let folder = changed.split('/').next().unwrap();
        run(&project, &format!("git checkout -q . && echo >> {changed} && cd {folder} && deflake --runs 2 --plain --since HEAD --out ../out")).exits(0);
        let files: Vec<_> =
            project.report().tests().iter().map(|it| format!("{folder}/{}", it["file"].as_str().unwrap())).collect();
        assert_eq!(files, [test]);
    }
}

#[test]
#[ignore = "slow"]
fn the_members_of_a_uv_workspace_run_with_their_own_settings_beside_its_top() {
    if !has_pytest() {
        return;
    }
    let project = with_files(&[
        ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['libs/*']\n"),
        ("tests/test_it.py", PASSING),
        ("libs/till/pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['src']\n"),
        ("libs/till/src/till.py", ""),
        ("libs/till/tests/test_it.py", &format!("import till\n{PASSING}")),
    ]);
    let report = hunt(&project, "--runs 1 --plain", 0);
    let ids = Vec::from_iter(report.tests().iter().map(|test| test["id"].as_str().unwrap()));
    assert_eq!(ids, ["pytest::tests/test_it.py::test_passes", "pytest/libs/till::tests/test_it.py::test_passes"]);
    ids.iter().for_each(|id| _ = run(&project, &format!("deflake replay {id}")).exits(0));
    let config = project.read("pyproject.toml") + "[tool.pytest.ini_options]\ntestpaths = [\n  'tests',\n]\n";
    project.write("pyproject.toml", &config);
    assert_eq!(hunt(&project, "--runs 1 --plain", 0).tests().len(), 2);
    assert_eq!(hunt(&project, "--runs 1 --plain -- tests/test_it.py", 0).tests().len(), 1);
}
