//! The record of every hunt, gate and imported run, and what it says about each test.

pub mod fixes;
pub mod hunts;
pub mod project;
pub mod record;
pub mod run;
mod store;
mod test_rows;
mod trend;
mod view;
pub mod words;

pub use project::Project;
pub use record::{Record, Standing};
pub use run::{Origin, Recording, Remark, Run, Sample};
pub use store::{History, Kept};
pub use view::{Known, View};
pub use words::short_commit;
