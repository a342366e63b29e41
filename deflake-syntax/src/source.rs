//! A file, parsed whole when it is first asked about.

use std::cell::OnceCell;
use std::ops::Range;

use crate::code::{Code, is_test_function, is_test_only};
use crate::syntax::{self, Parsed};
use crate::{Edit, Kind, Language, Node, with_large_stack};

self_cell::self_cell!(
    struct Resolved {
        owner: Parsed,
        #[covariant]
        dependent: Code,
    }
);

pub struct Source {
    /// With `/`, relative to the project.
    pub path: String,
    pub text: String,
    /// A file in no known language has an empty tree.
    pub language: Option<Language>,
    resolved: OnceCell<Resolved>,
}

impl Source {
    pub fn new(path: &str, text: String) -> Source {
        Source { path: path.to_owned(), text, language: Language::of(path), resolved: OnceCell::new() }
    }

    fn resolved(&self) -> &Resolved {
        self.resolved.get_or_init(|| {
            let (text, language) = self.language.map_or(("", Language::JavaScript), |known| (&self.text, known));
            let parse = || syntax::parse_some(text, language, None);
            let mut parsed = with_large_stack(parse).unwrap_or_else(|_| parse());
            parsed.tree.path.clone_from(&self.path);
            Resolved::new(parsed, |parsed| Code::new(&parsed.tree, language, self.is_test_file(), &|_| None))
        })
    }

    pub fn code(&self) -> &Code<'_> {
        self.resolved().borrow_dependent()
    }

    pub fn root(&self) -> Node<'_> {
        self.code().root
    }

    /// Why the tree is only a best effort.
    pub fn trouble(&self) -> Option<&str> {
        self.resolved().borrow_owner().trouble.as_ref().map(|(why, _)| why.as_str())
    }

    /// Going by its path alone.
    pub fn is_test_file(&self) -> bool {
        let (folders, name) = self.path.rsplit_once('/').unwrap_or(("", &self.path));
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let is_for_tests = |folder| matches!(folder, "test" | "tests" | "__tests__" | "spec" | "specs" | "testdata");
        folders.split('/').any(is_for_tests)
            || stem.starts_with("test_")
            || matches!(stem, "conftest" | "test" | "tests")
            || ["_test", "_tests", ".test", ".spec"].iter().any(|ending| stem.ends_with(ending))
    }

    /// The outermost parts that only tests are built from.
    pub fn test_parts(&self) -> Vec<Node<'_>> {
        if self.is_test_file() {
            return vec![self.root()];
        }
        let is_for_tests = |node: &Node| {
            (is_test_only(*node) || (node.kind() == Kind::Function && is_test_function(*node)))
                && node.function().is_none()
                && !self.code().in_test(*node)
        };
        self.root().walk().filter(|_| self.language == Some(Language::Rust)).filter(is_for_tests).collect()
    }

    pub fn test_nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.test_parts().into_iter().flat_map(Node::walk)
    }

    /// The text without these parts, comments or layout.
    pub fn compact_without(&self, parts: impl IntoIterator<Item = Range<usize>>) -> String {
        let Some(language) = self.language else { return self.text.clone() };
        let (mut kept, mut from) = (String::new(), 0);
        for part in parts.into_iter().chain(std::iter::once(self.text.len()..self.text.len())) {
            kept.push_str(&syntax::compact(&self.text, from..part.start, language));
            from = from.max(part.end);
        }
        kept
    }

    /// All but the test code.
    pub fn product(&self) -> String {
        match self.is_test_file() {
            true => String::new(),
            false => self.compact_without(self.test_parts().into_iter().map(Node::extent)),
        }
    }

    /// How often a word stands in the code, types included, which the tree leaves out.
    pub fn count(&self, word: &str) -> usize {
        let root = self.root();
        let captured = [format!("{{{word}}}"), format!("{{{word}:")];
        let is_it = |token: &&&str| **token == word || captured.iter().any(|hole| token.contains(hole));
        syntax::words(root.source(), 0..root.source().len(), root.language()).iter().filter(is_it).count()
    }

    /// The functions that have a name or a title.
    pub fn functions(&self) -> impl Iterator<Item = Node<'_>> {
        self.root().walk().filter(|node| node.kind() == Kind::Function && !node.title().is_empty())
    }

    /// The innermost one that holds a line.
    pub fn function_at(&self, line: u32) -> Option<Node<'_>> {
        let offset = self.text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
        let end = self.text[offset..].find('\n').map_or(self.text.len(), |length: usize| offset + length);
        let holds = |function: &Node| function.whole().extent().start <= end && offset < function.whole().extent().end;
        self.functions().filter(holds).last()
    }

    /// The function of a test that its framework calls `name`.
    pub fn test(&self, name: &str, line: Option<u32>) -> Option<Node<'_>> {
        let name = match self.language? {
            Language::Python => name.split('[').next()?,
            Language::Go => name.split('/').next()?,
            Language::Rust => name.split("::case_").next()?,
            _ => name,
        };
        let is_named = |function: &Node| {
            name.strip_suffix(function.title()).is_some_and(|head| head.is_empty() || head.ends_with([':', ' ']))
        };
        let distance = |function: &Node| {
            let owners = function.ancestors().filter(|up| matches!(up.kind(), Kind::Class | Kind::Module));
            let strangers = owners.filter(|owner| !name.contains(owner.text())).count();
            let lines = line.map_or(0, |line| function.whole().lines().start().abs_diff(line));
            (usize::MAX - function.title().len(), strangers, lines)
        };
        self.functions().filter(is_named).min_by_key(distance)
    }

    /// `None` if two edits overlap, or if the result no longer parses. Edits at one place keep their order.
    pub fn edited<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> Option<Source> {
        let mut edits: Vec<&Edit> = edits.into_iter().collect();
        edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
        let (mut text, mut done) = (String::new(), 0);
        for edit in edits {
            text.extend([self.text.get(done..edit.range.start)?, &edit.text]);
            done = edit.range.end;
        }
        text.push_str(self.text.get(done..)?);
        Some(Source::new(&self.path, text)).filter(|new| new.trouble().is_none() || self.trouble().is_some())
    }
}

#[cfg(test)]
mod tests;
