//! The language server: errors as one types, types on hover, definitions, and remarks on loops.
//!
//! One thread reads messages, one runs the optimiser, and the caller's does all else. It takes
//! their events in order, and reads a changed text only when asked about it or when idle, so a
//! burst of keystrokes costs one parse.

mod answers;
mod document;
mod optimizer;
mod remarks;
mod text;
mod transport;

use crate::diag::{Diagnostic, Result};
use crate::target::Target;
use document::Document;
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use optimizer::{Finished, Optimizer};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::io::{self, BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use text::{Change, Position};

/// What the server waits for.
enum Event {
    Message(Message),
    /// A message that is not JSON-RPC, and what is wrong with it.
    Malformed(String),
    Remarks(Finished),
    /// The end of the input, or an error after which its messages cannot be told apart.
    End(io::Result<()>),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Running,
    ShutDown,
}

struct Server<'o> {
    output: &'o mut dyn Write,
    phase: Phase,
    documents: FxHashMap<String, Document>,
    optimizer: Option<Optimizer>,
}

/// The parameters of every message about a document. Each message has only some.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    text_document: DocumentParams,
    #[serde(default)]
    content_changes: Vec<Change>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct DocumentParams {
    uri: String,
    version: Option<i64>,
    text: Option<String>,
}

/// Serves one editor until it leaves. There are remarks if there is a CPU for them to be about.
pub fn serve(
    input: impl BufRead + Send + 'static,
    output: &mut dyn Write,
    remarks_for: Option<Target>,
) -> Result<()> {
    let (sender, events) = mpsc::channel();
    let optimizer = remarks_for.and_then(|target| Optimizer::start(target, sender.clone()));
    std::thread::spawn(move || transport::listen(input, &sender));
    let documents = FxHashMap::default();
    let mut server = Server { output, phase: Phase::Starting, documents, optimizer };
    match server.run(&events) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::error(format!("cannot talk to the editor: {cause}")))
        }
        Ok(false) => Err(Diagnostic::error("the editor sent `exit` before `shutdown`")),
        _ => Ok(()),
    }
}

impl Server<'_> {
    /// Takes events to the end, and tells whether that came as the protocol says it should.
    fn run(&mut self, events: &mpsc::Receiver<Event>) -> io::Result<bool> {
        loop {
            let event = match events.try_recv() {
                Ok(event) => event,
                Err(_) => {
                    self.publish()?;
                    events.recv().expect("the reader ends with an event")
                }
            };
            match event {
                Event::Message(Message::Notification(it)) if it.method == "exit" => {
                    return Ok(self.phase == Phase::ShutDown);
                }
                Event::Message(Message::Notification(it)) => self.take(it)?,
                Event::Message(Message::Request(request)) => self.respond(request)?,
                Event::Message(Message::Response(_)) => {}
                Event::Malformed(problem) => self.log(&problem)?,
                Event::Remarks(Finished { uri, ticket, remarks }) => {
                    if let Some(document) = self.documents.get_mut(&uri) {
                        document.add_remarks(&ticket, remarks);
                    }
                }
                Event::End(outcome) => return outcome.map(|()| true),
            }
        }
    }

    fn respond(&mut self, Request { id, method, params }: Request) -> io::Result<()> {
        let answer = catch_unwind(AssertUnwindSafe(|| self.answer(&method, params)));
        let bug = || Err((ErrorCode::InternalError, format!("a bug stopped `{method}`")));
        let response = match answer.unwrap_or_else(|_| bug()) {
            Ok(result) => Response::new_ok(id, result),
            Err((code, message)) => Response::new_err(id, code as i32, message),
        };
        Message::from(response).write(&mut self.output)
    }

    fn answer(&mut self, method: &str, params: Json) -> Result<Json, (ErrorCode, String)> {
        let answer = match (self.phase, method) {
            (Phase::Starting, "initialize") => {
                self.phase = Phase::Running;
                return Ok(introduction());
            }
            (Phase::Starting, _) => {
                return Err((ErrorCode::ServerNotInitialized, "`initialize` comes first".into()));
            }
            (Phase::ShutDown, _) | (Phase::Running, "initialize") => {
                return Err((ErrorCode::InvalidRequest, format!("it is too late for `{method}`")));
            }
            (_, "shutdown") => {
                self.phase = Phase::ShutDown;
                self.documents.clear();
                return Ok(Json::Null);
            }
            (_, "textDocument/hover") => answers::hover,
            (_, "textDocument/definition") => answers::definition,
            _ => return Err((ErrorCode::MethodNotFound, format!("unknown method `{method}`"))),
        };
        let invalid = |problem| (ErrorCode::InvalidParams, problem);
        let params = Params::deserialize(params).map_err(|cause| invalid(cause.to_string()))?;
        let position = params.position.ok_or_else(|| invalid("there is no `position`".into()))?;
        let document = self.documents.get(&params.text_document.uri);
        Ok(document.and_then(|document| answer(document, position)).into())
    }

    fn take(&mut self, Notification { method, params }: Notification) -> io::Result<()> {
        let event =
            method.strip_prefix("textDocument/did").filter(|_| self.phase == Phase::Running);
        let Some(event @ ("Open" | "Change" | "Close")) = event else { return Ok(()) };
        let Params { text_document, content_changes, .. } = match Params::deserialize(params) {
            Ok(params) => params,
            Err(cause) => return self.log(&format!("ignored `{method}`: {cause}")),
        };
        let DocumentParams { uri, version, text } = text_document;
        match (event, self.documents.get_mut(&uri)) {
            ("Open", _) => {
                let document = Document::new(uri.clone(), version, text.unwrap_or_default());
                self.documents.insert(uri, document);
            }
            ("Change", Some(document)) => document.edit(version, content_changes),
            ("Close", Some(_)) => {
                self.documents.remove(&uri);
                self.send_diagnostics(json!({ "uri": uri, "diagnostics": [] }))?;
            }
            _ => self.log(&format!("ignored `{method}`: `{uri}` is not open"))?,
        }
        Ok(())
    }

    /// Sends the diagnostics that have changed, and has the optimiser look at each new valid text.
    fn publish(&mut self) -> io::Result<()> {
        let mut news = Vec::new();
        for document in self.documents.values_mut() {
            news.extend(document.take_news());
            if let Some(optimizer) = &self.optimizer
                && let Some(job) = document.take_job()
            {
                optimizer.submit(job);
            }
        }
        news.into_iter().try_for_each(|params| self.send_diagnostics(params))
    }

    fn send_diagnostics(&mut self, params: Json) -> io::Result<()> {
        self.notify("textDocument/publishDiagnostics", params)
    }

    fn log(&mut self, problem: &str) -> io::Result<()> {
        const WARNING: u8 = 2;
        self.notify("window/logMessage", json!({ "type": WARNING, "message": problem }))
    }

    fn notify(&mut self, method: &str, params: Json) -> io::Result<()> {
        Message::from(Notification { method: method.into(), params }).write(&mut self.output)
    }
}

/// The answer to `initialize`.
fn introduction() -> Json {
    const INCREMENTAL: u8 = 2;
    json!({
        "serverInfo": { "name": "torsh-lsp", "version": env!("CARGO_PKG_VERSION") },
        "capabilities": {
            "positionEncoding": "utf-16",
            "textDocumentSync": { "openClose": true, "change": INCREMENTAL },
            "hoverProvider": true,
            "definitionProvider": true,
        },
    })
}
