//! Whether a test's failures grow more or less frequent.

use serde::Serialize;

use crate::stats::Tally;

const TREND_POINTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Rising,
    Steady,
    Falling,
}

pub fn sum(tallies: impl Iterator<Item = Tally>) -> Tally {
    tallies.fold(Tally::default(), |sum, tally| sum + tally)
}

/// Tallies of runs, oldest first, in up to eight equal parts. Empty if there are too few.
pub fn parts(tallies: impl Iterator<Item = Tally>) -> Vec<Tally> {
    let tallies: Vec<_> = tallies.filter(|tally| tally.runs > 0).collect();
    let parts = if tallies.len() < TREND_POINTS / 2 { 0 } else { tallies.len().min(TREND_POINTS) };
    let edge = |part: usize| part * tallies.len() / parts;
    (0..parts).map(|part| sum(tallies[edge(part)..edge(part + 1)].iter().copied())).collect()
}

/// Steady unless the two halves' 95% intervals are apart.
pub fn direction(trend: &[Tally]) -> Direction {
    let (earlier, later) = trend.split_at(trend.len() / 2);
    match [earlier, later].map(|half| sum(half.iter().copied()).interval()) {
        _ if earlier.is_empty() => Direction::Steady,
        [(_, high), (low, _)] if low > high => Direction::Rising,
        [(low, _), (_, high)] if low > high => Direction::Falling,
        _ => Direction::Steady,
    }
}
