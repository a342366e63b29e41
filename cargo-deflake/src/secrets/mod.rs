//! Keeps tokens away from tests, and secrets out of all that deflake writes.

mod forms;
mod mask;

use std::env;
use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock};

use mask::Mask;
pub use mask::STAND_IN;

/// Forge and model tokens. No test, build or hook is given them.
const TOKENS: &[&str] = &[
    "DEFLAKE_FORGE_TOKEN",
    "DEFLAKE_MODEL_KEY",
    "GITHUB_TOKEN",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "GITLAB_TOKEN",
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
];

static MASK: LazyLock<RwLock<Mask>> = LazyLock::new(|| {
    let variables =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    RwLock::new(Mask::of(variables.flat_map(|(name, value)| forms::of(&name, &value)).collect()))
});

pub fn withhold_tokens(command: &mut Command) -> &mut Command {
    TOKENS.iter().fold(command, |command, name| command.env_remove(name))
}

pub fn withhold_forge_tokens(command: &mut Command) -> &mut Command {
    TOKENS.iter().filter(|name| name.ends_with("_TOKEN")).fold(command, |command, name| command.env_remove(name))
}

/// Also masks the secrets in a variable that is not in deflake's own environment.
pub fn learn(name: &str, value: &str) {
    MASK.write().unwrap_or_else(PoisonError::into_inner).extend(forms::of(name, value));
}

pub fn mask(text: &str) -> String {
    MASK.read().unwrap_or_else(PoisonError::into_inner).apply(text, usize::MIN)
}

/// Masks the value of a program's variable, such as `config.Password`, as that of an environment variable would be.
pub fn mask_value(name: &str, value: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric(), "_");
    Mask::of(forms::of(name.trim_end_matches('_'), value.trim_matches(['"', '\''])).into_iter().collect())
        .apply(value, usize::MIN)
}

/// Masks a test's name or id. A password such as `postgres` is left alone in the path and the function's name, which
/// come from the source and must lead back to it.
pub fn mask_name(name: &str) -> String {
    MASK.read().unwrap_or_else(PoisonError::into_inner).apply(name, name.find('[').unwrap_or(usize::MAX))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_masked_by_the_name_of_its_variable() {
        for name in ["cfg.Password", "SETTINGS['api_token']"] {
            assert!(!super::mask_value(name, "\"hunter2-old\"").contains("hunter2"), "{name}");
        }
        assert_eq!(super::mask_value("cfg.Unit", "\"centimetres\""), "\"centimetres\"");
    }
}
