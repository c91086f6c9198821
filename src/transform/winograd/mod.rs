//! Winograd's convolution, as ordinary bands: tiles of the image and the filters are transformed,
//! multiplied as matrices point by point, and transformed back.

mod matrices;
mod tiling;

pub use matrices::{TAPS, TILE_SIZES};

use super::Band;
use crate::analysis::Effects;
use crate::ir::*;
use tiling::Tiling;

/// A band that sums an image times filters, over channels and over taps along one or two axes.
pub struct Convolution {
    band: Band,
    /// Where the reduction is in the band's body.
    position: usize,
    image: Access,
    weights: Access,
    /// The levels that pick an image.
    pub batch: Vec<Axis>,
    /// The levels that the filters slide along.
    pub spatial: Vec<Axis>,
    /// The axis of the reduction that goes with each of those.
    taps: Vec<Axis>,
    /// The level that picks a filter.
    pub filters: Axis,
    /// The reduction's other axis.
    pub channels: Axis,
}

fn mentions(access: &Access, axis: &Axis) -> bool {
    access.indices.iter().any(|index| index.uses(axis.var))
}

fn position_along(axis: &Axis) -> Expr {
    Expr::from(axis.var) - &axis.start
}

/// Whether an access depends on two axes only through their sum.
fn adds(access: &Access, first: &Axis, second: &Axis) -> bool {
    let slopes = |axis: &Axis| -> Option<Vec<_>> {
        access.indices.iter().map(|index| index.coefficient(axis.var)?.as_constant()).collect()
    };
    mentions(access, first) && slopes(first).is_some() && slopes(first) == slopes(second)
}

impl Convolution {
    /// Reads a statement as one in `f32`, whose filters are a whole tensor that `is_constant`.
    pub fn of(stmt: &Stmt, values: &Values, is_constant: impl Fn(Value) -> bool) -> Option<Self> {
        let band = Band::of(stmt)?;
        let stmts = &band.body.stmts;
        let position = stmts.iter().position(|it| matches!(it.op, Op::Reduce(..)))?;
        let Op::Reduce(Combiner::Add, nest) = &stmts[position].op else { return None };
        let [first, second, product] = &nest.body.stmts[..] else { return None };
        let (Op::Load(image), Op::Load(weights), Op::Map(ScalarOp::Mul, factors)) =
            (&first.op, &second.op, &product.op)
        else {
            return None;
        };
        let (image, weights) =
            if is_constant(image.base) { (weights, image) } else { (image, weights) };
        let Effects { writes, may_fail, may_return, .. } = Effects::of(stmt, values);
        let inputs = stmts[position].free_values();
        let axes = || band.levels.iter().map(|level| &level.axis);
        let is_plain = [first, second].iter().all(|load| factors.contains(&load.result().into()))
            && nest.body.exit.operands[..] == [product.result().into()]
            && values[product.result()].ty == Type::scalar(Elem::F32)
            && is_constant(weights.base)
            && !(may_fail || may_return || writes.contains(&image.base))
            && !stmts.iter().flat_map(|it| &it.results).any(|result| inputs.contains(result))
            && band.levels.iter().all(|level| level.mode == Mode::Parallel)
            && Axis::are_rectangular(axes().chain(&nest.axes));
        is_plain.then_some(())?;

        let (filters, others): (Vec<_>, Vec<_>) =
            axes().cloned().partition(|it| mentions(weights, it));
        let mut channels = nest.axes.clone();
        let (mut batch, mut spatial, mut taps) = (Vec::new(), Vec::new(), Vec::new());
        for axis in others {
            match channels
                .iter()
                .position(|tap| tap.size().is(TAPS as i64) && adds(image, &axis, tap))
            {
                Some(tap) => {
                    taps.push(channels.remove(tap));
                    spatial.push(axis);
                }
                None => batch.push(axis),
            }
        }
        let ([filters], [channels]) = (filters.try_into().ok()?, channels.try_into().ok()?);
        let whole = [&nest.axes[..], std::slice::from_ref(&filters)].concat();
        let is_whole = |(index, size): (&Expr, &Expr)| {
            size.is(1) && index.is(0)
                || whole.iter().any(|axis| *index == position_along(axis) && axis.size() == *size)
        };
        let is_dense = (1..=2).contains(&spatial.len())
            && !mentions(image, &filters)
            && whole.iter().all(|axis| mentions(weights, axis))
            && weights.indices.iter().zip(values.shape(weights.base)).all(is_whole);
        let (image, weights) = (image.clone(), weights.clone());
        is_dense.then_some(Self {
            band,
            position,
            image,
            weights,
            batch,
            spatial,
            taps,
            filters,
            channels,
        })
    }

    /// Appends what computes the same, in tiles of one of the [`TILE_SIZES`] along each axis.
    pub fn emit(mut self, b: &mut Builder, size: usize) {
        let tiling = Tiling::new(&self, b.values, size);
        let filters = tiling.transform_filters(b);
        let image = tiling.transform_image(b);
        let products = tiling.multiply(b, image, filters);
        let [sums, bulks] = tiling.transform_back(b, products);
        tiling.repair(b, [sums, bulks]);

        let point = self.batch.iter().chain(&self.spatial).chain([&self.filters]);
        let indices = point.map(position_along).collect();
        self.band.body.stmts[self.position].op =
            Op::Load(Access { base: sums, indices, in_bounds: true, mask: None, streams: false });
        self.band.emit(b);
    }
}
