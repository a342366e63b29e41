//! The project's source files by path, each read and parsed once, and what they say about a line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use deflake_syntax::{Kind, Node, Source};

use crate::model::Test;

pub struct Sources {
    pub root: PathBuf,
    read: RefCell<HashMap<String, Option<Rc<Source>>>>,
}

impl Sources {
    pub fn new(root: &Path) -> Sources {
        Sources { root: root.to_owned(), read: RefCell::default() }
    }

    fn file(&self, path: &str) -> Option<Rc<Source>> {
        let read = || {
            let bytes = std::fs::read(self.root.join(path)).ok().filter(|it| it.len() <= deflake_lints::MAX_BYTES)?;
            Some(Rc::new(Source::new(path, String::from_utf8_lossy(&bytes).into_owned())))
        };
        self.read.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// Whether a line is outside the tests, benchmarks and examples.
    pub fn is_product(&self, path: &str, line: u32) -> bool {
        let is_outside_tests = |source: Rc<Source>| {
            !source.is_test_file() && !source.test_parts().iter().any(|part| part.lines().contains(&line))
        };
        !path.split('/').any(|part| matches!(part, "benches" | "examples"))
            && self.file(path).is_some_and(is_outside_tests)
    }

    /// The line that declares a Rust static, at any depth and inside a macro too.
    pub fn static_line(&self, path: &str, name: &str) -> Option<u32> {
        let source = self.file(path)?;
        let is_declared = |node: &Node| {
            let mut before = source.text[..node.extent().start].split_whitespace().rev();
            node.is(Kind::Name, name) && before.find(|word| !matches!(*word, "mut" | "ref")) == Some("static")
        };
        source.root().walk().find(is_declared).map(|name| *name.lines().start())
    }

    /// The lines of a test, from its first attribute. All of them, if the runner does not tell where it is.
    pub fn lines_of(&self, test: &Test) -> RangeInclusive<u32> {
        let found = test.file.as_ref().and_then(|path| self.file(path)).zip(test.line);
        found.and_then(|(source, line)| lines_at(&source, line)).unwrap_or(1..=u32::MAX)
    }
}

fn lines_at(source: &Source, line: u32) -> Option<RangeInclusive<u32>> {
    let mut rest = source.text.lines().skip(line.checked_sub(1)? as usize).map(str::trim_start);
    // A doctest is a comment, and so has no node.
    if rest.next().is_some_and(|own| own.starts_with("//") && own.contains("```")) {
        return Some(line..=line + 1 + rest.position(|text| text.contains("```")).unwrap_or(0) as u32);
    }
    // A macro or a table may make the test.
    let is_declaration = |node: &Node| node.statement() == *node && node.lines().contains(&line) && node.id > 0;
    let made = || source.root().walk().filter(is_declaration).find(|node| *node.lines().start() == line);
    let function = source.function_at(line).map(Node::whole).filter(|whole| whole.kind() == Kind::Function);
    Some(function.or_else(made).or_else(|| source.function_at(line).map(Node::whole))?.lines())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines that start with `>` are the test, and the one with `!` is the line that its runner gives.
    fn check(path: &str, marked: &str) {
        let numbers = |marks: &[char]| -> Vec<u32> {
            (1..).zip(marked.lines()).filter(|(_, line)| line.starts_with(marks)).map(|(number, _)| number).collect()
        };
        let text = marked.lines().map(|line| format!("{}\r\n", line.get(1..).unwrap_or(""))).collect();
        let lines = lines_at(&Source::new(path, text), numbers(&['!'])[0]).unwrap();
        assert_eq!(lines.collect::<Vec<_>>(), numbers(&['>', '!']), "{marked}");
    }

    #[test]
    fn a_test_runs_from_its_attributes_to_the_end_of_its_body() {
        check("a.rs", " mod t {\n #[test] fn a() {}\n>#[test]\n!fn b() {\n>x();\n>\n>y();\n>}\n fn helper() {}\n }");
        check("a.rs", ">#[test]\n!fn b() {\n>  let s = r#\"\n>margin\n>\"#;\n>}\n \n fn c() {}");
        check("a.rs", " fn a() {}\n!case!(\n>  b,\n>);\n case!(c);");
        check("a.py", " x = 1\n!@mark(\n>  1,\n>)\n>def test_b(\n>  a,\n>):\n>  pass\n \n def test_c():\n   pass");
        check("a.js", " describe('d', () => {\n!  it('b', () => {\n>    x();\n>  });\n   it('c', () => {});\n });");
        check("a.rs", " /// Adds.\n!/// ```\n>/// add();\n>/// ```\n pub fn add() {}");
    }

    #[test]
    fn product_code_may_follow_a_test_item() {
        let root = tempfile::tempdir().unwrap();
        let text = "#[cfg(test)]\nuse a::b;\nfn f() {\n    static mut SEEN: u8 = 0;\n}\n#[cfg(test)]\nmod tests {}\n";
        std::fs::write(root.path().join("a.rs"), text).unwrap();
        let sources = Sources::new(root.path());
        assert_eq!([2, 4, 7].map(|line| sources.is_product("a.rs", line)), [false, true, false]);
        assert_eq!(sources.static_line("a.rs", "SEEN"), Some(4));
    }
}
