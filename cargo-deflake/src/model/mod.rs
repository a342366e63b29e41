//! The core types. They know nothing of processes, files or any one test framework.

pub mod condition;
pub mod footprint;
mod logged;
pub mod outcome;
pub mod schedule;
pub mod seed;
mod spelling;
pub mod suite;
pub mod trial;

pub use condition::{Condition, Kind};
pub use footprint::{Footprint, Resource};
pub use logged::Logged;
pub use outcome::{Failure, Outcome, Status};
pub use suite::{Abilities, Language, Test, Trait, Unit};
pub use trial::Trial;
