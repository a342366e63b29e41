//! `cargo deflake quarantine`.

use anyhow::Result;
use console::style;

use super::add;
use super::review::{self, Review, State};
use crate::ci;
use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::model::suite;
use crate::quarantine::Quarantine;
use crate::report::folder::OutArgs;
use crate::team::layout;
use crate::text;

const EXAMPLES: &str = "\
Examples:
  cargo deflake quarantine add totals --issue 412   set one test aside
  cargo deflake quarantine list --check             see what can be released
  cargo deflake quarantine remove totals            put it back under the gate";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct QuarantineArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set tests or whole files aside
    Add(add::AddArgs),
    /// Put tests or files back under the gate
    #[command(after_help = "Examples:\n  cargo deflake quarantine remove totals tests/api.rs")]
    Remove {
        /// An entry, by its id or path or an ending of it
        #[arg(required = true, value_name = "TEST or FILE")]
        subjects: Vec<String>,
    },
    /// Show each entry, and say which are gone or ready for release
    #[command(after_help = "Examples:\n  cargo deflake quarantine list --check")]
    List(ListArgs),
    /// Bring the list in step with the open `Flaky:` issues on the forge
    Sync(crate::forge::sync::SyncArgs),
}

#[derive(clap::Args)]
struct ListArgs {
    /// Replay the recorded failure of each test that is otherwise ready for release, and exit 1 if the list needs work
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    out: OutArgs,
}

pub fn run(args: QuarantineArgs) -> Result<Exit> {
    match args.action {
        Action::Add(args) => add::run(&args),
        Action::Remove { subjects } => remove(&subjects),
        Action::List(args) => list(&args),
        Action::Sync(args) => crate::forge::sync::run(&args),
    }
}

fn remove(queries: &[String]) -> Result<Exit> {
    let mut list = Quarantine::load(&std::env::current_dir()?)?;
    let subjects: Vec<_> = list.entries().iter().map(|entry| entry.subject.clone()).collect();
    let mut lines = Vec::new();
    for query in queries {
        let query = query.trim_start_matches("./");
        let mut found = suite::matching(query, subjects.iter(), |subject| [subject.name(); 2]);
        found.dedup();
        match found.as_slice() {
            [subject] => lines.extend(list.remove(subject).map(|_| format!("released {subject}"))),
            [] => {
                let near = layout::did_you_mean(query, subjects.iter().map(|subject| subject.name()));
                let way_out = near.unwrap_or_else(|| "`quarantine list` shows its entries".to_owned());
                return Err(
                    Problem::Usage(format!("{} has no entry for {query}; {way_out}", list.path().display())).into()
                );
            }
            several => return Err(suite::ambiguous(query, several.iter().map(|subject| subject.name())).into()),
        }
    }
    list.save()?;
    ci::print(&lines.join("\n"));
    Ok(Exit::Clean)
}

fn list(args: &ListArgs) -> Result<Exit> {
    let project = Project::here(&args.out)?;
    let mut reviews = review::all(&project, &Quarantine::load(&project.root)?, &project.history()?.view()?)?;
    if args.check {
        reviews.iter_mut().try_for_each(|review| review.replay(&project))?;
    }
    match reviews.len() {
        _ if args.json => ci::print_json(&serde_json::json!({ "format": 1, "entries": reviews })),
        0 => text::print("nothing is quarantined"),
        _ => ci::print(&reviews.iter().map(describe).collect::<Vec<_>>().join("\n")),
    }
    let needs_work = reviews.iter().any(|review| review.state != State::Held);
    Ok(if args.check && needs_work { Exit::Found } else { Exit::Clean })
}

fn describe(Review { entry, state, note, .. }: &Review) -> String {
    let issue = entry.issue.map(|issue| format!(", issue #{issue}")).unwrap_or_default();
    let mut details = vec![("reason", entry.reason.clone()), ("since", format!("{}{issue}", entry.date))];
    details.push(("now", note.clone()));
    if matches!(state, State::Gone | State::Release) {
        let subject = text::shell_command(&[entry.subject.name()]);
        details.push(("next", format!("{} quarantine remove {subject}", crate::program::command())));
    }
    layout::finding(&style(state.name().to_uppercase()).bold().to_string(), entry.subject.name(), &details)
}
