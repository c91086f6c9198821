//! How far along an axis a tile of rows reaches.

use crate::ir::Expr;

/// The positions `scale * first + low..scale * end + high`, for the tile of rows `first..end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reach {
    /// The positions for each row. It is positive.
    pub scale: i64,
    /// Where they start, for the tile that starts at row 0.
    pub low: i64,
    /// How far past the last row's they end.
    pub high: i64,
}

impl Reach {
    /// No count, position or factor is larger, so that a product of two fits an `i64`.
    pub const LIMIT: i64 = 1 << 30;

    /// A reach, if it is within the limit and even one row has a position.
    pub(super) fn new(scale: i64, low: i64, high: i64) -> Option<Self> {
        let is_small =
            [scale, low, high].iter().all(|it| (-Self::LIMIT..=Self::LIMIT).contains(it));
        (is_small && scale > 0 && scale + high > low).then_some(Self { scale, low, high })
    }

    /// How many positions neighbouring tiles have in common.
    pub fn overlap(self) -> i64 {
        self.high - self.low
    }

    pub(super) fn moved(self, distance: i64) -> Option<Self> {
        Self::new(self.scale, self.low + distance, self.high + distance)
    }

    pub(super) fn union(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        (self.scale == other.scale).then_some(Self { low, high, ..self })
    }

    pub(super) fn start(self, first: &Expr) -> Expr {
        first * self.scale + self.low
    }

    pub(super) fn length(self, rows: &Expr) -> Expr {
        rows * self.scale + self.overlap()
    }
}
