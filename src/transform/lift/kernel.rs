//! Reads what lifting leaves, whichever form it has, as one element for each point of some axes.

use super::chain::Step;
use super::reduce::{conditional_store, with_running};
use super::slice::is_root;
use crate::analysis::Effects;
use crate::ir::*;

/// The general stage: a stage, a reduction to a scalar, or a nest of loops around one store.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The axes, outermost first. Their bounds may depend on those before them.
    pub axes: Vec<Axis>,
    /// Yields the element; in a scan, the term.
    pub body: Block,
    /// The tensor or scalar that it defines, or the buffer that it stores to.
    pub out: Value,
    /// Where in `out` the element goes.
    pub indices: Vec<Expr>,
    /// How the points depend on each other.
    pub order: Order,
}

/// How the points of a [`Kernel`] depend on each other.
#[derive(Clone, Debug)]
pub enum Order {
    /// They do not.
    Free,
    /// Each combines the terms so far.
    Scan(Scan),
    /// Data decides where each goes, so that some may meet.
    Scatter,
}

/// A running reduction along one axis.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The variable of the axis.
    pub var: Value,
    /// A variable that the body does not use, to count the steps.
    pub steps: Value,
    /// How terms combine.
    pub combiner: Combiner,
    /// Whether an element leaves out its own term.
    pub is_exclusive: bool,
    /// Whether it starts from the end.
    pub is_reversed: bool,
}

impl Kernel {
    /// One for each result of the first of `stmts`, or for its store; none if it is no kernel.
    pub fn starting(stmts: &[Stmt], values: &mut Values) -> Vec<Kernel> {
        let stmt = &stmts[0];
        let is_scalar = |stmt: &Stmt| {
            !stmt.results.is_empty()
                && stmt.results.iter().all(|&it| values[it].ty.form == Form::Scalar)
        };
        match &stmt.op {
            Op::Stage(Nest { axes, body }) => (stmt.results.iter().zip(&body.exit.operands))
                .map(|(&out, &element)| Kernel {
                    axes: axes.clone(),
                    body: yielding(body.stmts.clone(), element),
                    out,
                    indices: axes.iter().map(|axis| Expr::from(axis.var) - &axis.start).collect(),
                    order: Order::Free,
                })
                .collect(),
            Op::Reduce(..) | Op::For(_) if is_scalar(stmt) && !is_root(stmt, values) => {
                // Lifting follows a reduction with the ops that add it to its initial value.
                let is_finish = |it: &&Stmt| {
                    it.span == stmt.span
                        && matches!(it.op, Op::Map(..) | Op::Load(_))
                        && is_scalar(it)
                };
                let whole = &stmts[..=stmts[1..].iter().take_while(is_finish).count()];
                let outs = &whole[whole.len() - 1].results;
                outs.iter().map(|&out| Self::scalar(whole.to_vec(), out)).collect()
            }
            Op::For(_) if !stmt.may_return() => {
                Self::of_loops(&mut Builder::new(values, stmt.span), stmt).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// The kernel with no axes whose element is `out`, which `stmts` define.
    pub fn scalar(stmts: Vec<Stmt>, out: Value) -> Kernel {
        let body = yielding(stmts, out.into());
        Kernel { axes: Vec::new(), body, out, indices: Vec::new(), order: Order::Free }
    }

    /// Makes a stage's kernel store to a slice. Through a view, it keeps an index for each axis.
    pub fn store_in(&mut self, slice: &Slice) {
        self.out = slice.base;
        if let Some(indices) = slice_indices(slice, &self.axes) {
            self.indices = indices;
        }
    }

    fn of_loops(b: &mut Builder, mut stmt: &Stmt) -> Option<Kernel> {
        let (mut axes, mut stmts, mut serial) = (Vec::new(), Vec::<Stmt>::new(), Vec::new());
        let (out, indices, element) = loop {
            match &stmt.op {
                Op::For(each)
                    if each.step.is(1) && matches!(each.mode, Mode::Serial | Mode::Parallel) =>
                {
                    let (roots, others): (Vec<_>, Vec<_>) =
                        each.body.stmts.iter().partition(|it| is_root(it, b.values));
                    let [root] = roots[..] else { return None };
                    axes.push(each.axis.clone());
                    stmts.extend(others.into_iter().cloned());
                    serial.extend((each.mode == Mode::Serial).then_some(&**each));
                    stmt = root;
                }
                Op::Store(access, stored) if b.values.ty(*stored).form == Form::Scalar => {
                    break (access.base, access.indices.clone(), *stored);
                }
                Op::If(..) => {
                    let branch = Block { stmts: vec![stmt.clone()], ..Block::default() };
                    let (access, block) = conditional_store(b, &branch)?;
                    stmts.extend(block.stmts);
                    break (access.base, access.indices, block.exit.operands[0]);
                }
                Op::StoreSlice(slice, stored) => {
                    let nest = take_stored(b, slice, *stored, &mut stmts)?;
                    let indices = slice_indices(slice, &nest.axes)?;
                    axes.extend(nest.axes);
                    stmts.extend(nest.body.stmts);
                    break (slice.base, indices, nest.body.exit.operands[0]);
                }
                _ => return None,
            }
        };
        let kernel =
            Kernel { axes, body: yielding(stmts, element), out, indices, order: Order::Free };
        match serial[..] {
            _ if kernel.defines(out) => None,
            [] => Some(kernel),
            _ if kernel.is_scatter(&serial, b.values) => {
                Some(Kernel { order: Order::Scatter, ..kernel })
            }
            [each] => kernel.into_scan(b, each),
            _ => None,
        }
    }

    fn defines(&self, value: Value) -> bool {
        self.body.stmts.iter().any(|stmt| stmt.results.contains(&value))
    }

    /// Whether a block reads nothing of `out` but the element that is about to be stored.
    fn reads_only_its_place(&self, block: &Block, values: &Values) -> bool {
        !block.any(&mut |stmt| match &stmt.op {
            Op::Load(it) => it.base == self.out && it.indices != self.indices,
            op => op.blocks().is_empty() && Effects::of(stmt, values).reads.contains(&self.out),
        })
    }

    fn is_scatter(&self, serial: &[&For], values: &Values) -> bool {
        serial.iter().all(|each| each.carried.is_empty())
            && self.indices.iter().any(|index| index.any_value(|value| self.defines(value)))
            && self.reads_only_its_place(&self.body, values)
    }

    /// The running value is one that `each` carries, or else the element stored just before.
    fn into_scan(self, b: &mut Builder, each: &For) -> Option<Kernel> {
        let (var, element) = (each.axis.var, self.body.exit.operands[0]);
        self.indices.iter().any(|index| index.uses(var)).then_some(())?;
        let (running, next, body) = match each.carried[..] {
            [] => {
                let back = Expr::from(var) + if each.reverse { 1 } else { -1 };
                let indices = self.indices.iter().map(|index| index.replace(var, &back)).collect();
                let previous = Access {
                    base: self.out,
                    indices,
                    in_bounds: false,
                    mask: None,
                    streams: false,
                };
                let (running, body) = with_running(b, &previous, self.body.clone())?;
                (running, body.exit.operands[0], body)
            }
            [carried]
                if element == carried.param.into() || element == each.body.exit.operands[0] =>
            {
                (carried.param, each.body.exit.operands[0], self.body.clone())
            }
            _ => return None,
        };
        let Step { combiner, term, .. } = Step::read(b, &body.stmts, running, next, false)?;
        let has_data = term.any(&mut |stmt| matches!(stmt.op, Op::Load(_)));
        (has_data && self.reads_only_its_place(&term, b.values)).then_some(())?;
        let scan = Scan {
            var,
            steps: b.value(Type::INDEX, None),
            combiner,
            is_exclusive: element == running.into(),
            is_reversed: each.reverse,
        };
        Some(Kernel { body: term, order: Order::Scan(scan), ..self })
    }
}

fn yielding(stmts: Vec<Stmt>, element: Operand) -> Block {
    Block { stmts, exit: Exit { operands: [element].into_iter().collect(), ..Exit::default() } }
}

/// What goes to a slice, as a nest: a scalar, or a stage that this takes out of `stmts`.
fn take_stored(
    b: &mut Builder,
    slice: &Slice,
    stored: Operand,
    stmts: &mut Vec<Stmt>,
) -> Option<Nest> {
    if b.values.ty(stored).form == Form::Scalar {
        let axis = |subscript: &Subscript| match subscript {
            Subscript::Range(start, end) => Some(b.axis("element", start, end)),
            Subscript::At(_) => None,
        };
        let axes = slice.subscripts.iter().filter_map(axis).collect();
        return Some(Nest { axes, body: yielding(Vec::new(), stored) });
    }
    match stmts.pop_if(|last| last.results[..] == *stored.as_value().as_slice())?.op {
        Op::Stage(nest) => Some(nest),
        _ => None,
    }
}

/// Where each point of `axes` goes, unless they broadcast.
fn slice_indices(slice: &Slice, axes: &[Axis]) -> Option<Vec<Expr>> {
    let mut axes = axes.iter();
    let index = |subscript: &Subscript| match subscript {
        Subscript::At(index) => Some(index.clone()),
        Subscript::Range(start, end) => {
            let axis = axes.next().filter(|axis| axis.size() == end - start)?;
            Some(start + axis.var - &axis.start)
        }
    };
    slice.subscripts.iter().map(index).collect()
}
