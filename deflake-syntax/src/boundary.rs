/// The start of the character at this offset, or the text's end. `str::floor_char_boundary` needs Rust 1.91.
pub fn char_start(text: &str, offset: usize) -> usize {
    (0..=offset.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0)
}
