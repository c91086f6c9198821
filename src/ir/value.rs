//! Values, the arena that describes them, and the operands that refer to them.

use super::{Atom, Elem, Expr, ExprFn, Scalar, Type};
use crate::diag::Span;
use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;

/// The name of a value or a function, without its sigil. A short one takes no allocation.
pub type Name = smol_str::SmolStr;

/// A parameter, size, loop variable or result. It is defined once, in one function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// What an op reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A value defined earlier.
    Value(Value),
    /// A constant scalar.
    Literal(Scalar),
    /// The `i64` vector `0, 1, …` of this many lanes.
    Lanes(u16),
}

/// A short list of operands.
pub type Operands = SmallVec<Operand, 2>;

impl Operand {
    /// The value, if it is one.
    pub fn as_value(self) -> Option<Value> {
        if let Operand::Value(value) = self { Some(value) } else { None }
    }

    /// The literal, if it is one.
    pub fn as_literal(self) -> Option<Scalar> {
        if let Operand::Literal(literal) = self { Some(literal) } else { None }
    }

    /// An `i64` operand as an expression.
    pub fn to_expr(self) -> Expr {
        match self {
            Operand::Value(value) => value.into(),
            Operand::Literal(literal) => (literal.to_int() as i64).into(),
            Operand::Lanes(lanes) => Atom::Lanes(lanes).into(),
        }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Operand::Value(value)
    }
}

impl<T: Into<Scalar>> From<T> for Operand {
    fn from(literal: T) -> Self {
        Operand::Literal(literal.into())
    }
}

/// What is known about a value wherever it is used.
#[derive(Clone, Debug)]
pub struct ValueData {
    /// Its type, whose sizes mention only values that are visible wherever this one is.
    pub ty: Type,
    /// The user's name for it, or a pass's. Names need not be unique: the printer makes them so.
    pub name: Option<Name>,
    /// Where it was defined.
    pub span: Span,
    /// For a size that a parameter's axis binds, the least it can be: -2 for `N` in `f32[N + 2]`.
    pub least: Option<i64>,
}

/// The values of one function. Those whose definitions were deleted stay, unused.
#[derive(Clone, Debug, Default)]
pub struct Values(PrimaryMap<Value, ValueData>);

impl Values {
    /// Makes a value.
    pub fn add(&mut self, ty: Type, name: Option<Name>, span: Span) -> Value {
        self.0.push(ValueData { ty, name, span, least: None })
    }

    /// Makes room for so many more.
    pub fn reserve(&mut self, count: usize) {
        self.0.reserve(count);
    }

    /// How many values have been made.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Forgets every value but the first `count`. Nothing may mention the others.
    pub fn truncate(&mut self, count: usize) {
        let mut values = Vec::from(std::mem::take(&mut self.0));
        values.truncate(count);
        self.0 = values.into();
    }

    /// The type of an operand.
    pub fn ty(&self, operand: impl Into<Operand>) -> Type {
        match operand.into() {
            Operand::Value(value) => self[value].ty.clone(),
            Operand::Literal(literal) => Type::scalar(literal.elem()),
            Operand::Lanes(lanes) => Type::register(Elem::I64, Some(lanes)),
        }
    }

    /// The element type of an operand.
    pub fn elem(&self, operand: impl Into<Operand>) -> Elem {
        match operand.into() {
            Operand::Value(value) => self[value].ty.elem,
            other => self.ty(other).elem,
        }
    }

    /// The sizes of an operand's axes.
    pub fn shape(&self, operand: impl Into<Operand>) -> &[Expr] {
        operand.into().as_value().map_or(&[], |value| self[value].ty.shape())
    }

    /// The number of lanes of an expression that mentions vectors.
    pub fn lanes_of(&self, expr: &Expr) -> Option<u16> {
        let mut lanes = None;
        expr.any_atom(&mut |atom| {
            lanes = match atom {
                Atom::Lanes(count) => Some(*count),
                Atom::Value(value) => self[*value].ty.lanes(),
                Atom::Dim(..) | Atom::Apply(..) => None,
            };
            lanes.is_some()
        });
        lanes
    }

    /// How many elements an axis of this `size` has: `max(size, 0)`, simplified where it can be.
    /// A size may be used as it is for a bound or a stride; use this for any other arithmetic.
    pub fn extent(&self, size: &Expr) -> Expr {
        let is_natural = self.least(size).is_some_and(|least| least >= 0);
        if is_natural { size.clone() } else { size.at_least(0) }
    }

    /// A lower bound on `size` that follows from the signature alone.
    pub fn least(&self, size: &Expr) -> Option<i64> {
        size.terms().iter().try_fold(size.constant_term(), |sum, term| {
            let is_linear = term.factors.len() == 1;
            let coefficient = (term.coefficient > 0).then_some(term.coefficient)?;
            let product = term.factors.iter().try_fold(coefficient, |product, atom| {
                product.checked_mul(self.least_atom(atom).filter(|&x| is_linear || x >= 0)?)
            });
            sum.checked_add(product?)
        })
    }

    fn least_atom(&self, atom: &Atom) -> Option<i64> {
        match atom {
            Atom::Value(value) => self[*value].least,
            Atom::Dim(..) | Atom::Lanes(_) | Atom::Apply(ExprFn::Mod, _) => Some(0),
            Atom::Apply(ExprFn::Max, args) => self.least(&args[0]).max(self.least(&args[1])),
            Atom::Apply(ExprFn::Min, args) => self.least(&args[0]).min(self.least(&args[1])),
            Atom::Apply(ExprFn::Mul, _) => None,
            Atom::Apply(ExprFn::FloorDiv, args) => {
                let dividend = self.least(&args[0])?;
                Some(args[1].as_constant().map_or(dividend.min(0), |by| dividend.div_euclid(by)))
            }
        }
    }

    /// Whether two axes have the same extent: always, never, or (`None`) as the run decides.
    pub fn same_extent(&self, a: &Expr, b: &Expr) -> Option<bool> {
        if a == b || self.extent(a) == self.extent(b) {
            return Some(true);
        }
        let is_positive = |size: &Expr| self.least(size).is_some_and(|least| least > 0);
        let exceeds = |a: &Expr, b: &Expr| is_positive(a) && is_positive(&(a - b));
        (exceeds(a, b) || exceeds(b, a)).then_some(false)
    }
}

impl std::ops::Index<Value> for Values {
    type Output = ValueData;
    fn index(&self, value: Value) -> &ValueData {
        &self.0[value]
    }
}

impl std::ops::IndexMut<Value> for Values {
    fn index_mut(&mut self, value: Value) -> &mut ValueData {
        &mut self.0[value]
    }
}
