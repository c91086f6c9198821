//! Casts, with the results of [`Scalar::cast`].
//!
//! What the CPU cannot do for the 16-bit floats is done here on their bits. LLVM would call
//! compiler-rt for it, and compiled code is to need the C library alone.

use super::register::widen;
use super::{Builder, Reg, built};
use crate::ir::Elem::{self, *};
use crate::ir::Scalar;
use crate::ir::ScalarOp::{Abs, Add, And, Ge, Gt, Le, Lt, Min, Mul, Ne, Or, Shl, Shr, Sub};
use inkwell::values::InstructionOpcode as Opcode;

/// The bits of an `f32` infinity, which are also those of its exponent field.
const F32_INFINITY: i128 = 0x7f80_0000;
/// The same for `f16`.
const F16_INFINITY: i128 = 0x7c00;
/// The sign bit of a 16-bit float.
const SIGN: i128 = 0x8000;
/// How many more bits of fraction `f32` has than `f16`.
const EXTRA_BITS: i128 = 13;
/// How much larger the bias of `f32`'s exponent is than `f16`'s.
const EXTRA_BIAS: i32 = 112;

impl<'c> Builder<'c> {
    /// Converts as the language's casts do.
    pub fn cast(&self, value: Reg<'c>, to: Elem) -> Reg<'c> {
        if let Some(literal) = value.literal {
            return self.splat(self.literal(literal.cast(to)), value.lanes);
        }
        let from = value.elem;
        let by_sign = |signed, unsigned| if from.is_signed() { signed } else { unsigned };
        match (from, to) {
            _ if from == to => value,
            (F16, _) => self.cast(self.widen_f16(value), to),
            (BF16, _) => {
                let bits = self.convert(Opcode::ZExt, value, U32);
                self.cast(self.bitcast(self.with_number(Shl, bits, 16), F32), to)
            }
            (_, Bool) => self.with_number(Ne, value, 0),
            (_, F16) => self.narrow_to_f16(self.to_odd_f32(value)),
            (_, BF16) => self.narrow_to_bf16(self.to_odd_f32(value)),
            (F32, F64) => self.convert(Opcode::FPExt, value, to),
            (F64, F32) => self.convert(Opcode::FPTrunc, value, to),
            (F32 | F64, _) => self.saturate(value, to),
            (_, F32 | F64) => self.convert(by_sign(Opcode::SIToFP, Opcode::UIToFP), value, to),
            _ if from == Bool || from.bytes() < to.bytes() => {
                self.convert(by_sign(Opcode::SExt, Opcode::ZExt), value, to)
            }
            _ if from.bytes() > to.bytes() => self.convert(Opcode::Trunc, value, to),
            _ => self.bitcast(value, to),
        }
    }

    /// One of LLVM's own casts.
    pub(super) fn convert(&self, opcode: Opcode, value: Reg<'c>, to: Elem) -> Reg<'c> {
        let ty = self.register_type(to, value.lanes);
        Reg::new(built(self.inner.build_cast(opcode, value.raw, ty, "")), to, value.lanes)
    }

    /// Float to integer. LLVM's saturating intrinsics take most vectors apart on x86.
    fn saturate(&self, value: Reg<'c>, to: Elem) -> Reg<'c> {
        let (least, greatest) = to.integer_range();
        let exact = if value.elem == F32 { 16 } else { 32 };
        if 8 * to.bytes() <= exact {
            // The limits are floats too, so the value can be clamped before it is narrowed.
            let or_else = |value, op, limit| {
                self.select(self.with_number(op, value, limit), value, self.number(value, limit))
            };
            // The lower limit takes the place of a NaN, which is right only if that is 0.
            let number = match least {
                0 => value,
                _ => self.select(self.map(Ne, &[value, value]), self.number(value, 0), value),
            };
            let within = or_else(or_else(number, Gt, least), Lt, greatest);
            return match to {
                U32 => self.convert(Opcode::FPToUI, within, to),
                _ => self.cast(self.convert(Opcode::FPToSI, within, I32), to),
            };
        }
        let integer = |number| self.literal(Scalar::from_int(to, number));
        let opcode = if to.is_signed() { Opcode::FPToSI } else { Opcode::FPToUI };
        let low = self.select(self.with_number(Le, value, least), integer(least), integer(0));
        let within = self.convert(opcode, value, to);
        let result = self.select(self.with_number(Gt, value, least), within, low);
        self.select(self.with_number(Ge, value, greatest + 1), integer(greatest), result)
    }

    /// An `f32` that rounds to a 16-bit float as `value` itself would: if it is not exact, it is
    /// the neighbour whose last bit is odd.
    fn to_odd_f32(&self, value: Reg<'c>) -> Reg<'c> {
        if value.elem == F32 || value.elem.bytes() <= 2 {
            return self.cast(value, F32);
        }
        let exact = self.to_odd_f64(value);
        let near = self.cast(exact, F32);
        let sizes = [self.cast(near, F64), exact].map(|it| self.map(Abs, &[it]));
        let went_up = self.cast(self.map(Gt, &sizes), U32);
        let toward_zero = self.map(Sub, &[self.bitcast(near, U32), went_up]);
        self.bitcast(self.map(Or, &[toward_zero, self.cast(self.map(Ne, &sizes), U32)]), F32)
    }

    /// Likewise an `f64`. Only 64-bit integers can have more digits than it does.
    fn to_odd_f64(&self, value: Reg<'c>) -> Reg<'c> {
        let near = self.cast(value, F64);
        if !matches!(value.elem, I64 | U64) {
            return near;
        }
        let excess = (1 << (64 - f64::MANTISSA_DIGITS)) - 1;
        // This carries into the lowest bit that is kept, if any below it is set.
        let sticky = self.with_number(Add, self.with_number(And, value, excess), excess);
        let odd = self.with_number(And, self.map(Or, &[value, sticky]), !excess);
        let is_exact = self.with_number(Lt, self.map(Abs, &[near]), 1 << f64::MANTISSA_DIGITS);
        self.select(is_exact, near, self.cast(odd, F64))
    }

    /// Drops the low `count` bits of a number, rounding to nearest even.
    fn round_off(&self, bits: Reg<'c>, count: i128) -> Reg<'c> {
        let is_odd = self.with_number(And, self.with_number(Shr, bits, count), 1);
        let half = self.with_number(Add, is_odd, (1 << (count - 1)) - 1);
        self.with_number(Shr, self.map(Add, &[bits, half]), count)
    }

    fn narrow_to_bf16(&self, value: Reg<'c>) -> Reg<'c> {
        let rounded = self.round_off(self.bitcast(value, U32), 16);
        let nan = self.number(rounded, Scalar::from_float(BF16, f64::NAN).bits().into());
        self.convert(Opcode::Trunc, self.select(self.map(Ne, &[value, value]), nan, rounded), BF16)
    }

    fn converts_f16(&self) -> bool {
        self.has("f16c") || self.has("neon")
    }

    /// Casts to LLVM's own `half`, which no [`Reg`] has for its type, and then on to `to`.
    fn through_half(&self, [first, second]: [Opcode; 2], value: Reg<'c>, to: Elem) -> Reg<'c> {
        let half = widen(self.context.f16_type().into(), value.lanes);
        self.convert(
            second,
            value.with(built(self.inner.build_cast(first, value.raw, half, ""))),
            to,
        )
    }

    fn widen_f16(&self, value: Reg<'c>) -> Reg<'c> {
        if self.converts_f16() {
            return self.through_half([Opcode::BitCast, Opcode::FPExt], value, F32);
        }
        let bits = self.convert(Opcode::ZExt, value, U32);
        let magnitude = self.with_number(And, bits, SIGN - 1);
        let moved = self.with_number(Shl, magnitude, EXTRA_BITS);
        // Multiplying corrects the bias, and normalises a subnormal.
        let scale = self.literal(Scalar::from_float(F32, 2f64.powi(EXTRA_BIAS)));
        let finite = self.bitcast(self.map(Mul, &[self.bitcast(moved, F32), scale]), U32);
        let is_finite = self.with_number(Lt, magnitude, F16_INFINITY);
        let unsigned = self.select(is_finite, finite, self.with_number(Or, moved, F32_INFINITY));
        let sign = self.with_number(Shl, self.with_number(And, bits, SIGN), 16);
        self.bitcast(self.map(Or, &[unsigned, sign]), F32)
    }

    fn narrow_to_f16(&self, value: Reg<'c>) -> Reg<'c> {
        if self.converts_f16() {
            return self.through_half([Opcode::FPTrunc, Opcode::BitCast], value, F16);
        }
        let float = |number| self.literal(Scalar::from_float(F32, number));
        let magnitude = self.map(Abs, &[value]);
        let rebiased =
            self.with_number(Sub, self.bitcast(magnitude, U32), (EXTRA_BIAS << 23).into());
        let normal = self.with_number(Min, self.round_off(rebiased, EXTRA_BITS), F16_INFINITY);
        // The last bit of 0.5 is worth the least subnormal `f16`, so adding it does the rounding.
        let sum = self.map(Add, &[magnitude, float(0.5)]);
        let subnormal = self.map(Sub, &[sum, float(0.5)].map(|it| self.bitcast(it, U32)));
        let is_subnormal = self.map(Lt, &[magnitude, float(half::f16::MIN_POSITIVE.into())]);
        let number = self.select(is_subnormal, subnormal, normal);
        let nan = self.number(number, half::f16::NAN.to_bits().into());
        let unsigned = self.select(self.map(Ne, &[value, value]), nan, number);
        let sign = self.with_number(And, self.with_number(Shr, self.bitcast(value, U32), 16), SIGN);
        self.convert(Opcode::Trunc, self.map(Or, &[unsigned, sign]), F16)
    }
}
