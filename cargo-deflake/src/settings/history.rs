//! The `[history]` table of the settings.

use std::num::NonZeroU16;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HistorySettings {
    /// Relative to the settings file.
    pub file: Option<PathBuf>,
    pub keep_days: Option<NonZeroU16>,
}
