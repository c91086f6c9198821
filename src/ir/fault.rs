//! The errors that stop a run. The interpreter and compiled code report them in the same words.

use super::Expr;
use crate::diag::{Diagnostic, Span};
use std::fmt::Display;

/// A kind of run-time error. Each comes with two integers, `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The index `a` is not in `0..b`.
    OutOfBounds,
    /// The sizes `a` and `b` differ.
    SizeMismatch,
    /// The step `a` is not positive.
    BadStep,
    /// An op that needs an element has `a` of them, which is none.
    Empty,
    /// An integer was divided by zero.
    DivisionByZero,
    /// A tensor would be larger than [`Fault::MOST_BYTES`].
    SizeOverflow,
    /// There is no memory for `a` bytes.
    OutOfMemory,
}

impl Fault {
    /// The limit on a tensor's size in bytes, and on any one extent.
    pub const MOST_BYTES: i64 = 1 << 48;

    /// The faults that a [`Check`](super::Check) can raise, with that check's name and arity.
    pub const CHECKS: [(Fault, &str, usize); 4] = [
        (Fault::OutOfBounds, "check_index", 2),
        (Fault::SizeMismatch, "check_size", 2),
        (Fault::BadStep, "check_step", 1),
        (Fault::Empty, "check_nonempty", 1),
    ];

    /// The expressions that are all non-negative exactly when a check of `a` and `b` passes.
    pub fn conditions(self, a: &Expr, b: &Expr) -> Vec<Expr> {
        match self {
            Fault::OutOfBounds => vec![a.clone(), b - a - 1],
            Fault::SizeMismatch => vec![a - b, b - a],
            _ => vec![a - 1],
        }
    }

    /// Whether a check of `a` and `b` passes.
    pub fn passes(self, a: i64, b: i64) -> bool {
        match self {
            Fault::OutOfBounds => (0..b).contains(&a),
            Fault::SizeMismatch => a == b,
            _ => a > 0,
        }
    }

    /// The error for the user.
    pub fn report(self, a: i64, b: i64, span: Span) -> Diagnostic {
        let b = if self == Fault::OutOfBounds { b.max(0) } else { b };
        Diagnostic::error(self.message(a, b)).at(span)
    }

    /// Its words. Those that mention `b` mention `a` first, so they can be a format for `printf`.
    pub fn message(self, a: impl Display, b: impl Display) -> String {
        match self {
            Fault::OutOfBounds => format!("index {a} is out of bounds for an axis of size {b}"),
            Fault::SizeMismatch => format!("size mismatch: {a} is not {b}"),
            Fault::BadStep => format!("a step must be positive, but this one is {a}"),
            Fault::Empty => "this needs at least one element, but the axis is empty".into(),
            Fault::DivisionByZero => "integer division by zero".into(),
            Fault::SizeOverflow => "size overflow: a tensor may hold at most 2^48 bytes".into(),
            Fault::OutOfMemory => format!("out of memory: cannot allocate {a} bytes"),
        }
    }
}
