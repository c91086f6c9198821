//! The options in a pass's angle brackets, as in `tile<loops=i,j;sizes=32,64>`.

use crate::diag::{Diagnostic, Result};
use std::str::FromStr;

/// The `key=value` pairs given to one pass.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pass: &'static str,
    pairs: Vec<(String, String)>,
}

impl Options {
    /// In a pass's list of options, accepts any key.
    pub const ANY_KEY: &str = "*";

    /// Reads the text between the brackets of `pass`, whose options are `known`.
    pub(super) fn parse(pass: &'static str, text: &str, known: &[&str]) -> Result<Self> {
        let mut options = Self { pass, pairs: Vec::new() };
        for pair in text.split(';').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (key, value) =
                pair.split_once('=').map_or((pair, ""), |(k, v)| (k.trim(), v.trim()));
            if !known.contains(&key) && !known.contains(&Self::ANY_KEY) {
                let takes = if known.is_empty() {
                    "none".into()
                } else {
                    format!("`{}`", known.join("`, `"))
                };
                let error = Diagnostic::error(format!("unknown option `{key}` of pass `{pass}`"));
                return Err(error.suggest(key, known).note(format!("it takes {takes}")));
            }
            if value.is_empty() || options.text(key).is_some() {
                return Err(options.error(key, "must be given one value, as in `name=value`"));
            }
            options.pairs.push((key.into(), value.into()));
        }
        Ok(options)
    }

    /// Each key and its value, in the order written.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// An option as it was written.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.pairs().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    /// The items, between commas, of an option. One that was not given has none.
    pub fn list<T: FromStr>(&self, key: &str) -> Result<Vec<T>> {
        let item = |text: &str| {
            text.trim().parse().map_err(|_| self.error(key, &format!("cannot be `{text}`")))
        };
        self.text(key).into_iter().flat_map(|text| text.split(',')).map(item).collect()
    }

    /// An option that is one item.
    pub fn get<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let mut items = self.list(key)?;
        if items.len() > 1 {
            Err(self.error(key, "takes one value, not a list"))
        } else {
            Ok(items.pop())
        }
    }

    /// An error about an option, with the `problem` as its predicate.
    pub fn error(&self, key: &str, problem: &str) -> Diagnostic {
        Diagnostic::error(format!("option `{key}` of pass `{}` {problem}", self.pass))
    }
}

/// As they follow a pass's name: in angle brackets, unless there are none.
impl std::fmt::Display for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs: Vec<_> = self.pairs().map(|(key, value)| format!("{key}={value}")).collect();
        if pairs.is_empty() { Ok(()) } else { write!(f, "<{}>", pairs.join(";")) }
    }
}
