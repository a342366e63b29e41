//! Blanks comments and the insides of strings, so that a pattern or a bracket in them is never taken for code.

use crate::model::Language::{self, Go, JavaScript, Python, Rust};

/// Stands for each byte inside a string's quotes.
const FILLER: u8 = b'~';

/// The result is ASCII, and each byte has the same offset as in `text`.
pub fn mask(text: &str, language: Language) -> String {
    let bytes = text.as_bytes();
    let mut code: Vec<u8> = bytes.iter().map(|&byte| if byte.is_ascii() { byte } else { b'_' }).collect();
    let mut at = if text.starts_with('\u{feff}') { 3 } else { 0 };
    code[..at].fill(b' ');
    while at < bytes.len() {
        if let Some(length) = comment(&bytes[at..], language) {
            code[at..at + length]
                .iter_mut()
                .filter(|byte| !matches!(byte, b'\n' | b'\r'))
                .for_each(|byte| *byte = b' ');
            at += length;
        } else if let Some((quote, length)) = string(&bytes[at..], &code[..at], language) {
            code[at + quote..(at + length - quote).max(at + quote)].fill(FILLER);
            at += length;
        } else {
            at += 1;
        }
    }
    String::from_utf8_lossy(&code).into_owned()
}

fn comment(rest: &[u8], language: Language) -> Option<usize> {
    if rest.starts_with(if language == Python { b"#" } else { b"//" }) {
        return Some(rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len()));
    }
    if language == Python || !rest.starts_with(b"/*") {
        return None;
    }
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < rest.len() {
        match &rest[at..] {
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            [b'/', b'*', ..] if language == Rust => (depth, at) = (depth + 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

/// The length of the opening quote, and of the whole literal.
fn string(rest: &[u8], before: &[u8], language: Language) -> Option<(usize, usize)> {
    let until = |closer: &[u8], opener: usize, has_escapes: bool, spans_lines: bool| {
        let mut at = opener;
        while at < rest.len() && (spans_lines || rest[at] != b'\n') {
            if rest[at..].starts_with(closer) {
                return Some((opener, at + closer.len()));
            }
            at += if has_escapes && rest[at] == b'\\' { 2 } else { 1 };
        }
        None
    };
    match (language, rest) {
        (Python, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => until(&rest[..3], 3, true, true),
        (Rust, [b'"', ..]) => {
            let hashes = before.iter().rev().take_while(|&&byte| byte == b'#').count();
            let is_raw = before[..before.len() - hashes].ends_with(b"r");
            let closer = [&b"\""[..], &b"#".repeat(if is_raw { hashes } else { 0 })].concat();
            until(&closer, 1, !is_raw, true).map(|(quote, length)| (quote, length + 1 - closer.len()))
        }
        (Rust, [b'\'', first, ..]) => {
            let width = (first.leading_ones() as usize).max(1);
            let is_lifetime = *first != b'\\' && rest.get(1 + width) != Some(&b'\'');
            if is_lifetime { None } else { until(b"'", 1, true, false) }
        }
        (Go | JavaScript, [b'`', ..]) => until(b"`", 1, language == JavaScript, true),
        (JavaScript, [b'/', ..]) if before.trim_ascii_end().last().is_some_and(|last| b"(,=:[!&|?".contains(last)) => {
            until(b"/", 1, true, false)
        }
        (_, [b'"' | b'\'', ..]) => until(&rest[..1], 1, true, false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_comments_hide_their_brackets() {
        assert_eq!(mask("f::<'a>('{', r#\"\"}\"#) // }", Rust), "f::<'a>('~', r#\"~~\"#)     ");
        assert_eq!(mask("x = '''é\n(''' # )", Python), "x = '''~~~~'''    ");
        assert_eq!(mask("m(/[(']/, `{`, a / b)", JavaScript), "m(/~~~~/, `~`, a / b)");
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn offsets_never_move(text in "[\"'`/*#r\\\\é\n ]{0,24}") {
            for language in [Rust, Python, Go, JavaScript] {
                assert_eq!(mask(&text, language).len(), text.len());
            }
        }
    }
}
