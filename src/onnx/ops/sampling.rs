//! Ops that read an image at positions that are computed, and lie between its pixels.

use super::common::*;
use super::resize::kernel;
use super::shape::{along, count};
use super::window::{Window, is_within, position};

pub const OPS: &[Translation] = &[
    one("GridSample", "align_corners mode padding_mode", grid_sample).widened(),
    one("AffineGrid", "align_corners", affine_grid).widened(),
    one("DeformConv", "dilations group kernel_shape offset_group pads strides", deform_conv)
        .widened(),
    one(
        "RoiAlign",
        "coordinate_transformation_mode mode output_height output_width sampling_ratio \
         spatial_scale",
        roi_align,
    )
    .widened(),
];

/// How to read between pixels, and beyond them.
struct Sampler {
    /// How many pixels count along each axis: 1, 2 or 4.
    taps: i64,
    padding: &'static str,
    /// Whether an image ends at the centres of its outer pixels, and not at their edges.
    aligns_corners: bool,
}

impl Sampler {
    /// The value at a `point` of the plane of `x` that has these two first indices.
    fn sample(
        &self,
        g: &mut Emitter,
        x: Tensor,
        plane: &[Expr],
        point: &[Tensor],
    ) -> Result<Formula> {
        let (sizes, elem) = (g.leading::<2>(x)?.1, g.elem(x));
        let first = |&at: &Tensor| {
            if self.taps == 1 { at.round() } else { at.floor() - (self.taps / 2 - 1) as f64 }
        };
        let firsts = g.emit_each(point.iter().map(first).collect())?;
        g.reduce(Combiner::Add, &vec![self.taps.into(); point.len()], |g, taps| {
            let (mut source, mut is_inside) = (plane.to_vec(), Formula::from(true));
            let mut weight = Formula::from(literal(elem, 1.0));
            for (axis, size) in sizes.iter().enumerate() {
                let pixel = g.emit(firsts[axis] + Formula::from(&taps[axis]).cast(elem))?;
                let index = self.padded(g.index(pixel)?, size);
                if self.taps > 1 {
                    weight =
                        weight * kernel(pixel - point[axis], (self.taps == 4).then_some(-0.75));
                }
                is_inside = is_inside & is_within(&index, size);
                source.push(index);
            }
            Ok(is_inside.choose(x.at(source) * weight, literal(elem, 0.0)))
        })
    }

    fn padded(&self, index: Expr, size: &Expr) -> Expr {
        match self.padding {
            "border" => index.at_least(0).at_most(size - 1),
            "reflection" => {
                let edge = i64::from(!self.aligns_corners);
                let period = (size - 1 + edge) * 2;
                let phase = index.modulo(&period);
                phase.at_most(period - edge - &phase)
            }
            _ => index,
        }
    }
}

fn grid_sample(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, grid] = n.first()?;
    let (([batch, channels], sizes), ([grids], mut points)) = (g.leading(x)?, g.leading(grid)?);
    g.require_equal(
        "the number of coordinates",
        &points.pop().unwrap_or_default(),
        &count(&sizes),
    )?;
    g.require_equal("the number of grids", &grids, &batch)?;
    let sampler = Sampler {
        taps: match n.choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])? {
            "nearest" => 1,
            "linear" | "bilinear" => 2,
            _ => 4,
        },
        padding: n.choice("padding_mode", &["zeros", "border", "reflection"])?,
        aligns_corners: n.flag("align_corners", false),
    };
    let elem = g.elem(x);
    g.stage(&[vec![batch, channels], points].concat(), |g, at| {
        // A grid lists the last axis first, and spans each from -1 to 1.
        let coordinate = |(size, entry): (&Expr, usize)| {
            let given = grid.at([&at[..1], &at[2..], &[(entry as i64).into()]].concat());
            let (given, size) = (given.cast(elem) + 1.0, Formula::from(size).cast(elem));
            if sampler.aligns_corners {
                given / 2.0 * (size - 1.0)
            } else {
                (given * size - 1.0) / 2.0
            }
        };
        let point =
            g.emit_each(sizes.iter().zip((0..sizes.len()).rev()).map(coordinate).collect())?;
        sampler.sample(g, x, &at[..2], &point)
    })
}

fn affine_grid(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [theta, sizes] = n.first()?;
    let ([batch, rows, columns], sizes) = (g.dims(theta)?, g.extents(sizes)?);
    let sizes = sizes.get(2..).unwrap_or_default();
    g.require_equal("the number of rows of each matrix", &rows, &count(sizes))?;
    g.require_equal("the number of columns of each matrix", &columns, &(&rows + 1))?;
    let (elem, edge) = (g.elem(theta), i64::from(!n.flag("align_corners", false)));
    g.stage(&[&[batch], sizes, std::slice::from_ref(&rows)].concat(), |_, at| {
        let entry = |column: Expr| theta.at([&at[0], &at[at.len() - 1], &column]).cast(Elem::F64);
        let real = |size: Expr| Formula::from(size).cast(Elem::F64);
        let terms = sizes.iter().zip(&at[1..]).rev().zip(0..).map(|((size, index), column)| {
            let coordinate = real(index * 2 + edge) / real((size - 1 + edge).at_least(1)) - 1.0;
            entry(Expr::from(column)) * coordinate
        });
        Ok(terms.fold(entry(rows.clone()), |sum, term| sum + term).cast(elem))
    })
}

/// Samples what each tap reads, and then contracts that with the weights.
fn deform_conv(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, weights, offsets] = n.first()?;
    let (([batch, channels], sizes), ([outputs, _], taps)) = (g.leading(x)?, g.leading(weights)?);
    let ([_, offset_count], stops) = g.leading(offsets)?;
    let (rank, tap_count) = (count(&sizes), taps.iter().product::<Expr>());
    let [groups, offset_groups] =
        ["group", "offset_group"].map(|name| Expr::from(n.int(name).unwrap_or(1)));
    for axes in [&taps, &stops] {
        g.require_equal("the number of spatial axes", &count(axes), &rank)?;
    }
    g.require_equal(
        "the number of offsets",
        &offset_count,
        &(&offset_groups * &tap_count * &rank),
    )?;
    let (windows, elem) = (Window::read(n, &taps)?, g.elem(x));
    let sampler = Sampler { taps: 2, padding: "zeros", aligns_corners: false };
    let columns =
        g.stage(&[&[batch.clone(), channels.clone()], &taps[..], &stops].concat(), |g, at| {
            let (tap, stop) = at[2..].split_at(taps.len());
            let group = at[1].floor_div(channels.floor_div(&offset_groups));
            let slot = group * &tap_count + position(tap.iter().zip(&taps));
            let read = |table: Tensor, row: Expr| table.at([&[at[0].clone(), row], stop].concat());
            let coordinate = |(axis, window): (usize, &Window)| {
                let regular = Formula::from(window.source(&stop[axis], &tap[axis])).cast(elem);
                regular + read(offsets, &slot * &rank + axis as i64)
            };
            let point = g.emit_each(windows.iter().enumerate().map(coordinate).collect())?;
            let pixel = sampler.sample(g, x, &at[..2], &point)?;
            Ok(n.optional(4)
                .into_iter()
                .fold(pixel, |pixel, mask| pixel * read(mask, slot.clone())))
        })?;
    let depth = channels.floor_div(&groups) * tap_count;
    let columns = columns.reshape([&batch, &groups, &depth, &stops.iter().product()]);
    let sums = weights.reshape([&groups, &outputs.floor_div(&groups), &depth]).matmul(columns);
    let sums = sums.reshape([vec![batch, outputs], stops].concat());
    Ok(n.optional(3).into_iter().fold(sums, |sums, bias| sums + along(bias, 0, 1 + sizes.len())))
}

fn roi_align(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, regions, images] = n.first()?;
    let modes = ["half_pixel", "output_half_pixel"];
    let is_shifted =
        n.opset >= 16 && n.choice("coordinate_transformation_mode", &modes)? == modes[0];
    let regions = regions.cast(g.elem(x)) * n.float("spatial_scale", 1.0);
    let [rows, columns] = ["output_height", "output_width"].map(|name| n.int(name).unwrap_or(1));
    let (samples, takes_max) =
        (n.int("sampling_ratio").unwrap_or(0), n.choice("mode", &["avg", "max"])? == "max");
    Ok(call("roi_align", list![x, regions, images, rows, columns, samples, is_shifted, takes_max]))
}
