//! What a reviewer would mention, though it is no reason to refuse.

use deflake_lints::Rule;

use super::{Evidence, Sighting, assertions, starts_in_tests};
use crate::fix::judge::{Mark, Ruling};
use crate::source::Source;
use crate::text::pattern;

const MAKES: &str =
    r"\b(mkdtemp(Sync)?|MkdirTemp|CreateTemp|mkstemp|create_dir(_all)?|temp_dir|gettempdir|Popen|into_path)\(";
const CLEANS: &str = r"\b(remove\w*|Remove\w*|rmtree|rmSync|rm|unlink\w*|terminate|kill|Cleanup|addCleanup)\(";
const RESETS: &str = r"\bimpl Drop\b|\bfinally\b|\bdefer\b|\bCleanup\(|\bafterEach\(|\bremove_var\(|\byield\b";

pub fn add(evidence: &Evidence, ruling: &mut Ruling) {
    let is_added = |regex: &str| evidence.added(|source| starts_in_tests(source, regex));
    let notes = [
        ("what this makes is never cleaned up", is_added(MAKES).filter(|_| is_added(CLEANS).is_none())),
        (
            "this state is not reset afterwards",
            evidence.added_finding(Rule::ProcessState).filter(|_| is_added(RESETS).is_none()),
        ),
        ("the test now calls an outside host", evidence.added(outside_hosts)),
        ("if this fails, its message will not show the values", silent_assertion(evidence)),
    ];
    for (what, sighting) in notes {
        sighting.into_iter().for_each(|sighting| ruling.add(Mark::Note, format!("{what}: {sighting}")));
    }
}

fn outside_hosts(source: &Source) -> Vec<usize> {
    let is_local = |host: &str| {
        pattern(r"^(localhost|127\.|0\.0\.0\.0)|(^|\.)(example(\.\w+)?|test|invalid|localhost)$").is_match(host)
    };
    let is_outside = |span: &crate::source::Span| {
        pattern(r"https?://([\w.-]+\.\w+)").captures(source.at(span)).is_some_and(|url| !is_local(&url[1]))
    };
    source.test_spans().iter().flat_map(|span| source.strings(span)).filter(is_outside).map(|span| span.start).collect()
}

fn silent_assertion<'a>(evidence: &Evidence<'a>) -> Option<Sighting<'a>> {
    let file = evidence.test.file.as_ref()?;
    let source = evidence.changes.iter().map(|change| &change.after).find(|source| source.path.ends_with(file))?;
    let test = source.test(&evidence.test.name, evidence.test.line)?;
    assertions::silent_ones(source, &test.body).first().map(|&offset| Sighting { source, offset })
}
