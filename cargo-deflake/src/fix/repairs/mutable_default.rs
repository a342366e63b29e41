//! A new list, dict or set for each call, in place of one that Python makes once as a default argument.

use deflake_syntax::{Kind, Language, Node};

use super::{Flake, Idea, prepend};
use crate::text::pattern;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let callees = flake.project.reached_from(flake.function, 3).into_iter();
    callees.filter(|_| flake.language == Language::Python).filter_map(mend).collect()
}

fn mend(function: Node) -> Option<Idea> {
    let is_changed = |name: Node| {
        let changes = |up: Node| match up.kind() {
            Kind::Member => matches!(up.text(), "append" | "extend" | "add" | "update" | "insert" | "setdefault"),
            _ => {
                up.kind() == Kind::Assign
                    || up.parent().is_some_and(|it| it.kind() == Kind::Assign && it.child(0) == Some(up))
            }
        };
        function.body().walk().any(|it| {
            it.is(Kind::Name, name.text()) && it.parent().is_some_and(|up| up.child(0) == Some(it) && changes(up))
        })
    };
    // A default that is named as a cache is shared on purpose, and one with a type would need that changed too.
    let mut parameters = function.params().filter(|it| is_changed(*it) && !pattern("cache|memo").is_match(it.text()));
    parameters.find_map(|parameter| {
        let empty =
            pattern(r"^\w+ *= *(\[\]|\{\}|(?:set|list|dict)\(\))$").captures(parameter.written())?.extract::<1>().1[0];
        let (name, end) = (parameter.text(), parameter.extent().end);
        let edits = vec![
            parameter.splice(end - empty.len()..end, "None"),
            prepend(function, &format!("if {name} is None:\n\t{name} = {empty}"))?,
        ];
        Some(Idea::new(format!("stop calls of {} from sharing the default value of `{name}`", function.title()), edits))
    })
}
