//! The `lint` subcommand: find the files, lint them on every core, and report.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use deflake_lints::{Level, Rule};
use walkdir::WalkDir;

use super::baseline::{self, Baseline};
use super::formats::{self, File, Format};
use super::ignores::Ignores;
use super::{LintProject, source};
use crate::exit::{Exit, Problem};
use crate::text::{count, one_line, print, say};

const EXAMPLES: &str = "\
Examples:
  cargo deflake lint                              every test and runner setting below this folder
  cargo deflake lint tests --deny-warnings        fail on warnings too
  cargo deflake lint --explain tight-bound        what a rule finds, and what to write instead";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files and folders to lint [default: the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to print findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Report only these rules
    #[arg(long, alias = "only", value_name = "RULE", value_delimiter = ',')]
    rule: Vec<Rule>,
    /// Treat warnings as errors
    #[arg(long)]
    deny_warnings: bool,
    /// Lint standard input as if it were this file
    #[arg(long, value_name = "PATH", conflicts_with_all = ["paths", "update_baseline"])]
    stdin_filename: Option<PathBuf>,
    /// Record the present findings in deflake-baseline.toml, so that only new ones are reported
    #[arg(long, conflicts_with = "no_baseline")]
    update_baseline: bool,
    /// Report the findings in the baseline too
    #[arg(long)]
    no_baseline: bool,
    /// Say what a rule finds, why, and what to write instead
    #[arg(long, value_name = "RULE", exclusive = true)]
    explain: Option<Rule>,
}

/// A file to lint.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Input {
    path: PathBuf,
    /// It was named on the command line, so ignore files have not been consulted yet.
    named: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    if let Some(rule) = args.explain {
        print(&rule.explanation());
        return Ok(Exit::Clean);
    }
    let here = std::env::current_dir()?;
    let mut project = LintProject::load(&here)?;
    project.only.clone_from(&args.rule);
    let mut baseline = (!args.no_baseline).then(|| Baseline::load(&here, &project.top)).transpose()?;
    let mut ignores = Ignores::new(&project.top);
    let (inputs, mut unreadable) = inputs(&args, &project, &mut ignores)?;
    let lint = |input: &Input| {
        let text =
            if args.stdin_filename.is_some() { source::read_from(io::stdin(), 0) } else { source::read(&input.path) }?;
        let linted = project.lint(&input.path, &text);
        Ok((if linted.findings.is_empty() { String::new() } else { text }, linted))
    };
    let mut files = Vec::new();
    for (input, result) in inputs.iter().zip(in_parallel::<_, io::Result<_>>(&inputs, lint)?) {
        let name = source::relative(&input.path, &here);
        let is_clean = result.as_ref().is_ok_and(|(_, linted)| linted.findings.is_empty() && linted.notice.is_none());
        // Compiling ignore patterns costs more than linting one file, so it waits until there is something to hide.
        if input.named && !is_clean && ignores.hides_file(&input.path) {
            say(&format!("note: {}: not linted: it is ignored or vendored", one_line(&name)));
            continue;
        }
        let (text, mut linted) = match result {
            Ok(linted) => linted,
            Err(error) => {
                unreadable |= error.kind() != ErrorKind::InvalidData;
                say(&format!("note: {}: not linted: {error}", one_line(&name)));
                continue;
            }
        };
        if let Some(notice) = &linted.notice {
            say(&one_line(&format!("note: {name}:{}: {}", notice.line, notice.message)));
        }
        match &mut baseline {
            // A file that was read only in part keeps the entries it has.
            Some(_) if args.update_baseline && linted.notice.is_some() && linted.findings.is_empty() => {}
            Some(baseline) if args.update_baseline => {
                baseline.record(&input.path, &text, &linted.findings, |rule| project.reports(rule));
            }
            _ => {}
        }
        linted.findings.iter_mut().filter(|_| args.deny_warnings).for_each(|flagged| flagged.level = Level::Error);
        files.push(File { path: input.path.clone(), name, text, findings: linted.findings });
    }
    let incomplete = if unreadable { Exit::Incomplete } else { Exit::Clean };
    if let Some(baseline) = baseline.as_mut().filter(|_| args.update_baseline) {
        let entries = count(baseline.save()?, "finding");
        say(&format!(
            "{} holds {entries}; commit it, and only new ones are reported",
            source::relative(&baseline.path, &here)
        ));
        return Ok(incomplete);
    }
    let flagged = files.iter_mut().filter(|file| !file.findings.is_empty());
    let mut flagged: Vec<_> = flagged.map(|file| (&*file.path, &*file.text, &mut file.findings)).collect();
    let known = baseline.as_ref().map_or(0, |baseline| baseline.remove_known(&project, &mut flagged));
    formats::print(args.format, &files);
    let at = |level| files.iter().flat_map(|file| &file.findings).filter(|flagged| flagged.level == level).count();
    if matches!(args.format, Format::Human | Format::Short) {
        say(&summary(at(Level::Error), at(Level::Warning), files.len(), known));
        hint(&files).into_iter().for_each(|hint| say(&hint));
        if at(Level::Error) > 0 && baseline.is_some_and(|baseline| baseline.is_outdated()) {
            say(&format!(
                "{} is from a deflake whose rules saw less; if these errors are in old code, run `{} lint --update-baseline`",
                baseline::FILE,
                crate::program::command()
            ));
        }
    }
    Ok(if at(Level::Error) > 0 { Exit::Found } else { incomplete })
}

fn summary(errors: usize, warnings: usize, files: usize, known: usize) -> String {
    let mut line = match errors + warnings {
        0 => format!("no findings in {}", count(files, "file")),
        _ => format!("{} and {} in {}", count(errors, "error"), count(warnings, "warning"), count(files, "file")),
    };
    if known > 0 {
        line += &format!("; {known} more in {}", baseline::FILE);
    }
    line
}

/// What to do about findings, if there are any.
fn hint(files: &[File]) -> Option<String> {
    let mut findings =
        files.iter().flat_map(|file| file.findings.iter().map(move |it| (file, it.finding.rule))).peekable();
    findings.peek()?;
    let way_out = match findings.any(|(file, rule)| deflake_lints::suppression_comment(&file.path, rule).is_some()) {
        true => "a comment `deflake: allow(RULE) REASON`",
        false => "a `[[lint.path]]` level in deflake.toml",
    };
    let command = crate::program::command();
    Some(format!("`{command} lint --explain RULE` says more; if one cannot flake, {way_out} keeps it"))
}

/// The files to lint, in order, and whether a folder could not be read.
fn inputs(args: &Args, project: &LintProject, ignores: &mut Ignores) -> Result<(Vec<Input>, bool)> {
    let (mut inputs, mut unreadable) = (Vec::new(), false);
    let everything = [PathBuf::from(".")];
    let given = if args.paths.is_empty() && args.stdin_filename.is_none() { &everything } else { &args.paths[..] };
    for path in given {
        let refuse = |error| Problem::Usage(format!("cannot lint {}: {error}", one_line(&path.to_string_lossy())));
        let is_folder = std::fs::metadata(path).map_err(refuse)?.is_dir();
        let path = source::absolute(path)?;
        if !is_folder {
            inputs.push(Input { path, named: true });
            continue;
        }
        let wanted = |path: &Path, is_folder| (is_folder || deflake_lints::reads(path)) && !project.excludes(path);
        let walk = WalkDir::new(path).into_iter().filter_entry(|entry| {
            let is_folder = entry.file_type().is_dir();
            entry.depth() == 0 || (wanted(entry.path(), is_folder) && !ignores.hides(entry.path(), is_folder))
        });
        for entry in walk {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    inputs.push(Input { path: entry.into_path(), named: false })
                }
                Ok(_) => {}
                Err(error) => {
                    unreadable = true;
                    say(&one_line(&format!("note: not linted: {error}")));
                }
            }
        }
    }
    if let Some(name) = &args.stdin_filename {
        inputs.push(Input { path: source::absolute(name)?, named: true });
    }
    inputs.retain(|input| !input.named || (deflake_lints::reads(&input.path) && !project.excludes(&input.path)));
    inputs.sort();
    inputs.dedup_by(|next, kept| next.path == kept.path);
    Ok((inputs, unreadable))
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> io::Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let share = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        deflake_lints::with_large_stack(|| {
            claimed.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
        })
    };
    let cores = if items.len() < 8 { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..cores).map(|_| scope.spawn(share)).collect();
        let mut results = share()?;
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        results.sort_by_key(|&(index, _)| index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    })
}
