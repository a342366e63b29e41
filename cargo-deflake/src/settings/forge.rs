//! The `[forge]` table of the settings.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ForgeSettings {
    /// The repository's web address.
    pub url: Option<String>,
    pub kind: Option<ForgeKind>,
    /// Accounts whose issues count, beside the token's own.
    pub bots: Vec<String>,
    pub labels: Vec<String>,
    /// The most issues that one run opens.
    pub max_issues: usize,
    /// The most pull requests with fixes that are open at once.
    pub max_pull_requests: usize,
    /// The branch that pull requests go to, if not the repository's default.
    pub base: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    /// Forgejo has the same API.
    #[serde(alias = "forgejo")]
    Gitea,
}

impl Default for ForgeSettings {
    fn default() -> ForgeSettings {
        ForgeSettings {
            url: None,
            kind: None,
            bots: Vec::new(),
            labels: vec!["flaky".to_owned()],
            max_issues: 10,
            max_pull_requests: 3,
            base: None,
        }
    }
}
