//! Stalls, aimed at the sleeps, timeouts and threads in a footprint.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::{Races, Subject, Survey};
use crate::model::condition::{Call, StallPoint};
use crate::model::{Condition, Footprint, Trait};

/// Long enough to decide which thread gets there first, and shorter than nearly any timer.
pub(super) const HEAD_START: Duration = Duration::from_millis(5);
/// How far past the end of a wait the other threads are held.
const MARGIN: Duration = Duration::from_millis(20);
const MOST_CALENDAR_READINGS: u32 = 8;
const MOST_SITES: u32 = 32;

pub fn aim(subject: &Subject, survey: &Survey) -> Vec<Vec<Condition>> {
    let (footprint, most) = (subject.footprint, survey.max_stall);
    let mut stalls = Vec::new();
    if footprint.is_concurrent() {
        let mut waits: Vec<Duration> =
            footprint.waits.iter().map(|wait| wait.length).filter(|&wait| wait < most).rev().collect();
        // A timeout that is given as a deadline shows a slightly different length each time.
        waits.dedup_by(|shorter, longer| *shorter > longer.mul_f64(0.8));
        let past = |wait: &Duration| most.min(*wait + MARGIN);
        stalls.extend(waits.iter().take(4).map(|wait| (StallPoint::Outlast(*wait), past(wait))));
        // In a pool such as tokio's, the thread that keeps the timer would take over the work of those that are held.
        let may_have_pool = survey.unit.has(Trait::WorkStealing) && footprint.threads > 1;
        stalls.extend(waits.first().filter(|_| may_have_pool).map(|wait| (StallPoint::ALL_THREADS, past(wait))));
    }
    let mut readings = at_readings(subject, survey).into_iter().map(|point| (point, most));
    stalls.extend(readings.next());
    stalls.extend(in_gaps(subject, most));
    if survey.unit.has(Trait::EventLoop) && footprint.wait_calls > 1 {
        stalls.extend((0..footprint.wait_calls.min(4 * survey.depth)).map(|nth| (StallPoint::Wait(nth), most)));
    } else if footprint.is_concurrent() || footprint.timer_readings + footprint.clock_readings > 1 {
        stalls.extend((0..footprint.wait_calls.min(2)).map(|nth| (StallPoint::Wait(nth), most)));
    }
    if footprint.is_concurrent() {
        let spawned = footprint.threads.clamp(1, 3);
        // The scheduler does better, but only with threads of the test's own process.
        let is_needed = subject.races == Races::NotScheduled || !footprint.children.is_empty();
        stalls.extend(
            (1..=spawned).chain([0]).filter(|_| is_needed).map(|nth| (StallPoint::Thread(nth), most.min(HEAD_START))),
        );
        stalls.extend(footprint.uses_timers().then_some((StallPoint::Thread(1), most)));
    }
    stalls.extend(readings);
    // Many more readings of the calendar are those of a log.
    if survey.unit.has(Trait::CalendarStalls)
        && footprint.wait_calls == 0
        && (2..=MOST_CALENDAR_READINGS).contains(&footprint.clock_readings)
    {
        let ends = BTreeSet::from([0, footprint.clock_readings - 2]);
        stalls.extend(ends.into_iter().map(|nth| (StallPoint::Calendar(nth), most)));
    }
    stalls.into_iter().map(|(at, length)| vec![Condition::Stall { at, length }]).collect()
}

/// Where a stall of one of these lengths may fail a test, and the longest that is worth trying there. A stopwatch
/// does not show its limit, so it is tried only in a test that the lint has flagged.
pub fn long_stalls(footprint: &Footprint, is_flagged: bool, lengths: Range<Duration>) -> Vec<(StallPoint, Duration)> {
    let wait = footprint.waits.iter().map(|wait| wait.length).find(|wait| lengths.contains(wait));
    let outlasted = wait.filter(|_| footprint.is_concurrent()).map(|wait| (StallPoint::Outlast(wait), wait + MARGIN));
    let late = wait.filter(|_| footprint.waits.len() > 1).map(|wait| (StallPoint::Wait(0), wait + MARGIN));
    let is_timed = is_flagged && footprint.timer_readings > 1 && !lengths.is_empty();
    outlasted.into_iter().chain(late).chain(is_timed.then_some((StallPoint::Reading(0), lengths.end))).collect()
}

fn at_readings(Subject { footprint, .. }: &Subject, survey: &Survey) -> Vec<StallPoint> {
    let count = footprint.timer_readings;
    if count < 2 {
        return Vec::new();
    }
    if survey.unit.has(Trait::CallSites) {
        // Before the first, a pause matters to a stopwatch that is started after what it times.
        let is_late = footprint.is_concurrent() && !footprint.waits.is_empty();
        let later = (2..count.min(MOST_SITES)).map(|site| 2 * site);
        let steps = [2].into_iter().chain(is_late.then_some(0)).chain(later).chain([1]);
        return steps.map(|step| StallPoint::Step(Call::Site, step)).collect();
    }
    // A bound is most often checked by the last two readings. The rest are sampled evenly.
    let last = count - 2;
    let between = (1..last).step_by(last.div_ceil(4 * survey.depth).max(1) as usize);
    [0].into_iter().chain((last > 0).then_some(last)).chain(between).map(StallPoint::Reading).collect()
}

/// The last of each kind come first, being nearest to what the test is about. Each is long enough for a thread that
/// polls to look once more, or for a child to get going.
fn in_gaps(Subject { footprint, .. }: &Subject, most: Duration) -> impl Iterator<Item = (StallPoint, Duration)> {
    let poll = footprint.waits.iter().map(|wait| wait.length).rfind(|&wait| wait < most).unwrap_or_default();
    let length = if footprint.children.is_empty() { poll + MARGIN } else { most };
    let mut gaps: Vec<(Call, u32)> = footprint.gaps.iter().copied().collect();
    gaps.sort_by_key(|&(call, step)| footprint.gaps.iter().filter(|later| later.0 == call && later.1 > step).count());
    gaps.into_iter().map(move |(call, step)| {
        (StallPoint::Step(call, step), most.min(if step % 2 == 0 { HEAD_START } else { length }))
    })
}
