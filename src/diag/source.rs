//! The text of a module, positions in it, and diagnostics drawn over it.

use super::{Diagnostic, Severity};
use codespan_reporting::diagnostic::{self as report, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term::{self, termcolor::Buffer};
use std::ops::Range;
use std::sync::Arc;

/// A range of bytes in a module's [`Source`].
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Span {
    /// The first byte.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl Span {
    /// The span of the bytes `start..end`.
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// The smallest span that covers both.
    pub fn to(self, other: Span) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The bytes, as a range to slice text with.
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A module's text, and the name that messages call it by. Clones share them.
#[derive(Clone, Debug)]
pub struct Source(Arc<SimpleFile<String, String>>);

impl Source {
    /// Wraps `text`, less its byte-order mark.
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        Self(SimpleFile::new(name.into(), text.trim_start_matches('\u{feff}').to_owned()).into())
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// The text that spans refer to.
    pub fn text(&self) -> &str {
        self.0.source()
    }

    /// The line and column at which `span` starts, counted from 1.
    pub fn position(&self, span: Span) -> (usize, usize) {
        let found = self.0.location((), span.start as usize);
        found.map_or((1, 1), |at| (at.line_number, at.column_number))
    }

    /// Renders `file:line:col: error: …`, then the source lines underlined.
    pub fn render(&self, diagnostic: &Diagnostic, color: bool) -> String {
        let (severity, word) = match diagnostic.severity {
            Severity::Error => (report::Severity::Error, "error"),
            Severity::Remark => (report::Severity::Note, "remark"),
        };
        let place = diagnostic.span.map_or(String::new(), |span| {
            let (line, column) = self.position(span);
            format!("{}:{line}:{column}: ", self.name())
        });
        let report = report::Diagnostic::new(severity)
            .with_labels(labels(diagnostic))
            .with_notes(diagnostic.notes.clone());
        let mut drawn = if color { Buffer::ansi() } else { Buffer::no_color() };
        let config = term::Config { chars: term::Chars::ascii(), ..Default::default() };
        // A span from outside this text draws nothing, which leaves the first line.
        term::emit_to_write_style(&mut drawn, &config, &*self.0, &report).ok();
        // Our first line, in the form that editors and FileCheck read, replaces codespan's.
        let drawn = String::from_utf8_lossy(drawn.as_slice());
        let snippet = drawn.split_once('\n').map_or("", |(_, rest)| rest);
        format!("{place}{word}: {}\n{snippet}", diagnostic.message)
    }
}

/// The diagnostic's labels, with one under its own span even if that has no text.
fn labels(diagnostic: &Diagnostic) -> Vec<Label<()>> {
    let is_primary = |span: Span| diagnostic.span == Some(span);
    let bare = diagnostic.span.filter(|_| !diagnostic.labels.iter().any(|l| is_primary(l.0)));
    let written = diagnostic.labels.iter().map(|(span, text)| {
        let style = if is_primary(*span) { Label::primary } else { Label::secondary };
        style((), span.range()).with_message(text)
    });
    bare.map(|span| Label::primary((), span.range())).into_iter().chain(written).collect()
}
