//! Says that the command is alive whenever it has printed nothing for a while, whatever it is waiting for.

use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use crate::locks::Locked;

/// Longer than a hunt's own progress waits, since that has more to say.
const LONGEST_SILENCE: Duration = Duration::from_secs(28);

static LAST_OUTPUT: Mutex<Option<Instant>> = Mutex::new(None);

pub fn note_output() {
    *LAST_OUTPUT.locked() = Some(Instant::now());
}

/// From now on, `say` is given the time since this call at the end of each long silence.
pub fn start(say: fn(Duration)) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let started = Instant::now();
        std::thread::spawn(move || {
            loop {
                let silence = LAST_OUTPUT.locked().unwrap_or(started).elapsed();
                match LONGEST_SILENCE.checked_sub(silence) {
                    Some(left) => std::thread::sleep(left),
                    None => {
                        note_output();
                        say(started.elapsed());
                    }
                }
            }
        });
    });
}
