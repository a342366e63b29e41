//! Where to hold a thread next, going by the trace of a schedule.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::schedule::{Event, Hold, Op, Trace, Until};
use crate::model::seed::hash::mix;

/// A site's later visits are all as good as each other.
const MOST_VISITS: u32 = 4;

/// An operation at most this many calls from the project's own code is nearly its own, or at least its doing.
const NEAR: [u32; 2] = [4, 12];

/// How an operation uses its address. Reads commute with each other, and so do the counts of references.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Count,
    Write,
}

/// Two of the threads that do something, which is enough to tell whether any but a given one does.
#[derive(Clone, Copy, Default)]
struct Threads([Option<u32>; 2]);

impl Threads {
    fn add(&mut self, thread: u32) {
        self.0[usize::from(self.0[0].is_some_and(|first| first != thread))] = Some(thread);
    }

    fn has_other_than(self, thread: u32) -> bool {
        self.0.iter().flatten().any(|&other| other != thread)
    }
}

/// All descriptors count as one address, 0, since the two ends of a connection have different numbers.
fn uses(trace: &Trace) -> Vec<Option<Use>> {
    let counted: HashSet<u64> = trace.events.iter().filter(|it| it.op == Op::CountDown).map(|it| it.address).collect();
    let of = |event: &Event| match event.op {
        Op::Read | Op::Wait | Op::Poll => Some(Use::Read),
        Op::CountUp | Op::CountDown if counted.contains(&event.address) => Some(Use::Count),
        Op::Write | Op::CountUp | Op::Wake | Op::Send | Op::Receive => Some(Use::Write),
        _ => None,
    };
    trace.events.iter().map(of).collect()
}

/// For each event, how often its thread had been at its site before.
fn visits(trace: &Trace) -> Vec<u32> {
    let mut seen: HashMap<u64, u32> = HashMap::new();
    let visit = |event: &Event| {
        let count = seen.entry(event.site).or_default();
        std::mem::replace(count, (*count + u32::from(event.op.is_operation())).min(MOST_VISITS))
    };
    trace.events.iter().map(visit).collect()
}

/// A runtime makes most of a trace, and the project's own code most of the races.
fn remoteness(trace: &Trace, event: &Event) -> u32 {
    let distance = trace.distances.get(&event.site).copied().unwrap_or(u32::MAX);
    NEAR.into_iter().filter(|&near| distance > near && event.op != Op::Start).count() as u32
}

/// Those of lower rank first, and otherwise in the order that the seed stands for.
fn ranked(places: impl Iterator<Item = (u32, u32, u32)>, seed: u64) -> Vec<Hold> {
    let mut places: Vec<_> = places.collect();
    places.sort_by_cached_key(|&(rank, thread, step)| (rank, mix(mix(seed, thread.into()), step.into())));
    let mut seen = HashSet::new();
    places.retain(|&(_, thread, step)| seen.insert((thread, step)));
    places.into_iter().map(|(_, thread, step)| Hold { thread, step, until: Until::Idle }).collect()
}

/// The holds that could change the order of two conflicting operations, after the last hold that the trace has.
pub fn at_conflicts(trace: &Trace, is_wanted: impl Fn(&Event) -> bool, seed: u64) -> Vec<Hold> {
    between(trace, |thread| thread, is_wanted, seed)
}

/// The same for two tests side by side, which have nothing in common but their statics and what those point to.
pub fn between_tests(trace: &Trace, seed: u64) -> Vec<Hold> {
    let mut tests: HashMap<u32, u32> = HashMap::new();
    for spawn in trace.events.iter().filter(|event| event.op == Op::Spawn) {
        tests.insert(spawn.address as u32, tests.get(&spawn.thread).copied().unwrap_or(spawn.thread));
    }
    let side = |thread| tests.get(&thread).copied().unwrap_or(thread);
    let is_on_memory = |event: &Event| matches!(event.op, Op::Read | Op::Write);
    let mut users: HashMap<u64, Threads> = HashMap::new();
    trace
        .events
        .iter()
        .filter(|it| is_on_memory(it))
        .for_each(|it| users.entry(it.address).or_default().add(side(it.thread)));
    let is_shared =
        |it: &Event| it.is_static || (is_on_memory(it) && users[&it.address].has_other_than(side(it.thread)));
    between(trace, side, is_shared, seed)
}

/// Only threads on different sides conflict.
fn between(trace: &Trace, side: impl Fn(u32) -> u32, is_wanted: impl Fn(&Event) -> bool, seed: u64) -> Vec<Hold> {
    let (events, uses, visits) = (&trace.events, uses(trace), visits(trace));
    let held = events.iter().rposition(|event| event.op == Op::Held);
    let is_release =
        |event: &Event| event.op == Op::Released && held.is_some_and(|at| events[at].thread == event.thread);
    let released = events.iter().rposition(is_release).filter(|&at| Some(at) > held).unwrap_or(events.len());
    let (mut later, mut next_of) = (HashMap::<u64, [Threads; 3]>::new(), HashMap::<u32, &Event>::new());
    let mut places = Vec::new();
    for at in (held.map_or(0, |at| at + 1)..events.len()).rev().filter(|&at| events[at].op.is_operation()) {
        let event @ &Event { op, thread, step, rivals, .. } = &events[at];
        let rank = visits[at] + remoteness(trace, event) + if at > released { 2 } else { 0 };
        let before = match uses[at] {
            Some(own) => {
                let users = later.entry(event.address).or_default();
                let clashes = |theirs: Use| users[theirs as usize].has_other_than(side(thread));
                let conflicts = [Use::Read, Use::Count, Use::Write]
                    .into_iter()
                    .any(|theirs| (theirs != own || own == Use::Write) && clashes(theirs));
                // Whoever drops the last reference runs the destructor.
                let may_be_last = op == Op::CountDown && clashes(Use::Count);
                users[own as usize].add(side(thread));
                conflicts.then_some(rank).or(may_be_last.then_some(rank + MOST_VISITS))
            }
            None => (op == Op::Start).then_some(rank),
        };
        // Parts of the standard library are compiled already, so what they do just before they block is no step.
        let blocks_next =
            next_of.insert(thread, event).is_some_and(|next| next.op == Op::Wait && next.step == step + 2);
        let after = (matches!(op, Op::Spawn | Op::Wake) || blocks_next).then_some(rank + 1);
        if is_wanted(event) {
            places.extend(before.filter(|_| rivals[0]).map(|rank| (rank, thread, step)));
            places.extend(after.filter(|_| rivals[1]).map(|rank| (rank, thread, step + 1)));
        }
    }
    ranked(places.into_iter(), seed)
}

/// The places at which being late could matter: a start, a wake-up or a reading of the time, and then a change.
pub fn for_stalls(trace: &Trace, seed: u64) -> Vec<Hold> {
    let place = |(event, visits): (&Event, u32)| match event.op {
        Op::Start if event.thread != 0 => Some((0, event.thread, event.step)),
        Op::Sleep | Op::Wait | Op::Poll | Op::Spawn => Some((visits, event.thread, event.step + 1)),
        Op::Clock => Some((visits + remoteness(trace, event), event.thread, event.step + 1)),
        Op::Write | Op::Send => Some((visits + 2 + remoteness(trace, event), event.thread, event.step)),
        _ => None,
    };
    let tasks = at_tasks(trace).into_iter().map(|hold| (0, hold.thread, hold.step));
    ranked(trace.events.iter().zip(visits(trace)).filter_map(place).chain(tasks), seed)
}

/// Where a pool's thread first runs the project's own code. Held any sooner, it would leave that work to another.
pub fn at_tasks(trace: &Trace) -> Vec<Hold> {
    let (mut in_pool, mut entered) = (HashSet::new(), HashSet::new());
    let is_entry = |event: &&Event| match trace.distances.contains_key(&event.site) {
        true => in_pool.contains(&event.thread) && entered.insert(event.thread),
        false => {
            in_pool.extend(Some(event.thread).filter(|&thread| thread != 0 && event.op != Op::Start));
            false
        }
    };
    let entries = trace.events.iter().filter(|event| event.op.is_operation()).filter(is_entry);
    entries.map(|event| Hold { thread: event.thread, step: event.step, until: Until::Idle }).collect()
}

/// The same for two traces in which every operation finds the same write before it, however else they differ.
pub fn fingerprint(trace: &Trace) -> u64 {
    let mut writers: HashMap<u64, u64> = HashMap::new();
    let add = |sum: u64, (event, own): (&Event, Option<Use>)| {
        let name = mix(event.thread.into(), event.step.into());
        let writer = match own {
            Some(Use::Write) => writers.insert(event.address, name),
            Some(Use::Read) => writers.get(&event.address).copied(),
            // Where a thread is held decides what a second hold can do.
            _ if event.op == Op::Held => Some(event.thread.into()),
            _ => return sum,
        };
        sum.wrapping_add(mix(if event.op == Op::Held { 0 } else { name }, writer.unwrap_or(0)))
    };
    trace.events.iter().zip(uses(trace)).fold(0, add)
}

/// Whether the test writes each static atomic that it uses, by offset. Counting is left out, since nearly all such
/// counters only hand out ids.
pub fn statics(trace: &Trace) -> BTreeMap<u64, bool> {
    let mut statics: BTreeMap<u64, bool> = BTreeMap::new();
    for event in trace.events.iter().filter(|event| event.is_static && matches!(event.op, Op::Read | Op::Write)) {
        *statics.entry(event.address).or_default() |= event.op == Op::Write;
    }
    statics
}

/// Pairs of tests of which one writes a static that the other uses, in both orders. The static with the fewest users
/// goes first, and each gets a pair before any gets more.
pub fn sharing_pairs(tests: &BTreeMap<usize, BTreeMap<u64, bool>>, most: usize, seed: u64) -> Vec<[usize; 2]> {
    let mut users: BTreeMap<u64, Vec<(usize, bool)>> = BTreeMap::new();
    for (&test, statics) in tests {
        statics.iter().for_each(|(&address, used)| users.entry(address).or_default().push((test, *used)));
    }
    let mut groups: Vec<Vec<(usize, bool)>> = users.into_values().collect();
    groups.sort_by(|one, other| (one.len(), one).cmp(&(other.len(), other)));
    groups.dedup();
    let pairs_of = |mut group: Vec<(usize, bool)>| {
        group.sort_by_cached_key(|&(test, _)| mix(seed, test as u64));
        let apart = (1..group.len()).flat_map(|gap| (gap..group.len()).map(move |at| (at - gap, at)));
        let clashing = apart.filter(|&(one, other)| group[one].1 || group[other].1);
        let has_writer = group.iter().any(|&(_, writes)| writes);
        let pairs = clashing.take(if has_writer { most } else { 0 }).map(|(one, other)| [group[one].0, group[other].0]);
        pairs.enumerate().collect::<Vec<_>>()
    };
    let mut pairs: Vec<(usize, [usize; 2])> = groups.into_iter().flat_map(pairs_of).collect();
    pairs.sort_by_key(|&(turn, _)| turn);
    let mut seen = HashSet::new();
    let both = pairs.into_iter().flat_map(|(_, [one, other])| [[one, other], [other, one]]);
    both.filter(|&pair| seen.insert(pair)).take(most).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::schedule::End;

    fn trace(events: &[(u32, Op, u64)]) -> Trace {
        let mut steps: HashMap<u32, u32> = HashMap::new();
        let event = |(site, &(thread, op, address)): (usize, &(u32, Op, u64))| {
            let next = steps.entry(thread).or_default();
            let step = std::mem::replace(next, *next + 2 * u32::from(op.is_operation()));
            Event { op, thread, step, address, is_static: false, site: site as u64, rivals: [true; 2] }
        };
        let events = events.iter().enumerate().map(event).collect();
        Trace {
            events,
            frames: HashMap::new(),
            distances: HashMap::new(),
            end: End::Finished,
            cost: Default::default(),
        }
    }

    fn places(events: &[(u32, Op, u64)]) -> Vec<(u32, u32)> {
        let mut places: Vec<_> =
            at_conflicts(&trace(events), |_| true, 1).iter().map(|it| (it.thread, it.step)).collect();
        places.sort();
        places
    }

    #[test]
    fn a_hold_goes_before_what_another_thread_later_conflicts_with() {
        assert_eq!(places(&[(1, Op::Read, 8), (1, Op::Write, 8), (2, Op::Read, 8)]), [(1, 2)]);
        assert_eq!(places(&[(1, Op::Write, 8), (2, Op::Write, 16), (1, Op::Read, 8)]), []);
        assert_eq!(places(&[(1, Op::Read, 8), (1, Op::Wait, 16)]), [(1, 1)]);
    }

    #[test]
    fn counts_of_references_commute_and_tickets_do_not() {
        assert_eq!(places(&[(1, Op::CountUp, 8), (2, Op::CountUp, 8), (2, Op::CountDown, 8)]), []);
        assert_eq!(places(&[(1, Op::CountUp, 8), (2, Op::CountUp, 8)]), [(1, 0)]);
        assert_eq!(places(&[(1, Op::CountDown, 8), (0, Op::Read, 8)]), [(1, 0)]);
    }

    #[test]
    fn between_tests_a_test_does_not_conflict_with_its_own_threads() {
        let mut trace = trace(&[(1, Op::Write, 8), (0, Op::Spawn, 2), (2, Op::Write, 8), (0, Op::Write, 8)]);
        trace.events.iter_mut().for_each(|event| event.is_static = event.op == Op::Write);
        assert_eq!(between_tests(&trace, 1), [Hold { thread: 1, step: 0, until: Until::Idle }]);
    }

    #[test]
    fn a_second_hold_comes_after_the_first() {
        let events = [(1, Op::Write, 8), (1, Op::Held, 0), (2, Op::Write, 8), (1, Op::Released, 0), (1, Op::Read, 8)];
        assert_eq!(places(&events), [(2, 0)]);
    }

    #[test]
    fn only_the_order_of_conflicts_changes_a_fingerprint() {
        let [write, read, apart] = [(1, Op::Write, 8), (2, Op::Read, 8), (3, Op::Write, 16)];
        let of = |events: [_; 3]| fingerprint(&trace(&events));
        assert_eq!(of([write, read, apart]), of([apart, write, read]));
        assert_ne!(of([write, read, apart]), of([read, write, apart]));
    }

    #[test]
    fn tests_are_paired_only_where_one_writes() {
        let of = |address, writes| BTreeMap::from([(address, writes)]);
        let tests = BTreeMap::from([(0, of(8, true)), (1, of(8, false)), (2, of(16, false)), (3, of(16, false))]);
        let mut pairs = sharing_pairs(&tests, 10, 1);
        pairs.sort();
        assert_eq!(pairs, [[0, 1], [1, 0]]);
    }
}
