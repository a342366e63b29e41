//! Issues, pull requests and job logs on GitHub, Gitea and Forgejo.

mod api;
mod branch;
mod filing;
mod fixes;
mod group;
pub mod http;
mod issue_text;
pub mod job_log;
pub mod location;
mod marker;
pub mod markup;
mod reply;
pub mod sync;

pub use api::Forge;
pub use filing::FilingArgs;
pub use fixes::open_pull_requests;
