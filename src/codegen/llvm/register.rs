//! Scalars and vectors in registers: their types, their constants, and moves between lanes.
//!
//! A `bool` is an `i1`, and the 16-bit floats are their bits. A vector is padded to its
//! [`register_width`]; the extra lanes hold any value but poison, and never reach memory.

use super::{Builder, Raw, built};
use crate::codegen::abi::register_width;
use crate::ir::{Combiner, Elem, Scalar};
use inkwell::types::{BasicTypeEnum, VectorType};
use inkwell::values::InstructionOpcode;

/// A scalar or a vector of the language.
#[derive(Clone, Copy, Debug)]
pub struct Reg<'c> {
    /// The LLVM value.
    pub raw: Raw<'c>,
    /// The type of each lane.
    pub elem: Elem,
    /// The number of lanes, less the padding, if it is a vector.
    pub lanes: Option<u16>,
    /// What every lane is, if that is known.
    pub literal: Option<Scalar>,
}

impl<'c> Reg<'c> {
    /// A register about whose value nothing is known.
    pub fn new(raw: Raw<'c>, elem: Elem, lanes: Option<u16>) -> Self {
        Self { raw, elem, lanes, literal: None }
    }

    /// Another value of its type.
    pub fn with(self, raw: Raw<'c>) -> Self {
        Self::new(raw, self.elem, self.lanes)
    }

    /// The number of lanes with the padding.
    pub(super) fn width(self) -> usize {
        self.lanes.map_or(1, register_width)
    }
}

impl<'c> Builder<'c> {
    /// The type of a register.
    pub fn register_type(&self, elem: Elem, lanes: Option<u16>) -> BasicTypeEnum<'c> {
        let scalar = match elem {
            Elem::Bool => self.context.bool_type().into(),
            Elem::F32 => self.context.f32_type().into(),
            Elem::F64 => self.context.f64_type().into(),
            Elem::I8 | Elem::U8 => self.context.i8_type().into(),
            Elem::I16 | Elem::U16 | Elem::F16 | Elem::BF16 => self.context.i16_type().into(),
            Elem::I32 | Elem::U32 => self.context.i32_type().into(),
            Elem::I64 | Elem::U64 => self.context.i64_type().into(),
        };
        widen(scalar, lanes)
    }

    /// A constant scalar.
    pub fn literal(&self, literal: impl Into<Scalar>) -> Reg<'c> {
        let literal = literal.into();
        let elem = literal.elem();
        let integer = self.register_type(bits_of(elem), None).into_int_type();
        let bits = Reg::new(integer.const_int(literal.bits(), false).into(), bits_of(elem), None);
        Reg { literal: Some(literal), ..self.bitcast(bits, elem) }
    }

    /// The constant `value`, of the same element type as `like`.
    pub fn number(&self, like: Reg<'c>, value: i128) -> Reg<'c> {
        self.literal(Scalar::from_int(like.elem, value))
    }

    /// The `i64` vector `0, 1, …`.
    pub fn lane_numbers(&self, lanes: u16) -> Reg<'c> {
        let numbers = (0..register_width(lanes) as i64).map(|lane| self.literal(lane).raw);
        Reg::new(constant_vector(numbers), Elem::I64, Some(lanes))
    }

    /// The mask of the lanes that are not padding.
    pub(super) fn real_lanes(&self, lanes: u16) -> Reg<'c> {
        let is_real = (0..register_width(lanes)).map(|lane| self.literal(lane < lanes.into()).raw);
        Reg::new(constant_vector(is_real), Elem::Bool, Some(lanes))
    }

    /// Repeats a scalar in each of `lanes`, if there are any. A vector stays as it is.
    pub fn splat(&self, value: Reg<'c>, lanes: Option<u16>) -> Reg<'c> {
        let Some(count) = lanes.filter(|_| value.lanes.is_none()) else { return value };
        let first = self.assemble(value.elem, count, [value.raw]).raw;
        let raw = self.shuffle(first, first, std::iter::repeat_n(0, register_width(count)));
        Reg { raw, lanes, ..value }
    }

    /// One lane of a vector; or a scalar, which stands for every lane.
    pub fn lane(&self, value: Reg<'c>, lane: usize) -> Reg<'c> {
        let Raw::VectorValue(vector) = value.raw else { return value };
        let lane = self.int32(lane as u64).into_int_value();
        Reg::new(built(self.inner.build_extract_element(vector, lane, "")), value.elem, None)
    }

    /// A vector that starts with these scalars, and goes on with zeros.
    pub(super) fn assemble(
        &self,
        elem: Elem,
        lanes: u16,
        scalars: impl IntoIterator<Item = Raw<'c>>,
    ) -> Reg<'c> {
        let zeros = self.register_type(elem, Some(lanes)).const_zero().into_vector_value();
        let vector = (0..).zip(scalars).fold(zeros, |vector, (lane, scalar)| {
            let lane = self.int32(lane).into_int_value();
            built(self.inner.build_insert_element(vector, scalar, lane, ""))
        });
        Reg::new(vector.into(), elem, Some(lanes))
    }

    /// The lanes at `positions` among those of `a` and then `b`.
    pub(super) fn shuffle(
        &self,
        a: Raw<'c>,
        b: Raw<'c>,
        positions: impl IntoIterator<Item = usize>,
    ) -> Raw<'c> {
        let positions = constant_vector(positions.into_iter().map(|at| self.int32(at as u64)));
        let [a, b, positions] = [a, b, positions].map(Raw::into_vector_value);
        built(self.inner.build_shuffle_vector(a, b, positions, "")).into()
    }

    /// The lanes that start `by` into the first of two whole vectors, and go on in the second.
    pub fn between(&self, [first, second]: [Reg<'c>; 2], by: usize) -> Reg<'c> {
        first.with(self.shuffle(first.raw, second.raw, by..by + first.width()))
    }

    /// A vector's lanes, last first.
    pub(super) fn reverse(&self, vector: Reg<'c>) -> Reg<'c> {
        let count = vector.lanes.map_or(1, usize::from);
        let positions = (0..count).rev().chain(count..vector.width());
        vector.with(self.shuffle(vector.raw, vector.raw, positions))
    }

    /// A vector with `fill` in its padding.
    pub(super) fn pad(&self, vector: Reg<'c>, fill: Scalar) -> Reg<'c> {
        match vector.lanes.filter(|lanes| !lanes.is_power_of_two()) {
            Some(lanes) => self.select(self.real_lanes(lanes), vector, self.literal(fill)),
            None => vector,
        }
    }

    /// Combines the lanes: the upper half with the lower, until one is left.
    pub fn horizontal(&self, combiner: Combiner, vector: Reg<'c>) -> Reg<'c> {
        if vector.lanes.is_none() {
            return vector;
        }
        let neutral = combiner.identity(vector.elem.computed_in());
        let mut rest = self.pad(self.cast(vector, neutral.elem()), neutral);
        if vector.elem == Elem::Bool {
            let name = if neutral.is_true() { "and" } else { "or" };
            let raw = self.intrinsic(&format!("llvm.vector.reduce.{name}"), &[rest.raw]);
            return Reg::new(raw, Elem::Bool, None);
        }
        while rest.width() > 1 {
            let half = rest.width() / 2;
            let halves = [0..half, half..2 * half].map(|positions| {
                Reg::new(self.shuffle(rest.raw, rest.raw, positions), rest.elem, Some(half as u16))
            });
            rest = self.map(combiner.op(), &halves);
        }
        self.cast(self.lane(rest, 0), vector.elem)
    }

    /// The same bits as another type of the same size.
    pub fn bitcast(&self, value: Reg<'c>, to: Elem) -> Reg<'c> {
        self.convert(InstructionOpcode::BitCast, value, to)
    }
}

/// The unsigned integer type of the same size, or `bool` itself.
pub(super) fn bits_of(elem: Elem) -> Elem {
    match elem.bytes() {
        _ if elem == Elem::Bool => elem,
        1 => Elem::U8,
        2 => Elem::U16,
        4 => Elem::U32,
        _ => Elem::U64,
    }
}

/// The type of a register that has `scalar` in each of `lanes`, if there are any.
pub(super) fn widen(scalar: BasicTypeEnum<'_>, lanes: Option<u16>) -> BasicTypeEnum<'_> {
    lanes.map_or(scalar, |lanes| vector_type(scalar, register_width(lanes)))
}

/// The type of exactly `count` integers or floats.
pub(super) fn vector_type(scalar: BasicTypeEnum<'_>, count: usize) -> BasicTypeEnum<'_> {
    match scalar {
        BasicTypeEnum::FloatType(float) => float.vec_type(count as u32).into(),
        integer => integer.into_int_type().vec_type(count as u32).into(),
    }
}

fn constant_vector<'c>(lanes: impl Iterator<Item = Raw<'c>>) -> Raw<'c> {
    VectorType::const_vector(&lanes.collect::<Vec<_>>()).into()
}
