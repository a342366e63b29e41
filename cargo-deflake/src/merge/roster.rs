//! Checks that some reports are the shards of one hunt, and names what is missing from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::exit::Problem;
use crate::report::{Report, Stop};
use crate::text;

/// A report, and the folder that it was read from.
pub struct Part {
    pub folder: PathBuf,
    pub report: Report,
}

/// The reports to join, each once.
pub struct Roster {
    pub parts: Vec<Part>,
    /// Work that was not done at all, or ended in a fault.
    pub lost: Vec<String>,
    /// Work that a limit ended early.
    pub cut_short: Vec<String>,
    pub remarks: Vec<String>,
}

impl Part {
    pub fn label(&self) -> String {
        match self.report.shard {
            Some(shard) => format!("shard {} ({})", shard.part, self.folder.display()),
            None => self.folder.display().to_string(),
        }
    }

    /// Two reports with the same identity hold the same work.
    fn identity(&self) -> (u32, u64, Vec<&str>) {
        match self.report.shard {
            Some(shard) => (shard.part.index, 0, Vec::new()),
            None => (0, self.report.seed, self.report.tests.iter().map(|test| test.id.as_str()).collect()),
        }
    }
}

/// `unreadable` says why some folders gave no report.
pub fn check(mut given: Vec<Part>, unreadable: Vec<String>) -> Result<Roster, Problem> {
    let count = |part: &Part| part.report.shard.map(|shard| shard.part.count);
    agree(&given, "commit", |part| part.report.commit.clone().unwrap_or_else(|| "unknown".to_owned()))?;
    agree(&given, "number of shards", |part| count(part).map_or("none".to_owned(), |count| count.to_string()))?;
    agree(&given, "set of flags", |part| format!("[{}]", part.report.selection.join(" ")))?;
    let count = given.first().and_then(count);
    if count.is_some() {
        agree(&given, "number of runs", |part| part.report.runs.to_string())?;
    }

    // Of two reports for one shard, the one that finished wins, and then the later.
    given
        .sort_by_key(|part| (part.identity().0, part.report.stopped.is_some(), std::cmp::Reverse(part.report.started)));
    let strays = unreadable.len();
    let mut roster = Roster { parts: Vec::new(), lost: unreadable, cut_short: Vec::new(), remarks: Vec::new() };
    for part in given {
        if let Some(kept) = roster.parts.iter().find(|kept| kept.identity() == part.identity()) {
            roster.remarks.push(format!(
                "{} is repeated in {}, which is left out",
                kept.label(),
                part.folder.display()
            ));
            continue;
        }
        let cut = |why| format!("{} was cut short {why}", part.label());
        match part.report.stopped {
            Some(Stop::Budget) => roster.cut_short.push(cut("by its budget")),
            Some(Stop::FailFast) => roster.cut_short.push(cut("by --fail-fast")),
            Some(Stop::Interrupted) => roster.lost.push(cut("by an interrupt")),
            Some(_) => roster.lost.push(cut("by an error or a lost shard")),
            None => {}
        }
        roster.parts.push(part);
    }
    if let Some(count) = count {
        let is_missing = |index: &u32| roster.parts.iter().all(|part| part.identity().0 != *index);
        let missing: Vec<_> = (1..=count).filter(is_missing).map(|index| format!("{index}/{count}")).collect();
        match missing.len() {
            // Every shard is here, so a folder with no report was not one.
            0 => roster.remarks.extend(roster.lost.drain(..strays)),
            1 => roster.lost.push(format!("shard {} is missing", missing[0])),
            _ => roster.lost.push(format!("shards {} are missing", text::some_of(&missing, 30))),
        }
    }
    let suite = |part: &Part| part.report.shard.map(|shard| shard.suite);
    if let Some(odd) = roster.parts.iter().find(|part| suite(part) != suite(&roster.parts[0])) {
        roster.lost.push(format!("{} and {} list different tests", roster.parts[0].label(), odd.label()));
    }
    if let Some(needed) = roster.parts.iter().filter_map(|part| part.report.shard?.needed).max() {
        roster.remarks.push(crate::shard::advice(needed));
    }
    Ok(roster)
}

/// Refuses parts that differ in `what`, and names those that differ from most.
fn agree(parts: &[Part], what: &str, value: impl Fn(&Part) -> String) -> Result<(), Problem> {
    let mut camps: BTreeMap<String, Vec<String>> = BTreeMap::new();
    parts.iter().for_each(|part| camps.entry(text::one_line(&value(part))).or_default().push(part.label()));
    let mut camps: Vec<_> = camps.into_iter().collect();
    camps.sort_by_key(|(_, labels)| std::cmp::Reverse(labels.len()));
    let [(usual, most), (odd, few), ..] = camps.as_slice() else { return Ok(()) };
    Err(Problem::Usage(format!(
        "{} has a different {what}: {odd}, where {} has {usual}; only shards of one hunt can be merged",
        text::some_of(few, 5),
        most[0]
    )))
}
