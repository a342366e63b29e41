//! `report.md`.

use std::fmt::Write;

use super::{Report, TestReport, terminal};
use crate::text::{self, markdown_block, markdown_text};

pub fn render(report: &Report) -> String {
    let mut out = String::from("# Flaky test report\n\n");
    terminal::closing_lines(report).iter().rev().for_each(|line| out.push_str(&format!("- {}\n", markdown_text(line))));
    let findings = report.findings();
    if !findings.is_empty() {
        out.push_str("\n| test | verdict | failure rate | provoked | cause | confidence | fix |\n|---|---|---|---|---|---|---|\n");
        findings.iter().for_each(|test| out.push_str(&table_row(test)));
    }
    for test in findings {
        let _ = write!(out, "\n## {}\n\n", markdown_text(&test.id));
        let context = test.diagnosis.iter().flat_map(|diagnosis| {
            let context = &diagnosis.context;
            [("uses", &context.uses), ("recent commits", &context.recent_commits), ("record", &context.record)]
        });
        let context = context.filter(|(_, items)| !items.is_empty()).map(|(key, items)| (key, items.join("; ")));
        let (steps, rows): (Vec<_>, Vec<_>) =
            terminal::rows(test).into_iter().partition(|(key, _)| *key == terminal::STEPS);
        for (key, value) in rows.into_iter().filter(|(key, _)| *key != "replay").chain(context) {
            let _ = writeln!(out, "- **{key}**: {}", markdown_text(&value));
        }
        let steps = steps.into_iter().map(|(_, line)| line).reduce(|all, line| format!("{all}\n{line}"));
        out.extend(steps.map(|steps| format!("\n{}", markdown_block("text", &steps))));
        out.extend(test.replay.iter().map(|replay| format!("\n{}", markdown_block("sh", replay))));
        out.extend(
            test.failure
                .iter()
                .map(|failure| format!("\n{}", markdown_block("text", &text::clip(&failure.output, 4000)))),
        );
    }
    out.push_str("\n## Conditions\n\n| condition | trials | note |\n|---|---|---|\n");
    for used in &report.conditions {
        let _ = writeln!(
            out,
            "| {} | {} | {} |",
            used.name,
            used.trials,
            markdown_text(used.note.as_deref().unwrap_or(""))
        );
    }
    let machine = &report.machine;
    let facts = [format!("{} {}, {}", machine.os, machine.arch, text::count(machine.cpus, "CPU"))];
    let facts =
        facts.iter().chain(&machine.toolchains).chain(&machine.limits).chain(&report.selection).chain(&report.commit);
    let _ = write!(out, "\n## Set-up\n\n{}\n", markdown_text(&facts.cloned().collect::<Vec<_>>().join("; ")));
    out
}

fn table_row(test: &TestReport) -> String {
    let rate = test
        .rate
        .map(|rate| format!(" ({} to {})", text::percent(rate.low), text::percent(rate.high)))
        .unwrap_or_default();
    let (cause, confidence) = match &test.diagnosis {
        Some(diagnosis) => (diagnosis.cause.name(), format!("{:.2}", diagnosis.confidence)),
        None => ("", String::new()),
    };
    let fix = test.fix.as_ref().map_or("not tried", |fix| if fix.held { "held" } else { "none held" });
    format!(
        "| {} | {} | {}{rate} | {} | {cause} | {confidence} | {fix} |\n",
        markdown_text(&test.name),
        test.verdict.name(),
        test.plain,
        test.provoked
    )
}
