//! What to try when looking for an op among stages. The definition says what the op computes; a
//! [`Spelling`] only lists the shapes and attributes to build it for.

use super::{
    attention, contraction, elementwise, indexing, normalization, reduction, shape, window,
};

/// Some uses of an op, at its least ranks: a stage may have more axes, which it is mapped over.
#[derive(Clone, Copy, Debug)]
pub struct Spelling {
    /// The op, which may also be an elementwise one.
    pub op: &'static str,
    /// What these uses are called.
    pub name: &'static str,
    /// A word for each operand, with a letter for each size. `1` is itself, and a capital is twice
    /// its letter. With no words, the operands are indexed just as the stage has them.
    pub shapes: &'static str,
    /// The letters of sizes that may also be 1, where the stage has no such axis.
    pub optional: &'static str,
    /// The attributes to try.
    pub attrs: &'static [(&'static str, Guess)],
}

/// The values to try for an attribute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guess {
    /// Its default, and `true`.
    Flag,
    /// Its default, and each of these.
    Words(&'static [&'static str]),
    /// Whatever number the stage has in its place.
    Number,
    /// The axis of the first operand.
    Axis,
    /// All the axes of the first operand.
    Axes,
    /// For each spatial axis, a number that the stage multiplies a variable by.
    Steps,
    /// For each spatial axis, the extent of one that the stage reduces.
    Extents,
    /// The order in which the result has the operand's axes.
    Permutation,
    /// The letters of the operands and the result.
    Equation,
}

impl Spelling {
    /// The uses of `op` on operands of these shapes.
    pub const fn new(
        op: &'static str,
        shapes: &'static str,
        attrs: &'static [(&'static str, Guess)],
    ) -> Self {
        Self { op, name: op, shapes, optional: "", attrs }
    }

    pub(super) const fn called(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) const fn optional(self, optional: &'static str) -> Self {
        Self { optional, ..self }
    }
}

/// The spellings of the named ops. Of two that fit a stage equally well, the first is its name.
pub fn spellings() -> impl Iterator<Item = Spelling> {
    let families = [
        elementwise::SPELLINGS,
        reduction::SPELLINGS,
        contraction::SPELLINGS,
        window::SPELLINGS,
        shape::SPELLINGS,
        indexing::SPELLINGS,
        normalization::SPELLINGS,
        attention::SPELLINGS,
    ];
    families.into_iter().flatten().copied()
}
