//! Takes neighbouring bands a tile of rows at a time, so that what they share comes from memory once.

use super::{Context, Pass, Run};
use crate::analysis::{Cost, Effects};
use crate::ir::*;
use crate::target::Target;
use crate::transform::{Group, Member, Role, Usage, lower_stages};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass = Pass::new(
    "fuse-tiles",
    "Run loops that share large tensors a tile of rows at a time, and shrink what only they use",
    Run::Func(run),
)
.directed(&["cache"], |module, cx, options| {
    cx.with_scaled_caches(options, |cx| module.funcs.iter_mut().for_each(|func| run(func, cx)))
});

/// How far a group is looked for, which keeps the time linear.
const MOST_STATEMENTS: usize = 64;

/// The share of the second-level cache for a tile's rows, where they do not fit the first. The
/// rest is for what all rows use.
const ROWS_SHARE: f64 = 0.25;

/// Rows that are to share loads or vectors come in multiples of this, which register tiles divide.
const REGISTER_ROWS: i64 = 24;

/// Where rows are neighbours in memory, a tile has at least this many bytes of them.
const ADJACENT_BYTES: usize = 384;

/// A tile of more runs of memory than prefetchers follow at once needs each to be this long.
const FOLLOWED_RUNS: f64 = 64.0;
const LONG_RUN_BYTES: usize = 2048;

/// Where tiles overlap, a tile has this many rows for each that is computed twice.
const ROWS_PER_HALO_ROW: f64 = 6.0;

/// What the outer caches move in a cycle, which is the price of repeating work.
const OUTER_BYTES_PER_CYCLE: f64 = 16.0;

/// A deeper level must gain this much more, since its tiles are shorter runs of memory.
const OUTER_LEVEL_BIAS: f64 = 1.2;

/// Tiles grow until reading again what all rows use costs this share of what they save.
const REREADING_SHARE: f64 = 0.25;

/// With this many tiles, their scratch is small beside the whole.
const MANY_TILES: i64 = 16;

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
    let mut survey = Survey::of(block, b.values);
    let (mut fused, mut shrunk) = (Vec::new(), FxHashSet::default());
    for last in (0..stmts.len()).rev() {
        if survey.is_taken[last] {
            continue;
        }
        let search = Search { survey: &survey, values: b.values, target: &cx.target };
        let Some(Plan { group, positions, size, .. }) = search.best(last) else {
            fused.push(stmts[last].clone());
            continue;
        };
        let private =
            group.usage.iter().filter(|(buffer, usage)| survey.is_private(**buffer, usage));
        let private: Vec<_> = private.map(|(buffer, _)| (*buffer, survey.allocs[buffer])).collect();
        shrunk.extend(private.iter().map(|it| it.0));
        b.span = stmts[positions[positions.len() - 1]].span;
        let (count, rows) = (positions.len(), group.rows);
        cx.passed(b.span, format!("{count} loops take {size} of their {rows} rows at a time"));
        fused.extend(b.effects(|b| group.emit(b, size, &private)).stmts);
        positions.into_iter().for_each(|position| survey.is_taken[position] = true);
    }
    fused.retain(|stmt| !stmt.results.iter().any(|result| shrunk.contains(result)));
    fused.reverse();
    fused
}

/// What there is to know about the statements of a block.
struct Survey<'f> {
    members: Vec<Option<Member<'f>>>,
    effects: Vec<Effects>,
    /// Whether each has moved down into a group.
    is_taken: Vec<bool>,
    /// How many statements use each value. The exit counts as one.
    users: FxHashMap<Value, usize>,
    allocs: FxHashMap<Value, &'f Alloc>,
}

impl<'f> Survey<'f> {
    fn of(Block { stmts, exit }: &'f Block, values: &Values) -> Self {
        let mut users = FxHashMap::default();
        let exits = exit.operands.iter().filter_map(|operand| operand.as_value());
        for value in stmts.iter().flat_map(Stmt::free_values).chain(exits) {
            *users.entry(value).or_default() += 1;
        }
        let allocs = stmts.iter().filter_map(|stmt| match &stmt.op {
            Op::Alloc(alloc @ Alloc { align: None, .. }) => Some((stmt.result(), alloc)),
            _ => None,
        });
        Self {
            members: stmts.iter().map(|stmt| Member::of(stmt, values)).collect(),
            effects: stmts.iter().map(|stmt| Effects::of(stmt, values)).collect(),
            is_taken: vec![false; stmts.len()],
            users,
            allocs: allocs.collect(),
        }
    }

    /// Whether each tile of a group can have its own piece of a buffer.
    fn is_private(&self, buffer: Value, usage: &Usage) -> bool {
        self.allocs.contains_key(&buffer)
            && usage.users == self.users[&buffer]
            && usage.private_axis().is_some()
    }
}

/// A group that takes the place of its last band.
struct Plan<'m, 'f> {
    group: Group<'m, 'f>,
    /// Where its bands stand, the last first.
    positions: Vec<usize>,
    /// The rows of a tile.
    size: i64,
    /// The bytes that it keeps from going through the outer caches, less the work that it repeats.
    gain: f64,
}

struct Search<'a, 'm, 'f> {
    survey: &'m Survey<'f>,
    values: &'a Values,
    target: &'a Target,
}

impl<'m, 'f> Search<'_, 'm, 'f> {
    /// The plan that gains most.
    fn best(&self, last: usize) -> Option<Plan<'m, 'f>> {
        let member = self.survey.members[last].as_ref()?;
        let ends =
            (0..member.axes.len()).filter_map(|at| Group::ending_in(member, at, self.values));
        let plans = ends.filter(|group| group.rows > 1).flat_map(|it| self.extensions(it, last));
        plans.reduce(|best, next| {
            let is_deeper = next.group.roles[0].level > best.group.roles[0].level;
            if next.gain > best.gain * if is_deeper { OUTER_LEVEL_BIAS } else { 1.0 } {
                next
            } else {
                best
            }
        })
    }

    /// A plan for each earlier band that can join in turn, where that pays.
    fn extensions(&self, mut group: Group<'m, 'f>, last: usize) -> Vec<Plan<'m, 'f>> {
        let Survey { members, effects, is_taken, .. } = self.survey;
        let (mut plans, mut positions, mut passed) =
            (Vec::new(), vec![last], Vec::<&Effects>::new());
        for position in
            (last.saturating_sub(MOST_STATEMENTS)..last).rev().filter(|&at| !is_taken[at])
        {
            let joined = members[position].as_ref().filter(|member| {
                member.accesses.keys().any(|base| group.usage.contains_key(base))
                    && passed.iter().all(|effects| member.can_pass(effects))
            });
            let Some(larger) = joined.and_then(|member| self.join(&group, member)) else {
                passed.push(&effects[position]);
                continue;
            };
            group = larger;
            positions.push(position);
            if let Some((size, gain)) = self.rate(&group) {
                plans.push(Plan { group: group.clone(), positions: positions.clone(), size, gain });
            }
        }
        plans
    }

    /// The group with a band before it, with which it then shares rows.
    fn join(&self, group: &Group<'m, 'f>, member: &'m Member<'f>) -> Option<Group<'m, 'f>> {
        let is_local = |buffer| self.survey.allocs.contains_key(&buffer);
        let shares = |larger: &Group| {
            let mut known = group.usage.iter().map(|(base, usage)| (usage, &larger.usage[base]));
            known.any(|(before, after)| after.users > before.users && after.row_axis().is_some())
        };
        let levels = (0..member.axes.len()).map(Some).chain([None]);
        levels.filter_map(|at| group.preceded_by(member, at, self.values, &is_local)).find(shares)
    }

    /// Sizes that only the run can tell may be small, and tiles then cost parallelism. So they are
    /// tiled only to shrink a matrix of two such sizes, as attention's scores are.
    fn suits_open_sizes(&self, group: &Group) -> bool {
        let is_static = |base: &Value| self.values[*base].ty.static_bytes().is_some();
        let is_quadratic = |(&base, usage): (&Value, &Usage)| {
            let sides = self.values.shape(base).last_chunk::<2>();
            // An open size outside the matrix is a batch, often of 1.
            let is_side = |(axis, _)| axis + 2 >= self.values.shape(base).len();
            sides.is_some_and(|sides| sides.iter().all(|side| side.constant_limit().is_none()))
                && self.survey.is_private(base, usage)
                && (group.open_rows.is_none() || usage.private_axis().is_some_and(is_side))
        };
        group.usage.keys().all(is_static) && group.open_rows.is_none()
            || group.usage.iter().any(is_quadratic)
    }

    /// The rows of a tile and the gain, if the group is complete and has one to speak of.
    fn rate(&self, group: &Group) -> Option<(i64, f64)> {
        self.suits_open_sizes(group).then_some(())?;
        let cache = self.target.l2_bytes as f64;
        let (mut dealt, mut common, mut saved, mut fewest) = (0.0, 0.0, 0.0, 1);
        for (&base, usage) in &group.usage {
            (usage.can_be_shared() || self.survey.is_private(base, usage)).then_some(())?;
            let users = group.roles.iter().filter(|role| role.member.accesses.contains_key(&base));
            let footprint = |role: &Role| role.member.footprint(base, self.values);
            // Bands that only store, as the parts of a concatenation do, share nothing among themselves.
            let (storers, loaders): (Vec<_>, Vec<_>) =
                users.partition(|it| it.member.only_stores(base));
            let stored: f64 = storers.into_iter().map(footprint).sum();
            let touched: Vec<_> = loaders.into_iter().map(footprint).chain([stored]).collect();
            let bytes = touched.iter().copied().fold(0.0, f64::max);
            *if usage.is_dealt_out { &mut dealt } else { &mut common } += bytes;
            if let Some(axis) = usage.row_axis() {
                // What is cut down to a tile is never written out at all.
                let moved = if self.survey.is_private(base, usage) { 0.0 } else { bytes };
                saved += touched.iter().sum::<f64>() - moved;
                let ty = &self.values[base].ty;
                let is_column = axis > 0
                    && axis + 1 == ty.rank()
                    && ty.static_bytes().is_none_or(|it| it as f64 > cache);
                let runs = bytes / (group.rows as usize * ty.elem.bytes()) as f64;
                let least = if runs > FOLLOWED_RUNS { LONG_RUN_BYTES } else { ADJACENT_BYTES };
                fewest = fewest.max(if is_column { (least / ty.elem.bytes()) as i64 } else { 1 });
            }
        }
        if group.roles.iter().any(|role| role.level.is_some_and(|at| needs_rows(role.member, at))) {
            fewest = fewest.max(REGISTER_ROWS);
        }
        let extra_rows =
            |role: &Role| role.window.overlap().max(0) as f64 / role.window.scale as f64;
        let halo = group.roles.iter().map(extra_rows).fold(0.0, f64::max);
        let row_bytes = dealt / group.rows as f64;
        let first_level = self.target.l1_bytes as f64;
        let (cache, room) = match fewest == 1 && halo == 0.0 && row_bytes + common <= first_level {
            true => (first_level, first_level - common),
            false => (cache, cache * ROWS_SHARE),
        };
        let reread = if common > self.target.l2_bytes as f64 / 2.0 { common } else { 0.0 };
        let to_share = group.rows as f64 * reread / (saved * REREADING_SHARE);
        let wanted = (room / row_bytes).max(halo * ROWS_PER_HALO_ROW).max(to_share);
        let size = even_size(group.rows, wanted as i64, fewest);
        let repeats = (group.rows - 1) / size;
        let repeated_cycles =
            group.roles.iter().filter(|role| extra_rows(role) > 0.0).map(|role| {
                Cost::of(role.member.stmt, self.values).cycles * extra_rows(role) / size as f64
            });
        let gain =
            saved - repeated_cycles.sum::<f64>() * OUTER_BYTES_PER_CYCLE - reread * repeats as f64;
        let fits = size == 1
            || size as f64 * row_bytes <= 2.0 * cache
            || reread > 0.0 && repeats >= MANY_TILES;
        // A light stencil's tile that is as small as it can be may be cut again, inside.
        let may_fit = halo > 0.0
            && fewest == 1
            && group.roles[0].member.axes.len() > 1
            && !group
                .roles
                .iter()
                .any(|role| role.member.stmt.any(&mut |it| matches!(it.op, Op::Reduce(..))));
        let is_even = repeats > 1 || group.rows == 2 * size;
        ((fits || may_fit) && is_even && gain > cache).then_some((size, gain))
    }
}

/// Whether a band's register tiles would lie across its rows: it has an inner loop, in which the
/// rows, and no later level, share a load, or which leaves them the only thing to do together.
fn needs_rows(member: &Member, level: usize) -> bool {
    let (row, mut found) = (member.axes[level].var, false);
    let is_shared = |it: &Stmt| {
        it.op.access().is_some_and(|access| {
            let uses = |var| access.indices.iter().any(|index| index.uses(var));
            !uses(row) && member.axes[level + 1..].iter().all(|axis| uses(axis.var))
        })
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
    // Among many tiles a short last one costs less than a ragged register tile in each.
    let grain = if fewest == 1 || rows / most >= MANY_TILES { fewest } else { 8 };
    let near = (most * 2 / 3..=most * 4 / 3)
        .rev()
        .take(1024)
        .filter(|size| *size > 0 && size % grain == 0);
    let divisors = near.filter(|&size| rows % size == 0 && size < rows);
    divisors.min_by_key(|size| (size % fewest != 0, size.abs_diff(most))).unwrap_or(most)
}
