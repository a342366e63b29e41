//! How each runner's JUnit names map to our ids.
//!
//! A file does not always tell all of an id: pytest's has no unit, and Jest's has no file. So a case gets as much of
//! the id as can be known, and [`spellings`] lists what each of our ids comes to after the same loss.

use std::collections::HashMap;

use super::Case;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Nextest,
    Pytest,
    Go,
    Jest,
    Vitest,
    Bun,
    /// Surefire, Gradle, our own file and all others: a class and a name.
    Unknown,
}

impl Dialect {
    pub(super) fn of_suite(name: &str, has_uuid: bool) -> Dialect {
        match name {
            "nextest-run" => Dialect::Nextest,
            "pytest" | "pytest tests" => Dialect::Pytest,
            "jest tests" => Dialect::Jest,
            "vitest tests" => Dialect::Vitest,
            "bun test" => Dialect::Bun,
            // The name of nextest's report can be set, but only nextest gives it a UUID.
            _ if has_uuid && name != "deflake" => Dialect::Nextest,
            _ => Dialect::Unknown,
        }
    }

    pub(super) fn failure_code(self) -> Option<i32> {
        match self {
            Dialect::Nextest => Some(100),
            Dialect::Unknown => None,
            _ => Some(1),
        }
    }

    /// Whether a failed case stands for something else than a test: a file, a hook, or a fixture that tests may share.
    pub(super) fn is_outside_tests(self, case: &Case, stated: &str) -> bool {
        match self {
            Dialect::Pytest => stated == "collection failure" || stated.starts_with("failed on teardown"),
            Dialect::Vitest => case.name == case.classname,
            Dialect::Jest => {
                case.classname.contains("Test suite failed to run") || case.name.contains("Test execution failure")
            }
            Dialect::Bun => case.name == "(unnamed)",
            Dialect::Go => case.name == "TestMain",
            Dialect::Nextest | Dialect::Unknown => false,
        }
    }

    pub(super) fn or_guess(self, case: &Case) -> Dialect {
        let is_test_module = |part: &str| part.starts_with("test_") || part.ends_with("_test");
        let go_prefix = ["Test", "Example", "Fuzz", "Benchmark"].iter().any(|prefix| case.name.starts_with(prefix));
        match self {
            Dialect::Unknown if case.classname.contains("::") => self,
            Dialect::Unknown if case.classname == case.name => Dialect::Jest,
            Dialect::Unknown if is_script(&case.classname) => Dialect::Vitest,
            Dialect::Unknown if go_prefix && case.suite.ends_with(&case.classname) => Dialect::Go,
            Dialect::Unknown if case.name.starts_with("test") && case.classname.split('.').any(is_test_module) => {
                Dialect::Pytest
            }
            _ => self,
        }
    }
}

pub(super) fn id(case: &Case, dialect: Dialect) -> String {
    let Case { suite, classname, name, file, .. } = case;
    let file = file.as_ref().map(|file| file.replace('\\', "/"));
    let joined =
        |parts: &[&str], by| parts.iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(by);
    match dialect {
        Dialect::Nextest => match classname.split_once("::") {
            _ if classname.starts_with('@') => format!("{classname}::{name}"),
            None => format!("{classname}::lib::{name}"),
            Some((_, target)) if target.contains('/') => format!("{classname}::{name}"),
            Some((package, target)) => format!("{package}::test/{target}::{name}"),
        },
        Dialect::Pytest => node_id(classname, name),
        // The first go-junit-report has only the package's last word in the class name.
        Dialect::Go => joined(&[if suite.is_empty() { classname } else { suite }, name], "::"),
        Dialect::Jest => joined(&[file.as_deref().unwrap_or_default(), name.trim()], " > "),
        Dialect::Vitest => joined(&[classname, name], " > "),
        Dialect::Bun => {
            // bun lists the blocks from the inside out, and some versions escape the separator twice.
            let blocks = classname.replace(" &gt; ", " > ");
            let mut parts = vec![file.as_deref().unwrap_or(suite)];
            parts.extend(blocks.rsplit(" > "));
            parts.push(name);
            joined(&parts, " > ")
        }
        Dialect::Unknown => joined(&[if classname.is_empty() { suite } else { classname }, name], "::"),
    }
}

/// Undoes pytest's dotted class name. Classes are told from modules by their capital.
fn node_id(classname: &str, name: &str) -> String {
    if classname.is_empty() {
        return format!("{}.py", name.replace('.', "/"));
    }
    let parts: Vec<_> = classname.split('.').collect();
    let module = parts.iter().rposition(|part| !part.starts_with(char::is_uppercase)).unwrap_or(0);
    let classes: String = parts[module + 1..].iter().map(|class| format!("::{class}")).collect();
    format!("{}.py{classes}::{name}", parts[..=module].join("/"))
}

/// The ids that a JUnit file may give to our test `id`, the fullest first.
pub fn spellings(id: &str) -> Vec<String> {
    let mut found = vec![id.to_owned()];
    let name = id.split_once("::").map_or(id, |(_unit, name)| name);
    if let Some((file, titles)) = name.split_once(" > ").filter(|(file, _)| is_script(file)) {
        let flat = titles.replace(" > ", " ");
        found.extend([name.to_owned(), format!("{file} > {flat}"), flat]);
    } else if let Some((module, rest)) = name.split_once(".py::") {
        let (path, parameters) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
        let dotted = format!("{}.{}", module.replace('/', "."), path.replace("::", "."));
        let (classname, function) = dotted.rsplit_once('.').unwrap_or_default();
        found.extend([name.to_owned(), node_id(classname, &format!("{function}{parameters}"))]);
    } else if id.starts_with("command::") {
        found.push(name.to_owned());
    }
    found.dedup();
    found
}

/// Leads from a JUnit file's spelling back to our id.
#[derive(Default)]
pub struct Spellings(HashMap<String, Option<String>>);

impl Spellings {
    pub fn learn(&mut self, id: &str) {
        for spelling in spellings(id).into_iter().skip(1) {
            self.0.entry(spelling).or_insert_with(|| Some(id.to_owned())).take_if(|ours| ours != id);
        }
    }

    /// `None` also if several of our tests share the spelling.
    pub fn ours(&self, spelling: &str) -> Option<&String> {
        self.0.get(spelling)?.as_ref()
    }
}

impl<'a> FromIterator<&'a str> for Spellings {
    fn from_iter<I: IntoIterator<Item = &'a str>>(ids: I) -> Spellings {
        let mut spellings = Spellings::default();
        ids.into_iter().for_each(|id| spellings.learn(id));
        spellings
    }
}

/// The source file that an id names, for the frameworks whose ids have one.
pub fn file_in(id: &str) -> Option<&str> {
    let head = id.split(" > ").next().unwrap_or(id);
    head.split("::").find(|part| part.ends_with(".py") || is_script(part))
}

fn is_script(path: &str) -> bool {
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"].contains(&ending)
}
