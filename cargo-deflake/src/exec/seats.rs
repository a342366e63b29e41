//! Keeps the processes of one trial within the limits that the project sets on tests side by side.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::locks::Locked;
use crate::model::suite::{Limit, Needs};
use crate::runners::Seat;

#[derive(Default)]
pub struct Seats<'a> {
    taken: Mutex<Vec<(&'a Needs, Seat)>>,
    freed: Condvar,
}

impl<'a> Seats<'a> {
    /// Waits until there is room for a test, and keeps its seat for as long as `work` takes.
    pub fn with<T>(&self, needs: &'a Needs, work: impl FnOnce(Seat) -> T) -> T {
        let taken = self.taken.locked();
        let is_full = |taken: &mut Vec<(&Needs, Seat)>| !needs.fits_beside(taken.iter().map(|(other, _)| *other));
        let mut taken = self.freed.wait_while(taken, is_full).unwrap_or_else(PoisonError::into_inner);
        let is_fellow = |other: &Needs| Limit::is_same(&other.group, &needs.group);
        let seat = Seat {
            among_all: lowest_free(taken.iter().map(|(_, seat)| seat.among_all)),
            in_group: lowest_free(taken.iter().filter(|(other, _)| is_fellow(other)).map(|(_, seat)| seat.in_group)),
        };
        taken.push((needs, seat));
        drop(taken);
        let result = work(seat);
        self.taken.locked().retain(|(_, other)| other.among_all != seat.among_all);
        self.freed.notify_all();
        result
    }
}

fn lowest_free(used: impl Iterator<Item = usize> + Clone) -> usize {
    (0..).find(|&number| used.clone().all(|other| other != number)).unwrap_or(0)
}
