//! Findings with their code, drawn by miette.

use deflake_lints::{Level, Position};
use deflake_syntax::char_start;
use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError, MietteSpanContents, Report,
    Severity, SourceCode, SourceSpan, SpanContents,
};

use super::{File, Flagged, lines_of};
use crate::lint::test_command;
use crate::text::one_line;

/// Bytes of a line shown on each side of a finding, and of the finding itself.
const MARGIN: usize = 200;
const MAX_LINES: usize = 4;

/// The lines of one finding. miette would otherwise scan the whole file for each.
struct Excerpt {
    name: String,
    text: String,
    start: Position,
}

impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (whole, lines) = ((0, self.text.len()).into(), self.text.lines().count());
        let Position { line, column } = self.start;
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            self.text.as_bytes(),
            whole,
            line - 1,
            column - 1,
            lines,
        )))
    }
}

pub fn render(file: &File, Flagged { finding, level }: &Flagged) -> String {
    let text = &file.text;
    let mut span = finding.span.clone();
    if text[span.clone()].lines().nth(MAX_LINES).is_some() {
        span.end = lines_of(text, &(span.start..span.start)).end;
    }
    span.end = char_start(text, span.end.min(span.start + 2 * MARGIN));
    let lines = lines_of(text, &span);
    let before = safe(&text[char_start(text, lines.start.max(span.start.saturating_sub(MARGIN)))..span.start]);
    let after = safe(&text[span.end..char_start(text, lines.end.min(span.end + MARGIN))]);
    let code = safe(&text[span]);
    let diagnostic = MietteDiagnostic::new(format!("{level}[{}]: {}", finding.rule, one_line(&finding.message)))
        .with_severity(if *level == Level::Error { Severity::Error } else { Severity::Warning })
        .with_label(LabeledSpan::new_primary_with_span(None, (before.len(), code.len())))
        .with_help(format!("{}\nTo fix it, {}.", finding.rule.why(), finding.help));
    let excerpt = Excerpt { name: one_line(&file.name), text: before + &code + &after, start: finding.start };
    let theme = if console::colors_enabled() { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
    let width = console::Term::stdout().size_checked().map_or(120, |(_, columns)| usize::from(columns).clamp(40, 120));
    let mut shown = String::new();
    let report = Report::new(diagnostic).with_source_code(excerpt);
    // Writing to a string cannot fail, and the excerpt always holds the span.
    let _ = GraphicalReportHandler::new_themed(theme).with_width(width).render_report(&mut shown, report.as_ref());
    // miette would wrap it, and then it could not be pasted.
    shown.extend(test_command(finding).map(|command| format!("  test: {}\n", one_line(&command))));
    shown.trim_start_matches('\n').to_owned()
}

/// Source text that a terminal will show rather than obey.
fn safe(code: &str) -> String {
    code.replace('\r', "").replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
