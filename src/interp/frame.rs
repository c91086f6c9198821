//! The values of one running call.

use super::memory::{Arena, Memory};
use crate::data::Array;
use crate::ir::{Atom, Expr, Func, Operand, Scalar, Value, WeightName};
use smallvec::SmallVec;
use std::rc::Rc;

/// What a value holds.
#[derive(Clone)]
pub enum Datum {
    /// Its definition has not run yet.
    Undefined,
    Scalar(Scalar),
    Vector(Rc<[Scalar]>),
    Memory(Memory),
}

impl Datum {
    /// One lane of a vector. A scalar goes with every lane.
    pub fn lane(&self, lane: usize) -> Scalar {
        match self {
            Datum::Scalar(scalar) => *scalar,
            Datum::Vector(lanes) => lanes[lane],
            _ => unreachable!("the verifier allows only a scalar or a vector here"),
        }
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        if let Datum::Memory(memory) = self { memory.shape() } else { &[] }
    }
}

impl From<i64> for Datum {
    fn from(index: i64) -> Self {
        Datum::Scalar(index.into())
    }
}

/// A tensor, which at rank 0 is a scalar.
impl From<Array> for Datum {
    fn from(array: Array) -> Self {
        match array.shape() {
            [] => Datum::Scalar(array.get(0)),
            _ => Datum::Memory(Memory::tensor(array)),
        }
    }
}

/// One call of a function. Indexing it by a value gives that value's latest datum.
pub struct Frame<'m> {
    pub func: &'m Func,
    /// What the calls that lead here add to the names of weights.
    pub scope: WeightName,
    /// Where an `alloc(offset = …)` goes.
    pub arena: Arena,
    data: Vec<Datum>,
}

impl<'m> Frame<'m> {
    pub fn new(func: &'m Func, scope: WeightName) -> Self {
        let data = vec![Datum::Undefined; func.values.count()];
        Self { func, scope, arena: Arena::default(), data }
    }

    pub fn datum(&self, operand: Operand) -> Datum {
        match operand {
            Operand::Value(value) => self[value].clone(),
            Operand::Literal(literal) => Datum::Scalar(literal),
            Operand::Lanes(lanes) => Datum::Vector((0..lanes.into()).map(i64::into).collect()),
        }
    }

    /// One lane of a vector operand. A scalar goes with every lane.
    pub fn lane(&self, operand: Operand, lane: usize) -> Scalar {
        match operand {
            Operand::Value(value) => self[value].lane(lane),
            Operand::Literal(literal) => literal,
            Operand::Lanes(_) => (lane as i64).into(),
        }
    }

    pub fn memory(&self, value: Value) -> &Memory {
        match &self[value] {
            Datum::Memory(memory) => memory,
            _ => unreachable!("the verifier allows only a tensor or a buffer here"),
        }
    }

    /// An expression that mentions no vector.
    pub fn eval(&self, expr: &Expr) -> i64 {
        self.eval_lane(expr, 0)
    }

    /// One lane of an expression.
    pub fn eval_lane(&self, expr: &Expr, lane: usize) -> i64 {
        expr.eval(&|atom| match *atom {
            Atom::Value(value) => self[value].lane(lane).bits().cast_signed(),
            Atom::Dim(value, axis) => self[value].shape()[axis] as i64,
            Atom::Lanes(_) => lane as i64,
            Atom::Apply(..) => unreachable!("`eval` applies functions itself"),
        })
    }

    /// How many elements an axis of this size has.
    pub fn extent(&self, size: &Expr) -> usize {
        self.eval(size).max(0) as usize
    }

    pub fn extents(&self, shape: &[Expr]) -> SmallVec<usize, 4> {
        shape.iter().map(|size| self.extent(size)).collect()
    }
}

impl std::ops::Index<Value> for Frame<'_> {
    type Output = Datum;
    fn index(&self, value: Value) -> &Datum {
        &self.data[value.as_u32() as usize]
    }
}

impl std::ops::IndexMut<Value> for Frame<'_> {
    fn index_mut(&mut self, value: Value) -> &mut Datum {
        &mut self.data[value.as_u32() as usize]
    }
}
