//! Computes a stage's elements where they are used, so that it is never stored.
//!
//! Consumers come first, so that each decision sees the loops that the producer would end up in.
//! Padding or a concatenation that is stored after all is cut into plain copies, and its sources
//! are then computed in those: straight into their places.

use super::{Context, Pass, Run};
use crate::analysis::{Dependences, Effects, Facts, op_cycles};
use crate::ir::*;
use crate::transform::{
    Band, Destination, Partition, Rewriter, element_at, remove_dead_code, rewrite,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

pub const PASS: Pass = Pass::new(
    "fuse",
    "Compute stages inside their consumers, where that repeats little or no work",
    Run::Func(run),
);

/// A consumer stops growing at this many statements, which keeps long chains linear in time.
const MOST_STATEMENTS: usize = 400;

/// A stage that takes at most this long for an element is recomputed for up to so many uses.
const CHEAP_CYCLES: f64 = 3.0;
const MOST_COPIES: usize = 3;

/// A stage whose uses each take other elements, as of a point's coordinates, may have this many.
const MOST_FIELDS: usize = 4;

/// A stage of which the first-level cache holds this many is not worth several nests of loops.
const SMALL_STAGES_PER_CACHE: usize = 32;

fn run(func: &mut Func, cx: &mut Context) {
    // Fusing moves reads later, perhaps past the end of their buffer's place in the plan.
    if func.has_planned_memory() {
        return;
    }
    let mut facts = Facts::of_definitions(func);
    fuse_block(&mut func.body, &mut func.values, &mut facts, cx);
    if partition_stages(func, cx) {
        remove_dead_code(func);
        let mut facts = Facts::of_definitions(func);
        fuse_block(&mut func.body, &mut func.values, &mut facts, cx);
    }
}

/// Cuts up each stage that is worth it, and says whether there was one.
fn partition_stages(func: &mut Func, cx: &mut Context) -> bool {
    let mut has_changed = false;
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| {
        let Some(partition) = partition(&stmt, &r.facts, r.values, cx) else { return r.keep(stmt) };
        cx.passed(stmt.span, "cut into boxes that need no branch");
        partition.emit(r, &stmt.results);
        has_changed = true;
    });
    has_changed
}

fn partition(stmt: &Stmt, facts: &Facts, values: &Values, cx: &Context) -> Option<Partition> {
    let bytes = values[*stmt.results.first()?].ty.static_bytes();
    let is_large = bytes.is_none_or(|bytes| bytes >= cx.target.l1_bytes / SMALL_STAGES_PER_CACHE);
    is_large.then(|| Partition::of(stmt, facts, values))?
}

fn fuse_block(block: &mut Block, values: &mut Values, facts: &mut Facts, cx: &mut Context) {
    for inner in block.stmts.iter_mut().flat_map(|stmt| stmt.op.blocks_mut()) {
        fuse_block(inner, values, facts, cx);
    }
    if !block.stmts.iter().any(|stmt| matches!(stmt.op, Op::Stage(_) | Op::View(..))) {
        return;
    }
    // The positions of the later statements that use each value. The exit is one past the last.
    let mut users: FxHashMap<Value, BTreeSet<usize>> = FxHashMap::default();
    for value in block.exit.operands.iter().filter_map(|operand| operand.as_value()) {
        users.entry(value).or_default().insert(block.stmts.len());
    }
    // For each buffer, the first later statement that may store to it.
    let mut next_store: FxHashMap<Value, usize> = FxHashMap::default();
    let mut is_kept = vec![true; block.stmts.len()];
    for position in (0..block.stmts.len()).rev() {
        let (stmt, later) = block.stmts[position..].split_first_mut().expect("it is in range");
        let effects = Effects::of(stmt, values);
        let mut places = vec![position];
        if matches!(stmt.op, Op::Stage(_))
            && let &[tensor] = &stmt.results[..]
            && let Some(consumers) = users.get(&tensor).filter(|consumers| consumers.len() > 1)
        {
            let [first, last] = [consumers.first(), consumers.last()]
                .map(|at| at.map_or(0, |at| at - position - 1));
            if let Some((copy, readers)) =
                later.get_mut(first..=last).and_then(<[_]>::split_first_mut)
                && Destination::of(copy, tensor, values)
                    .is_some_and(|it| it.redirect(readers, values))
            {
                users.insert(tensor, [position + 1 + first].into());
            }
        }
        if let Some(producer) = Producer::of(stmt, &effects, values)
            && let Some(consumers) = users.get(&stmt.result())
        {
            let horizon = effects.reads.iter().filter_map(|buffer| next_store.get(buffer)).min();
            let end = horizon.map_or(position + 1 + later.len(), |&at| {
                at + usize::from(producer.may_overwrite_inputs(
                    &later[at - position - 1],
                    facts,
                    values,
                ))
            });
            let reachable = consumers.range(..end);
            let fused: Vec<_> = reachable.copied().collect();
            let mut uses = Uses { has_others: fused.len() < consumers.len(), ..Uses::default() };
            fused.iter().for_each(|at| uses.collect(stmt.result(), &later[at - position - 1]));
            let is_to_be_cut =
                |at: &usize| partition(&later[at - position - 1], facts, values, cx).is_some();
            match producer.obstacle(&uses, values) {
                _ if fused.iter().any(is_to_be_cut) => {}
                Some(reason) if !uses.loads.is_empty() => {
                    cx.missed(stmt.span, format!("not fused: {reason}"))
                }
                Some(_) => {}
                None => {
                    cx.passed(stmt.span, "fused into its consumers");
                    let mut b = Builder::new(values, stmt.span);
                    for at in &fused {
                        producer.inline_into(&mut b, &mut later[at - position - 1]);
                    }
                    is_kept[position] = uses.has_others;
                    places = fused.into_iter().chain(uses.has_others.then_some(position)).collect();
                }
            }
        }
        for value in stmt.free_values() {
            users.entry(value).or_default().extend(&places);
        }
        next_store.extend(effects.writes.into_iter().map(|buffer| (buffer, position)));
    }
    let mut is_kept = is_kept.into_iter();
    block.stmts.retain(|_| is_kept.next() == Some(true));
}

/// How a tensor is used.
#[derive(Default)]
struct Uses {
    loads: Vec<Site>,
    /// Whether it has any use that cannot be replaced by computing an element.
    has_others: bool,
    largest_consumer: usize,
}

/// A load of the producer's result, and the way to it from the consumer.
#[derive(Clone, Default)]
struct Site {
    indices: Vec<Expr>,
    axes: Vec<Axis>,
    in_reduction: bool,
    in_serial_loop: bool,
    in_branch: bool,
}

/// Whether a statement is a load from `tensor` that could be replaced.
fn is_plain_load(stmt: &Stmt, tensor: Value) -> Option<&Access> {
    let Op::Load(access) = &stmt.op else { return None };
    (access.base == tensor && access.in_bounds).then_some(access)
}

impl Uses {
    fn collect(&mut self, tensor: Value, consumer: &Stmt) {
        self.largest_consumer =
            self.largest_consumer.max(consumer.op.blocks().iter().map(Block::size).sum());
        self.has_others |= consumer.op.blocks().is_empty();
        self.search(tensor, consumer, &Site::default());
    }

    fn search(&mut self, tensor: Value, stmt: &Stmt, outer: &Site) {
        stmt.op.direct_uses(|value| self.has_others |= value == tensor);
        let mut site = outer.clone();
        match &stmt.op {
            Op::Stage(nest) | Op::Reduce(_, nest) => site.axes.extend_from_slice(&nest.axes),
            Op::For(each) => site.axes.push(each.axis.clone()),
            _ => site.in_branch = true,
        }
        site.in_reduction |= matches!(stmt.op, Op::Reduce(..));
        site.in_serial_loop |=
            matches!(&stmt.op, Op::While(_) | Op::For(_)) && !stmt.op.is_parallel_loop();
        for block in stmt.op.blocks() {
            self.has_others |= block.exit.operands.contains(&tensor.into());
            let mut seen = Vec::new();
            for inner in &block.stmts {
                match is_plain_load(inner, tensor) {
                    Some(access) if seen.contains(&access) => {}
                    Some(access) => {
                        seen.push(access);
                        self.loads.push(Site { indices: access.indices.clone(), ..site.clone() });
                    }
                    None if inner.op.blocks().is_empty() => {
                        inner.op.direct_uses(|value| self.has_others |= value == tensor)
                    }
                    None => self.search(tensor, inner, &site),
                }
            }
        }
    }
}

impl Site {
    /// Whether no two points of the loops around it load the same element.
    fn is_injective(&self) -> bool {
        let axes: Vec<_> = self.axes.iter().filter(|axis| !axis.size().is(1)).collect();
        let is_told_by = |axis: &Axis, index: &Expr| {
            let slope =
                |axis: &Axis| Some(index.coefficient(axis.var)?.as_constant()?.unsigned_abs());
            let Some(mut digits) =
                axes.iter().map(|&a| Some((slope(a)?, a))).collect::<Option<Vec<_>>>()
            else {
                return false;
            };
            // As with the digits of a number, each slope must exceed the reach of those below it.
            digits.retain(|digit| digit.0 > 0);
            digits.sort_by_key(|digit| digit.0);
            let spans = |pair: &[(u64, &Axis)]| {
                pair[0]
                    .1
                    .size()
                    .as_constant()
                    .is_some_and(|size| pair[0].0.saturating_mul(size as u64) <= pair[1].0)
            };
            index.uses(axis.var) && digits.windows(2).all(spans)
        };
        axes.iter().all(|axis| self.indices.iter().any(|index| is_told_by(axis, index)))
    }

    /// Whether no two of these load the same element, since they differ in a constant index.
    fn are_apart(sites: &[Site]) -> bool {
        let differ = |(a, b): (&Expr, &Expr)| {
            a.as_constant().zip(b.as_constant()).is_some_and(|(a, b)| a != b)
        };
        let is_apart = |a: &Site, b: &Site| a.indices.iter().zip(&b.indices).any(differ);
        (0..sites.len()).all(|at| sites[..at].iter().all(|other| is_apart(&sites[at], other)))
    }

    /// Whether it loads every element of a tensor of `shape`.
    fn covers(&self, shape: &[Expr]) -> bool {
        !self.in_branch && Axis::sweep(&self.axes, &self.indices, shape)
    }
}

/// A statement whose elements can be computed one by one.
struct Producer {
    result: Value,
    stage: Nest,
    may_fail: bool,
}

impl Producer {
    fn of(stmt: &Stmt, effects: &Effects, values: &mut Values) -> Option<Self> {
        let stage = match &stmt.op {
            Op::Stage(nest) if stmt.results.len() == 1 => nest.clone(),
            Op::View(base, shape) => {
                view_as_stage(&mut Builder::new(values, stmt.span), *base, shape)?
            }
            _ => return None,
        };
        Some(Self { result: stmt.result(), stage, may_fail: effects.may_fail })
    }

    /// Why it should be stored after all, if it should.
    fn obstacle(&self, uses: &Uses, values: &Values) -> Option<&'static str> {
        let body = &self.stage.body;
        let has_loop =
            body.any(&mut |stmt| !stmt.op.blocks().is_empty() && !matches!(stmt.op, Op::If(..)));
        let mut indices = uses.loads.iter().flat_map(|site| &site.indices);
        match &uses.loads[..] {
            _ if indices.any(|index| values.lanes_of(index).is_some()) => {
                Some("it is loaded as vectors")
            }
            _ if self.only_moves_elements() => None,
            _ if uses.has_others => Some("it is also used whole, or after its inputs change"),
            _ if uses.largest_consumer + body.size() > MOST_STATEMENTS => {
                Some("the consumer is large already")
            }
            all if all.iter().any(|site| site.in_serial_loop) => {
                Some("a serial loop would slow it down")
            }
            all if !all.iter().all(Site::is_injective) => Some("each element is used many times"),
            [site] if self.may_fail && !site.covers(values.shape(self.result)) => {
                Some("it can fail, and not all of it is used")
            }
            [site] if has_loop && (site.in_reduction || site.in_branch) => {
                Some("its reduction would be nested in the consumer's")
            }
            [_] => None,
            all if all.len() <= MOST_FIELDS
                && !has_loop
                && !self.may_fail
                && Site::are_apart(all) =>
            {
                None
            }
            all if all.len() <= MOST_COPIES
                && !self.may_fail
                && self.is_cheap_to_repeat(values) =>
            {
                None
            }
            _ => Some("it has several uses, and is dear to repeat"),
        }
    }

    /// Whether it can be computed inside loops that store to a buffer which it reads. That is so if
    /// no element that is stored is read for another. This is what lets a stage work in place.
    fn may_overwrite_inputs(
        &self,
        consumer: &Stmt,
        facts: &mut Facts,
        values: &mut Values,
    ) -> bool {
        let ends_in_only_store = |band: Band| {
            matches!(&band.body.stmts[..], [before @ .., Stmt { op: Op::Store(..), .. }]
                if before.iter().all(|stmt| Effects::of(stmt, values).writes.is_empty()))
        };
        if !Band::of(consumer).is_some_and(ends_in_only_store) {
            return false;
        }
        let mut fused = consumer.clone();
        Subst::default().renew(&mut fused, None, values);
        self.inline_into(&mut Builder::new(values, consumer.span), &mut fused);
        let mut nest = Block { stmts: vec![fused], ..Block::default() };
        nest.walk_mut(&mut |stmt| {
            if let Op::For(each) = &mut stmt.op {
                each.mode = Mode::Serial;
            }
        });
        let dependences = Dependences::of(&nest.stmts[0], facts, values);
        dependences.list.iter().all(|dependence| dependence.carrier.is_none())
    }

    /// Whether it is a transposition, a slice, a broadcast or a fill.
    fn only_moves_elements(&self) -> bool {
        match &self.stage.body.stmts[..] {
            [] => true,
            [Stmt { op: Op::Load(access), .. }] => {
                let vars: Vec<_> = self.stage.axes.iter().map(|axis| axis.var).collect();
                let is_linear =
                    |index: &Expr| vars.iter().all(|&var| index.coefficient(var).is_some());
                access.in_bounds && access.indices.iter().all(is_linear)
            }
            _ => false,
        }
    }

    /// Whether computing it again costs no more than loading it. A product is never repeated, since
    /// `contract` might then round one copy and not the other.
    fn is_cheap_to_repeat(&self, values: &Values) -> bool {
        let Nest { axes, body } = &self.stage;
        let is_large = |access: &Access| {
            axes.iter().all(|axis| {
                axis.size().is(1) || access.indices.iter().any(|index| index.uses(axis.var))
            })
        };
        let cycles = |stmt: &Stmt| match &stmt.op {
            Op::Map(ScalarOp::Mul, _) if values.elem(stmt.result()).is_float() => None,
            Op::Map(op, _) => Some(op_cycles(*op, values.elem(stmt.result()))),
            Op::Load(_) => Some(0.0),
            _ => None,
        };
        body.stmts.iter().map(cycles).sum::<Option<f64>>().is_some_and(|sum| sum <= CHEAP_CYCLES)
            && body
                .stmts
                .iter()
                .filter_map(|stmt| stmt.op.access())
                .filter(|access| is_large(access))
                .count()
                <= 1
    }

    /// Replaces the loads of it in a consumer's blocks.
    fn inline_into(&self, b: &mut Builder, consumer: &mut Stmt) {
        for block in consumer.op.blocks_mut() {
            let mut subst = Subst::default();
            let mut computed: Vec<(Vec<Expr>, Operand)> = Vec::new();
            let stmts = std::mem::take(&mut block.stmts);
            let rebuilt = b.effects(|b| {
                for mut stmt in stmts {
                    self.inline_into(b, &mut stmt);
                    subst.apply(&mut stmt, b.values);
                    let Some(Access { indices, .. }) = is_plain_load(&stmt, self.result) else {
                        b.stmts.push(stmt);
                        continue;
                    };
                    let known = computed.iter().find(|each| each.0 == *indices).map(|each| each.1);
                    let element = known.unwrap_or_else(|| element_at(b, &self.stage, indices)[0]);
                    computed.push((indices.clone(), element));
                    subst.bind(stmt.result(), element);
                }
            });
            block.stmts = rebuilt.stmts;
            subst.apply_to_exit(block);
        }
    }
}

/// A view as a stage that loads from its base, if it only splits axes. Merging them would need
/// division in the indices, and so is left to cost nothing as a view.
fn view_as_stage(b: &mut Builder, base: Value, shape: &[Expr]) -> Option<Nest> {
    let axes = b.axes("ijlmnopq", shape);
    let mut parts = axes.iter().filter(|axis| !axis.end.is(1));
    let mut indices = Vec::new();
    for size in b.values.shape(base) {
        let (mut index, mut covered) = (Expr::from(0), Expr::from(1));
        while covered != *size {
            let part = parts.next()?;
            (index, covered) = (index * &part.end + part.var, covered * &part.end);
        }
        indices.push(index);
    }
    parts.next().is_none().then(|| Nest { body: b.block(|b| [b.load(base, indices)]), axes })
}
