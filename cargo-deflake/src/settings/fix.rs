//! The `[fix]` table of the settings.

use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use serde::Deserialize;

use super::Span;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FixSettings {
    /// The most tests that one run of `fix` takes on.
    pub max_tests: Option<NonZeroUsize>,
    /// The most of those that go to a model or an agent.
    pub max_model_tests: usize,
    /// The tries that a model or an agent gets at one test.
    pub attempts: NonZeroU32,
    /// The limit for one of those tries.
    pub attempt_timeout: Span,
    /// The floor under the computed number of fresh trials.
    pub min_runs: u32,
    /// The most bugs that are planted for one test, to see that it still notices them.
    pub planted_bugs: usize,
    /// The limit on a model's answer, with its thinking.
    pub max_tokens: NonZeroU32,
}

impl Default for FixSettings {
    fn default() -> FixSettings {
        FixSettings {
            max_tests: None,
            max_model_tests: 3,
            attempts: NonZeroU32::MIN.saturating_add(2),
            attempt_timeout: Span(Duration::from_secs(15 * 60)),
            min_runs: 20,
            planted_bugs: 40,
            max_tokens: NonZeroU32::MIN.saturating_add(31_999),
        }
    }
}
