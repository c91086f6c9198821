//! Walks a lifted function and accounts for each statement of the function that it came from.

use super::spec::{self, name_of};
use super::*;
use crate::analysis::dependence::{Dependences, Kind};
use crate::analysis::{Effects, Facts};
use crate::ir::*;
use crate::transform::{Kernel, Namer, Naming, Outcome};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many of the stages that gave parts of one value are linked to each that reads it.
const MOST_PRODUCERS: usize = 64;

/// Where each statement of the user's function was. Rewrites keep spans, so while a function is
/// lifted each span is a position in this list, which tells apart statements of equal spans too.
#[derive(Default)]
pub struct Origins {
    list: Vec<(Vec<Position>, Span)>,
    /// For each top-level statement, its mark and what it is if it leaves no trace.
    top: Vec<(Span, Reason)>,
    /// The marks of the `if`s, which tell them from the guards that lifting adds.
    branches: FxHashSet<Span>,
}

impl Origins {
    pub fn mark(func: &mut Func) -> Self {
        let mut origins = Self::default();
        origins.note(&mut func.span, &[Position { block: 0, stmt: 0 }]);
        origins.mark_block(&mut func.body, 0, &[]);
        let fate = |stmt: &Stmt| match stmt.op {
            Op::Alloc(_) | Op::Const(_) | Op::View(..) => Reason::Storage,
            _ => Reason::Merged,
        };
        origins.top = func.body.stmts.iter().map(|stmt| (stmt.span, fate(stmt))).collect();
        origins
    }

    fn mark_block(&mut self, block: &mut Block, which: usize, outer: &[Position]) {
        let path = |stmt| [outer, &[Position { block: which, stmt }]].concat();
        for (position, stmt) in block.stmts.iter_mut().enumerate() {
            let path = path(position);
            self.note(&mut stmt.span, &path);
            self.branches.extend(matches!(stmt.op, Op::If(..)).then_some(stmt.span));
            for (which, inner) in stmt.op.blocks_mut().iter_mut().enumerate() {
                self.mark_block(inner, which, &path);
            }
        }
        self.note(&mut block.exit.span, &path(block.stmts.len()));
    }

    fn note(&mut self, span: &mut Span, path: &[Position]) {
        let mark = Span::new(self.list.len(), self.list.len());
        self.list.push((path.to_vec(), std::mem::replace(span, mark)));
    }

    /// The top-level index, the path below that, and the span.
    fn place(&self, mark: Span) -> (usize, Vec<Position>, Span) {
        let (path, span) = &self.list[mark.start as usize];
        (path[0].stmt, path[1..].to_vec(), *span)
    }

    fn unmark(&self, span: &mut Span) {
        *span = self.list[span.start as usize].1;
    }

    fn unmark_block(&self, block: &mut Block) {
        self.unmark(&mut block.exit.span);
        for stmt in &mut block.stmts {
            self.unmark(&mut stmt.span);
            stmt.op.blocks_mut().iter_mut().for_each(|inner| self.unmark_block(inner));
        }
    }
}

/// Describes a marked function, given what became of its loops.
pub fn survey(
    mut func: Func,
    origins: &Origins,
    outcomes: Vec<(Span, Outcome)>,
    strict: bool,
) -> Lifting {
    let mut refusals = FxHashMap::<_, Vec<_>>::default();
    for (mark, outcome) in outcomes {
        if let Outcome::Refused(refusal) = outcome {
            refusals.entry(mark).or_default().push(refusal);
        }
    }
    let mut survey = Survey {
        facts: Facts::of_definitions(&func),
        values: &mut func.values,
        origins,
        refusals,
        strict,
        depth: 0,
        producers: FxHashMap::default(),
        stored: Vec::new(),
        surviving: FxHashSet::default(),
        found: Lifting::default(),
    };
    survey.block(&func.body);
    survey.account_for_the_rest();
    let mut found = survey.found;
    origins.unmark(&mut func.span);
    origins.unmark_block(&mut func.body);
    found.stages.iter_mut().for_each(|stage| origins.unmark_block(&mut stage.op.body));
    Lifting { func, ..found }
}

struct Survey<'a> {
    values: &'a mut Values,
    facts: Facts,
    origins: &'a Origins,
    refusals: FxHashMap<Span, Vec<Refusal>>,
    strict: bool,
    /// How many statements that did not lift are around this point.
    depth: usize,
    /// The stages that each value or buffer has its contents from.
    producers: FxHashMap<Value, Vec<usize>>,
    /// For each stage, the buffer that it stores to, or else the value that it defines.
    stored: Vec<Value>,
    /// The top-level statements of which some scalar work is left.
    surviving: FxHashSet<usize>,
    found: Lifting,
}

impl Survey<'_> {
    fn block(&mut self, block: &Block) {
        let namer = Namer::new(block, self.values, self.strict);
        // The first stage of each statement so far, and the stages whose stores are still to come.
        let (mut stages, mut awaited) = (Vec::new(), FxHashSet::default());
        for (position, stmt) in block.stmts.iter().enumerate() {
            stages.push(self.found.stages.len());
            let firsts = (stages[0], stages[position]);
            let kernels = Kernel::starting(&block.stmts[position..], self.values);
            if kernels.is_empty() {
                match &stmt.op {
                    Op::StoreSlice(_, stored) if awaited.remove(stored) => {}
                    _ if ops::is_composite(stmt, self.values) => self.composite(stmt, firsts),
                    _ => self.other(stmt),
                }
            }
            for mut kernel in kernels {
                let naming =
                    namer.name(position, &kernel, &mut Builder::new(self.values, stmt.span));
                let result = kernel.out;
                if let Some((slice, stored)) =
                    store_of(result, &block.stmts[position..], self.values)
                {
                    kernel.store_in(slice);
                    awaited.insert(stored);
                    self.producers.insert(result, vec![self.found.stages.len()]);
                }
                let out = kernel.out;
                let mut spec = spec::of_kernel(kernel, self.values);
                self.name(&mut spec, naming, &stages);
                self.add(spec, out, stmt.span, firsts);
            }
        }
    }

    fn name(&mut self, spec: &mut TensorOpSpec, naming: Option<Naming>, stages: &[usize]) {
        let is_plain = |index: &Expr| {
            index.is(0) || spec.axes.iter().any(|axis| index.as_value() == Some(axis.var))
        };
        let is_map = spec.axes.iter().all(|axis| axis.kind == AxisKind::Parallel)
            && spec.ins.iter().flat_map(|input| &input.indices).all(is_plain);
        let as_map = || {
            let operands = spec.ins.iter().map(|input| input.value.into()).collect();
            Naming { name: "map", operands, attrs: Vec::new(), parts: Vec::new(), fit: Fit::Exact }
        };
        let Some(mut naming) = naming.or_else(|| is_map.then(as_map)) else { return };
        naming.parts = naming.parts.iter().rev().map(|&position| stages[position]).collect();
        naming.parts.iter().for_each(|&part| self.found.stages[part].op.name = None);
        let place =
            |input: &InputSpec| naming.operands.iter().position(|&it| it == input.value.into());
        spec.ins.sort_by_key(|input| place(input).unwrap_or(usize::MAX));
        spec.name = Some(self.describe(naming));
    }

    fn describe(&self, Naming { name, operands, attrs, parts, fit }: Naming) -> OpName {
        let show = |operand: Operand| match operand {
            Operand::Value(value) => name_of(value, self.values),
            _ => self.values.show_operand(operand),
        };
        OpName { name, operands: operands.into_iter().map(show).collect(), attrs, parts, fit }
    }

    fn composite(&mut self, stmt: &Stmt, firsts: (usize, usize)) {
        let mut spec = spec::of_composite(stmt, self.values);
        let (name, operands) = (spec::op_name(stmt, self.values), spec::operands(stmt));
        let attrs = if let Op::Named(named) = &stmt.op { named.attrs.clone() } else { Vec::new() };
        spec.name = Some(self.describe(Naming {
            name,
            operands,
            attrs,
            parts: Vec::new(),
            fit: Fit::Exact,
        }));
        let stored = if let Op::StoreSlice(slice, _) = &stmt.op { Some(slice.base) } else { None };
        for out in stmt.results.iter().copied().chain(stored) {
            self.add(spec.clone(), out, stmt.span, firsts);
        }
    }

    /// Adds a stage, given the first stage of its block and the first of its statement.
    fn add(&mut self, op: TensorOpSpec, out: Value, mark: Span, (first, own): (usize, usize)) {
        let consumer = self.found.stages.len();
        self.values[out].name.get_or_insert_with(|| format!("_{consumer}").into());
        let mut linked = FxHashSet::default();
        for input in &op.ins {
            let producers = self.producers.get(&input.value).into_iter().flatten();
            for &producer in producers.filter(|&&it| it < own && linked.insert(it)) {
                self.found.links.push(Link {
                    producer,
                    consumer,
                    name: name_of(input.value, self.values),
                });
            }
        }
        let axes = op.axes.iter().filter(|axis| axis.kind == AxisKind::Parallel);
        let axes: Vec<_> = axes
            .map(|it| Axis { var: it.var, start: it.start.clone(), end: it.end.clone() })
            .collect();
        let producers = self.producers.entry(out).or_default();
        // A store of a whole buffer hides the earlier ones, if it runs whenever they do.
        if Axis::sweep(&axes, &op.out, self.values.shape(out)) {
            producers.retain(|&earlier| earlier < first);
        }
        producers.drain(..producers.len().saturating_sub(MOST_PRODUCERS - 1));
        producers.push(consumer);
        self.stored.push(out);
        // A loop that only fills or copies leaves just its store, whose place is inside it.
        let (stmt_index, mut path, span) = self.origins.place(mark);
        path.truncate(self.depth);
        let ins = op.ins.iter().map(|input| name_of(input.value, self.values)).collect();
        let out = name_of(out, self.values);
        self.found.stages.push(RecognizedStage { op, stmt_index, out, ins, path, span });
    }

    /// Notes a statement that is no stage, and looks for stages in it.
    fn other(&mut self, stmt: &Stmt) {
        let reason = match &stmt.op {
            Op::For(each) => self.refusal(stmt, each).map_or(Reason::Imperfect, Reason::Refused),
            Op::While(_) => Reason::While,
            Op::If(..) if self.origins.branches.contains(&stmt.span) => Reason::Branch,
            Op::If(_, blocks) => return blocks.iter().for_each(|inner| self.block(inner)),
            Op::Call(_) => Reason::Call,
            op => {
                self.surviving.insert(self.origins.place(stmt.span).0);
                let mut sources = Vec::new();
                op.direct_uses(|value| {
                    sources.extend(self.producers.get(&value).into_iter().flatten())
                });
                sources.sort_unstable();
                sources.dedup();
                sources.drain(..sources.len().saturating_sub(MOST_PRODUCERS));
                for &result in &stmt.results {
                    self.producers.entry(result).or_insert_with(|| sources.clone());
                }
                return;
            }
        };
        let (across, first) = (self.found.unlifted.len(), self.found.stages.len());
        let state = self.state(stmt, &reason);
        self.leave_out(stmt.span, reason);
        self.depth += 1;
        stmt.op.blocks().iter().for_each(|inner| self.block(inner));
        self.depth -= 1;
        for value in state {
            let inside = || first..self.found.stages.len();
            let reads =
                |&at: &usize| self.found.stages[at].op.ins.iter().any(|it| it.value == value);
            self.found.carried.push(CarriedState {
                name: name_of(value, self.values),
                across,
                writers: inside().filter(|&at| self.stored[at] == value).collect(),
                readers: inside().filter(reads).collect(),
            });
        }
    }

    /// Why a loop was refused. It may have been cut into several, each with a reason of its own.
    fn refusal(&self, stmt: &Stmt, each: &For) -> Option<Refusal> {
        let writes = Effects::of(stmt, self.values).writes;
        let all = self.refusals.get(&stmt.span)?.iter();
        let mut all = all.filter(|it| each.mode == Mode::Serial || **it == Refusal::Scheduled);
        let is_own = |it: &&Refusal| matches!(it, Refusal::Dependence { buffer, .. } if writes.contains(buffer));
        let mut refusal = all.clone().find(is_own).or(all.next())?.clone();
        if let Refusal::Dependence { source, sink, .. } = &mut refusal {
            [source, sink].into_iter().for_each(|mark| self.origins.unmark(mark));
        }
        Some(refusal)
    }

    /// What a loop carries from one iteration to another.
    fn state(&mut self, stmt: &Stmt, reason: &Reason) -> Vec<Value> {
        let mut state: Vec<_> = match reason {
            Reason::Refused(Refusal::TooLarge) => {
                let Effects { reads, writes, .. } = Effects::of(stmt, self.values);
                reads.intersection(&writes).copied().collect()
            }
            Reason::Refused(_) | Reason::While => {
                let Dependences { list, sites, .. } =
                    Dependences::of(stmt, &mut self.facts, self.values);
                let flows = list.iter().filter(|it| it.kind == Kind::Flow && it.carrier == Some(0));
                flows.map(|it| sites[it.source].buffer).collect()
            }
            _ => Vec::new(),
        };
        if let Op::For(each) = &stmt.op {
            state.extend(each.carried.iter().map(|carried| carried.param));
        }
        state.sort_unstable();
        state.dedup();
        state
    }

    fn leave_out(&mut self, mark: Span, reason: Reason) {
        let message = match &reason {
            Reason::Refused(refusal) => refusal.describe(self.values),
            Reason::Imperfect => "it is parallel, but around more than one store".into(),
            Reason::While => "only the run can tell how often it repeats".into(),
            Reason::Branch => "it chooses which statements run".into(),
            Reason::Call => "it is a call, which `inline` would open".into(),
            Reason::Storage => "it only provides memory".into(),
            Reason::Scalar => "it works on single elements".into(),
            Reason::Merged => "its work went into other stages, or nothing needs it".into(),
        };
        let (stmt_index, path, span) = self.origins.place(mark);
        self.found.unlifted.push(Unlifted { stmt_index, path, span, reason, message });
    }

    fn account_for_the_rest(&mut self) {
        let stages = self.found.stages.iter().map(|stage| stage.stmt_index);
        let known: FxHashSet<_> =
            stages.chain(self.found.unlifted.iter().map(|it| it.stmt_index)).collect();
        for (index, (mark, fate)) in
            self.origins.top.iter().enumerate().filter(|it| !known.contains(&it.0))
        {
            let is_scalar = *fate == Reason::Merged && self.surviving.contains(&index);
            self.leave_out(*mark, if is_scalar { Reason::Scalar } else { fate.clone() });
        }
    }
}

/// The store that directly follows a stage, the first of `stmts`, and what it stores: the stage's
/// `result`, or a view of that. A stage with a name of its own is not just that store.
fn store_of<'s>(
    mut result: Value,
    stmts: &'s [Stmt],
    values: &Values,
) -> Option<(&'s Slice, Operand)> {
    let name = &values[result].name;
    for stmt in stmts[1..].iter().take(2 * stmts[0].results.len()) {
        match &stmt.op {
            Op::View(base, _) if *base == result => result = stmt.result(),
            Op::StoreSlice(slice, stored) if *stored == result.into() => {
                let is_same = name.is_none() || *name == values[slice.base].name;
                return is_same.then_some((slice, *stored));
            }
            Op::View(..) | Op::StoreSlice(..) => {}
            _ => break,
        }
    }
    None
}
