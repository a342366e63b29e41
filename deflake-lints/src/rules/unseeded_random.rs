use super::Hit;
use crate::code::Code;
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "unseeded-random",
    level: Level::Off,
    summary: "Making a random generator with no seed. Rust, Python, Java and Kotlin.",
    why: "Each run tests other inputs, so a failure comes and goes and cannot be replayed.",
    silent: "a generator that is given a seed.",
    bad: "let mut rng = rand::rng();",
    good: "let seed = RandomState::new().hash_one(0);\nprintln!(\"seed {seed}\");\nlet mut rng = StdRng::seed_from_u64(seed);",
    advice: &[
        (
            Style::Rust,
            "take a `deflake::SeededRng` argument in a `#[deflake::test]`, or draw a new seed each run and print it",
        ),
        (
            Style::Any,
            "draw a new seed each run and print it, so that a failure can be replayed. A constant seed only hides the values that fail",
        ),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, _| matches!(word, "thread_rng" | "rng" | "random" | "from_entropy" | "from_os_rng"),
};

const GENERATORS: &[&str] = &[
    "rand.thread_rng",
    "rand.rng",
    "rand.random",
    "rand.rngs.StdRng.from_entropy",
    "rand.rngs.StdRng.from_os_rng",
    "rand.rngs.SmallRng.from_entropy",
    "rand.rngs.SmallRng.from_os_rng",
    "random.Random",
    "numpy.random.default_rng",
    "java.util.Random",
];

fn check<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Hit> {
    (call.only(Kind::Call)?.child(1).is_none() && code.is(call, GENERATORS))
        .then(|| Hit::at(Rule::UnseededRandom, call, "the generator has no seed"))
}
