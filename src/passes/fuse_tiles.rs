//! Takes neighbouring bands a tile of rows at a time, so that what they share comes from memory once.

use super::{Context, Pass, Run};
use crate::analysis::Effects;
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Group, Member, lower_stages};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass = Pass::new(
    "fuse-tiles",
    "Run loops that share large tensors a tile of rows at a time, and shrink what only they use",
    Run::Func(run),
);

/// How far a group is looked for, which keeps the time linear.
const MOST_STATEMENTS: usize = 32;

/// The share of the second-level cache for a tile's rows. The rest is for what all rows use.
const ROWS_SHARE: f64 = 0.25;

/// Rows that are to share loads or vectors come in multiples of this, which register tiles divide.
const REGISTER_ROWS: i64 = 24;

/// Where rows are neighbours in memory, a tile has at least this many.
const ADJACENT_ROWS: i64 = 96;

fn run(func: &mut Func, cx: &mut Context) {
    lower_stages(func);
    if !func.has_planned_memory() {
        fuse_block(&mut func.body, &mut Builder::new(&mut func.values, func.span), cx);
    }
}

fn fuse_block(block: &mut Block, b: &mut Builder, cx: &mut Context) {
    if block.stmts.iter().filter(|stmt| stmt.op.is_parallel_loop()).count() > 1 {
        block.stmts = fuse_statements(block, b, cx);
    }
    for inner in block.stmts.iter_mut().flat_map(|stmt| stmt.op.blocks_mut()) {
        fuse_block(inner, b, cx);
    }
}

fn fuse_statements(block: &Block, b: &mut Builder, cx: &mut Context) -> Vec<Stmt> {
    let stmts = &block.stmts;
    let members: Vec<_> = stmts.iter().map(|stmt| Member::of(stmt, b.values)).collect();
    let effects: Vec<_> = stmts.iter().map(|stmt| Effects::of(stmt, b.values)).collect();
    let (mut users, mut allocs) = (FxHashMap::<Value, usize>::default(), FxHashMap::default());
    let exits = block.exit.operands.iter().filter_map(|operand| operand.as_value());
    for value in stmts.iter().flat_map(Stmt::free_values).chain(exits) {
        *users.entry(value).or_default() += 1;
    }
    for stmt in stmts {
        if let Op::Alloc(alloc @ Alloc { align: None, .. }) = &stmt.op {
            allocs.insert(stmt.result(), alloc);
        }
    }

    let (mut fused, mut shrunk, mut next) = (Vec::new(), FxHashSet::default(), 0);
    while next < stmts.len() {
        let window = next..stmts.len().min(next + MOST_STATEMENTS);
        let search = Search {
            members: &members[window.clone()],
            effects: &effects[window],
            values: b.values,
            target: &cx.target,
        };
        let Some(Plan { group, length, size, .. }) = search.best() else {
            fused.push(stmts[next].clone());
            next += 1;
            continue;
        };
        let is_member =
            |stmt: &&Stmt| group.members.iter().any(|it| std::ptr::eq(it.0.stmt, *stmt));
        fused.extend(stmts[next..next + length].iter().filter(|stmt| !is_member(stmt)).cloned());
        let private = group.usage.iter().filter_map(|(&buffer, usage)| {
            let is_private =
                usage.users == users[&buffer] && group.private_axis(buffer, b.values).is_some();
            Some((buffer, *allocs.get(&buffer).filter(|_| is_private)?))
        });
        let private: Vec<_> = private.collect();
        shrunk.extend(private.iter().map(|it| it.0));
        b.span = stmts[next].span;
        cx.passed(
            b.span,
            format!(
                "{} loops take {size} of their {} rows at a time",
                group.members.len(),
                group.rows
            ),
        );
        fused.extend(b.effects(|b| group.emit(b, size, &private)).stmts);
        next += length;
    }
    fused.retain(|stmt| !stmt.results.iter().any(|result| shrunk.contains(result)));
    fused
}

/// A group that starts with the first of some statements.
struct Plan<'m, 'f> {
    group: Group<'m, 'f>,
    /// How many statements it spans. Those among them that are no members go before it.
    length: usize,
    /// The rows of a tile.
    size: i64,
    /// The bytes that it keeps from going through the outer caches.
    gain: f64,
}

struct Search<'a, 'm, 'f> {
    members: &'m [Option<Member<'f>>],
    effects: &'a [Effects],
    values: &'a Values,
    target: &'a Target,
}

impl<'m, 'f> Search<'_, 'm, 'f> {
    /// The plan that gains most. Of equal ones, that with the outermost level.
    fn best(&self) -> Option<Plan<'m, 'f>> {
        let first = self.members[0].as_ref()?;
        let starts = (0..first.axes.len())
            .filter_map(|level| Group::default().with(first, level, self.values));
        let plans = starts.filter(|group| group.rows > 1).flat_map(|group| self.extensions(group));
        plans.reduce(|best, next| if next.gain > best.gain { next } else { best })
    }

    /// A plan for each band that can join in turn, where that pays.
    fn extensions(&self, mut group: Group<'m, 'f>) -> Vec<Plan<'m, 'f>> {
        let mut plans = Vec::new();
        for (position, member) in self.members.iter().enumerate().skip(1) {
            let shares = |larger: &Group| {
                let mut known =
                    group.usage.iter().map(|(base, usage)| (usage, &larger.usage[base]));
                known
                    .any(|(before, after)| after.users > before.users && after.row_axis().is_some())
            };
            let joined = member.as_ref().and_then(|member| {
                (0..member.axes.len())
                    .filter_map(|level| group.with(member, level, self.values))
                    .find(shares)
            });
            match joined {
                Some(larger) => group = larger,
                None if group.can_follow(&self.effects[position]) => continue,
                None => break,
            }
            let rated = self.rate(&group);
            plans.extend(rated.map(|(size, gain)| Plan {
                group: group.clone(),
                length: position + 1,
                size,
                gain,
            }));
        }
        plans
    }

    /// The rows of a tile and the gain, if there is one to speak of.
    fn rate(&self, group: &Group) -> Option<(i64, f64)> {
        let cache = self.target.l2_bytes as f64;
        let (mut dealt, mut common, mut saved, mut fewest) = (0.0, 0.0, 0.0, 1);
        for (&base, usage) in &group.usage {
            let ty = &self.values[base].ty;
            let bytes = ty.static_bytes()? as f64;
            *if usage.is_dealt_out { &mut dealt } else { &mut common } += bytes;
            if let Some(axis) = usage.row_axis() {
                saved += bytes * (usage.users - 1) as f64;
                let is_column = axis > 0 && axis + 1 == ty.rank() && bytes > cache;
                fewest = fewest.max(if is_column { ADJACENT_ROWS } else { 1 });
            }
        }
        if group.members.iter().any(|&(member, level)| needs_rows(member, level)) {
            fewest = fewest.max(REGISTER_ROWS);
        }
        let row_bytes = dealt / group.rows as f64;
        let size = even_size(group.rows, (cache * ROWS_SHARE / row_bytes) as i64, fewest);
        let repeats = (group.rows - 1) / size;
        let gain = saved - if common > cache / 2.0 { common * repeats as f64 } else { 0.0 };
        // A tile of one row may be cut again, inside.
        let fits = size == 1 || size as f64 * row_bytes <= 2.0 * cache;
        (fits && repeats > 0 && gain > cache).then_some((size, gain))
    }
}

/// Whether a band's register tiles would lie across its rows: it has an inner loop, in which the
/// rows share a load, or which leaves them the only thing to do together.
fn needs_rows(member: &Member, level: usize) -> bool {
    let (row, mut found) = (member.axes[level].var, false);
    let is_shared = |it: &Stmt| {
        it.op.access().is_some_and(|access| !access.indices.iter().any(|index| index.uses(row)))
    };
    member.stmt.walk(&mut |stmt| {
        let is_inner =
            matches!(stmt.op, Op::Reduce(..) | Op::For(_)) && !stmt.op.is_parallel_loop();
        let is_recurrence = matches!(stmt.op, Op::For(_)) && member.axes.len() == 1;
        found |= is_inner
            && level + 2 >= member.axes.len()
            && (is_recurrence || stmt.any(&mut { is_shared }));
    });
    found
}

/// A tile size near `wanted`, in multiples of `fewest`, and one that divides the `rows` if it can.
fn even_size(rows: i64, wanted: i64, fewest: i64) -> i64 {
    let most = (wanted.min(rows) / fewest).max(1) * fewest;
    let grain = if fewest == 1 { 1 } else { 8 };
    let near = (most * 2 / 3..=most * 4 / 3)
        .rev()
        .take(1024)
        .filter(|size| *size > 0 && size % grain == 0);
    let divisors = near.filter(|&size| rows % size == 0 && size < rows);
    divisors.min_by_key(|size| (size % fewest != 0, size.abs_diff(most))).unwrap_or(most)
}
