//! Reductions and running totals.

use super::common::*;
use super::elementwise::truncating_divide;
use super::indexing::iota;
use super::shape::{along, as_matrix};
use crate::ir::Op;

/// A `Reduce…` op: a formula in its input, `x`, and the [`Reduction`] that the node asks for.
macro_rules! reduction {
    ($name:literal, |$g:tt, $x:ident, $r:ident| $formula:expr) => {
        one($name, "axes keepdims noop_with_empty_axes", |g, n| {
            let ($x, $r) = (n.input(0)?, Reduction::read(g, n)?);
            let $g = g;
            Ok($formula)
        })
    };
}

const ARG_ATTRIBUTES: &str = "axis keepdims select_last_index";

pub const OPS: &[Translation] = &[
    reduction!("ReduceSum", |_, x, r| r.apply("sum", x)),
    reduction!("ReduceProd", |_, x, r| r.apply("prod", x)),
    reduction!("ReduceMax", |_, x, r| r.apply("reduce_max", x)),
    reduction!("ReduceMin", |_, x, r| r.apply("reduce_min", x)),
    reduction!("ReduceMean", |g, x, r| mean(g, x, &r)?),
    reduction!("ReduceL1", |_, x, r| r.apply("sum", x.abs())),
    reduction!("ReduceSumSquare", |_, x, r| r.apply("sum", x * x)).widened(),
    reduction!("ReduceL2", |g, x, r| as_floats(g, x, |_, x| Ok(r.apply("sum", x * x).sqrt()))?),
    reduction!("ReduceLogSum", |g, x, r| as_floats(g, x, |_, x| Ok(r.apply("sum", x).log()))?),
    reduction!("ReduceLogSumExp", |g, x, r| {
        let like = g.emit(r.apply("sum", x))?;
        log_sum_exp(g, x, &r.axes, g.shape(like))?
    }),
    one("ArgMax", ARG_ATTRIBUTES, |g, n| position_of("argmax", g, n)),
    one("ArgMin", ARG_ATTRIBUTES, |g, n| position_of("argmin", g, n)),
    one("Softmax", "axis", |g, n| by_rows(g, n, |_, x, axis| Ok(op("softmax", [x]).along(axis)))),
    one("LogSoftmax", "axis", |g, n| by_rows(g, n, log_softmax)),
    one("Hardmax", "axis", |g, n| {
        by_rows(g, n, |g, x, axis| {
            let positions = along(iota(g, &g.shape(x)[axis])?, axis, g.rank(x));
            Ok(op("argmax", [x])
                .along(axis)
                .flag("keepdims", true)
                .equals(positions)
                .cast(g.elem(x)))
        })
    }),
    one("CumSum", "exclusive reverse", |g, n| {
        let [x, axis] = n.first()?;
        let sums = op("cumsum", [x]).along(g.axis(x, g.integer(axis)?)?);
        Ok(sums
            .flag("exclusive", n.flag("exclusive", false))
            .flag("reverse", n.flag("reverse", false)))
    }),
    one("CumProd", "exclusive reverse", |g, n| {
        let axis = g.axis(n.input(0)?, g.integer(n.input(1)?)?)?;
        running(g, n, axis, 1.0, |total, x| total * x)
    })
    .widened(),
    one("LogCumSumExp", "axis", |g, n| {
        running(g, n, n.axis(g, 0)?, f64::NEG_INFINITY, |total, x| {
            // Equal infinities have no difference.
            let gap = total.equals(x).select(0.0, (total - x).abs());
            total.at_least(x) + call("log1p", [(-gap).exp()])
        })
    })
    .widened(),
];

struct Reduction {
    axes: Vec<usize>,
    keeps: bool,
}

impl Reduction {
    fn read(g: &Emitter, n: &Node) -> Result<Self> {
        let x = n.input(0)?;
        let mut axes = g.axes(x, &n.integers(g, 1, "axes")?.unwrap_or_default())?;
        if axes.is_empty() && !n.flag("noop_with_empty_axes", false) {
            axes.extend(0..g.rank(x));
        }
        Ok(Self { axes, keeps: n.flag("keepdims", true) })
    }

    fn apply(&self, name: &'static str, x: impl Compose) -> Formula {
        if self.axes.is_empty() { x.into() } else { x.reduce(name, self.axes.clone(), self.keeps) }
    }
}

/// Computes a formula that needs floats, in a type that is wide enough for `x`, and casts it back.
fn as_floats(
    g: &mut Emitter,
    x: Tensor,
    formula: impl FnOnce(&mut Emitter, Tensor) -> Result<Formula>,
) -> Result<Formula> {
    let elem = g.elem(x);
    let x = g.emit(x.cast(if elem.is_float() { elem.computed_in() } else { Elem::F64 }))?;
    Ok(formula(g, x)?.cast(elem))
}

fn mean(g: &mut Emitter, x: Tensor, r: &Reduction) -> Result<Formula> {
    let (elem, shape) = (g.elem(x), g.shape(x));
    if elem.is_float() {
        return Ok(r.apply("mean", x));
    }
    let sum =
        g.emit(r.apply("sum", x.cast(if elem.is_signed() { Elem::I64 } else { Elem::U64 })))?;
    let count: Expr = r.axes.iter().map(|&axis| &shape[axis]).product();
    let count = g.emit(Formula::from(count).cast(g.elem(sum)))?;
    Ok(truncating_divide(g, sum, count).cast(elem))
}

/// Two terms whose sum is the logarithm of the sum of `exp(x)` over some axes, which they keep: the
/// maximum, and the rest. Leaving out the maximum's own 1 keeps a tiny rest accurate.
fn log_sum_exp_terms(g: &mut Emitter, x: Tensor, axes: &[usize]) -> Result<[Tensor; 2]> {
    let over = Reduction { axes: axes.to_vec(), keeps: true };
    let top = g.emit(over.apply("reduce_max", x))?;
    let top = g.emit(top.abs().below(f64::INFINITY).select(top, 0.0))?;
    let is_top = g.emit(x.equals(top))?;
    let others = over.apply("sum", is_top.select(0.0, (x - top).exp()));
    let ties = over.apply("sum", is_top.cast(g.elem(x))) - 1.0;
    Ok([top, g.emit(call("log1p", [others + ties]))?])
}

fn log_sum_exp(g: &mut Emitter, x: Tensor, axes: &[usize], shape: Vec<Expr>) -> Result<Formula> {
    as_floats(g, x, |g, x| {
        log_sum_exp_terms(g, x, axes).map(|[top, rest]| (top + rest).reshape(shape))
    })
}

/// ONNX asks for more relative accuracy near 0 than the IR's `log_softmax` has.
pub fn log_softmax(g: &mut Emitter, x: Tensor, axis: usize) -> Result<Formula> {
    as_floats(g, x, |g, x| log_sum_exp_terms(g, x, &[axis]).map(|[top, rest]| x - top - rest))
}

/// `Log`, which after `Exp` and `ReduceSum` is a `ReduceLogSumExp`, and as accurate.
pub fn logarithm(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let x = n.input(0)?;
    if let Some(Op::Named(sum)) = g.producer(x)
        && let ("sum", [("axes", Attr::Ints(axes)), ..]) = (sum.def.name, &sum.attrs[..])
        && let Some(Op::Map(ScalarOp::Exp, exponents)) = g.producer(Tensor(sum.args[0]))
    {
        let axes: Vec<_> = axes.iter().map(|axis| axis.constant_term() as usize).collect();
        return log_sum_exp(g, Tensor(exponents[0]), &axes, g.shape(x));
    }
    Ok(x.log())
}

fn position_of(name: &'static str, g: &mut Emitter, n: &Node) -> Result<Formula> {
    let (x, axis) = (n.input(0)?, n.axis(g, 0)?);
    let first = |x: Formula| op(name, [x]).along(axis).flag("keepdims", n.flag("keepdims", true));
    Ok(match n.flag("select_last_index", false) {
        true => Formula::from(&g.shape(x)[axis] - 1) - first(x.flip(axis)),
        false => first(x.into()),
    })
}

/// Applies an op along the node's axis. Before opset 13, all the later axes are part of that one.
fn by_rows(
    g: &mut Emitter,
    n: &Node,
    apply: impl FnOnce(&mut Emitter, Tensor, usize) -> Result<Formula>,
) -> Result<Formula> {
    let (x, axis) = (n.input(0)?, n.axis(g, if n.opset < 13 { 1 } else { -1 })?);
    if n.opset >= 13 || axis + 1 == g.rank(x) {
        return apply(g, x, axis);
    }
    let rows = g.emit(as_matrix(g, x, axis))?;
    Ok(apply(g, rows, 1)?.reshape(g.shape(x)))
}

/// The running totals of the first input along `axis`.
fn running(
    g: &mut Emitter,
    n: &Node,
    axis: usize,
    identity: f64,
    combine: fn(Tensor, Tensor) -> Formula,
) -> Result<Formula> {
    let x = n.input(0)?;
    let (mut shape, rank) = (g.shape(x), g.rank(x));
    let ordered = |x: Formula| if n.flag("reverse", false) { x.flip(axis) } else { x };
    let (count, x) = (shape.remove(axis), g.emit(ordered(x.into()))?);
    let start = g.emit(literal(g.elem(x), identity).broadcast(shape))?;
    let totals = g.repeat(&count, &[start], |g, step, before| {
        let term = g.emit(x.gather(axis, step))?;
        let after = g.emit(combine(before[0], term))?;
        let shown = if n.flag("exclusive", false) { before[0] } else { after };
        Ok(Step { states: vec![after], scanned: vec![shown] })
    })?;
    Ok(ordered(totals.scanned[0].move_axis(rank, 0, axis)))
}
