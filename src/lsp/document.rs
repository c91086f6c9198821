//! An open file: its text, what is known about the present version, and that as diagnostics.

use super::optimizer::{Job, Ticket};
use super::remarks::Remark;
use super::text::{Change, Position, Range, Text};
use crate::diag::{Diagnostic, Severity, Source, Span};
use crate::passes::RemarkKind;
use crate::syntax::{Symbol, Symbols};
use serde_json::{Value as Json, json};
use std::cell::OnceCell;
use std::sync::Arc;

/// The optimiser would keep a core busy after every pause in typing. Such a text is generated.
const MOST_OPTIMIZED_BYTES: usize = 1 << 20;

pub struct Document {
    uri: String,
    version: Option<i64>,
    text: Text,
    known: Known,
}

/// All that an edit makes stale.
#[derive(Default)]
struct Known {
    /// It holds `None` if a bug stopped the parser.
    symbols: OnceCell<Option<Symbols>>,
    /// It is dropped to tell the optimiser that its work is no longer wanted.
    claim: Option<Arc<()>>,
    remarks: Vec<Remark>,
    is_published: bool,
}

impl Document {
    pub fn new(uri: String, version: Option<i64>, text: String) -> Self {
        Self { uri, version, text: Text::new(text), known: Known::default() }
    }

    pub fn edit(&mut self, version: Option<i64>, changes: Vec<Change>) {
        changes.into_iter().for_each(|change| self.text.apply(change));
        (self.version, self.known) = (version, Known::default());
    }

    /// The word at a position, and what it stands for.
    pub fn symbol(&self, position: Position) -> Option<(Span, Symbol<'_>)> {
        self.symbols()?.at(self.text.offset(position).saturating_sub(self.mark_bytes()))
    }

    /// The text of a span.
    pub fn spelling(&self, span: Span) -> &str {
        &self.text.as_str()[self.mark_bytes()..][span.range()]
    }

    pub fn range(&self, span: Span) -> Range {
        let position = |offset: u32| self.text.position(offset as usize + self.mark_bytes());
        Range { start: position(span.start), end: position(span.end) }
    }

    pub fn location(&self, span: Span) -> Json {
        json!({ "uri": self.uri, "range": self.range(span) })
    }

    /// The optimiser's work on this version, if it is valid and has not been given out.
    pub fn take_job(&mut self) -> Option<Job> {
        let is_due = self.known.claim.is_none() && self.text.as_str().len() <= MOST_OPTIMIZED_BYTES;
        let module = self.symbols().filter(|it| is_due && it.errors.is_empty())?.module.clone();
        let ticket = Ticket::new(self.known.claim.insert(Arc::default()));
        Some(Job { uri: self.uri.clone(), ticket, module })
    }

    /// Takes the remarks of a job, unless the text has changed since.
    pub fn add_remarks(&mut self, ticket: &Ticket, remarks: Vec<Remark>) {
        if ticket.is_wanted() {
            (self.known.remarks, self.known.is_published) = (remarks, false);
        }
    }

    /// The parameters that publish its diagnostics, unless the editor has them already.
    pub fn take_news(&mut self) -> Option<Json> {
        if std::mem::replace(&mut self.known.is_published, true) {
            return None;
        }
        let bug = [Diagnostic::error("internal error: a bug stopped the parser; please report it")];
        let errors = self.symbols().map_or(&bug[..], |symbols| &symbols.errors);
        let remarks = self.known.remarks.iter().map(|Remark { kind, pass, diagnostic }| {
            let mut object = self.describe(diagnostic, *kind == RemarkKind::Missed);
            object["code"] = json!(pass);
            object
        });
        let all: Json = errors.iter().map(|it| self.describe(it, true)).chain(remarks).collect();
        Some(json!({ "uri": self.uri, "version": self.version, "diagnostics": all }))
    }

    /// A diagnostic in the protocol's terms. A remark that is no setback is only a hint.
    fn describe(&self, diagnostic: &Diagnostic, is_setback: bool) -> Json {
        const ERROR: u8 = 1;
        const INFORMATION: u8 = 3;
        const HINT: u8 = 4;
        let Diagnostic { severity, message, span, labels, notes } = diagnostic;
        let severity = match severity {
            Severity::Error => ERROR,
            Severity::Remark if is_setback => INFORMATION,
            Severity::Remark => HINT,
        };
        let lines: Vec<_> = [message].into_iter().chain(notes).map(String::as_str).collect();
        let related = |(span, text): &(Span, String)| json!({ "location": self.location(*span), "message": text });
        json!({
            "range": self.range(span.unwrap_or_default()),
            "severity": severity,
            "source": "torsh",
            "message": lines.join("\n"),
            "relatedInformation": labels.iter().map(related).collect::<Json>(),
        })
    }

    fn symbols(&self) -> Option<&Symbols> {
        let (uri, text) = (&self.uri, self.text.as_str());
        let read = || std::panic::catch_unwind(|| Symbols::of(Source::new(uri, text))).ok();
        self.known.symbols.get_or_init(read).as_ref()
    }

    /// The length of the byte-order mark, which positions count and spans do not.
    fn mark_bytes(&self) -> usize {
        self.symbols().map_or(0, |symbols| self.text.as_str().len() - symbols.source.text().len())
    }
}
