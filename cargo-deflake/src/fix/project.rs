//! A project's source files, read when first needed, and the functions in them.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::model::Language;
use crate::report::TestReport;
use crate::source::{Found, Function, Source, Span, language_of, word};

const LARGEST_FILE: u64 = 2 << 20;
/// A name with more definitions than this, such as `new`, says nothing about which one is called.
const MOST_NAMESAKES: usize = 2;

pub struct SourceTree {
    pub root: PathBuf,
    files: BTreeMap<String, File>,
}

#[derive(Default)]
struct File {
    text: OnceCell<Option<String>>,
    source: OnceCell<Source>,
}

/// A function, and the file that it is in.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub source: &'a Source,
    pub function: &'a Function,
}

impl PartialEq for Site<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.function, other.function)
    }
}

impl SourceTree {
    /// Links and ignored files are left out, so that nothing outside the project is edited or quoted.
    pub fn new(root: &Path) -> SourceTree {
        let walk = ignore::Walk::new(root)
            .flatten()
            .filter(|entry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_FILE));
        let paths = walk.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.replace('\\', "/")));
        let files = paths
            .filter(|path| language_of(path) != Language::Other && !path.split('/').any(deflake_lints::is_vendored));
        SourceTree { root: root.to_owned(), files: files.map(|path| (path, File::default())).collect() }
    }

    fn text(&self, path: &str) -> Option<&String> {
        self.files.get(path)?.text.get_or_init(|| std::fs::read_to_string(self.root.join(path)).ok()).as_ref()
    }

    pub fn file(&self, path: &str) -> Option<&Source> {
        let text = self.text(path)?;
        Some(self.files[path].source.get_or_init(|| Source::new(path, text.clone())))
    }

    /// The files of a language that hold some text.
    pub fn mentioning<'a>(&'a self, text: &str, language: Language) -> Vec<&'a Source> {
        let paths = self
            .files
            .keys()
            .filter(|path| language_of(path) == language && self.text(path).is_some_and(|all| all.contains(text)));
        paths.filter_map(|path| self.file(path)).collect()
    }

    pub fn locate(&self, test: &TestReport) -> Option<Site<'_>> {
        let last_word = test.name.rsplit([':', ' ']).next()?.split(['[', '/']).next()?;
        let files = match &test.file {
            Some(file) => vec![self.file(file)?],
            None => self.mentioning(last_word, test.language),
        };
        let sites: Vec<_> = files
            .iter()
            .filter_map(|source| Some(Site { source, function: source.test(&test.name, test.line)? }))
            .collect();
        sites.first().copied().filter(|_| sites.len() == 1)
    }

    /// The functions that a call of `name` in `from` may mean: that file's own, or else the project's.
    pub fn definitions<'a>(&'a self, name: &str, from: &'a Source) -> Vec<Site<'a>> {
        let within =
            |source: &'a Source| Site::all_in(source).filter(|site| site.function.name == name).collect::<Vec<_>>();
        let mut found = within(from);
        if found.is_empty() {
            let head = match from.language {
                Language::Rust => format!("fn {name}"),
                Language::Python => format!("def {name}"),
                _ => name.to_owned(),
            };
            found = self.mentioning(&head, from.language).into_iter().flat_map(within).collect();
        }
        if found.len() > MOST_NAMESAKES { Vec::new() } else { found }
    }

    /// The project's functions that `site` calls, to a depth, nearest first.
    pub fn reached_from<'a>(&'a self, site: Site<'a>, depth: usize) -> Vec<Site<'a>> {
        let (mut reached, mut done) = (vec![site], 0);
        for _ in 0..depth {
            for caller in std::mem::replace(&mut done, reached.len())..reached.len() {
                let caller = reached[caller];
                for callee in
                    caller.find(r"\b(\w+)\(").iter().flat_map(|call| self.definitions(call.text(1), caller.source))
                {
                    if !reached.contains(&callee) {
                        reached.push(callee);
                    }
                }
            }
        }
        reached.split_off(1)
    }

    /// The text of the nearest `Cargo.toml` above a file.
    pub fn manifest_of(&self, source: &Source) -> String {
        let read = |folder: &Path| std::fs::read_to_string(self.root.join(folder).join("Cargo.toml")).ok();
        Path::new(&source.path).ancestors().skip(1).find_map(read).unwrap_or_default()
    }

    /// How the Rust file `from` must spell an item that is at the top of the file `home`.
    pub fn rust_path(&self, home: &Source, name: &str, from: &Source) -> Option<String> {
        if home.path == from.path {
            return Some(name.to_owned());
        }
        let module = home.path.rsplit_once("src/")?.1.trim_end_matches(".rs").trim_end_matches("/mod");
        let library = || {
            let manifest: toml::Table = self.manifest_of(home).parse().ok()?;
            let name = ["lib", "package"].iter().find_map(|table| manifest.get(*table)?.get("name")?.as_str())?;
            Some(name.replace('-', "_"))
        };
        let start = if from.path.contains("src/") { "crate".to_owned() } else { library()? };
        Some(if matches!(module, "lib" | "main") {
            format!("{start}::{name}")
        } else {
            format!("{start}::{}::{name}", module.replace('/', "::"))
        })
    }
}

impl<'a> Site<'a> {
    pub fn all_in(source: &'a Source) -> impl Iterator<Item = Site<'a>> {
        source.functions.iter().map(move |function| Site { source, function })
    }

    pub fn find(&self, regex: &str) -> Vec<Found<'a>> {
        self.source.find(regex, &self.function.body)
    }

    pub fn has(&self, regex: &str) -> bool {
        self.source.has(regex, &self.function.body)
    }

    /// Without a docstring.
    pub fn statements(&self) -> Vec<Span> {
        let mut statements = self.source.statements(&self.function.body);
        statements
            .retain(|statement| self.source.language != Language::Python || !self.source.has(r#"^r?["']"#, statement));
        statements
    }

    pub fn assertions(&self) -> Vec<Span> {
        let is_plain =
            |statement: &Span| self.source.has(r"^(assert|expect|self\.assert|require\.|\w+\(t, )", statement);
        self.statements()
            .into_iter()
            .filter(|statement| is_plain(statement) && self.source.has_assertion(statement))
            .collect()
    }

    /// The statement of the body that holds an offset.
    pub fn statement_at(&self, offset: usize) -> Option<Span> {
        self.statements().into_iter().find(|statement| statement.contains(&offset))
    }

    /// What comes before the parameters: attributes, decorators and the name.
    pub fn head(&self) -> Span {
        self.function.span.start..self.function.parameters.start
    }

    pub fn is_test(&self) -> bool {
        self.source.has(r"#\[[\w:]*test\b|\bdef test|\bfunc Test|\b(test|it)[.(]", &self.head())
    }

    /// The first of these names that the function does not use yet.
    pub fn free_name(&self, names: &[&'static str]) -> Option<&'static str> {
        names.iter().copied().find(|name| !self.source.has(&format!(r"(^|[^.\w]){}", word(name)), &self.function.span))
    }
}
