//! Statements that change what outlives their function.

use crate::code::{Code, Origin};
use crate::{Kind, Language, Node};

#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// The environment variable that this expression names.
    Variable(Node<'a>),
    WorkingFolder,
    /// A global, or a field or item of one, that is given a new value.
    Place(Node<'a>),
    /// A global collection that a method changes.
    Contents(Node<'a>),
}

#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub node: Node<'a>,
    pub target: Target<'a>,
    /// `None` for a removal, and for a change that depends on the old value.
    pub value: Option<Node<'a>>,
}

const MUTATORS: &[&str] =
    &["append", "extend", "add", "update", "insert", "setdefault", "pop", "remove", "discard", "clear", "push"];

impl<'a> Code<'a> {
    /// The writes at any depth below a node.
    pub fn writes(&self, scope: Node<'a>) -> Vec<Write<'a>> {
        scope.walk().filter_map(|node| self.write(node)).collect()
    }

    fn write(&self, node: Node<'a>) -> Option<Write<'a>> {
        let is_environment = |object: Node| matches!(object.name(), "environ" | "env");
        let (target, value) = match (node.kind(), node.name()) {
            (
                Kind::Call,
                "set_var" | "remove_var" | "Setenv" | "Unsetenv" | "putenv" | "set_current_dir" | "chdir" | "Chdir",
            ) if node.receiver().is_none_or(|on| matches!(on.name(), "os" | "env" | "process")) => {
                match node.name().ends_with("dir") {
                    true => (Target::WorkingFolder, node.arg(0)),
                    false => (Target::Variable(node.arg(0)?), node.arg(1)),
                }
            }
            (Kind::Call, "pop" | "setdefault") if is_environment(node.receiver()?) => {
                (Target::Variable(node.arg(0)?), None)
            }
            (Kind::Call, name) if MUTATORS.contains(&name) => {
                (Target::Contents(node.receiver().filter(|&on| self.is_global(on))?), None)
            }
            (Kind::Assign, _) | (Kind::Call, "del") => {
                let place = if node.kind() == Kind::Call { node.arg(0)? } else { node.child(0)? };
                let value = node.child(1).filter(|_| node.text() == "=");
                match place.index() {
                    Some((object, key)) if is_environment(object) => (Target::Variable(key), value),
                    _ => (Target::Place(Some(place).filter(|&place| self.is_global(place))?), value),
                }
            }
            _ => return None,
        };
        Some(Write { node, target, value })
    }

    /// Whether a name, or the one that a field or item is reached from, belongs to no function.
    pub fn is_global(&self, place: Node<'a>) -> bool {
        if let Some(object) = place.only(Kind::Member).and_then(|it| it.child(0)).or(place.index().map(|it| it.0)) {
            return self.is_global(object);
        }
        let is_declared_so = |function: Node| {
            function.calls().any(|call| call.name() == "global" && call.args().any(|name| name.text() == place.text()))
        };
        match self.variable(place) {
            _ if place.kind() != Kind::Name || matches!(place.text(), "_" | "self" | "this") => false,
            Some(variable) if !matches!(variable.origin, Origin::Import(_)) => {
                variable.declared.function().is_none_or(|it| self.language == Language::Python && is_declared_so(it))
            }
            _ => true,
        }
    }
}
