//! `verify`, `brief` and `fix`: judging a change to a flaky test, asking for one, and writing one.

mod agent;
mod apply;
mod attempt;
mod brief;
mod bystanders;
mod command;
mod cover_up;
mod experiments;
mod helper;
mod judge;
mod llm;
mod outcome;
mod project;
mod repairs;
mod subject;
mod verify;

pub use brief::{BriefArgs, run as brief};
pub use command::{FixArgs, run as fix};
pub use verify::{VerifyArgs, run as verify};
