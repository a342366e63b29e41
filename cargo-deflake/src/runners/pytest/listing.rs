//! Collects the tests, and says why if that fails.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::events::{Listing, Message};
use super::invocation::{Invocation, write_plan};
use super::project;
use crate::excerpt::Excerpt;
use crate::exit::Problem;
use crate::probe::{Arena, Entry, Setup};
use crate::runners::{NotInstalled, Request};
use crate::sys::{self, RunOptions};
use crate::text;

const NO_TESTS_COLLECTED: i32 = 5;

/// Lists with the first of the project's interpreters that has pytest.
pub fn with_any(invocation: &mut Invocation, request: Request) -> Result<(Option<Listing>, bool)> {
    let mut lacking = Vec::new();
    for words in project::ways_to_start(request.spec)? {
        invocation.words = words;
        match list(invocation, request.query.scratch.probe()).map_err(anyhow::Error::downcast) {
            Ok(found) => return Ok(found),
            Err(Ok(NotInstalled(why))) => lacking.push(why),
            Err(Err(error)) => return Err(error),
        }
    }
    let advice = project::how_to_install(&invocation.folder);
    Err(NotInstalled(format!("cannot find pytest ({}); {advice}", lacking.join("; "))).into())
}

/// The tests, if there are any, and whether the probe loaded.
fn list(invocation: &Invocation, library: Option<&Path>) -> Result<(Option<Listing>, bool)> {
    let program = invocation.words[0].display();
    let (plan, events) = write_plan(&invocation.home, json!({ "mode": "list" }))?;
    let mut command = invocation.command(1, &plan, true);
    let arena = library.map(|_| Arena::new(&Entry::Markers, &Setup::default())).transpose()?;
    arena.iter().zip(library).for_each(|(arena, library)| arena.attach(&mut command, library));
    let done = match sys::finish(&mut command, RunOptions::default()) {
        Err(error) if error.downcast_ref::<std::io::Error>().is_some() => {
            return Err(NotInstalled(format!("{program} does not run")).into());
        }
        done => done?,
    };
    let (mut listing, mut errors) = (None, Vec::new());
    for message in fs::read_to_string(&events)?.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match message {
            Message::Listed(listed) => listing = Some(listed),
            Message::Uncollected { name, output } => errors.push(format!("{name}:\n{output}")),
            _ => {}
        }
    }
    let output = format!("{}{}", done.stdout, done.stderr);
    let shown = |text: &str| text::printable(&crate::secrets::mask(&Excerpt::of(text.trim())));
    let problem = match listing {
        Some(_) => return Ok((listing, arena.is_some_and(|arena| arena.was_loaded()))),
        None if done.status.code() == Some(NO_TESTS_COLLECTED) => return Ok((None, false)),
        None if done.stderr.trim_end().ends_with("No module named pytest") || done.status.code() == Some(127) => {
            return Err(NotInstalled(format!("{program} does not have it")).into());
        }
        None if !errors.is_empty() => format!("pytest could not collect {}", shown(&errors.join("\n\n"))),
        None => format!(
            "pytest did not list its tests ({}); deflake needs pytest 7 and Python 3.8, or later ones:\n{}",
            done.status,
            shown(&output)
        ),
    };
    Err(Problem::NoSuite(problem).into())
}
