//! The steps of Winograd's convolution, each a band.

use super::Convolution;
use super::matrices::{Matrices, Matrix, TAPS};
use crate::ir::*;
use crate::target::Target;
use std::cell::Cell;

/// The most that a sum may be off by, as a share of the largest.
const PROMISED_ERROR: f64 = 2e-5;

/// A sum is off by about this many roundings of its tile's bulk, for the root of the channels: the
/// most that was measured on images and filters of six kinds. The smallest tiles have twice as many.
const ROUNDINGS_PER_ROOT: f64 = 0.1;

/// A convolution, cut into square tiles of `size` outputs a side.
pub struct Tiling<'c> {
    of: &'c Convolution,
    size: usize,
    matrices: Matrices,
    /// How many there are of each: of images, and then of tiles along each axis of one.
    counts: Vec<Expr>,
}

/// The position that has this `number` in a cube, the last axis the fastest.
fn cube(side: usize, rank: usize, number: usize) -> Vec<Expr> {
    let digit = |axis| (number / side.pow(axis) % side) as i64;
    (0..rank as u32).rev().map(|axis| digit(axis).into()).collect()
}

/// Applies a matrix along each axis of a [`cube`], whose elements are known by their numbers. Each
/// is loaded as late and stored as early as can be, since they outnumber the registers.
fn transform(
    b: &mut Builder,
    matrix: &Matrix,
    rank: usize,
    load: impl Fn(&mut Builder, usize) -> Operand,
    store: impl Fn(&mut Builder, usize, Operand),
) {
    let (mut cube, side) = (Vec::new(), matrix[0].len());
    for round in 1..=rank {
        // Each round takes the first axis, and puts it last.
        let lines = matrix.len().pow(round as u32 - 1) * side.pow((rank - round) as u32);
        let old = std::mem::take(&mut cube);
        for line in 0..lines {
            let numbers = (0..side).map(|step| line + step * lines);
            let terms: Vec<_> =
                numbers.map(|at| if round == 1 { load(b, at) } else { old[at] }).collect();
            for row in matrix {
                let value = combine(b, row, &terms);
                if round == rank {
                    store(b, cube.len(), value);
                }
                cube.push(value);
            }
        }
    }
}

fn combine(b: &mut Builder, factors: &[f64], terms: &[Operand]) -> Operand {
    let mut terms: Vec<_> = factors.iter().copied().zip(terms).filter(|it| it.0 != 0.0).collect();
    // With a plain term first, each of the others takes one multiply-add.
    terms.sort_by_key(|term| term.0 != 1.0);
    let add = |sum: Option<Operand>, (factor, &term): (f64, &Operand)| {
        let (op, scale) = match sum {
            Some(_) if factor == -1.0 => (ScalarOp::Sub, 1.0),
            _ => (ScalarOp::Add, factor),
        };
        let term = if scale == 1.0 { term } else { b.map(ScalarOp::Mul, &[term, float(scale)]) };
        Some(sum.map_or(term, |sum| b.map(op, &[sum, term])))
    };
    terms.into_iter().fold(None, add).expect("no row is all zeros")
}

fn float(value: f64) -> Operand {
    Scalar::from_float(Elem::F32, value).into()
}

/// Loads through an access, at these positions along some axes.
fn load_at<'a>(
    b: &mut Builder,
    access: &Access,
    at: impl Iterator<Item = (&'a Axis, Expr)>,
) -> Operand {
    let mut subst = Subst::default();
    at.for_each(|(axis, index)| subst.bind_expr(axis.var, index + &axis.start));
    let indices = access.indices.iter().map(|index| subst.expr(index, b.values)).collect();
    b.load(access.base, indices)
}

/// Builds loops over a shape, around what `body` builds of their indices.
fn each(b: &mut Builder, shape: &[Expr], mode: Mode, body: impl FnOnce(&mut Builder, &[Expr])) {
    let axes = b.axes("ijlmnopq", shape);
    let indices: Vec<_> = axes.iter().map(|axis| axis.var.into()).collect();
    b.loops(&axes, mode, |b| body(b, &indices));
}

/// The indices of an entry in [`Tiling::matrices_of`].
fn entry(point: &Expr, tile: &Expr, column: &Expr, columns: &Axis) -> Vec<Expr> {
    vec![point.clone(), tile * columns.size() + column]
}

fn buffer(b: &mut Builder, name: &str, shape: &[Expr]) -> Value {
    let buffer = b.alloc(Elem::F32, shape, false);
    b.values[buffer].name = Some(name.into());
    buffer
}

impl<'c> Tiling<'c> {
    pub fn new(of: &'c Convolution, values: &Values, size: usize) -> Self {
        let images = of.batch.iter().map(|axis| values.extent(&axis.size()));
        let tiles = of.spatial.iter().map(|axis| values.extent(&axis.size()).ceil_div(size as i64));
        Self { of, size, matrices: Matrices::new(size), counts: images.chain(tiles).collect() }
    }

    fn rank(&self) -> usize {
        self.of.spatial.len()
    }

    /// The side of a tile of the image.
    fn side(&self) -> usize {
        self.size + TAPS - 1
    }

    fn points(&self) -> Expr {
        (self.side().pow(self.rank() as u32) as i64).into()
    }

    fn tile_count(&self) -> Expr {
        self.counts.iter().product()
    }

    /// Allocates a matrix for each point, with a row for each tile. They are an odd number of cache
    /// lines apart, since a transform goes through all of them at once.
    fn matrices_of(&self, b: &mut Builder, name: &str, columns: &Axis) -> Value {
        let line = (Target::CACHE_LINE / Elem::F32.bytes()) as i64;
        let pairs = (self.tile_count() * columns.size()).ceil_div(2 * line);
        buffer(b, name, &[self.points(), (pairs * 2 + 1) * line])
    }

    /// Builds parallel loops over the tiles and `along` an axis. The body gets a tile, its number,
    /// and the index along that axis.
    fn each_tile(
        &self,
        b: &mut Builder,
        along: &Axis,
        body: impl FnOnce(&mut Builder, &[Expr], &Expr, &Expr),
    ) {
        let shape = [&self.counts[..], &[along.size()]].concat();
        each(b, &shape, Mode::Parallel, |b, at| {
            let (index, tile) = at.split_last().expect("there is that axis");
            body(b, tile, &self.number(tile), index);
        });
    }

    /// The image and the position in it of a place `within` a tile.
    fn place(&self, tile: &[Expr], within: &[Expr]) -> Vec<Expr> {
        let (image, corner) = tile.split_at(self.of.batch.len());
        let moved = corner.iter().zip(within).map(|(at, by)| at * self.size as i64 + by);
        image.iter().cloned().chain(moved).collect()
    }

    /// Gives the levels their indices at a place. Where a tile hangs over the edge, which is so far
    /// `past` the last output, it repeats the last position.
    fn levels_at(&self, place: Vec<Expr>, past: i64) -> impl Iterator<Item = (&'c Axis, Expr)> {
        let (batch, size) = (self.of.batch.len(), self.size as i64);
        let levels = self.of.batch.iter().chain(&self.of.spatial).zip(place).enumerate();
        levels.map(move |(at, (axis, index))| match at < batch || axis.size().modulo(size).is(0) {
            true => (axis, index),
            false => (axis, index.at_most(axis.size() - 1 + past)),
        })
    }

    pub fn transform_filters(&self, b: &mut Builder) -> Value {
        let Convolution { weights, taps, filters, channels, .. } = self.of;
        let shape = [self.points(), channels.size(), filters.size()];
        let transformed = buffer(b, "filters", &shape);
        each(b, &shape[1..], Mode::Parallel, |b, at| {
            let load = |b: &mut Builder, tap| {
                let indices = at.iter().cloned().chain(cube(TAPS, self.rank(), tap));
                load_at(b, weights, [channels, filters].into_iter().chain(taps).zip(indices))
            };
            transform(b, &self.matrices.filter, self.rank(), load, |b, point, value| {
                b.store(transformed, [&[(point as i64).into()], at].concat(), value)
            });
        });
        transformed
    }

    pub fn transform_image(&self, b: &mut Builder) -> Value {
        let Convolution { image, taps, channels, .. } = self.of;
        let tiles = self.matrices_of(b, "tiles", channels);
        self.each_tile(b, channels, |b, tile, number, channel| {
            let load = |b: &mut Builder, within| {
                let place = self.place(tile, &cube(self.side(), self.rank(), within));
                let others =
                    taps.iter().map(|tap| (tap, 0.into())).chain([(channels, channel.clone())]);
                load_at(b, image, self.levels_at(place, TAPS as i64 - 1).chain(others))
            };
            transform(b, &self.matrices.image, self.rank(), load, |b, point, value| {
                b.store(tiles, entry(&(point as i64).into(), number, channel, channels), value)
            });
        });
        tiles
    }

    pub fn multiply(&self, b: &mut Builder, tiles: Value, filters: Value) -> Value {
        let shape = [self.points(), self.tile_count(), self.of.filters.size()];
        let products = self.matrices_of(b, "products", &self.of.filters);
        each(b, &shape, Mode::Parallel, |b, at| {
            let [point, tile, filter] = [0, 1, 2].map(|axis| at[axis].clone());
            let sum = b.reduce(Combiner::Add, &[self.of.channels.size()], |b, channel| {
                let x = b.load(tiles, entry(&point, &tile, &channel[0], &self.of.channels));
                let w = b.load(filters, vec![point.clone(), channel[0].clone(), filter.clone()]);
                b.map(ScalarOp::Mul, &[x, w])
            });
            b.store(products, entry(&point, &tile, &filter, &self.of.filters), sum);
        });
        products
    }

    /// Gives the sums, in a buffer that holds whole tiles; and for each tile and filter, how large
    /// the terms are that cancel in them.
    pub fn transform_back(&self, b: &mut Builder, products: Value) -> [Value; 2] {
        let mut shape = self.place(&self.counts, &cube(self.size, self.rank(), 0));
        shape.push(self.of.filters.size());
        let sums = buffer(b, "sums", &shape);
        let bulks = buffer(b, "bulks", &[self.tile_count(), self.of.filters.size()]);
        let largest = |point: usize| {
            self.matrices.outputs.iter().map(|row| row[point].abs()).fold(0.0, f64::max)
        };
        self.each_tile(b, &self.of.filters, |b, tile, number, filter| {
            let bulk = Cell::new(float(0.0));
            let load = |b: &mut Builder, point| {
                let product = b.load(
                    products,
                    entry(&(point as i64).into(), number, filter, &self.of.filters),
                );
                let digits = cube(self.side(), self.rank(), point);
                let weight = digits.iter().map(|it| largest(it.constant_term() as usize)).product();
                let size = b.map(ScalarOp::Abs, &[product]);
                bulk.set(combine(b, &[1.0, weight], &[bulk.get(), size]));
                product
            };
            transform(b, &self.matrices.outputs, self.rank(), load, |b, within, value| {
                let within = cube(self.size, self.rank(), within);
                b.store(sums, self.element(tile, &within, filter), value)
            });
            b.store(bulks, vec![number.clone(), filter.clone()], bulk.get());
        });
        [sums, bulks]
    }

    /// Redoes directly each tile whose `bulks` are so far above the largest sum that their rounding
    /// would show. That includes those with a NaN or an infinity, which the transforms spread.
    pub fn repair(&self, b: &mut Builder, [sums, bulks]: [Value; 2]) {
        let Convolution { band, position, filters, channels, .. } = self.of;
        let rank = self.rank();
        let [peaks, worst] = ["peaks", "worst"].map(|name| buffer(b, name, &self.counts));
        each(b, &self.counts, Mode::Parallel, |b, tile| {
            let bulk = b.reduce(Combiner::Max, &[filters.size()], |b, at| {
                b.load(bulks, vec![self.number(tile), at[0].clone()])
            });
            // Of a tile's sums, only the first is sure to be in the image.
            let peak = b.reduce(Combiner::Max, &[filters.size()], |b, at| {
                let sum = b.load(sums, self.element(tile, &cube(self.size, rank, 0), &at[0]));
                b.map(ScalarOp::Abs, &[sum])
            });
            let is_finite = b.map(ScalarOp::Lt, &[bulk, float(f32::MAX as f64 / 2.0)]);
            let peak = b.map(ScalarOp::Select, &[is_finite, peak, float(0.0)]);
            b.store(peaks, tile.to_vec(), peak);
            b.store(worst, tile.to_vec(), bulk);
        });
        let peak = b.reduce(Combiner::Max, &self.counts, |b, tile| b.load(peaks, tile.to_vec()));
        let roundings = (channels.size().constant_term() as f64).sqrt()
            * ROUNDINGS_PER_ROOT
            * if self.size == 2 { 2.0 } else { 1.0 };
        let share = float(roundings * f64::from(f32::EPSILON) / PROMISED_ERROR);
        let shape = [vec![(self.size as i64).into(); rank], vec![filters.size()]].concat();
        each(b, &self.counts, Mode::Serial, |b, tile| {
            let bulk = b.load(worst, tile.to_vec());
            let least_peak = b.map(ScalarOp::Mul, &[bulk, share]);
            let is_accurate = b.map(ScalarOp::Le, &[least_peak, peak]);
            let redo = b.effects(|b| {
                each(b, &shape, Mode::Serial, |b, at| {
                    let (mut direct, mut subst) =
                        (band.body.stmts[*position].clone(), Subst::default());
                    let levels = self
                        .levels_at(self.place(tile, at), 0)
                        .chain([(filters, at[rank].clone())]);
                    levels.for_each(|(axis, index)| subst.bind_expr(axis.var, index + &axis.start));
                    subst.renew(&mut direct, None, b.values);
                    let sum = direct.result().into();
                    b.stmts.push(direct);
                    b.store(sums, self.element(tile, at, &at[rank]), sum);
                });
            });
            b.branch(is_accurate, Block::default(), redo);
        });
    }

    /// How many tiles come before one.
    fn number(&self, tile: &[Expr]) -> Expr {
        tile.iter().zip(&self.counts).fold(0.into(), |sum: Expr, (at, count)| sum * count + at)
    }

    /// The indices of a sum.
    fn element(&self, tile: &[Expr], within: &[Expr], filter: &Expr) -> Vec<Expr> {
        [self.place(tile, within), vec![filter.clone()]].concat()
    }
}
