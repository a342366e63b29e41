//! `cargo deflake history`.

mod import;

use anyhow::Result;
use console::style;

use crate::ci;
use crate::exit::{Exit, Problem};
use crate::history::Project;
use crate::history::{Known, Record, Standing, View, words};
use crate::model::suite;
use crate::quarantine::Quarantine;
use crate::report::folder::OutArgs;
use crate::team::layout;
use crate::text;

const RUNS_SHOWN: usize = 15;

const EXAMPLES: &str = "\
Examples:
  cargo deflake history                                  the tests to fix first
  cargo deflake history totals                           one test's record
  cargo deflake history import junit.xml --commit HEAD   add another runner's results";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true)]
pub struct HistoryArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// Show one test's record and its latest runs
    #[arg(value_name = "TEST")]
    test: Option<String>,
    /// List every test that has failed, not only the 20 costliest that still do
    #[arg(long)]
    all: bool,
    /// Print JSON, with every test that has failed
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    out: OutArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add results from any CI. Importing a file again changes nothing
    Import {
        #[command(flatten)]
        import: import::ImportArgs,
        #[command(flatten)]
        out: OutArgs,
    },
}

pub fn run(args: HistoryArgs) -> Result<Exit> {
    if let Some(Action::Import { import, out }) = &args.action {
        return import::run(import, &Project::here(out)?);
    }
    let project = Project::here(&args.out)?;
    let history = project.history()?;
    let view = history.view()?;
    let test = args.test.as_deref().map(|query| find(&view, query)).transpose()?;
    let records = match test {
        Some(test) => view.record(test)?.into_iter().collect(),
        None => view.ranking()?,
    };
    if args.json {
        ci::print_json(&serde_json::json!({ "format": 1, "runs": view.runs.len(), "tests": records }));
        return Ok(Exit::Clean);
    }
    ci::print(&match test {
        Some(test) => one_test(&view, test, records.first())?,
        None if view.runs.is_empty() => {
            format!("{} holds no runs yet; hunt, run the gate, or use `history import FILE`", history.path().display())
        }
        None => ranking(&view, &records, &Quarantine::load(&project.root)?, args.all),
    });
    Ok(Exit::Clean)
}

fn find<'a>(view: &'a View, query: &str) -> Result<&'a Known, Problem> {
    match suite::matching(query, view.tests.iter(), |test| [&test.id, &test.id]).as_slice() {
        [test] => Ok(test),
        [] => view.find(query).ok_or_else(|| {
            let near = layout::did_you_mean(query, view.tests.iter().map(|test| test.id.as_str()));
            let way_out = near.unwrap_or_else(|| "hunt it, or run the gate".to_owned());
            Problem::NoSuite(format!("the history has no test called {query}; {way_out}"))
        }),
        several => Err(suite::ambiguous(query, several.iter().map(|test| test.id.as_str()))),
    }
}

fn ranking(view: &View, records: &[Record], quarantine: &Quarantine, all: bool) -> String {
    let current = records.iter().take_while(|record| record.standing != Standing::Recovered).count();
    let shown = &records[..if all { records.len() } else { current.min(20) }];
    let is_quarantined = |record: &Record| {
        quarantine.covers(&record.id, view.find(&record.id).and_then(|test| test.file.as_deref())).is_some()
    };
    let mut rows = vec![["", "failed", "cost", "trend", "first seen", "machine", "test"].map(str::to_owned)];
    rows.extend(shown.iter().map(|record| {
        let since = record.failing_since.as_ref().map(|since| format!("  (since {since})")).unwrap_or_default();
        let fixed = if record.fixed.is_some() { "  (fix verified)" } else { "" };
        let quarantined = if is_quarantined(record) { "  (quarantined)" } else { "" };
        [
            label(record.standing),
            match (record.plain.failures, record.provoked.failures) {
                (0, 0) => format!("in {}", text::count(record.unconfirmed_hunts as usize, "hunt")),
                (0, _) => format!("provoked {}", record.provoked),
                _ => record.plain.to_string(),
            },
            record.cost(),
            format!("{:8} {}", record.sparkline(), record.direction_name()),
            record.first_failure.at.strftime("%Y-%m-%d").to_string(),
            text::clip(&record.machine_names(), 24).into_owned(),
            format!("{}{since}{fixed}{quarantined}", text::one_line(&record.id)),
        ]
    }));
    let mut page = if shown.is_empty() { String::new() } else { layout::table(&rows) + "\n" };
    page += &format!(
        "{} and {} since {}: {} still failing, {} recovered\n",
        text::count(view.runs.len(), "run"),
        text::count(view.tests.len(), "test"),
        view.runs[0].started.strftime("%Y-%m-%d"),
        current,
        records.len() - current,
    );
    if !view.outages.is_empty() {
        page += &format!("left out: {} in which most tests failed\n", text::count(view.outages.len(), "run"));
    }
    if shown.len() < records.len() {
        page += &format!("`--all` lists the other {}\n", records.len() - shown.len());
    }
    if let Some(first) = shown.iter().find(|record| record.standing == Standing::Flaky && record.fixed.is_none()) {
        page += &format!(
            "fix first: {} explain {}\n",
            crate::program::command(),
            text::shell_command(&[text::one_line(&first.id)])
        );
    }
    if shown.iter().any(|record| record.standing == Standing::Flaky && !is_quarantined(record)) {
        page += &crate::program::respelled("set the flaky ones aside: cargo deflake quarantine add --from-history\n");
    }
    page
}

fn label(standing: Standing) -> String {
    let name = style(standing.name().to_uppercase()).bold();
    match standing {
        Standing::Regression | Standing::Broken => name.red(),
        Standing::Flaky => name.yellow(),
        Standing::Recovered => name.green(),
        _ => name,
    }
    .to_string()
}

fn one_test(view: &View, test: &Known, record: Option<&Record>) -> Result<String> {
    let sightings = view.sightings(test)?;
    let head = match record {
        Some(record) => layout::finding(&label(record.standing), &test.id, &record.details()),
        None => format!("{} has not failed in {}\n", text::one_line(&test.id), text::count(sightings.len(), "run")),
    };
    let mut rows = vec![["when (UTC)", "source", "commit", "machine", "failed", "provoked", ""].map(str::to_owned)];
    rows.extend(sightings.iter().rev().take(RUNS_SHOWN).map(|sighting| {
        let run = &view.runs[sighting.run];
        [
            run.started.strftime("%Y-%m-%d %H:%M").to_string(),
            run.source.name().to_owned(),
            run.commit.as_deref().map_or("-".to_owned(), words::short_commit),
            text::one_line(&run.machine),
            sighting.remark.map_or(sighting.plain.to_string(), |remark| remark.name().to_owned()),
            if sighting.provoked.runs > 0 { sighting.provoked.to_string() } else { "-".to_owned() },
            text::one_line(&text::clip(sighting.message.as_deref().unwrap_or_default(), 50)),
        ]
    }));
    Ok(format!("{head}\n{}", layout::table(&rows)))
}
