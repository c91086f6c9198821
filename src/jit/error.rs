//! What the library's entry points fail with.

use crate::diag::{Diagnostic, Source};
use std::fmt;

/// Which step failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The program, its weights or the settings are wrong.
    Compile,
    /// The arguments do not suit the function. Nothing has run.
    Arguments,
    /// The run stopped, as at an index out of bounds.
    Run,
    /// The compiler has a bug. The message says how to reproduce it.
    Bug,
}

/// Diagnostics, and the text that they are about. It prints as the commands print them, with the
/// source line underlined.
#[derive(Clone)]
pub struct Error {
    /// Which step failed.
    pub kind: ErrorKind,
    /// One or more, in the order of the text.
    pub diagnostics: Vec<Diagnostic>,
    /// What their spans refer to, if that is known.
    pub source: Option<Source>,
}

impl Error {
    /// An error whose source is not known yet.
    pub fn new(kind: ErrorKind, diagnostic: Diagnostic) -> Self {
        Self { kind, diagnostics: vec![diagnostic], source: None }
    }

    /// Says which text its spans refer to.
    pub fn about(self, source: &Source) -> Self {
        Self { source: Some(source.clone()), ..self }
    }

    /// The first of its diagnostics.
    pub fn into_first(mut self) -> Diagnostic {
        self.diagnostics.swap_remove(0)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(ErrorKind::Compile, diagnostic)
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self { kind: ErrorKind::Compile, diagnostics, source: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let render = |diagnostic: &Diagnostic| match (self.kind, &self.source) {
            (ErrorKind::Bug, _) => diagnostic.message.clone(),
            (_, Some(source)) => source.render(diagnostic, false),
            (_, None) => {
                let placeless = Diagnostic { span: None, labels: vec![], ..diagnostic.clone() };
                Source::new("", "").render(&placeless, false)
            }
        };
        f.write_str(self.diagnostics.iter().map(render).collect::<String>().trim_end())
    }
}

/// The same as `Display`, since this is what `unwrap` and a failing `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
