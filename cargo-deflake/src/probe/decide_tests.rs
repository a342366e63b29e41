//! The scheduler's decisions, on made-up threads and with no hooks.

use super::decide::{Effect, Hold, MOST_THREADS, Next, On, Pause, Scheduler};

const MILLISECOND: u64 = 1_000_000;
const STALL: u64 = 150 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Do {
    Write,
    Sleep(u64),
    Wait(usize),
    Wake(usize),
    Join(u32),
    Yield,
    /// Reads until some thread has written.
    Spin,
}

#[derive(Debug, PartialEq)]
struct Played {
    /// Each operation's thread and time, once it is over.
    log: Vec<(usize, u64)>,
    is_deadlock: bool,
}

impl Played {
    fn order(&self) -> Vec<usize> {
        self.log.iter().map(|&(thread, _)| thread).collect()
    }
}

fn hold(thread: u32, step: u32) -> Hold {
    Hold { thread, step, ..Hold::default() }
}

/// Drives the scheduler as the hooks do: a step, the operation, perhaps a wait, and another step.
fn play(threads: &[&[Do]], holds: &[Hold]) -> Played {
    let mut scheduler = Box::new(Scheduler::new());
    scheduler.stall_left = STALL;
    scheduler.holds.iter_mut().zip(holds).for_each(|(slot, hold)| *slot = Some(*hold));
    threads.iter().for_each(|_| _ = scheduler.spawn());
    let (mut places, mut log, mut has_written) = (vec![(0, 0); threads.len()], Vec::new(), false);
    loop {
        let seat = match scheduler.next(|_| false) {
            Next::Run(seat) => seat,
            Next::Idle(Some(time)) => {
                scheduler.pass(time);
                continue;
            }
            Next::Idle(None) => return Played { log, is_deadlock: scheduler.taken().next().is_some() },
        };
        loop {
            let (at, phase) = places[seat];
            let Some(&action) = threads[seat].get(at) else { break scheduler.end(seat) };
            places[seat].1 = (phase + 1) % 3;
            let waits = match action {
                Do::Sleep(time) => Some((On::Time, Some(time))),
                Do::Wait(word) => Some((On::Word(word), None)),
                Do::Join(other) if scheduler.taken().any(|seat| seat as u32 == other) => {
                    Some((On::Thread(other), None))
                }
                _ => None,
            };
            let keeps_turn = match (phase, action) {
                (0, _) => scheduler.reach(seat) == Pause::No,
                (1, _) => {
                    waits.inspect(|&(on, limit)| scheduler.wait(seat, on, limit));
                    if let Do::Wake(word) = action {
                        scheduler.wake(On::Word(word), 1);
                    }
                    waits.is_none()
                }
                (_, action) => {
                    has_written |= action == Do::Write;
                    if action != Do::Spin || has_written {
                        log.push((seat, scheduler.now));
                        places[seat].0 += 1;
                    }
                    let effect = match action {
                        Do::Write => Effect::Write,
                        Do::Spin => Effect::Read,
                        Do::Yield => Effect::Yield,
                        _ => Effect::Call,
                    };
                    scheduler.account(seat, effect);
                    scheduler.reach(seat) == Pause::No
                }
            };
            if !keeps_turn {
                break;
            }
        }
    }
}

const TWICE: &[Do] = &[Do::Write, Do::Write];

#[test]
fn a_thread_runs_until_it_waits_or_yields() {
    assert_eq!(play(&[TWICE, TWICE], &[]).order(), [0, 0, 1, 1]);
    assert_eq!(play(&[&[Do::Yield, Do::Write], TWICE], &[]).order(), [0, 1, 1, 0]);
    assert_eq!(play(&[&[Do::Join(1), Do::Write], TWICE], &[]).order(), [1, 1, 0, 0]);
}

#[test]
fn a_held_thread_runs_when_no_other_can_or_when_its_limit_is_reached() {
    assert_eq!(play(&[TWICE, TWICE], &[hold(0, 2)]).order(), [0, 1, 1, 0]);
    assert_eq!(play(&[TWICE, TWICE], &[Hold { steps: 2, ..hold(0, 2) }]).order(), [0, 1, 0, 1]);
    assert_eq!(play(&[TWICE, TWICE], &[hold(0, 2), hold(1, 2)]).order(), [0, 1, 0, 1]);
}

#[test]
fn the_clock_jumps_to_each_deadline_in_turn() {
    let hour = 3_600_000 * MILLISECOND;
    assert_eq!(play(&[&[Do::Sleep(2 * hour)], &[Do::Sleep(hour)]], &[]).log, [(1, hour), (0, 2 * hour)]);
}

#[test]
fn only_a_timed_hold_outlasts_a_sleep_and_only_within_the_allowance() {
    let order = |sleep: u64, time: u64| {
        play(&[&[Do::Write], &[Do::Sleep(sleep * MILLISECOND)]], &[Hold { time: time * MILLISECOND, ..hold(0, 0) }])
            .order()
    };
    assert_eq!([order(50, 0), order(50, 49), order(50, 51), order(200, 999)], [[0, 1], [0, 1], [1, 0], [0, 1]]);
}

#[test]
fn a_hold_waits_for_a_timer_that_is_due_at_about_the_same_time() {
    let order = |later: u64| {
        play(&[&[Do::Sleep(MILLISECOND), Do::Write], &[Do::Sleep(later), Do::Write]], &[hold(0, 2)]).order()
    };
    assert_eq!([order(MILLISECOND + 9_000), order(2 * MILLISECOND)], [[0, 1, 1, 0], [0, 0, 1, 1]]);
}

#[test]
fn a_wake_that_comes_too_soon_is_a_deadlock() {
    let threads: [&[Do]; 2] = [&[Do::Wait(8)], &[Do::Wake(8)]];
    assert!(!play(&threads, &[]).is_deadlock);
    assert!(play(&threads, &[hold(0, 0)]).is_deadlock);
}

#[test]
fn a_spinning_thread_starves_no_ready_sleeping_or_held_one() {
    assert_eq!(play(&[&[Do::Spin], &[Do::Write]], &[]).order(), [1, 0]);
    assert_eq!(play(&[&[Do::Spin], &[Do::Sleep(MILLISECOND), Do::Write]], &[]).order(), [1, 1, 0]);
    let held = play(&[&[Do::Write], &[Do::Spin]], &[hold(0, 0)]);
    assert!(held.log[0].1 < STALL / 10, "{held:?}");
}

#[test]
fn a_hold_ends_although_another_thread_keeps_busy() {
    let mut scheduler = Box::new(Scheduler::new());
    (scheduler.stall_left, scheduler.holds[0]) = (u64::MAX / 2, Some(hold(0, 0)));
    let [held, busy] = [(); 2].map(|()| scheduler.spawn().unwrap());
    assert_eq!((scheduler.next(|_| false), scheduler.reach(held)), (Next::Run(held), Pause::Hold));
    while scheduler.next(|_| false) == Next::Run(busy) {
        while scheduler.reach(busy) == Pause::No {
            scheduler.account(busy, Effect::Write);
        }
        assert!(scheduler.steps < 2_000_000);
    }
    assert!(scheduler.steps > 500_000);
}

#[test]
fn a_seat_is_used_again_and_a_number_is_not() {
    let mut scheduler = Box::new(Scheduler::new());
    assert_eq!(std::iter::from_fn(|| scheduler.spawn()).count(), MOST_THREADS);
    scheduler.end(3);
    assert_eq!(scheduler.spawn().map(|seat| (seat, scheduler.seats[seat].number)), Some((3, MOST_THREADS as u32)));
    scheduler.wait(3, On::Descriptor, Some(5));
    scheduler.next(|seat| seat == 3);
    assert_eq!((scheduler.waits_on(3), scheduler.seats[3].has_timed_out), (None, false));
}

proptest::proptest! {
    #![proptest_config(crate::model::seed::property_config())]
    #[test]
    fn holds_lose_no_operation_end_no_sleep_early_and_cost_at_most_the_allowance(
        sleeps in proptest::collection::vec(proptest::collection::vec(0..90_u64, 1..5), 1..5),
        holds in proptest::collection::vec((0..4_u32, 0..8_u32, 0..4_u32, 0..3_u64), 0..8),
    ) {
        let action = |&time: &u64| if time < 30 { Do::Write } else { Do::Sleep(time * MILLISECOND) };
        let threads: Vec<Vec<Do>> = sleeps.iter().map(|thread| thread.iter().map(action).collect()).collect();
        let threads: Vec<&[Do]> = threads.iter().map(Vec::as_slice).collect();
        let hold = |(thread, step, steps, time)| Hold { thread, step, steps, time: time * 70 * MILLISECOND };
        let played = play(&threads, &holds.into_iter().map(hold).collect::<Vec<_>>());
        assert!(!played.is_deadlock);
        for (thread, own) in sleeps.iter().enumerate() {
            let times: Vec<u64> = played.log.iter().filter(|it| it.0 == thread).map(|it| it.1).collect();
            let asleep = own.iter().filter(|&&time| time >= 30).sum::<u64>() * MILLISECOND;
            assert_eq!(times.len(), own.len());
            assert!((asleep..asleep + STALL + MILLISECOND).contains(&times[own.len() - 1]), "{played:?}");
        }
    }
}
