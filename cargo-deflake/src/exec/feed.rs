//! Passes what a process writes to its runner's decoder, and the events on to its progress.

use std::fs::File;
use std::io::{self, Read};
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::progress::Progress;
use crate::excerpt::Lines;
use crate::runners::{Decoder, Event, Results};
use crate::sys::Stream;

pub struct Feed {
    pub results: Results,
    lines: Lines,
    file: Option<File>,
}

impl Feed {
    pub fn new(results: Results) -> Result<Feed> {
        let file = if let Results::File(path, _) = &results { Some(File::open(path)) } else { None };
        Ok(Feed {
            file: file.transpose().context("cannot read the runner's events")?,
            results,
            lines: Lines::default(),
        })
    }

    pub fn begin(&mut self, first_test: usize, progress: &mut Progress) {
        match self.decoder() {
            Some(decoder) => decoder.begin(&mut |event| progress.apply(event)),
            None => progress.apply(Event::Started(first_test)),
        }
    }

    /// Takes the output that `wait` passes on, and any new events.
    pub fn pump<T>(
        &mut self,
        wait: impl FnOnce(&mut dyn FnMut(Stream, &[u8])) -> io::Result<T>,
        progress: &mut Progress,
    ) -> io::Result<T> {
        let state = wait(&mut |stream, bytes| match (&mut self.results, stream) {
            (Results::Stdout(decoder), Stream::Stdout) | (Results::Stderr(decoder), Stream::Stderr) => {
                self.lines.feed(bytes, |line| decoder.decode(line, &mut |event| progress.apply(event)));
            }
            _ => progress.output.push(bytes),
        })?;
        if let (Some(file), Results::File(_, decoder)) = (&mut self.file, &mut self.results) {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            self.lines.feed(&bytes, |line| decoder.decode(line, &mut |event| progress.apply(event)));
        }
        Ok(state)
    }

    pub fn finish(&mut self, status: ExitStatus, progress: &mut Progress) {
        self.decoder().into_iter().for_each(|decoder| decoder.finish(status, &mut |event| progress.apply(event)));
    }

    /// Whether the tests' results account for how the process ended.
    pub fn explains(&mut self, status: ExitStatus, progress: &Progress) -> bool {
        status.success()
            || (progress.any_failed && self.decoder().is_none_or(|decoder| decoder.means_failed_tests(status)))
    }

    fn decoder(&mut self) -> Option<&mut Box<dyn Decoder>> {
        match &mut self.results {
            Results::Stdout(decoder) | Results::Stderr(decoder) | Results::File(_, decoder) => Some(decoder),
            Results::ExitCode(_) => None,
        }
    }
}
