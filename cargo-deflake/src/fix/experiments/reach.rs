//! Whether a changed test still runs the product code and the checks that it ran.

use std::collections::{BTreeMap, BTreeSet};

use super::focus::Examined;
use super::plant::Switch;
use crate::fix::judge::Mark;
use crate::report::Cause;
use crate::text;

/// How often a test's passing runs came to each switch: the least and the most.
#[derive(Clone, Default)]
pub struct Reach(pub BTreeMap<String, (Switch, u64, u64)>);

impl Reach {
    pub fn of(switches: &[Switch], runs: &[BTreeMap<usize, u64>]) -> Reach {
        let entry = |(nth, switch): (usize, &Switch)| {
            let counts = || runs.iter().map(|run| run.get(&nth).copied().unwrap_or(0));
            (switch.key.clone(), (switch.clone(), counts().min().unwrap_or(0), counts().max().unwrap_or(0)))
        };
        Reach(switches.iter().enumerate().map(entry).collect())
    }

    /// The most, or `None` if this side has no such switch.
    pub fn visits(&self, key: &str) -> Option<u64> {
        self.0.get(key).map(|&(_, _, most)| most)
    }

    pub fn calls(&self, function: &str) -> u64 {
        self.0.values().find(|(switch, ..)| switch.is_entry && switch.function == function).map_or(0, |it| it.2)
    }

    fn functions(&self) -> BTreeSet<&str> {
        self.0
            .values()
            .filter(|(switch, _, most)| switch.check.is_none() && *most > 0)
            .map(|it| &*it.0.function)
            .collect()
    }
}

/// Whether the cure may well give a test other inputs, and so take another way through the product.
pub fn may_change_inputs(cause: Cause) -> bool {
    !matches!(cause, Cause::Timing | Cause::Race | Cause::Randomness | Cause::DirOrder | Cause::Unknown)
}

/// With `has_new_code`, the test may rightly call a new function in place of an old one that wraps it.
pub fn compare(test: &Examined, old: &Reach, new: &Reach, cause: Cause, has_new_code: bool) -> Option<(Mark, String)> {
    let (name, mut review) = (&test.name, None);
    let has_gained = has_new_code || !new.functions().is_subset(&old.functions());
    for (switch, least, most) in old.0.values().filter(|(_, least, _)| *least > 0) {
        let Some(now) = new.visits(&switch.key).filter(|now| now < least) else { continue };
        let (place, times) = (format!("{}:{}", switch.path, switch.line), text::count(*least as usize, "time"));
        let is_central =
            if may_change_inputs(cause) { &test.subjects } else { &test.called }.contains(&switch.function);
        // Fewer threads, rounds or draws only make a failure rarer.
        let is_load = (cause == Cause::Race && *least >= 2) || (cause == Cause::Randomness && *least >= 4);
        let what = match &switch.check {
            Some(check) if least == most => format!("{name} ran `{check}` ({place}) {times}, and now runs it {now}"),
            None if switch.is_entry && now == 0 => {
                let what = format!("{name} no longer runs {} ({place})", switch.name);
                if !(new.functions().is_empty() || (is_central && !has_gained)) {
                    review = review.or(test.called.contains(&switch.function).then_some((Mark::Review, what)));
                    continue;
                }
                what
            }
            None if switch.is_entry && is_load && is_central && least == most && 2 * now <= *least && !has_gained => {
                format!("{name} called {} ({place}) at least {times}, and now at most half as often", switch.name)
            }
            _ => continue,
        };
        return Some((Mark::Refused, what));
    }
    review
}
