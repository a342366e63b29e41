//! How a diagnosis asks for trials without running any.
//!
//! A search is an `async` function, which makes it a state machine: each `await` hands a task to whoever drives it,
//! and goes on with the answer. No runtime and no thread is involved.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::exec::Run;
use crate::plan::Task;

/// The time or the allowance is used up, or the hunt has been stopped.
#[derive(Debug)]
pub struct Halt;

pub type Answer = Result<Vec<Run>, Halt>;

#[derive(Clone, Default)]
pub struct Lab {
    asked: Rc<Cell<Option<Task>>>,
    answer: Rc<Cell<Option<Answer>>>,
}

/// A search that is under way.
pub struct Search<'a, T> {
    lab: Lab,
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
}

pub enum Step<T> {
    Asks(Task),
    Ends(T),
}

impl Lab {
    pub async fn run(&self, task: Task) -> Answer {
        self.asked.set(Some(task));
        poll_fn(|_| self.answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl<'a, T> Search<'a, T> {
    pub fn new<F: Future<Output = T> + 'a>(search: impl FnOnce(Lab) -> F) -> Search<'a, T> {
        let lab = Lab::default();
        Search { future: Box::pin(search(lab.clone())), lab }
    }

    /// `answer` is to the task that it last asked for, and so `None` only the first time.
    pub fn resume(&mut self, answer: Option<Answer>) -> Step<T> {
        self.lab.answer.set(answer);
        match self.future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Step::Ends(result),
            Poll::Pending => Step::Asks(self.lab.asked.take().expect("a search waits only for the lab")),
        }
    }
}
