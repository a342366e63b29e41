//! Has the test do for itself the set-up that another test did for it.

use deflake_syntax::{Edit, Kind, Node};

use super::{Flake, Idea, cleaner, is_guard, prepend};

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let Some(&culprit) = flake.culprits.first() else { return Vec::new() };
    let summary = format!("have the test do the set-up that it relied on {} for", culprit.title());
    let mut ideas = Vec::new();
    for parts in candidates(flake, culprit) {
        let lines = parts.iter().map(|&part| moved(flake, part)).collect::<Vec<_>>().join("\n");
        ideas.extend(prepend(flake.function, &lines).map(|edit| Idea::new(&summary, vec![edit])));
        let keyed = with_own_key(flake.function, parts[0], &lines);
        ideas.extend(keyed.map(|edits| Idea::new(format!("{summary}, with data of its own"), edits)));
    }
    ideas
}

/// The culprit's last write that the diagnosis saw, its opening calls one by one, all of its opening, and then the calls
/// that it makes inside assertions.
fn candidates<'a>(flake: &Flake<'a>, culprit: Node<'a>) -> Vec<Vec<Node<'a>>> {
    let code = flake.code(culprit);
    let opening = culprit.statements().into_iter().take_while(|&it| code.checks(it).is_empty());
    let opening: Vec<Node> = opening.filter(|it| !is_guard(*it)).collect();
    let is_set_up = |call: &Node<'a>| {
        let is_free = call.walk().all(|part| part.kind() != Kind::Name || code.is_global(part));
        is_free && flake.project.definitions(*call).into_iter().any(|callee| flake.may_touch_state(callee))
    };
    let whole = |call: Node<'a>| {
        vec![call.local_ancestors().take(3).filter(|up| up.unwrapped() == call).last().unwrap_or(call)]
    };
    let (early, late): (Vec<_>, Vec<_>) =
        culprit.body().calls().filter(is_set_up).partition(|&call| opening.iter().any(|it| it.contains(call)));
    let all = Some(opening).filter(|opening| (1..=4).contains(&opening.len()));
    let last_write = code.writes(culprit).into_iter().rfind(|write| flake.points_at(write.node));
    let written = last_write.map(|write| vec![write.node.statement()]);
    written
        .into_iter()
        .chain(early.into_iter().take(2).map(whole))
        .chain(all)
        .chain(late.into_iter().take(1).map(whole))
        .collect()
}

/// The culprit's code, as a statement in the test's file.
fn moved<'a>(flake: &Flake<'a>, part: Node<'a>) -> String {
    let mut text = part.quoted();
    for callee in
        part.calls().filter_map(|call| call.child(0)?.only(Kind::Name)).filter(|_| part.path() != flake.function.path())
    {
        let home = flake.project.definitions(callee).pop();
        if let Some(path) = home.and_then(|home| cleaner::spelling(flake, home.path(), callee.text(), flake.function)) {
            text = text.replacen(&format!("{}(", callee.text()), &format!("{path}("), 1);
        }
    }
    format!("{}{}", text.trim_end_matches(';'), part.semicolon())
}

/// Set-up that makes a record can clash with the test that it came from, so this gives the record another key.
fn with_own_key(test: Node, set_up: Node, lines: &str) -> Option<Vec<Edit>> {
    let key = set_up.calls().find_map(|call| call.arg(0)?.only(Kind::Text))?;
    let prefix = test.title().split(['_', ' ']).find(|word| !word.eq_ignore_ascii_case("test"))?;
    let own = key.literal(&format!("{prefix}-{}", key.text()));
    let mut edits: Vec<Edit> =
        test.walk().filter(|it| it.is(Kind::Text, key.text())).map(|it| it.replace(&own)).collect();
    edits.first()?;
    edits.insert(0, prepend(test, &lines.replace(key.written(), &own))?);
    Some(edits)
}
