//! Branches and loops.

use super::common::*;
use crate::ir::ops::resolve_axis;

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

/// A loop that may stop early is a `while`. If it has outputs to stack, that serves to count the
/// iterations, and a second loop fills them.
fn repeat(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let limit = n.optional(0).map_or(Ok(i64::MAX.into()), |limit| g.size(limit))?;
    let initial =
        (2..n.inputs.len()).map(|position| n.input(position)).collect::<Result<Vec<_>>>()?;
    let truth = Tensor(true.into());
    let starts = n.optional(1).map_or(Ok(truth), |condition| g.scalar(condition))?;
    // Gives the condition for going on, too.
    let iterate = |g: &mut Emitter, index: Tensor, states: &[Tensor]| {
        let mut step = body(g, n, &[&[index, truth], states].concat(), 1 + states.len())?;
        let condition = g.scalar(step.states.remove(0))?;
        Ok::<_, Diagnostic>((if n.optional(1).is_some() { condition } else { truth }, step))
    };

    let (mut may_stop, mut stacks) = (false, false);
    let first = g.emit(starts & Formula::from(&limit).above(0))?;
    let mark = g.stmts.len();
    let last =
        g.repeat_while(&[&[first, Tensor(0.into())], &initial[..]].concat(), |g, states| {
            let (goes_on, step) = iterate(g, states[1], &states[2..])?;
            (may_stop, stacks) = (goes_on != truth, !step.scanned.is_empty());
            let done = g.emit(states[1] + 1)?;
            Ok([vec![g.emit(goes_on & done.below(&limit))?, done], step.states].concat())
        })?;
    let count = match (may_stop, stacks) {
        (true, false) => return Ok(formulas(last[2..].to_vec())),
        (true, true) => g.size(last[1])?,
        (false, _) => {
            g.stmts.truncate(mark);
            g.size(starts.select(&limit, 0))?
        }
    };
    let all = g.repeat(&count, &initial, |g, index, states| {
        let index = g.emit(index)?;
        Ok(iterate(g, index, states)?.1)
    })?;
    Ok(formulas([all.states, all.scanned].concat()))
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
