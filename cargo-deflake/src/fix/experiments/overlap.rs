//! Whether a changed test still calls the code under test from two threads at once.
//!
//! The first caller of a function is held, so that a second can overtake it. A test that fails then counts on an order,
//! and may rightly impose it. One that passes was there for the overlap, and a lock or a join in it only hides a race.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Change;
use super::focus::Examined;
use super::reach::Reach;
use super::switchboard::{Mode, Setting, Switchboard};
use crate::fix::judge::Mark;
use crate::model::Language;
use crate::recipe::Recipe;
use crate::report::Cause;

const MOST_HELD: usize = 6;

/// By function: how it is named, whether its first caller was overtaken, and whether the test passed.
pub type Overlaps = BTreeMap<String, (String, bool, bool)>;

pub fn measure(
    change: &Change,
    board: &Switchboard,
    test: &Examined,
    recipes: &[Recipe],
    reach: &Reach,
) -> Result<Overlaps> {
    // Random delays can be what decides a race.
    let has_threads = change.test.language != Language::JavaScript
        && matches!(change.test.cause(), Cause::Race | Cause::Timing | Cause::Randomness | Cause::Unknown);
    let entries = board.switches.iter().enumerate().filter(|(_, it)| has_threads && it.is_entry);
    let repeated = entries.filter(|(_, it)| test.called.contains(&it.function) && reach.calls(&it.function) > 1);
    let mut overlaps = Overlaps::new();
    for (switch, entry) in repeated.take(MOST_HELD) {
        // The callers that are not held may race each other, so one failure does not show that it counts on an order.
        for recipe in recipes {
            let seen = board.run(recipe, Some(Setting { switch, bug: 0, mode: Mode::Hold }), None)?;
            let name = format!("{} ({}:{})", entry.name, entry.path, entry.line);
            overlaps.insert(entry.function.clone(), (name, seen.was_overtaken, seen.has_passed));
            if seen.has_passed {
                break;
            }
        }
    }
    Ok(overlaps)
}

pub fn compare(test: &Examined, old: &Overlaps, new: &Overlaps) -> Option<(Mark, String)> {
    let is_lost = |function: &String| new.get(function).is_some_and(|(_, was_overtaken, _)| !was_overtaken);
    let (_, (name, ..)) = old
        .iter()
        .find(|(function, (_, was_overtaken, has_passed))| *was_overtaken && *has_passed && is_lost(function))?;
    Some((Mark::Refused, format!("{} no longer calls {name} from two threads at once", test.name)))
}
