//! Who is asked when no built-in repair holds: a coding agent or a model, and only on request.

use anyhow::Result;

use super::attempt::{Attempt, Case};
use super::brief::Brief;
use super::judge::{Mark, Ruling};
use super::{agent, llm};
use crate::text;

#[derive(clap::Args)]
#[command(next_help_heading = "Where no built-in repair holds")]
pub struct HelperFlags {
    /// A shell command for a coding agent. It runs in the copy, with the brief on stdin and in the file $DEFLAKE_BRIEF
    #[arg(long, value_name = "CMD", conflicts_with = "model_url")]
    agent: Option<String>,
    /// A model's API, such as https://api.openai.com/v1. The key is read from DEFLAKE_MODEL_KEY
    #[arg(long, value_name = "URL", requires = "model")]
    model_url: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME", requires = "model_url")]
    model: Option<String>,
    /// The API's format [default: anthropic if the URL is Anthropic's or ends in /messages, else openai]
    #[arg(long, value_name = "FORMAT", value_enum, requires = "model_url")]
    model_api: Option<llm::Api>,
}

pub enum Helper {
    Agent(String),
    Model(llm::Client),
}

/// What came back. If there is a change to judge, it is in the copy.
pub struct Reply {
    pub transcript: String,
    /// A summary of the change, or why there is none.
    pub change: Result<String, AttemptError>,
}

pub enum AttemptError {
    /// Another attempt may do better.
    Refused(String),
    /// Another attempt would end the same way.
    Final(String),
}

impl HelperFlags {
    pub fn choose(&self) -> Result<Option<Helper>> {
        Ok(match (&self.agent, self.model_url.as_ref().zip(self.model.as_ref())) {
            (Some(command), _) => Some(Helper::Agent(command.clone())),
            (_, Some((url, name))) => Some(Helper::Model(llm::Client::new(url, name, self.model_api)?)),
            _ => None,
        })
    }
}

impl Helper {
    pub fn done_when(&self) -> &'static str {
        match self {
            Helper::Agent(_) => agent::DONE_WHEN,
            Helper::Model(_) => llm::DONE_WHEN,
        }
    }

    /// Adds one attempt, and says whether it is the last.
    pub fn attempt(&self, case: &Case, brief: &Brief, nth: u32, attempts: &mut Vec<Attempt>) -> Result<bool> {
        let task = format!("{}{}", brief.text, attempts.iter().rev().take(2).rev().map(feedback).collect::<String>());
        let (name, work_copy) = (text::one_line(&case.test.name), case.judge.work_copy);
        let (author, reply) = match self {
            Helper::Agent(command) => {
                text::say(&format!("{name}: attempt {nth} by the agent, which can read the whole copy of the project"));
                ("the agent", agent::run(command, &task, case)?)
            }
            Helper::Model(client) => {
                let files = text::one_line(&brief.files.join(", "));
                text::say(&format!(
                    "{name}: attempt {nth}: sending {} the failure, commit subjects and source from {files} ({} bytes)",
                    client.origin,
                    task.len()
                ));
                ("the model", client.ask(task, case)?)
            }
        };
        let is_final = matches!(reply.change, Err(AttemptError::Final(_)));
        let after = work_copy.record()?;
        if matches!(self, Helper::Agent(_)) {
            // Only what is in the patch may count, so whatever it did to ignored files must go.
            work_copy.refill()?;
        }
        let attempt = match reply.change {
            Ok(summary) => case.judge_state(author, &summary, &after)?,
            Err(AttemptError::Refused(why) | AttemptError::Final(why)) => {
                let ruling = Ruling::of(Mark::Refused, crate::secrets::mask(&why));
                Attempt { author, summary: "no change".to_owned(), patch: None, ruling, transcript: String::new() }
            }
        };
        let holds = attempt.ruling.holds();
        if !holds {
            text::say(&format!("{name}: attempt {nth} is refused: {}", attempt.ruling.reason()));
        }
        attempts.push(Attempt { transcript: reply.transcript, ..attempt });
        Ok(holds || is_final)
    }
}

fn feedback(attempt: &Attempt) -> String {
    let block = |language, text: &str| text::markdown_block(language, &text::clip(text, 4000));
    let patch = attempt.patch.as_ref().map(|patch| block("diff", &String::from_utf8_lossy(patch)));
    let reasons =
        block("text", &format!("{}{}", attempt.ruling.rows(), attempt.ruling.output.as_deref().unwrap_or_default()));
    let text = format!(
        "## An earlier attempt was refused\n\nIt has been undone.\n\n{}\n{reasons}\n\n",
        patch.unwrap_or_default()
    );
    crate::secrets::mask(&text)
}
