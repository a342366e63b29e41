//! Small helpers for text that people read, and for text that came from a test.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use regex::Regex;

use crate::heartbeat;
use crate::locks::Locked;

/// Writes results to stdout. A reader that has gone away is not an error, and must not change the exit code.
pub fn print(text: &str) {
    heartbeat::note_output();
    let _ = writeln!(io::stdout().lock(), "{}", text.strip_suffix('\n').unwrap_or(text));
}

/// Writes progress to stderr.
pub fn say(text: &str) {
    heartbeat::note_output();
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// For work that may be long. It starts a thread, so it must come after any change of namespace.
pub fn break_silences() {
    heartbeat::start(|time| {
        // Cargo may have left its progress bar there.
        let screen = console::Term::stderr();
        let _ = screen.is_term().then(|| screen.clear_line());
        say(&format!("still working after {}", duration(time)));
    });
}

pub fn say_error(error: &anyhow::Error) {
    let label = console::style("error:").for_stderr().red().bold();
    say(&format!("{label} {}", crate::secrets::mask(&format!("{error:#}"))));
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 if time.as_millis() == 0 => format!("{} us", time.as_micros()),
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.1 { format!("{:.1}%", share * 100.0) } else { format!("{:.0}%", share * 100.0) }
}

/// The first few items, and how many more there are.
pub fn some_of<T: AsRef<str>>(items: &[T], shown: usize) -> String {
    let head = items.iter().take(shown).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > shown { format!("{head} and {} more", items.len() - shown) } else { head }
}

pub fn clip(text: &str, characters: usize) -> Cow<'_, str> {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Drops colour codes and control characters, which a terminal would obey and XML forbids.
pub fn printable(text: &str) -> String {
    let allowed = |c: &char| matches!(c, '\n' | '\t') || !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'));
    console::strip_ansi_codes(text).chars().filter(allowed).collect()
}

pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// A compiled pattern. Any text from a project must go through `regex::escape` first.
pub fn pattern(text: &str) -> Regex {
    static COMPILED: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.locked();
    // Only an escaped name of absurd length can be refused, and that should match nothing.
    let nothing = |error| {
        debug_assert!(matches!(error, regex::Error::CompiledTooBig(_)), "{error}");
        Regex::new(r"\b\B")
    };
    let compile = || Regex::new(text).or_else(nothing).expect("a valid pattern");
    compiled.entry(text.to_owned()).or_insert_with(compile).clone()
}

/// Joins words into a command for a POSIX shell. On Windows, most words are quoted so that cmd and PowerShell take them too.
pub fn shell_command<T: AsRef<str>>(words: &[T]) -> String {
    let quote = |word: &str| {
        let bare = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
        if !word.is_empty() && word.chars().all(bare) {
            word.to_owned()
        } else if cfg!(windows)
            && !(word.contains(['"', '$', '`', '%', '!', '\n']) || word.contains(r"\\") || word.ends_with('\\'))
        {
            format!("\"{word}\"")
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Text for a Markdown paragraph or table cell, with all markup disarmed.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for c in one_line(text).chars() {
        match c {
            // A backslash does not stop a forge from notifying a mention.
            '@' => escaped.push_str("@\u{200b}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A fenced Markdown block that its content cannot close.
pub fn markdown_block(language: &str, text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_shell_reads_back_the_words(words in proptest::collection::vec("[^\0]{0,12}", 1..5)) {
            assert_eq!(shlex::split(&shell_command(&words)), Some(words));
        }
    }

    #[test]
    fn a_block_outlasts_the_fences_inside_it() {
        assert_eq!(markdown_block("", "a\n````\nb"), "`````\na\n````\nb\n`````\n");
    }

    #[test]
    fn escape_sequences_do_not_reach_the_terminal() {
        assert_eq!(one_line("\u{1b}[31mred\u{1b}[0m\u{7}\nnext"), "red next");
    }
}
