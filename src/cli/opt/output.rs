//! Where `torsh-opt` puts what it has to say: on both streams as text, or in one JSON object.

use crate::cli::{Failure, Outcome, Streams};
use crate::diag::{Diagnostic, Severity, Source, Span};
use crate::passes::{RemarkKind, Report};
use serde_json::{Map, Value, json};

/// An error, or a remark with its kind and its pass.
pub struct Message {
    pub diagnostic: Diagnostic,
    pub origin: Option<(RemarkKind, &'static str)>,
}

impl From<Diagnostic> for Message {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, origin: None }
    }
}

/// What is to go to standard output once the work is done.
#[derive(Default)]
pub struct Output {
    is_json: bool,
    has_errors: bool,
    reports: Vec<Report>,
    module: Option<String>,
    remarks: Vec<Value>,
    diagnostics: Vec<Value>,
    summaries: Map<String, Value>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, ..Self::default() }
    }

    pub fn has_errors(&self) -> bool {
        self.has_errors
    }

    pub fn report(&mut self, report: Report) {
        self.reports.push(report);
    }

    pub fn module(&mut self, text: String) {
        self.module = Some(text);
    }

    /// A message about `source`, which as text goes to standard error at once.
    pub fn message(&mut self, source: &Source, message: &Message, streams: &mut Streams) {
        let Message { diagnostic, origin } = message;
        self.has_errors |= diagnostic.severity == Severity::Error;
        if !self.is_json {
            return streams.show(source, std::slice::from_ref(diagnostic));
        }
        let mut object = describe(source, diagnostic);
        let Some((kind, pass)) = origin else { return self.diagnostics.push(object) };
        object["kind"] = json!(format!("{kind:?}").to_lowercase());
        object["pass"] = json!(pass);
        self.remarks.push(object);
    }

    /// A table about the whole run, which as text goes to standard error.
    pub fn summary(&mut self, key: &str, summary: Report, streams: &mut Streams) {
        match self.is_json {
            true => _ = self.summaries.insert(key.into(), summary.json),
            false => streams.complain(summary.text),
        }
    }

    /// Adds the errors of `outcome`, which have no place, and writes everything.
    pub fn finish(mut self, outcome: Outcome, streams: &mut Streams) -> Outcome {
        match outcome {
            Err(Failure::Errors(errors)) => errors
                .into_iter()
                .for_each(|error| self.message(&Source::new("", ""), &error.into(), streams)),
            other => other?,
        }
        let status = if self.has_errors { Err(Failure::Errors(Vec::new())) } else { Ok(()) };
        let printed = streams.print(if self.is_json { self.into_json() } else { self.into_text() });
        if matches!(printed, Err(Failure::Errors(_))) { printed } else { status }
    }

    /// Ahead of a module, reports are comments, so that the whole still parses.
    fn into_text(self) -> String {
        let reports: Vec<_> = self.reports.into_iter().map(|report| report.text).collect();
        let reports = reports.join("\n");
        match self.module {
            None => reports,
            Some(module) if reports.is_empty() => module,
            Some(module) => {
                let comment = |line| format!("// {line}").trim_end().to_owned() + "\n";
                reports.lines().map(comment).collect::<String>() + "\n" + &module
            }
        }
    }

    fn into_json(self) -> String {
        let mut object = self.summaries;
        object.insert("reports".into(), self.reports.into_iter().map(|it| it.json).collect());
        object.insert("remarks".into(), self.remarks.into());
        object.insert("diagnostics".into(), self.diagnostics.into());
        object.extend(self.module.map(|text| ("module".into(), text.into())));
        format!("{:#}\n", Value::Object(object))
    }
}

fn describe(source: &Source, diagnostic: &Diagnostic) -> Value {
    let located = |span: Option<Span>, message: &str| {
        let (line, column) = span.map(|span| source.position(span)).unzip();
        let file = span.map(|_| source.name());
        json!({ "file": file, "line": line, "column": column, "message": message })
    };
    let mut object = located(diagnostic.span, &diagnostic.message);
    let labels = diagnostic.labels.iter().map(|(span, text)| located(Some(*span), text));
    object["severity"] = json!(format!("{:?}", diagnostic.severity).to_lowercase());
    object["labels"] = labels.collect();
    object["notes"] = json!(diagnostic.notes);
    object
}
