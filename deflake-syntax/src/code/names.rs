//! Scopes, variables and imports: what each name refers to.

use std::collections::HashMap;

use super::Code;
use crate::Language;
use crate::syntax::{Kind, Node, Tree};

/// Each glob import is tried for each unknown name.
const MAX_GLOBS: usize = 64;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Import(&'a str),
    Function(Node<'a>),
    /// A parameter of this function or loop.
    Param(Node<'a>),
    Local,
    /// Taken from an object by JavaScript's `const { key } = object`.
    Field(Node<'a>, &'a str),
}

pub struct Variable<'a> {
    pub declared: Node<'a>,
    pub origin: Origin<'a>,
    /// The id from which the name is in scope.
    visible_from: usize,
    /// Each value it is given, with the id from which it holds. `None` is a value that cannot be followed.
    values: Vec<(usize, Option<Node<'a>>)>,
    /// Every place that reads it, in source order.
    pub uses: Vec<Node<'a>>,
}

impl<'a> Variable<'a> {
    /// The value, if it is only ever given one.
    pub fn constant(&self) -> Option<Node<'a>> {
        if let [(_, value)] = self.values[..] { value } else { None }
    }

    pub fn is_set_once(&self) -> bool {
        self.values.len() == 1
    }

    pub fn values(&self) -> impl Iterator<Item = Node<'a>> {
        self.values.iter().filter_map(|&(_, value)| value)
    }

    pub fn function(&self) -> Option<Node<'a>> {
        match self.origin {
            Origin::Function(function) => Some(function),
            _ => self.constant()?.only(Kind::Function),
        }
    }

    /// The value that a read sees, if no branch, loop or other function can have changed it.
    pub fn value_at(&self, read: Node<'a>) -> Option<Node<'a>> {
        if self.values.len() < 2 && !matches!(self.origin, Origin::Param(_)) {
            return self.constant();
        }
        let latest = self.values.partition_point(|&(from, _)| from <= read.id).checked_sub(1)?;
        let value = self.values[latest].1?;
        let same_path = value.statement().parent()?.contains(read) && value.function() == read.function();
        let next = self.values.get(latest + 1).map_or(usize::MAX, |&(from, _)| from);
        let looped = read.ancestors().any(|up| up.kind() == Kind::Loop && next <= up.end() && !up.contains(value));
        (same_path && !looped).then_some(value)
    }

    /// The reads that can see the value given at this node.
    pub fn reads_of(&self, value: Node<'a>) -> &[Node<'a>] {
        let next = self.values.partition_point(|&(from, _)| from <= value.statement().end());
        let until = self.values.get(next).map_or(usize::MAX, |&(from, _)| from);
        let from = if self.values.len() == 1 { 0 } else { value.id };
        let position = |id| self.uses.partition_point(|read| read.id < id);
        &self.uses[position(from)..position(until).max(position(from))]
    }
}

pub(super) struct Names<'a> {
    pub variables: Vec<Variable<'a>>,
    pub globs: Vec<&'a str>,
    language: Language,
    scopes: HashMap<(usize, &'a str), Vec<usize>>,
    /// By node id: the variable that it declares, assigns or reads.
    meanings: Vec<Option<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(tree: &'a Tree, language: Language) -> Self {
        let meanings = vec![None; tree.root().end()];
        let mut names = Self { variables: Vec::new(), globs: Vec::new(), language, scopes: HashMap::new(), meanings };
        tree.root().walk().for_each(|node| names.declare_in(node));
        tree.root().walk().for_each(|node| names.resolve(node));
        names
    }

    fn scope_of(&self, node: Node<'a>) -> Node<'a> {
        let opens_scope = |up: &Node| match self.language {
            Language::Python => up.parent().is_none_or(|owner| matches!(owner.kind(), Kind::Function | Kind::Class)),
            _ => matches!(up.kind(), Kind::Block | Kind::If | Kind::Loop | Kind::With | Kind::Arm),
        };
        node.ancestors().find(opens_scope).unwrap_or(node)
    }

    fn declare(&mut self, name: Node<'a>, scope: Node<'a>, origin: Origin<'a>, visible_from: usize) {
        self.meanings[name.id] = Some(self.variables.len());
        self.scopes.entry((scope.id, name.text())).or_default().push(self.variables.len());
        self.variables.push(Variable { declared: name, origin, visible_from, values: Vec::new(), uses: Vec::new() });
    }

    fn declare_in(&mut self, node: Node<'a>) {
        let (Some(parent), first) = (node.parent(), node.child(0)) else { return };
        match (node.kind(), first) {
            (Kind::Import, Some(name)) if name.text() == "*" => {
                let is_new = self.globs.len() < MAX_GLOBS && !self.globs.contains(&node.text());
                self.globs.extend(is_new.then(|| node.text()));
            }
            (Kind::Import, Some(name)) => self.declare(name, self.scope_of(node), Origin::Import(node.text()), 0),
            (Kind::Function, _) if !node.text().is_empty() && matches!(parent.kind(), Kind::Block | Kind::Group) => {
                self.declare(node, self.scope_of(node), Origin::Function(node), 0);
            }
            (Kind::Class, _) if self.language != Language::Rust => {
                self.declare(node, self.scope_of(node), Origin::Local, 0)
            }
            (Kind::Params, _) => {
                bound_names(node).for_each(|name| self.declare(name, parent, Origin::Param(parent), 0))
            }
            (Kind::Arm, Some(pattern)) if self.language == Language::Rust && parent.kind() == Kind::Match => {
                bound_names(pattern).for_each(|name| self.declare(name, node, Origin::Local, 0));
            }
            (Kind::Let, Some(pattern)) => {
                let scope = self.scope_of(node);
                for name in bound_names(pattern) {
                    let key =
                        name.parent().and_then(|pair| pair.only(Kind::Pair)).filter(|pair| pair.parent() == first);
                    let field = key.zip(node.child(1)).map(|(key, object)| Origin::Field(object, key.text()));
                    self.declare(name, scope, field.unwrap_or(Origin::Local), node.end());
                }
            }
            (Kind::Assign, Some(target)) if self.language == Language::Python => {
                let scope = self.scope_of(node);
                for name in targets(target).filter(|name| name.kind() == Kind::Name) {
                    if !self.scopes.contains_key(&(scope.id, name.text())) {
                        self.declare(name, scope, Origin::Local, node.end());
                    }
                }
            }
            _ => {}
        }
    }

    fn resolve(&mut self, node: Node<'a>) {
        if let (Kind::Let | Kind::Assign, Some(target), Some(value)) = (node.kind(), node.child(0), node.child(1)) {
            for (index, name) in targets(target).enumerate() {
                let Some(variable) = self.meanings[name.id].or_else(|| self.lookup(name)) else { continue };
                self.meanings[name.id] = Some(variable);
                let given = match (target.kind(), value.kind()) {
                    _ if node.kind() == Kind::Assign && node.text() != "=" => None,
                    (Kind::List, Kind::List) if index < 16 => value.child(index),
                    (Kind::List, _) => None,
                    _ => Some(value),
                };
                self.variables[variable].values.push((node.end(), given));
            }
        } else if self.meanings[node.id].is_none()
            && let Some(variable) = self.lookup(node)
        {
            self.meanings[node.id] = Some(variable);
            self.variables[variable].uses.push(node);
        }
    }

    fn lookup(&self, node: Node<'a>) -> Option<usize> {
        let qualifier = match node.kind() {
            Kind::Name => "",
            Kind::Member => node.child(0)?.only(Kind::Name)?.text(),
            _ => return None,
        };
        let own_class = matches!(qualifier, "self" | "cls" | "this" | "Self");
        if !(own_class || matches!(qualifier, "" | "super" | "crate")) {
            return self.class_member(node);
        }
        let mut in_closure = false;
        for scope in node.ancestors() {
            in_closure |= scope.kind() == Kind::Function;
            if matches!(scope.kind(), Kind::Call | Kind::Member | Kind::Unary | Kind::Let) {
                continue;
            }
            let Some(candidates) = self.scopes.get(&(scope.id, node.text())) else { continue };
            let is_class = scope.parent().is_some_and(|owner| owner.kind() == Kind::Class);
            let implicit_this = !own_class && (self.language.is_jvm() || !in_closure);
            if is_class != own_class && !implicit_this {
                continue;
            }
            let visible = candidates.partition_point(|&variable| self.variables[variable].visible_from <= node.id);
            let hoisted = in_closure && (self.language != Language::Rust || scope.function().is_none());
            if visible > 0 || hoisted {
                return Some(candidates[visible.saturating_sub(1)]);
            }
        }
        None
    }

    /// `Class.NAME`, for a class of this file. Other members are too often changed from outside.
    fn class_member(&self, member: Node<'a>) -> Option<usize> {
        let is_constant = !member.text().contains(char::is_lowercase);
        let class =
            self.variables[self.lookup(member.child(0).filter(|_| is_constant)?)?].declared.only(Kind::Class)?;
        self.scopes.get(&(class.children().last()?.id, member.text()))?.last().copied()
    }
}

fn targets(target: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let many = target.kind() == Kind::List;
    target.children().filter(move |_| many).chain((!many).then_some(target))
}

fn bound_names(pattern: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let is_variant = |name: &Node| name.called().is_some() || name.parent().is_some_and(|up| up.kind() == Kind::Member);
    pattern.walk().filter(move |name| name.kind() == Kind::Name && !is_variant(name))
}

impl<'a> Code<'a> {
    pub fn variable(&self, node: Node<'a>) -> Option<&Variable<'a>> {
        self.names.meanings[node.id].map(|variable| &self.names.variables[variable])
    }

    /// The variable that a function is known by.
    pub fn variable_of(&self, function: Node<'a>) -> Option<&Variable<'a>> {
        self.variable(function).or_else(|| self.bound_to(function))
    }

    /// The variable that this expression is assigned to.
    pub fn bound_to(&self, value: Node<'a>) -> Option<&Variable<'a>> {
        self.variable(self.target_of(value)?)
    }

    /// The left side of the assignment or declaration whose right side this is.
    pub fn target_of(&self, value: Node<'a>) -> Option<Node<'a>> {
        let right = value.parent()?.only(Kind::List).unwrap_or(value);
        let binding = right.parent().filter(|up| matches!(up.kind(), Kind::Let | Kind::Assign))?;
        let left = binding.child(0).filter(|_| binding.child(1) == Some(right))?;
        if right == value {
            return Some(left);
        }
        left.only(Kind::List)?.child(right.children().take(16).position(|item| item == value)?)
    }

    /// The expression behind a variable, or else the node itself.
    pub fn follow(&self, node: Node<'a>) -> Node<'a> {
        std::iter::successors(Some(node), |&read| self.variable(read)?.value_at(read)).take(8).last().unwrap_or(node)
    }

    /// The value of a name that a format string captures.
    pub fn named_at(&self, name: &str, at: Node<'a>) -> Option<Node<'a>> {
        let in_scope = |scope: Node<'a>| {
            let candidates =
                self.names.scopes.get(&(scope.id, name))?.iter().map(|&index| &self.names.variables[index]);
            candidates.rev().find(|variable| variable.visible_from <= at.id || scope.function().is_none())
        };
        at.ancestors().find_map(in_scope)?.value_at(at)
    }

    /// The function of this file that a call runs.
    pub fn local_callee(&self, call: Node<'a>) -> Option<Node<'a>> {
        self.variable(call.only(Kind::Call)?.child(0)?)?.function()
    }
}
