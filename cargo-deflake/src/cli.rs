//! The command line. Each subcommand's flags live beside its code.

use std::env;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::exit::Exit;
use crate::program;

const EXAMPLES: &str = "\
Examples:
  cargo deflake --runs 50                  hunt every test in this project
  cargo deflake cart --lib --budget 5m     only some tests, for at most five minutes
  cargo deflake replay                     make the last failure happen again
  cargo deflake explain --log ci.log       start from a failed CI job
  cargo deflake fix                        try the built-in repairs in a copy of the tree
  cargo deflake lint                       find flaky patterns without running anything";

/// Finds flaky tests, makes them fail on demand, and proves why.
#[derive(Parser)]
#[command(name = "cargo-deflake", bin_name = "cargo deflake", version, args_conflicts_with_subcommands = true)]
#[command(max_term_width = 120, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    hunt: crate::hunt::command::HuntArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Find flaky tests and their causes; the same as no subcommand
    #[command(after_help = EXAMPLES)]
    Hunt(Box<crate::hunt::command::HuntArgs>),
    /// Rerun one recorded failure
    Replay(Box<crate::replay::ReplayArgs>),
    /// Hunt and diagnose one test in depth, or start from a CI log
    Explain(Box<crate::explain::ExplainArgs>),
    /// Repair flaky tests, and keep the patches that are proved to hold
    Fix(Box<crate::fix::FixArgs>),
    /// Judge whether a change cures a flaky test
    Verify(Box<crate::fix::VerifyArgs>),
    /// Print the task of fixing one test, for a person or a coding agent
    Brief(Box<crate::fix::BriefArgs>),
    /// Find sleeps, retries, fixed ports, real clocks and tight timeouts in tests
    Lint(crate::lint::Args),
    /// Show the lint's findings in an editor, as a language server
    Lsp(crate::lint::lsp::Args),
    /// Join the reports of a sharded hunt
    Merge(crate::merge::MergeArgs),
    /// Pass new tests only after clean runs under load, aimed trials and the lint
    Admit(Box<crate::team::admit::AdmitArgs>),
    /// CI's test step: run every test once, and fail unless each failure is quarantined
    Gate(Box<crate::team::gate::GateArgs>),
    /// Keep the committed list of known flaky tests
    Quarantine(crate::team::quarantine::QuarantineArgs),
    /// Rank failing tests by cost, from every hunt, gate and imported run
    History(crate::team::history::HistoryArgs),
    /// Write one HTML page of findings, runs, trends, quarantine and fixes
    Report(crate::team::page::ReportArgs),
    /// Write the settings, hooks, lint baseline and a scheduled CI workflow
    Init(crate::init::InitArgs),
    /// Print a completion script, for every spelling of this command
    #[command(
        after_help = "Examples:\n  cargo deflake completions bash >> ~/.bash_completion\n  cargo deflake completions zsh > ~/.zfunc/_cargo-deflake"
    )]
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> Result<Exit> {
    // Cargo passes the subcommand's name first.
    let words = env::args_os().enumerate().filter(|(at, word)| !(*at == 1 && word == "deflake"));
    let parser = respelled(Cli::command().bin_name(program::command()).mut_subcommands(with_less_help));
    let subcommands: Vec<String> = parser.get_subcommands().map(|command| command.get_name().to_owned()).collect();
    let cli = Cli::from_arg_matches(&parser.get_matches_from(words.map(|(_, word)| word)))
        .unwrap_or_else(|error| error.exit());
    match cli.command {
        Some(command) => match command {
            Command::Hunt(args) => crate::hunt::command::run(*args, &[]),
            Command::Replay(args) => crate::replay::run(*args),
            Command::Explain(args) => crate::explain::run(*args),
            Command::Fix(args) => crate::fix::fix(&args),
            Command::Verify(args) => crate::fix::verify(&args),
            Command::Brief(args) => crate::fix::brief(&args),
            Command::Lint(args) => crate::lint::run(args),
            Command::Lsp(args) => crate::lint::lsp::run(args),
            Command::Merge(args) => crate::merge::run(&args),
            Command::Admit(args) => crate::team::admit::run(*args),
            Command::Gate(args) => crate::team::gate::run(*args),
            Command::Quarantine(args) => crate::team::quarantine::run(args),
            Command::History(args) => crate::team::history::run(args),
            Command::Report(args) => crate::team::page::run(args),
            Command::Init(args) => crate::init::run(&args),
            Command::Completions { shell } => Ok(crate::completions::print(shell, Cli::command())),
        },
        None => crate::hunt::command::run(cli.hunt, &subcommands),
    }
}

/// Cargo's many flags are the same everywhere, so a subcommand shows them only in `--help`.
fn with_less_help(command: clap::Command) -> clap::Command {
    command.mut_args(|flag| {
        let is_cargos = matches!(flag.get_help_heading(), Some("Cargo" | "Nextest"));
        flag.hide_short_help(is_cargos)
    })
}

fn respelled(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(|examples| program::respelled(&examples.to_string()));
    command.after_help(examples.unwrap_or_default()).mut_subcommands(respelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn every_subcommand_has_examples() {
        let cli = Cli::command();
        let lacking = cli.get_subcommands().filter(|command| command.get_after_help().is_none());
        assert_eq!(lacking.map(clap::Command::get_name).collect::<Vec<_>>(), [""; 0]);
    }

    fn helps(command: &clap::Command) -> Vec<String> {
        let own = command.get_after_help().map(ToString::to_string);
        own.into_iter().chain(command.get_subcommands().flat_map(helps)).collect()
    }

    /// The commands in shell blocks of the manual and in `--help`.
    #[test]
    fn every_documented_command_is_accepted() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = std::fs::read_dir(root.join("docs"))
            .unwrap()
            .map(|page| page.unwrap().path())
            .chain([root.join("README.md")]);
        let manual: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
        let shell_blocks = manual
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
            .collect::<String>()
            .replace("\\\n", " ");
        let helps: String = helps(&Cli::command()).join("\n");
        let examples = helps.lines().filter_map(|line| line.trim().split("  ").next());
        let commands: Vec<&str> =
            shell_blocks.lines().chain(examples).filter_map(|line| line.trim().strip_prefix("cargo deflake")).collect();
        assert!(commands.len() > 20);
        for command in commands {
            let words = shlex::split(command)
                .unwrap()
                .into_iter()
                .take_while(|word| !["|", "||", "&&", ">", ">>", "<"].contains(&word.as_str()));
            let words: Vec<String> = ["cargo-deflake".to_owned()].into_iter().chain(words).collect();
            if let Err(error) = Cli::try_parse_from(&words) {
                assert!(command.contains('$'), "cargo deflake{command}\n{error}");
            }
        }
    }
}
