//! Numeric literals: which types they fit, and their values in those.

use super::ast::Number;
use crate::ir::show::significand_bits;
use crate::ir::{Elem, Scalar};
use std::fmt;

impl Number<'_> {
    /// Whether it is written with digits alone.
    pub fn is_integer(self) -> bool {
        self.digits.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// Its value as an `elem`. A float is rounded, but does not fit if that makes it infinite.
    pub fn fit(self, elem: Elem) -> Option<Scalar> {
        if elem.is_float() {
            let sign = u64::from(self.is_negative) << (8 * elem.bytes() - 1);
            return Some(Scalar::from_bits(elem, self.magnitude_bits(elem)? | sign));
        }
        let magnitude: i128 = self.digits.parse().ok().filter(|_| elem.is_integer())?;
        let value = if self.is_negative { -magnitude } else { magnitude };
        let (least, greatest) = elem.integer_range();
        (least..=greatest).contains(&value).then(|| Scalar::from_int(elem, value))
    }

    fn magnitude_bits(self, elem: Elem) -> Option<u64> {
        let infinity = Scalar::from_float(elem, f64::INFINITY).bits();
        let quiet = 1 << (significand_bits(elem) - 1);
        if let Some(payload) = self.digits.strip_prefix("nan(0x") {
            let payload = u64::from_str_radix(payload.trim_end_matches(')'), 16).ok()?;
            return (1..2 * quiet).contains(&payload).then_some(infinity | payload);
        }
        let value = match (self.digits, elem) {
            ("inf", _) => return Some(infinity),
            ("nan", _) => return Some(infinity | quiet),
            // Going through `f64` would round twice.
            (digits, Elem::F32) => digits.parse::<f32>().ok()?.into(),
            (digits, _) => digits.parse().ok()?,
        };
        Some(Scalar::from_float(elem, value).bits()).filter(|&bits| bits != infinity)
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_negative { "-" } else { "" }, self.digits)
    }
}
