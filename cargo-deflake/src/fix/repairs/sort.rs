//! Sorts where an arbitrary order gets into a result, or else before the test compares it.
//!
//! The first place is often in the code under test. There, callers see the same disorder that the test saw.

use deflake_syntax::Language::{Go, JavaScript, Python, Rust};
use deflake_syntax::{Check, Edit, Kind, Node};

use super::{Flake, Idea, free_name, idea, imports, names};
use crate::fix::project::{promises_order, sources_of};
use crate::report::Cause;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let (is_listing, reached) =
        (flake.diagnosis.cause == Cause::DirOrder, flake.project.reached_from(flake.function, 3));
    let at_source = |&function: &Node| {
        let is_sorted = |node: &Node| node.passed_to().is_some_and(|call| call.name() == "sorted");
        let mut nodes =
            function.walk().filter(|node| !is_sorted(node) && !names(function, "^(sort|sort_[a-z_]+|slices)$"));
        let edits = nodes.find_map(|node| if is_listing { listing(flake, node) } else { hashed(flake, node) })?;
        let what = if is_listing { "the folder's listing" } else { "what comes out of a hash map or set" };
        Some(Idea::new(
            format!("sort {what} in {}, so that its result is the same every time", function.title()),
            edits,
        ))
    };
    // Sorting would take away the point of a test that is about order.
    let is_promised = flake.project.reached_from(flake.function, 1).into_iter().any(promises_order);
    let compared = flake
        .failed_checks()
        .into_iter()
        .rev()
        .filter(|_| !is_promised)
        .find_map(|check| before_comparing(flake, &check));
    reached
        .iter()
        .filter_map(at_source)
        .chain(compared.map(|edits| Idea::new("sort the list before comparing it", edits)))
        .collect()
}

fn listing<'a>(flake: &Flake<'a>, call: Node<'a>) -> Option<Vec<Edit>> {
    match (flake.language, call.only(Kind::Call)?.name()) {
        (Python, "listdir" | "glob" | "iglob" | "rglob" | "iterdir") => {
            Some(vec![call.prefix("sorted("), call.suffix(")")])
        }
        (JavaScript, "readdirSync") => Some(vec![call.suffix(".sort()")]),
        (Rust, "read_dir") => {
            let repeat = call
                .local_ancestors()
                .find(|up| up.is(Kind::Loop, "each") && up.child(1).is_some_and(|it| it.unwrapped() == call))?;
            let (source, entries) = (repeat.child(1)?, free_name(call.function()?, &["entries", "listing"])?);
            let check = &call.source()[call.extent().end..source.extent().end];
            let sorting = format!(
                "let mut {entries} = {}.collect::<Result<Vec<_>, _>>(){check};\n{entries}.sort_by_key(|entry| entry.file_name());",
                source.quoted()
            );
            let unwrap = |name: &Node<'a>| {
                let outer = name.ancestors().take(2).find(|up| up.unwrapped() == *name)?;
                let is_only_that =
                    outer.statement().binding().is_some_and(|(it, value)| value == outer && it.text() == name.text());
                Some(if is_only_that { outer.statement().remove() } else { outer.replace(name.text()) })
            };
            let uses = flake.code(call).variable(repeat.params().next()?)?.uses.iter().filter_map(unwrap);
            Some([repeat.lines_before(&sorting), source.replace(entries)].into_iter().chain(uses).collect())
        }
        _ => None,
    }
}

fn hashed<'a>(flake: &Flake<'a>, node: Node<'a>) -> Option<Vec<Edit>> {
    let (code, function) = (flake.code(node), node.function()?);
    // A list that is handed back as it is may have no order on purpose.
    let may_sort =
        flake.project.is_test_code(function) || names(function, "^([jJ]oin|concat)$") || promises_order(function);
    match flake.language {
        Python if may_sort && node.kind() == Kind::Call && matches!(node.name(), "join" | "list" | "tuple") => {
            let (first, last) = (node.arg(0)?, node.args().last()?);
            let origin = code.follow(first);
            let is_set = (origin.kind() == Kind::Record && origin.child(0).is_some_and(|it| it.kind() != Kind::Pair))
                || matches!(origin.name(), "set" | "frozenset");
            match node.name() {
                "list" => is_set.then(|| vec![node.child(0).unwrap_or(node).replace("sorted")]),
                _ => (is_set || flake.function.contains(node)).then(|| vec![first.prefix("sorted("), last.suffix(")")]),
            }
        }
        Rust if may_sort && node.kind() == Kind::Call && matches!(node.name(), "collect" | "from_iter") => {
            let (statement, spelled) = (node.statement(), node.child(0)?.written());
            let bound = statement.binding().filter(|(_, value)| *value == node).map(|(name, _)| name);
            let is_list = [spelled, &node.source()[statement.extent().start..node.extent().end]]
                .iter()
                .any(|it| it.contains("Vec"));
            let is_joined = |it: &Node| it.method_call().is_some_and(|call| matches!(call.name(), "join" | "concat"));
            let feeds_text = is_joined(&node) || code.bound_to(node).is_some_and(|it| it.uses.iter().any(is_joined));
            Some(()).filter(|()| is_list && (feeds_text || promises_order(function)))?;
            bound.map_or_else(|| hoisted(node), |name| Some(sorted_in_place(name)))
        }
        // A list of strings or integers that a loop fills is sorted right after that loop.
        Go if node.is(Kind::Loop, "each") => {
            let list = node.calls().find(|call| call.name() == "append")?.arg(0)?;
            let declaration = code.variable(list)?.declared.statement().written();
            go_sort(node, list.text(), declaration)
                .map(|(line, import)| [import, vec![node.lines_after(&line)]].concat())
        }
        _ => None,
    }
}

/// The statement that sorts a list of the type that `typed` names, and its import.
fn go_sort(at: Node, list: &str, typed: &str) -> Option<(String, Vec<Edit>)> {
    let sort =
        [("[]string", "sort.Strings"), ("[]int", "sort.Ints")].into_iter().find(|(item, _)| typed.contains(item))?.1;
    Some(match imports(at.root(), "slices") {
        true => (format!("slices.Sort({list})"), Vec::new()),
        false => (format!("{sort}({list})"), idea::import(at.root(), "sort", "\"sort\"")),
    })
}

/// Sorts a Rust list right after the statement that names it.
fn sorted_in_place(name: Node) -> Vec<Edit> {
    let is_mutable = name.source()[..name.extent().start].ends_with("mut ");
    let sorting = name.statement().lines_after(&format!("{}.sort();", name.text()));
    [sorting].into_iter().chain((!is_mutable).then(|| name.prefix("mut "))).collect()
}

/// Gives a Rust list a name of its own, under which it is sorted.
fn hoisted(list: Node) -> Option<Vec<Edit>> {
    let name = free_name(list.function()?, &["sorted", "in_order"])?;
    Some(vec![
        list.statement().lines_before(&format!("let mut {name} = {};\n{name}.sort();", list.quoted())),
        list.replace(name),
    ])
}

fn before_comparing<'a>(flake: &Flake<'a>, check: &Check<'a>) -> Option<Vec<Edit>> {
    let code = flake.code(check.node);
    let is_computed = |side: Node<'a>| {
        sources_of(code, side).iter().any(|it| it.kind() == Kind::Call && !flake.project.definitions(*it).is_empty())
    };
    let (one, other) = check.equated()?;
    let (actual, expected) = if is_computed(other) && !is_computed(one) { (other, one) } else { (one, other) };
    let literal = code.follow(expected).unwrapped();
    let items: Option<Vec<Node>> = match literal.kind() {
        Kind::List | Kind::Record => Some(literal.children().collect()),
        Kind::Call if literal.name() == "vec" => Some(literal.args().collect()),
        Kind::Text | Kind::Number => return None,
        _ => None,
    };
    let mut edits = match (flake.language, &items) {
        (Python, _) if check.node.receiver().is_some() => {
            return Some(vec![check.node.child(0)?.replace("self.assertCountEqual")]);
        }
        (Python, None) => [actual, expected].iter().flat_map(|it| [it.prefix("sorted("), it.suffix(")")]).collect(),
        (Python, _) if actual.name() == "list" && actual.kind() == Kind::Call => {
            vec![actual.child(0)?.replace("sorted")]
        }
        (Python, _) => vec![actual.prefix("sorted("), actual.suffix(")")],
        (JavaScript, Some(_)) => vec![actual.prefix("[..."), actual.suffix("].sort()")],
        (Rust, Some(_)) => {
            let Some(variable) = code.variable(actual.unwrapped()) else { return hoisted(actual) };
            sorted_in_place(variable.declared)
        }
        (Go, Some(_)) => {
            let name = code.variable(actual)?.declared;
            let (line, import) = go_sort(name, name.text(), literal.written())?;
            [import, vec![name.statement().lines_after(&line)]].concat()
        }
        _ => return None,
    };
    let (items, mut sorted) = (items.clone().unwrap_or_default(), items.unwrap_or_default());
    sorted.sort_by_key(|item| {
        (item.text().parse::<i128>().ok().filter(|_| flake.language != JavaScript), item.written())
    });
    edits
        .extend(items.iter().zip(sorted).filter(|(old, new)| *old != new).map(|(old, new)| old.replace(&new.quoted())));
    Some(edits)
}
