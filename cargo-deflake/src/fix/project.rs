//! A project's source files, read when first needed, and what calls what in them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deflake_syntax::code::Code;
use deflake_syntax::{Kind, Language, Node, Source};

use crate::report::TestReport;
use crate::text::pattern;

const LARGEST_FILE: u64 = 2 << 20;
/// A name with more definitions than this, such as `new`, says nothing about which one is called.
const MOST_NAMESAKES: usize = 3;
const MOST_REACHED: usize = 60;
const SET_UP: &str =
    r"(?i)^(async)?(set_?up|tear_?down)(_?(method|function|class|module))?$|^TestMain$|^(before|after)Each$";

pub struct SourceTree {
    pub root: PathBuf,
    files: BTreeMap<String, OnceCell<Option<Source>>>,
}

impl SourceTree {
    /// Links and ignored files are left out, so that nothing outside the project is edited or quoted.
    pub fn new(root: &Path) -> SourceTree {
        let walk = ignore::Walk::new(root)
            .flatten()
            .filter(|entry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE));
        let paths = walk.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.replace('\\', "/")));
        let files =
            paths.filter(|path| Language::of(path).is_some() && !path.split('/').any(deflake_lints::is_vendored));
        SourceTree { root: root.to_owned(), files: files.map(|path| (path, OnceCell::new())).collect() }
    }

    pub fn file(&self, path: &str) -> Option<&Source> {
        let read = || Some(Source::new(path, std::fs::read_to_string(self.root.join(path)).ok()?));
        self.files.get(path)?.get_or_init(read).as_ref()
    }

    pub fn source_of(&self, node: Node) -> &Source {
        self.file(node.path()).expect("a node comes from a file that was read")
    }

    pub fn code(&self, node: Node) -> &Code<'_> {
        self.source_of(node).code()
    }

    pub fn is_test_code<'a>(&'a self, function: Node<'a>) -> bool {
        self.code(function).in_test(function.body())
    }

    /// The files of a language that hold some text.
    pub fn mentioning(&self, text: &str, language: Language) -> Vec<&Source> {
        let files = self.files.keys().filter(|path| Language::of(path) == Some(language));
        files.filter_map(|path| self.file(path)).filter(|file| file.text.contains(text)).collect()
    }

    pub fn locate(&self, test: &TestReport) -> Option<Node<'_>> {
        if let Some(file) = &test.file {
            return self.file(file)?.test(&test.name, test.line);
        }
        let last_word = test.name.rsplit([':', ' ']).next()?.split(['[', '/']).next()?;
        let files = self.files.keys().filter_map(|path| self.file(path)).filter(|file| file.text.contains(last_word));
        let found: Vec<_> = files.filter_map(|source| source.test(&test.name, test.line)).collect();
        found.first().copied().filter(|_| found.len() == 1)
    }

    /// The functions that a call, or a name that is passed on, may mean.
    pub fn definitions<'a>(&'a self, used: Node<'a>) -> Vec<Node<'a>> {
        let callee = if used.kind() == Kind::Call { used.child(0).unwrap_or(used) } else { used };
        let (name, language) = (callee.name(), used.language());
        let local = self.code(used).variable(callee).and_then(|variable| variable.function());
        if local.is_some() || name.is_empty() || used.text() == "!" {
            return local.into_iter().collect();
        }
        let is_class = language != Language::Go && language != Language::Rust && name.starts_with(char::is_uppercase);
        let (head, title) = match language {
            Language::Python if is_class => (format!("class {name}"), "__init__"),
            Language::Rust => (format!("fn {name}"), name),
            Language::Python => (format!("def {name}"), name),
            _ => (name.to_owned(), if is_class { "constructor" } else { name }),
        };
        let functions = self.mentioning(&head, language).into_iter().flat_map(Source::functions);
        let mut found: Vec<_> = functions.filter(|function| function.title() == title && !function.is_test()).collect();
        let qualifier = if is_class { name } else { callee.child(0).map_or("", Node::name) };
        let is_of_it = |function: &Node| match function.ancestors().find(|up| up.kind() == Kind::Class) {
            Some(class) => {
                class.text() == qualifier || class.head().split([' ', '<', ':']).any(|word| word == qualifier)
            }
            None => Path::new(function.path()).file_stem().is_some_and(|stem| stem == qualifier),
        };
        if found.iter().any(is_of_it) || (qualifier.starts_with(char::is_uppercase) && qualifier != "Self") {
            found.retain(is_of_it);
        } else if found.iter().any(|function| function.path() == used.path()) {
            found.retain(|function| function.path() == used.path());
        }
        if found.len() > MOST_NAMESAKES { Vec::new() } else { found }
    }

    /// A function and its fixtures, then the project's functions that they use, to a depth, nearest first.
    pub fn reached_from<'a>(&'a self, function: Node<'a>, depth: usize) -> Vec<Node<'a>> {
        let (mut reached, mut done) = ([vec![function], self.fixtures(function)].concat(), 0);
        let is_use = |node: &Node| {
            node.kind() == Kind::Call
                || (matches!(node.kind(), Kind::Name | Kind::Member) && node.passed_to().is_some())
        };
        for _ in 0..depth {
            for caller in std::mem::replace(&mut done, reached.len())..reached.len() {
                for used in reached[caller].body().walk().filter(is_use) {
                    for callee in if reached.len() < MOST_REACHED { self.definitions(used) } else { Vec::new() } {
                        reached.extend((!reached.iter().any(|known| known.contains(callee))).then_some(callee));
                    }
                }
            }
        }
        reached
    }

    /// A test, with its fixtures and the helpers that only tests have.
    pub fn test_code_of<'a>(&'a self, test: Node<'a>) -> Vec<Node<'a>> {
        self.reached_from(test, 3).into_iter().filter(|&it| it == test || self.is_test_code(it)).collect()
    }

    /// What the framework runs for a test without its calling it: pytest's fixtures by name, and set-up by convention.
    fn fixtures<'a>(&'a self, test: Node<'a>) -> Vec<Node<'a>> {
        let conftest = |folder: &Path| self.file(&folder.join("conftest.py").to_string_lossy());
        let above = Path::new(test.path()).ancestors().skip(1).filter_map(conftest);
        let is_used = |function: &Node| match function.attrs().find(|attr| attr.name() == "fixture") {
            Some(attr) => attr.pair("autouse").is_some() || test.params().any(|param| param.text() == function.text()),
            None => {
                pattern(SET_UP).is_match(function.title())
                    && function.whole().statement().parent().is_some_and(|block| block.contains(test))
            }
        };
        let files = [self.source_of(test)].into_iter().chain(above).filter(|_| test.is_test());
        files.flat_map(Source::functions).filter(is_used).collect()
    }

    /// The expression that a name stands for, in its own file or at the top of another.
    pub fn follow<'a>(&'a self, name: Node<'a>) -> Node<'a> {
        let value = self.code(name).follow(name);
        let is_constant = value.kind() != Kind::Call && value.name().starts_with(char::is_uppercase);
        let files = if is_constant { self.mentioning(value.name(), name.language()) } else { Vec::new() };
        let bindings = files.into_iter().flat_map(|file| file.root().children()).filter_map(Node::binding);
        match bindings.filter(|(bound, _)| bound.text() == value.name()).collect::<Vec<_>>()[..] {
            [(_, only)] => only,
            _ => value,
        }
    }

    /// The nearest `Cargo.toml` above a file.
    pub fn manifest_of(&self, path: &str) -> toml::Table {
        let read = |folder: &Path| std::fs::read_to_string(self.root.join(folder).join("Cargo.toml")).ok();
        Path::new(path).ancestors().skip(1).find_map(read).and_then(|text| text.parse().ok()).unwrap_or_default()
    }

    /// How the Rust file `from` must spell an item that is at the top of the file `home`.
    pub fn rust_path(&self, home: &str, name: &str, from: &str) -> Option<String> {
        if home == from {
            return Some(name.to_owned());
        }
        let module = home.rsplit_once("src/")?.1.trim_end_matches(".rs").trim_end_matches("/mod");
        let library = || {
            let manifest = self.manifest_of(home);
            let name = ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name")?.as_str())?;
            Some(name.replace('-', "_"))
        };
        let start = if from.contains("src/") { "crate".to_owned() } else { library()? };
        Some(if matches!(module, "lib" | "main") {
            format!("{start}::{name}")
        } else {
            format!("{start}::{}::{name}", module.replace('/', "::"))
        })
    }
}

/// Whether a name at or below this node matches.
pub fn names(node: Node, regex: &str) -> bool {
    let regex = pattern(regex);
    node.walk().any(|part| matches!(part.kind(), Kind::Name | Kind::Member) && regex.is_match(part.text()))
}

/// Whether a function's name or documentation speaks of the order of its result.
pub fn promises_order(function: Node) -> bool {
    let words = format!("{} {}", function.title().replace('_', " "), function.documentation());
    pattern(r"(?i)\b(order|sequence|sort|alphabet|ascending|descending|oldest|newest|rank)").is_match(&words)
        && !pattern(r"(?i)\b(any|no|not|arbitrary|unspecified|random)\b[\w ]{0,20}\b(order|sort)").is_match(&words)
}

/// The nodes of an expression, and of the values of the variables in it.
pub fn sources_of<'a>(code: &Code<'a>, expression: Node<'a>) -> Vec<Node<'a>> {
    let (mut nodes, mut next): (Vec<Node>, _) = (expression.walk().collect(), 0);
    while let Some(&node) = nodes.get(next).filter(|_| next < 500) {
        let values =
            code.variable(node).filter(|_| node.kind() != Kind::Function).into_iter().flat_map(|it| it.values());
        let new: Vec<Node> = values.filter(|value| !nodes.contains(value)).flat_map(Node::walk).collect();
        nodes.extend(new);
        next += 1;
    }
    nodes
}
