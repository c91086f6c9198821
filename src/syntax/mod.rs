//! `.tir` text: reading it into the IR, and writing the IR as text that reads back the same.
//!
//! `lexer` and the grammar, driven by `reader`, give a tree with no names or types. `resolve`
//! turns that into the IR, applying the verifier's rules to each statement as it is built.

mod ast;
mod halves;
#[cfg(test)]
mod highlighting;
mod lexer;
mod literal;
mod name_table;
mod print;
mod reader;
mod resolve;
mod symbols;
mod unexpected;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, clippy::restriction)]
    grammar,
    "/tir.rs"
);

pub use print::{print, print_func};
pub use resolve::MOST_NESTING;
pub use symbols::{Symbol, Symbols};

use crate::diag::{Diagnostic, Source};
use crate::ir::Module;

/// Nobody reads more errors than this, and each one shows its line, however long.
const MOST_ERRORS: usize = 100;

/// A text of this many bytes is read by two threads.
const LONG_TEXT: usize = 1 << 20;

/// Reads a module, or gives its errors, in the order of the text. The module is valid; the
/// caller sets its `directory`.
pub fn parse(source: &Source) -> Result<Module, Vec<Diagnostic>> {
    let (module, errors) = read(source.text(), None);
    if errors.is_empty() { Ok(module) } else { Err(errors) }
}

/// As much of a module as makes sense, and its errors. It may also note the `mentions` of values.
fn read(text: &str, mentions: Option<&mut Vec<symbols::Mentions>>) -> (Module, Vec<Diagnostic>) {
    if u32::try_from(text.len()).is_err() {
        let error = Diagnostic::error("the text of a module must be under 4 GiB");
        return (Module::default(), vec![error]);
    }
    let [arena, mut near, mut far] = [(); 3].map(|()| bumpalo::Bump::new());
    let halves = (text.len() >= LONG_TEXT)
        .then(|| halves::read_halves(text, text.len() / 2, [&mut near, &mut far]));
    let (items, mut errors) = match halves.flatten() {
        Some(items) => (items, Vec::new()),
        None => reader::read(text, reader::Part::Whole, &arena),
    };
    let module = resolve::module(text, &arena, &items, &mut errors, mentions);
    errors.sort_by_key(|error| error.span);
    errors.truncate(MOST_ERRORS);
    (module, errors)
}
