//! Tells the gate's rulings to the terminal and to CI.

use console::style;

use super::judge::{Judged, Ruling};
use crate::ci::{self, Annotation};
use crate::exit::Exit;
use crate::history::{Record, Standing};
use crate::team::layout;
use crate::text;

const OUTPUT_LINES: usize = 60;
/// For rulings that one cause can give to a whole suite.
const MOST_LISTED: usize = 20;

pub struct Verdicts {
    /// Worst first.
    pub tests: Vec<Judged>,
    pub troubles: Vec<(String, String)>,
    pub left_out: Vec<String>,
    pub notes: Vec<String>,
    pub seed: Option<u64>,
}

impl Verdicts {
    fn with(&self, ruling: Ruling) -> impl Iterator<Item = &Judged> {
        self.tests.iter().filter(move |test| test.ruling == ruling)
    }

    fn shown(&self) -> impl DoubleEndedIterator<Item = &Judged> {
        self.tests.iter().filter(|test| test.ruling < Ruling::Passed)
    }

    pub fn exit(&self) -> Exit {
        match self.tests.first().map(|worst| worst.ruling) {
            _ if !self.troubles.is_empty() => Exit::Found,
            Some(worst) if worst.is_refusal() => Exit::Found,
            _ if !self.left_out.is_empty() => Exit::Incomplete,
            Some(Ruling::NotRun) => Exit::Incomplete,
            None | Some(Ruling::Skipped) => Exit::NoSuite,
            Some(_) => Exit::Clean,
        }
    }

    fn is_green(&self) -> bool {
        self.exit() == Exit::Clean
    }

    fn counts(&self) -> String {
        let rulings = self.tests.chunk_by(|one, next| one.ruling == next.ruling);
        let count = |tests: &[Judged]| match tests[0].ruling {
            Ruling::Excused => format!("{} failed in quarantine", tests.len()),
            Ruling::Passed => match tests.iter().filter(|test| test.entry.is_some()).count() {
                0 => format!("{} passed", tests.len()),
                quarantined => format!("{} passed ({quarantined} of them in quarantine)", tests.len()),
            },
            ruling => format!("{} {}", tests.len(), ruling.name()),
        };
        let seed = self.seed.map(|seed| format!("; seed {seed}")).unwrap_or_default();
        let troubles = (!self.troubles.is_empty())
            .then(|| format!("{} failed outside any test", text::count(self.troubles.len(), "run")));
        let left_out = (!self.left_out.is_empty()).then(|| "some tests could not be run".to_owned());
        let nothing = (self.exit() == Exit::NoSuite).then(|| "no test ran".to_owned());
        let parts = [troubles, left_out, nothing].into_iter().flatten().chain(rulings.map(count));
        format!("{}{seed}", parts.collect::<Vec<_>>().join(", "))
    }

    /// The worst comes last, where a CI log opens.
    pub fn terminal(&self) -> String {
        let mut page = String::new();
        for ruling in
            [Ruling::Excused, Ruling::NotRun, Ruling::NotAdmitted, Ruling::Regressed, Ruling::Flaked, Ruling::Failed]
        {
            let label = style(ruling.name().to_uppercase()).bold();
            let label = if ruling == Ruling::Excused { label.yellow() } else { label.red() }.to_string();
            let most = if matches!(ruling, Ruling::NotRun | Ruling::NotAdmitted) { MOST_LISTED } else { usize::MAX };
            for test in self.with(ruling).take(most) {
                page += &layout::finding(&label, &test.seen.sample.id, &details(test));
                page += &if ruling == Ruling::Excused { String::new() } else { quoted(&test.seen.output) };
                page += "\n";
            }
            page.extend(
                self.with(ruling)
                    .count()
                    .checked_sub(most)
                    .filter(|&more| more > 0)
                    .map(|more| format!("and {more} more\n\n")),
            );
        }
        for why in &self.left_out {
            page += &format!("{}  {}\n\n", style("NOT RUN").red().bold(), text::one_line(why));
        }
        for (unit, trouble) in &self.troubles {
            let label = style("FAILED").red().bold().to_string();
            page +=
                &format!("{}{}\n", layout::finding(&label, &format!("{unit}, outside any test"), &[]), quoted(trouble));
        }
        page.extend(self.notes.iter().map(|note| format!("note: {}\n", text::one_line(note))));
        let verdict = if self.is_green() { style("gate passed").green() } else { style("gate failed").red() };
        format!("{page}{}: {}", verdict.bold(), self.counts())
    }

    pub fn markdown(&self) -> String {
        let detail = |test: &Judged| details(test).into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("; ");
        let rows = self.shown().map(|test| [test.ruling.name().to_owned(), test.seen.sample.id.clone(), detail(test)]);
        let trouble =
            |(unit, trouble): &(String, String)| ["failed outside any test".to_owned(), unit.clone(), trouble.clone()];
        let left_out = self.left_out.iter().map(|why| [Ruling::NotRun.name().to_owned(), String::new(), why.clone()]);
        let rows = self.troubles.iter().map(trouble).chain(left_out).chain(rows);
        let notes: String = self.notes.iter().map(|note| format!("\n- {}", text::markdown_text(note))).collect();
        format!(
            "## deflake gate {}\n\n{}.\n{}{notes}",
            if self.is_green() { "passed" } else { "failed" },
            self.counts(),
            ci::markdown_table(["result", "test", "details"], rows)
        )
    }

    pub fn annotations(&self) -> Vec<Annotation<'_>> {
        let annotations = self.shown().map(|test| Annotation {
            is_error: test.ruling != Ruling::Excused,
            title: format!("{}: {}", test.ruling.name(), test.seen.sample.id),
            message: details(test).iter().map(|(label, line)| format!("{label}: {line}\n")).collect(),
            file: test.seen.sample.file.as_deref(),
            line: test.seen.line,
        });
        annotations.collect()
    }
}

fn details(test: &Judged) -> Vec<(&'static str, String)> {
    let Judged { seen, ruling, entry, record } = test;
    let name = text::shell_command(&[&seen.sample.id]);
    let mut details: Vec<_> = seen.sample.message.iter().map(|message| ("failure", message.clone())).collect();
    if seen.sample.plain.failures > 0 && seen.sample.plain.passes() > 0 {
        details.push((
            "retried",
            format!("passed only after {}", text::count(seen.sample.plain.failures as usize, "failure")),
        ));
    }
    if let Some(entry) = entry {
        let issue = entry.issue.map(|issue| format!(", issue #{issue}")).unwrap_or_default();
        details.push(("reason", format!("{} (since {}{issue})", entry.reason, entry.date)));
    }
    let has_past = |record: &&Record| record.plain.runs > seen.sample.plain.runs;
    match (ruling, record) {
        (Ruling::Regressed, record) => {
            let row = record.as_ref().map_or(0, |record| record.streak).max((seen.sample.plain + seen.checks).failures);
            let before = record.as_ref().map(|record| record.before_streak()).filter(|before| before.runs > 0);
            let before = before.map(|before| format!("; it used to fail {before}")).unwrap_or_default();
            details.push(("record", format!("it has now failed {row} times in a row{before}")));
        }
        (_, record) => details.extend(record.as_ref().filter(has_past).map(|record| ("record", record.summary()))),
    }
    details.extend(seen.replay.iter().map(|replay| ("replay", replay.clone())));
    let is_flaky = record.as_ref().is_some_and(|record| record.standing == Standing::Flaky);
    match ruling {
        Ruling::NotAdmitted => details.push(("next", format!("{} admit {name}", crate::program::command()))),
        Ruling::NotRun => details.push(("note", "the run ended before this test had a result".to_owned())),
        Ruling::Flaked | Ruling::Failed if is_flaky || *ruling == Ruling::Flaked => {
            details.push((
                "next",
                format!("fix it, or set it aside: {} quarantine add {name}", crate::program::command()),
            ));
        }
        Ruling::Failed if seen.sample.own && seen.replay.is_none() => {
            details.push((
                "next",
                format!("no replay is known to fail; {} explain {name} looks for one", crate::program::command()),
            ));
        }
        _ => {}
    }
    details
}

/// The start and the end of long output, since frameworks differ in where they put the cause.
fn quoted(output: &str) -> String {
    let output = text::printable(output);
    let mut lines: Vec<_> =
        output.trim_matches('\n').lines().map(|line| format!("    | {}\n", text::clip(line, 500))).collect();
    if let Some(cut @ 2..) = lines.len().checked_sub(OUTPUT_LINES) {
        lines.splice(OUTPUT_LINES / 2..OUTPUT_LINES / 2 + cut, [format!("    [{cut} lines left out]\n")]);
    }
    lines.concat()
}
