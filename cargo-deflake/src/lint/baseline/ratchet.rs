//! Pairs findings with the entries that excuse them. An entry excuses one finding at most.

use std::collections::BTreeMap;
use std::path::Path;

use deflake_lints::Scope;

use super::entry::Entry;

/// A file as it is now. One that is gone has no text.
#[derive(Default)]
pub struct Present {
    pub text: String,
    pub found: Vec<Entry>,
}

/// An entry whose finding is no longer where it was.
struct Spare<'a> {
    file: &'a str,
    entry: &'a Entry,
    is_file_gone: bool,
    /// The text of its scope, if the file still has that.
    scope_text: Option<String>,
}

/// For each finding of each linted file, whether it is excused. `look` gives a file that was not linted.
pub fn excused(
    recorded: &BTreeMap<String, Vec<Entry>>,
    linted: &[(String, Present)],
    look: impl Fn(&str) -> Present,
) -> Vec<Vec<bool>> {
    let entries_of = |file: &str| recorded.get(file).map_or(&[][..], Vec::as_slice);
    let mut excused: Vec<Vec<bool>> =
        linted.iter().map(|(file, now)| in_place(entries_of(file), &now.found).0).collect();
    let mut strays = Vec::new();
    for (at, (file, now)) in linted.iter().enumerate() {
        let left = now.found.iter().enumerate().filter(|&(nth, _)| !excused[at][nth]);
        strays.extend(left.map(|(nth, found)| (at, nth, file.as_str(), found)));
    }
    // Another file is linted only if a finding could have come from it.
    let may_be_origin = |file: &str, entry: &Entry| {
        strays.iter().any(|&(_, _, to, found)| entry.covers(found) && (to == file || is_same_scope(entry, found)))
    };
    let mut spares = Vec::new();
    for (file, entries) in recorded.iter().filter(|(file, entries)| entries.iter().any(|it| may_be_origin(file, it))) {
        match linted.iter().find(|(name, _)| name == file) {
            Some((_, now)) => spares.extend(spares_of(file, entries, now)),
            None => spares.extend(spares_of(file, entries, &look(file))),
        }
    }
    // A test that kept its name has the first claim, and then the worst finding.
    strays.sort_by(|a, b| b.3.by_strength(a.3));
    spares.sort_by(|a, b| a.entry.by_strength(b.entry));
    for needs_name in [true, false] {
        for &(at, nth, file, found) in &strays {
            let fits = |spare: &Spare| (!needs_name || spare.entry.scope == found.scope) && spare.became(file, found);
            if !excused[at][nth]
                && let Some(taken) = spares.iter().position(fits)
            {
                spares.remove(taken);
                excused[at][nth] = true;
            }
        }
    }
    excused
}

/// Pairs within one file: which findings are excused, and which entries are left.
fn in_place<'a>(entries: &'a [Entry], found: &[Entry]) -> (Vec<bool>, Vec<&'a Entry>) {
    // What has not changed is paired first, which pins the blame for a copy on the copy.
    let passes: [fn(&Entry, &Entry) -> bool; 3] = [
        |entry, found| entry.scope == found.scope && entry.has_code_of(found) && entry.strength() == found.strength(),
        |entry, found| entry.scope == found.scope,
        |entry, _| entry.is_format_1(),
    ];
    let (mut excused, mut left) = (vec![false; found.len()], Vec::from_iter(entries));
    // The worst finding takes the mildest entry that covers it.
    left.sort_by(|a, b| a.by_strength(b));
    let mut order = Vec::from_iter(0..found.len());
    order.sort_by(|&a, &b| found[b].by_strength(&found[a]));
    for fits in passes {
        for &nth in &order {
            let is_it = |entry: &&Entry| fits(entry, &found[nth]) && entry.covers(&found[nth]);
            if !excused[nth]
                && let Some(taken) = left.iter().position(is_it)
            {
                left.remove(taken);
                excused[nth] = true;
            }
        }
    }
    (excused, left)
}

fn spares_of<'a>(file: &'a str, entries: &'a [Entry], now: &Present) -> Vec<Spare<'a>> {
    let left = in_place(entries, &now.found).1;
    let scopes = if left.is_empty() { Vec::new() } else { deflake_lints::scopes(Path::new(file), &now.text) };
    let spare = |entry: &'a Entry| {
        let scope = scopes.iter().find(|scope| scope.name == entry.scope);
        let scope_text = scope.and_then(|Scope { span, .. }| now.text.get(span.clone())).map(str::to_owned);
        Spare { file, entry, is_file_gone: now.text.is_empty(), scope_text }
    };
    left.into_iter().map(spare).collect()
}

/// By its name, or else by its text.
fn is_same_scope(entry: &Entry, found: &Entry) -> bool {
    let is_alike = entry.sketch.zip(found.sketch).is_some_and(|(old, new)| old.is_like(new));
    entry.scope == found.scope || (is_alike && !entry.scope.is_empty() && !found.scope.is_empty())
}

impl Spare<'_> {
    /// Whether a finding is this entry's, after a move or a rename. If the test is still there, it was mended.
    fn became(&self, file: &str, found: &Entry) -> bool {
        self.entry.covers(found)
            && match &self.scope_text {
                // The test now calls a helper that holds the line.
                Some(text) => self.file == file && found.scope != self.entry.scope && calls(text, &found.scope),
                None if self.entry.scope.is_empty() => self.is_file_gone && found.scope.is_empty(),
                None => is_same_scope(self.entry, found),
            }
    }
}

fn calls(text: &str, helper: &str) -> bool {
    let starts_word = |(at, _): (usize, &str)| !text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    !helper.is_empty() && text.match_indices(&format!("{helper}(")).any(starts_word)
}

#[cfg(test)]
mod tests;
