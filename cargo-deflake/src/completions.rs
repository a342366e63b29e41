//! Completion scripts, which serve `deflake`, `cargo-deflake` and `cargo deflake`.

use clap_complete::Shell;

use crate::exit::Exit;

/// Cargo's own script completes no outside subcommand, so this stands in front of it.
const BASH: &str = r#"complete -F _deflake -o bashdefault -o default cargo-deflake
declare -F _cargo >/dev/null || _completion_loader cargo 2>/dev/null
_deflake_in_cargo() {
    if [[ ${COMP_WORDS[1]} == deflake && $COMP_CWORD -gt 1 ]]; then
        local COMP_WORDS=("${COMP_WORDS[@]:1}") COMP_CWORD=$((COMP_CWORD - 1))
        _deflake deflake "$2" "$3"
    elif declare -F _cargo >/dev/null; then
        _cargo "$@"
    fi
}
complete -F _deflake_in_cargo -o bashdefault -o default cargo
"#;

const FISH: &str = r#"complete -c cargo-deflake -w deflake
complete -c cargo -n '__fish_seen_subcommand_from deflake' -f -a '(complete -C (string replace -r "^\S+\s+" "" -- (commandline -cp)))'
"#;

pub fn print(shell: Shell, command: clap::Command) -> Exit {
    let script = |name: &'static str| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone().name(name), name, &mut script);
        String::from_utf8_lossy(&script).into_owned()
    };
    crate::text::print(&match shell {
        Shell::Bash => script("deflake") + BASH,
        Shell::Fish => script("deflake") + FISH,
        // Cargo's script calls the function of this name.
        Shell::Zsh => script("cargo-deflake").replacen("#compdef cargo-deflake", "#compdef cargo-deflake deflake", 1),
        Shell::PowerShell => {
            script("deflake").replacen("-CommandName 'deflake'", "-CommandName 'deflake', 'cargo-deflake'", 1)
        }
        _ => script("deflake") + &script("cargo-deflake"),
    });
    Exit::Clean
}
