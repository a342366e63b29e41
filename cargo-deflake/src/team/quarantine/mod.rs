//! Known flaky tests, set aside in plain sight.

mod add;
mod command;
pub mod review;

pub use command::{QuarantineArgs, run};
