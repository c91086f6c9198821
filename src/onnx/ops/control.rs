//! Branches and loops.

use super::common::*;
use crate::ir::ops::resolve_axis;

/// Each iteration that is unrolled is compiled on its own.
const MOST_UNROLLED: i64 = 1024;

pub const OPS: &[Translation] = &[
    many("If", "else_branch then_branch", |g, n| {
        let condition = g.emit(n.input(0)?.reshape([0; 0]).cast(Elem::Bool))?;
        let condition =
            g.try_literals(condition).map_or(condition, |truth| Tensor(truth[0].into()));
        let branches = ["then_branch", "else_branch"];
        Ok(formulas(g.branch(condition, |g, side| n.subgraph(g, branches[side], &[]))?))
    }),
    many("Loop", "body", repeat),
    many(
        "Scan",
        "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes \
         scan_output_directions",
        scan,
    ),
];

fn formulas(tensors: Vec<Tensor>) -> Vec<Formula> {
    tensors.into_iter().map(Formula::from).collect()
}

/// Translates the body, whose first outputs are so many states.
fn body(g: &mut Emitter, n: &Node, inputs: &[Tensor], state_count: usize) -> Result<Step> {
    let mut states = n.subgraph(g, "body", inputs)?;
    if states.len() < state_count {
        return Err(n.bad("body", "has too few outputs"));
    }
    Ok(Step { scanned: states.split_off(state_count), states })
}

/// A `Loop` node.
struct Loop<'a> {
    node: &'a Node<'a>,
    limit: Expr,
    /// The condition before the first iteration.
    starts: Tensor,
    initial: Vec<Tensor>,
}

/// Only unrolled can a loop carry a sequence, or a tensor that grows.
fn repeat(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let each = Loop {
        node: n,
        limit: n.optional(0).map_or(Ok(i64::MAX.into()), |limit| g.size(limit))?,
        starts: n.optional(1).map_or(Ok(Tensor(true.into())), |condition| g.scalar(condition))?,
        initial: (2..n.inputs.len()).map(|position| n.input(position)).collect::<Result<_>>()?,
    };
    let mark = g.stmts.len();
    each.rolled(g).or_else(|error| {
        g.stmts.truncate(mark);
        each.unrolled(g)?.ok_or(error)
    })
}

impl Loop<'_> {
    /// One iteration, and the condition for going on after it.
    fn iterate(&self, g: &mut Emitter, index: Tensor, states: &[Tensor]) -> Result<(Tensor, Step)> {
        let truth = Tensor(true.into());
        let mut step = body(g, self.node, &[&[index, truth], states].concat(), 1 + states.len())?;
        let condition = g.scalar(step.states.remove(0))?;
        Ok((if self.node.optional(1).is_some() { condition } else { truth }, step))
    }

    /// A loop that may stop early is a `while`. If it has outputs to stack, that serves to count
    /// the iterations, and a second loop fills them.
    fn rolled(&self, g: &mut Emitter) -> Result<Vec<Formula>> {
        let (mut may_stop, mut stacks) = (false, false);
        let first = [g.emit(self.starts & Formula::from(&self.limit).above(0))?, Tensor(0.into())];
        let mark = g.stmts.len();
        let last = g.repeat_while(&[&first, &self.initial[..]].concat(), |g, states| {
            let (goes_on, step) = self.iterate(g, states[1], &states[2..])?;
            (may_stop, stacks) = (goes_on != Tensor(true.into()), !step.scanned.is_empty());
            let done = g.emit(states[1] + 1)?;
            Ok([vec![g.emit(goes_on & done.below(&self.limit))?, done], step.states].concat())
        })?;
        let count = match (may_stop, stacks) {
            (true, false) => return Ok(formulas(last[2..].to_vec())),
            (true, true) => g.size(last[1])?,
            (false, _) => {
                g.stmts.truncate(mark);
                g.size(self.starts.select(&self.limit, 0))?
            }
        };
        let all = g.repeat(&count, &self.initial, |g, index, states| {
            let index = g.emit(index)?;
            Ok(self.iterate(g, index, states)?.1)
        })?;
        Ok(formulas([all.states, all.scanned].concat()))
    }

    /// The iterations one after another, if the import can tell that they are few.
    fn unrolled(&self, g: &mut Emitter) -> Result<Option<Vec<Formula>>> {
        let Some(limit) = self.limit.as_constant() else { return Ok(None) };
        let (mut goes_on, mut states, mut stacks) = (self.starts, self.initial.clone(), Vec::new());
        for index in 0..limit {
            match g.try_literals(goes_on) {
                Some(truth) if !truth[0].is_true() => break,
                Some(_) if index < MOST_UNROLLED => {}
                _ => return Ok(None),
            }
            let (condition, step) = self.iterate(g, Tensor(index.into()), &states)?;
            stacks.resize(step.scanned.len(), Vec::new());
            stacks
                .iter_mut()
                .zip(step.scanned)
                .for_each(|(rows, row)| rows.push(row.unsqueeze([0])));
            (goes_on, states) = (condition, step.states);
        }
        let stacks = stacks.into_iter().map(|rows| op("concat", rows));
        Ok(Some(formulas(states).into_iter().chain(stacks).collect()))
    }
}

fn scan(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    if n.opset < 9 {
        return Err(n.unsupported("before opset 9"));
    }
    let mut initial = n.all()?;
    let state_count = initial.len().checked_sub(n.count("num_scan_inputs")? as usize);
    let state_count = state_count.ok_or_else(|| n.bad("num_scan_inputs", "is too large"))?;
    let entry = |name, at: usize| n.ints(name).and_then(|list| list.get(at).copied()).unwrap_or(0);
    let mut sequences = Vec::new();
    for (at, input) in initial.split_off(state_count).into_iter().enumerate() {
        let axis = g.axis(input, entry("scan_input_axes", at))?;
        let is_reversed = entry("scan_input_directions", at) != 0;
        sequences.push((if is_reversed { g.emit(input.flip(axis))? } else { input }, axis));
    }
    let lengths: Vec<_> =
        sequences.iter().map(|&(it, axis)| g.shape(it).swap_remove(axis)).collect();
    for length in &lengths {
        g.require_equal("the length of each sequence", length, &lengths[0])?;
    }
    let all = g.repeat(&lengths[0], &initial, |g, index, states| {
        let items =
            g.emit_each(sequences.iter().map(|&(it, axis)| it.gather(axis, index)).collect())?;
        body(g, n, &[states, &items].concat(), state_count)
    })?;
    let mut outputs = formulas(all.states);
    for (at, stack) in all.scanned.into_iter().enumerate() {
        let rank = g.rank(stack);
        let is_reversed = entry("scan_output_directions", at) != 0;
        let stack = if is_reversed { stack.flip(0) } else { stack.into() };
        outputs.push(stack.move_axis(rank, 0, resolve_axis(entry("scan_output_axes", at), rank)?));
    }
    Ok(outputs)
}
