//! Element types, and single values of them.

use half::{bf16, f16};
use std::fmt;

/// The type of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Elem { F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool }

use Elem::*;

impl Elem {
    /// Every element type.
    pub const ALL: [Elem; 13] = [F16, BF16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];

    /// The name in `.tir` text.
    pub fn name(self) -> &'static str {
        ["f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool"]
            [self as usize]
    }

    /// The type with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|elem| elem.name() == name)
    }

    /// The size in memory. A `bool` is one byte, and any byte but 0 is true.
    pub fn bytes(self) -> usize {
        match self {
            I8 | U8 | Bool => 1,
            F16 | BF16 | I16 | U16 => 2,
            F32 | I32 | U32 => 4,
            F64 | I64 | U64 => 8,
        }
    }

    /// Whether it is one of the four floating-point types.
    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64)
    }

    /// Whether it is an integer, signed or not. `bool` is not one.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The type that arithmetic on it is done in: `f32` for the 16-bit floats, else itself.
    pub fn computed_in(self) -> Elem {
        if matches!(self, F16 | BF16) { F32 } else { self }
    }

    /// The least and greatest value of an integer type, or of `bool` as 0 and 1.
    pub fn integer_range(self) -> (i128, i128) {
        let count = if self == Bool { 2 } else { 1i128 << (8 * self.bytes()) };
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }
}

impl fmt::Display for Elem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element. Two are equal when their types and bits are, so NaN equals itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    elem: Elem,
    bits: u64,
}

impl Scalar {
    /// The element whose bytes in memory are the low bytes of `bits`.
    pub fn from_bits(elem: Elem, bits: u64) -> Self {
        let bits = bits & (u64::MAX >> (64 - 8 * elem.bytes()));
        Self { elem, bits: if elem == Bool { u64::from(bits != 0) } else { bits } }
    }

    /// Casts an integer: wraps to an integer type, and rounds once to a float.
    pub fn from_int(elem: Elem, value: i128) -> Self {
        match elem {
            F64 => Self::from_float(elem, value as f64),
            F32 => Self::from_float(elem, f64::from(value as f32)),
            F16 | BF16 => {
                let near = value as f32;
                Self::from_float(elem, round_to_odd(near, (near as i128).cmp(&value)).into())
            }
            Bool => (value != 0).into(),
            _ => Self::from_bits(elem, value as u64),
        }
    }

    /// Casts a float: rounds once to a float type, and truncates and saturates to an integer.
    pub fn from_float(elem: Elem, value: f64) -> Self {
        let odd = || {
            let near = value as f32;
            f64::from(near).partial_cmp(&value).map_or(near, |side| round_to_odd(near, side))
        };
        let bits = match elem {
            F64 => value.to_bits(),
            F32 => (value as f32).to_bits().into(),
            F16 => f16::from_f32(odd()).to_bits().into(),
            BF16 => bf16::from_f32(odd()).to_bits().into(),
            Bool => u64::from(value != 0.0),
            _ => {
                let (least, greatest) = elem.integer_range();
                (value as i128).clamp(least, greatest) as u64
            }
        };
        Self::from_bits(elem, bits)
    }

    /// Zero, or `false`.
    pub fn zero(elem: Elem) -> Self {
        Self { elem, bits: 0 }
    }

    /// Its type.
    pub fn elem(self) -> Elem {
        self.elem
    }

    /// Its bytes in memory, extended with zeros.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// The value of an integer or a `bool`.
    pub fn to_int(self) -> i128 {
        debug_assert!(!self.elem.is_float());
        let unused = 64 - 8 * self.elem.bytes();
        match self.elem.is_signed() {
            true => ((self.bits as i64) << unused >> unused).into(),
            false => self.bits.into(),
        }
    }

    /// The value of a float, exactly; or the nearest `f64` to an integer.
    pub fn to_float(self) -> f64 {
        match self.elem {
            F64 => f64::from_bits(self.bits),
            F32 => f32::from_bits(self.bits as u32).into(),
            F16 => f16::from_bits(self.bits as u16).to_f64(),
            BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            _ => self.to_int() as f64,
        }
    }

    /// The value of a `bool`.
    pub fn is_true(self) -> bool {
        self.bits != 0
    }

    /// Converts it as the language's casts do.
    pub fn cast(self, to: Elem) -> Self {
        match self.elem {
            from if from == to => self,
            from if from.is_float() => Self::from_float(to, self.to_float()),
            _ => Self::from_int(to, self.to_int()),
        }
    }
}

/// Of the two `f32`s around an exact value, the one with an odd last bit. Rounding that again, to a
/// narrower type, gives what rounding the exact value once would. `near` lies on `side` of it.
fn round_to_odd(near: f32, side: std::cmp::Ordering) -> f32 {
    match side {
        _ if near.to_bits() & 1 == 1 => near,
        std::cmp::Ordering::Less => near.next_up(),
        std::cmp::Ordering::Equal => near,
        std::cmp::Ordering::Greater => near.next_down(),
    }
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self { elem: Bool, bits: value.into() }
    }
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self { elem: I64, bits: value as u64 }
    }
}

/// The shortest literal that reads back to the same value in its type.
impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.elem {
            Bool => write!(f, "{}", self.is_true()),
            elem if elem.is_integer() => write!(f, "{}", self.to_int()),
            _ if self.to_float().is_nan() => f.write_str("nan"),
            F64 => write!(f, "{:?}", self.to_float()),
            _ => write!(f, "{:?}", self.to_float() as f32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_floats_round_once() {
        // Just above a tie that `f32` cannot tell from the tie itself.
        let above_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(Scalar::from_float(F16, above_tie).to_float(), 1.0 + 2f64.powi(-10));
        let above_tie = (1 << 40) + (1 << 32) + 1;
        assert_eq!(Scalar::from_int(BF16, above_tie).to_float(), 2f64.powi(40) + 2f64.powi(33));
        assert_eq!(Scalar::from_float(BF16, 1e300).to_float(), f64::INFINITY);
    }

    #[test]
    fn floats_saturate_and_integers_wrap() {
        assert_eq!(Scalar::from_float(I32, f64::NAN).to_int(), 0);
        assert_eq!(Scalar::from_float(I32, 1e20).to_int(), i32::MAX.into());
        assert_eq!(Scalar::from_float(U8, -3.5).to_int(), 0);
        assert_eq!(Scalar::from_int(I8, 200).to_int(), -56);
    }
}
