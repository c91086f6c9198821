//! Runs a function whose only open size is a batch once for each sample.
//!
//! Most scheduling needs constant sizes, which one sample has. The price is that the weights are read
//! again for each, so it is done only where a sample does much work with each weight.

use super::{Context, Pass, Run};
use crate::analysis::Cost;
use crate::diag::Result;
use crate::ir::*;
use crate::transform::{resolve_scopes, specialize};

pub const PASS: Pass = Pass::new(
    "split-batch",
    "Run a function with an open batch size a sample at a time, where each is much work",
    Run::Module(|module, cx| run(module, cx, FLOPS_PER_BYTE)),
)
.directed(&["flops-per-byte"], |module, cx, options| {
    run(module, cx, options.get("flops-per-byte")?.unwrap_or(FLOPS_PER_BYTE))
});

/// A sample must do this many operations for each byte that it copies or reads again, and as many
/// for each byte of the second-level cache, or it would not keep the threads busy.
const FLOPS_PER_BYTE: f64 = 32.0;

fn run(module: &mut Module, cx: &mut Context, flops_per_byte: f64) -> Result<()> {
    if !module.funcs.iter().any(has_independent_samples) {
        return Ok(());
    }
    resolve_scopes(module)?;
    let (mut names, mut added) = (module.names(), Vec::new());
    for func in module.funcs.iter_mut().filter(|func| has_independent_samples(func)) {
        let mut sample = func.clone();
        specialize(&mut sample, &[(func.sizes[0], 1)]);
        if work_per_byte(&sample, cx) < flops_per_byte {
            cx.missed(func.span, "the batch stays whole: one sample is too little work");
            continue;
        }
        sample.name = names.claim(format!("{}_sample", func.name));
        cx.passed(func.span, format!("calls `@{}` for each sample", sample.name));
        call_for_each_sample(func, &sample);
        added.push(sample);
    }
    module.funcs.extend(added);
    Ok(())
}

fn work_per_byte(sample: &Func, cx: &Context) -> f64 {
    let Func { params, body, values, .. } = sample;
    let constants =
        body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Const(_))).map(Stmt::result);
    let results = body.exit.operands.iter().filter_map(|operand| operand.as_value());
    let moved = params.iter().copied().chain(constants).chain(results);
    let bytes: f64 = moved.filter_map(|it| values[it].ty.static_bytes()).map(|it| it as f64).sum();
    let flops: f64 = body.stmts.iter().map(|stmt| Cost::of(stmt, values).flops).sum();
    flops / bytes.max(cx.target.l2_bytes as f64)
}

/// Whether the one size of a function is the first axis of some tensors, and each position along it
/// is computed from that position alone.
fn has_independent_samples(func: &Func) -> bool {
    let (&[batch], values) = (&func.sizes[..], &func.values) else { return false };
    let is_fixed = |sizes: &[Expr]| sizes.iter().all(|size| size.as_constant().is_some());
    let is_shared = |value: Value| value != batch && is_fixed(values.shape(value));
    let is_batched = |value: Value| matches!(values.shape(value), [first, rest @ ..] if *first == batch.into() && is_fixed(rest));
    let keeps_apart = |stmt: &Stmt| match &stmt.op {
        _ if stmt.any(&mut |it| matches!(it.op, Op::Alloc(_) | Op::Call(_))) => false,
        _ if stmt.may_return() || stmt.any(&mut |it| ops::is_composite(it, values)) => false,
        _ if stmt.free_values().into_iter().all(is_shared) => true,
        Op::View(base, _) => is_batched(*base) && is_batched(stmt.result()),
        Op::Stage(Nest { axes, body }) if axes[0].start.is(0) && is_batched(stmt.results[0]) => {
            let (position, mut uses, mut loads) = (axes[0].var, 0, 0);
            stmt.uses(&mut |value| uses += usize::from(value == position || !is_shared(value)));
            body.walk(&mut |inner| {
                let is_own = |it: &Access| is_batched(it.base) && it.indices[0] == position.into();
                loads += usize::from(matches!(&inner.op, Op::Load(access) if is_own(access)));
            });
            // Those loads each use a tensor and the position, and the axis uses the size.
            uses == 2 * loads + 1
        }
        _ => false,
    };
    let is_tensor =
        |&param: &Value| !values[param].ty.is_buffer() && (is_shared(param) || is_batched(param));
    let returns_batch = |(operand, declared): (&Operand, &ResultType)| {
        let mut sizes = declared.shape.iter().zip(values.shape(*operand));
        operand.as_value().is_some_and(is_batched)
            && sizes.all(|(it, size)| it.as_ref() == Some(size))
    };
    func.params.iter().all(is_tensor)
        && func.body.exit.returns
        && func.body.exit.operands.iter().zip(&func.results).all(returns_batch)
        && func.body.stmts.iter().all(keeps_apart)
}

/// Replaces a function's body by a loop that calls `sample` on copies of each position's inputs.
fn call_for_each_sample(func: &mut Func, sample: &Func) {
    let batch = Expr::from(func.sizes[0]);
    let mut b = Builder::new(&mut func.values, func.span);
    let types: Vec<_> = func.body.exit.operands.iter().map(|&it| b.values.ty(it)).collect();
    let wholes: Vec<_> = types.iter().map(|ty| b.alloc(ty.elem, ty.shape(), false)).collect();
    let axis = b.axis("sample", 0, &batch);
    let position = Expr::from(axis.var);
    let within = |at: &[Expr]| [std::slice::from_ref(&position), &at[1..]].concat();
    let single = |shape: &[Expr]| [&[1.into()], &shape[1..]].concat();
    b.loops(&[axis], Mode::Serial, |b| {
        let argument = |&param: &Value| match b.values.ty(param).shape() {
            shape if shape.first() == Some(&batch) => {
                b.stage(&single(shape), |b, at| b.load(param, within(at)))
            }
            _ => param.into(),
        };
        let args = func.params.iter().map(argument).collect();
        let part = |ty: &Type| b.value(Type::tensor(ty.elem, single(ty.shape())), None);
        let parts: Vec<_> = types.iter().map(part).collect();
        let call = Call { callee: sample.name.clone(), args, scope: WeightName::default() };
        b.define(&parts, Op::Call(Box::new(call)));
        for (&whole, part) in wholes.iter().zip(parts) {
            let axes = b.axes("ijlmnopq", b.values.ty(part).shape());
            let at: Vec<_> = axes.iter().map(|axis| Expr::from(axis.var)).collect();
            b.loops(&axes, Mode::Parallel, |b| {
                let element = b.load(part, at.clone());
                b.store(whole, within(&at), element);
            });
        }
    });
    func.body.stmts = b.stmts;
    func.body.exit.operands = wholes.into_iter().map(Operand::from).collect();
}
