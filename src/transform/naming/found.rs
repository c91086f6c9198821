//! An op that fits a stage: how well it does, and the statements that would take the stage's place.

use super::pattern::{Attrs, Candidate, Pattern, make_op, read_through};
use super::read::Reading;
use super::term::{Formula, Range, in_memory_order, typical};
use super::unify::{Binding, Layout, is_same};
use crate::ir::ops::{Attr, Guess, Spelling};
use crate::ir::*;
use crate::transform::{Kernel, named_op};
use std::cmp::Reverse;
use std::rc::Rc;

/// An op whose loose formula is a stage's, or a part of that.
pub struct Found {
    pub spelling: Spelling,
    /// The positions of the producers that it takes in.
    pub parts: Vec<usize>,
    /// Whether it is all of the stage, and the stage all of it.
    pub is_whole: bool,
    /// The greater is the better name.
    pub rank: (usize, usize, bool, usize, Reverse<usize>),
    attrs: Attrs,
    layouts: Vec<Layout>,
    /// The stage's axes that are those of the op's result.
    own_axes: Vec<Range>,
    reading: Rc<Reading>,
}

impl Found {
    /// `weight` is that of the part of the stage's formula which the pattern is.
    pub fn new(
        (candidate, pattern): &(Candidate, Pattern),
        binding: Binding,
        reading: &Rc<Reading>,
        parts: &[usize],
        (weight, is_whole): (usize, bool),
    ) -> Option<Self> {
        let layout =
            |operand: &Value| Some(binding.operands.iter().find(|it| it.0 == *operand)?.1.clone());
        let layouts: Vec<_> = pattern.operands.iter().map(layout).collect::<Option<_>>()?;
        let own_axes: Vec<_> =
            binding.axes[..pattern.formula.axes.len()].iter().map(|it| it.1.clone()).collect();
        let number = binding.number.and_then(|number| number.evaluate(&|_| None));
        let attr = |(key, attr): &(&'static str, Attr)| match attr {
            Attr::Float(_) => Some((*key, Attr::Float(shortest(number?.to_float())))),
            Attr::Ints(steps) if steps.iter().all(|step| step.is(1)) => None,
            _ => Some((*key, attr.clone())),
        };
        let mut found = Self {
            spelling: candidate.spelling,
            parts: parts.to_vec(),
            is_whole: is_whole && candidate.side.is_none(),
            rank: Default::default(),
            attrs: pattern.attrs.iter().filter_map(attr).collect(),
            layouts,
            own_axes,
            reading: reading.clone(),
        };
        let is_listed = !found.spelling.shapes.is_empty();
        found.rank =
            (weight, parts.len(), is_listed, found.own_axes.len(), Reverse(found.distortion()));
        Some(found)
    }

    /// How far the stage's layouts are from the op's own.
    fn distortion(&self) -> usize {
        let of_operand = |layout: &Layout| {
            let strides = layout.strides.iter().flatten();
            let strides: Vec<_> = strides.map(|it| (it.0, Reverse(typical(&it.1)))).collect();
            let skips = |it: &&(usize, _)| !strides.contains(&(it.0, Reverse(1)));
            inversions(&strides) + strides.iter().filter(skips).count()
        };
        let lists = self.attrs.iter().filter(|(_, attr)| matches!(attr, Attr::Ints(_))).count();
        self.layouts.iter().map(of_operand).sum::<usize>()
            + inversions(&self.result_order())
            + lists
    }

    /// The positions of the stage's axes as the op gives them: those that it is mapped over first.
    fn result_order(&self) -> Vec<usize> {
        let axes = &self.reading.formula.axes;
        let mut order: Vec<_> = (0..axes.len()).collect();
        order.sort_by_key(|&at| self.own_axes.iter().position(|own| *own == axes[at]));
        order
    }

    pub fn operands(&self) -> Vec<Operand> {
        self.layouts.iter().filter_map(Layout::operand).collect()
    }

    /// Its attributes. They count axes as the first operand has them.
    pub fn attrs(&self) -> Attrs {
        self.attrs_along(self.layouts[0].strides.iter().flatten().map(|it| it.0).collect())
    }

    fn attrs_along(&self, mut axes: Vec<usize>) -> Attrs {
        axes.sort_unstable();
        let axes: Vec<_> = axes.into_iter().map(|axis| Expr::from(axis as i64)).collect();
        let attr = |&(key, guess): &(&'static str, Guess)| match guess {
            Guess::Axis => Some((key, Attr::Int(axes.first()?.clone()))),
            Guess::Axes => Some((key, Attr::Ints(axes.clone()))),
            _ => self.attrs.iter().find(|attr| attr.0 == key).cloned(),
        };
        self.spelling.attrs.iter().filter_map(attr).collect()
    }

    /// Statements that end with the op and yield exactly `out`, the stage's result, if any do.
    /// Nothing that led here is trusted: they are expanded, and compared with the stage again.
    pub fn rewrite(&self, b: &mut Builder, out: Value, strict: bool) -> Option<Block> {
        (self.is_whole && self.reading.is_exact).then_some(())?;
        let plain = |b: &mut Builder| {
            emit(b, make_op(self.spelling.op, self.operands().into(), self.attrs()))
        };
        [&plain as &dyn Fn(&mut Builder) -> _, &|b| self.rearranged(b)].into_iter().find_map(
            |build| {
                let block = b.block(|b| build(b).map(Operand::from));
                let result = block.exit.operands.first()?.as_value()?;
                let formula =
                    (b.values[result].ty == b.values[out].ty).then(|| expanded(b, &block))??;
                is_same(&formula, &self.reading.formula, strict, b.values).then_some(block)
            },
        )
    }

    /// The op, between the reshapes and transposes that give its operands and result their layouts.
    fn rearranged(&self, b: &mut Builder) -> Option<Value> {
        let args: Operands =
            self.layouts.iter().map(|it| self.arrange(b, it)).collect::<Option<_>>()?;
        let rank = b.values.shape(args[0]).len();
        let attrs = self.attrs_along((rank - self.layouts[0].ranges.len()..rank).collect());
        let result = emit(b, make_op(self.spelling.op, args, attrs))?;
        let order = self.result_order();
        transposed(b, result.into(), &order, &(0..order.len()).collect::<Vec<_>>())?.as_value()
    }

    /// An operand with an axis for each variable: first those that the op is mapped over.
    fn arrange(&self, b: &mut Builder, layout: &Layout) -> Option<Operand> {
        let Formula { axes, vars, .. } = &self.reading.formula;
        let stored = in_memory_order(&layout.load.args, vars)?;
        let mapped = axes.iter().filter(|it| !self.own_axes.contains(it) && stored.contains(&it.0));
        let wanted: Vec<_> = mapped
            .map(Some)
            .chain(layout.ranges.iter().map(Option::as_ref))
            .collect::<Option<_>>()?;
        let extent = |var: &Value| Some(wanted.iter().find(|it| it.0 == *var)?.1.clone());
        let shape: Vec<_> = stored.iter().map(extent).collect::<Option<_>>()?;
        let mut operand = layout.operand()?;
        if shape.iter().any(|size| size.any_value(|value| vars.contains(&value))) {
            return None;
        } else if shape.len() != b.values.shape(operand).len() {
            operand = emit(b, named_op("reshape", operand, shape))?.into();
        }
        transposed(b, operand, &stored, &wanted.iter().map(|it| it.0).collect::<Vec<_>>())
    }
}

fn inversions<T: Ord>(order: &[T]) -> usize {
    order.windows(2).filter(|pair| pair[0] > pair[1]).count()
}

/// An `f32` as the number that was written for it.
fn shortest(number: f64) -> f64 {
    let narrow = number as f32;
    if f64::from(narrow) == number { narrow.to_string().parse().unwrap_or(number) } else { number }
}

fn emit(b: &mut Builder, op: Op) -> Option<Value> {
    let ty = ops::infer(&op, b.values, b.span).ok()?.pop()?;
    Some(b.emit(op, ty))
}

/// A tensor whose axes are in the order `from`, with them in the order `to`.
fn transposed<T: PartialEq>(b: &mut Builder, x: Operand, from: &[T], to: &[T]) -> Option<Operand> {
    if from == to {
        return Some(x);
    }
    let axis = |wanted: &T| Some(Expr::from(from.iter().position(|it| it == wanted)? as i64));
    emit(b, named_op("transpose", x, to.iter().map(axis).collect::<Option<_>>()?))
        .map(Operand::from)
}

/// The formula of what some named ops yield, unless they check a size, which could add an error.
fn expanded(b: &mut Builder, block: &Block) -> Option<Formula> {
    let mut subst = Subst::default();
    let defined = b.block(|b| {
        let mut define = |stmt: &Stmt| {
            let mut op = Stmt { results: Default::default(), ..stmt.clone() };
            subst.apply_shallow(&mut op, b.values);
            let result = ops::define(b, &op.op).ok()?[0];
            subst.bind(stmt.result(), result);
            Some(result)
        };
        block.stmts.iter().try_fold(None, |_, stmt| define(stmt).map(Some)).flatten()
    });
    if defined.any(&mut |stmt| matches!(stmt.op, Op::Check(_))) {
        return None;
    }
    let result = defined.exit.operands.first()?.as_value()?;
    let axes = b.axes("i", b.values.ty(result).shape());
    let body = b.block(|b| [b.load(result, axes.iter().map(|axis| axis.var.into()).collect())]);
    let kernel = Kernel { axes, body, ..Kernel::scalar(Vec::new(), result) };
    read_through(&kernel, &[], &defined.stmts, b.values)
}
