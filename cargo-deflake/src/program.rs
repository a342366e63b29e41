//! How the user spells this command, so that the commands which it prints run as they are.

use std::sync::LazyLock;

/// The `deflake` launchers set it. So may a user.
pub const VARIABLE: &str = "DEFLAKE_COMMAND";
pub const THROUGH_CARGO: &str = "cargo deflake";

/// Such as `cargo deflake`, `deflake` or `npx deflake`.
pub fn command() -> &'static str {
    static COMMAND: LazyLock<Option<String>> = LazyLock::new(|| {
        std::env::var(VARIABLE).ok().filter(|it| !it.trim().is_empty() && !it.contains(char::is_control))
    });
    COMMAND.as_deref().unwrap_or(THROUGH_CARGO)
}

/// The spelling, unless it is a path, which holds on this machine alone.
pub fn portable() -> Option<&'static str> {
    Some(command()).filter(|it| !it.contains(['/', '\\', '\'', '"', '$']))
}

/// A text of our own, with the user's spelling in place of `cargo deflake`.
pub fn respelled(text: &str) -> String {
    text.replace(THROUGH_CARGO, command())
}

/// The arguments of a replay command in any spelling, from `replay` on.
pub fn replay_arguments(command: &str) -> Option<Vec<String>> {
    /// `uvx --from deflake-cli deflake` is the longest.
    const MOST_WORDS: usize = 4;
    let mut words = shlex::split(command)?;
    let is_start = |pair: &[String]| pair[0].trim_end_matches(".exe").ends_with("deflake") && pair[1] == "replay";
    Some(words.split_off(words.windows(2).take(MOST_WORDS).position(is_start)? + 1))
}

#[cfg(test)]
mod tests {
    use super::replay_arguments;

    #[test]
    fn a_replay_is_read_in_every_spelling() {
        for start in
            ["cargo deflake", "cargo-deflake", "deflake", "npx deflake", "'my env/bin/deflake'", "uvx --from x deflake"]
        {
            assert_eq!(replay_arguments(&format!("{start} replay 'a b'")).unwrap(), ["replay", "a b"]);
        }
        assert_eq!(["rm -r x", "cargo deflake fix", "deflake 'replay"].map(replay_arguments), [None, None, None]);
    }
}
