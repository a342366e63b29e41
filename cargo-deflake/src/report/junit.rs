//! `junit.xml`: a case for each test, where flaky and broken tests are failures.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::{Report, Stop, TestReport, Verdict, terminal};
use crate::text::{one_line, printable};

pub fn write(report: &Report, file: &mut dyn Write) -> io::Result<()> {
    let mut xml = Writer::new_with_indent(file, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attribute(("name", "deflake")).write_inner_content(|xml| {
        for tests in report.tests.chunk_by(|a, b| a.unit == b.unit) {
            let binding = || tests.iter().filter(|test| !test.advisory);
            let count =
                |verdicts: &[Verdict]| binding().filter(|test| verdicts.contains(&test.verdict)).count().to_string();
            let attributes = [
                ("name", one_line(&tests[0].unit)),
                ("tests", tests.len().to_string()),
                ("failures", count(&[Verdict::Flaky, Verdict::Broken])),
                ("errors", count(&[Verdict::NotRun])),
                ("skipped", count(&[Verdict::Skipped])),
                ("timestamp", format!("{:.0}", report.started)),
            ];
            let suite = xml
                .create_element("testsuite")
                .with_attributes(attributes.iter().map(|(key, value)| (*key, value.as_str())));
            suite.write_inner_content(|xml| tests.iter().try_for_each(|test| case(xml, test)))?;
        }
        if report.stopped == Some(Stop::Error) {
            // No test may stand for what went wrong, as when a suite could not start.
            let (name, unit, note) =
                ("the hunt is incomplete".to_owned(), "deflake".to_owned(), report.notes.join("\n"));
            let whole = TestReport { name, unit, verdict: Verdict::NotRun, note: Some(note), ..TestReport::default() };
            let suite =
                xml.create_element("testsuite").with_attributes([("name", "deflake"), ("tests", "1"), ("errors", "1")]);
            suite.write_inner_content(|xml| case(xml, &whole))?;
        }
        Ok(())
    })?;
    Ok(())
}

fn case(xml: &mut Writer<&mut dyn Write>, test: &TestReport) -> io::Result<()> {
    let (name, unit, time) = (one_line(&test.name), one_line(&test.unit), format!("{:.6}", test.seconds));
    let element = xml.create_element("testcase").with_attributes([
        ("name", name.as_str()),
        ("classname", &unit),
        ("time", &time),
    ]);
    let tag = match test.verdict {
        Verdict::Passed => return element.write_empty().map(drop),
        _ if test.advisory => "system-err",
        Verdict::Flaky | Verdict::Broken => "failure",
        Verdict::NotRun => "error",
        Verdict::Skipped => "skipped",
        Verdict::Unconfirmed => "system-err",
    };
    let rows = terminal::rows(test).into_iter().map(|(key, value)| format!("{key}: {value}\n"));
    let body: String = rows.chain(test.failure.iter().map(|failure| format!("\n{}", failure.output))).collect();
    let message = format!("{}, {}", test.verdict.name(), terminal::counts(test));
    element.write_inner_content(|xml| {
        let attributes = [("message", message.as_str()), ("type", test.verdict.name())];
        let inner = xml
            .create_element(tag)
            .with_attributes(attributes.into_iter().filter(|_| matches!(tag, "failure" | "error")));
        inner.write_text_content(BytesText::new(&printable(&body))).map(drop)
    })?;
    Ok(())
}
