//! Retries and test time limits outside test code: runner config, build files, scripts and CI workflows.

mod build_files;
mod commands;
mod javascript;
mod sections;
mod shell;
mod toml_files;
mod yaml;

use std::ops::Range;
use std::path::Path;

use crate::linter::{Scan, file_name};
use crate::rules::retry::Reruns;
use crate::rules::{Hit, retry, tight_bound};
use crate::{Language, Options, Rule, suppression};

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Format {
    Nextest,
    Bunfig,
    /// Any other TOML file that can hold pytest's settings or commands.
    Toml,
    Ini,
    PackageJson,
    /// The config of Mocha or Cypress, as JSON.
    RunnerJson,
    /// The config of a JavaScript runner, as code. Vite's has its runner's settings under `test`.
    RunnerScript {
        under_test: bool,
    },
    Yaml {
        gitlab: bool,
        mocha: bool,
    },
    Shell,
    Maven,
    /// Gradle's files and Jenkinsfiles.
    Groovy,
    Bazel,
    Nox,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let name = file_name(path);
        let (first, extension) = (name.trim_start_matches('.').split(['.', '-']).next()?, name.rsplit('.').next()?);
        let is_script = Language::of(name) == Some(Language::JavaScript);
        let configures =
            is_script && [".conf", ".workspace.", ".projects.", ".shared."].iter().any(|part| name.contains(part));
        Some(match (name, first, extension) {
            ("nextest.toml", ..) => Self::Nextest,
            ("bunfig.toml", ..) => Self::Bunfig,
            ("config.toml", ..) if path.parent().is_some_and(|folder| file_name(folder) == ".cargo") => Self::Toml,
            (_, "pyproject" | "pytest" | "tox" | "hatch" | "mise" | "pixi" | "Makefile", "toml") => Self::Toml,
            ("pytest.ini" | ".pytest.ini" | "tox.ini" | "setup.cfg", ..) => Self::Ini,
            ("package.json" | "deno.json", ..) => Self::PackageJson,
            (_, "mocharc" | "cypress", "json" | "jsonc") => Self::RunnerJson,
            (_, "vitest" | "vite", _) if configures => Self::RunnerScript { under_test: true },
            (_, "playwright" | "cypress" | "jest" | "wdio", _) if configures => {
                Self::RunnerScript { under_test: false }
            }
            (_, "mocharc", _) if is_script => Self::RunnerScript { under_test: false },
            (_, _, "yml" | "yaml") if !name.contains("lock.") => {
                let gitlab = name.contains("gitlab-ci") || path.iter().any(|folder| folder == ".gitlab");
                Self::Yaml { gitlab, mocha: first == "mocharc" }
            }
            ("pom.xml", ..) => Self::Maven,
            ("BUILD" | "BUILD.bazel", ..) => Self::Bazel,
            ("noxfile.py", ..) => Self::Nox,
            (_, _, "gradle") | (_, "Jenkinsfile", _) => Self::Groovy,
            _ if name.ends_with(".gradle.kts") => Self::Groovy,
            (
                "Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile" | ".justfile" | "maven.config"
                | "mocha.opts",
                ..,
            )
            | (_, _, "sh" | "bash" | "zsh" | "mk" | "just" | "bazelrc" | "Dockerfile" | "Earthfile") => Self::Shell,
            // A script with no extension, where projects keep them.
            _ if !name.contains('.') && matches!(file_name(path.parent()?), "ci" | ".ci" | "script" | "scripts") => {
                Self::Shell
            }
            _ => return None,
        })
    }

    /// How a comment opens and closes.
    pub fn comment(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::PackageJson | Self::RunnerJson => None,
            Self::RunnerScript { .. } | Self::Groovy => Some(("//", "")),
            Self::Maven => Some(("<!--", " -->")),
            _ => Some(("#", "")),
        }
    }

    pub fn scan(self, text: &str, options: &Options) -> Scan {
        let mut scan = Scan::default();
        match self {
            Self::Nextest | Self::Bunfig | Self::Toml => toml_files::scan(self, text, options, &mut scan),
            Self::Ini => scan.hits = build_files::ini(text, options),
            Self::PackageJson => scan.hits = javascript::package(text, options),
            Self::RunnerJson => scan.hits = javascript::runner_json(text, options),
            Self::RunnerScript { under_test } => return javascript::runner_script(text, under_test, options),
            Self::Yaml { gitlab, mocha } => scan.hits = yaml::scan(text, gitlab, mocha),
            Self::Shell => scan.hits = commands::scan(text, 0..text.len(), shell::Style::Script),
            Self::Maven => scan.hits = build_files::maven(text),
            Self::Groovy => scan.hits = build_files::groovy(text),
            Self::Bazel => scan.hits = build_files::bazel(text),
            Self::Nox => scan.hits = build_files::nox(text),
        }
        let sections = if scan.hits.is_empty() { Vec::new() } else { self.sections(text) };
        for hit in &mut scan.hits {
            let before = sections.partition_point(|section| section.span.start <= hit.span.start);
            hit.scope = sections[..before].last().cloned().unwrap_or_default();
        }
        if text.contains(suppression::MARKER) {
            scan.comments = suppression::plain_comments(text);
        }
        scan
    }
}

fn retry_at(span: Range<usize>, reruns: Reruns) -> Hit {
    reruns.on(Hit::new(Rule::Retry, span, retry::MESSAGE))
}

/// pytest-timeout's setting, which is in seconds.
fn pytest_timeout(span: Range<usize>, seconds: &str, options: &Options) -> Option<Hit> {
    let seconds: f64 = seconds.trim().trim_matches(['"', '\'']).parse().ok()?;
    tight_bound::configured_limit(span, seconds * 1e3, options)
}

/// The reruns that a count allows, given as text. A variable is there to be used, unless its default is not.
fn reruns(count: &str, floor: u32) -> Option<Reruns> {
    let count = count.trim().trim_matches(['"', '\'']);
    let default =
        count.strip_prefix("${").and_then(|name| name.strip_suffix('}')?.split_once(":-")).map(|(_, default)| default);
    match default.unwrap_or(count).parse::<u64>() {
        Ok(count) => Reruns::above(count as f64, floor),
        Err(_) => count.starts_with(['$', '{']).then_some(Reruns::UNKNOWN),
    }
}

/// The span of a quoted string without its quotes.
fn unquoted(text: &str, span: Range<usize>) -> Range<usize> {
    let literal = &text[span.clone()];
    let wraps =
        |quote: &&str| literal.len() >= 2 * quote.len() && literal.starts_with(quote) && literal.ends_with(quote);
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(wraps).map_or(0, str::len);
    span.start + quote..span.end - quote
}
