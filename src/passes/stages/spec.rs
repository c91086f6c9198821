//! Describes a kernel, or an op on whole tensors, as a [`TensorOpSpec`].

use super::{AxisKind, AxisSpec, InputSpec, TensorOpSpec};
use crate::ir::*;
use crate::transform::{Kernel, Order};
use rustc_hash::FxHashSet;

/// The user's name for a value.
pub fn name_of(value: Value, values: &Values) -> String {
    values[value].name.as_deref().unwrap_or("_").into()
}

/// The spec of a kernel, with no name yet.
pub fn of_kernel(kernel: Kernel, values: &Values) -> TensorOpSpec {
    let Kernel { axes, body, indices, order, .. } = kernel;
    let describe = |axis: &Axis, kind| {
        let Axis { var, start, end } = axis.clone();
        AxisSpec { name: name_of(var, values), var, start, end, kind }
    };
    let kind = |axis: &Axis| match &order {
        Order::Scan(scan) if scan.var == axis.var => AxisKind::Scan,
        Order::Scatter if !indices.iter().any(|index| index.uses(axis.var)) => AxisKind::Scatter,
        _ => AxisKind::Parallel,
    };
    let mut axes: Vec<_> = axes.iter().map(|axis| describe(axis, kind(axis))).collect();
    let mut combiner = if let Order::Scan(scan) = &order { Some(scan.combiner) } else { None };
    body.walk(&mut |stmt| match &stmt.op {
        Op::Reduce(by, nest) => {
            combiner.get_or_insert(*by);
            axes.extend(nest.axes.iter().map(|axis| describe(axis, AxisKind::Reduction)));
        }
        Op::For(each) => axes.push(describe(&each.axis, AxisKind::Ordered)),
        _ => {}
    });
    // The two sums differ only in the sign of a zero, which the body tells.
    let combiner = combiner.map(|it| if it == Combiner::AddOnto { Combiner::Add } else { it });
    TensorOpSpec { axes, out: indices, ins: inputs(&body, values), combiner, body, name: None }
}

/// The spec of a composite op. Its axes are those of the last kernel in its definition.
pub fn of_composite(stmt: &Stmt, values: &mut Values) -> TensorOpSpec {
    let defined = Builder::new(values, stmt.span).effects(|b| _ = ops::define(b, &stmt.op));
    let mut starts = (0..defined.stmts.len()).rev();
    let last = starts.find_map(|at| Kernel::starting(&defined.stmts[at..], values).pop());
    let loads = inputs(&defined, values);
    let input = |value: Value| {
        let load = loads.iter().find(|load| load.value == value).cloned();
        load.unwrap_or(InputSpec { value, indices: Vec::new() })
    };
    let operands = operands(stmt).into_iter().filter_map(Operand::as_value);
    let yields = stmt.results.iter().map(|&result| result.into()).collect();
    let body =
        Block { stmts: vec![stmt.clone()], exit: Exit { operands: yields, ..Exit::default() } };
    let (axes, out, combiner) = (last.map(|kernel| of_kernel(kernel, values)))
        .map_or_else(Default::default, |spec| (spec.axes, spec.out, spec.combiner));
    TensorOpSpec { axes, out, ins: operands.map(input).collect(), combiner, body, name: None }
}

/// The name of a composite op.
pub fn op_name(stmt: &Stmt, values: &Values) -> &'static str {
    match &stmt.op {
        Op::Named(named) => named.def.name,
        Op::Map(op, _) => op.name(),
        Op::StoreSlice(_, stored) if values.shape(*stored).is_empty() => "broadcast",
        Op::StoreSlice(..) => "copy",
        _ => "slice",
    }
}

/// The operands of a composite op.
pub fn operands(stmt: &Stmt) -> Vec<Operand> {
    match &stmt.op {
        Op::Named(named) => named.args.to_vec(),
        Op::Map(_, args) => args.to_vec(),
        Op::StoreSlice(_, stored) => vec![*stored],
        Op::LoadSlice(slice) => vec![slice.base.into()],
        _ => Vec::new(),
    }
}

/// What a block reads from outside it, apart from sizes and indices.
fn inputs(block: &Block, values: &Values) -> Vec<InputSpec> {
    let (mut inside, mut seen, mut all) = (FxHashSet::default(), FxHashSet::default(), Vec::new());
    block.stmts.iter().for_each(|stmt| stmt.definitions(&mut |value| _ = inside.insert(value)));
    let mut note = |value: Value, indices: &[Expr]| {
        let is_data = !inside.contains(&value) && values[value].ty != Type::INDEX;
        if is_data && seen.insert((value, indices.to_vec())) {
            all.push(InputSpec { value, indices: indices.to_vec() });
        }
    };
    let mut yields = block.exit.operands.clone();
    block.walk(&mut |stmt| {
        yields.extend(stmt.op.blocks().iter().flat_map(|inner| inner.exit.operands.clone()));
        match &stmt.op {
            Op::Load(access) => note(access.base, &access.indices),
            op => op.direct_uses(|value| note(value, &[])),
        }
    });
    yields.into_iter().filter_map(Operand::as_value).for_each(|value| note(value, &[]));
    all
}
