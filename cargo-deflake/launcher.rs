//! `deflake`: starts the `cargo-deflake` beside it, and tells that how the user spells the command.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const VARIABLE: &str = "DEFLAKE_COMMAND";

fn main() -> ExitCode {
    let own = env::current_exe().and_then(dunce::canonicalize).unwrap_or_default();
    let program = own.with_file_name(format!("cargo-deflake{}", env::consts::EXE_SUFFIX));
    let mut command = Command::new(&program);
    command.args(env::args_os().skip(1)).env(VARIABLE, env::var_os(VARIABLE).unwrap_or_else(|| spelling().into()));
    run(&mut command).unwrap_or_else(|error| {
        eprintln!("error: cannot run {}: {error}; install deflake again", program.display());
        ExitCode::from(2)
    })
}

fn spelling() -> String {
    // uv puts this program on the path for the length of one command.
    if env::var_os("UV_RUN_RECURSION_DEPTH").is_some() {
        return "uv run deflake".to_owned();
    }
    let typed = PathBuf::from(env::args_os().next().unwrap_or_default());
    if env::var_os("UV").is_some() && typed.iter().any(|part| part.to_string_lossy().starts_with("archive-v")) {
        return "uvx --from deflake-cli deflake".to_owned();
    }
    let is_searched = |folder: &Path| env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it == folder);
    if typed.parent().is_none_or(|folder| folder.as_os_str().is_empty() || is_searched(folder)) {
        return "deflake".to_owned();
    }
    let typed = typed.to_string_lossy();
    if cfg!(windows) { typed.into_owned() } else { shlex::try_quote(&typed).map_or("deflake".to_owned(), Into::into) }
}

#[cfg(unix)]
fn run(command: &mut Command) -> std::io::Result<ExitCode> {
    Err(std::os::unix::process::CommandExt::exec(command))
}

/// Ctrl-C reaches both programs, and this one must outlast the other.
#[cfg(windows)]
fn run(command: &mut Command) -> std::io::Result<ExitCode> {
    signal_hook::flag::register(signal_hook::consts::SIGINT, std::sync::Arc::default())?;
    Ok(ExitCode::from(command.status()?.code().unwrap_or(1) as u8))
}
