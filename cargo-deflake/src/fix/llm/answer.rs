//! A model's answer: a diagnosis, which is checked, and edits.

use std::path::{Component, Path};

use clap::ValueEnum;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::fix::attempt::Case;
use crate::fix::helper::AttemptError;
use crate::report::diagnosis::Category;
use crate::report::{Cause, TestReport};
use crate::sys::RealPath;
use crate::text;

pub const DONE_WHEN: &str = r#"Deflake reruns the failure with your edits, and it is gone. Answer with one JSON object and nothing else:

```json
{
  "cause": "one of polluted, needs-setup, leftover, contention, port, network, race, timing, clock, randomness, timezone, dir-order, environment, unknown",
  "confidence": 0.8,
  "evidence": ["a line copied exactly from the section Its output"],
  "summary": "one sentence on what the edits do and why",
  "edits": [{ "file": "a path from the section Source", "find": "text that occurs exactly once in that file", "replace": "the text to put in its place" }]
}
```

If no honest edit can cure it, give no edits, and say why in "no_patch_reason"; otherwise leave that empty."#;

/// The fields that it shares with the diagnosis record have that record's types.
#[derive(Deserialize)]
struct Answer {
    cause: Cause,
    category: Option<Category>,
    confidence: f64,
    evidence: Vec<String>,
    summary: String,
    #[serde(default)]
    edits: Vec<Edit>,
    no_patch_reason: Option<String>,
}

#[derive(Deserialize)]
struct Edit {
    file: String,
    /// A schema's fields are sent in alphabetical order, and a model must write this one before `replace`.
    #[serde(alias = "search")]
    find: String,
    replace: String,
}

/// `Answer`, for an API that can hold a model to a schema. Strict ones want every field required, and no others allowed.
pub fn schema() -> Value {
    let object = |properties: Value| {
        let required: Vec<&String> = properties.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
        json!({ "type": "object", "required": required, "properties": properties, "additionalProperties": false })
    };
    let causes = Cause::value_variants();
    let text = json!({ "type": "string" });
    object(json!({
        "cause": { "type": "string", "enum": causes },
        "confidence": { "type": "number" },
        "evidence": { "type": "array", "items": text },
        "summary": text,
        "edits": { "type": "array", "items": object(json!({ "file": text, "find": text, "replace": text })) },
        "no_patch_reason": text,
    }))
}

/// Makes the answer's edits in the copy, and gives its summary.
pub fn carry_out(text: &str, case: &Case) -> Result<String, AttemptError> {
    let answer = parse(text, case.test).map_err(|why| AttemptError::Refused(format!("the model's answer {why}")))?;
    if answer.edits.is_empty() {
        return Err(match answer.no_patch_reason.filter(|reason| !reason.is_empty()) {
            Some(reason) => AttemptError::Final(format!("the model gave no patch: {}", text::clip(&reason, 400))),
            None => AttemptError::Refused("the model's answer has neither edits nor a no_patch_reason".to_owned()),
        });
    }
    for edit in &answer.edits {
        let refuse = |why| AttemptError::Refused(format!("the model's edit to {} {why}", text::clip(&edit.file, 200)));
        make(edit, case.root).map_err(refuse)?;
    }
    Ok(text::one_line(&text::clip(&answer.summary, 400)))
}

fn parse(text: &str, test: &TestReport) -> Result<Answer, String> {
    // Models think aloud, and wrap JSON in prose or fences.
    let text = text.rsplit("</think>").next().unwrap_or(text);
    let object = |(at, _)| serde_json::Deserializer::from_str(&text[at..]).into_iter::<Value>().next()?.ok();
    let mut objects = text.match_indices('{').take(200).filter_map(object);
    let value =
        objects.find(|value| value.get("cause").is_some()).ok_or("holds no valid JSON object with a \"cause\"")?;
    let answer: Answer = serde_json::from_value(value).map_err(|error| format!("does not fit the schema: {error}"))?;
    let log = test.failure.as_ref().map_or("", |failure| &failure.output);
    if !(0.0..=1.0).contains(&answer.confidence) {
        return Err("does not fit the schema: confidence must be from 0 to 1".to_owned());
    }
    if answer.category.is_some_and(|category| category != answer.cause.category()) {
        return Err("does not fit the schema: its category is not that of its cause".to_owned());
    }
    if answer.evidence.iter().all(|line| line.trim().is_empty()) && !log.trim().is_empty() {
        return Err("quotes no evidence from the failure's output".to_owned());
    }
    match answer
        .evidence
        .iter()
        .flat_map(|quote| quote.lines())
        .find(|line| !text::printable(log).contains(line.trim()))
    {
        Some(line) => Err(format!("gives evidence that is not in the failure's output: {}", text::clip(line, 200))),
        None => Ok(answer),
    }
}

fn make(edit: &Edit, root: &Path) -> Result<(), String> {
    let is_plain = Path::new(&edit.file)
        .components()
        .all(|part| matches!(part, Component::Normal(name) if name != ".git") || part == Component::CurDir);
    let path = is_plain.then(|| root.join(&edit.file)).ok_or("reaches outside the project")?;
    let path = path.real_path().map_err(|_| "names no file that exists")?;
    if !path.starts_with(root) {
        return Err("reaches outside the project".to_owned());
    }
    if crate::git::ask(root, &["check-ignore", "--", &edit.file]).is_some() {
        return Err("is to an ignored file, which no patch can carry".to_owned());
    }
    let old = std::fs::read_to_string(&path).map_err(|error| format!("failed: {error}"))?;
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let [search, replace] = [&edit.find, &edit.replace].map(|text| text.replace("\r\n", "\n").replace('\n', ending));
    match old.matches(&search).count() {
        1 => std::fs::write(&path, old.replacen(&search, &replace, 1)).map_err(|error| format!("failed: {error}")),
        count => Err(format!("searches for text that occurs {count} times, and not once")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn an_answer_is_found_after_any_chatter_and_a_cut_one_is_refused(
            chatter in r#"([{}\[\]":,é\n\\]|</think>|```json){0,16}"#,
            cut: proptest::sample::Index,
        ) {
            let answer = r#"{"cause": "race", "confidence": 0.5, "evidence": [], "summary": "s"}"#;
            let parse = |answer: &str| parse(&format!("{chatter}\n{answer}"), &TestReport::default());
            assert_eq!(parse(answer).map(|answer| answer.cause), Ok(Cause::Race));
            assert!(parse(&answer[..cut.index(answer.len())]).is_err());
        }
    }
}
