//! `Resize`, one axis at a time.

use super::common::*;
use super::indexing::replaced;
use super::shape::count;
use super::window::is_within;
use Elem::{F32, F64, I64};

pub const OPS: &[Translation] = &[
    one(
        "Resize",
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
         extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
        resize,
    )
    .widened(),
    one("Upsample", "mode", resize).widened(),
];

/// How one axis changes.
struct Scaling {
    axis: usize,
    old: Expr,
    new: Expr,
    /// The scale, as a fraction of `f64`s, so that a position that should be whole is.
    ratio: [Tensor; 2],
    /// Whether the node gives that scale, and not the new size.
    is_by_scale: bool,
    /// The start and the end of the region to crop, as parts of the axis.
    region: Option<[Tensor; 2]>,
}

fn real(size: &Expr) -> Formula {
    Formula::from(size).cast(F64)
}

fn resize(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let mut x = n.input(0)?;
    let elem = g.elem(x);
    let mode = n.choice("mode", &["nearest", "linear", "cubic"])?;
    let is_rounded = mode != "nearest" && !elem.is_float();
    x = g.emit(x.cast(if is_rounded { F64 } else { elem }))?;
    let mut is_inside = None::<Formula>;
    for scaling in scalings(g, n)? {
        let sources = g.stage(std::slice::from_ref(&scaling.new), |_, at| {
            source(n, &scaling, &at[0], mode == "nearest")
        })?;
        let sources = g.emit(sources)?;
        if scaling.region.is_some() {
            let inside = sources.not_below(0.0) & sources.up_to(real(&(&scaling.old - 1)));
            let inside = super::shape::along(inside, scaling.axis, g.rank(x));
            is_inside = Some(is_inside.into_iter().fold(inside, |all, other| all & other));
        }
        let resized = match mode {
            "nearest" => x.gather(scaling.axis, nearest(n, &scaling, sources)?),
            _ => interpolate(g, n, x, &scaling, sources)?,
        };
        x = g.emit(resized)?;
    }
    let resized = if is_rounded { x.round().cast(elem) } else { x.into() };
    let outside = n.float("extrapolation_value", 0.0);
    Ok(is_inside.into_iter().fold(resized, |x, is_inside| is_inside.select(x, outside)))
}

fn transformation(n: &Node) -> Result<&'static str> {
    let modes = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ];
    if n.opset < 11 { Ok("asymmetric") } else { n.choice("coordinate_transformation_mode", &modes) }
}

/// The axes that change.
fn scalings(g: &mut Emitter, n: &Node) -> Result<Vec<Scaling>> {
    let x = n.input(0)?;
    let chosen = n.ints("axes").map_or(Ok((0..g.rank(x)).collect()), |list| g.axes(x, list))?;
    let old: Vec<_> = chosen.iter().map(|&axis| g.shape(x).swap_remove(axis)).collect();
    let given = |position| n.optional(position).filter(|&it| g.shape(it) != [0.into()]);
    let is_by_scale = given(3).is_none();
    let changes = match (given(if n.opset < 11 { 1 } else { 2 }), given(3)) {
        (Some(scales), None) => from_scales(g, n, scales, &old)?,
        (None, Some(sizes)) => from_sizes(g, n, sizes, &old)?,
        _ => return Err(Diagnostic::error("`Resize` needs either `scales` or `sizes`")),
    };
    let crops = transformation(n)? == "tf_crop_and_resize";
    let mut scalings = Vec::new();
    for (entry, (old, (new, ratio))) in old.into_iter().zip(changes).enumerate() {
        let mut bound = |at: usize| g.emit(n.input(1)?.at([at as i64]).cast(F64));
        let region = if crops { Some([bound(entry)?, bound(chosen.len() + entry)?]) } else { None };
        if crops || new != old || ratio[0] != ratio[1] {
            scalings.push(Scaling { axis: chosen[entry], old, new, ratio, is_by_scale, region });
        }
    }
    Ok(scalings)
}

/// The new size of an axis, and its [ratio](Scaling::ratio).
type Change = (Expr, [Tensor; 2]);

fn from_scales(g: &mut Emitter, n: &Node, scales: Tensor, old: &[Expr]) -> Result<Vec<Change>> {
    g.require_equal("the number of scales", &g.dims::<1>(scales)?[0], &count(old))?;
    let known = g.try_literals(scales);
    let change = |(entry, old): (usize, &Expr)| {
        let scale = match &known {
            Some(scales) => Tensor(scales[entry].cast(F64).into()),
            None => g.emit(scales.at([entry as i64]).cast(F64))?,
        };
        let new = match scale.0.as_literal().map(|scale| scale.to_float()) {
            Some(scale) if scale.is_nan() || scale <= 0.0 => {
                return Err(n.bad("scales", "must be positive"));
            }
            Some(scale) if scale.fract() == 0.0 && scale < 1e9 => old * scale as i64,
            _ => g.size((real(old).cast(F32) * scale.cast(F32)).floor())?,
        };
        Ok((new, [scale, literal(F64, 1.0)]))
    };
    old.iter().enumerate().map(change).collect()
}

fn from_sizes(g: &mut Emitter, n: &Node, sizes: Tensor, old: &[Expr]) -> Result<Vec<Change>> {
    let sizes = g.extents(sizes)?;
    g.require_equal("the number of sizes", &count(&sizes), &count(old))?;
    let policy = n.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    let (pairs, one) = (sizes.iter().zip(old), literal(F64, 1.0));
    if policy == "stretch" || sizes.is_empty() {
        let change = |(new, old): (&Expr, &Expr)| {
            let ratio =
                if new == old { [one; 2] } else { [g.emit(real(new))?, g.emit(real(old))?] };
            Ok((new.clone(), ratio))
        };
        return pairs.map(change).collect();
    }
    let extreme = if policy == "not_larger" { "reduce_min" } else { "reduce_max" };
    let scales = op("concat", pairs.map(|(new, old)| (real(new) / real(old)).reshape([1])));
    let scale = g.emit(op(extreme, [scales]))?;
    old.iter().map(|old| Ok((g.size((real(old) * scale + 0.5).floor())?, [scale, one]))).collect()
}

/// The position in the old axis that an `index` of the new one stands for.
fn source(n: &Node, scaling: &Scaling, index: &Expr, is_nearest: bool) -> Result<Formula> {
    let Scaling { old, new, ratio: [grown, per], .. } = scaling;
    // The `f32` for a scale of 1.2 is a little more, yet position 6 is to come from pixel 5.
    let is_whole = |it: &Tensor| it.0.as_literal().is_some_and(|it| it.to_float().fract() == 0.0);
    let is_snapped = is_nearest && scaling.is_by_scale && !is_whole(grown);
    let unscaled = |position: Formula| match position * *per / *grown {
        exact if is_snapped => exact.cast(F32).cast(F64),
        exact => exact,
    };
    let centred = || unscaled(real(index) + 0.5) - 0.5;
    let aligned = || real(index) * real(&(old - 1)) / real(&(new - 1).at_least(1));
    let has_room = Formula::from(new).above(1);
    Ok(match (transformation(n)?, scaling.region) {
        (_, Some([start, end])) => {
            let offset = has_room.select(aligned(), real(&(old - 1)) / 2.0);
            offset * (end - start) + start * real(&(old - 1))
        }
        ("half_pixel", _) => centred(),
        ("half_pixel_symmetric", _) => centred() + (real(old) - unscaled(real(new))) / 2.0,
        ("pytorch_half_pixel", _) => has_room.select(centred(), 0.0),
        ("align_corners", _) => aligned(),
        ("asymmetric", _) => unscaled(real(index)),
        _ => unscaled(real(index) + 0.5),
    })
}

fn nearest(n: &Node, scaling: &Scaling, sources: Tensor) -> Result<Formula> {
    let modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"];
    let rounded = match n.choice("nearest_mode", &modes)? {
        // Before that attribute existed, shrinking rounded up and growing rounded down.
        _ if n.opset < 11 => {
            scaling.ratio[0].below(scaling.ratio[1]).select(sources.ceil(), sources.floor())
        }
        "round_prefer_floor" => (sources - 0.5).ceil(),
        "round_prefer_ceil" => (sources + 0.5).floor(),
        "floor" => sources.floor(),
        _ => sources.ceil(),
    };
    Ok(rounded.cast(I64).at_least(0).at_most(&scaling.old - 1))
}

/// The weight of an element at a signed `distance`, for a cubic if there is that coefficient.
pub fn kernel(distance: Formula, cubic: Option<f64>) -> Formula {
    match cubic {
        Some(coefficient) => call("cubic_weight", list![distance, coefficient]),
        None => (-distance.abs() + 1.0).at_least(0.0),
    }
}

/// A weighted sum of the elements around each of the `sources`.
fn interpolate(
    g: &mut Emitter,
    n: &Node,
    x: Tensor,
    scaling: &Scaling,
    sources: Tensor,
) -> Result<Formula> {
    let Scaling { axis, old, new, ratio: [grown, per], .. } = scaling;
    let cubic = (n.text("mode") == Some("cubic")).then(|| n.float("cubic_coeff_a", -0.75));
    // To smooth what it shrinks, the kernel widens.
    let smooths = n.flag("antialias", false);
    let width = if smooths { g.emit((*per / *grown).at_least(1.0))? } else { literal(F64, 1.0) };
    let radius = g.size((width * if cubic.is_some() { 2.0 } else { 1.0 }).ceil())?;
    let (taps, firsts) = (&radius * 2, g.emit(sources.floor().cast(I64) - (radius - 1))?);
    let weights = g.stage(&[new.clone(), taps.clone()], |g, at| {
        let index = g.index(firsts.at([&at[0]]))? + &at[1];
        let weight = kernel((real(&index) - sources.at([&at[0]])) / width, cubic);
        let excludes = n.flag("exclude_outside", false);
        Ok(if excludes { is_within(&index, old).select(weight, 0.0) } else { weight })
    })?;
    let weights = g.emit(weights)?;
    let weights = g.emit((weights / weights.reduce("sum", [1], true)).cast(g.elem(x)))?;
    let mut shape = g.shape(x);
    shape[*axis] = new.clone();
    g.stage(&shape, |g, at| {
        g.reduce(Combiner::Add, &[taps], |_, tap| {
            let index = (firsts.at([&at[*axis]]) + &tap[0]).at_least(0).at_most(old - 1);
            Ok(x.at(replaced(at, *axis, index)) * weights.at([&at[*axis], &tap[0]]))
        })
    })
}
