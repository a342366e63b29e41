//! Functions and tests: their names, parts and statements.

use crate::code::{function_name, is_test_function, js_test_call};
use crate::{Kind, Language, Node};

impl<'a> Node<'a> {
    /// A function's name, that of the variable which holds it, or the title of its JavaScript test or hook.
    pub fn title(self) -> &'a str {
        match self.passed_to().and_then(|call| Some((call, js_test_call(call)?))) {
            Some((call, declarer)) => call.arg(0).and_then(|title| title.only(Kind::Text)).map_or(declarer, Node::text),
            None => function_name(self),
        }
    }

    /// A function with all that declares it, which for a JavaScript test is a call.
    pub fn whole(self) -> Self {
        self.passed_to().filter(|call| js_test_call(*call).is_some()).unwrap_or(self)
    }

    pub fn is_test(self) -> bool {
        match self.language() {
            _ if self.kind() != Kind::Function => false,
            Language::Python => self.text().starts_with("test") && self.function().is_none(),
            Language::Go => self.text().starts_with("Test") && self.text() != "TestMain",
            Language::JavaScript => {
                matches!(js_test_call(self.whole()), Some("it" | "test" | "specify" | "fit" | "xit"))
            }
            _ => is_test_function(self),
        }
    }

    /// The nearest function around this node that has a name or a title.
    pub fn owner(self) -> Option<Self> {
        self.ancestors().find(|up| up.kind() == Kind::Function && !up.title().is_empty())
    }

    /// The last part of a function, class, loop or `with`.
    pub fn body(self) -> Self {
        let block = self.children().find(|part| self.kind() == Kind::Loop && part.kind() == Kind::Block);
        block.or_else(|| self.children().last()).unwrap_or(self)
    }

    /// The statements of a function or block, without a docstring.
    pub fn statements(self) -> Vec<Self> {
        let body = if self.kind() == Kind::Block { self } else { self.body() };
        let statements = body.only(Kind::Block).into_iter().flat_map(Node::children);
        statements.filter(|it| it.kind() != Kind::Text || self.language() != Language::Python).collect()
    }

    /// The brackets of a function's parameters, and what is in them.
    pub fn signature(self) -> Option<Self> {
        self.children().find(|part| part.kind() == Kind::Params)
    }

    /// The text between a declaration's attributes and its body, such as `pub async fn f() -> u32` or `impl A for B`.
    pub fn head(self) -> &'a str {
        let attributes = self.children().take_while(|part| part.kind() == Kind::Attr).last();
        let start = attributes.map_or(self.extent().start, |last| last.extent().end);
        let head = self.source().get(start..self.body().extent().start).unwrap_or_default();
        // The body of a Rust `impl` starts at its first member.
        head.split('{').next().filter(|_| self.kind() == Kind::Class).unwrap_or(head).trim()
    }

    /// What a Rust or Go function returns, as written.
    pub fn result_type(self) -> &'a str {
        let after = self.signature().and_then(|list| self.source().get(list.extent().end..self.body().extent().start));
        after.unwrap_or_default().split("where").next().unwrap_or_default().trim().trim_start_matches("->").trim()
    }

    /// The comment above a function, and its docstring.
    pub fn documentation(self) -> String {
        let above = self.source()[..self.whole().extent().start].lines().rev().map(str::trim);
        let comments = above.skip_while(|line| line.is_empty()).take_while(|line| line.starts_with(['/', '*', '#']));
        let docstring = self.body().child(0).and_then(|first| first.only(Kind::Text)).map(Node::text);
        comments.chain(docstring).collect::<Vec<_>>().join(" ")
    }

    /// The name and value of a statement that binds one name.
    pub fn binding(self) -> Option<(Self, Self)> {
        // JavaScript's declarations come in groups.
        let binding = self.only(Kind::Group).and_then(|group| group.child(0)?.only(Kind::Let)).unwrap_or(self);
        let binds = binding.kind() == Kind::Let || binding.is(Kind::Assign, "=");
        Some((binding.child(0)?.only(Kind::Name).filter(|_| binds)?, binding.child(1)?))
    }

    /// The statements after this node's own.
    pub fn later_statements(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.statement().next_sibling(), |statement| statement.next_sibling())
    }
}
