//! Nextest's filter expressions. Its own crate for them would bring in a whole package-graph library.

use std::collections::BTreeSet;

use super::super::graph;

/// Far above any expression that a person writes, and far below what would exhaust the stack.
const DEEPEST: usize = 64;

#[derive(Debug)]
pub enum Filterset {
    /// The intersection, which with no parts is every test.
    All(Vec<Filterset>),
    Any(Vec<Filterset>),
    Not(Box<Filterset>),
    Default,
    Packages(BTreeSet<String>),
    Named(Field, Matcher),
}

#[derive(Clone, Copy, Debug)]
pub enum Field {
    Test,
    Group,
    BinaryId,
    Binary,
    Kind,
    Platform,
}

#[derive(Debug)]
pub enum Matcher {
    Equal(String),
    Contains(String),
    Regex(regex::Regex),
    Glob(globset::GlobMatcher),
}

/// A test, in the terms that an expression can ask about.
#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub test: &'a str,
    pub package: &'a str,
    pub binary_id: &'a str,
    pub binary: &'a str,
    pub kind: &'a str,
    pub group: &'a str,
    pub is_default: bool,
}

/// The workspace's members, and which depends on which.
#[derive(Default)]
pub struct Members<'a> {
    pub names: Vec<&'a str>,
    pub edges: Vec<(&'a str, &'a str)>,
}

impl Filterset {
    pub fn parse(text: &str, members: &Members) -> Result<Filterset, String> {
        let mut parser = Parser { rest: text, members };
        let parsed = parser.union(0).and_then(|set| match parser.rest.trim() {
            "" => Ok(set),
            _ => Err(parser.expected("an operator")),
        });
        parsed.map_err(|why| format!("`{}` is not a nextest filter: {why}", crate::text::clip(text, 200)))
    }

    pub fn holds(&self, facts: &Facts) -> bool {
        match self {
            Filterset::All(parts) => parts.iter().all(|part| part.holds(facts)),
            Filterset::Any(parts) => parts.iter().any(|part| part.holds(facts)),
            Filterset::Not(set) => !set.holds(facts),
            Filterset::Default => facts.is_default,
            Filterset::Packages(names) => names.contains(facts.package),
            Filterset::Named(field, matcher) => matcher.matches(match field {
                Field::Test => facts.test,
                Field::Group => facts.group,
                Field::BinaryId => facts.binary_id,
                Field::Binary => facts.binary,
                Field::Kind => facts.kind,
                Field::Platform if facts.kind == "proc-macro" => "host",
                Field::Platform => "target",
            }),
        }
    }
}

impl Matcher {
    fn matches(&self, name: &str) -> bool {
        match self {
            Matcher::Equal(text) => name == text,
            Matcher::Contains(text) => name.contains(text),
            Matcher::Regex(pattern) => pattern.is_match(name),
            Matcher::Glob(pattern) => pattern.is_match(name),
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
    members: &'a Members<'a>,
}

impl Parser<'_> {
    fn union(&mut self, depth: usize) -> Result<Filterset, String> {
        let mut parts = vec![self.intersection(depth)?];
        while self.take(&["|", "+", "or"]) {
            parts.push(self.intersection(depth)?);
        }
        Ok(Filterset::Any(parts))
    }

    fn intersection(&mut self, depth: usize) -> Result<Filterset, String> {
        let mut parts = vec![self.operand(depth)?];
        loop {
            if self.take(&["&", "and"]) {
                parts.push(self.operand(depth)?);
            } else if self.take(&["-"]) {
                parts.push(Filterset::Not(Box::new(self.operand(depth)?)));
            } else {
                return Ok(Filterset::All(parts));
            }
        }
    }

    fn operand(&mut self, depth: usize) -> Result<Filterset, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        if self.take(&["!", "not"]) {
            return Ok(Filterset::Not(Box::new(self.operand(depth + 1)?)));
        }
        let set = if self.take(&["("]) { self.union(depth + 1)? } else { self.predicate()? };
        if self.take(&[")"]) { Ok(set) } else { Err(self.expected("`)`")) }
    }

    /// Reads up to the closing bracket.
    fn predicate(&mut self) -> Result<Filterset, String> {
        let unknown = self.expected("a predicate such as test(..) or package(..)");
        let (name, rest) = self.rest.split_once('(').ok_or(&unknown)?;
        self.rest = rest;
        let edges = self.members.edges.iter().copied();
        Ok(match name.trim() {
            "all" => Filterset::All(Vec::new()),
            "none" => Filterset::Any(Vec::new()),
            "default" => Filterset::Default,
            "test" => Filterset::Named(Field::Test, self.matcher('~')?),
            "group" => Filterset::Named(Field::Group, self.matcher('#')?),
            "binary_id" => Filterset::Named(Field::BinaryId, self.matcher('#')?),
            "binary" => Filterset::Named(Field::Binary, self.matcher('#')?),
            "kind" => Filterset::Named(Field::Kind, self.matcher('=')?),
            "platform" => Filterset::Named(Field::Platform, self.matcher('=')?),
            name @ ("package" | "deps" | "rdeps") => {
                let matcher = self.matcher('#')?;
                let named = self.members.names.iter().copied().filter(|name| matcher.matches(name)).collect();
                let found = match name {
                    "deps" => graph::reach(named, edges),
                    "rdeps" => graph::reach(named, edges.map(|(user, used)| (used, user))),
                    _ => named,
                };
                Filterset::Packages(found.into_iter().map(str::to_owned).collect())
            }
            _ => return Err(unknown),
        })
    }

    /// `usual` is the prefix that the predicate implies.
    fn matcher(&mut self, usual: char) -> Result<Matcher, String> {
        self.rest = self.rest.trim_start();
        let prefix = self.rest.chars().next().filter(|first| "=~#/".contains(*first));
        self.rest = &self.rest[prefix.map_or(0, char::len_utf8)..];
        match prefix.unwrap_or(usual) {
            '/' => regex::Regex::new(&self.pattern()?).map(Matcher::Regex).map_err(|error| error.to_string()),
            '=' => self.name().map(Matcher::Equal),
            '~' => self.name().map(Matcher::Contains),
            _ => {
                match globset::GlobBuilder::new(&self.name()?).backslash_escape(false).empty_alternates(true).build() {
                    Ok(glob) => Ok(Matcher::Glob(glob.compile_matcher())),
                    Err(error) => Err(error.to_string()),
                }
            }
        }
    }

    fn pattern(&mut self) -> Result<String, String> {
        let mut pattern = String::new();
        loop {
            match self.next().ok_or("a regular expression lacks its closing `/`")? {
                '/' => return Ok(pattern),
                '\\' if self.rest.starts_with('/') => pattern.extend(self.next()),
                other => pattern.push(other),
            }
        }
    }

    fn name(&mut self) -> Result<String, String> {
        let mut name = String::new();
        while let Some(next) = (!self.rest.starts_with([')', ','])).then(|| self.next()).flatten() {
            name.push(if next == '\\' { self.escaped().ok_or("it has an unknown escape")? } else { next });
        }
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    fn escaped(&mut self) -> Option<char> {
        match self.next()? {
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            itself @ ('\\' | '/' | ')' | ',') => Some(itself),
            'u' => {
                let (digits, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
                self.rest = rest;
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)
            }
            _ => None,
        }
    }

    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|next| self.rest = &self.rest[next.len_utf8()..])
    }

    fn take(&mut self, spellings: &[&str]) -> bool {
        let rest = spellings.iter().find_map(|spelling| {
            let is_cut =
                |rest: &str| spelling.starts_with(char::is_alphabetic) && rest.starts_with(char::is_alphabetic);
            self.rest.trim_start().strip_prefix(spelling).filter(|rest| !is_cut(rest))
        });
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at its end"),
            rest => format!("expected {what} at `{}`", crate::text::clip(rest, 30)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str) -> Result<bool, String> {
        let members = Members { names: vec!["api", "db", "util"], edges: vec![("api", "db"), ("db", "util")] };
        let facts = Facts { test: "rows::a)b/c", package: "db", kind: "lib", group: "@global", ..Facts::default() };
        Filterset::parse(text, &members).map(|set| set.holds(&facts))
    }

    #[test]
    fn operators_bind_and_names_match_as_in_nextest() {
        let true_ones = [
            "all() | none() & none()",
            "not none() or none()",
            "all() - none() - none()",
            "!(none() + test(=rows))",
            r"test(a\)b) and test(/b\/c$/) and test(#rows::*) and test(\u{72}ows)",
            "rdeps(util) & deps(a*) & package(d?) & kind(lib) & platform(target) & group(@global)",
        ];
        let false_ones = ["(all() | none()) & none()", "not all() and none()", "rdeps(api)", "package(d)", "default()"];
        true_ones.iter().for_each(|text| assert_eq!(holds(text), Ok(true), "{text}"));
        false_ones.iter().for_each(|text| assert_eq!(holds(text), Ok(false), "{text}"));
    }

    #[test]
    fn a_bad_expression_is_refused_with_the_reason() {
        let deep = "(".repeat(100_000);
        let cases = [("tests(a)", "a predicate"), ("test(a", "`)`"), ("all() all()", "an operator"), (&deep, "nested")];
        for (text, reason) in cases.into_iter().chain([("test()", "a name"), ("test(/a)", "closing"), ("", "its end")])
        {
            assert!(holds(text).unwrap_err().contains(reason), "{reason}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_damaged_expression_is_refused_or_has_an_opposite(text in crate::model::seed::damaged(&[
            r"test(a\)b) and test(/b\/c$/) - test(#rows::*) or test(\u{72}ows)",
            "!(rdeps(util) & deps(a*)) | package(=d) + kind(~lib) & platform(target) & group(@global)",
        ])) {
            match holds(&text) {
                Ok(is_true) => assert_eq!(holds(&format!("not ({text})")), Ok(!is_true)),
                Err(why) => assert!(!why.is_empty()),
            }
        }
    }
}
