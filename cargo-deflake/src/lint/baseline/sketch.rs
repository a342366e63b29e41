//! A MinHash of a test's text, which tells a renamed test from a new one. It is stored, so it never changes.

use std::fmt;

use serde::Deserialize;

use crate::model::seed::hash;

const DIGITS: u64 = 16;
/// Two texts agree in about the share of digits that they share of their pairs of words.
const ALIKE: usize = 8;

#[derive(Clone, Copy, PartialEq, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Sketch(u64);

impl Sketch {
    /// The scope's own name is left out.
    pub fn of(text: &str, name: &str) -> Self {
        let text = text.replacen(name, "", 1);
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let words: Vec<u64> = words.take(1000).map(|word| hash::name(word.as_bytes())).collect();
        let pairs: Vec<u64> = words.windows(2).map(|pair| hash::mix(pair[0], pair[1])).collect();
        let digit = |nth| pairs.iter().map(|&pair| hash::mix(pair, nth)).min().unwrap_or(0) & 0xf;
        Self((0..DIGITS).fold(0, |sketch, nth| sketch << 4 | digit(nth)))
    }

    pub fn is_like(self, other: Self) -> bool {
        (0..DIGITS).filter(|nth| (self.0 ^ other.0) >> (4 * nth) & 0xf == 0).count() >= ALIKE
    }
}

impl fmt::Display for Sketch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl TryFrom<String> for Sketch {
    type Error = &'static str;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&digits, 16).map(Self).map_err(|_| "a sketch is 16 hexadecimal digits")
    }
}
