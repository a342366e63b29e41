//! Reads the JUnit XML of other runners, and matches their names for a test with ours.

mod attempts;
mod counts;
pub mod names;
mod parse;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use jiff::Timestamp;

use crate::exit::Problem;
use crate::model::Status;

const LARGEST_FILE: u64 = 512 << 20;

/// One file's results.
#[derive(Clone, Debug, Default)]
pub struct Results {
    /// A case for each test, in file order.
    pub cases: Vec<Case>,
    pub started: Option<Timestamp>,
    /// How long the whole run took, if the file says.
    pub seconds: Option<f64>,
    pub host: Option<String>,
    /// The `<property>` elements of its suites, by name and value.
    pub properties: Vec<(String, String)>,
    /// Why the file seems to hold less than the run did.
    pub shortfall: Option<String>,
    /// What failed that is no test's own failure: the suite's name, and what the file says of it.
    pub errors: Vec<(String, String)>,
    /// The exit code that its runner gives when tests have failed, if that is known.
    pub failure_code: Option<i32>,
}

#[derive(Clone, Debug)]
pub struct Case {
    /// Our id for the test, or as much of it as the file tells. See [`names::spellings`].
    pub id: String,
    pub suite: String,
    pub classname: String,
    pub name: String,
    pub file: Option<String>,
    /// Of the last attempt: passed, failed or skipped.
    pub status: Status,
    pub seconds: f64,
    /// One line on the failure, or on the reason for a skip.
    pub message: String,
    /// What a failed test printed. It is not masked.
    pub output: String,
    /// The other attempts, which all failed.
    pub reruns: Vec<Rerun>,
}

#[derive(Clone, Debug, Default)]
pub struct Rerun {
    pub seconds: f64,
    pub message: String,
    pub output: String,
}

impl Case {
    pub fn failed_attempts(&self) -> u32 {
        self.reruns.len() as u32 + u32::from(self.status.is_failure())
    }

    /// The message and output of a failed attempt, if there was one.
    pub fn failure(&self) -> Option<(&str, &str)> {
        match self.status.is_failure() {
            true => Some((&self.message, &self.output)),
            false => self.reruns.first().map(|rerun| (rerun.message.as_str(), rerun.output.as_str())),
        }
    }
}

pub fn read(path: &Path) -> Result<Results, Problem> {
    let refuse = |why: String| Problem::Usage(format!("cannot read {}: {why}", path.display()));
    let too_large = || refuse("it is larger than 512 MiB".to_owned());
    let file = File::open(path).map_err(|error| refuse(error.to_string()))?;
    if file.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Err(too_large());
    }
    // A pipe has no length to check beforehand.
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(too_large());
    }
    read_text(&decode(&bytes)).map_err(refuse)
}

/// In the encoding that the XML declares, or that its byte order mark does.
fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    let declared = match quick_xml::Reader::from_reader(bytes).read_event() {
        Ok(quick_xml::events::Event::Decl(head)) => {
            head.encoding().and_then(|label| encoding_rs::Encoding::for_label(&label.ok()?))
        }
        _ => None,
    };
    // A declaration that could be read as ASCII is wrong if it says UTF-16, as .NET's often do.
    declared.map_or(encoding_rs::UTF_8, encoding_rs::Encoding::output_encoding).decode(bytes).0
}

/// The error says what is wrong with the text.
pub fn read_text(text: &str) -> Result<Results, String> {
    // XML counts either as one line feed.
    let text = if text.contains('\r') { &text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
    let (mut results, dialects) = parse::document(text.trim_start_matches('\u{feff}'))?;
    for (case, dialect) in results.cases.iter_mut().zip(&dialects) {
        case.id = names::id(case, *dialect);
    }
    results.failure_code = dialects.first().and_then(|dialect| dialect.failure_code());
    results.cases = attempts::join(results.cases, &dialects);
    Ok(results)
}
