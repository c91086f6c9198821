//! Replaces a call by a copy of the callee's body.

use super::pin_size_checks;
use crate::diag::Span;
use crate::ir::*;

/// A function made ready to be copied into its callers.
pub struct Inlinable {
    func: Func,
    /// Whether the copy keeps its own spans, which point into the same source as the caller's.
    keeps_spans: bool,
}

impl Inlinable {
    /// Prepares a function of the caller's module. One that returns early cannot be inlined.
    pub fn new(func: &Func) -> Option<Self> {
        let mut func = (!func.body.stmts.iter().any(Stmt::may_return)).then(|| func.clone())?;
        pin_size_checks(&mut func);
        Some(Self { func, keeps_spans: true })
    }

    /// Prepares a function from another source. Its copies take the span of the call.
    pub fn foreign(func: &Func) -> Option<Self> {
        Some(Self { keeps_spans: false, ..Self::new(func)? })
    }

    /// Appends a copy applied to `args`, with the checks that a call makes, and gives its results.
    pub fn inline(&self, b: &mut Builder, args: &[Operand]) -> Operands {
        let expanded = self.expand_over_respelled(args, b.values);
        let func = expanded.as_ref().unwrap_or(&self.func);
        let args: Operands =
            func.params.iter().zip(args).map(|(&p, &arg)| self.pass(b, p, arg)).collect();
        let mut subst = func.bind(&args, b.values);
        for &size in &func.sizes {
            let bound = subst.expr(&size.into(), b.values);
            b.bind_index(&mut subst, size, bound);
        }
        for (&param, &arg) in func.params.iter().zip(&args) {
            let declared = subst.ty(&func.values[param].ty, b.values);
            subst.bind(param, conform(b, arg, declared.shape()));
        }
        let mut body = func.body.clone();
        subst.renew_block(&mut body, Some(&func.values), b.values);
        if !self.keeps_spans {
            respan(&mut body, b.span);
        }
        b.span = body.exit.span;
        let returned = b.splice(body);
        let results = returned.iter().zip(&func.results).map(|(&operand, declared)| {
            let contents = contents(b, operand, !args.contains(&operand));
            let shape: Vec<_> = (declared.shape.iter().zip(b.values.shape(contents)))
                .map(|(size, actual)| {
                    size.as_ref().map_or(actual.clone(), |size| subst.expr(size, b.values))
                })
                .collect();
            let result = conform(b, contents, &shape);
            b.shorten_sizes(result)
        });
        results.collect()
    }

    /// A buffer cannot be viewed with the sizes of its parameter, and a composite op would take its
    /// type from the buffer's own. So where the two are spelt differently, such ops are expanded.
    fn expand_over_respelled(&self, args: &[Operand], values: &Values) -> Option<Func> {
        let (func, sizes) = (&self.func, self.func.bind(args, values));
        let is_respelled = |&(&param, &arg): &(&Value, &Operand)| {
            values.ty(arg).is_buffer()
                && sizes.ty(&func.values[param].ty, values).shape() != values.shape(arg)
        };
        let respelled: Vec<_> =
            func.params.iter().zip(args).filter(is_respelled).map(|it| *it.0).collect();
        let mut expanded = (!respelled.is_empty()).then(|| func.clone())?;
        ops::expand(&mut expanded, |stmt, _| {
            stmt.free_values().iter().any(|it| respelled.contains(it))
        });
        Some(expanded)
    }

    /// The callee can read a buffer in place of a tensor, unless it claims that it never changes.
    fn pass(&self, b: &mut Builder, param: Value, arg: Operand) -> Operand {
        let ty = &self.func.values[param].ty;
        let is_viewed = || {
            self.func.body.any(&mut |stmt| matches!(stmt.op, Op::View(base, _) if base == param))
        };
        let needs_contents =
            b.values.ty(arg).is_buffer() && !ty.is_buffer() && (ty.rank() == 0 || is_viewed());
        if needs_contents { contents(b, arg, false) } else { arg }
    }
}

/// What an operand holds now, as a value that cannot change. A `finished` buffer needs no copy.
pub fn contents(b: &mut Builder, operand: Operand, finished: bool) -> Operand {
    let ty = b.values.ty(operand);
    let (Form::Buffer(shape), Operand::Value(buffer)) = (&ty.form, operand) else { return operand };
    if shape.is_empty() {
        return b.load(buffer, vec![]);
    }
    let op = match finished {
        true => Op::View(buffer, shape.clone()),
        false => Op::Map(ScalarOp::Copy, [operand].into()),
    };
    b.emit(op, Type::tensor(ty.elem, shape.clone())).into()
}

/// Checks an operand's extents against `shape`, and gives a tensor that shape.
fn conform(b: &mut Builder, operand: Operand, shape: &[Expr]) -> Operand {
    let ty = b.values.ty(operand);
    ty.shape()
        .iter()
        .zip(shape)
        .for_each(|(actual, declared)| b.check_same_extent(actual, declared));
    match operand {
        Operand::Value(tensor) if ty.shape() != shape && !ty.is_buffer() => {
            b.emit(Op::View(tensor, shape.into()), Type::tensor(ty.elem, shape)).into()
        }
        _ => operand,
    }
}

fn respan(block: &mut Block, span: Span) {
    block.exit.span = span;
    for stmt in &mut block.stmts {
        stmt.span = span;
        stmt.op.blocks_mut().iter_mut().for_each(|inner| respan(inner, span));
    }
}
