//! Deliberate rounding errors, of the size that optimisation may make, for `check` to learn from.

use crate::data::Random;
use crate::ir::{Scalar, ScalarOp};

/// Which way each rounding errs.
pub enum Noise {
    /// Away from zero every time, so that errors pile up as they do in a long sum of like terms.
    Outward,
    /// Toward zero every time.
    Inward,
    /// Either way, so that equal terms come apart.
    Random(Random),
}

/// How many units in the last place a compiled math function may be off by.
const MATH_ULPS: u64 = 4;

impl Noise {
    /// Moves the `result` of an op, if it is one that may round differently when compiled.
    pub fn disturb(&mut self, op: ScalarOp, result: Scalar) -> Scalar {
        use ScalarOp::*;
        let elem = result.elem();
        let ulps = match op {
            _ if !elem.is_float() => return result,
            Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow if elem == elem.computed_in() => {
                MATH_ULPS
            }
            Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow | Add | Sub | Mul | Div | Fma => 1,
            _ => return result,
        };
        let is_outward = match self {
            Noise::Outward => true,
            Noise::Inward => false,
            Noise::Random(random) => random.bits() & 1 == 1,
        };
        // Floats of one sign are in the order of their bits.
        let bits = result.bits();
        let moved = if is_outward { bits.wrapping_add(ulps) } else { bits.wrapping_sub(ulps) };
        let moved = Scalar::from_bits(elem, moved);
        let is_ordinary = |x: Scalar| x.to_float().is_finite() && x.to_float() != 0.0;
        if is_ordinary(result) && is_ordinary(moved) { moved } else { result }
    }
}
