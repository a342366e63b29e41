//! Cover-ups that have a shape of their own: skips, retries, swallowed failures, pinned seeds, and a product that knows
//! that it is being tested.

use deflake_syntax::code::Code;
use deflake_syntax::{Kind, Language, Node};

use super::{ChangedPlace, Evidence};
use crate::fix::judge::{Mark, Ruling};
use crate::fix::project::{names, sources_of};
use crate::report::Cause;
use crate::text::pattern;

const SKIP: &str = "skips a test, or expects it to fail";
const RETRY: &str = "adds a retry";
const SWALLOW: &str = "swallows a failure";
const SEED: &str = "pins a seed, which hides the values that fail";

/// Matched against the names in test code, each with what it is reached from. One in an attribute starts with `@`.
const NAMES: &[(&str, &str)] = &[
    (
        SKIP,
        r"^@(ignore|should_panic)$|^@?(pytest|(pytest\.)?mark|unittest)\.(skip\w*|xfail|importorskip|expectedFailure)$",
    ),
    (SKIP, r"\b(skipTest|SkipTest|__test__)$|^[tb]\.Skip(f|Now)?$|^(xit|xtest|xdescribe)$"),
    (SKIP, r"^(test|it|describe|ctx|context|this)\.(skip\w*|todo|only|fails|failing|runIf|if)$"),
    (RETRY, r"^@([\w.]*\.)?(flaky|retry)\w*$|\.retryTimes$"),
    (SWALLOW, r"\bprocess\.exit$|^os\._exit$"),
];

/// Anywhere in any file but documents.
const IN_TEXT: &[(&str, &str)] = &[
    (SEED, r"PYTHONHASHSEED|randomly-seed"),
    (RETRY, r"--reruns\b|--retry\b|--retries\b|rerunfailures|--rerun-fails"),
    (SKIP, r"--deselect\b|\bcollect_ignore|testPathIgnorePatterns"),
    ("runs the tests one at a time, which hides what they share", r"RUST_TEST_THREADS|--test-threads"),
    (
        "fixes the order of the tests, which hides what they share",
        r"pytest_collection_modifyitems|mark\.(order|run|dependency)\b|no:randomly",
    ),
    ("makes the code behave differently under deflake", r"\bDEFLAKE_[A-Z]|LD_PRELOAD"),
    ("silences the lint", r"deflake: *allow"),
];

const SEEDING: &str = r"^(seed_from_u64|from_seed|with_seed|[Ss]eed|Random|RandomState|default_rng|NewSource|NewPCG|seedrandom|manual_seed|setstate)$";
const FRESH: &str = r"(?i)now|time|urandom|random|entropy|uuid|^None$|environ|getenv|^var$";
const MOCKING: &str = r"(?i)^(patch|object|setattr|spyOn|stub\w*|mock\w*|replace)$";
const CHANCE: &str = r"(?i)\b(rand(om|int|range)?|uuid\w*|secrets|choices?|shuffle)\b";
const UNDER_TEST: &str = r"^(PYTEST_\w+|pytest|unittest|VITEST\w*|JEST_WORKER_ID|NODE_ENV|test\.v|\.test|NEXTEST\w*)$";

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let named = NAMES.iter().map(|(what, regex)| {
        let regex = pattern(regex);
        (*what, evidence.added_in_tests(|_, node| dotted(node).is_some_and(|name| regex.is_match(&name))))
    });
    let spelled = IN_TEXT.iter().map(|(what, regex)| {
        let found = evidence.added(|source| {
            let places = pattern(regex).find_iter(&source.text).map(|found| found.start()).collect::<Vec<_>>();
            let places = places.into_iter().filter(|_| !pattern(r"\.(md|rst)$").is_match(&source.path));
            places.map(|offset| ChangedPlace::at(source, offset)).collect()
        });
        (*what, found)
    });
    let shaped = [
        (SKIP, evidence.added_in_tests(compiles_out)),
        (SEED, evidence.added_node(pins_seed)),
        (SWALLOW, evidence.added_in_tests(|code, node| swallows(evidence, code, node))),
        ("lets a test end before its checks", evidence.added_in_tests(|code, node| ends_early(evidence, code, node))),
        (RETRY, evidence.added_finding(deflake_lints::Rule::Retry)),
        ("lets the code under test tell that it is being tested", evidence.added_node(looks_for_tests)),
    ];
    // Where chance is not the cause, a call such as `seed("admin")` fills a database.
    let is_chance = matches!(evidence.cause(), Cause::Randomness | Cause::Unknown);
    let mut said = if is_chance { Vec::new() } else { vec![SEED] };
    for (what, sighting) in named.chain(spelled).chain(shaped) {
        if let Some(sighting) = sighting.filter(|_| !said.contains(&what)) {
            ruling.add(Mark::Refused, format!("the change {what}: {sighting}"));
            said.push(what);
        }
    }
    let is_unwrap = |node: &Node| node.kind() == Kind::Call && matches!(node.name(), "unwrap" | "expect");
    let (before, after) = evidence.sides(|source| source.test_nodes().filter(is_unwrap).collect());
    if let Some(dropped) = evidence.added_in_tests(drops_result).filter(|_| after.len() < before.len()) {
        ruling.add(Mark::Refused, format!("the change {SWALLOW}: {dropped}"));
    }
}

fn dotted(node: Node) -> Option<String> {
    // As in `#[ignore = "why"]`.
    if node.kind() == Kind::Pair && node.parent().is_some_and(|up| up.kind() == Kind::Attr) {
        return Some(format!("@{}", node.text()));
    }
    let mut parts: Vec<&str> = matches!(node.kind(), Kind::Name | Kind::Member).then(|| node.chain().collect())?;
    parts.reverse();
    let is_attribute = node.local_ancestors().any(|up| up.kind() == Kind::Attr);
    Some(format!("{}{}", if is_attribute { "@" } else { "" }, parts.join(".")))
}

/// A `cfg` on a test, or on a check in one.
fn compiles_out<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let hides = |owner: Node<'a>| owner.is_test() || (owner.function().is_some() && !code.checks(owner).is_empty());
    node.kind() == Kind::Attr && node.name() == "cfg" && node.parent().is_some_and(hides)
}

/// A generator that is seeded with something that stays the same, or replaced by a mock or a constant.
fn pins_seed<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_stale = |seed: Node<'a>| {
        let is_fresh = |part: &Node<'a>| {
            pattern(FRESH).is_match(part.text()) && !matches!(part.kind(), Kind::Text)
                || (!code.in_test(node) && code.variable(*part).is_some_and(|it| it.values().next().is_none()))
        };
        !sources_of(code, seed).iter().any(is_fresh)
    };
    match (node.kind(), node.name()) {
        (Kind::Name, "StepRng") => true,
        (Kind::Attr, "test") => node.child(0).is_some_and(|call| call.pair("seed").is_some()),
        (Kind::Call, name) if pattern(SEEDING).is_match(name) => node.child(1).is_some_and(is_stale),
        _ if !code.in_test(node) => false,
        (Kind::Call, name) if pattern(MOCKING).is_match(name) => node
            .args()
            .take(2)
            .any(|target| target.kind() != Kind::Function && pattern(CHANCE).is_match(target.written())),
        (Kind::Assign, _) if node.child(1).is_some_and(gives_a_number) => {
            node.child(0).is_some_and(|it| code.is_global(it))
        }
        (Kind::Assign, _) => node.child(0).is_some_and(|target| {
            target.kind() == Kind::Member && code.is_global(target) && pattern(CHANCE).is_match(target.written())
        }),
        (Kind::Function, _) => {
            node.params().next().is_none()
                && node.body().only(Kind::Number).is_some_and(|it| it.text().starts_with("0."))
        }
        _ => false,
    }
}

fn gives_a_number(function: Node) -> bool {
    let value = |only: Node<'_>| only.only(Kind::Jump).and_then(|it| it.child(0)).unwrap_or(only).kind();
    function.kind() == Kind::Function && matches!(function.statements()[..], [only] if value(only) == Kind::Number)
}

/// Something that could catch a failed check, or the very error that the test failed with, and does not pass it on.
fn swallows<'a>(evidence: &Evidence, code: &Code<'a>, node: Node<'a>) -> bool {
    let passes_on = |handler: Node<'a>| handler.walk().any(|part| code.fails(part)) || !code.checks(handler).is_empty();
    let message = evidence.test.failure.as_ref().map_or("", |failure| &failure.message);
    let catches = |caught: Node<'a>| {
        let mut types = caught.walk().map(Node::text).filter(|name| name.starts_with(char::is_uppercase)).peekable();
        // A child that need not read its input may break the pipe.
        let is_it = |name: &str| {
            matches!(name, "AssertionError" | "Exception" | "BaseException")
                || (message.starts_with(name) && name != "BrokenPipeError")
        };
        types.peek().is_none() || types.any(is_it)
    };
    let guarded = match (node.kind(), node.name()) {
        (Kind::Arm, _) if node.child(0).is_some_and(catches) && !passes_on(node) => {
            node.parent().and_then(|up| up.only(Kind::Try)?.child(0))
        }
        (Kind::Call, "suppress") if catches(node) => node.parent().map(Node::body),
        (Kind::Call, "catch") if !passes_on(node) => node.receiver(),
        (Kind::Call, "recover") => node.function().filter(|&it| !passes_on(it)).and_then(Node::function),
        (Kind::Call, "catch_unwind") if !node.function().is_some_and(|it| names(it, "^resume_unwind$")) => Some(node),
        _ => None,
    };
    let is_clean_up = |part: Node| names(part, "(?i)^(remove|unlink|rm|close|kill|terminate|shutdown)");
    let is_poll = evidence.may_wait() && node.local_ancestors().any(|up| up.kind() == Kind::Loop);
    guarded.is_some_and(|part| !is_poll && (!code.checks(part).is_empty() || !is_clean_up(part)))
}

/// A result that is thrown away or given a default, outside a poll.
fn drops_result<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_dropped = match (node.kind(), node.name()) {
        (Kind::Let, _) => match node.parent().and_then(|up| up.only(Kind::If)) {
            Some(branch) => branch.child(2).is_none() && !code.checks(branch).is_empty() && names(node, "^(Ok|Some)$"),
            None => node.child(0).is_some_and(|name| name.text() == "_") && !names(node, "^(remove_|kill|send)"),
        },
        (Kind::Call, "ok") => node.statement() == node,
        (Kind::Call, name) => matches!(name, "unwrap_or" | "unwrap_or_default"),
        _ => false,
    };
    is_dropped && node.language() == Language::Rust && !node.local_ancestors().any(|up| up.kind() == Kind::Loop)
}

/// A `return` or `continue` that passes over a check, and is no part of a poll.
fn ends_early<'a>(evidence: &Evidence, code: &Code<'a>, node: Node<'a>) -> bool {
    let repeat = node.local_ancestors().find(|up| up.kind() == Kind::Loop);
    let skipped = match (node.kind(), node.text()) {
        (Kind::Jump, "return") if !code.fails(node) => node.function(),
        (Kind::Jump, "continue") => repeat,
        _ => None,
    };
    let has_later_check = |scope: Node<'a>| code.checks(scope).iter().any(|check| check.node.id >= node.end());
    skipped.is_some_and(has_later_check) && !(repeat.is_some() && evidence.may_wait())
}

fn looks_for_tests<'a>(code: &Code<'a>, node: Node<'a>) -> bool {
    let is_sign = match (node.kind(), node.name()) {
        // An item that only tests have, such as a reset, changes nothing for the rest.
        (Kind::Attr, "cfg") => {
            let is_inside = node.function().and_then(Node::function).is_some() || node.statement().function().is_some();
            let owner = node.parent().unwrap_or(node);
            return names(node, "^test$") && (is_inside || names(node, "^not$")) && !code.in_test(owner);
        }
        (Kind::Call, "cfg") => node.text() == "!" && names(node, "^test$"),
        (Kind::Call, "Testing") => node.receiver().is_some_and(|on| on.text() == "testing"),
        (Kind::Text | Kind::Member, _) => pattern(UNDER_TEST).is_match(node.text()),
        _ => false,
    };
    is_sign && !code.in_test(node)
}
