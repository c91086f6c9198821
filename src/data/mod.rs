//! Arrays in memory, and the ways they come and go: files, literals, random values and printing.

mod array;

pub use array::Array;
