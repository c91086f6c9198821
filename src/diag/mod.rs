//! Source positions, errors and remarks, and their rendering through codespan-reporting.

mod source;
mod suggest;

pub use source::{Source, Span};
pub use suggest::nearest;

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The command cannot go on.
    Error,
    /// What a pass did, or left and why.
    Remark,
}

/// A message for the user, with the places in the source that explain it.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// How serious it is.
    pub severity: Severity,
    /// The first line: lower case, with no full stop.
    pub message: String,
    /// Where it happened. A missing file or a bad flag has no place.
    pub span: Option<Span>,
    /// Text to show under spans: under `span` itself, or under related places.
    pub labels: Vec<(Span, String)>,
    /// Closing lines, such as a suggestion.
    pub notes: Vec<String>,
}

/// The result of a step that stops at the user's first mistake.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl Diagnostic {
    /// An error that has no place yet.
    pub fn error(message: impl Into<String>) -> Self {
        let message = message.into();
        Self { severity: Severity::Error, message, span: None, labels: vec![], notes: vec![] }
    }

    /// A remark about the code at `span`.
    pub fn remark(span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Remark, ..Self::error(message).at(span) }
    }

    /// Places it at `span`, unless it has a place already.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// Shows `text` under `span`.
    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.push((span, text.into()));
        self
    }

    /// Adds a closing line.
    pub fn note(mut self, text: impl Into<String>) -> Self {
        self.notes.push(text.into());
        self
    }

    /// Suggests the candidate nearest to a misspelt `name`, if one is near.
    pub fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        match nearest(name, known) {
            Some(meant) => self.note(format!("help: did you mean `{}`?", meant.as_ref())),
            None => self,
        }
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
