//! Values derived from a seed. Each is a fixed hash of the seed, a purpose and a subject.

use std::hash::{BuildHasher, RandomState};

#[path = "../../probe/hash.rs"]
pub mod hash;

/// Seeds stay short enough to paste, and exact in JSON readers that only have doubles.
const SEED_MASK: u64 = (1 << 40) - 1;
const START_SHIFT: u32 = 24;

pub fn fresh() -> u64 {
    RandomState::new().hash_one(std::process::id()) % 1_000_000_000
}

pub fn derive(seed: u64, purpose: &str, subject: u64) -> u64 {
    hash::mix(hash::mix(seed, of_name(purpose)), subject) & SEED_MASK
}

/// The part of a trial's seed that decides what is fixed when its process starts, such as Python's hash seed.
pub fn of_start(seed: u64) -> u64 {
    (seed & SEED_MASK) >> START_SHIFT
}

/// `seed`, made to start as `other` does. Trials that start alike can be forked from one process.
pub fn starting_as(seed: u64, other: u64) -> u64 {
    of_start(other) << START_SHIFT | seed & ((1 << START_SHIFT) - 1)
}

pub fn of_name(name: &str) -> u64 {
    hash::name(name.as_bytes())
}

/// Sorts `items` into the order that `seed` stands for. Adding or dropping an item leaves the others' order alone.
/// Seeds that differ only in their lowest bit give opposite orders.
pub fn shuffle<T>(items: &mut [T], seed: u64, key: impl Fn(&T) -> u64) {
    let flip = if seed & 1 == 1 { u64::MAX } else { 0 };
    items.sort_by_cached_key(|item| hash::mix(seed >> 1, key(item)) ^ flip);
}

/// Under one seed in `Edge::ODDS`, a given draw of every test falls in the lowest such share of its range, and under
/// another in the highest. That is as often as chance would put it there, but such a seed can be chosen.
#[derive(Debug, serde::Serialize)]
pub struct Edge {
    draw: u64,
    high: bool,
    odds: u64,
}

impl Edge {
    /// Both edges of the first four draws.
    pub const COUNT: u64 = 8;
    const ODDS: u64 = 1024;
    /// Clear of the small seeds that people type.
    const FIRST: u64 = 1016;

    pub fn of(seed: u64) -> Option<Edge> {
        let nth = (seed % Edge::ODDS).checked_sub(Edge::FIRST)?;
        Some(Edge { draw: nth / 2, high: nth % 2 == 1, odds: Edge::ODDS })
    }

    pub fn seed_near(seed: u64, nth: u64) -> u64 {
        seed - seed % Edge::ODDS + Edge::FIRST + nth
    }
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
pub fn property_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases: 128, rng_seed, failure_persistence: None, ..Default::default() }
}

/// One of the samples with a few spans replaced, each by noise or by another of its own spans.
#[cfg(test)]
pub fn damaged(samples: &'static [&'static str]) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::prelude::*;
    let edit = (any::<[usize; 2]>(), 0..8_usize, proptest::option::of(r#"[ -~\n\r\té€\\"]{0,3}"#));
    (proptest::sample::select(samples), proptest::collection::vec(edit, 1..5)).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for ([at, from], length, noise) in edits {
            let [at, from] = [at, from].map(|at| at % (text.len() + 1)).map(|at| at..(at + length).min(text.len()));
            let new = noise.map_or_else(|| text[from].to_vec(), |noise| noise.chars().collect());
            text.splice(at, new);
        }
        text.into_iter().collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(property_config())]
        #[test]
        fn dropping_a_test_keeps_the_order_of_the_rest(seed: u64, dropped in 0..30_u64) {
            let mut all: Vec<u64> = (0..30).collect();
            let mut fewer: Vec<u64> = (0..30).filter(|&n| n != dropped).collect();
            shuffle(&mut all, seed, |&n| n);
            shuffle(&mut fewer, seed, |&n| n);
            all.retain(|&n| n != dropped);
            assert_eq!(all, fewer);
        }

        #[test]
        fn neighbouring_seeds_give_opposite_orders(seed: u64) {
            let (mut one, mut other): (Vec<u64>, Vec<u64>) = ((0..30).collect(), (0..30).collect());
            shuffle(&mut one, seed, |&n| n);
            shuffle(&mut other, seed ^ 1, |&n| n);
            other.reverse();
            assert_eq!(one, other);
        }
    }
}
