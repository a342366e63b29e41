//! Holds a bounded part of output that has no bound.

/// This much of the start and of the end is kept.
const KEPT: usize = 16 << 10;
/// A line is kept whole up to twice this. It is above `KEPT`, since a line of events holds escaped output.
const LINE_KEPT: usize = 256 << 10;

/// The start and the end of a stream.
pub struct Excerpt {
    head: Vec<u8>,
    tail: Vec<u8>,
    dropped: usize,
    kept: usize,
}

impl Default for Excerpt {
    fn default() -> Excerpt {
        Excerpt { head: Vec::new(), tail: Vec::new(), dropped: 0, kept: KEPT }
    }
}

impl Excerpt {
    pub fn of(text: &str) -> String {
        let mut excerpt = Excerpt::default();
        excerpt.push(text.as_bytes());
        excerpt.text()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(self.kept - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        if self.tail.len() > 2 * self.kept {
            self.dropped += self.tail.drain(..self.tail.len() - self.kept).len();
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }

    fn bytes(&self) -> Vec<u8> {
        let gap = if self.dropped > 0 { format!(" [{} bytes left out] ", self.dropped) } else { String::new() };
        [&self.head, gap.as_bytes(), &self.tail].concat()
    }
}

/// Splits a stream into lines. An endless line loses its middle.
#[derive(Default)]
pub struct Lines {
    unfinished: Option<Excerpt>,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut on_line: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            match (piece.strip_suffix(b"\n"), self.unfinished.take()) {
                // The strict check is several times as quick as the lossy one.
                (Some(line), None) => {
                    on_line(&str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into))
                }
                (Some(end), Some(mut line)) => {
                    line.push(end);
                    on_line(&line.text());
                }
                (None, start) => {
                    self.unfinished
                        .insert(start.unwrap_or(Excerpt { kept: LINE_KEPT, ..Excerpt::default() }))
                        .push(piece);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_its_start_and_its_end() {
        let mut excerpt = Excerpt::default();
        excerpt.push(b"start");
        (0..1000).for_each(|_| excerpt.push(&[b'x'; 1000]));
        excerpt.push(b"end");
        let text = excerpt.text();
        assert!(text.starts_with("start") && text.ends_with("end") && text.contains("bytes left out"));
        assert!(text.len() < 4 * KEPT);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn lines_do_not_depend_on_how_the_stream_is_cut(text in "([a-cé]{0,5}\n){0,8}", size in 1..9_usize) {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| lines.feed(chunk, |line| seen.push(line.to_owned())));
            assert_eq!(seen, text.lines().collect::<Vec<_>>());
        }
    }
}
