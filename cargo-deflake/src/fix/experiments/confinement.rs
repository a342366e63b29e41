//! Keeps a planted bug away from the user's files. The trials start from one thread, which may write only where told.

use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::exec::Options;
use crate::fix::judge::Build;
use crate::model::Outcome;
use crate::recipe::Recipe;
use crate::sys;

/// Runs a recipe, until a deadline.
pub type Runner<'a> = &'a dyn Fn(&Recipe, Option<Instant>) -> Result<Option<Outcome>>;

pub fn is_possible() -> bool {
    thread::spawn(|| sys::confine_writes(&[]).is_ok()).join().unwrap_or(false)
}

/// With no `folders`, the tests may write anywhere.
pub fn with_runner<T>(build: Build, folders: Option<&[PathBuf]>, work: impl FnOnce(Runner) -> Result<T>) -> Result<T> {
    let ((ask, asked), (answer, answers)) = (channel::<(Recipe, Option<Instant>)>(), channel());
    let serve = move || {
        folders.map_or(Ok(()), sys::confine_writes)?;
        for (recipe, deadline) in asked {
            let _ =
                answer.send(build.outcome(&recipe, Options { deadline, has_planted_bug: true, ..Options::default() }));
        }
        anyhow::Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(serve);
        work(&move |recipe, deadline| {
            let answer = ask.send((recipe.clone(), deadline)).ok().and_then(|()| answers.recv().ok());
            answer.context("the tests could not be confined to the copy")?
        })
    })
}
