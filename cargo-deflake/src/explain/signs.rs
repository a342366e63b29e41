//! What the words of a logged failure, and of the line that it names, point to. They only decide what is tried first.

use std::path::Path;

use crate::model::{Kind, Logged, Test};
use crate::report::Cause;

const SIGNS: [(Cause, &[Kind], &[&str]); 8] = [
    (Cause::Port, &[Kind::Pair, Kind::Leftover], &["address already in use", "eaddrinuse"]),
    (Cause::Contention, &[Kind::Pair], &["text file busy", "etxtbsy", "bad file descriptor", "try_lock"]),
    (
        Cause::Race,
        &[Kind::Stall, Kind::RaceDetector],
        &["broken pipe", "epipe", "data race", "deadlock", "has been running"],
    ),
    (
        Cause::Network,
        &[Kind::Stall, Kind::LateReply],
        &["connection refused", "connection reset", "dns error", "name resolution", "network is unreachable"],
    ),
    (Cause::Timing, &[Kind::Stall, Kind::LateReply], &["timed out", "timeout", "elapsed", "deadline"]),
    (Cause::Leftover, &[Kind::Leftover, Kind::Repeat], &["already exists", "duplicate key", "file exists"]),
    (Cause::Clock, &[Kind::FileTimes, Kind::Clock, Kind::Zone], &["mtime", "modified", "datetime", "today"]),
    (Cause::Randomness, &[Kind::Entropy, Kind::HashSeed], &["random", "minimal failing input", "falsifying example"]),
];

fn shown(logged: &Logged, test: &Test, root: &Path) -> impl Iterator<Item = (Cause, &'static [Kind])> {
    // The log's path is untrusted and another machine's, so only the test's own file is read.
    let source_line = || {
        let (file, (path, line)) = (test.file.as_ref()?, logged.0.location.as_ref()?.rsplit_once(':')?);
        let source = std::fs::read_to_string(root.join(file)).ok().filter(|_| path.ends_with(file))?;
        Some(source.lines().nth(line.parse::<usize>().ok()?.checked_sub(1)?)?.to_owned())
    };
    let words = format!("{}\n{}", logged.0.output, source_line().unwrap_or_default()).to_lowercase();
    let found = SIGNS.into_iter().filter(move |(.., signs)| signs.iter().any(|sign| words.contains(sign)));
    found.map(|(cause, kinds, _)| (cause, kinds))
}

pub fn conditions(logged: &Logged, test: &Test, root: &Path) -> Vec<Kind> {
    shown(logged, test, root).flat_map(|(_, kinds)| kinds).copied().collect()
}

pub fn cause(logged: &Logged, test: &Test, root: &Path) -> Cause {
    shown(logged, test, root).next().map_or(Cause::Unknown, |(cause, _)| cause)
}
