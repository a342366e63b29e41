//! Gathers what the page shows. types.d.ts describes it for the scripts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::ci;
use crate::history::Project;
use crate::history::record::Sighting;
use crate::history::{Record, Recording, Remark, Run, Standing, View};
use crate::quarantine::Quarantine;
use crate::report::{Report, TestReport, picture, terminal};
use crate::stats::Tally;
use crate::sys::RealPath;
use crate::team::quarantine::review;
use crate::{secrets, text};

const GRID_RUNS: usize = 50;
const LONGEST_ATTACHMENT: usize = 200_000;
const LONGEST_OUTPUT: usize = 10_000;

pub fn gather(project: &Project, hunt: Option<&Report>, quarantine: &Quarantine, view: &View) -> Result<Value> {
    let record = |record: &Record| {
        json!({
            "id": record.id, "standing": record.standing, "summary": record.summary(), "plain": record.plain,
            "cost": record.cost(), "redRuns": record.red_runs, "trend": record.trend, "direction": record.direction,
            "first": record.first_failure.to_string(), "machines": record.machine_names(), "message": record.message,
        })
    };
    let (grid, days) = grid_and_days(hunt, view)?;
    Ok(json!({
        "project": project.root.file_name().map(|name| name.to_string_lossy()),
        "written": Timestamp::now(),
        "hunt": hunt.map(|hunt| hunt_data(hunt, &project.out)),
        "records": view.ranking()?.iter().map(record).collect::<Vec<_>>(),
        "quarantine": review::all(project, quarantine, view)?,
        "grid": grid,
        "days": days,
    }))
}

fn hunt_data(hunt: &Report, out: &Path) -> Value {
    let finding = |test: &TestReport| {
        let diagnosis = test.diagnosis.as_ref();
        json!({
            "id": test.id, "verdict": test.verdict, "plain": test.plain, "provoked": test.provoked, "note": test.note,
            "place": test.file.as_ref().map(|file| test.line.map_or(file.clone(), |line| format!("{file}:{line}"))),
            "message": test.failure.as_ref().map(|failure| &failure.message),
            "output": test.failure.as_ref().map(|failure| shortened(&failure.output, LONGEST_OUTPUT)),
            "replay": test.replay, "diagnosis": diagnosis,
            "steps": diagnosis.map(|diagnosis| picture::lines(&diagnosis.interleaving).join("\n")),
            "proof": diagnosis.and_then(|diagnosis| diagnosis.proof.as_ref()).map(ToString::to_string),
        })
    };
    let fix = |test: &TestReport| {
        let fix = test.fix.as_ref()?;
        let [diff, log] = [&fix.patch, &fix.log].map(|name| name.as_deref().map(|name| attachment(out, name)));
        Some(json!({
            "id": test.id, "held": fix.held, "summary": fix.summary, "verification": fix.verification,
            "patch": fix.patch, "diff": diff, "log": log,
        }))
    };
    let mut counts = BTreeMap::new();
    hunt.tests.iter().for_each(|test| *counts.entry(test.verdict.name()).or_insert(0) += 1);
    json!({
        "seed": hunt.seed.to_string(), "started": hunt.started, "runs": hunt.runs, "commit": hunt.commit,
        "stopped": hunt.stopped, "notes": ([hunt.notes.clone(), terminal::fragile(hunt)].concat()), "counts": counts,
        "findings": hunt.findings().into_iter().map(finding).collect::<Vec<_>>(),
        "fixes": hunt.tests.iter().filter_map(fix).collect::<Vec<_>>(),
    })
}

/// A report may come from a CI artifact, so it cannot pull in a file from outside its folder.
fn attachment(out: &Path, name: &str) -> String {
    let inside = |path: &std::path::PathBuf| out.real_path().is_ok_and(|out| path.starts_with(out));
    let mut bytes = Vec::new();
    let file = out.join(name).real_path().ok().filter(inside).and_then(|path| File::open(path).ok());
    match file.and_then(|file| file.take(8 * LONGEST_ATTACHMENT as u64).read_to_end(&mut bytes).ok()) {
        Some(_) => shortened(&String::from_utf8_lossy(&bytes), LONGEST_ATTACHMENT),
        None => format!("{name} is not in the output folder"),
    }
}

/// Masked first, as a secret that has been cut would not be found.
fn shortened(untrusted: &str, characters: usize) -> String {
    text::clip(&text::printable(&secrets::mask(untrusted)), characters).into_owned()
}

/// A character a run, and the details of those that failed.
#[derive(serde::Serialize)]
struct GridRow {
    id: String,
    cells: String,
    failures: BTreeMap<usize, String>,
}

impl GridRow {
    fn new(id: &str, columns: usize) -> GridRow {
        GridRow { id: id.to_owned(), cells: " ".repeat(columns), failures: BTreeMap::new() }
    }

    fn set(&mut self, column: usize, plain: Tally, provoked: Tally, message: Option<&str>, remark: Option<Remark>) {
        let all = plain + provoked;
        let cell = match (plain.failures, all.failures, all.passes()) {
            _ if remark == Some(Remark::Unconfirmed) => "u",
            _ if remark == Some(Remark::Fixed) => "v",
            (_, 0, 0) => "s",
            (_, 0, _) => ".",
            (_, _, 0) => "F",
            (0, ..) => "p",
            _ => "f",
        };
        self.cells.replace_range(column..=column, cell);
        if all.failures > 0 {
            let provoked = if provoked.runs > 0 { format!(", provoked {provoked}") } else { String::new() };
            self.failures.insert(column, format!("{plain}{provoked}: {}", shortened(message.unwrap_or_default(), 120)));
        }
    }
}

fn grid_and_days(hunt: Option<&Report>, view: &View) -> Result<(Value, Value)> {
    let first = view.runs.len().saturating_sub(GRID_RUNS);
    let mut runs: Vec<Run> = view.runs[first..].to_vec();
    // A report that was merged or downloaded is not in this history.
    let is_known = |hunt: &Recording| view.run_from(hunt.digests[0]).is_ok_and(|run| run.is_some());
    let unrecorded = hunt.map(|hunt| Recording::of_hunt(hunt, None)).filter(|hunt| !is_known(hunt));
    runs.extend(unrecorded.iter().map(|hunt| hunt.run.clone()));
    let (mut rows, mut red) = (HashMap::new(), vec![0; view.runs.len()]);
    for test in &view.tests {
        for Sighting { run, plain, provoked, message, remark } in view.sightings(test)? {
            red[run] += u32::from(plain.failures > 0);
            if let Some(column) = run.checked_sub(first) {
                let row = rows.entry(test.id.as_str()).or_insert_with(|| GridRow::new(&test.id, runs.len()));
                row.set(column, plain, provoked, message.as_deref(), remark);
            }
        }
    }
    for sample in unrecorded.iter().flat_map(|hunt| &hunt.samples) {
        let row = rows.entry(sample.id.as_str()).or_insert_with(|| GridRow::new(&sample.id, runs.len()));
        row.set(runs.len() - 1, sample.plain, sample.provoked, sample.message.as_deref(), sample.remark);
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_cached_key(|row| (Reverse((row.failures.len(), row.cells.matches('u').count())), row.id.clone()));
    let mut days: BTreeMap<String, Tally> = BTreeMap::new();
    for (run, &red) in view.runs.iter().zip(&red).filter(|(run, _)| run.source.is_ci()) {
        let day = days.entry(run.started.strftime("%Y-%m-%d").to_string()).or_default();
        *day = *day + Tally { runs: 1, failures: red };
    }
    Ok((json!({ "runs": runs, "rows": rows, "allRuns": view.runs.len().max(runs.len()) }), json!(days)))
}

/// For the job summary.
pub fn history_summary(view: &View) -> Result<String> {
    let records = view.ranking()?;
    let current = records.iter().filter(|record| record.standing != Standing::Recovered).take(10);
    let rows =
        current.map(|record| [record.standing.name().to_owned(), record.id.clone(), record.summary(), record.cost()]);
    let table = ci::markdown_table(["standing", "test", "record", "cost"], rows);
    let table = if table.is_empty() { "\nNo test is failing.\n".to_owned() } else { table };
    Ok(format!("## deflake history\n\nThe costliest tests in {}.\n{table}", text::count(view.runs.len(), "run")))
}
