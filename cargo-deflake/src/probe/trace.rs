//! Reads the scheduler's trace.

use std::collections::HashMap;
use std::time::Duration;

use super::wire;
use crate::model::schedule::{End, Event, Op, Trace};

/// `None` if a test has scribbled on it.
pub fn parse(bytes: &[u8], end: u64, cost: u64) -> Option<Trace> {
    let (mut events, mut frames, mut distances) = (Vec::new(), HashMap::<u64, Vec<u64>>::new(), HashMap::new());
    for words in bytes.as_chunks().0.as_chunks::<{ wire::EVENT_WORDS }>().0 {
        let [head, step, address, site] = words.map(u64::from_ne_bytes);
        let (op, [before, after, is_static], thread) = wire::split_event_head(head);
        match *Op::ALL.get(usize::from(op))? {
            Op::Frame => frames.entry(site).or_default().push(address),
            Op::Distance => _ = distances.insert(site, address as u32),
            op => {
                events.push(Event { op, thread, step: step as u32, address, is_static, site, rivals: [before, after] })
            }
        }
    }
    Some(Trace { events, frames, distances, end: *End::ALL.get(end as usize)?, cost: Duration::from_nanos(cost) })
}
