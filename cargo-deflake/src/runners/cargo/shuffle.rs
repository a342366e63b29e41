//! Orders tests without the probe, by choosing a seed for libtest's own shuffle.
//!
//! The prediction rests on how libtest hashes and draws, which is no promise. If it is wrong the tests merely run in
//! another order. The order that really ran is what gets recorded, and a proof counts only runs in its own.

use std::hash::{DefaultHasher, Hash, Hasher};

/// Enough to find any order of this many tests, nearly always.
pub const MOST_EXACT: usize = 7;
const WORK: usize = 350_000;

/// Hashes as libtest's name type does by the time that it shuffles: the third variant, with the first kind of padding.
#[derive(Hash)]
struct PaddedName<'a>(isize, &'a str, isize);

/// A seed that gives `wanted`, a permutation of the indexes of `names`. Failing that, one that ends most like it,
/// since the test of interest comes last.
pub fn seed_for(names: &[&str], wanted: &[usize], first_seed: u64) -> u64 {
    let names_hash = hash(&names.iter().map(|name| PaddedName(2, name, 0)).collect::<Vec<_>>());
    let agreement = |seed| {
        predict(seed, names_hash, names.len()).iter().rev().zip(wanted.iter().rev()).take_while(|(a, b)| a == b).count()
    };
    let mut best = (0, first_seed);
    for seed in (0..(WORK / names.len().max(1)).max(1) as u64).map(|step| first_seed.wrapping_add(step)) {
        let score = agreement(seed);
        if score > best.0 {
            best = (score, seed);
        }
        // A long order cannot be had whole, so the search ends as soon as the last test is right.
        if score == names.len() || (score > 0 && names.len() > MOST_EXACT) {
            break;
        }
    }
    best.1
}

fn predict(seed: u64, names_hash: u64, count: usize) -> Vec<usize> {
    let (mut order, mut state): (Vec<usize>, u64) = ((0..count).collect(), seed);
    for at in 0..count {
        state = hash(&(state, names_hash));
        order.swap(at, at + (state % (count - at) as u64) as usize);
    }
    order
}

fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
