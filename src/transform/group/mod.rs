//! Runs several bands under one loop over tiles of rows. What only they use then needs room for one
//! tile, and stays in cache.
//!
//! A group grows backward from its last band. Each earlier one computes the rows that the later
//! ones [reach](Reach), so the tiles of a stencil's producer overlap. Tiles stay independent if
//! each buffer that is stored to is either dealt out among them, or copied for each.

mod member;
mod reach;

pub use member::Member;
pub use reach::Reach;

use super::Band;
use crate::ir::*;
use crate::target::Target;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Bands that take their rows a tile at a time.
#[derive(Clone, Default)]
pub struct Group<'m, 'f> {
    /// The bands, the last first.
    pub roles: Vec<Role<'m, 'f>>,
    /// How many rows the last has, or a guess.
    pub rows: i64,
    /// That number, if only the run can tell it. Every band then has just those rows.
    pub open_rows: Option<&'f Expr>,
    /// How they use each tensor and buffer.
    pub usage: BTreeMap<Value, Usage>,
}

/// What a band does in each tile.
#[derive(Clone, Copy)]
pub struct Role<'m, 'f> {
    /// The band.
    pub member: &'m Member<'f>,
    /// The level that counts its rows. With none it is a single row, as a border is.
    pub level: Option<usize>,
    /// The iterations of that level to run, as far as they exist.
    pub window: Reach,
}

/// How a group uses a tensor or a buffer.
#[derive(Clone, Debug)]
pub struct Usage {
    /// What a tile touches along each axis that follows the rows.
    reach: Vec<Option<Reach>>,
    /// For each axis, whether a tile itself makes every store that its later accesses can see.
    is_fed: Vec<bool>,
    /// Whether every store to it is made by exactly one tile.
    is_stored_once: bool,
    /// How many bands use it.
    pub users: usize,
    /// Whether one stores to it.
    pub is_stored: bool,
    /// Whether each row has its own part of it, and not all rows the same.
    pub is_dealt_out: bool,
}

impl Usage {
    fn axes(&self) -> impl Iterator<Item = (usize, Reach)> {
        self.reach.iter().enumerate().filter_map(|(axis, reach)| Some((axis, (*reach)?)))
    }

    /// The first axis that follows the rows.
    pub fn row_axis(&self) -> Option<usize> {
        self.axes().next().map(|(axis, _)| axis)
    }

    /// Whether all tiles can use it where it is.
    pub fn can_be_shared(&self) -> bool {
        !self.is_stored || self.is_stored_once && self.axes().any(|(_, reach)| reach.overlap() <= 0)
    }

    /// The axis by which it could be cut down to one tile, if nothing else used it.
    pub fn private_axis(&self) -> Option<(usize, Reach)> {
        self.axes()
            .find(|&(axis, reach)| self.is_fed[axis] || self.is_stored_once && reach.overlap() <= 0)
    }
}

impl<'m, 'f> Group<'m, 'f> {
    /// A group of one band, with that `level` as its rows.
    pub fn ending_in(member: &'m Member<'f>, level: usize, values: &Values) -> Option<Self> {
        let open_rows = member.open_end(Some(level));
        let rows = match open_rows {
            Some(_) => Member::GUESSED_SIZE,
            None => member.range(Some(level)).map(|range| range.end - range.start)?,
        };
        let empty = Self { rows, open_rows, ..Self::default() };
        empty.preceded_by(member, Some(level), values, &|_| false)
    }

    /// The iterations of a band's level, where open rows count as their guess.
    fn range(&self, member: &Member, level: Option<usize>) -> Option<Range<i64>> {
        match self.open_rows {
            Some(rows) => (member.open_end(level) == Some(rows)).then_some(0..self.rows),
            None => member.range(level),
        }
    }

    /// Whether the tiles run each iteration of a band once.
    fn is_exact(&self, role: &Role) -> bool {
        let Reach { scale, low, high } = role.window;
        low == high && self.range(role.member, role.level) == Some(low..scale * self.rows + high)
    }

    /// The group with one more band before the others, if the tiles can still be independent.
    /// `is_local` tells the buffers of which each tile might have its own.
    pub fn preceded_by(
        &self,
        member: &'m Member<'f>,
        level: Option<usize>,
        values: &Values,
        is_local: &impl Fn(Value) -> bool,
    ) -> Option<Self> {
        let range = self.range(member, level).filter(|_| self.rows > 0)?;
        let count = range.end - range.start;
        let even = (count > 0 && count % self.rows == 0)
            .then(|| Reach::new(count / self.rows, range.start, range.start));
        let needed = member.stores.iter().flat_map(|store| {
            let axes = self.usage.get(&store.base).into_iter().flat_map(Usage::axes);
            axes.filter_map(|(axis, need)| need.moved(-member.offset(level, &store.indices[axis])?))
        });
        let is_sound = |group: &Self| {
            group.usage.iter().all(|(&base, usage)| {
                usage.can_be_shared() || is_local(base) && usage.private_axis().is_some()
            })
        };
        let windows = needed.filter(|_| self.open_rows.is_none()).chain(even.flatten());
        windows.map(|window| self.with(Role { member, level, window }, values)).find(is_sound)
    }

    fn with(&self, role: Role<'m, 'f>, values: &Values) -> Self {
        let (mut group, Role { member, level, window }) = (self.clone(), role);
        group.roles.push(role);
        for (&base, accesses) in &member.accesses {
            let rank = values.shape(base).len();
            let along = |axis: usize| {
                let all = accesses.iter().map(|it| member.reach(level, window, &it.indices[axis]));
                all.reduce(|a, b| a?.union(b?))?
            };
            let own: Vec<_> = (0..rank).map(along).collect();
            let usage = group.usage.entry(base).or_insert_with(|| Usage {
                reach: own.clone(),
                is_fed: vec![true; rank],
                is_stored_once: true,
                users: 0,
                is_stored: false,
                is_dealt_out: true,
            });
            for (axis, own) in own.into_iter().enumerate() {
                let need = usage.reach[axis];
                let feeds = |store: &&Access| {
                    let made =
                        member.offset(level, &store.indices[axis]).and_then(|by| window.moved(by));
                    made.is_some()
                        && made.zip(need).and_then(|(made, need)| made.union(need)) == made
                };
                usage.is_fed[axis] &= member.stores.iter().filter(|it| it.base == base).all(feeds);
                usage.reach[axis] = need.zip(own).and_then(|(need, own)| need.union(own));
            }
            usage.users += 1;
            if member.writes.contains(&base) {
                usage.is_stored = true;
                usage.is_stored_once &= self.is_exact(&role);
            }
            let follows_rows = |access: &&Access| {
                let row = level.map(|level| member.axes[level].var);
                row.is_none_or(|row| access.indices.iter().any(|index| index.uses(row)))
            };
            usage.is_dealt_out &= !accesses.is_empty() && accesses.iter().all(follows_rows);
        }
        group
    }

    /// Appends the loop over tiles of `size` rows. Each tile makes its own piece of the `private`
    /// buffers, which are given with their allocations.
    pub fn emit(&self, b: &mut Builder, size: i64, private: &[(Value, &Alloc)]) {
        let whole = b.axis("row", 0, self.open_rows.cloned().unwrap_or(self.rows.into()));
        let longest = self.open_rows.map_or(size.into(), |rows| rows.at_most(size));
        let (tiles, rows) = b.split_axis(&whole, size, ["tile", "in"]);
        let first = Expr::from(tiles.var) * size;
        let is_private = |buffer: &Value| private.iter().any(|it| it.0 == *buffer);
        let is_scratch = |role: &Role| role.member.writes.iter().all(is_private);
        // Light loops are faster at a constant length, so a short last tile makes a full one's scratch.
        let is_separate = |role: &Role| match is_scratch(role) {
            true => {
                !role.member.stmt.any(&mut |stmt| matches!(stmt.op, Op::Reduce(..)))
                    && role
                        .member
                        .accesses
                        .keys()
                        .all(|it| is_private(it) || !self.usage[it].is_stored)
            }
            false => !role.member.writes.iter().any(is_private),
        };
        let (origin, count) = match self.open_rows.is_none()
            && self.rows % size > 0
            && self.rows > size
            && self.roles.iter().all(is_separate)
        {
            true => (first.at_most(self.rows - size), size.into()),
            false => (first.clone(), rows.end.clone()),
        };
        b.loops(&[tiles], Mode::Parallel, |b| {
            let mut pieces = FxHashMap::default();
            for &(buffer, alloc) in private {
                let (axis, reach) = self.usage[&buffer].private_axis().expect("it can be cut down");
                let mut shape = alloc.shape.to_vec();
                shape[axis] = reach.length(&longest);
                if let [_, .., last] = &mut shape[..]
                    && let Some(length) = last.as_constant()
                {
                    *last = aligned_length(length, b.values.elem(buffer)).into();
                }
                let piece = b.alloc(b.values.elem(buffer), shape, alloc.zeroed);
                b.values[piece].name = b.values[buffer].name.clone();
                pieces.insert(buffer, (piece, axis, reach.start(&origin)));
            }
            for role in self.roles.iter().rev() {
                let mut band = Band::of(role.member.stmt).expect("a member is a band");
                band.body.walk_mut(&mut |stmt| {
                    if let Some(access) = stmt.op.access_mut()
                        && let Some((piece, axis, start)) = pieces.get(&access.base)
                    {
                        (access.base, access.indices[*axis]) =
                            (*piece, &access.indices[*axis] - start);
                    }
                });
                b.span = role.member.stmt.span;
                match is_scratch(role) {
                    true => self.emit_role(b, role, band, &origin, &count),
                    false => self.emit_role(b, role, band, &first, &rows.end),
                }
            }
        });
    }

    /// Appends what a `band` does for `count` rows from the `first`.
    fn emit_role(&self, b: &mut Builder, role: &Role, mut band: Band, first: &Expr, count: &Expr) {
        let range = self.range(role.member, role.level).expect("its rows are counted");
        let (origin, Reach { scale, low, high }) = (role.window.start(first), role.window);
        let (mut start, mut end) = (Expr::from(0), role.window.length(count));
        if low < range.start {
            start = (Expr::from(range.start) - &origin).at_least(0);
        }
        if scale * self.rows + high > range.end {
            end = (Expr::from(range.end) - &origin).at_most(end);
        }
        let Some(level) = role.level else {
            let once = b.axis("border", start, end);
            return b.loops(&[once], Mode::Parallel, |b| band.emit(b));
        };
        let (old, mut row) = (band.levels[level].axis.var, origin);
        if start.is(0) && end.is(1) {
            band.levels.remove(level);
        } else {
            let var = b.value(Type::INDEX, b.values[old].name.clone());
            (band.levels[level].axis, row) = (Axis { var, start, end }, row + var);
        }
        band.substitute(b, old, row);
        band.emit(b);
    }
}

/// The length for a long row, such that the next starts on a cache line.
fn aligned_length(length: i64, elem: Elem) -> i64 {
    let line = (Target::CACHE_LINE / elem.bytes()) as i64;
    if length > 4 * line { (length + line - 1) / line * line } else { length }
}
