//! Text without an allocator.

/// Holds one byte less than `CAPACITY`, and cuts the rest. All zeroes is an empty text.
pub struct Text<const CAPACITY: usize = 768> {
    bytes: [u8; CAPACITY],
    length: usize,
    is_incomplete: bool,
}

impl Text {
    pub fn of(parts: &[&[u8]]) -> Text {
        Text::sized(parts)
    }
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    pub fn sized(parts: &[&[u8]]) -> Self {
        let mut text = Text { bytes: [0; CAPACITY], length: 0, is_incomplete: false };
        parts.iter().for_each(|part| text.push(part));
        text
    }

    pub fn push(&mut self, part: &[u8]) {
        let taken = part.len().min(self.room());
        self.bytes[self.length..self.length + taken].copy_from_slice(&part[..taken]);
        self.grow(taken, taken < part.len());
    }

    /// Adds what `write` puts in a buffer; it returns the length, or less than 1 on failure.
    pub fn push_from(&mut self, write: impl FnOnce(*mut u8, usize) -> isize) {
        let room = self.room();
        let taken = write(self.bytes[self.length..].as_mut_ptr(), room).clamp(0, room as isize) as usize;
        self.grow(taken, taken == 0 || taken == room);
    }

    pub fn push_number(&mut self, number: u64, base: u64) {
        if number >= base {
            self.push_number(number / base, base);
        }
        self.push(&[b"0123456789abcdef"[(number % base) as usize]]);
    }

    fn room(&self) -> usize {
        CAPACITY - 1 - self.length
    }

    fn grow(&mut self, by: usize, is_incomplete: bool) {
        self.length += by;
        self.bytes[self.length] = 0;
        self.is_incomplete |= is_incomplete;
    }

    /// It may be cut, which can only make two subjects look alike.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Nothing, if any part is missing.
    pub fn whole(&self) -> Option<&[u8]> {
        (!self.is_incomplete).then(|| self.bytes())
    }

    pub fn as_c(&self) -> *const core::ffi::c_char {
        self.bytes.as_ptr().cast()
    }
}

pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).position(|window| window[0] == needle[0] && window == needle)
}
