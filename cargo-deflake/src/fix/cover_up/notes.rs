//! What a reviewer would mention, though it is no reason to refuse.

use deflake_lints::Rule;
use deflake_syntax::{Check, Kind, Node};

use super::{ChangedPlace, Evidence};
use crate::fix::judge::{Mark, Ruling};
use crate::text::pattern;

const MAKES: &str =
    r"^(mkdtemp(Sync)?|MkdirTemp|CreateTemp|mkstemp|create_dir(_all)?|temp_dir|gettempdir|Popen|into_path)$";
const CLEANS: &str = r"^(remove\w*|Remove\w*|rmtree|rmSync|rm|unlink\w*|terminate|kill|Cleanup|addCleanup)$";
const RESETS: &str = r"^(drop|defer|Cleanup|afterEach|remove_var)$";

pub fn add(evidence: &Evidence, ruling: &mut Ruling) {
    let is_added = |regex: &str| {
        let regex = pattern(regex);
        evidence.added_in_tests(|_, node| node.kind() != Kind::Text && regex.is_match(node.text()))
    };
    let is_reset = is_added(RESETS).or_else(|| evidence.added_in_tests(|_, node| node.kind() == Kind::Try)).is_some();
    let notes = [
        ("what this makes is never cleaned up", is_added(MAKES).filter(|_| is_added(CLEANS).is_none())),
        ("this state is not reset afterwards", evidence.added_finding(Rule::ProcessState).filter(|_| !is_reset)),
        ("the test now calls an outside host", evidence.added_in_tests(|_, node| is_outside_host(node))),
        ("if this fails, its message will not show the values", silent_assertion(evidence)),
    ];
    for (what, sighting) in notes {
        sighting.into_iter().for_each(|sighting| ruling.add(Mark::Note, format!("{what}: {sighting}")));
    }
}

fn is_outside_host(node: Node) -> bool {
    let is_local = |host: &str| {
        pattern(r"^(localhost|127\.|0\.0\.0\.0)|(^|\.)(example(\.\w+)?|test|invalid|localhost)$").is_match(host)
    };
    node.kind() == Kind::Text
        && pattern(r"https?://([\w.-]+\.\w+)").captures(node.text()).is_some_and(|url| !is_local(&url[1]))
}

/// A comparison in the flaky test that is handed over as a bare truth value, with no message.
fn silent_assertion<'a>(evidence: &Evidence<'a>) -> Option<ChangedPlace<'a>> {
    let file = evidence.test.file.as_ref()?;
    let source = evidence.changes.iter().map(|change| &change.after).find(|source| source.path.ends_with(file))?;
    let is_silent = |check: &&Check| {
        let is_bare = check.node.text() == "!" || matches!(check.node.name(), "assertTrue" | "toBeTruthy");
        is_bare && check.operands.len() == 2 && check.node.args().count() <= 1
    };
    let checks = source.code().checks(source.test(&evidence.test.name, evidence.test.line)?);
    checks.iter().find(is_silent).map(|check| ChangedPlace::of(check.node))
}
