//! Ops that slide a window over the spatial axes of `[batch, channel, spatial…]`: convolution and
//! pooling.

use super::elementwise::{widened, zip};
use super::padding::{Margins, load_if, pad_with};
use super::shape::{view, with_shape};
use super::sizes::{agree, replace, require_equal, shape_of, smaller};
use super::subscript::for_each;
use super::typing::{expect_rank, rank_at_least};
use super::{AttrKind, Guess, Named, OpDef, Spelling};
use crate::diag::Result;
use crate::ir::ScalarOp::{Add, Div, Eq, Ge, Lt, Mul};
use crate::ir::{Builder, Combiner, Domain, Elem, Expr, Mode, Operand, Scalar};

/// The limit on a stride, dilation, pad or pooling window, under which no index overflows.
const MOST_DISTANCE: i64 = 1 << 24;

/// A transposed convolution computes whole strides of up to this length, even past its last output.
const FEW_PHASES: i64 = 16;

const STRIDES: (&str, AttrKind) = ("strides", AttrKind::Ints);
const PADS: (&str, AttrKind) = ("pads", AttrKind::Ints);
const DILATIONS: (&str, AttrKind) = ("dilations", AttrKind::Ints);
const AUTO_PAD: (&str, AttrKind) = ("auto_pad", AttrKind::Text);
const GROUP: (&str, AttrKind) = ("group", AttrKind::Int);
const KERNEL_SHAPE: (&str, AttrKind) = ("kernel_shape", AttrKind::Ints);
const CEIL_MODE: (&str, AttrKind) = ("ceil_mode", AttrKind::Bool);

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "conv",
        doc: "ONNX's `Conv`: correlates `x` of shape `[N, C, spatial…]` with `w` of shape \
              `[O, C / group, kernel…]`, and adds `bias` of shape `[O]`. `strides` and `dilations` \
              (default: 1) and `pads` (default: 0) have one entry for each spatial axis, or one for \
              all; `pads` may also list the counts before each axis and then those after. In \
              their place, `auto_pad` may be `\"SAME_UPPER\"`, `\"SAME_LOWER\"` or `\"VALID\"`.",
        operands: &["x", "w", "bias?"],
        domain: Domain::Number,
        attrs: &[STRIDES, PADS, DILATIONS, GROUP, AUTO_PAD],
        define: |b, op| widened(b, op, |b, args| conv(b, op, args)),
    },
    OpDef {
        name: "conv_transpose",
        doc: "ONNX's `ConvTranspose`: each element of `x` adds a scaled copy of the kernel to the \
              result. `w` has shape `[C, O / group, kernel…]`. `pads` crop the result, and \
              `output_padding` extends the end of each axis. Otherwise as `conv`.",
        operands: &["x", "w", "bias?"],
        domain: Domain::Number,
        attrs: &[STRIDES, PADS, DILATIONS, GROUP, ("output_padding", AttrKind::Ints)],
        define: |b, op| widened(b, op, |b, args| conv_transpose(b, op, args)),
    },
    OpDef {
        name: "max_pool",
        doc: "The maximum of each window of `kernel_shape` in `x` of shape `[N, C, spatial…]`. \
              Padding takes no part. `ceil_mode` keeps a last window that runs past the end. The \
              other attributes are those of `conv`, so `strides` is 1 by default.",
        operands: &["x"],
        domain: Domain::Any,
        attrs: &[KERNEL_SHAPE, STRIDES, PADS, DILATIONS, AUTO_PAD, CEIL_MODE],
        define: |b, op| {
            let windows = Window::for_pooling(b, op)?;
            widened(b, op, |b, args| Ok(pool(b, Combiner::Max, args[0], &windows)))
        },
    },
    OpDef {
        name: "average_pool",
        doc: "As `max_pool`, for the mean. With `count_include_pad`, `pads` count as zeros.",
        operands: &["x"],
        domain: Domain::Float,
        attrs: &[
            KERNEL_SHAPE,
            STRIDES,
            PADS,
            DILATIONS,
            AUTO_PAD,
            CEIL_MODE,
            ("count_include_pad", AttrKind::Bool),
        ],
        define: |b, op| widened(b, op, |b, args| average_pool(b, op, args[0])),
    },
];

const SLIDING: &[(&str, Guess)] = &[("strides", Guess::Steps), ("dilations", Guess::Steps)];
const POOLING: &[(&str, Guess)] = &[("kernel_shape", Guess::Extents), ("strides", Guess::Steps)];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("conv", "1ch ocr o", SLIDING).optional("co"),
    Spelling::new("conv", "1chw ocrs o", SLIDING).optional("co"),
    Spelling::new("max_pool", "11h", POOLING),
    Spelling::new("max_pool", "11hw", POOLING),
    Spelling::new("average_pool", "11h", POOLING),
    Spelling::new("average_pool", "11hw", POOLING),
];

/// How a window moves along one spatial axis.
struct Window {
    /// The extent of the axis.
    extent: Expr,
    /// How many elements the window reads.
    taps: Expr,
    stride: i64,
    dilation: i64,
    margins: Margins,
    /// Whether it also makes a last stop at which it runs past the margins.
    ceil_mode: bool,
}

impl Window {
    /// The windows over the first operand, from the attributes that all these ops have.
    fn read(b: &Builder, op: &Named, kernel: &[Expr]) -> Result<Vec<Self>> {
        let rank = kernel.len();
        let [strides, dilations] =
            [STRIDES, DILATIONS].map(|(name, _)| distances(op, name, 1, rank));
        let (strides, dilations) = (strides?, dilations?);
        let is_two_sided = op.exprs("pads").is_some_and(|pads| pads.len() == 2 * rank);
        let pads = distances(op, "pads", 0, if is_two_sided { 2 * rank } else { rank })?;
        let window = |axis: usize| Self {
            extent: b.values.extent(&b.values.shape(op.args[0])[2 + axis]),
            taps: b.values.extent(&kernel[axis]),
            stride: strides[axis],
            dilation: dilations[axis],
            margins: [pads[axis].into(), pads[pads.len() - rank + axis].into()],
            ceil_mode: false,
        };
        Ok((0..rank).map(window).collect())
    }

    /// As [`read`](Self::read), with the margins that `auto_pad` asks for.
    fn read_padded(b: &Builder, op: &Named, kernel: &[Expr]) -> Result<Vec<Self>> {
        let mut windows = Self::read(b, op, kernel)?;
        let sides =
            [("NOTSET", None), ("VALID", None), ("SAME_UPPER", Some(1)), ("SAME_LOWER", Some(0))];
        let larger_side = op.choice("auto_pad", &sides)?;
        if op.exprs("pads").is_some() && op.text("auto_pad").is_some_and(|mode| mode != "NOTSET") {
            return Err(op.bad("pads", "left out when `auto_pad` is given"));
        }
        if let Some(side) = larger_side {
            for window in &mut windows {
                let last_start = (window.extent.ceil_div(window.stride) - 1) * window.stride;
                let total = (last_start + window.span() - &window.extent).at_least(0);
                window.margins[1 - side] = total.floor_div(2);
                window.margins[side] = &total - total.floor_div(2);
            }
        }
        Ok(windows)
    }

    fn for_pooling(b: &Builder, op: &Named) -> Result<Vec<Self>> {
        let rank = rank_at_least(b.values, op, 0, 3)? - 2;
        op.required("kernel_shape")?;
        let kernel: Vec<_> =
            distances(op, "kernel_shape", 1, rank)?.into_iter().map(Expr::from).collect();
        let mut windows = Self::read_padded(b, op, &kernel)?;
        windows.iter_mut().for_each(|window| window.ceil_mode = op.flag("ceil_mode"));
        Ok(windows)
    }

    /// How far past the margins it may run.
    fn overhang(&self) -> i64 {
        if self.ceil_mode { self.stride - 1 } else { 0 }
    }

    /// The distance from the first element that it reads to just after the last.
    fn span(&self) -> Expr {
        (&self.taps - 1) * self.dilation + 1
    }

    /// How many elements it reads, at one stop, from a range of the padded axis.
    fn taps_within(&self, stop: &Expr, range: [Expr; 2]) -> Expr {
        if !self.ceil_mode
            && range == [0.into(), &self.margins[0] + &self.extent + &self.margins[1]]
        {
            return self.taps.clone();
        }
        let [first, end] = range.map(|bound| (bound - stop * self.stride).ceil_div(self.dilation));
        (end.at_most(&self.taps) - first.at_least(0)).at_least(0)
    }

    /// How many places it stops at.
    fn stops(&self, b: &Builder) -> Expr {
        let until_end = &self.margins[0] + &self.extent;
        let room = &until_end + &self.margins[1] + self.overhang() - self.span();
        let stops = (room + self.stride).floor_div(self.stride);
        // As in ONNX, `ceil_mode` also drops the windows that would start in the end margin.
        if self.ceil_mode {
            smaller(b.values, &stops, &until_end.ceil_div(self.stride))
        } else {
            stops
        }
    }
}

/// An attribute with `count` entries of at least `least`, which is also the default. One entry
/// stands for all.
fn distances(op: &Named, name: &str, least: i64, count: usize) -> Result<Vec<i64>> {
    let written = op.constants(name)?.unwrap_or_else(|| vec![least]);
    if !written.iter().all(|entry| (least..=MOST_DISTANCE).contains(entry)) {
        return Err(op.bad(name, format!("from {least} to {MOST_DISTANCE}")));
    }
    if let [only] = written[..] {
        return Ok(vec![only; count]);
    }
    op.expect_length(name, written.len(), count).map(|()| written)
}

/// `x` with all that the windows reach beyond it holding `fill`.
fn pad_for(b: &mut Builder, x: Operand, windows: &[Window], fill: Scalar) -> Operand {
    let mut margins = vec![Margins::default(); 2];
    margins.extend(windows.iter().map(|w| [w.margins[0].clone(), &w.margins[1] + w.overhang()]));
    let is_needed = margins.iter().flatten().any(|margin| !margin.is(0));
    if is_needed { pad_with(b, x, &margins, fill.into()) } else { x }
}

/// The spatial indices, in the padded input, of the `taps` of the windows at `stops`.
fn reach(windows: &[Window], stops: &[Expr], taps: &[Expr]) -> Vec<Expr> {
    let index =
        |axis: usize| &stops[axis] * windows[axis].stride + &taps[axis] * windows[axis].dilation;
    (0..windows.len()).map(index).collect()
}

/// Channels in groups: each output channel reads the input channels of its own group.
struct Groups {
    count: Expr,
    inputs: Expr,
    outputs: Expr,
}

impl Groups {
    /// Checks the channels of `x` and `w`. Axis 0 of `w` spans all groups, and axis 1 only one.
    fn read(b: &mut Builder, op: &Named, is_transposed: bool) -> Result<Self> {
        let rank = rank_at_least(b.values, op, 0, 3)?;
        expect_rank(b.values, op, 1, rank)?;
        let written = op.exprs("group").map_or(1.into(), |group| group[0].clone());
        if written.as_constant().is_some_and(|count| count < 1) {
            return Err(op.bad("group", "positive"));
        }
        let (x, w, count) =
            (shape_of(b, op.args[0]), shape_of(b, op.args[1]), b.values.extent(&written));
        let [whole, single] = [0, 1].map(|axis| b.values.extent(&w[axis]));
        let share = whole.exact_div(&count).unwrap_or_else(|| whole.floor_div(&count));
        require_equal(b, [&(&share * &count), &whole], |values| {
            let (w, count) = (values.show_shape(&w), values.show_expr(&count));
            format!("axis 0 of {w} does not divide into {count} groups")
        })?;
        let (inputs, outputs) = if is_transposed { (share, single) } else { (single, share) };
        let channels = &inputs * &count;
        require_equal(b, [&x[1], &channels], |values| {
            let [x, w] = [&x, &w].map(|shape| values.show_shape(shape));
            format!("weights {w} are for {} channels, not for {x}", values.show_expr(&channels))
        })?;
        Ok(Self { count, inputs, outputs })
    }

    /// A tensor of `[batch, output channel, rest…]`. An `element` gets the index in the batch, the
    /// group, the channel within it, and the rest. Giving the group an axis keeps indices affine.
    fn stage(
        &self,
        b: &mut Builder,
        elem: Elem,
        batch: &Expr,
        rest: &[Expr],
        element: impl FnOnce(&mut Builder, [&Expr; 3], &[Expr]) -> Operand,
    ) -> Operand {
        let shape = [&[batch.clone(), &self.count * &self.outputs], rest].concat();
        let zero = Expr::from(0);
        if self.count.is(1) {
            return b.stage(&shape, |b, at| element(b, [&at[0], &zero, &at[1]], &at[2..]));
        }
        if self.outputs.is(1) {
            return b.stage(&shape, |b, at| element(b, [&at[0], &at[1], &zero], &at[2..]));
        }
        // A view of a stage with that axis would do, but no later pass could then move the channels.
        let (split, whole) = (
            replace(&shape, 1, &[self.count.clone(), self.outputs.clone()]),
            b.alloc(elem, &shape[..], false),
        );
        for_each(b, &split, Mode::Parallel, |b, at| {
            let value = element(b, [&at[0], &at[1], &at[2]], &at[3..]);
            let channel = &at[1] * &self.outputs + &at[2];
            b.store(whole, [&[at[0].clone(), channel], &at[3..]].concat(), value);
        });
        view(b, whole, &shape)
    }
}

fn conv(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    let groups = Groups::read(b, op, false)?;
    let (w, batch) = (args[1], b.values.shape(args[0])[0].clone());
    let filter = shape_of(b, w).split_off(1);
    let windows = Window::read_padded(b, op, &filter[1..])?;
    let x = pad_for(b, args[0], &windows, Scalar::zero(b.values.elem(w)));
    let stops: Vec<_> = windows.iter().map(|window| window.stops(b)).collect();
    let sums =
        groups.stage(b, b.values.elem(w), &batch, &stops, |b, [sample, group, output], stop| {
            b.reduce(Combiner::Add, &filter, |b, tap| {
                let channel = vec![sample.clone(), group * &groups.inputs + &tap[0]];
                let pixel = b.load(x, [channel, reach(&windows, stop, &tap[1..])].concat());
                let weight = b.load(w, [&[group * &groups.outputs + output], tap].concat());
                b.map(Mul, &[pixel, weight])
            })
        });
    add_bias(b, op, args, sums)
}

/// A contraction over channels gives what each input adds through each tap, and each output then
/// collects its share. Unlike a convolution over a spread-out input, this multiplies no zeros.
fn conv_transpose(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    let groups = Groups::read(b, op, true)?;
    let (x, w) = (args[0], args[1]);
    let (input, kernel) = (shape_of(b, x), shape_of(b, w).split_off(2));
    let windows = Window::read(b, op, &kernel)?;
    let extra = distances(op, "output_padding", 0, windows.len())?;
    let per_channel = [&kernel, &input[2..]].concat();
    let shares = groups.stage(
        b,
        b.values.elem(w),
        &input[0],
        &per_channel,
        |b, [sample, group, output], rest| {
            let (tap, position) = rest.split_at(kernel.len());
            b.reduce(Combiner::Add, std::slice::from_ref(&groups.inputs), |b, within| {
                let channel = group * &groups.inputs + &within[0];
                let pixel = b.load(x, [&[sample.clone(), channel.clone()], position].concat());
                let weight = b.load(w, [&[channel, output.clone()], tap].concat());
                b.map(Mul, &[pixel, weight])
            })
        },
    );
    let mut shape = b.values.shape(shares)[..2].to_vec();
    shape.extend(windows.iter().zip(extra).map(|(w, extra)| {
        (&w.extent - 1) * w.stride + w.span() + extra - &w.margins[0] - &w.margins[1]
    }));
    let sums = collect_shares(b, shares, &windows, &shape);
    add_bias(b, op, args, sums)
}

/// Adds up the `shares` of each output. A position is taken as a stop and a phase within the stride:
/// the phase alone then tells the taps, and the stop moves in step with the input.
fn collect_shares(b: &mut Builder, shares: Operand, windows: &[Window], shape: &[Expr]) -> Operand {
    let (mut split, mut joined) = (shape[..2].to_vec(), shape[..2].to_vec());
    for (window, size) in windows.iter().zip(&shape[2..]) {
        let (size, stride) = (b.values.extent(size), Expr::from(window.stride));
        let phases =
            if window.stride > FEW_PHASES { smaller(b.values, &stride, &size) } else { stride };
        joined.push(size.ceil_div(window.stride) * &phases);
        split.extend([size.ceil_div(window.stride), phases]);
    }
    // With no dilation, the taps of one phase are a stride apart.
    let spacing = |window: &Window| if window.dilation == 1 { window.stride } else { 1 };
    let counts: Vec<_> = windows.iter().map(|it| it.taps.ceil_div(spacing(it))).collect();
    let zero = Scalar::zero(b.values.elem(shares));
    let sums = b.stage(&split, |b, at| {
        b.reduce(Combiner::Add, &counts, |b, steps| {
            let (mut taps, mut sources, mut tests) = (Vec::new(), Vec::new(), Vec::new());
            for ((window, place), step) in windows.iter().zip(at[2..].chunks(2)).zip(steps) {
                let (phase, spacing) = (&place[1] + &window.margins[0], spacing(window));
                let tap = phase.modulo(spacing) + step * spacing;
                let lag = phase.floor_div(spacing) - step * window.dilation;
                let source = &place[0] + lag.floor_div(window.stride / spacing);
                tests.push(b.compare(Eq, &lag.modulo(window.stride / spacing), &0.into()));
                tests.push(b.compare(Lt, &tap, &window.taps));
                tests.push(b.compare(Ge, &source, &0.into()));
                tests.push(b.compare(Lt, &source, &window.extent));
                taps.push(tap);
                sources.push(source);
            }
            load_if(b, tests, shares, [&at[..2], &taps, &sources].concat(), zero.into())
        })
    });
    let sums = with_shape(b, sums, &joined);
    if joined == shape { sums } else { b.stage(shape, |b, at| b.load(sums, at.to_vec())) }
}

fn add_bias(b: &mut Builder, op: &Named, args: &[Operand], sums: Operand) -> Result<Operand> {
    let Some(&bias) = args.get(2) else { return Ok(sums) };
    expect_rank(b.values, op, 2, 1)?;
    let shape = shape_of(b, sums);
    agree(b, (&shape_of(b, bias), 0), (&shape, 1))?;
    Ok(b.stage(&shape, |b, at| {
        let terms = [b.load(sums, at.to_vec()), b.load(bias, vec![at[1].clone()])];
        b.map(Add, &terms)
    }))
}

/// Combines each window.
fn pool(b: &mut Builder, combiner: Combiner, x: Operand, windows: &[Window]) -> Operand {
    let x = pad_for(b, x, windows, combiner.identity(b.values.elem(x)));
    let mut shape = b.values.shape(x)[..2].to_vec();
    shape.extend(windows.iter().map(|window| window.stops(b)));
    let kernel: Vec<_> = windows.iter().map(|window| window.taps.clone()).collect();
    b.stage(&shape, |b, at| {
        b.reduce(combiner, &kernel, |b, taps| {
            b.load(x, [&at[..2], &reach(windows, &at[2..], taps)].concat())
        })
    })
}

fn average_pool(b: &mut Builder, op: &Named, x: Operand) -> Result<Operand> {
    let windows = Window::for_pooling(b, op)?;
    let sums = pool(b, Combiner::Add, x, &windows);
    // A window's divisor is the product over the axes of how many of its taps count.
    let elem = b.values.elem(x);
    let counts = b.stage(&shape_of(b, sums)[2..], |b, stops| {
        let counted = windows.iter().zip(stops).map(|(window, stop)| {
            let [before, after] = &window.margins;
            let end = before + &window.extent;
            let range = if op.flag("count_include_pad") {
                [0.into(), end + after]
            } else {
                [before.clone(), end]
            };
            window.taps_within(stop, range)
        });
        let factors: Vec<_> = counted.map(|count| b.index(&count)).collect();
        let count =
            factors[1..].iter().fold(factors[0], |count, &factor| b.map(Mul, &[count, factor]));
        b.cast(count, elem)
    });
    zip(b, &[sums, counts], |b, pair| b.map(Div, pair))
}
