//! Blocks, functions, statements and arguments, from brackets and indentation.

use super::{Source, Span};
use crate::model::Language::{Go, JavaScript, Python, Rust};

pub struct Block {
    /// What leads up to the brace or colon.
    pub header: Span,
    pub body: Span,
}

#[derive(Clone, PartialEq)]
pub struct Function {
    /// For a JavaScript test, its title.
    pub name: String,
    /// From its first attribute or decorator to its end.
    pub span: Span,
    pub parameters: Span,
    pub body: Span,
}

/// In the order that they open.
pub fn blocks(source: &Source) -> Vec<Block> {
    if source.language == Python {
        let starts = r"(?m)^[ \t]*((?:async|def|class|if|elif|else|for|while|try|except|finally|with)\b)";
        let block = |start: usize| {
            let colon = source.outermost(&(start..source.code.len())).find(|&(_, byte)| byte == b':')?.0;
            Some(Block {
                header: start..colon,
                body: colon + 1..source.indented_end(colon, source.indent_at(start).len()),
            })
        };
        return source.find(starts, &source.whole()).iter().filter_map(|found| block(found.span(1).start)).collect();
    }
    let (mut blocks, mut open, mut start) = (Vec::<Block>::new(), Vec::new(), 0);
    for (at, byte) in source.code.bytes().enumerate() {
        match byte {
            b'{' => {
                open.push(blocks.len());
                let start = if source.language == Rust { start } else { source.line_start(at) };
                blocks.push(Block { header: source.trimmed(start..at), body: at + 1..source.code.len() });
            }
            b'}' => open.pop().into_iter().for_each(|block| blocks[block].body.end = at),
            b';' => {}
            _ => continue,
        }
        start = at + 1;
    }
    blocks
}

pub fn functions(source: &Source) -> Vec<Function> {
    let heads = match source.language {
        Rust => r"\bfn\s+(\w+)\s*(?:<[^{;]*?>)?\s*\(",
        Python => r"\bdef\s+(\w+)\s*\(",
        Go => r"(?m)^func\s+(?:\([^)]*\)\s*)?(\w+)\s*\(",
        _ => {
            r#"\b(?:function\s+(\w+)|(?:const|let)\s+(\w+)\s*=\s*(?:async\s*)?|(?:test|it)(?:\.\w+)*\(\s*['"`](~+)['"`]\s*,\s*(?:async\s*)?(?:function\s*)?)\s*\("#
        }
    };
    let function = |found: &super::Found| {
        let name = found.groups[1..].iter().find(|group| !group.is_empty())?;
        let parameters = source.inside(found.end() - 1);
        let block = source.blocks.get(source.blocks.partition_point(|block| block.body.start <= parameters.end))?;
        let between = parameters.end..block.body.start;
        let is_body = match source.language {
            JavaScript => source.has(r"^\)[^;\n(]*\{$", &between),
            _ => !source.outermost(&(between.start + 1..between.end)).any(|(_, byte)| byte == b';'),
        };
        let mut start = source.line_start(found.start());
        while start > 0 && source.has(r"^\s*(#\[|@)", &(source.line_start(start - 1)..start)) {
            start = source.line_start(start - 1);
        }
        let span = start..source.line_end(block.body.end);
        is_body.then(|| Function { name: source.at(name).to_owned(), span, parameters, body: block.body.clone() })
    };
    source.find(heads, &source.whole()).iter().filter_map(function).collect()
}

impl Source {
    /// The bytes of `within` that are in no bracket, with the brackets themselves. It stops at one that was not opened.
    pub fn outermost(&self, within: &Span) -> impl Iterator<Item = (usize, u8)> {
        let (mut depth, start) = (0, within.start);
        let bytes = self.code.as_bytes().get(within.clone()).unwrap_or_default().iter().enumerate();
        let step = move |(at, &byte): (usize, &u8)| {
            depth -= i32::from(b")]}".contains(&byte));
            let level = depth;
            depth += i32::from(b"([{".contains(&byte));
            (level >= 0).then_some((level == 0).then_some((start + at, byte)))
        };
        bytes.map_while(step).flatten()
    }

    /// What is between the bracket at `open` and its partner.
    pub fn inside(&self, open: usize) -> Span {
        let close = self.outermost(&(open..self.code.len())).nth(1);
        open + 1..close.map_or(self.code.len(), |(at, _)| at)
    }

    pub fn trimmed(&self, span: Span) -> Span {
        let code = self.code.get(span.clone()).unwrap_or_default();
        let start = span.start + code.len() - code.trim_start().len();
        start..start + code.trim().len()
    }

    /// `within`, cut at each `separator` that is in no bracket.
    pub fn split(&self, within: &Span, separator: &str) -> Vec<Span> {
        let (mut parts, mut start) = (Vec::new(), within.start);
        for (at, _) in self.outermost(within) {
            if at >= start && self.code[at..within.end].starts_with(separator) {
                parts.push(self.trimmed(start..at));
                start = at + separator.len();
            }
        }
        parts.push(self.trimmed(start..within.end));
        parts.retain(|part| !part.is_empty());
        parts
    }

    /// The arguments of the call whose bracket is at `open`.
    pub fn arguments(&self, open: usize) -> Vec<Span> {
        self.split(&self.inside(open), ",")
    }

    pub fn statements(&self, body: &Span) -> Vec<Span> {
        let (mut statements, mut rest) = (Vec::new(), self.trimmed(body.clone()));
        while !rest.is_empty() {
            let end = self.statement_end(&rest).max(rest.start + 1);
            statements.push(rest.start..end);
            rest = self.trimmed(end..rest.end);
        }
        statements
    }

    /// Where the statement that `rest` starts with ends.
    pub fn statement_end(&self, rest: &Span) -> usize {
        let mut end = rest.start;
        for (at, byte) in self.outermost(rest) {
            let (done, next) = (self.code[rest.start..at].trim_end(), || self.code[at..].trim_start());
            let is_continued = || match self.language {
                Rust => !done.ends_with('}') || next().starts_with(['.', ';', '?']) || next().starts_with("else"),
                Python => {
                    let next_at = self.code.len() - next().len();
                    let is_branch = self.has(r"^(else|elif|except|finally)\b", &(next_at..self.line_end(next_at)));
                    let (own, other) = (self.indent_at(rest.start).len(), self.indent_at(next_at).len());
                    done.ends_with('\\') || other > own || (is_branch && other == own)
                }
                _ => done.ends_with([',', '.', '=', '&', '|', '>']) || next().starts_with('.'),
            };
            match byte {
                b';' if self.language == Rust || self.language == JavaScript => return at + 1,
                b'\n' if !is_continued() => break,
                _ if !byte.is_ascii_whitespace() => end = at + 1,
                _ => {}
            }
        }
        end
    }

    /// The end of the last line after `colon` that is indented more than `indent`.
    fn indented_end(&self, colon: usize, indent: usize) -> usize {
        let mut end = colon + 1;
        let mut is_line_start = false;
        for (at, byte) in self.outermost(&(colon..self.code.len())) {
            if byte == b'\n' {
                is_line_start = !self.code[..at].trim_end().ends_with('\\');
            } else if !byte.is_ascii_whitespace() {
                if std::mem::take(&mut is_line_start) && self.indent_at(at).len() <= indent {
                    break;
                }
                end = at + 1;
            }
        }
        end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statements(path: &str, text: &str, test: &str) -> Vec<String> {
        let source = Source::new(path, text.to_owned());
        source.statements(&source.test(test, None).unwrap().body).iter().map(|span| source.compact(span)).collect()
    }

    #[test]
    fn a_test_is_found_and_split_in_each_language() {
        let rust = "#[test]\r\nfn a() {\r\n for x in y {\r\n z();\r\n }\r\n f()\r\n .g(\";\");\r\n}\r\n";
        assert_eq!(statements("a.rs", rust, "tests::a"), ["forxiny{z();}", "f().g(\";\");"]);
        let python = "def test_a(x):\n\tif x:\n\t\ty()\n\telse:\n\t\tz()\n\tf(\n1)\n\ndef b():\n\tpass\n";
        assert_eq!(statements("a.py", python, "a.py::test_a[1]"), ["ifx:y()else:z()", "f(1)"]);
        assert_eq!(statements("a.go", "func TestA(t *T) {\n\ta := 1\n\tb(a)\n}\n", "TestA/b"), ["a:=1", "b(a)"]);
        let script = "test('adds up', async () => {\n  a()\n  await b();\n});\n";
        assert_eq!(statements("a.js", script, "sums > adds up"), ["a()", "awaitb();"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn no_text_makes_it_panic(text in "(fn a|def a|func a|function a|if |#\\[test]|[(){};:'\"\n é]){0,20}") {
            for path in ["a.rs", "a.py", "a.go", "a.js"] {
                let source = Source::new(path, text.clone());
                let statements = source.functions.iter().flat_map(|function| source.statements(&function.body));
                assert!(statements.map(|span| source.compact(&span).len()).all(|length| length <= text.len()));
                assert!(source.product().len() <= text.len());
            }
        }
    }
}
