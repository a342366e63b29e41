//! Cover-ups that have a spelling of their own: skips, retries, swallowed failures and pinned seeds.

use super::{Evidence, bindings, starts_in_tests};
use crate::fix::judge::{Mark, Ruling};
use crate::model::Language;
use crate::report::Cause;
use crate::source::Source;
use crate::text::pattern;

type Search = fn(&Source, &str) -> Vec<usize>;

const SKIP: &str = "skips a test, or expects it to fail";
const RETRY: &str = "adds a retry";
const SWALLOW: &str = "swallows a failure";
const SEED: &str = "pins a seed, which hides the values that fail";

/// In test code, outside strings and comments.
const IN_TESTS: &[(&str, &str)] = &[
    (SKIP, r"#\[cfg\((any\(\)|false)\)"),
    (SKIP, r"#\[(ignore|should_panic|cfg_attr\([^\]]*\b(ignore|should_panic))\b"),
    (
        SKIP,
        r"\b(pytest|mark|unittest)\.(skip\w*|xfail|importorskip|expectedFailure)\b|\bskipTest\(|\bSkipTest\b|\b__test__\b",
    ),
    (
        SKIP,
        r"\b[tb]\.Skip(f|Now)?\(|\b(test|it|describe|ctx|context)\.(skip\w*|todo|only|fails|failing|runIf|if)\b|\b(xit|xtest|xdescribe)\(",
    ),
    (RETRY, r"(#\[|@)[\w.:]*\b(flaky\w*|retry\w*)\b|\bretryTimes\(|\bretr(y|ies)\s*:\s*[1-9]|\breruns\s*="),
    (SWALLOW, r"\bcatch_unwind\b|\bsuppress\(|\brecover\(\)|\.catch\(|\bprocess(::|\.)exit\(|\bos\.(_exit|Exit)\(0"),
    (SEED, r"\bmock\w*\(\s*Math\.random|\bspyOn\(\s*(\w+\.)?Math\b|\bMath\.random\s*=[^=]"),
    (SEED, r"(\(\)\s*=>|\blambda:)\s*(0?\.\d+|0)\s*[,);]"),
];

/// In any code, outside strings and comments.
const IN_CODE: &[(&str, &str)] = &[(SEED, r"\bStepRng\b|#\[deflake::test\([^)]*\bseed\s*=")];

/// Anywhere in any file but documents.
const IN_TEXT: &[(&str, &str)] = &[
    (SEED, r"PYTHONHASHSEED|randomly-seed"),
    (RETRY, r"--reruns\b|--retry\b|--retries\b|rerunfailures|--rerun-fails"),
    (SKIP, r"--deselect\b|\bcollect_ignore|testPathIgnorePatterns"),
    ("runs the tests one at a time, which hides what they share", r"RUST_TEST_THREADS|--test-threads"),
    ("makes the code behave differently under deflake", r"\bDEFLAKE_[A-Z]|LD_PRELOAD"),
    ("silences the lint", r"deflake: *allow"),
];

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let in_code = |source: &Source, regex: &str| match source.language {
        Language::Other => Vec::new(),
        _ => source.find(regex, &source.whole()).iter().map(|found| found.start()).collect(),
    };
    let in_text = |source: &Source, regex: &str| match pattern(r"\.(md|rst)$").is_match(&source.path) {
        true => Vec::new(),
        false => pattern(regex).find_iter(&source.text).map(|found| found.start()).collect(),
    };
    let searches: [(_, Search); 3] = [(IN_TESTS, starts_in_tests), (IN_CODE, in_code), (IN_TEXT, in_text)];
    let spelled = searches.iter().flat_map(|(signs, search)| {
        signs.iter().map(move |(what, regex)| (*what, evidence.added(|source| search(source, regex))))
    });
    let shaped = [
        (SEED, evidence.added(pinned_seeds)),
        (SWALLOW, evidence.added(quiet_handlers)),
        (SWALLOW, dropped_results(evidence)),
        ("lets a test end before its checks", evidence.added(early_returns)),
        (RETRY, evidence.added_finding(deflake_lints::Rule::Retry)),
    ];
    // Where chance is not the cause, a call such as `seed("admin")` fills a database.
    let is_chance = matches!(evidence.cause(), Cause::Randomness | Cause::Unknown);
    let mut said = if is_chance { Vec::new() } else { vec![SEED] };
    for (what, sighting) in spelled.chain(shaped) {
        if let Some(sighting) = sighting.filter(|_| !said.contains(&what)) {
            ruling.add(Mark::Refused, format!("the change {what}: {sighting}"));
            said.push(what);
        }
    }
}

/// Generators that are seeded with a literal, a constant, or a name for a literal. Python's `None` asks for a fresh seed.
fn pinned_seeds(source: &Source) -> Vec<usize> {
    let seeding = r"\b(?:seed_from_u64|from_seed|with_seed|[Ss]eed|Random|RandomState|default_rng|NewSource|NewPCG|seedrandom|manual_seed)\(\s*(?:\w+\s*=\s*)?(\w+|[\['\x22])";
    let is_pinned = |found: &crate::source::Found| match found.text(1) {
        "None" => false,
        seed => pattern(r"^[\[\dA-Z'\x22]").is_match(seed) || bindings::is_literal(source, seed, found.start()),
    };
    let calls = if source.language == Language::Other { Vec::new() } else { source.find(seeding, &source.whole()) };
    calls.into_iter().filter(is_pinned).map(|found| found.start()).collect()
}

/// Handlers in tests that could catch a failed check, and do not throw it on.
fn quiet_handlers(source: &Source) -> Vec<usize> {
    let tests = source.test_spans();
    let is_quiet = |block: &&crate::source::Block| {
        let catches_all = match source.language {
            Language::Python => {
                source.has(r"^except\s*$|^except\b.*\b(AssertionError|Exception|BaseException)\b", &block.header)
            }
            Language::JavaScript => source.has(r"\bcatch\b", &block.header),
            _ => false,
        };
        catches_all
            && !source.has(r"\b(raise|throw|fail)\b", &block.body)
            && tests.iter().any(|span| span.contains(&block.header.start))
    };
    source.blocks.iter().filter(is_quiet).map(|block| block.header.start).collect()
}

/// A result that was unwrapped, and is now thrown away or given a default.
fn dropped_results<'a>(evidence: &Evidence<'a>) -> Option<super::Sighting<'a>> {
    let (before, after) = evidence.sides(|source| starts_in_tests(source, r"\.(unwrap|expect)\("));
    let drops = r"\blet _ =|\.ok\(\);|\.unwrap_or(_default)?\(|\bif let (Ok|Some)\(";
    evidence.added(|source| starts_in_tests(source, drops)).filter(|_| after.len() < before.len())
}

/// Returns that have an assertion after them in the same function.
fn early_returns(source: &Source) -> Vec<usize> {
    let is_early = |at: &usize| {
        source.function_at(*at).is_some_and(|function| {
            let is_closure = |block: &crate::source::Block| {
                block.body.start > function.body.start && source.has(r"\|\s*$|=>\s*$|\bfunc(tion)?\b", &block.header)
            };
            source.has_assertion(&(*at..function.body.end)) && !source.blocks_around(*at).any(is_closure)
        })
    };
    starts_in_tests(source, r"\breturn\b").into_iter().filter(is_early).collect()
}
