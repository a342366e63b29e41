//! `cargo deflake lsp`: the lint as a language server on standard input and output.

mod document;
mod positions;
mod transport;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use serde_json::{Value, json};

use crate::exit::Exit;
use document::Document;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo deflake lsp    the command to give an editor; it speaks on stdin and stdout"
)]
pub struct Args {
    /// Accepted because editors pass it; there is no other transport
    #[arg(long, hide = true)]
    stdio: bool,
}

pub fn run(_: Args) -> Result<Exit> {
    Server::default().serve()
}

#[derive(Default)]
struct Server {
    /// The open documents, by URI.
    documents: BTreeMap<String, Document>,
    /// The URIs whose diagnostics are out of date.
    changed: BTreeSet<String>,
    /// The last fault in the settings that the user was shown.
    complaint: Option<String>,
}

impl Server {
    fn serve(mut self) -> Result<Exit> {
        let (messages, mut shut_down) = (transport::receive(), false);
        loop {
            // Keystrokes that have queued up are linted once.
            let message = match messages.try_recv() {
                Ok(message) => Some(message),
                Err(_) => self.publish().map(|()| messages.recv().ok())?,
            };
            match message.transpose().context("the editor sent something that is not a message")? {
                Some(Message::Request(request)) => {
                    self.publish()?;
                    shut_down |= request.method == "shutdown";
                    transport::send(self.answer(request))?;
                }
                Some(Message::Notification(notice)) if notice.method != "exit" => self.observe(&notice)?,
                Some(Message::Response(_)) => {}
                // The protocol asks for 1 when the editor leaves without a shutdown.
                _ => return Ok(if shut_down { Exit::Clean } else { Exit::Found }),
            }
        }
    }

    fn observe(&mut self, Notification { method, params }: &Notification) -> Result<()> {
        let item = &params["textDocument"];
        let uri = item["uri"].as_str().unwrap_or("").to_owned();
        match method.as_str() {
            "textDocument/didOpen" => {
                self.documents.extend(Document::open(&uri, item).map(|document| (uri.clone(), document)));
                self.changed.insert(uri);
            }
            "textDocument/didChange" => {
                if let Some(document) = self.documents.get_mut(&uri) {
                    document.edit(params);
                    self.changed.insert(uri);
                }
            }
            "textDocument/didClose" if self.documents.remove(&uri).is_some() => {
                notify("textDocument/publishDiagnostics", json!({ "uri": uri, "diagnostics": [] }))?;
            }
            // The saved file may hold settings, or declare another file to be a test module.
            "textDocument/didSave" | "workspace/didChangeWatchedFiles" => {
                self.changed.extend(self.documents.keys().cloned())
            }
            _ => {}
        }
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        for uri in std::mem::take(&mut self.changed) {
            let Some(document) = self.documents.get_mut(&uri) else { continue };
            let complaint = document
                .lint()
                .err()
                .map(|error| console::strip_ansi_codes(&format!("deflake: {error:#}")).into_owned());
            let params = json!({ "uri": uri, "version": document.version, "diagnostics": document.diagnostics() });
            if complaint.is_some() && complaint != self.complaint {
                notify("window/showMessage", json!({ "type": 1, "message": complaint }))?;
            }
            self.complaint = complaint;
            notify("textDocument/publishDiagnostics", params)?;
        }
        Ok(())
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        match method.as_str() {
            "initialize" => {
                let capabilities = json!({
                    "textDocumentSync": { "openClose": true, "change": 1, "save": true },
                    "codeActionProvider": { "codeActionKinds": ["quickfix"] },
                });
                let about = json!({ "name": "deflake", "version": env!("CARGO_PKG_VERSION") });
                Response::new_ok(id, json!({ "capabilities": capabilities, "serverInfo": about }))
            }
            "shutdown" => Response::new_ok(id, Value::Null),
            "textDocument/codeAction" => {
                let uri = params["textDocument"]["uri"].as_str().unwrap_or("");
                let actions = self.documents.get(uri).map(|document| document.actions(uri, &params["range"]));
                Response::new_ok(id, actions.unwrap_or_default())
            }
            _ => Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("deflake does not offer {method}")),
        }
    }
}

fn notify(method: &str, params: Value) -> Result<()> {
    Ok(transport::send(Notification { method: method.to_owned(), params })?)
}
