//! Stalls, aimed at the sleeps, timeouts and threads in a footprint.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Races, Subject, Survey};
use crate::model::condition::StallPoint;
use crate::model::{Condition, Trait};

/// Long enough to decide which thread gets there first, and shorter than nearly any timer.
const HEAD_START: Duration = Duration::from_millis(5);
/// How far past the end of a wait the other threads are held.
const MARGIN: Duration = Duration::from_millis(20);
const MOST_CALENDAR_READINGS: u32 = 8;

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
    let readings = footprint.timer_readings.saturating_sub(1);
    stalls.extend((0..readings.min(1)).map(|nth| (StallPoint::Reading(nth), most)));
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
    // A bound is most often checked by the last two readings. The rest are sampled evenly.
    let (last, samples) = (readings.saturating_sub(1), 4 * survey.depth);
    let between = (1..last).step_by(last.div_ceil(samples).max(1) as usize);
    stalls.extend((last > 0).then_some(last).into_iter().chain(between).map(|nth| (StallPoint::Reading(nth), most)));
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
