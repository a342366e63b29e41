//! What verification found.

use console::style;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Passed,
    Refused,
    /// The experiment could not be made, so the change is neither good nor bad.
    Unknown,
    /// It holds, but a person should look.
    Review,
    Note,
}

#[derive(Clone, Debug, Default)]
pub struct Ruling {
    pub checks: Vec<(Mark, String)>,
    /// What reads like a cover-up, and is one unless an experiment says otherwise.
    pub doubts: Vec<String>,
    /// The files that the change was refused for touching.
    pub guarded_files: Vec<String>,
    /// The recorded failure is gone, and the test still fails in another way.
    pub is_partial: bool,
    /// What a failing test or build printed.
    pub output: Option<String>,
}

impl Ruling {
    pub fn of(mark: Mark, what: impl Into<String>) -> Ruling {
        Ruling { checks: vec![(mark, what.into())], ..Ruling::default() }
    }

    pub fn add(&mut self, mark: Mark, what: impl Into<String>) {
        self.checks.push((mark, what.into()));
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.checks.iter().any(|(other, _)| *other == mark)
    }

    /// Whether nothing so far stands in the way.
    pub fn holds(&self) -> bool {
        !self.has(Mark::Refused) && !self.has(Mark::Unknown)
    }

    /// The first thing that stands in the way.
    pub fn reason(&self) -> String {
        let first = self.checks.iter().find(|(mark, _)| matches!(mark, Mark::Refused | Mark::Unknown));
        first.map(|(_, what)| text::one_line(what)).unwrap_or_default()
    }

    pub fn lines(&self) -> Vec<String> {
        self.checks.iter().map(|(mark, what)| format!("{}: {}", mark.name(), text::one_line(what))).collect()
    }

    pub fn rows(&self) -> String {
        self.checks.iter().map(|(mark, what)| format!("  {:<9} {}\n", mark.name(), text::one_line(what))).collect()
    }

    pub fn render(&self, test: &str) -> String {
        let label = match (self.has(Mark::Refused), self.has(Mark::Unknown)) {
            (true, _) => style("REFUSED").red(),
            (_, true) => style("CANNOT JUDGE").yellow(),
            _ => style("VERIFIED").green(),
        };
        let output = self.output.iter().map(|output| format!("\n{}\n", text::printable(output.trim())));
        format!("{}  {}\n{}{}", label.bold(), text::one_line(test), self.rows(), output.collect::<String>())
    }
}

impl Mark {
    fn name(self) -> &'static str {
        match self {
            Mark::Passed => "ok",
            Mark::Refused => "refused",
            Mark::Unknown => "unknown",
            Mark::Review => "review",
            Mark::Note => "note",
        }
    }
}
