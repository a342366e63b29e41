//! Turns a process's events into outcomes.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::run::{Run, Step};
use crate::excerpt::Excerpt;
use crate::locks::Locked;
use crate::model::{Failure, Outcome, Status};
use crate::probe::Touch;
use crate::runners::Event;
use crate::secrets;

/// The state of a process's tests while it runs.
pub struct Progress<'a> {
    run: &'a Mutex<Run>,
    pub running: Vec<(usize, Instant)>,
    pub finished: usize,
    pub any_failed: bool,
    /// The last test to finish took the process down with it.
    pub has_crashed: bool,
    pub last_event: Instant,
    pub output: Excerpt,
    pub touches: Vec<Touch>,
    /// The first thing that failed outside the tests.
    pub trouble: Option<String>,
    pub is_torn_down: bool,
    /// It has been told to stop, so how its tests end says nothing about them.
    pub is_stopping: bool,
}

impl<'a> Progress<'a> {
    pub fn new(run: &'a Mutex<Run>) -> Progress<'a> {
        Progress {
            run,
            running: Vec::new(),
            finished: 0,
            any_failed: false,
            has_crashed: false,
            last_event: Instant::now(),
            output: Excerpt::default(),
            touches: Vec::new(),
            trouble: None,
            is_torn_down: false,
            is_stopping: false,
        }
    }

    pub fn run(&self) -> MutexGuard<'a, Run> {
        self.run.locked()
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::TornDown => self.is_torn_down = true,
            Event::SkippedWait => self.run().skipped_waits = true,
            Event::Touched(touch) => self.touches.push(touch),
            Event::Output(text) => self.output.push(text.as_bytes()),
            _ if self.is_stopping => {}
            Event::TakenDown => self.has_crashed = true,
            Event::Trouble(what) => _ = self.trouble.get_or_insert_with(|| secrets::mask(&Excerpt::of(&what))),
            Event::Started(test) => {
                self.last_event = Instant::now();
                self.running.push((test, self.last_event));
                self.run().timeline.push(Step::Started(test));
            }
            Event::Finished { test, status, duration, output } => self.finish(test, status, duration, &output),
            Event::FailedWithOutput { test, why } => {
                self.finish(test, Status::Failed, None, &format!("{why}\n{}", self.output.text()))
            }
            Event::Paused(test) => {
                self.running.retain(|&(running, _)| running != test);
                let timeline = &mut self.run().timeline;
                timeline.iter().rposition(|&step| step == Step::Started(test)).map(|at| timeline.remove(at));
            }
        }
    }

    pub fn finish(&mut self, test: usize, status: Status, duration: Option<Duration>, output: &str) {
        // A result for a test that is not running can only be something that a test printed.
        let Some(at) = self.running.iter().position(|&(running, _)| running == test) else { return };
        let since = self.running.remove(at).1;
        let failure =
            status.is_failure().then(|| Box::new(Failure::from_output(status, secrets::mask(&Excerpt::of(output)))));
        self.finished += 1;
        self.any_failed |= failure.is_some();
        self.has_crashed = status == Status::Crashed;
        self.last_event = Instant::now();
        let mut run = self.run();
        run.timeline.push(Step::Finished(test));
        run.outcomes.push(Outcome { test, status, duration: duration.unwrap_or_else(|| since.elapsed()), failure });
    }
}
