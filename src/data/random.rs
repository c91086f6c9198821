//! Seeded random values, the same on every machine.

use super::Array;
use crate::diag::Result;
use crate::ir::{Elem, Scalar};
use std::ops::Range;

/// Vigna's SplitMix64 generator.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// Starts the sequence for `seed`.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// The next 64 bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// An array of floats between -1 and 1, of `integers`, or of fair coins.
    pub fn array(&mut self, elem: Elem, shape: &[usize], integers: Range<u64>) -> Result<Array> {
        Array::from_fn(elem, shape, |_| match self.bits() {
            bits if elem.is_float() => {
                Scalar::from_float(elem, bits.cast_signed() as f64 / i64::MAX as f64)
            }
            bits if elem.is_integer() => {
                let value = integers.start + bits % (integers.end - integers.start);
                Scalar::from_int(elem, value.into())
            }
            bits => (bits & 1 == 1).into(),
        })
    }
}
