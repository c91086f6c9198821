//! The elementwise ops, with the results of [`ScalarOp::eval`]. None of them traps.

use super::register::bits_of;
use super::{Builder, Raw, Reg, built};
use crate::ir::ScalarOp::{self, *};
use crate::ir::{Combiner, Elem, Scalar};
use inkwell::attributes::AttributeLoc;
use inkwell::values::InstructionOpcode as Opcode;
use inkwell::{FloatPredicate, IntPredicate};
use smallvec::SmallVec;

impl<'c> Builder<'c> {
    /// Applies an op; a scalar goes with each lane of a vector. An integer division by zero gives
    /// some value, and is for the caller to report.
    pub fn map(&self, op: ScalarOp, args: &[Reg<'c>]) -> Reg<'c> {
        let lanes = args.iter().find_map(|arg| arg.lanes);
        let args: SmallVec<_, 3> = args.iter().map(|&arg| self.splat(arg, lanes)).collect();
        let elem = args[0].elem;
        match op {
            Copy => args[0],
            Select => self.select(args[0], args[1], args[2]),
            Cast(to) => self.cast(args[0], to),
            Bitcast(to) => self.bitcast(args[0], to),
            _ if elem.computed_in() != elem => {
                let exact = self.in_type(elem.computed_in(), &args, |wide| self.map(op, wide));
                self.cast(exact, op.result_elem(elem))
            }
            _ if op.is_comparison() => self.compare(op, args[0], args[1]),
            _ if elem.is_float() => self.on_floats(op, &args),
            _ => self.on_integers(op, args[0], args[args.len() - 1]),
        }
    }

    /// `then` where `condition` holds, else `otherwise`.
    pub fn select(&self, condition: Reg<'c>, then: Reg<'c>, otherwise: Reg<'c>) -> Reg<'c> {
        let lanes = condition.lanes.or(then.lanes).or(otherwise.lanes);
        let [then, otherwise] = [then, otherwise].map(|side| self.splat(side, lanes));
        then.with(built(match condition.raw {
            Raw::VectorValue(mask) => self.inner.build_select(mask, then.raw, otherwise.raw, ""),
            flag => self.inner.build_select(flag.into_int_value(), then.raw, otherwise.raw, ""),
        }))
    }

    /// Applies an op to `a` and a constant of its type.
    pub fn with_number(&self, op: ScalarOp, a: Reg<'c>, number: i128) -> Reg<'c> {
        self.map(op, &[a, self.number(a, number)])
    }

    /// `floordiv` or `mod` of integers, where the divisor is known to be positive.
    pub fn divide_by_positive(&self, op: ScalarOp, a: Reg<'c>, divisor: Reg<'c>) -> Reg<'c> {
        let constant = divisor.literal.map(|literal| literal.bits());
        if let Some(power) = constant.filter(|constant| constant.is_power_of_two()) {
            return match op {
                Mod => self.with_number(And, a, (power - 1).into()),
                _ => self.with_number(Shr, a, power.ilog2().into()),
            };
        }
        let lanes = a.lanes.or(divisor.lanes);
        // The padding must not trap.
        let divisor = self.pad(self.splat(divisor, lanes), Scalar::from_int(a.elem, 1));
        let a = self.splat(a, lanes);
        // For a negative `a`, the floored quotient is `!(!a / divisor)`.
        let flip = self.select(self.with_number(Lt, a, 0), self.number(a, -1), self.number(a, 0));
        let natural = self.map(Xor, &[a, flip]);
        let quotient = a.with(self.binary(Opcode::UDiv, natural.raw, divisor.raw));
        let quotient = self.map(Xor, &[quotient, flip]);
        if op == Mod { self.map(Sub, &[a, self.map(Mul, &[quotient, divisor])]) } else { quotient }
    }

    fn in_type(
        &self,
        elem: Elem,
        args: &[Reg<'c>],
        compute: impl FnOnce(&[Reg<'c>]) -> Reg<'c>,
    ) -> Reg<'c> {
        compute(&args.iter().map(|&arg| self.cast(arg, elem)).collect::<Vec<_>>())
    }

    fn compare(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        use {FloatPredicate as F, IntPredicate as I};
        let (float, signed, unsigned) = match op {
            Lt => (F::OLT, I::SLT, I::ULT),
            Le => (F::OLE, I::SLE, I::ULE),
            Gt => (F::OGT, I::SGT, I::UGT),
            Ge => (F::OGE, I::SGE, I::UGE),
            Eq => (F::OEQ, I::EQ, I::EQ),
            _ => (F::UNE, I::NE, I::NE),
        };
        let integer = if a.elem.is_signed() { signed } else { unsigned };
        let inner = &self.inner;
        let raw = match (a.raw, b.raw) {
            (Raw::FloatValue(x), Raw::FloatValue(y)) => {
                built(inner.build_float_compare(float, x, y, "")).into()
            }
            (Raw::VectorValue(x), Raw::VectorValue(y)) => built(match a.elem.is_float() {
                true => inner.build_float_compare(float, x, y, ""),
                false => inner.build_int_compare(integer, x, y, ""),
            })
            .into(),
            (x, y) => {
                built(inner.build_int_compare(integer, x.into_int_value(), y.into_int_value(), ""))
                    .into()
            }
        };
        Reg::new(raw, Elem::Bool, a.lanes)
    }

    fn on_floats(&self, op: ScalarOp, args: &[Reg<'c>]) -> Reg<'c> {
        let (a, b) = (args[0], args[args.len() - 1]);
        let binary = |opcode| a.with(self.binary(opcode, a.raw, b.raw));
        let intrinsic = |name| {
            a.with(self.intrinsic(name, &args.iter().map(|arg| arg.raw).collect::<Vec<_>>()))
        };
        match op {
            Add => binary(Opcode::FAdd),
            Sub => binary(Opcode::FSub),
            Mul => binary(Opcode::FMul),
            Div => binary(Opcode::FDiv),
            Neg => a.with(match a.raw {
                Raw::VectorValue(vector) => built(self.inner.build_float_neg(vector, "")).into(),
                scalar => built(self.inner.build_float_neg(scalar.into_float_value(), "")).into(),
            }),
            // On AArch64, LLVM would fold a later negation into it, and lose the sign of a zero.
            Fma if a.lanes.is_none() && !self.has("sse2") => {
                a.with(self.intrinsic("llvm.arithmetic.fence", &[intrinsic("llvm.fma").raw]))
            }
            Fma => intrinsic("llvm.fma"),
            Abs => intrinsic("llvm.fabs"),
            Floor => intrinsic("llvm.floor"),
            Ceil => intrinsic("llvm.ceil"),
            Round => intrinsic("llvm.roundeven"),
            Sqrt => intrinsic("llvm.sqrt"),
            Min | Max if self.has("sse2") => self.extreme_on_x86(op, a, b),
            Min => intrinsic("llvm.minimum"),
            Max => intrinsic("llvm.maximum"),
            _ => self.cast(self.in_type(Elem::F64, args, |wide| self.math(op, wide)), a.elem),
        }
    }

    /// x86's own `min` and `max` give their second operand if either is NaN. So one of the two
    /// orders gives the NaN, and or-ing any bits into a NaN leaves one.
    fn extreme_on_x86(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        let beats = if op == Min { Lt } else { Gt };
        let native = |first, second| self.select(self.compare(beats, first, second), first, second);
        let is_number = |side: Reg| side.literal.is_some_and(|it| !it.to_float().is_nan());
        if is_number(a) {
            return native(a, b);
        }
        if is_number(b) {
            return native(b, a);
        }
        let orders = [native(a, b), native(b, a)].map(|it| self.bitcast(it, bits_of(a.elem)));
        self.bitcast(self.map(Or, &orders), a.elem)
    }

    /// The ops that the C library computes, on `f64`.
    fn math(&self, op: ScalarOp, args: &[Reg<'c>]) -> Reg<'c> {
        let a = args[0];
        match op {
            Sigmoid => {
                let small = self.libm("exp", &[self.map(Neg, &[self.map(Abs, &[a])])]);
                let numerator = self.select(self.with_number(Lt, a, 0), small, self.number(a, 1));
                self.map(Div, &[numerator, self.with_number(Add, small, 1)])
            }
            Mod | FloorDiv => self.divide_floats(op, a, args[1]),
            _ => self.libm(op.name(), args),
        }
    }

    fn divide_floats(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        let copysign = |to: Reg<'c>, from: Reg<'c>| {
            a.with(self.intrinsic("llvm.copysign", &[to.raw, from.raw]))
        };
        let truncated = self.truncated_remainder(a, b);
        let signs = [truncated, b].map(|side| self.with_number(Lt, side, 0));
        let wrong_side = self.map(And, &[self.with_number(Ne, truncated, 0), self.map(Ne, &signs)]);
        if op == Mod {
            return copysign(self.select(wrong_side, self.map(Add, &[truncated, b]), truncated), b);
        }
        let whole = self.map(Round, &[self.map(Div, &[self.map(Sub, &[a, truncated]), b])]);
        let floored = self.map(Sub, &[whole, self.cast(wrong_side, a.elem)]);
        let plain = self.map(Div, &[a, b]);
        self.select(self.with_number(Eq, b, 0), plain, copysign(floored, plain))
    }

    /// C's `fmod`, but for the sign of a zero. While the quotient is a modest number, a fused
    /// multiply-add gives it exactly.
    fn truncated_remainder(&self, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        if !self.target.has_fma {
            return self.libm("fmod", &[a, b]);
        }
        let [size, step] = [a, b].map(|it| self.map(Abs, &[it]));
        let count = self.map(Floor, &[self.map(Div, &[size, step])]);
        let left = self.map(Fma, &[self.map(Neg, &[count]), step, size]);
        // The quotient may have been rounded up to an integer.
        let left = self.select(self.with_number(Lt, left, 0), self.map(Add, &[left, step]), left);
        let quick = self.select(self.with_number(Lt, a, 0), self.map(Neg, &[left]), left);
        let is_modest = self.with_number(Lt, count, 1 << (f64::MANTISSA_DIGITS - 1));
        let is_exact = self.map(And, &[is_modest, self.map(Eq, &[left, left])]);
        let (before, slow, after) =
            (self.current_block(), self.new_block("fmod"), self.new_block("divided"));
        self.branch(self.horizontal(Combiner::And, is_exact), after, slow);
        self.enter(slow);
        let called = self.libm("fmod", &[a, b]);
        self.jump(after);
        self.enter(after);
        let phis = self.phis([quick.raw.get_type()]);
        phis.add(&[quick.raw], before);
        phis.add(&[called.raw], slow);
        quick.with(phis.get(0))
    }

    /// Calls a function of the C library on each lane.
    fn libm(&self, name: &str, args: &[Reg<'c>]) -> Reg<'c> {
        let double = self.register_type(Elem::F64, None);
        let function = self.function(name, double, args.iter().map(|_| double));
        // LLVM would replace some calls by others that round differently.
        function.add_attribute(AttributeLoc::Function, self.attribute("nobuiltin", 0));
        let on_lane = |lane| {
            let args: Vec<_> = args.iter().map(|&arg| self.lane(arg, lane).raw).collect();
            self.call(name, double, &args)
        };
        match args[0].lanes {
            Some(lanes) => self.assemble(Elem::F64, lanes, (0..lanes.into()).map(on_lane)),
            None => args[0].with(on_lane(0)),
        }
    }

    /// An op on integers or `bool`s. For one of a single operand, `b` is `a`.
    fn on_integers(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        let is_signed = a.elem.is_signed();
        let binary = |opcode| a.with(self.binary(opcode, a.raw, b.raw));
        let intrinsic = |name| a.with(self.intrinsic(name, &[a.raw, b.raw]));
        match op {
            Add => binary(Opcode::Add),
            Sub => binary(Opcode::Sub),
            Mul => binary(Opcode::Mul),
            And => binary(Opcode::And),
            Or => binary(Opcode::Or),
            Xor => binary(Opcode::Xor),
            Not => self.with_number(Xor, a, -1),
            Neg => self.map(Sub, &[self.number(a, 0), a]),
            Abs => self.select(self.with_number(Lt, a, 0), self.map(Neg, &[a]), a),
            Min => intrinsic(if is_signed { "llvm.smin" } else { "llvm.umin" }),
            Max => intrinsic(if is_signed { "llvm.smax" } else { "llvm.umax" }),
            Shl | Shr => self.shift(op, a, b),
            Pow => self.integer_power(a, b),
            Mod | FloorDiv => self.divide_integers(op, a, b),
            _ => unreachable!("`{}` does not apply to integers", op.name()),
        }
    }

    fn shift(&self, op: ScalarOp, a: Reg<'c>, count: Reg<'c>) -> Reg<'c> {
        let widest = 8 * a.elem.bytes() as i128 - 1;
        // As an unsigned number, a negative count is over-wide.
        let count = self.bitcast(count, bits_of(a.elem));
        if op == Shr && a.elem.is_signed() {
            let count = self.with_number(Min, count, widest);
            return a.with(self.binary(Opcode::AShr, a.raw, count.raw));
        }
        let opcode = if op == Shl { Opcode::Shl } else { Opcode::LShr };
        let shifted = a.with(self.binary(opcode, a.raw, count.raw));
        self.select(self.with_number(Le, count, widest), shifted, self.number(a, 0))
    }

    fn divide_integers(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        if b.literal.is_some_and(|literal| literal.to_int() > 0) {
            return self.divide_by_positive(op, a, b);
        }
        if a.lanes.is_some() && a.elem.bytes() <= 4 {
            return self.divide_as_floats(op, a, b);
        }
        if !a.elem.is_signed() {
            return self.divide_by_positive(op, a, self.with_number(Max, b, 1));
        }
        // The machine traps on 0, and on -1 under the least integer. Dividing by 1 does for both.
        let is_minus_one = self.with_number(Eq, b, -1);
        let traps = self.map(Or, &[is_minus_one, self.with_number(Eq, b, 0)]);
        let divisor = self.select(traps, self.number(b, 1), b);
        let remainder = a.with(self.binary(Opcode::SRem, a.raw, divisor.raw));
        let signs_differ = self.with_number(Lt, self.map(Xor, &[remainder, b]), 0);
        let wrong_side = self.map(And, &[self.with_number(Ne, remainder, 0), signs_differ]);
        if op == Mod {
            return self.select(wrong_side, self.map(Add, &[remainder, b]), remainder);
        }
        let quotient = a.with(self.binary(Opcode::SDiv, a.raw, divisor.raw));
        let floored = self.map(Sub, &[quotient, self.cast(wrong_side, a.elem)]);
        self.select(is_minus_one, self.map(Neg, &[a]), floored)
    }

    /// Vectors of integers have no division, but a float with digits to spare rounds no quotient up
    /// to the next integer.
    fn divide_as_floats(&self, op: ScalarOp, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
        let float = if a.elem.bytes() <= 2 { Elem::F32 } else { Elem::F64 };
        let divisor = self.select(self.with_number(Eq, b, 0), self.number(b, 1), b);
        let exact = self.in_type(float, &[a, divisor], |it| self.map(Floor, &[self.map(Div, it)]));
        let quotient = match a.elem {
            Elem::U32 => self.convert(Opcode::FPToUI, exact, a.elem),
            // The least `i32` over -1 wraps around to itself.
            Elem::I32 => {
                let fits = self.with_number(Le, exact, i32::MAX.into());
                let wrapped = self.select(fits, exact, self.number(exact, i32::MIN.into()));
                self.convert(Opcode::FPToSI, wrapped, a.elem)
            }
            _ => self.cast(self.convert(Opcode::FPToSI, exact, Elem::I32), a.elem),
        };
        if op == Mod { self.map(Sub, &[a, self.map(Mul, &[quotient, b])]) } else { quotient }
    }

    /// Squares and multiplies, until no lane has a bit of its exponent left.
    fn integer_power(&self, base: Reg<'c>, exponent: Reg<'c>) -> Reg<'c> {
        let one = self.splat(self.number(base, 1), base.lanes);
        let start = [one, base, self.bitcast(exponent, bits_of(base.elem))];
        let (before, body) = (self.current_block(), self.new_block("power"));
        self.jump(body);
        self.enter(body);
        let phis = self.phis(start.map(|it| it.raw.get_type()));
        phis.add(&start.map(|it| it.raw), before);
        let [power, square, bits] = [0, 1, 2].map(|at| start[at].with(phis.get(at)));
        let is_odd = self.with_number(Ne, self.with_number(And, bits, 1), 0);
        let power = self.select(is_odd, self.map(Mul, &[power, square]), power);
        let bits = self.with_number(Shr, bits, 1);
        phis.add(&[power.raw, self.map(Mul, &[square, square]).raw, bits.raw], body);
        let after = self.new_block("powered");
        self.branch(self.horizontal(Combiner::Or, self.with_number(Ne, bits, 0)), body, after);
        self.enter(after);

        let is_not_unit = self.with_number(Ne, self.map(Abs, &[base]), 1);
        let is_fraction = self.map(And, &[self.with_number(Lt, exponent, 0), is_not_unit]);
        self.select(is_fraction, self.number(base, 0), power)
    }
}
