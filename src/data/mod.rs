//! Arrays in memory, and the ways they come and go: files, literals, random values and printing.

mod arg;
mod arguments;
mod array;
mod files;
mod heap;
mod literal;
pub mod npy;
mod print;
mod random;
mod weights;

pub use arg::{Arg, Element};
pub use arguments::{bind_arguments, bind_sizes, read_only};
pub use array::Array;
pub use files::{Reader, map, missed, snapshot};
pub use heap::Heap;
pub(crate) use heap::try_reserve;
pub use literal::parse_literal;
pub use random::Random;
pub use weights::{WeightWriter, Weights, hold_weight_files};

use crate::diag::{Diagnostic, Result, Source};
use std::io;
use std::path::Path;

/// The error for a file that cannot be read, which names the file and the cause.
pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{}`: {cause}", path.display()))
}

/// The text of a module, given the outcome of reading the file `name`.
pub fn source(name: &Path, text: io::Result<String>) -> Result<Source> {
    let text = text.map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => unreadable(name, "it is not UTF-8 text"),
        _ => unreadable(name, cause),
    })?;
    Ok(Source::new(name.to_string_lossy(), &text))
}
