//! Which runs are a shard's, in a hunt spread over several machines.
//!
//! Shards share out each unit's runs, not its tests. Every order then still holds all the tests that could meet in one
//! process, and shards take equal time without knowing how long any test takes. The split follows from the suite and
//! the number of runs alone, so each machine works it out for itself.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::model::seed;
use crate::plan::rounds::may_go_first;
use crate::stats::Tally;

pub const MOST_SHARDS: u32 = 1000;

/// Shard `index` of `count`, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub index: u32,
    pub count: u32,
}

/// What a shard's report says of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ShardRecord {
    pub part: Shard,
    /// A digest of the tests that it listed. Shards that list different tests do not compute the same split.
    #[serde(default)]
    pub suite: u64,
    /// How many shards would finish within the budget, if there was one.
    pub needed: Option<u32>,
}

/// A shard's part of one unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// The shard's turn, from 0, when the unit's runs are dealt.
    turn: u32,
    shards: u32,
    runs: u32,
}

impl Shard {
    pub const WHOLE: Shard = Shard { index: 1, count: 1 };

    /// This shard's part of each unit, given as its id and its number of tests.
    pub fn shares(self, units: &[(&str, usize)], runs: u32) -> Vec<Share> {
        // Runs are dealt like cards, each unit going on where the last stopped. Like sizes follow each other, so that
        // the odd runs of the large units land on different shards.
        let mut by_size: Vec<usize> = (0..units.len()).collect();
        by_size.sort_by_key(|&unit| (std::cmp::Reverse(units[unit].1), units[unit].0));
        let mut shares = vec![Share { turn: 0, shards: self.count, runs }; units.len()];
        let mut next = 0;
        for unit in by_size {
            shares[unit].turn = (self.index - 1 + self.count - next) % self.count;
            next = (next + runs % self.count) % self.count;
        }
        shares
    }

    /// How many shards the suite needs, if this one had `load` times the work that fits in its budget. More shards
    /// than the hunt has `pieces` cannot help.
    pub fn needed(self, load: f64, pieces: u64) -> u32 {
        ((f64::from(self.count) * load).ceil() as u64).min(pieces).clamp(1, MOST_SHARDS.into()) as u32
    }
}

impl Share {
    /// Its rounds of the unit. Over all shards, these are the rounds that one machine would run.
    ///
    /// Serial rounds are dealt before the others. Each shard then has its share of both kinds, which differ in length,
    /// and begins with one that shows what is safe to overlap. A shard that is dealt none adds one.
    pub fn rounds(self) -> impl Iterator<Item = u32> + Send + Sync {
        let mut next = [self.serial_rounds(), 0];
        let own = (0..self.runs).filter(move |&round| {
            let place = &mut next[usize::from(may_go_first(round))];
            *place += 1;
            (*place - 1) % self.shards == self.turn
        });
        // Past the last round there are more serial ones, with seeds of their own.
        let first =
            (0..).filter(|&round| may_go_first(round)).nth(self.turn as usize).filter(|_| self.turn < self.runs);
        first.into_iter().chain(own.filter(move |&round| Some(round) != first))
    }

    /// How many rounds it has.
    pub fn count(self) -> u32 {
        let dealt = self.runs.saturating_sub(self.turn).div_ceil(self.shards);
        dealt + u32::from(dealt > 0 && self.turn >= self.serial_rounds())
    }

    /// Whether this shard does a piece of work that is done once, such as running a test alone. Just one shard does.
    pub fn owns(self, key: u64) -> bool {
        seed::derive(0, "shard", key) % u64::from(self.shards.min(self.runs).max(1)) == u64::from(self.turn)
    }

    /// Whether this shard looks for the cause of a test with these plain runs. It leaves that to the test's owner if
    /// the owner, with as many runs, has under a 1% chance of missing the failure.
    pub fn explains(self, key: u64, plain: Tally) -> bool {
        let passes = |nth: u32| f64::from(plain.passes() + 1 + nth) / f64::from(plain.runs + 2 + nth);
        self.owns(key) || plain.failures == 0 || (0..self.runs / self.shards).map(passes).product::<f64>() >= 0.01
    }

    fn serial_rounds(self) -> u32 {
        // Past the first four, one round in each four may go first.
        let (head, whole) = (self.runs.min(4), self.runs - self.runs % 4);
        (0..head).chain(whole.max(head)..self.runs).filter(|&round| may_go_first(round)).count() as u32
            + whole.saturating_sub(4) / 4
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let numbers = || text.split_once('/').and_then(|(n, m)| n.trim().parse().ok().zip(m.trim().parse().ok()));
        match numbers() {
            None => Err(format!("`{text}` is not N/M, such as 2/5")),
            Some((_, count)) if !(1..=MOST_SHARDS).contains(&count) => {
                Err(format!("there can be 1 to {MOST_SHARDS} shards"))
            }
            Some((index, count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
            Some((_, count)) => Err(format!("shards are numbered from 1 to {count}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl fmt::Display for ShardRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "this is shard {}: only `merge` can judge the whole hunt", self.part)?;
        self.needed.map_or(Ok(()), |needed| write!(f, "; {}", advice(needed)))
    }
}

pub fn advice(needed: u32) -> String {
    format!("with this budget, the suite needs about {}", crate::text::count(needed as usize, "shard"))
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Shard, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> String {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_shares(count: u32, sizes: &[usize], runs: u32) -> Vec<Vec<Share>> {
        let ids: Vec<_> = (0..sizes.len()).map(|unit| format!("unit{unit}")).collect();
        let units: Vec<_> = ids.iter().map(String::as_str).zip(sizes.iter().copied()).collect();
        (1..=count).map(|index| Shard { index, count }.shares(&units, runs)).collect()
    }

    proptest::proptest! {
        #![proptest_config(seed::property_config())]
        #[test]
        fn each_run_and_each_test_has_just_one_shard(
            count in 1..30_u32, runs in 1..70_u32, sizes in proptest::collection::vec(1..9_usize, 1..9), key: u64,
        ) {
            let shards = all_shares(count, &sizes, runs);
            for unit in 0..sizes.len() {
                let shares = || shards.iter().map(|shares| shares[unit]);
                let mut dealt: Vec<u32> = shares().flat_map(Share::rounds).filter(|&round| round < runs).collect();
                dealt.sort();
                assert_eq!(dealt, (0..runs).collect::<Vec<_>>());
                for share in shares() {
                    assert_eq!(share.rounds().count(), share.count() as usize);
                    assert!(share.rounds().next().is_none_or(may_go_first));
                }
                let owners: Vec<_> = shares().filter(|share| share.owns(key)).collect();
                assert!(owners.len() == 1 && owners[0].count() > 0);
            }
        }
    }

    #[test]
    fn the_order_in_which_units_are_listed_does_not_matter() {
        let shard = Shard { index: 2, count: 3 };
        let mut reversed = shard.shares(&[("c", 9), ("b", 4), ("a", 4)], 10);
        reversed.reverse();
        assert_eq!(shard.shares(&[("a", 4), ("b", 4), ("c", 9)], 10), reversed);
    }

    /// Suites of 1 to 60 units, whose sizes span three orders of magnitude and whose tests' times span four.
    #[test]
    fn twenty_shards_finish_close_to_an_even_split() {
        let mut ratios = Vec::new();
        for suite in 0..500 {
            let draw = |purpose, unit: usize| (seed::derive(suite, purpose, unit as u64) % 1000) as f64 / 1000.0;
            let units = 1 + (draw("units", 0) * 60.0) as usize;
            let sizes: Vec<_> = (0..units).map(|unit| 1000_f64.powf(draw("size", unit)) as usize).collect();
            let cost = |unit: usize| sizes[unit] as f64 * 10_000_f64.powf(draw("time", unit));
            let time =
                |shares: &Vec<Share>| (0..units).map(|unit| cost(unit) * shares[unit].rounds().count() as f64).sum();
            let times: Vec<f64> = all_shares(20, &sizes, 50).iter().map(time).collect();
            ratios.push(times.iter().copied().fold(0.0, f64::max) / ((0..units).map(cost).sum::<f64>() * 50.0 / 20.0));
        }
        ratios.sort_by(f64::total_cmp);
        println!("slowest shard over an even split: median {:.3}, worst {:.3}", ratios[250], ratios[499]);
        assert!(ratios[499] <= 1.2 + 1e-9, "{}", ratios[499]);
    }

    #[test]
    fn a_common_failure_is_explained_once_and_a_rare_one_wherever_it_is_seen() {
        let explainers = |failures| {
            all_shares(5, &[9], 50).iter().filter(|shares| shares[0].explains(7, Tally { runs: 10, failures })).count()
        };
        assert_eq!([0, 2, 6].map(explainers), [5, 5, 1]);
    }

    #[test]
    fn a_shard_outside_the_count_is_refused() {
        for bad in ["0/3", "4/3", "1/0", "3", "a/b", "1/1001", "-1/2"] {
            assert!(bad.parse::<Shard>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_whole_hunt_runs_its_rounds_in_order() {
        assert!(Shard::WHOLE.shares(&[("a", 1)], 50)[0].rounds().eq(0..50));
    }

    #[test]
    fn the_shards_needed_follow_the_load_while_more_can_help() {
        let needed = |load, pieces| Shard { index: 1, count: 4 }.needed(load, pieces);
        assert_eq!([needed(3.3, 50), needed(0.01, 50), needed(3.3, 5)], [14, 1, 5]);
    }
}
