//! The protocol's positions, which count UTF-16 units, and its `file:` URIs.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};

pub struct Positions<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Positions<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, line_starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect() }
    }

    /// From 0.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    pub fn range(&self, span: &Range<usize>) -> Value {
        let position = |offset| {
            let line = self.line_of(offset);
            json!({ "line": line, "character": self.text[self.line_starts[line]..offset].encode_utf16().count() })
        };
        json!({ "start": position(span.start), "end": position(span.end) })
    }

    /// A position past the end of a line or of the text means that end.
    pub fn span(&self, range: &Value) -> Option<Range<usize>> {
        let offset = |position: &Value| {
            let Some(&start) = self.line_starts.get(position["line"].as_u64()? as usize) else {
                return Some(self.text.len());
            };
            let mut units = position["character"].as_u64()?;
            let before = self.text[start..]
                .lines()
                .next()
                .unwrap_or("")
                .chars()
                .take_while(|c| units.checked_sub(c.len_utf16() as u64).map(|left| units = left).is_some());
            Some(start + before.map(char::len_utf8).sum::<usize>())
        };
        let start = offset(&range["start"])?;
        Some(start..offset(&range["end"])?.max(start))
    }
}

pub fn path_of(uri: &str) -> Option<PathBuf> {
    let encoded = uri.strip_prefix("file://").or_else(|| uri.strip_prefix("file:"))?;
    let mut parts = encoded.strip_prefix("localhost").unwrap_or(encoded).split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(part.get(..2)?, 16).ok()?);
        bytes.extend(&part.as_bytes()[2..]);
    }
    let path = String::from_utf8(bytes).ok()?;
    // `/C:/src` on Windows.
    let has_drive = cfg!(windows) && path.as_bytes().get(2) == Some(&b':');
    Some(PathBuf::from(&path[usize::from(has_drive)..])).filter(|path| path.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_range_is_a_part_of_the_text(text in "[a📦é\r\n]{0,12}", numbers in proptest::array::uniform4(-1..8)) {
            let position = |at: usize| json!({ "line": numbers[at], "character": numbers[at + 1] });
            let span = Positions::new(&text).span(&json!({ "start": position(0), "end": position(2) }));
            assert!(span.is_none_or(|span| text.get(span).is_some()));
        }

        #[test]
        fn any_uri_is_an_absolute_path_or_none(uri in "file:(//|localhost|/|%|%2F|%C3|.){0,8}") {
            assert!(path_of(&uri).is_none_or(|path| path.is_absolute()));
        }
    }
}
