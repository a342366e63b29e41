//! `--runner command`: JUnit XML, TAP and exit codes.

use crate::support::{Project, has_tool};

const QUICK: &str = "--runs 12 --without zone,locale --runner command";
/// Writes a report to `$2`, in which `odd` fails under an odd seed.
const JUNIT: &str = r#"[ $(($1 % 2)) = 1 ] && failure='<failure message="an odd seed"/>'
mkdir -p "$(dirname "$2")"
echo "<testsuite name='s'><testcase classname='Shop' name='odd'>$failure</testcase>
<testcase classname='Shop' name='sound'/></testsuite>" > "$2"
[ -z "$failure" ]"#;

#[test]
fn a_failure_in_junit_xml_is_laid_on_the_seed_and_replays() {
    for destination in ["{junit}", "build/results/TEST-shop.xml"] {
        let project = Project::empty();
        project.write("run.sh", JUNIT);
        let report = project.hunt(&format!("{QUICK} -- sh run.sh {{seed}} {destination}"), 1);
        assert_eq!(report.named("flaky"), ["Shop::odd"]);
        assert_eq!(report.named("passed"), ["(the command)", "Shop::sound"]);
        assert_eq!(report.test("odd")["diagnosis"]["cause"], "randomness");
        project.shell(report.replay("odd")).exits(1).says("an odd seed");
    }
}

#[test]
fn a_result_file_from_an_earlier_run_is_not_read() {
    let project = Project::empty();
    project.write("run.sh", JUNIT);
    project.write(
        "deflake.toml",
        "[[suite]]\nname = 'once'\nrunner = 'command'\ncommand = 'test -e r.xml || sh run.sh 0 r.xml'\n",
    );
    let report = project.hunt("--runs 2", 5);
    assert_eq!(report.named("not-run"), ["Shop::odd", "Shop::sound"]);
}

#[test]
#[ignore = "slow"]
fn with_no_results_the_exit_code_is_judged_and_a_hang_is_ended() {
    let project = Project::empty();
    let report = project.hunt(&format!("{QUICK} -- sh -c 'echo unlucky; exit $(({{seed}} % 2))'"), 1);
    project.shell(report.replay("(the command)")).exits(1).says("unlucky");
    let hangs = "sh -c 'test -e listed && exec tail -f /dev/null; touch listed'";
    assert_eq!(project.hunt(&format!("--timeout 1s {QUICK} -- {hangs}"), 3).named("broken"), ["(the command)"]);
}

#[test]
fn the_tap_of_nodes_own_runner_is_read() {
    if !has_tool("node", &["--version"]) {
        return;
    }
    let project = Project::empty();
    let tests = "const { describe, it } = require('node:test');
        describe('cart', () => { it('adds', () => {}); it('totals', () => { throw new Error('off by one'); }); });";
    project.write("cart.js", tests);
    let flags = "--runner command -- node --test-reporter=tap cart.js";
    project.deflake(&format!("replay 'cart > totals' --seed 1 {flags}")).exits(1).says("off by one");
    project.deflake(&format!("replay 'cart > adds' --seed 1 {flags}")).exits(0);
}

#[test]
fn a_command_that_cannot_give_results_is_refused() {
    let project = Project::empty();
    project.deflake("--runner command").exits(2).says("give the command");
    project.deflake("--runner command -- no-such-program").exits(4).says("cannot run no-such-program");
    project.deflake("--runner command -- true {junit}").exits(4).says("wrote no test results");
    project.deflake("--runner command -- sh -c 'echo \"<testsuite><testcase\" > {junit}'").exits(4).says("junit.xml");
}
