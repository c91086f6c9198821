//! The IR: named ops, stages and loops in one owned tree of statements.
//!
//! A [`Module`] holds [`Func`]s. A function holds an arena of [`Values`] and a [`Block`] of
//! [`Stmt`]s, each of which applies an [`Op`] and may hold further blocks. Sizes, bounds and
//! indices are [`Expr`]s: polynomials over `i64` values, kept in a normal form.

mod builder;
mod expr;
mod fault;
mod func;
pub mod ops;
mod scalar;
mod scalar_op;
pub(crate) mod show;
mod signature;
mod stmt;
mod subst;
mod types;
mod value;
pub(crate) mod verify;
mod walk;

pub use builder::Builder;
pub use expr::{Atom, Expr, ExprFn, Term};
pub use fault::Fault;
pub use func::{Func, FuncNames, HeldWeights, Module, ResultType};
pub use scalar::{Elem, Scalar};
pub use scalar_op::{Combiner, Domain, ScalarOp};
pub use signature::SizeBinding;
pub use stmt::*;
pub use subst::Subst;
pub use types::{Form, Shape, Type};
pub use value::{Name, Operand, Operands, Value, ValueData, Values};
pub use verify::{MOST_AXES, verify};
pub use walk::{Part, PartMut};
