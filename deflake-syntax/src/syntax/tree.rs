//! The tree that every language is lowered to.

use std::ops::{Range, RangeInclusive};

use super::Kind;
use crate::Language;

/// Attributes and parameters past this many are not looked at, so that no question about a node takes long.
const MAX_LISTED: usize = 100;

/// A node under construction.
pub struct Syntax {
    pub kind: Kind,
    pub text: String,
    pub span: Range<usize>,
    pub extent: Range<usize>,
    pub children: Vec<Syntax>,
}

impl Syntax {
    /// The span grows to cover the children.
    pub fn new(kind: Kind, text: impl Into<String>, mut span: Range<usize>, children: Vec<Syntax>) -> Self {
        let mut extent = span.clone();
        for child in &children {
            (span, extent) = (union(span, &child.span), union(extent, &child.extent));
        }
        Self { kind, text: text.into(), span, extent, children }
    }

    /// Adds text that has no node of its own, such as brackets or a keyword.
    pub fn covering(self, text: Range<usize>) -> Self {
        Self { extent: union(self.extent, &text), ..self }
    }

    pub fn leaf(kind: Kind, text: impl Into<String>, span: Range<usize>) -> Self {
        Self::new(kind, text, span, Vec::new())
    }

    pub fn of(kind: Kind, children: Vec<Syntax>) -> Self {
        Self::new(kind, "", 0..0, children)
    }

    pub fn nothing() -> Self {
        Self::of(Kind::Group, Vec::new())
    }

    pub fn import(path: impl Into<String>, name: &str, span: Range<usize>) -> Self {
        Self::new(Kind::Import, path, span.clone(), vec![Self::leaf(Kind::Name, name, span)])
    }

    /// Puts attributes on a declaration, or on a group around anything else.
    pub fn marked(mut self, mut attrs: Vec<Syntax>) -> Self {
        if attrs.is_empty() {
            return self;
        }
        if !matches!(self.kind, Kind::Function | Kind::Class | Kind::Module) {
            self = Self::of(Kind::Group, vec![self]);
        }
        attrs.append(&mut self.children);
        Self::new(self.kind, self.text, self.span, attrs).covering(self.extent)
    }
}

fn union(one: Range<usize>, other: &Range<usize>) -> Range<usize> {
    match (one.is_empty(), other.is_empty()) {
        (_, true) => one,
        (true, _) => other.clone(),
        _ => one.start.min(other.start)..one.end.max(other.end),
    }
}

struct Slot {
    kind: Kind,
    text: String,
    span: Range<usize>,
    extent: Range<usize>,
    parent: usize,
    /// One past the last descendant.
    end: usize,
}

/// Nodes in source order, each followed by its descendants.
pub struct Tree {
    slots: Vec<Slot>,
    source: String,
    language: Language,
    /// Empty unless the tree is a [`Source`](crate::Source)'s.
    pub(crate) path: String,
}

impl Tree {
    pub(super) fn new(root: Syntax, source: &str, language: Language) -> Self {
        fn add(slots: &mut Vec<Slot>, Syntax { kind, text, span, extent, children }: Syntax, parent: usize) {
            let id = slots.len();
            slots.push(Slot { kind, text, span, extent, parent, end: 0 });
            for child in children {
                add(slots, child, id);
            }
            slots[id].end = slots.len();
        }
        let mut slots = Vec::new();
        add(&mut slots, root, 0);
        Self { slots, source: source.to_owned(), language, path: String::new() }
    }

    pub fn root(&self) -> Node<'_> {
        Node { tree: self, id: 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree,
    /// Grows in source order.
    pub id: usize,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id && std::ptr::eq(self.tree, other.tree)
    }
}

impl<'a> Node<'a> {
    fn slot(self) -> &'a Slot {
        &self.tree.slots[self.id]
    }

    fn at(self, id: usize) -> Self {
        Self { id, ..self }
    }

    pub fn kind(self) -> Kind {
        self.slot().kind
    }

    pub fn text(self) -> &'a str {
        &self.slot().text
    }

    /// From its first word to its last. Baselines store the text of this range, so it never changes.
    pub fn span(self) -> Range<usize> {
        self.slot().span.clone()
    }

    /// All of its text, with brackets, casts and modifiers. This is what an edit may replace.
    pub fn extent(self) -> Range<usize> {
        self.slot().extent.clone()
    }

    pub fn written(self) -> &'a str {
        self.source().get(self.extent()).unwrap_or_default()
    }

    /// The text of the whole file.
    pub fn source(self) -> &'a str {
        &self.tree.source
    }

    pub fn path(self) -> &'a str {
        &self.tree.path
    }

    pub fn language(self) -> Language {
        self.tree.language
    }

    pub fn root(self) -> Self {
        self.at(0)
    }

    /// Counted from 1.
    pub fn lines(self) -> RangeInclusive<u32> {
        let line = |offset| memchr::memchr_iter(b'\n', &self.source().as_bytes()[..offset]).count() as u32 + 1;
        line(self.extent().start)..=line(self.extent().end)
    }

    /// Its text without comments, trailing commas, or white space other than that in strings.
    pub fn compact(self) -> String {
        super::compact(self.source(), self.extent(), self.language())
    }

    /// Both parts of `object[key]`.
    pub fn index(self) -> Option<(Self, Self)> {
        let (object, key) = (self.only(Kind::Group)?.child(0)?, self.child(1)?);
        let key = if self.language() == Language::Rust { key } else { key.only(Kind::List)?.child(0)? };
        (self.written().ends_with(']') && object.extent().start == self.extent().start).then_some((object, key))
    }

    /// The calls at and below this node.
    pub fn calls(self) -> impl Iterator<Item = Self> {
        self.walk().filter(|node| node.kind() == Kind::Call)
    }

    /// What is left without `await`, `?`, `&`, `unwrap()` and `expect(..)`.
    pub fn unwrapped(self) -> Self {
        let inner = |node: &Self| match (node.kind(), node.name()) {
            (Kind::Unary, _) if matches!(node.text(), "await" | "?" | "&") => node.child(0),
            (Kind::Call, "unwrap" | "expect") => node.receiver(),
            _ => None,
        };
        std::iter::successors(Some(self), inner).last().unwrap_or(self)
    }

    /// The id after the last descendant.
    pub fn end(self) -> usize {
        self.slot().end
    }

    pub fn is(self, kind: Kind, text: &str) -> bool {
        self.kind() == kind && self.text() == text
    }

    pub fn only(self, kind: Kind) -> Option<Self> {
        (self.kind() == kind).then_some(self)
    }

    pub fn contains(self, other: Self) -> bool {
        (self.id..self.end()).contains(&other.id) && std::ptr::eq(self.tree, other.tree)
    }

    pub fn parent(self) -> Option<Self> {
        (self.id != 0).then(|| self.at(self.slot().parent))
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |node| node.parent())
    }

    pub fn next_sibling(self) -> Option<Self> {
        (self.end() < self.parent()?.end()).then(|| self.at(self.end()))
    }

    pub fn previous_sibling(self) -> Option<Self> {
        let parent = self.parent()?;
        std::iter::successors(Some(self.at(self.id - 1)), |node| node.parent())
            .take_while(|node| *node != parent)
            .last()
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let first = (self.id + 1 < self.end()).then(|| self.at(self.id + 1));
        std::iter::successors(first, |node| node.next_sibling())
    }

    pub fn child(self, index: usize) -> Option<Self> {
        self.children().nth(index)
    }

    /// This node and all below it.
    pub fn walk(self) -> impl Iterator<Item = Self> {
        (self.id..self.end()).map(move |id| self.at(id))
    }

    /// The last word of a name, a path, a call's callee or an attribute.
    pub fn name(self) -> &'a str {
        match self.kind() {
            Kind::Name | Kind::Member => self.text(),
            Kind::Call | Kind::Attr => self.child(0).map_or("", Self::name),
            _ => "",
        }
    }

    /// What a method is called on.
    pub fn receiver(self) -> Option<Self> {
        self.only(Kind::Call)?.child(0)?.only(Kind::Member)?.child(0)
    }

    /// The call of a method on this node.
    pub fn method_call(self) -> Option<Self> {
        self.parent()?.only(Kind::Member)?.called()
    }

    /// The call whose callee this node is.
    pub fn called(self) -> Option<Self> {
        self.parent()?.only(Kind::Call).filter(|call| call.id + 1 == self.id)
    }

    /// The call that takes this node as an argument, by position or by keyword.
    pub fn passed_to(self) -> Option<Self> {
        let argument = self.parent()?.only(Kind::Pair).unwrap_or(self);
        argument.parent()?.only(Kind::Call).filter(|call| call.id + 1 != argument.id)
    }

    /// A call's positional arguments.
    pub fn args(self) -> impl Iterator<Item = Self> {
        self.children().skip(1).filter(move |arg| self.kind() == Kind::Call && arg.kind() != Kind::Pair)
    }

    pub fn arg(self, index: usize) -> Option<Self> {
        self.args().nth(index)
    }

    /// A keyword argument of a call, or a field of a record.
    pub fn pair(self, key: &str) -> Option<Self> {
        self.children().find(|child| child.is(Kind::Pair, key))
    }

    pub fn field(self, key: &str) -> Option<Self> {
        self.pair(key)?.child(0)
    }

    /// The expressions of the attributes on this node.
    pub fn attrs(self) -> impl Iterator<Item = Self> {
        self.children().take(MAX_LISTED).take_while(|child| child.kind() == Kind::Attr).filter_map(|attr| attr.child(0))
    }

    pub fn params(self) -> impl Iterator<Item = Self> {
        self.children()
            .take(MAX_LISTED)
            .find(|child| child.kind() == Kind::Params)
            .into_iter()
            .flat_map(Self::children)
            .take(MAX_LISTED)
    }

    /// The nearest function around this node.
    pub fn function(self) -> Option<Self> {
        self.ancestors().find(|node| node.kind() == Kind::Function)
    }

    /// The ancestors inside the nearest function.
    pub fn local_ancestors(self) -> impl Iterator<Item = Self> {
        self.ancestors().take_while(|node| node.kind() != Kind::Function)
    }

    /// The statement that this node is, or is part of.
    pub fn statement(self) -> Self {
        std::iter::once(self)
            .chain(self.ancestors().take_while(|node| node.kind() != Kind::Block))
            .last()
            .unwrap_or(self)
    }

    /// The names along a chain such as `a.b().c`, last first.
    pub fn chain(self) -> impl Iterator<Item = &'a str> {
        let inner =
            |node: &Self| matches!(node.kind(), Kind::Member | Kind::Call | Kind::Unary).then(|| node.child(0))?;
        std::iter::successors(Some(self), inner)
            .take(64)
            .filter(|node| matches!(node.kind(), Kind::Member | Kind::Name))
            .map(Self::text)
    }
}
