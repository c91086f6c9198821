//! Ops that combine the elements along some axes: reductions, their positions, sums so far, softmax.

use super::elementwise::{each, widened, zip};
use super::shape::{flatten, view};
use super::sizes::{element_count, replace, shape_of};
use super::subscript::for_each;
use super::{AttrKind, Guess, Named, OpDef, Spelling, one};
use crate::diag::Result;
use crate::ir::ScalarOp::{Add, Div, Eq, Exp, Log, Ne, Or, Select, Sub};
use crate::ir::{Builder, Combiner, Domain, Expr, Fault, Mode, Operand, Operands, Scalar, Type};

const OVER_AXES: &[(&str, AttrKind)] = &[("axes", AttrKind::Ints), ("keepdims", AttrKind::Bool)];
const OVER_AXIS: &[(&str, AttrKind)] = &[("axis", AttrKind::Int), ("keepdims", AttrKind::Bool)];

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "sum",
        doc: "The sum over `axes` (default: all), in no stated order; 0 over nothing. With \
              `keepdims`, those axes stay with size 1.",
        operands: &["x"],
        domain: Domain::Number,
        attrs: OVER_AXES,
        define: |b, op| define_reduction(b, op, Combiner::Add),
    },
    OpDef {
        name: "prod",
        doc: "As `sum`, for the product; 1 over nothing.",
        operands: &["x"],
        domain: Domain::Number,
        attrs: OVER_AXES,
        define: |b, op| define_reduction(b, op, Combiner::Mul),
    },
    OpDef {
        name: "mean",
        doc: "As `sum`, divided by the number of terms; NaN over nothing.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: OVER_AXES,
        define: |b, op| {
            let over = Over::axes_of(b, op)?;
            widened(b, op, |b, args| Ok(over.mean(b, args[0])))
        },
    },
    OpDef {
        name: "reduce_max",
        doc: "As `sum`, for the largest element, or NaN if there is one. Over nothing it is the \
              least value of the type, which for floats is `-inf`.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: OVER_AXES,
        define: |b, op| define_reduction(b, op, Combiner::Max),
    },
    OpDef {
        name: "reduce_min",
        doc: "As `reduce_max`, for the smallest element.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: OVER_AXES,
        define: |b, op| define_reduction(b, op, Combiner::Min),
    },
    OpDef {
        name: "argmax",
        doc: "The `i64` position along `axis` of the first NaN, or else of the first maximum. With \
              no `axis`, the position among all elements in row-major order. An empty axis is an error.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: OVER_AXIS,
        define: |b, op| position_of_extreme(b, op, Combiner::Max),
    },
    OpDef {
        name: "argmin",
        doc: "As `argmax`, for the first minimum.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: OVER_AXIS,
        define: |b, op| position_of_extreme(b, op, Combiner::Min),
    },
    OpDef {
        name: "cumsum",
        doc: "The running sum along `axis`, added in order; with no `axis`, of the flattened \
              tensor. `exclusive` leaves each element out of its own sum, and `reverse` starts \
              from the end.",
        operands: &["x"],
        domain: Domain::Number,
        attrs: &[
            ("axis", AttrKind::Int),
            ("exclusive", AttrKind::Bool),
            ("reverse", AttrKind::Bool),
        ],
        define: |b, op| widened(b, op, |b, args| cumsum(b, op, args[0])),
    },
    OpDef {
        name: "softmax",
        doc: "`exp(x - m) / sum(exp(x - m))` along `axis` (default: -1), where `m` is the maximum \
              along it.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: &[("axis", AttrKind::Int)],
        define: |b, op| along_axis(b, op, softmax),
    },
    OpDef {
        name: "log_softmax",
        doc: "The logarithm of `softmax`, as `x - m - log(sum(exp(x - m)))`.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: &[("axis", AttrKind::Int)],
        define: |b, op| along_axis(b, op, log_softmax),
    },
];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("sum", "nml", &[("axes", Guess::Axes)]).optional("ml"),
    Spelling::new("prod", "nml", &[("axes", Guess::Axes)]).optional("ml"),
    Spelling::new("mean", "nml", &[("axes", Guess::Axes)]).optional("ml"),
    Spelling::new("reduce_max", "nml", &[("axes", Guess::Axes)]).optional("ml"),
    Spelling::new("reduce_min", "nml", &[("axes", Guess::Axes)]).optional("ml"),
    Spelling::new("argmax", "n", &[("axis", Guess::Axis)]),
    Spelling::new("argmin", "n", &[("axis", Guess::Axis)]),
    Spelling::new("softmax", "n", &[("axis", Guess::Axis)]),
    Spelling::new("log_softmax", "n", &[("axis", Guess::Axis)]),
    Spelling::new(
        "cumsum",
        "n",
        &[("axis", Guess::Axis), ("exclusive", Guess::Flag), ("reverse", Guess::Flag)],
    ),
];

/// The axes that a reduction combines.
pub(super) struct Over {
    axes: Vec<usize>,
    /// Whether they stay in the result, with size 1.
    keepdims: bool,
}

impl Over {
    pub(super) fn new(axes: impl IntoIterator<Item = usize>, keepdims: bool) -> Self {
        let mut axes = Vec::from_iter(axes);
        axes.sort_unstable();
        Self { axes, keepdims }
    }

    fn axes_of(b: &Builder, op: &Named) -> Result<Self> {
        Ok(Self::new(op.axes_or_all(b.values.shape(op.args[0]).len())?, op.flag("keepdims")))
    }

    /// The sizes or indices of the combined axes, out of those of all axes.
    fn inner(&self, all: &[Expr]) -> Vec<Expr> {
        self.axes.iter().map(|&axis| all[axis].clone()).collect()
    }

    /// Combines a `term` for each index of `shape`. It gets that index, and the result's.
    fn combine(
        &self,
        b: &mut Builder,
        combiner: Combiner,
        shape: &[Expr],
        term: impl FnOnce(&mut Builder, &[Expr], &[Expr]) -> Operand,
    ) -> Operand {
        let kept = |(axis, size): (usize, &Expr)| match self.axes.contains(&axis) {
            true => self.keepdims.then(|| 1.into()),
            false => Some(size.clone()),
        };
        let result_shape: Vec<_> = shape.iter().enumerate().filter_map(kept).collect();
        b.stage(&result_shape, |b, outer| {
            b.reduce(combiner, &self.inner(shape), |b, inner| {
                let mut indices = outer.to_vec();
                for (&axis, index) in self.axes.iter().zip(inner) {
                    indices.splice(axis..axis + usize::from(self.keepdims), [index.clone()]);
                }
                term(b, &indices, outer)
            })
        })
    }

    pub(super) fn reduce(&self, b: &mut Builder, combiner: Combiner, x: Operand) -> Operand {
        self.combine(b, combiner, &shape_of(b, x), |b, indices, _| b.load(x, indices.to_vec()))
    }

    pub(super) fn mean(&self, b: &mut Builder, x: Operand) -> Operand {
        let count = b.index(&element_count(b.values, &self.inner(b.values.shape(x))));
        let count = b.cast(count, b.values.elem(x));
        let sum = self.reduce(b, Combiner::Add, x);
        each(b, sum, |b, sum| b.map(Div, &[sum, count]))
    }
}

fn define_reduction(b: &mut Builder, op: &Named, combiner: Combiner) -> Result<Operands> {
    let over = Over::axes_of(b, op)?;
    widened(b, op, |b, args| Ok(over.reduce(b, combiner, args[0])))
}

/// Two plain reductions, which vectorise where one over pairs would not: the extreme, and then the
/// least position that holds it. The extreme is NaN exactly when some element is.
fn position_of_extreme(b: &mut Builder, op: &Named, combiner: Combiner) -> Result<Operands> {
    let x = op.args[0];
    let ty = b.values.ty(x);
    let axes = op.axes("axis", ty.rank())?.unwrap_or_else(|| (0..ty.rank()).collect());
    let over = Over::new(axes, op.flag("keepdims"));
    let searched = Type::tensor(ty.elem, over.inner(ty.shape()));
    b.check(Fault::Empty, element_count(b.values, searched.shape()), 0.into());
    let extremes = over.reduce(b, combiner, x);
    one(over.combine(b, Combiner::Min, ty.shape(), |b, indices, outer| {
        let (element, extreme) = (b.load(x, indices.to_vec()), b.load(extremes, outer.to_vec()));
        let mut is_found = b.map(Eq, &[element, extreme]);
        if ty.elem.is_float() {
            let is_nan = b.map(Ne, &[element, element]);
            is_found = b.map(Or, &[is_found, is_nan]);
        }
        let position = b.index(&searched.offset(&over.inner(indices)));
        b.map(Select, &[is_found, position, i64::MAX.into()])
    }))
}

fn cumsum(b: &mut Builder, op: &Named, x: Operand) -> Result<Operand> {
    let x = if op.exprs("axis").is_some() { x } else { flatten(b, x) };
    let (elem, shape) = (b.values.elem(x), shape_of(b, x));
    let axis = op.axis(0, shape.len())?;
    let is_exclusive = op.flag("exclusive");
    // Adding to -0 changes nothing, while adding -0 to +0 loses its sign.
    let zero = Scalar::from_float(elem, if is_exclusive { 0.0 } else { -0.0 });
    let sums = b.alloc(elem, &shape[..], false);
    for_each(b, &replace(&shape, axis, &[]), Mode::Parallel, |b, others| {
        let steps = b.axis("k", 0, &shape[axis]);
        let step = Expr::from(steps.var);
        let mut indices = others.to_vec();
        indices.insert(axis, if op.flag("reverse") { &shape[axis] - 1 - step } else { step });
        b.fold(steps, &[zero.into()], |b, before| {
            let element = b.load(x, indices.clone());
            let after = b.map(Add, &[before[0], element]);
            b.store(sums, indices, if is_exclusive { before[0] } else { after });
            [after].into_iter().collect()
        });
    });
    Ok(view(b, sums, &shape))
}

fn along_axis(
    b: &mut Builder,
    op: &Named,
    build: fn(&mut Builder, Operand, usize) -> Result<Operand>,
) -> Result<Operands> {
    let axis = op.axis(-1, b.values.shape(op.args[0]).len())?;
    widened(b, op, |b, args| build(b, args[0], axis))
}

pub(super) fn softmax(b: &mut Builder, x: Operand, axis: usize) -> Result<Operand> {
    let over = Over::new([axis], true);
    let maximum = over.reduce(b, Combiner::Max, x);
    let weights = zip(b, &[x, maximum], |b, pair| {
        let shifted = b.map(Sub, pair);
        b.map(Exp, &[shifted])
    })?;
    let total = over.reduce(b, Combiner::Add, weights);
    zip(b, &[weights, total], |b, pair| b.map(Div, pair))
}

pub(super) fn log_softmax(b: &mut Builder, x: Operand, axis: usize) -> Result<Operand> {
    let over = Over::new([axis], true);
    let maximum = over.reduce(b, Combiner::Max, x);
    let shifted = zip(b, &[x, maximum], |b, pair| b.map(Sub, pair))?;
    let weights = each(b, shifted, |b, shifted| b.map(Exp, &[shifted]));
    let total = over.reduce(b, Combiner::Add, weights);
    let log_total = each(b, total, |b, total| b.map(Log, &[total]));
    zip(b, &[shifted, log_total], |b, pair| b.map(Sub, pair))
}
