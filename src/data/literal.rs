//! Arrays written as text, such as `3` or `[[1, 2], [3, 4]]`.

use super::Array;
use crate::diag::{Diagnostic, Result};
use crate::ir::{Elem, Scalar};

/// Reads a number, or nested lists of them, as elements of type `elem`.
pub fn parse_literal(text: &str, elem: Elem) -> Result<Array> {
    let mut parser = Parser { rest: text.trim(), elem, elements: Vec::new() };
    let shape = parser.item()?;
    if !parser.rest.is_empty() {
        return Err(parser.expected("the end"));
    }
    Array::from_fn(elem, &shape, |position| parser.elements[position])
}

struct Parser<'t> {
    /// The text not yet read, which never starts with a space.
    rest: &'t str,
    elem: Elem,
    elements: Vec<Scalar>,
}

impl Parser<'_> {
    /// Reads an element or a list, and gives its shape.
    fn item(&mut self) -> Result<Vec<usize>> {
        if !self.eat('[') {
            return self.element().map(|()| Vec::new());
        }
        let (mut count, mut inner) = (0, None);
        while !self.eat(']') {
            let shape = self.item()?;
            if *inner.get_or_insert_with(|| shape.clone()) != shape {
                return Err(Diagnostic::error("the lists in a list must all have one length"));
            }
            count += 1;
            if !self.eat(',') && !self.rest.starts_with(']') {
                return Err(self.expected("`,` or `]`"));
            }
        }
        Ok([vec![count], inner.unwrap_or_default()].concat())
    }

    fn element(&mut self) -> Result<()> {
        let ends_word = |c: char| c.is_whitespace() || "[],".contains(c);
        let (word, rest) = self.rest.split_at(self.rest.find(ends_word).unwrap_or(self.rest.len()));
        if word.is_empty() {
            return Err(self.expected("a value"));
        }
        let invalid = || Diagnostic::error(format!("`{word}` is not a value of `{}`", self.elem));
        self.elements.push(parse_scalar(word, self.elem).ok_or_else(invalid)?);
        self.rest = rest.trim_start();
        Ok(())
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = self.rest.chars().next().map_or("the end".into(), |c| format!("`{c}`"));
        Diagnostic::error(format!("expected {what}, found {found}"))
    }
}

/// The element that `word` spells, if it spells one that fits.
fn parse_scalar(word: &str, elem: Elem) -> Option<Scalar> {
    if elem == Elem::Bool {
        return word.to_lowercase().parse::<bool>().ok().map(Scalar::from);
    }
    if elem.is_integer() {
        let (least, greatest) = elem.integer_range();
        let value = word.parse().ok().filter(|value| (least..=greatest).contains(value))?;
        return Some(Scalar::from_int(elem, value));
    }
    // Going through `f64` would round an `f32` twice.
    let value = if elem == Elem::F32 { word.parse::<f32>().map(f64::from) } else { word.parse() };
    let rounded = Scalar::from_float(elem, value.ok()?);
    let overflowed = rounded.to_float().is_infinite() && word.contains(|c: char| c.is_numeric());
    (!overflowed).then_some(rounded)
}
