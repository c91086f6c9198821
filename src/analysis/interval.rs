//! Ranges of integers, wide enough to show when `i64` arithmetic could wrap.

use std::ops::{Add, Mul};

/// The integers from `least` to `greatest`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Interval {
    pub least: i128,
    pub greatest: i128,
}

impl Interval {
    /// Every `i64`.
    pub const ANY: Interval = Interval::new(i64::MIN as i128, i64::MAX as i128);

    /// `least..=greatest`.
    pub const fn new(least: i128, greatest: i128) -> Self {
        Self { least, greatest }
    }

    /// Whether all of it is within `i64`, so that computing such a value does not wrap.
    pub fn fits(self) -> bool {
        self.least >= Self::ANY.least && self.greatest <= Self::ANY.greatest
    }

    /// What a value in it can be once it has wrapped to `i64`.
    pub fn wrapped(self) -> Self {
        if self.fits() { self } else { Self::ANY }
    }

    /// The greatest magnitude in it.
    pub fn magnitude(self) -> i128 {
        self.least.saturating_abs().max(self.greatest.saturating_abs())
    }
}

impl From<i64> for Interval {
    fn from(value: i64) -> Self {
        Self::new(value.into(), value.into())
    }
}

impl Add for Interval {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(
            self.least.saturating_add(other.least),
            self.greatest.saturating_add(other.greatest),
        )
    }
}

impl Mul for Interval {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        // Far outside `i64`, yet with room to add without reaching the limits of `i128`.
        const FAR: i128 = 1 << 112;
        let mut corners = [self.least, self.greatest]
            .map(|a| [other.least, other.greatest].map(|b| a.saturating_mul(b)));
        let corners = corners.as_flattened_mut();
        corners.sort();
        let (least, greatest) = (corners[0], corners[3]);
        if least < -FAR || greatest > FAR {
            return Self::new(if least < 0 { -FAR } else { 0 }, if greatest > 0 { FAR } else { 0 });
        }
        Self::new(least, greatest)
    }
}
