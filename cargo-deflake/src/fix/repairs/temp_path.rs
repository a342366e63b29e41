//! A temp folder of the test's own, in place of a fixed name in the shared one.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::source::Source;
use crate::text::pattern;

const SUMMARY: &str = "give the test a temp folder of its own, which is removed afterwards";
const RUST_TEMP: &str = r"(?:std::)?(?:env::)?\btemp_dir\(\)";

const RUST_HELPER: &str = "\
/// A folder for one test, removed when it is dropped.
struct TestDir(std::path::PathBuf);

impl TestDir {
\tfn new(label: &str) -> TestDir {
\t\tlet path = std::env::temp_dir().join(format!(\"{}-{}\", label, std::process::id()));
\t\tstd::fs::create_dir_all(&path).unwrap();
\t\tTestDir(path)
\t}

\tfn path(&self) -> &std::path::Path {
\t\t&self.0
\t}
}

impl Drop for TestDir {
\tfn drop(&mut self) {
\t\tlet _ = std::fs::remove_dir_all(&self.0);
\t}
}";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let site = flake.site;
    let edits = match flake.language {
        Rust => rust(flake),
        Python => python(site),
        Go => Some(
            site.find(r"\bos\.TempDir\(\)")
                .iter()
                .map(|found| Edit::replace(site.source, found.span(0), "t.TempDir()"))
                .collect(),
        ),
        JavaScript => javascript(site),
        _ => None,
    };
    edits.map(|edits| Idea::new(SUMMARY, edits)).into_iter().collect()
}

/// Strings that name something in `/tmp`, each with that name.
fn fixed_paths<'a>(site: Site<'a>) -> Vec<(crate::source::Span, &'a str)> {
    let name = |string: &crate::source::Span| {
        site.source
            .at(&(string.start + 1..string.end - 1))
            .strip_prefix("/tmp/")
            .filter(|name| !name.contains(['{', '\\']))
    };
    site.source
        .strings(&site.function.body)
        .into_iter()
        .filter_map(|string| Some((string.clone(), name(&string)?)))
        .collect()
}

fn rust(flake: &Flake) -> Option<Vec<Edit>> {
    let (site, source) = (flake.site, flake.site.source);
    let is_path_helper = |helper: &Site| {
        helper.source.path == source.path
            && helper.statements().len() == 1
            && helper.function.parameters.is_empty()
            && helper.has(&format!(r"^\s*{RUST_TEMP}\.join\("))
    };
    let helper = flake.project.reached_from(site, 1).into_iter().find(is_path_helper);
    let call = helper.map(|helper| format!(r"&?\b{}\(\)", helper.function.name));
    // Every test that got its path from the helper gets its own, and the helper goes.
    let tests: Vec<Site> = call
        .as_ref()
        .map_or(vec![site], |call| Site::all_in(source).filter(|other| other.is_test() && other.has(call)).collect());
    let mut edits = Vec::new();
    for test in &tests {
        let folder = test.free_name(&["dir", "temp", "temp_folder"])?;
        let mut opening = format!("let {folder} = {};", new_folder(flake, *test, tests[0], &mut edits));
        let uses: Vec<Edit> = match helper.zip(call.as_ref()) {
            Some((helper, call)) => {
                let (path, joined) =
                    (test.free_name(&["path", "file", "own_path"])?, source.compact(&helper.function.body));
                opening.push_str(&format!(
                    "\nlet {path} = {};",
                    pattern(RUST_TEMP).replace(&joined, format!("{folder}.path()"))
                ));
                let spelled = |found: &crate::source::Found| {
                    if source.code[found.end()..].starts_with('.') { path.to_owned() } else { format!("&{path}") }
                };
                test.find(call).iter().map(|found| Edit::replace(source, found.span(0), &spelled(found))).collect()
            }
            None => {
                let calls = test.find(RUST_TEMP).into_iter().map(|found| {
                    let owned = if source.code[found.end()..].trim_start().starts_with(".join(") {
                        ""
                    } else {
                        ".to_path_buf()"
                    };
                    (found.span(0), format!("{folder}.path(){owned}"))
                });
                let strings = fixed_paths(*test)
                    .into_iter()
                    .map(|(string, name)| (string, format!("&{folder}.path().join(\"{name}\")")));
                calls.chain(strings).map(|(span, text)| Edit::replace(source, span, &text)).collect()
            }
        };
        uses.first()?;
        edits.extend(test.prepend(&opening).into_iter().chain(uses));
    }
    if let Some((helper, call)) = helper.zip(call)
        && source.find(&call, &source.whole()).len()
            == 1 + tests.iter().map(|test| test.find(&call).len()).sum::<usize>()
    {
        edits.push(Edit::replace(source, with_comments_and_gap(source, helper), ""));
    }
    Some(edits)
}

fn with_comments_and_gap(source: &Source, site: Site) -> crate::source::Span {
    let mut span = site.function.span.clone();
    while span.start > 0 && source.at(&(source.line_start(span.start - 1)..span.start)).trim_start().starts_with("//") {
        span.start = source.line_start(span.start - 1);
    }
    let next = span.end..source.line_end(span.end);
    span.start..if source.at(&next).trim().is_empty() { next.end } else { span.end }
}

/// The project's own way to make a temp folder, or else a small type that is added in front of `first`.
fn new_folder(flake: &Flake, test: Site, first: Site, edits: &mut Vec<Edit>) -> String {
    let (project, source) = (flake.project, test.source);
    let label: Vec<&str> = test.function.name.split('_').filter(|word| *word != "test").take(2).collect();
    let label = label.join("-");
    let manifest = project.manifest_of(source);
    let depends_on = |name: &str| pattern(&format!(r"(?m)^{name}\b|dependencies\.{name}\]")).is_match(&manifest);
    let own = |home: &Source| {
        let name = home.first(r"impl Drop for (\w+)", &home.whole())?.text(1);
        let new = Site::all_in(home).find(|site| site.function.name == "new" && site.has(RUST_TEMP))?;
        Site::all_in(home).find(|site| site.function.name == "path")?;
        let path = if source.has(&crate::source::word(name), &source.whole()) {
            name.to_owned()
        } else {
            project.rust_path(home, name, source)?
        };
        let label = if name == "TestDir" { &test.function.name } else { &label };
        let argument = if new.function.parameters.is_empty() { String::new() } else { format!("\"{label}\"") };
        Some(format!(
            "{path}::new({argument}){}",
            if home.has("Result", &(new.function.parameters.end..new.function.body.start)) { ".unwrap()" } else { "" }
        ))
    };
    let is_visible = |home: &&Source| home.path == source.path || home.has(r"\bpub(\(crate\))? struct", &home.whole());
    if let Some(call) = project.mentioning("remove_dir_all", Rust).into_iter().filter(is_visible).find_map(own) {
        call
    } else if depends_on("tempfile") {
        "tempfile::tempdir().unwrap()".to_owned()
    } else if depends_on("tempdir") {
        format!("tempdir::TempDir::new(\"{label}\").unwrap()")
    } else {
        edits.push(Edit::item_before(source, first.function.span.start, RUST_HELPER));
        format!("TestDir::new(\"{}\")", test.function.name)
    }
}

fn python(site: Site) -> Option<Vec<Edit>> {
    let source = site.source;
    let calls = site.find(r"(\b(?:pathlib\.)?Path\()?(?:tempfile\.)?\bgettempdir\(\)(\))?").into_iter().map(|found| {
        let is_wrapped = !found.span(1).is_empty() && !found.span(2).is_empty();
        let is_joined = source.code[..found.start()].ends_with("join(") || !found.span(1).is_empty();
        let name = if is_joined { "tmp_path" } else { "str(tmp_path)" };
        (found.span(0), if is_wrapped { name.to_owned() } else { format!("{}{name}{}", found.text(1), found.text(2)) })
    });
    let strings = fixed_paths(site).into_iter().map(|(string, name)| {
        let quote = &source.code[string.start..=string.start];
        (string, format!("str(tmp_path / {quote}{name}{quote})"))
    });
    let edits: Vec<Edit> = calls.chain(strings).map(|(span, text)| Edit::replace(source, span, &text)).collect();
    edits.first()?;
    Some([edits, site.with_fixture("tmp_path")?].concat())
}

fn javascript(site: Site) -> Option<Vec<Edit>> {
    let (source, folder) = (site.source, site.free_name(&["dir", "tempDir"])?);
    let call = site.find(r"\b((?:path\.)?join)\(((?:os\.)?tmpdir\(\)), *(['\x22])").into_iter().next()?;
    let imported = |name: &str| source.has(&crate::source::word(name), &source.whole());
    let fs = if source.has(r"\b(const|import|as) fs\b", &source.whole()) {
        "fs."
    } else {
        Some("").filter(|_| imported("mkdtempSync") && imported("rmSync"))?
    };
    let (quote, end) = (call.text(3), super::restore::semicolon(site));
    let opening =
        format!("const {folder} = {fs}mkdtempSync({}({}, {quote}test-{quote})){end}", call.text(1), call.text(2));
    let inner = |text: &str| pattern(r"(?:os\.)?\btmpdir\(\)").replace_all(text, folder).into_owned();
    super::restore::try_finally(site, 0, &opening, inner, &format!("{fs}rmSync({folder}, {{ recursive: true }}){end}"))
        .map(|edit| vec![edit])
}
