//! Which functions of a Rust file are worth parsing. syn is most of the lint's cost, and most functions hold nothing
//! that any rule looks for.

use std::collections::HashSet;
use std::ops::Range;

use crate::syntax::Interest;
use crate::syntax::lex::{Class, Token};

/// A file of fewer tokens is parsed whole.
const SMALL_FILE: usize = 300;
/// A helper of fewer tokens may stand for a constant, as `fn ms(n) { Duration::from_millis(n) }` does.
const SMALL_HELPER: usize = 24;

/// A function, as ranges of tokens.
struct Function<'a> {
    name: &'a str,
    /// From its first attribute.
    whole: Range<usize>,
    inside: Range<usize>,
    is_test: bool,
    wanted: bool,
}

/// The ranges of tokens to leave out, in order. `None` if no rule could find anything in the file.
pub(super) fn cuts(source: &str, tokens: &[Token], interest: Interest) -> Option<Vec<Range<usize>>> {
    let tested = if interest.test_file { std::iter::once(0..tokens.len()).collect() } else { test_items(tokens) };
    tested.first()?;
    let local = (tokens.len() >= SMALL_FILE).then(|| local_triggers(tokens, interest)).flatten();
    let Some(local) = local else { return Some(Vec::new()) };
    let triggers =
        |token: &Token| token.class == Class::Word && (interest.is_trigger)(token.text, &source[token.span.end..]);
    let is_tested =
        |at: usize| tested.get(tested.partition_point(|item| item.end <= at)).is_some_and(|item| item.contains(&at));
    let mut functions = functions(tokens);
    let mut candidates: Vec<_> = functions.iter_mut().filter(|function| is_tested(function.inside.start)).collect();
    choose(tokens, &mut candidates, local, triggers);
    // A macro or a static can hold a finding outside any function, and other files may read constants and durations.
    let matters = |item: &Range<usize>| {
        let mut at = item.start;
        std::iter::from_fn(|| {
            let pair = tokens[..item.end].get(at..at + 2)?;
            at += 1 + if pair[0].text == "!" && pair[1].text == "(" && !holds_block(&tokens[at + 1..]) {
                pair[1].reach
            } else {
                0
            };
            Some(pair)
        })
        .any(|pair| {
            (pair[1].class == Class::Open && triggers(&pair[0]))
                || matches!((pair[0].text, pair[1].text), ("pub", "const") | ("Duration", "{"))
        })
    };
    if !functions.iter().any(|function| function.wanted) && !tested.iter().any(matters) {
        return None;
    }
    let may_be_constant = |function: &Function| {
        let gives_value =
            |token: &Token| matches!(token.class, Class::Number | Class::Text) || token.text == "Duration";
        !function.is_test
            && function.inside.len() <= SMALL_HELPER
            && tokens[function.inside.clone()].iter().any(gives_value)
    };
    let cut = |function: &Function| match function.name {
        // The name alone says that a call is not the library's.
        name if (interest.is_trigger)(name, "(_") => function.inside.clone(),
        _ => function.whole.clone(),
    };
    Some(functions.iter().filter(|function| !function.wanted && !may_be_constant(function)).map(cut).collect())
}

fn is(token: Option<&Token>, text: &str) -> bool {
    token.is_some_and(|token| token.class != Class::Text && token.text == text)
}

/// The tokens in the brackets of an attribute that starts here.
fn attribute<'t, 'a>(tokens: &'t [Token<'a>]) -> Option<&'t [Token<'a>]> {
    let open = if is(tokens.get(1), "!") { 2 } else { 1 };
    (is(tokens.first(), "#") && is(tokens.get(open), "[")).then(|| &tokens[open + 1..open + tokens[open].reach])
}

/// Whether the bracket that opens here has braces in it.
fn holds_block(tokens: &[Token]) -> bool {
    tokens[..tokens[0].reach].iter().any(|token| token.text == "{")
}

/// The outermost items under an attribute that might make them test code.
fn test_items(tokens: &[Token]) -> Vec<Range<usize>> {
    let names_test =
        |word: &Token| word.class == Class::Word && (word.text.contains("test") || word.text == "quickcheck");
    let (mut items, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        let start = at;
        if attribute(&tokens[at..]).is_some_and(|inside| inside.iter().any(names_test)) {
            let is_inner = tokens[at + 1].text == "!";
            while let Some(token) = tokens.get(at).filter(|token| token.class != Class::Close) {
                at += token.reach + 1;
                if !is_inner && (is(Some(token), "{") || is(Some(token), ";")) {
                    break;
                }
            }
            items.push(start..at);
        } else {
            at += 1;
        }
    }
    items
}

/// The outermost functions that have a body.
fn functions<'a>(tokens: &[Token<'a>]) -> Vec<Function<'a>> {
    let (mut found, mut at) = (Vec::new(), 0);
    // The start of the attributes and modifiers that have just been passed, and whether one marks a test.
    let (mut start, mut is_test) = (0, false);
    while let Some(token) = tokens.get(at) {
        if let Some(inside) = attribute(&tokens[at..]).filter(|_| !is(tokens.get(at + 1), "!")) {
            is_test |= inside.iter().take(3).any(|word| word.text == "test") && !inside[0].text.starts_with("cfg");
            at += inside.len() + 3;
            continue;
        }
        at += 1;
        match (token.class, token.text) {
            (Class::Word, "pub" | "extern") => {
                let qualifier = tokens.get(at).filter(|next| next.class == Class::Text || next.text == "(");
                at += qualifier.map_or(0, |qualifier| qualifier.reach + 1);
                continue;
            }
            (Class::Word, "async" | "unsafe" | "const" | "default") => continue,
            (Class::Word, "fn") if tokens.get(at).is_some_and(|name| name.class == Class::Word) => {
                let mut open = at;
                while tokens
                    .get(open)
                    .is_some_and(|part| part.class != Class::Close && !matches!(part.text, "{" | ";" | "fn"))
                {
                    open += tokens[open].reach + 1;
                }
                if is(tokens.get(open), "{") {
                    let close = open + tokens[open].reach;
                    let (whole, inside) = (start..close + 1, open + 1..close);
                    found.push(Function { name: tokens[at].text, whole, inside, is_test, wanted: false });
                    at = close + 1;
                }
            }
            _ => {}
        }
        (start, is_test) = (at, false);
    }
    found
}

/// The names under which this file knows a trigger or a sibling's helper. `None` if a glob hides them.
fn local_triggers<'a>(tokens: &[Token<'a>], interest: Interest) -> Option<HashSet<&'a str>> {
    let declares = |three: &&[Token]| is(three.first(), "mod") && is(three.last(), ";");
    let mut siblings: Vec<&str> = tokens.windows(3).filter(declares).map(|three| three[1].text).take(64).collect();
    siblings.extend(["common", "helpers", "support"]);
    let mut names: HashSet<&str> = siblings.iter().copied().collect();
    let mut rest = tokens;
    while let Some(start) = rest.iter().position(|token| is(Some(token), "use")) {
        let (import, after) = rest[start..].split_at(rest[start..].iter().position(|token| token.text == ";")?);
        let from_sibling = import.iter().take(4).any(|word| siblings.contains(&word.text));
        if from_sibling && import.iter().any(|token| token.text == "*") {
            return None;
        }
        for (index, word) in import.iter().enumerate().skip(2).filter(|(_, token)| token.class == Class::Word) {
            let renamed = import[index - 1].text == "as" && (interest.is_trigger)(import[index - 2].text, "(_");
            if renamed
                || (from_sibling && !is(import.get(index + 1), "::") && word.text.starts_with(char::is_lowercase))
            {
                names.insert(word.text);
            }
        }
        rest = after;
    }
    Some(names)
}

/// Marks the functions that hold a trigger, or call a helper that does.
fn choose<'a>(
    tokens: &[Token<'a>],
    functions: &mut [&mut Function<'a>],
    mut names: HashSet<&'a str>,
    triggers: impl Fn(&Token) -> bool,
) {
    for round in 0..4 {
        // Comparing lengths and first letters spares most words the hash.
        let shapes: u64 = names.iter().fold(0, |shapes, name| shapes | shape(name));
        let is_named =
            |word: &Token| word.class == Class::Word && shapes & shape(word.text) != 0 && names.contains(word.text);
        let mut helpers = HashSet::new();
        for function in functions.iter_mut().filter(|function| !function.wanted) {
            function.wanted =
                tokens[function.whole.clone()].iter().any(|token| is_named(token) || (round == 0 && triggers(token)));
            if function.wanted && !function.is_test && !matches!(function.name, "new" | "drop" | "poll" | "fmt") {
                helpers.insert(function.name);
            }
        }
        if helpers.is_empty() {
            break;
        }
        names = helpers;
    }
}

fn shape(word: &str) -> u64 {
    1 << ((word.len() * 7 + usize::from(word.bytes().next().unwrap_or(0))) % 64)
}
