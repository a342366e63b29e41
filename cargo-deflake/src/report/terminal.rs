//! The closing summary. Each finding fits on one screen, and says what to do next.

use std::fmt::Write;
use std::path::Path;

use console::style;

use super::{Cause, Diagnosis, Report, Stop, TestReport, Verdict, picture};
use crate::stats::clean_bound;
use crate::text::{self, one_line};

/// Past this many findings with one verdict, the rest are only named.
const MOST_IN_FULL: usize = 40;
/// The key of the rows that are a picture.
pub(super) const STEPS: &str = "steps";
const MOST_NOTED: usize = 10;

pub fn render(report: &Report, saved_in: Option<&Path>) -> String {
    let mut out = String::new();
    let groups = report.groups();
    let has_namesake =
        |test: &TestReport| report.tests.iter().any(|other| other.name == test.name && other.id != test.id);
    for verdict in [Verdict::Flaky, Verdict::Broken, Verdict::Unconfirmed] {
        let alike = groups.iter().filter(|group| group[0].verdict == verdict);
        let (printed, alike): (Vec<_>, Vec<_>) = alike.partition(|group| group.iter().all(|test| test.was_printed));
        out.extend((!printed.is_empty()).then(|| format!("\n{}\n", style("found above:").bold())));
        printed
            .iter()
            .flat_map(|group| group.iter())
            .for_each(|test| out.push_str(&reminder(test, has_namesake(test))));
        alike.iter().take(MOST_IN_FULL).for_each(|group| out.push_str(&finding(group, has_namesake(group[0]), None)));
        let rest: Vec<String> =
            alike.iter().skip(MOST_IN_FULL).flat_map(|group| group.iter().map(|test| one_line(&test.name))).collect();
        if !rest.is_empty() {
            let _ = writeln!(out, "\nalso {}: {}", verdict.name(), text::some_of(&rest, 10));
        }
    }
    out.push('\n');
    for line in closing_lines(report) {
        let _ = writeln!(out, "{}", text::printable(&line));
    }
    out.extend(saved_in.map(|folder| format!("report: {}\n", folder.join(super::folder::MARKDOWN).display())));
    out
}

/// Findings while the hunt goes on. With `explains`, a cause that is missing is still being looked for.
pub fn early_findings(report: &Report, has_namesake: &dyn Fn(&TestReport) -> bool, explains: bool) -> String {
    let open =
        |test: &TestReport| (explains && test.diagnosis.is_none()).then_some("not known yet; the hunt goes on looking");
    report.groups().iter().map(|group| finding(group, has_namesake(group[0]), open(group[0]))).collect()
}

fn title(test: &TestReport, has_namesake: bool) -> String {
    let label = style(test.verdict.name().to_uppercase()).bold();
    let label = if test.verdict == Verdict::Unconfirmed || test.advisory { label.yellow() } else { label.red() };
    format!("{label}  {}", style(one_line(if has_namesake { &test.id } else { &test.name })).bold())
}

/// A finding that has been printed in full, with its final counts.
fn reminder(test: &TestReport, has_namesake: bool) -> String {
    let cause = |it: &Diagnosis| {
        format!(
            "{}{}; ",
            it.cause.name(),
            if it.proof.is_some() || it.cause == Cause::Unknown { "" } else { " (a guess)" }
        )
    };
    let note = test.note.as_ref().map(|note| format!("  {:<9} {}\n", style("note").dim(), one_line(note)));
    let cause = test.diagnosis.as_ref().map(cause).unwrap_or_default();
    format!("{}  {cause}{}\n{}", title(test, has_namesake), counts(test), note.unwrap_or_default())
}

/// Tests that share one cause: the first in full, and the others by name.
fn finding(group: &[&TestReport], has_namesake: bool, cause: Option<&str>) -> String {
    let test = group[0];
    let mut out = format!("\n{}  {}\n", title(test, has_namesake), counts(test));
    let mut last_key = "";
    for (key, value) in (cause.map(|cause| ("cause", cause.to_owned())).into_iter().chain(rows(test)))
        .chain(group[1..].iter().map(|other| ("also", format!("{}  {}", other.name, counts(other)))))
    {
        let _ = writeln!(out, "  {:<9} {}", style(if key == last_key { "" } else { key }).dim(), one_line(&value));
        last_key = key;
    }
    out
}

/// What a person would look up about a diagnosed test.
pub fn context(test: &TestReport) -> String {
    let Some(Diagnosis { context, .. }) = &test.diagnosis else { return String::new() };
    let lists = [("uses", &context.uses), ("commits", &context.recent_commits), ("record", &context.record)];
    if lists.iter().all(|(_, items)| items.is_empty()) {
        return String::new();
    }
    let lines = lists.into_iter().flat_map(|(key, items)| {
        items.iter().enumerate().map(move |(at, item)| (if at == 0 { key } else { "" }, item))
    });
    format!(
        "\nabout {}\n{}",
        one_line(&test.name),
        lines.map(|(key, item)| format!("  {key:<9} {}\n", one_line(item))).collect::<String>()
    )
}

pub(super) fn counts(test: &TestReport) -> String {
    let rate = test.rate.filter(|_| test.plain.failures > 0 && test.verdict == Verdict::Flaky);
    let rate =
        rate.map(|rate| format!(" ({} to {})", text::percent(rate.low), text::percent(rate.high))).unwrap_or_default();
    let provoked = if test.provoked.runs > 0 { format!(", provoked {}", test.provoked) } else { String::new() };
    format!("failed: plain {}{rate}{provoked}", test.plain)
}

/// What there is to say about a finding, as keys and values.
pub(super) fn rows(test: &TestReport) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    if test.only_in_shared_process {
        let effect = if test.advisory { "; it fails the hunt only with `--also shared-process`" } else { "" };
        rows.push(("only in", format!("a shared process, as under `cargo test`, and not under nextest{effect}")));
    }
    test.diagnosis.iter().for_each(|diagnosis| rows.extend(explanation(test, diagnosis)));
    if test.diagnosis.is_none() && test.plain.failures == 0 {
        let conditions = test.recipe.iter().flat_map(|recipe| &recipe.conditions);
        rows.extend(conditions.map(|condition| ("it took", condition.describe())));
    }
    if let Some(failure) = &test.failure {
        let place = failure.location.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
        rows.push(("failure", format!("{}{place}", failure.message)));
        rows.extend(failure.values().map(|line| ("failure", text::clip(line, 120).into_owned())));
    }
    rows.extend(test.note.clone().map(|note| ("note", note)));
    rows.extend(test.replay.clone().map(|replay| ("replay", replay)));
    if let Some(tries) = test.recipe.as_ref().and_then(|recipe| recipe.tries).filter(|&tries| tries > 20) {
        rows.push(("replay", format!("(the failure takes some luck, so this tries up to {tries} times)")));
    }
    rows.extend(
        test.diagnosis
            .iter()
            .filter(|diagnosis| !diagnosis.advice.is_empty())
            .map(|diagnosis| ("fix", diagnosis.advice.clone())),
    );
    rows
}

fn explanation(test: &TestReport, diagnosis: &Diagnosis) -> Vec<(&'static str, String)> {
    let mut rows: Vec<_> = diagnosis.known.iter().map(|pattern| ("known", pattern.clone())).collect();
    rows.push(("cause", format!("{}: {}", diagnosis.cause.name(), diagnosis.summary)));
    rows.extend(diagnosis.proof.iter().map(|proof| ("proof", proof.to_string())));
    rows.extend(diagnosis.ruled_out.iter().map(|what| ("ruled out", what.clone())));
    for place in &diagnosis.places {
        let who = if place.test == test.id { "" } else { "the culprit " };
        rows.push(("where", format!("{}:{} {who}{}", place.file, place.line, place.what)));
    }
    rows.extend(picture::lines(&diagnosis.interleaving).into_iter().map(|line| (STEPS, line)));
    rows
}

/// The totals, the bound that clean runs give, and what the reader should know about the hunt.
pub(super) fn closing_lines(report: &Report) -> Vec<String> {
    let mut lines: Vec<String> = report.notes.iter().map(|note| format!("note: {note}")).collect();
    let noted = report.with_verdict(Verdict::Passed).filter(|test| test.margin_ms.is_none());
    let noted = noted.filter_map(|test| Some(format!("note: {}: {}", test.name, test.note.as_ref()?)));
    lines.extend(noted.take(MOST_NOTED).chain(fragile(report)));
    let ran: Vec<String> = report
        .conditions
        .iter()
        .filter(|used| used.trials > 0)
        .map(|used| format!("{} {}", used.name, used.trials))
        .collect();
    lines.extend((!ran.is_empty()).then(|| format!("trials for each condition: {}", ran.join(", "))));
    let could_not = report
        .conditions
        .iter()
        .filter_map(|used| Some((used.name, used.note.as_ref().filter(|_| used.could_not_run)?)));
    lines.extend(could_not.map(|(name, note)| format!("note: {name} {note}")));
    lines.extend(report.shard.map(|shard| shard.to_string()));
    lines.extend(report.stopped.map(|stop| match stop {
        Stop::Budget => "the budget ended before every test had its runs".to_owned(),
        Stop::FailFast => "stopped at the first failure".to_owned(),
        Stop::Interrupted => "interrupted; this is what was known by then".to_owned(),
        Stop::Error => {
            "the hunt is incomplete: a test missed its runs, or something failed outside the tests".to_owned()
        }
    }));
    let not_run = report.with_verdict(Verdict::NotRun).filter(|test| test.runs == 0);
    let not_run: Vec<&str> = not_run.map(|test| test.name.as_str()).collect();
    lines.extend((!not_run.is_empty()).then(|| format!("no run finished for: {}", text::some_of(&not_run, 5))));
    lines.extend(bound(report));
    let advisory = report.tests.iter().filter(|test| test.advisory).count();
    lines.extend((advisory > 0).then(|| {
        format!("{} failed only in a shared process, which does not fail this hunt", text::count(advisory, "test"))
    }));
    let total = |verdict: Verdict| (report.with_verdict(verdict).count(), verdict);
    let totals = [Verdict::Flaky, Verdict::Broken, Verdict::Unconfirmed, Verdict::NotRun, Verdict::Skipped].map(total);
    let shown =
        totals.iter().filter(|&&(count, verdict)| count > 0 || matches!(verdict, Verdict::Flaky | Verdict::Broken));
    let totals: Vec<String> = shown.map(|(count, verdict)| format!("{count} {}", verdict.name())).collect();
    let time = text::duration(std::time::Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    lines.push(format!("{} in {time}, with --seed {}", totals.join(", "), report.seed));
    lines
}

/// The tests that pass with the least room.
pub fn fragile(report: &Report) -> Vec<String> {
    let mut tests: Vec<_> = report.with_verdict(Verdict::Passed).filter(|test| test.margin_ms.is_some()).collect();
    tests.sort_by_key(|test| test.margin_ms);
    let lines = tests.iter().filter_map(|test| Some(format!("fragile: {} {}", test.name, test.note.as_ref()?)));
    let more = tests.len().saturating_sub(MOST_NOTED);
    let rest = (more > 0).then(|| format!("fragile: {more} more with more room; see `margin_ms` in report.json"));
    lines.take(MOST_NOTED).chain(rest).collect()
}

/// The bound that holds for the bulk of the tests that passed, and the names of those that had fewer chances.
fn bound(report: &Report) -> Vec<String> {
    let mut passed: Vec<&TestReport> =
        report.with_verdict(Verdict::Passed).filter(|test| test.plain.runs > 0).collect();
    // With no bound to give, the runs are all that tells tests apart.
    passed.sort_by_key(|test| (test.chances(), test.plain.runs));
    let Some(usual) = passed.get(passed.len() / 10) else { return Vec::new() };
    // A bound from one or two chances is near 100%.
    let chances = Some(usual.chances()).filter(|&chances| chances > 2);
    let measure = |test: &TestReport| if chances.is_some() { test.chances() } else { test.plain.runs };
    let (mut few, bulk): (Vec<&TestReport>, Vec<_>) = passed.iter().partition(|test| measure(test) < measure(usual));
    few.sort_by_key(|test| measure(test));
    let runs = bulk.iter().map(|test| test.plain.runs).min().unwrap_or(0);
    let claim = match chances {
        None => "; too few were whole, independent runs to give a bound".to_owned(),
        Some(chances) => {
            let part = if chances < runs { format!(", {chances} of them independent") } else { String::new() };
            format!("{part}: each fails under {} of the time (95% confidence)", text::percent(clean_bound(chances)))
        }
    };
    let names: Vec<_> = few.iter().map(|test| format!("{} ({})", one_line(&test.name), measure(test))).collect();
    let kind = if chances.is_some() { "independent runs" } else { "runs" };
    let rest =
        (!few.is_empty()).then(|| format!("{} more passed with fewer {kind}: {}", few.len(), text::some_of(&names, 5)));
    [format!("{} passed at least {}{claim}", bulk.len(), text::count(runs as usize, "plain run"))]
        .into_iter()
        .chain(rest)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::Tally;

    /// Ten tests have the first number of runs and of independent ones, and one test has the second.
    fn bound_of(bulk: (u32, u32), last: (u32, u32)) -> Vec<String> {
        let test = |(runs, chances)| TestReport {
            name: "slow".to_owned(),
            verdict: Verdict::Passed,
            plain: Tally { runs, failures: 0 },
            chances: Some(chances),
            ..TestReport::default()
        };
        bound(&Report { tests: [bulk; 10].into_iter().chain([last]).map(test).collect(), ..Report::default() })
    }

    #[test]
    fn the_bound_is_that_of_the_bulk_and_needs_three_independent_runs() {
        assert_eq!(
            bound_of((50, 10), (50, 4)),
            [
                "10 passed at least 50 plain runs, 10 of them independent: each fails under 26% of the time (95% confidence)",
                "1 more passed with fewer independent runs: slow (4)"
            ]
        );
        assert_eq!(
            bound_of((9, 2), (3, 2)),
            [
                "10 passed at least 9 plain runs; too few were whole, independent runs to give a bound",
                "1 more passed with fewer runs: slow (3)"
            ]
        );
    }
}
