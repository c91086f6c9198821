//! Formulas: trees of ops, in which translations are written. Building one cannot fail; the
//! [`Emitter`](super::emitter::Emitter) checks its types as it turns it into statements.

use crate::ir::ops::Attr;
use crate::ir::{Elem, Expr, Operand, Scalar, ScalarOp};

/// A tensor or a scalar that has been computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tensor(pub Operand);

/// A tensor or a scalar that is yet to be computed. Each clone is computed again.
#[derive(Clone, Debug)]
pub enum Formula {
    Done(Tensor),
    /// A number with the type of the operands beside it.
    Number(f64),
    /// An `i64` scalar.
    Size(Expr),
    Map(ScalarOp, Vec<Formula>),
    Named(&'static str, Vec<Formula>, Vec<(&'static str, Attr)>),
    /// The element at some indices, which are checked.
    Load(Tensor, Vec<Formula>),
    /// A condition and two branches, of which only one is computed.
    If(Box<[Formula; 3]>),
    /// A function of the prelude, for the type of the first argument. One of scalars applies to
    /// each element of that.
    Call(&'static str, Vec<Formula>),
}

/// Makes a vector of formulas out of things of several types.
macro_rules! list {
    ($($item:expr),* $(,)?) => { vec![$($crate::onnx::formula::Formula::from($item)),*] };
}
pub(super) use list;

fn collect(items: impl IntoIterator<Item: Into<Formula>>) -> Vec<Formula> {
    items.into_iter().map(Into::into).collect()
}

/// A named op, with no attributes yet.
pub fn op(name: &'static str, args: impl IntoIterator<Item: Into<Formula>>) -> Formula {
    Formula::Named(name, collect(args), Vec::new())
}

pub fn call(name: &'static str, args: impl IntoIterator<Item: Into<Formula>>) -> Formula {
    Formula::Call(name, collect(args))
}

pub fn literal(elem: Elem, value: f64) -> Tensor {
    Tensor(Scalar::from_float(elem, value).into())
}

/// The value of an attribute that is a list.
pub fn ints(items: impl IntoIterator<Item: Into<Expr>>) -> Attr {
    Attr::Ints(items.into_iter().map(Into::into).collect())
}

/// The value of an attribute that is a list of axes.
pub fn axes(items: impl IntoIterator<Item = usize>) -> Attr {
    ints(items.into_iter().map(|axis| axis as i64))
}

impl Tensor {
    pub fn at(self, indices: impl IntoIterator<Item: Into<Formula>>) -> Formula {
        Formula::Load(self, collect(indices))
    }
}

impl Formula {
    /// Gives a named op an attribute, if there is one.
    pub fn with(mut self, name: &'static str, attr: impl Into<Option<Attr>>) -> Formula {
        let Formula::Named(_, _, attrs) = &mut self else { panic!("`{name}` needs a named op") };
        attrs.extend(attr.into().map(|attr| (name, attr)));
        self
    }

    /// Gives a named op a flag, if that is set.
    pub fn flag(self, name: &'static str, is_set: bool) -> Formula {
        self.with(name, is_set.then_some(Attr::Bool(true)))
    }

    /// Gives a named op its `axis`.
    pub fn along(self, axis: usize) -> Formula {
        self.with("axis", Attr::Int((axis as i64).into()))
    }
}

macro_rules! elementwise {
    ($($name:ident($($operand:ident),*) $op:ident;)*) => {$(
        fn $name(self, $($operand: impl Into<Formula>),*) -> Formula {
            Formula::Map(ScalarOp::$op, list![self.into() $(, $operand.into())*])
        }
    )*};
}

/// The ops that are written as methods.
pub trait Compose: Into<Formula> {
    elementwise! {
        abs() Abs; ceil() Ceil; floor() Floor; round() Round; cos() Cos; exp() Exp; log() Log;
        sigmoid() Sigmoid; sin() Sin; sqrt() Sqrt; tanh() Tanh;
        at_least(low) Max; at_most(high) Min; floordiv(b) FloorDiv; modulo(b) Mod; pow(b) Pow;
        equals(b) Eq; differs(b) Ne; below(b) Lt; above(b) Gt; up_to(b) Le; not_below(b) Ge;
        select(then, otherwise) Select;
    }

    /// As `select` on a scalar, but it computes only the branch that it takes.
    fn choose(self, then: impl Into<Formula>, otherwise: impl Into<Formula>) -> Formula {
        Formula::If(Box::new([self.into(), then.into(), otherwise.into()]))
    }

    fn cast(self, to: Elem) -> Formula {
        Formula::Map(ScalarOp::Cast(to), vec![self.into()])
    }

    fn matmul(self, other: impl Into<Formula>) -> Formula {
        op("matmul", [self.into(), other.into()])
    }

    fn reshape(self, shape: impl IntoIterator<Item: Into<Expr>>) -> Formula {
        op("reshape", [self]).with("shape", ints(shape))
    }

    fn broadcast(self, shape: impl IntoIterator<Item: Into<Expr>>) -> Formula {
        op("broadcast", [self]).with("shape", ints(shape))
    }

    fn transpose(self, order: impl IntoIterator<Item = usize>) -> Formula {
        op("transpose", [self]).with("perm", axes(order))
    }

    /// Moves one of `rank` axes to another place, and keeps the order of the others.
    fn move_axis(self, rank: usize, from: usize, to: usize) -> Formula {
        let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        if from == to { self.into() } else { self.transpose(order) }
    }

    fn unsqueeze(self, added: impl IntoIterator<Item = usize>) -> Formula {
        op("unsqueeze", [self]).with("axes", axes(added))
    }

    fn gather(self, axis: usize, indices: impl Into<Formula>) -> Formula {
        op("gather", [self.into(), indices.into()]).along(axis)
    }

    fn slice(self, axis: usize, start: impl Into<Expr>, end: impl Into<Expr>) -> Formula {
        let bounded = op("slice", [self]).with("starts", ints([start])).with("ends", ints([end]));
        bounded.with("axes", axes([axis]))
    }

    fn flip(self, axis: usize) -> Formula {
        op("slice", [self]).with("axes", axes([axis])).with("steps", ints([-1]))
    }

    /// The reduction `name` over some axes, which stay with size 1 if `keeps`.
    fn reduce(
        self,
        name: &'static str,
        over: impl IntoIterator<Item = usize>,
        keeps: bool,
    ) -> Formula {
        op(name, [self]).with("axes", axes(over)).flag("keepdims", keeps)
    }
}

impl Compose for Tensor {}
impl Compose for Formula {}

macro_rules! conversions {
    ($($from:ty => $convert:expr;)*) => {$(
        impl From<$from> for Formula {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    Tensor => Formula::Done;
    f64 => Formula::Number;
    Expr => Formula::Size;
    &Expr => |size: &Expr| Formula::Size(size.clone());
    i64 => |size: i64| Formula::Size(size.into());
    bool => |truth: bool| Formula::Done(Tensor(truth.into()));
}

macro_rules! operators {
    ($type:ty) => {
        operators!($type: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div);
        operators!($type: BitAnd bitand And, BitOr bitor Or);

        impl std::ops::Neg for $type {
            type Output = Formula;
            fn neg(self) -> Formula {
                Formula::Map(ScalarOp::Neg, vec![self.into()])
            }
        }
    };
    ($type:ty: $($operator:ident $method:ident $op:ident),*) => {$(
        impl<T: Into<Formula>> std::ops::$operator<T> for $type {
            type Output = Formula;
            fn $method(self, other: T) -> Formula {
                Formula::Map(ScalarOp::$op, vec![self.into(), other.into()])
            }
        }
    )*};
}

operators!(Tensor);
operators!(Formula);
