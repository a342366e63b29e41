//! Ways in which one CI machine differs from another.

use std::time::Duration;

use super::{Subject, Survey};
use crate::model::condition::Listing;
use crate::model::{Condition, Trait};

fn each(applies: bool, conditions: impl IntoIterator<Item = Condition>) -> Vec<Vec<Condition>> {
    conditions.into_iter().filter(|_| applies).map(|condition| vec![condition]).collect()
}

pub fn aim_listing(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    each(
        subject.footprint.lists_folders() && !subject.footprint.has_outside_view,
        [Listing::Reversed, Listing::Sorted, Listing::Shuffled].map(Condition::Listing),
    )
}

/// Before 6.13, Linux stamped every file from a tick of 1 to 10 ms. The times that are rounded may already lag by this
/// machine's tick, so steps of 10 ms would fail a test that sleeps that long.
pub fn aim_file_times(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    each(subject.footprint.writes_files(), [8, 4].map(Duration::from_millis).map(Condition::FileTimes))
}

pub fn aim_whole_seconds(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    each(subject.footprint.writes_files(), [Condition::FileTimes(Duration::from_secs(1))])
}

pub fn aim_locale(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    // A shell that is given a locale which is not installed prints a warning that no real machine would.
    let count = if subject.footprint.children.is_empty() { 3 } else { 1 };
    each(
        subject.footprint.locale,
        ["C", "de_DE.UTF-8", "tr_TR.UTF-8"].into_iter().take(count).map(|name| Condition::Locale(name.to_owned())),
    )
}

pub fn aim_cpus(subject: &Subject, survey: &Survey) -> Vec<Vec<Condition>> {
    let is_scheduled = survey.unit.has(Trait::ReadsCpuCount) && subject.footprint.threads > 0;
    each(
        (subject.footprint.cpu_count || is_scheduled) && !subject.footprint.has_outside_view,
        [1, 3, 16].map(Condition::Cpus),
    )
}

pub fn aim_load(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    each(subject.footprint.is_concurrent() || subject.footprint.timer_readings > 1, [Condition::Load])
}

pub fn aim_offline(subject: &Subject, _: &Survey) -> Vec<Vec<Condition>> {
    each(subject.footprint.goes_online(), [Condition::Offline])
}
