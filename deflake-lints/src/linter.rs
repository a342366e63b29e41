//! From a path and its text to a report.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use deflake_syntax::char_start;

use crate::code::Code;
use crate::config::Format;
use crate::project::{NoFiles, Project};
use crate::report::Lines;
use crate::rules::{self, Hit};
use crate::style::Style;
use crate::{Files, Finding, Language, Notice, Report, suppression, syntax, with_large_stack};

/// A longer text is not linted.
pub const MAX_BYTES: usize = 4 << 20;
/// A text whose lines are longer than this on average is taken to be minified.
const MAX_MEAN_LINE: usize = 2000;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// A timeout or elapsed-time bound under this is a `tight-bound` finding.
    pub tight_bound: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { tight_bound: Duration::from_millis(200) }
    }
}

/// Lints files one at a time, from any number of threads. It remembers what it has read through [`Files`], so make a
/// new one when files change.
pub struct Linter {
    options: Options,
    project: Project,
}

/// A linter that knows nothing of a file but its path and text.
impl Default for Linter {
    fn default() -> Self {
        Self::new("", Options::default(), NoFiles)
    }
}

/// Whether the lint has anything to say about files of this name.
pub fn reads(path: &Path) -> bool {
    Format::of(path).is_some() || Language::of(file_name(path)).is_some()
}

/// Whether a folder of this name holds other people's code, or data.
pub fn is_vendored(folder: &str) -> bool {
    matches!(
        folder,
        "node_modules"
            | "vendor"
            | "third_party"
            | "site-packages"
            | "testdata"
            | ".git"
            | ".venv"
            | ".tox"
            | ".nox"
            | ".deflake"
    )
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("")
}

/// What reading a file gave, before suppressions.
#[derive(Default)]
pub(crate) struct Scan {
    pub hits: Vec<Hit>,
    pub comments: Vec<Range<usize>>,
    pub trouble: Option<(String, usize)>,
}

impl Linter {
    /// `root` is the project's folder; the folders above it say nothing about whether a file is a test.
    pub fn new(root: impl Into<PathBuf>, options: Options, files: impl Files + 'static) -> Self {
        Self { options, project: Project::new(root.into(), Box::new(files)) }
    }

    /// Lints `text` as the contents of `path`, which is spelled as `root` and [`Files`] spell paths.
    pub fn lint(&self, path: &Path, text: &str) -> Report {
        let body = text.strip_prefix('\u{feff}').unwrap_or(text);
        let language = Language::of(file_name(path));
        let scan = match (Format::of(path), language) {
            (Some(format), _) => guarded(body, || format.scan(body, &self.options)),
            (None, Some(language)) => self.scan_source(path, body, language),
            (None, None) => Ok(Scan::default()),
        };
        match scan {
            Ok(scan) => report(body, text.len() - body.len(), scan),
            Err(why) => {
                Report { notice: Some(Notice { line: 1, message: format!("not linted: {why}") }), ..Report::default() }
            }
        }
    }

    fn scan_source(&self, path: &Path, text: &str, language: Language) -> Result<Scan, String> {
        let test_file = self.project.is_test_path(path, language, text)
            || (language == Language::Rust && guarded("", || self.project.is_test_module(path))?);
        if !test_file && !language.may_hold_tests(text) {
            return Ok(Scan::default());
        }
        guarded(text, || {
            let syntax::Parsed { tree, trouble, comments } = syntax::parse(text, language, rules::interest(test_file));
            let modules = RefCell::new(HashMap::new());
            let foreign = |dotted: &str| {
                let (module, name) = dotted.rsplit_once('.').unwrap_or(("", dotted));
                let mut modules = modules.borrow_mut();
                let exports =
                    modules.entry(module.to_owned()).or_insert_with(|| self.project.exports(path, language, module));
                exports.as_ref()?.get(name).cloned()
            };
            let mut hits = rules::check(&Code::new(&tree, language, test_file, &foreign), &self.options);
            self.fit_to_runner(&mut hits, path, text, language);
            Scan { hits, comments, trouble }
        })
    }

    fn fit_to_runner(&self, hits: &mut [Hit], path: &Path, text: &str, language: Language) {
        let is_javascript = language == Language::JavaScript && !hits.is_empty();
        let runner = is_javascript.then(|| Style::runner(text, || self.project.package_json(path))).flatten();
        for hit in hits {
            hit.styles.extend(runner);
            let test = hit.test.take().filter(|_| hit.styles.iter().any(|style| style.is_hunted()));
            // Python's tests often share a name with those of other files.
            hit.test = test
                .map(|name| if language == Language::Python { format!("{}::{name}", file_name(path)) } else { name });
        }
    }
}

/// Checks the limits on the text, and keeps a bug that one file meets from ending the run.
pub(crate) fn guarded<T: Send>(text: &str, work: impl FnOnce() -> T + Send) -> Result<T, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    if text.len() > MAX_MEAN_LINE * (memchr::memchr_iter(b'\n', text.as_bytes()).count() + 10) {
        return Err("it is minified".to_owned());
    }
    with_large_stack(|| catch_unwind(AssertUnwindSafe(work)))
        .map_err(|error| format!("cannot start a thread: {error}"))?
        .map_err(|_| "the lint crashed on it, which is a bug in deflake".to_owned())
}

/// `shift` is the length of the byte-order mark that was cut from `text`.
fn report(text: &str, shift: usize, scan: Scan) -> Report {
    let (standing, suppressed) = suppression::apply(text, &scan.comments, scan.hits, scan.trouble.is_none());
    if standing.is_empty() && suppressed.is_empty() && scan.trouble.is_none() {
        return Report::default();
    }
    let (doubtful, standing) = standing.into_iter().partition(|hit| hit.is_doubtful);
    let lines = Lines::new(text);
    let finish = |mut hits: Vec<Hit>| {
        hits.sort_by(|a, b| (a.span.start, a.rule, &a.message).cmp(&(b.span.start, b.rule, &b.message)));
        // `a || b || c` is one retry, and `x == now().year || x == now().year + 1` one reading to fix.
        hits.dedup_by(|b, a| {
            let is_same =
                a.rule == b.rule && a.message == b.message && lines.line(a.span.start) == lines.line(b.span.start);
            if is_same {
                a.reruns = a.reruns.zip(b.reruns).map(|(first, second)| first.saturating_add(second));
            }
            is_same
        });
        let finding = |hit: Hit| {
            let start = char_start(text, hit.span.start);
            let end = char_start(text, hit.span.end).max(start);
            Finding {
                rule: hit.rule,
                span: start + shift..end + shift,
                start: lines.position(start),
                end: lines.position(end),
                statement_line: lines.line(hit.anchor.min(start)),
                scope_span: char_start(text, hit.scope.span.start) + shift
                    ..char_start(text, hit.scope.span.end) + shift,
                scope: hit.scope.name,
                test: hit.test,
                form: hit.form,
                reruns: hit.reruns,
                message: hit.message,
                help: hit.rule.advice(&hit.styles),
                duration: hit.millis.map(|millis| Duration::from_nanos((millis * 1e6).round() as u64)),
            }
        };
        hits.into_iter().map(finding).collect()
    };
    let notice = scan.trouble.map(|(why, at)| Notice {
        line: lines.line(at),
        message: format!("does not parse ({why}), so findings may be missing"),
    });
    Report { findings: finish(standing), suppressed: finish(suppressed), doubtful: finish(doubtful), notice }
}
