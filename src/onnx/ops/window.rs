//! Convolutions and pooling.

use super::common::*;
use super::normalization::lp_norm;
use super::shape::count;

pub const CONV_ATTRIBUTES: &str = "auto_pad dilations group kernel_shape pads strides";

pub const OPS: &[Translation] = &[
    one("Conv", CONV_ATTRIBUTES, |_, n| Ok(conv(n, n.present()?))),
    one(
        "ConvTranspose",
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        conv_transpose,
    ),
    many("CausalConvWithState", "activation dilation", causal_conv).widened(),
    many(
        "MaxPool",
        "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
        max_pool,
    ),
    one(
        "AveragePool",
        "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
        average_pool,
    ),
    one("LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides", |g, n| {
        lp_norm(n, n.input(0)?, |terms| {
            let terms = g.emit(terms)?;
            let zero = literal(g.elem(terms), 0.0);
            over_windows(g, n, Combiner::Add, zero, |_, source| terms.at(source))
        })
    })
    .widened(),
    one("GlobalAveragePool", "", |g, n| global(g, n, "mean", n.input(0)?.into())),
    one("GlobalMaxPool", "", |g, n| global(g, n, "reduce_max", n.input(0)?.into())),
    one("GlobalLpPool", "p", |g, n| lp_norm(n, n.input(0)?, |terms| global(g, n, "sum", terms)))
        .widened(),
    one("MaxUnpool", "kernel_shape pads strides", max_unpool),
    one("Col2Im", "dilations pads strides", col2im),
];

/// How a window moves along one axis.
pub struct Window {
    pub taps: Expr,
    pub stride: i64,
    pub dilation: i64,
    /// The padding before the axis and after it.
    pub pads: [i64; 2],
}

impl Window {
    pub fn read(n: &Node, kernel: &[Expr]) -> Result<Vec<Self>> {
        let rank = kernel.len();
        let (strides, dilations) = (list(n, "strides", 1, rank)?, list(n, "dilations", 1, rank)?);
        let pads = list(n, "pads", 0, 2 * rank)?;
        let window = |axis: usize| Self {
            taps: kernel[axis].clone(),
            stride: strides[axis],
            dilation: dilations[axis],
            pads: [pads[axis], pads[rank + axis]],
        };
        Ok((0..rank).map(window).collect())
    }

    /// The distance from the first element that it reads to just after the last.
    fn span(&self) -> Expr {
        (&self.taps - 1) * self.dilation + 1
    }

    /// The index that a tap reads at a stop.
    pub fn source(&self, stop: &Expr, tap: &Expr) -> Expr {
        stop * self.stride + tap * self.dilation - self.pads[0]
    }

    /// How much of the padded axis so many stops cover.
    fn reach(&self, stops: &Expr) -> Expr {
        (stops - 1) * self.stride + self.span()
    }
}

/// An attribute with `length` entries, none under `least`, which is also the default.
fn list(n: &Node, name: &'static str, least: i64, length: usize) -> Result<Vec<i64>> {
    let list = n.ints(name).filter(|it| !it.is_empty()).map_or(vec![least; length], <[_]>::to_vec);
    match list.len() == length && list.iter().all(|it| (least..=i32::MAX.into()).contains(it)) {
        true => Ok(list),
        false => Err(n.bad(name, &format!("must be {length} numbers from {least} to 2^31 - 1"))),
    }
}

/// Gives an op the node's attributes that say how a window moves, except those with no effect.
fn sliding(op: Formula, n: &Node) -> Formula {
    let unless = |name, default| {
        n.list(name).filter(|list| !list.exprs().iter().all(|entry| entry.is(default)))
    };
    let auto_pad = n.text("auto_pad").filter(|mode| !matches!(*mode, "" | "NOTSET"));
    op.with("strides", unless("strides", 1))
        .with("dilations", unless("dilations", 1))
        .with("pads", unless("pads", 0))
        .with("auto_pad", auto_pad.map(|mode| Attr::Text(mode.into())))
}

fn group(n: &Node) -> Option<Attr> {
    n.int("group").filter(|&count| count != 1).map(|count| Attr::Int(count.into()))
}

pub fn conv(n: &Node, operands: Vec<impl Into<Formula>>) -> Formula {
    sliding(op("conv", operands), n).with("group", group(n))
}

fn pool(name: &'static str, n: &Node, x: Tensor) -> Formula {
    let pooled = sliding(op(name, [x]), n).with("kernel_shape", n.list("kernel_shape"));
    pooled.flag("ceil_mode", n.flag("ceil_mode", false))
}

/// ONNX's reference counts what a window reads past the padding, but ONNX Runtime and PyTorch do
/// not. Models come from PyTorch, so it decides, except for dilated windows, which it lacks.
fn average_pool(_: &mut Emitter, n: &Node) -> Result<Formula> {
    let counts_padding = n.flag("count_include_pad", false);
    let is_dilated = n.ints("dilations").is_some_and(|list| list.iter().any(|&it| it != 1));
    if counts_padding && is_dilated && n.flag("ceil_mode", false) {
        return Err(n.unsupported("with all of `ceil_mode`, `count_include_pad` and `dilations`"));
    }
    Ok(pool("average_pool", n, n.input(0)?).flag("count_include_pad", counts_padding))
}

fn global(g: &Emitter, n: &Node, name: &'static str, terms: Formula) -> Result<Formula> {
    Ok(terms.reduce(name, 2..g.rank(n.input(0)?), true))
}

fn conv_transpose(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, weights] = n.first()?;
    let (input, kernel) = (g.leading::<2>(x)?.1, g.leading::<2>(weights)?.1);
    g.require_equal("the number of axes of the kernel", &count(&kernel), &count(&input))?;
    let mut windows = Window::read(n, &kernel)?;
    let mut extra = list(n, "output_padding", 0, kernel.len())?;
    let mode = n.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let stated = n.ints("output_shape").map(|it| &it[it.len().saturating_sub(kernel.len())..]);
    for (axis, window) in windows.iter_mut().enumerate() {
        let wanted = match stated.and_then(|shape| shape.get(axis)) {
            Some(&size) => size.into(),
            None if mode.starts_with("SAME") => &input[axis] * window.stride,
            None => continue,
        };
        let excess = (window.reach(&input[axis]) + extra[axis] - wanted).as_constant();
        let excess = excess.ok_or_else(|| n.unsupported("with padding that depends on a size"))?;
        let (cropped, half) = (excess.max(0), excess.max(0) / 2);
        window.pads =
            if mode == "SAME_UPPER" { [half, cropped - half] } else { [cropped - half, half] };
        extra[axis] = extra[axis].saturating_sub(excess.min(0));
    }
    let pads = [0, 1].into_iter().flat_map(|side| windows.iter().map(move |it| it.pads[side]));
    Ok(op("conv_transpose", n.present()?)
        .with("strides", ints(windows.iter().map(|window| window.stride)))
        .with("dilations", ints(windows.iter().map(|window| window.dilation)))
        .with("pads", ints(pads))
        .with("group", group(n))
        .with("output_padding", extra.iter().any(|&extra| extra != 0).then(|| ints(extra))))
}

fn causal_conv(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let ([x, weights], dilation) = (n.first()?, n.int("dilation").unwrap_or(1));
    let ([batch, channels, length], [_, _, taps]) = (g.dims(x)?, g.dims(weights)?);
    let kept = (taps - 1) * dilation;
    let past = match n.optional(3) {
        Some(past) => past,
        None => g.emit(literal(g.elem(x), 0.0).broadcast([&batch, &channels, &kept]))?,
    };
    g.require_equal("the length of the state", &g.dims::<3>(past)?[2], &kept)?;
    let whole = g.emit(op("concat", [past, x]).along(2))?;
    let sums = op("conv", [whole, weights].into_iter().chain(n.optional(2)))
        .with("dilations", ints([dilation]))
        .with("group", Attr::Int(channels));
    let is_plain = n.choice("activation", &["none", "silu", "swish"])? == "none";
    Ok(vec![
        if is_plain { sums } else { op("silu", [sums]) },
        whole.slice(2, &length, &length + kept),
    ])
}

/// Combines a `term` of each window of the first input, from the indices of the result and of an
/// element. Padding counts as `neutral`.
fn over_windows(
    g: &mut Emitter,
    n: &Node,
    combiner: Combiner,
    neutral: Tensor,
    term: impl FnOnce(&[Expr], &[Expr]) -> Formula,
) -> Result<Formula> {
    let x = n.input(0)?;
    let pooled = g.emit(pool("max_pool", n, x))?;
    let (input, output) = (g.leading::<2>(x)?.1, g.shape(pooled));
    let kernel: Vec<Expr> =
        list(n, "kernel_shape", 1, input.len())?.into_iter().map(Into::into).collect();
    let windows = Window::read(n, &kernel)?;
    g.stage(&output, |g, at| {
        g.reduce(combiner, &kernel, |_, taps| {
            let (mut source, mut is_inside) = (at[..2].to_vec(), Formula::from(true));
            for (axis, window) in windows.iter().enumerate() {
                let padding = (window.reach(&output[2 + axis]) - &input[axis]).at_least(0);
                let before = match n.text("auto_pad") {
                    Some("SAME_UPPER") => padding.floor_div(2),
                    Some("SAME_LOWER") => padding.ceil_div(2),
                    _ => 0.into(),
                };
                let index = window.source(&at[2 + axis], &taps[axis]) - before;
                is_inside = is_inside & is_within(&index, &input[axis]);
                source.push(index);
            }
            Ok(is_inside.choose(term(at, &source), neutral))
        })
    })
}

pub fn is_within(index: &Expr, size: &Expr) -> Formula {
    Formula::from(index).not_below(0) & Formula::from(index).below(size)
}

/// The row-major position of some indices.
pub fn position<'e>(indices: impl Iterator<Item = (&'e Expr, &'e Expr)>) -> Expr {
    indices.fold(0.into(), |position: Expr, (index, size)| position * size + index)
}

fn max_pool(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let x = n.input(0)?;
    let (shape, maxima) = (g.shape(x), g.emit(pool("max_pool", n, x))?);
    if !n.wants(1) {
        return Ok(list![maxima]);
    }
    let none = Tensor(i64::MAX.into());
    let mut first = over_windows(g, n, Combiner::Min, none, |at, source| {
        let is_maximum = x.at(source).equals(maxima.at(at)) | x.at(source).differs(x.at(source));
        is_maximum.select(position(source.iter().zip(&shape)), none)
    })?;
    if n.flag("storage_order", false) {
        let by_columns = g.stage(&shape, |_, at| {
            let axes = || at.iter().zip(&shape);
            Ok(position(axes().take(2).chain(axes().skip(2).rev())).into())
        })?;
        first = by_columns.reshape([-1]).gather(0, first);
    }
    Ok(list![maxima, first])
}

fn max_unpool(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, indices] = n.first()?;
    let (leading, stops) = g.leading::<2>(x)?;
    let kernel: Vec<Expr> =
        list(n, "kernel_shape", 1, stops.len())?.into_iter().map(Into::into).collect();
    let windows = Window::read(n, &kernel)?;
    let sizes =
        windows.iter().zip(&stops).map(|(it, stops)| it.reach(stops) - it.pads[0] - it.pads[1]);
    let shape = match n.optional(2) {
        Some(stated) => g.extents(stated)?,
        None => leading.into_iter().chain(sizes).collect(),
    };
    let zeros = literal(g.elem(x), 0.0).broadcast([shape.iter().product::<Expr>()]);
    Ok(op("scatter", [zeros, indices.reshape([-1]), x.reshape([-1])]).reshape(shape))
}

fn col2im(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, image, block] = n.first()?;
    let ([batch, rows, _], image, kernel) = (g.dims(x)?, g.extents(image)?, g.extents(block)?);
    g.require_equal("the number of axes of a block", &count(&kernel), &count(&image))?;
    let windows = Window::read(n, &kernel)?;
    let stops = |(it, size): (&Window, &Expr)| {
        (size + it.pads[0] + it.pads[1] - it.span()).floor_div(it.stride) + 1
    };
    let stops: Vec<_> = windows.iter().zip(&image).map(stops).collect();
    let leading = [batch, rows.floor_div(kernel.iter().product::<Expr>())];
    let columns = g.emit(x.reshape([&leading, &kernel[..], &stops].concat()))?;
    let zero = literal(g.elem(x), 0.0);
    g.stage(&[&leading, &image[..]].concat(), |g, at| {
        g.reduce(Combiner::Add, &kernel, |_, taps| {
            let (mut source, mut is_hit) = ([&at[..2], taps].concat(), Formula::from(true));
            for (axis, window) in windows.iter().enumerate() {
                let start = &at[2 + axis] - window.source(&0.into(), &taps[axis]);
                let stop = start.floor_div(window.stride);
                let is_stop = Formula::from(start.modulo(window.stride)).equals(0);
                is_hit = is_hit & is_stop & is_within(&stop, &stops[axis]);
                source.push(stop);
            }
            Ok(is_hit.choose(columns.at(source), zero))
        })
    })
}
