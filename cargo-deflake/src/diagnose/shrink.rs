//! Delta debugging: the fewest tests that keep an effect.

use super::Halt;
use super::experiment::{Experiments, Judge};
use crate::model::Trial;

pub struct Shrink<'a, 'b> {
    pub experiments: &'a mut Experiments<'b>,
    /// The trial that has just these tests.
    pub trial_of: &'a dyn Fn(&[usize]) -> Trial,
    pub judge: Judge,
}

impl Shrink<'_, '_> {
    /// A subset of `items`, in order, that keeps the effect and from which no one item can be dropped.
    ///
    /// One culprit takes a number of steps that grows with the logarithm of the list, and so does each further one.
    /// `likely` items are tried by themselves first.
    pub async fn run(mut self, items: &[usize], likely: &[usize]) -> Result<Vec<usize>, Halt> {
        for &item in likely.iter().take(if items.len() > 2 { 3 } else { 0 }) {
            if self.holds(&[item]).await? {
                return Ok(vec![item]);
            }
        }
        let mut needed = self.between(&[], items, &[]).await?;
        // A cleaner among the items breaks the assumption that more can only help, and may leave a spare one.
        let mut at = 0;
        while at < needed.len() && needed.len() > 1 {
            let fewer = [&needed[..at], &needed[at + 1..]].concat();
            if self.holds(&fewer).await? { needed = fewer } else { at += 1 }
        }
        Ok(needed)
    }

    async fn holds(&mut self, items: &[usize]) -> Result<bool, Halt> {
        self.experiments.has_effect(&(self.trial_of)(items), self.judge).await
    }

    /// The part of `items` that is needed between `head` and `tail`, given that all three together hold.
    async fn between(&mut self, head: &[usize], items: &[usize], tail: &[usize]) -> Result<Vec<usize>, Halt> {
        if items.len() <= 1 {
            return Ok(items.to_vec());
        }
        let (first, second) = items.split_at(items.len() / 2);
        // The later half first, since nothing comes after it that could clean up.
        for half in [second, first] {
            if self.holds(&[head, half, tail].concat()).await? {
                return Box::pin(self.between(head, half, tail)).await;
            }
        }
        // Neither half will do. If the whole now fails to as well, its effect was luck.
        if !self.experiments.is_patient {
            let whole = (self.trial_of)(&[head, items, tail].concat());
            let has_failed = self.experiments.fails(&whole).await?;
            if has_failed != (self.judge.with_effect > self.judge.without) {
                return Ok(items[items.len() - 1..].to_vec());
            }
        }
        let from_first = Box::pin(self.between(head, first, &[second, tail].concat())).await?;
        let from_second = Box::pin(self.between(&[head, &from_first].concat(), second, tail)).await?;
        Ok([from_first, from_second].concat())
    }
}

/// Bisects to the number at which `holds` begins to, given that it does not for `low` and does for `high`.
pub async fn first_that(
    mut low: u32,
    mut high: u32,
    mut holds: impl AsyncFnMut(u32) -> Result<bool, Halt>,
) -> Result<u32, Halt> {
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if holds(middle).await? { &mut high } else { &mut low } = middle;
    }
    Ok(high)
}
