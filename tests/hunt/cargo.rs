use crate::support::Project;

fn workspace() -> Project {
    let project = Project::empty();
    let package = |name: &str, more: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"1.2.3\"\nedition = \"2021\"\n{more}")
    };
    project.write("Cargo.toml", "[workspace]\nmembers = [\"app\", \"util\"]\nresolver = \"2\"\n");
    project.write(".cargo/config.toml", "[env]\nFROM_CONFIG = \"yes\"\n");
    project.write("util/Cargo.toml", &package("util", "[features]\nextra = []\n"));
    project.write(
        "util/src/lib.rs",
        "#[test] fn same() {} #[cfg(feature = \"extra\")] #[test] fn extra() {} #[test] #[ignore] fn slow() {}",
    );
    project.write("app/Cargo.toml", &package("app", "[[test]]\nname = \"plain\"\nharness = false\n"));
    project.write("app/build.rs", "fn main() { println!(\"cargo::rustc-env=FROM_BUILD=yes\"); }");
    project.write("app/src/main.rs", "fn main() {} #[test] fn same() {}");
    project.write("app/tests/plain.rs", "fn main() { assert_eq!(std::env::args().count(), 1); }");
    project.write(
        "app/tests/environment.rs",
        r#"#[test] fn is_cargos() {
            let variable = |name| std::env::var(name).unwrap();
            assert_eq!([variable("FROM_CONFIG"), variable("FROM_BUILD"), variable("CARGO_PKG_VERSION")], ["yes", "yes", "1.2.3"]);
            assert_eq!(std::env::current_dir().unwrap().to_str().unwrap(), variable("CARGO_MANIFEST_DIR"));
            assert!(std::path::Path::new(&variable("OUT_DIR")).is_dir());
            assert!(std::process::Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success());
        }"#,
    );
    project
}

#[test]
fn cargos_flags_choose_the_tests_and_they_get_cargos_environment() {
    let project = workspace();
    let passed = |flags: &str| {
        let report = project.hunt(&format!("--runs 3 --plain {flags}"), 0);
        let ids = report
            .tests()
            .iter()
            .filter(|test| test["verdict"] == "passed")
            .map(|test| test["id"].as_str().unwrap().to_owned());
        ids.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    assert_eq!(
        passed(""),
        ["app::bin/app::same", "app::test/environment::is_cargos", "app::test/plain::plain", "util::lib::same"]
    );
    assert_eq!(passed("-p util --lib --features extra --skip same --offline"), ["util::lib::extra"]);
    assert_eq!(passed("--manifest-path util/Cargo.toml --lib --ignored"), ["util::lib::slow"]);
    assert_eq!(passed("--tests -- --exact is_cargos cargos"), ["app::test/environment::is_cargos"]);
    project.deflake("replay same --seed 1 --tests").exits(2).says("names 2 tests");
}

#[test]
fn a_configured_target_runner_is_used() {
    let project =
        Project::rust("#[test] fn wrapped() { assert!(std::env::var(\"WRAPPED\").is_ok()); } #[test] fn other() {}");
    project.write(".cargo/config.toml", "[target.'cfg(all())']\nrunner = [\"env\", \"WRAPPED=1\"]\n");
    assert_eq!(project.hunt("--runs 3 --lib", 0).named("passed"), ["other", "wrapped"]);
}

#[test]
#[ignore = "slow"]
fn doctests_of_every_kind_are_hunted_in_both_editions() {
    let blocks = [
        ("", "assert_eq!(Vec::from_iter(std::collections::HashSet::from([1, 2])), [1, 2]);"),
        ("", "assert!(true);"),
        ("should_panic", "panic!();"),
        ("no_run", "loop {}"),
        ("ignore", "nonsense"),
    ];
    let library =
        blocks.map(|(kind, code)| format!("/// ```{kind}\n/// {code}\n/// ```\n")).concat() + "pub fn item() {}\n";
    for edition in ["2021", "2024"] {
        let project = Project::rust(&library);
        project.write("Cargo.toml", &project.read("Cargo.toml").replace("2021", edition));
        project.write("build.rs", "fn main() { println!(\"cargo::rerun-if-env-changed=RUSTC_BOOTSTRAP\"); }");
        project.shell("cargo build").exits(0);
        let report = project.hunt("--doc --runs 20", 1);
        assert!(!project.shell("cargo build").stderr.contains("Compiling"), "the user's build is still fresh");
        let verdicts: Vec<_> = report.tests().iter().map(|test| test["verdict"].as_str().unwrap()).collect();
        assert_eq!(verdicts, ["flaky", "passed", "passed", "skipped", "skipped"], "in {edition}");
        project.write("src/lib.rs", &format!("\n\n{library}"));
        project.shell(report.replay("shop::doc::src/lib.rs - item")).exits(1).says("item (line 3)");
    }
}

#[test]
fn an_id_finds_its_test_in_a_member_that_is_not_built_by_default() {
    let project = Project::rust("");
    project.write("Cargo.toml", &format!("{}members = ['till']\n", project.read("Cargo.toml")));
    project.write("till/Cargo.toml", "[package]\nname = 'till'\nedition = '2021'\n");
    project.write("till/tests/coins.rs", "#[test] fn counts() { panic!(\"one short\") }");
    project.deflake("replay till::test/coins::counts --seed 1").exits(1).says("one short");
}
