//! Ways to store a tensor other than row-major: its axes in another order, in blocks, or padded.

use crate::ir::Expr;

/// The axes of the buffer that holds a tensor, outermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrangement(pub Vec<Digit>);

/// One axis of the buffer. Its index is one digit of an index of the tensor, or the whole of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digit {
    /// The tensor's axis.
    pub axis: usize,
    /// How many positions of that axis one step of the digit spans.
    pub unit: i64,
    /// The number of values of a digit that wraps around.
    pub limit: Option<i64>,
    /// How many unused positions follow the last.
    pub padding: i64,
}

impl Digit {
    /// The whole of an axis.
    pub fn whole(axis: usize) -> Self {
        Self { axis, unit: 1, limit: None, padding: 0 }
    }

    /// Which block of `size` positions of an axis, and which position in that block.
    pub fn blocked(axis: usize, size: i64) -> [Self; 2] {
        [Self { unit: size, ..Self::whole(axis) }, Self { limit: Some(size), ..Self::whole(axis) }]
    }
}

impl Arrangement {
    /// Whole axes, in this order.
    pub fn of_axes(order: impl IntoIterator<Item = usize>) -> Self {
        Self(order.into_iter().map(Digit::whole).collect())
    }

    /// Whether it splits an axis into blocks.
    pub fn is_blocked(&self) -> bool {
        self.0.iter().any(|digit| digit.limit.is_some())
    }

    /// The buffer's shape, for a tensor of `shape`.
    pub fn shape(&self, shape: &[Expr]) -> Vec<Expr> {
        let size = |digit: &Digit| {
            digit.limit.map_or_else(|| shape[digit.axis].ceil_div(digit.unit), Expr::from)
                + digit.padding
        };
        self.0.iter().map(size).collect()
    }

    /// Where in the buffer the tensor's element at `indices` is.
    pub fn indices(&self, indices: &[Expr]) -> Vec<Expr> {
        let index = |digit: &Digit| {
            let steps = indices[digit.axis].floor_div(digit.unit);
            digit.limit.map_or(steps.clone(), |limit| steps.modulo(limit))
        };
        self.0.iter().map(index).collect()
    }
}
