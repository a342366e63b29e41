use crate::support::Project;

#[test]
fn each_mistake_gets_its_exit_code_and_names_the_cause() {
    let project = Project::rust("#[test] fn fine() {}");
    project.deflake("--runs 0").exits(2).says("at least 1");
    project.deflake("--timeout soon").exits(2).says("not a length of time");
    project.deflake("no_such_test --lib").exits(4).says("no test matches no_such_test");
    project.deflake("--lib --out /proc/nowhere").exits(5).says("cannot write to the output folder");
    project.deflake("replay").exits(2).says("hunt first");
    project.deflake("replay fine --with weather=bad").exits(2).says("not a condition");
    project.write("src/lib.rs", "fn broken( {");
    project.deflake("").exits(4).says("unclosed delimiter");
}

#[test]
fn out_never_replaces_a_file_that_deflake_did_not_write() {
    let project = Project::rust("#[test] fn fine() {}");
    project.write("mine/report.md", "my notes");
    project.deflake("--lib --out mine").exits(2).says("was not written by deflake");
    assert_eq!(project.read("mine/report.md"), "my notes");
    project.write("out/runs/mine.txt", "my notes");
    project.hunt("--lib --runs 1", 0);
    project.hunt("--lib --runs 2", 0);
    assert_eq!(project.read("out/runs/mine.txt"), "my notes");
    assert!(project.read("out/previous/report.json").contains("\"runs\":1"));
}

#[test]
fn a_report_that_cannot_be_written_is_an_error_and_not_a_pass() {
    let project = Project::rust("#[test] fn fine() {}");
    project.hunt("--lib --runs 1", 0);
    // Between two trials, this leaves no way to write the report.
    project.write("deflake.toml", "after-run = \"rm -rf out && ln -sf /dev/full out\"\n");
    project.deflake("--lib --runs 1 --out out").exits(5).says("cannot write");
}

#[test]
fn a_filter_that_matches_nothing_is_named_and_may_be_a_mistyped_subcommand() {
    let project = Project::rust("#[test] fn totals() {} #[test] fn list() {}");
    for words in ["verfy", "verfy totals"] {
        project.deflake(&format!("{words} --lib")).exits(4).says("did you mean `cargo deflake verify`?");
    }
    project.deflake("list --lib --runs 1 --plain").exits(0);
    project.deflake("hunt totals gone --lib --runs 1 --plain").exits(0).says("no test matches gone");
}
