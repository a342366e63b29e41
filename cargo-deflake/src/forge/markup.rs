//! Puts text that came from a test into an issue, so that it stays text and holds no secret.

use deflake_syntax::char_start;

use crate::{secrets, text};

/// Both forges allow about 255 characters, and Gitea counts bytes.
const LONGEST_TITLE: usize = 240;
/// GitHub refuses a body of more than 65,536 characters.
pub const LONGEST_BODY: usize = 60_000;
const LONGEST_LINE: usize = 1000;

/// A title or a commit's subject, in which `@name` and `fixes #1` do nothing.
pub fn title(words: &str) -> String {
    let mut title = defuse(&text::one_line(&secrets::mask(words)));
    if title.len() > LONGEST_TITLE {
        title.truncate(char_start(&title, LONGEST_TITLE - 3));
        title.push_str("...");
    }
    title.trim().to_owned()
}

/// A code span that its content cannot close.
pub fn code(words: &str) -> String {
    let words = line(words);
    let fence = "`".repeat(words.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let padding = if fence.len() > 1 || words.is_empty() { " " } else { "" };
    format!("{fence}{padding}{words}{padding}{fence}")
}

/// A sentence with all markup disarmed but its own code spans.
pub fn prose(words: &str) -> String {
    let words = line(words);
    let plain = |part: &str| text::markdown_text(part).replace('#', "#\u{200b}").replace("://", ":\u{200b}//");
    let parts: Vec<_> = words.split('`').collect();
    if parts.len() % 2 == 0 || words.contains("``") {
        return plain(&words);
    }
    parts.iter().enumerate().map(|(at, part)| if at % 2 == 1 { code(part) } else { plain(part) }).collect()
}

/// A fenced block of at most about `bytes`. Too long a text keeps its start and its end.
pub fn block(language: &str, words: &str, bytes: usize) -> String {
    // Masked before the cut, which could split a secret, and again once colour codes are out of its way.
    let mut words = secrets::mask(&text::printable(&secrets::mask(words)));
    // The fence is longer than any run of backticks, so those are bounded too.
    while words.contains(&"`".repeat(64)) {
        words = words.replace(&"`".repeat(64), "`");
    }
    if words.len() > bytes {
        let (head, tail) = (char_start(&words, bytes / 3), char_start(&words, words.len() - bytes * 2 / 3));
        words = format!("{}\n[... {} bytes left out ...]\n{}", &words[..head], tail - head, &words[tail..]);
    }
    text::markdown_block(language, &words)
}

/// Joins whole sections, leaving out any that would make the body too long.
pub fn body(sections: impl IntoIterator<Item = String>) -> String {
    let mut body = String::new();
    for section in sections.into_iter().filter(|section| !section.is_empty()) {
        let fits = body.len() + section.len() < LONGEST_BODY;
        body += if fits { section.trim_end() } else { "(A part that is too long for the forge is left out.)" };
        body += "\n\n";
    }
    body.trim_end().to_owned()
}

/// A list of the first `shown` items, which are Markdown already.
pub fn list(items: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let more = items.len().checked_sub(shown).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    items.take(shown).chain(more).map(|item| format!("- {item}\n")).collect()
}

fn line(words: &str) -> String {
    text::clip(&secrets::mask(&text::one_line(&secrets::mask(words))), LONGEST_LINE).into_owned()
}

fn defuse(words: &str) -> String {
    words.replace('@', "@\u{200b}").replace('#', "#\u{200b}").replace("://", ":\u{200b}//")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_code_span() {
        assert_eq!(code("a`` @all\n<b>"), "``` a`` @all <b> ```");
        assert_eq!(prose("use `a_b` not *c* @me"), "use `a_b` not \\*c\\* @\u{200b}me");
        assert_eq!(prose("odd ` <b>"), "odd \\` \\<b\\>");
    }

    #[test]
    fn a_title_mentions_nobody_and_fits() {
        assert_eq!(title("fixes #1 @me"), "fixes #\u{200b}1 @\u{200b}me");
        assert!(title(&"é".repeat(500)).len() <= LONGEST_TITLE);
    }

    #[test]
    fn a_long_block_keeps_both_ends_and_no_half_of_a_secret() {
        secrets::learn("MARKUP_TEST_TOKEN", "0123456789abcdef");
        let shown = block("", &format!("start 0123456789abcdef{}end", "é".repeat(1000)), 36);
        assert!(shown.contains("start ***") && shown.contains("end\n") && !shown.contains("0123"), "{shown}");
    }
}
