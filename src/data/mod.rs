//! Arrays in memory, and the ways they come and go: files, literals, random values and printing.

mod arguments;
mod array;
mod heap;
mod literal;
pub mod npy;
mod print;
mod random;
mod weights;

pub use arguments::bind_arguments;
pub use array::Array;
pub use heap::Heap;
pub(crate) use heap::try_reserve;
pub use literal::parse_literal;
pub use random::Random;
pub use weights::{WeightWriter, Weights, map};

use crate::diag::Diagnostic;
use std::path::Path;

/// The error for a file that cannot be read, which names the file and the cause.
pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{}`: {cause}", path.display()))
}
