//! Gives an operand the type of the value that it replaces.

use crate::ir::ops::{self, Attr, Named};
use crate::ir::{Builder, Expr, Op, Operand, Type};

/// `value` repeated to fill the type `ty`, if it broadcasts to exactly that.
pub fn stretch(b: &mut Builder, value: Operand, ty: &Type) -> Option<Operand> {
    if b.values.ty(value) == *ty {
        return Some(value);
    }
    if let Some(lanes) = ty.lanes() {
        return Some(b.splat(value, lanes));
    }
    let op = named_op("broadcast", value, ty.shape().to_vec());
    (ops::infer(&op, b.values, b.span).ok()? == [ty.clone()]).then(|| b.emit(op, ty.clone()).into())
}

/// A built-in op of one operand, whose one attribute is this `list`.
pub fn named_op(name: &str, arg: Operand, list: Vec<Expr>) -> Op {
    let def = ops::lookup(name).expect("the op is built in");
    let attrs = vec![(def.attrs[0].0, Attr::Ints(list))];
    Op::Named(Box::new(Named { def, args: [arg].into_iter().collect(), attrs }))
}
