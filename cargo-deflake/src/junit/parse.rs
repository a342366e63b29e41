//! Walks the XML. No entity is ever expanded and nothing outside the text is read.

use jiff::Timestamp;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::counts::{self, Counted, Counts};
use super::names::Dialect;
use super::{Case, Rerun, Results};
use crate::model::Status;
use crate::text;

const DEEPEST: usize = 200;
/// Of one attempt's output, in bytes.
const LONGEST_OUTPUT: usize = 256 << 10;

/// Each `<testcase>` as it stands, without an id, and the dialect that it is written in.
pub fn document(xml: &str) -> Result<(Results, Vec<Dialect>), String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut walk = Walk::default();
    loop {
        let event = reader.read_event().map_err(|error| {
            let at = reader.error_position() as usize;
            let line = 1 + xml.bytes().take(at).filter(|&byte| byte == b'\n').count();
            match error {
                quick_xml::Error::Syntax(_) if reader.buffer_position() as usize + 1 >= xml.len() => {
                    format!("it is cut off at line {line}")
                }
                error => format!("it is not well-formed XML at line {line}: {}", text::one_line(&error.to_string())),
            }
        })?;
        match event {
            Event::Start(tag) => walk.open(&tag)?,
            Event::End(_) => walk.close(),
            Event::Text(content) => walk.text(&String::from_utf8_lossy(&content)),
            Event::CData(content) => walk.text(&String::from_utf8_lossy(&content)),
            Event::GeneralRef(reference) => walk.text(&resolve(&reference)),
            Event::DocType(content) if String::from_utf8_lossy(&content).contains("<!ENTITY") => {
                return Err("it declares XML entities, which JUnit files never need".to_owned());
            }
            Event::Eof => return walk.finish(),
            _ => {}
        }
    }
}

fn resolve(reference: &BytesRef) -> String {
    let name = String::from_utf8_lossy(reference);
    match reference.resolve_char_ref() {
        Ok(Some(character)) => character.into(),
        _ => resolve_xml_entity(&name).map_or_else(|| format!("&{name};"), str::to_owned),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Element {
    Suite,
    Case,
    Rerun,
    /// Its text belongs to the attempt's output.
    Output,
    /// An error of a suite itself.
    Error,
    Other,
}

struct Suite {
    name: String,
    file: Option<String>,
    dialect: Dialect,
    announced: Counts,
    before: Counts,
}

#[derive(Default)]
struct Walk {
    results: Results,
    dialects: Vec<Dialect>,
    open: Vec<Element>,
    suites: Vec<Suite>,
    case: Option<Case>,
    saw_root: bool,
    counts: Counts,
    counted: Vec<Counted>,
    /// What the failures of the open case state, before any tidying.
    stated: Vec<String>,
    /// The open case has a `flaky` element, which says that it passed in the end.
    recovered: bool,
}

impl Walk {
    fn open(&mut self, tag: &BytesStart) -> Result<(), String> {
        if self.open.len() >= DEEPEST {
            return Err(format!("its elements nest more than {DEEPEST} deep"));
        }
        let name = String::from_utf8_lossy(tag.local_name().into_inner());
        let attributes = Attributes::of(tag);
        let element = match (name.as_ref(), &mut self.case) {
            ("testsuites" | "testsuite", None) => self.open_suite(&attributes),
            _ if self.open.is_empty() => {
                return Err(format!("it is not JUnit XML: it starts with <{}>", text::clip(&name, 40)));
            }
            ("testcase", None) => self.open_case(&attributes),
            ("property", None) => {
                self.open_property(&attributes);
                Element::Other
            }
            ("failure" | "error", None) => {
                let suite = self.suites.last().map(|suite| suite.name.clone()).unwrap_or_default();
                self.results.errors.push((suite, format!("{}\n", attributes.message())));
                self.counts.failures += 1;
                Element::Error
            }
            ("failure" | "error", Some(case)) => {
                self.stated.push(attributes.message());
                if self.stated.len() == 1 {
                    (case.status, case.message) = (Status::Failed, attributes.message());
                }
                Element::Output
            }
            ("skipped", Some(case)) if !case.status.is_failure() => {
                (case.status, case.message) = (Status::Skipped, attributes.message());
                Element::Other
            }
            ("flakyFailure" | "flakyError" | "rerunFailure" | "rerunError" | "rerun", Some(case)) => {
                let (seconds, message) = (attributes.seconds(), attributes.message());
                case.reruns.push(Rerun { seconds, message, output: String::new() });
                self.recovered |= name.starts_with("flaky");
                Element::Rerun
            }
            ("system-out" | "system-err" | "stackTrace", Some(_)) => Element::Output,
            _ => Element::Other,
        };
        self.open.push(element);
        Ok(())
    }

    fn open_suite(&mut self, attributes: &Attributes) -> Element {
        let results = &mut self.results;
        results.started = results.started.or_else(|| timestamp(attributes.get("timestamp")?));
        results.host = results.host.take().or_else(|| attributes.get("hostname").map(str::to_owned));
        if !self.saw_root {
            results.seconds = Some(attributes.seconds()).filter(|&seconds| seconds > 0.0);
        }
        let name = attributes.get("name").unwrap_or_default();
        let inherited = self.suites.last().map(|suite| suite.dialect).filter(|&dialect| dialect != Dialect::Unknown);
        let count = |key| attributes.get(key).and_then(|count| count.parse().ok()).unwrap_or(0_usize);
        self.suites.push(Suite {
            name: name.to_owned(),
            file: attributes.get("file").or(attributes.get("filepath")).map(str::to_owned),
            dialect: inherited.unwrap_or_else(|| Dialect::of_suite(name, attributes.get("uuid").is_some())),
            announced: Counts {
                attempts: count("tests"),
                failures: count("failures").saturating_add(count("errors")),
                skips: count("skipped"),
            },
            before: self.counts,
        });
        self.saw_root = true;
        Element::Suite
    }

    fn open_property(&mut self, attributes: &Attributes) {
        let [name, value] = ["name", "value"].map(|key| attributes.get(key).unwrap_or_default().to_owned());
        if let ("go.version", Some(suite)) = (name.as_str(), self.suites.last_mut()) {
            suite.dialect = Dialect::Go;
        }
        self.results.properties.push((name, value));
    }

    fn open_case(&mut self, attributes: &Attributes) -> Element {
        let owned = |key| attributes.get(key).map(str::to_owned);
        let status = match attributes.get("status").map(str::to_ascii_lowercase).as_deref() {
            Some("notrun" | "disabled" | "skipped") => Status::Skipped,
            Some("fail" | "failed" | "failure" | "error" | "errored") => Status::Failed,
            _ => Status::Passed,
        };
        self.case = Some(Case {
            id: String::new(),
            suite: self.suites.last().map(|suite| suite.name.clone()).unwrap_or_default(),
            classname: owned("classname").unwrap_or_default(),
            name: owned("name").unwrap_or_default(),
            file: owned("file").or_else(|| self.suites.iter().rev().find_map(|suite| suite.file.clone())),
            status,
            seconds: attributes.seconds(),
            message: String::new(),
            output: String::new(),
            reruns: Vec::new(),
        });
        Element::Case
    }

    fn text(&mut self, text: &str) {
        let output = match (&mut self.case, self.open.last(), self.results.errors.last_mut()) {
            (Some(case), Some(Element::Output | Element::Rerun), _) => match case.reruns.last_mut() {
                Some(rerun) if self.open.contains(&Element::Rerun) => &mut rerun.output,
                _ => &mut case.output,
            },
            (None, Some(Element::Error), Some((_, error))) => error,
            _ => return,
        };
        let room = LONGEST_OUTPUT.saturating_sub(output.len()).min(text.len());
        output.push_str((0..=room).rev().find_map(|end| text.get(..end)).unwrap_or_default());
    }

    fn close(&mut self) {
        self.text("\n");
        match self.open.pop() {
            Some(Element::Suite) => self.close_suite(),
            Some(Element::Case) => self.close_case(),
            _ => {}
        }
    }

    fn close_suite(&mut self) {
        let Some(Suite { name, dialect, announced, before, .. }) = self.suites.pop() else { return };
        self.counted.push(Counted { name, dialect, announced, held: self.counts - before });
    }

    fn close_case(&mut self) {
        let Some(mut case) = self.case.take() else { return };
        // nextest can be set to add a `<failure>` to such a test.
        if std::mem::take(&mut self.recovered) {
            case.status = Status::Passed;
        }
        let stated = std::mem::take(&mut self.stated);
        self.counts.attempts += 1 + case.reruns.len();
        self.counts.failures += stated.len().max(case.status.is_failure().into()) + case.reruns.len();
        self.counts.skips += usize::from(case.status == Status::Skipped);
        // pytest leaves one for the test that it was in when it was interrupted.
        if case.name.is_empty() && case.classname.is_empty() && case.status == Status::Passed {
            self.results.shortfall = Some("a test has no name and no result, as when a run is interrupted".to_owned());
            return;
        }
        if case.status.is_failure() {
            tidy(&mut case.message, &mut case.output);
        } else {
            case.output = String::new();
        }
        case.reruns.iter_mut().for_each(|rerun| tidy(&mut rerun.message, &mut rerun.output));
        let declared = self.suites.last().map_or(Dialect::Unknown, |suite| suite.dialect);
        let dialect = declared.or_guess(&case);
        if stated.iter().any(|stated| dialect.is_outside_tests(&case, stated)) {
            self.results.errors.push((case.name.clone(), format!("{}\n{}", case.message, case.output)));
        }
        self.dialects.push(dialect);
        self.results.cases.push(case);
    }

    fn finish(mut self) -> Result<(Results, Vec<Dialect>), String> {
        counts::check(&self.counted, &mut self.results);
        match (self.saw_root, self.open.is_empty()) {
            (true, true) => Ok((self.results, self.dialects)),
            (true, false) => Err(format!("it is cut off after {}", text::count(self.results.cases.len(), "test"))),
            (false, _) => Err("it is empty, or not JUnit XML: it has no <testsuite>".to_owned()),
        }
    }
}

/// Makes the message one line, and fills either from the other when a runner gave only one.
fn tidy(message: &mut String, output: &mut String) {
    *output = output.replace("\r\n", "\n").trim().to_owned();
    if output.is_empty() {
        output.clone_from(message);
    }
    let says_nothing = matches!(message.trim(), "" | "Failed") || message.contains("panicked at");
    let is_go_banner = |line: &&str| ["=== ", "--- FAIL"].iter().any(|banner| line.trim_start().starts_with(banner));
    let source = match says_nothing {
        true => output.split_inclusive('\n').filter(|line| !is_go_banner(line)).collect(),
        false => message.clone(),
    };
    *message = crate::model::Failure::from_output(Status::Failed, source).message;
}

/// Most runners give no zone. UTC is what CI machines are set to.
fn timestamp(text: &str) -> Option<Timestamp> {
    text.parse().or_else(|_| format!("{text}Z").parse()).ok()
}

struct Attributes(Vec<(String, String)>);

impl Attributes {
    fn of(tag: &BytesStart) -> Attributes {
        let mut attributes = tag.attributes();
        // The check for repeated names takes quadratic time.
        let pairs = attributes.with_checks(false).flatten().map(|attribute| {
            let raw = String::from_utf8_lossy(&attribute.value);
            let value = unescape(&raw).map_or_else(|_| raw.to_string(), |value| value.into_owned());
            (String::from_utf8_lossy(attribute.key.as_ref()).into_owned(), value)
        });
        Attributes(pairs.collect())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, value)| name == key && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn message(&self) -> String {
        self.get("message").unwrap_or_default().to_owned()
    }

    /// Old Surefire groups thousands with commas, and some locales write a decimal comma.
    fn seconds(&self) -> f64 {
        let time = self.get("time").unwrap_or_default().trim();
        let time = if time.contains('.') { time.replace(',', "") } else { time.replace(',', ".") };
        time.parse().ok().filter(|seconds| (0.0..1e8).contains(seconds)).unwrap_or(0.0)
    }
}
