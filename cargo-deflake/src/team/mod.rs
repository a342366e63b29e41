//! The subcommands that keep a team's main branch green without retries.

pub mod admit;
pub mod gate;
pub mod history;
mod layout;
pub mod page;
pub mod quarantine;
mod results;
