//! Import statements, each flattened to the names that it binds and their dotted paths.

use super::cursor::Cursor;
use super::{Kind, Syntax};
use crate::Language;

impl Cursor<'_> {
    pub fn import(&mut self) -> Syntax {
        self.skip();
        let imports = match self.language {
            Language::Go if self.peek() == "(" => self.enter().repeat(Self::go_import),
            Language::Go => vec![self.go_import()],
            Language::JavaScript => self.javascript_import(),
            _ => {
                self.eat("static");
                vec![self.rest_of_line().dotted_import("")]
            }
        };
        Syntax::of(Kind::Group, imports)
    }

    fn go_import(&mut self) -> Syntax {
        let alias = if self.eat(".") { Some("*") } else { self.word() };
        let span = self.span();
        let Some(path) = self.string() else { return Syntax::nothing() };
        let is_version = |part: &&str| part.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
        let name = path.rsplit('/').find(|part| !is_version(part)).unwrap_or(path);
        Syntax::import(path, alias.unwrap_or(name), span)
    }

    fn javascript_import(&mut self) -> Vec<Syntax> {
        let Some(from) = self.find(|ahead| ahead.peek() == "from", |ahead| matches!(ahead.peek(), "" | ";" | "("))
        else {
            return Vec::new();
        };
        let mut clause = self.until(|ahead| ahead.at >= from.at);
        self.skip();
        let span = self.span();
        let module = self.string().unwrap_or("").trim_start_matches("node:");
        clause.repeat(|clause| {
            if clause.peek() == "{" {
                return Syntax::of(Kind::Group, clause.enter().named_imports(&format!("{module}.")));
            }
            let _ = (clause.eat("*"), clause.eat("as"));
            clause.word().map_or_else(Syntax::nothing, |name| Syntax::import(module, name, span.clone()))
        })
    }

    fn named_imports(&mut self, prefix: &str) -> Vec<Syntax> {
        self.repeat(|list| list.until(|ahead| ahead.peek() == ",").dotted_import(prefix))
    }

    /// `a.b.c`, `a.b.*` or `a.b as c`
    fn dotted_import(&mut self, prefix: &str) -> Syntax {
        let span = self.span();
        let path = format!("{prefix}{}", self.until(|ahead| ahead.peek() == "as").joined());
        if let Some(parent) = path.strip_suffix(".*") {
            return Syntax::import(parent, "*", span);
        }
        if let Some(alias) = self.eat("as").then(|| self.word()).flatten() {
            return Syntax::import(path, alias, span);
        }
        // Python's `import a.b` binds `a`.
        let whole = if self.language == Language::Python && prefix.is_empty() { path.split('.').next() } else { None };
        let path = whole.unwrap_or(&path);
        let path = path.strip_suffix(".self").unwrap_or(path);
        Syntax::import(path, path.rsplit('.').next().unwrap_or(path), span)
    }

    fn joined(&mut self) -> String {
        let mut path = String::new();
        while !self.done() {
            path.push_str(if self.peek() == "::" { "." } else { self.peek() });
            self.skip();
        }
        path
    }

    pub fn python_import(&mut self) -> Syntax {
        let mut line = self.rest_of_line();
        let mut prefix = String::new();
        if line.eat("from") {
            prefix = line.until(|ahead| ahead.peek() == "import").joined();
            if !prefix.ends_with('.') {
                prefix.push('.');
            }
        }
        line.skip();
        let mut names = if line.peek() == "(" { line.enter() } else { line };
        Syntax::of(Kind::Group, names.named_imports(&prefix))
    }

    pub fn rust_use(&mut self) -> Syntax {
        self.skip();
        self.eat("::");
        self.until(|ahead| ahead.peek() == ";").use_tree("")
    }

    fn use_tree(&mut self, prefix: &str) -> Syntax {
        let mut ahead = self.clone();
        let prefix_here = ahead.until(|ahead| ahead.peek() == "{").joined();
        if ahead.done() {
            return self.dotted_import(prefix);
        }
        let prefix = format!("{prefix}{prefix_here}");
        Syntax::of(Kind::Group, ahead.enter().repeat(|list| list.until(|ahead| ahead.peek() == ",").use_tree(&prefix)))
    }
}
