//! Work on grids: stencils that are chained or stepped in time, and layers of convolutions.

use super::indices::{at, extents};
use super::operands::{Content, Size, Tensor};
use super::{Generator, list};
use torsh_opt::ir::Elem;

/// How far a stencil reaches.
const RADIUS: i64 = 2;

impl Generator {
    /// Steps of sweeps between a few arrays, over the inside of a grid and over its faces.
    pub(super) fn diffuse(&mut self) {
        let extents = self.dice.pick::<&[i64]>(&[&[150], &[333], &[90, 6], &[45, 21], &[30, 5, 6]]);
        let shape: Vec<_> = extents.iter().map(|&extent| Size::from(extent)).collect();
        // Floats would overflow, where integers wrap.
        let elem = self.dice.pick(&[Elem::I64, Elem::I64, Elem::I32]);
        let mut arrays = vec![self.output(elem, &shape), self.output(elem, &shape)];
        let steps = self.whole_axis(&self.dice.pick(&[2, 3, 5, 7]).into());
        self.nest(std::slice::from_ref(&steps), "", &mut |g| {
            if g.dice.percent(25) {
                let scratch = g.alloc(elem, &shape);
                g.sweep_grid(&scratch, &arrays[0], &steps.counter.text);
                arrays.push(scratch);
            }
            for _ in 0..g.dice.pick(&[1, 2, 2, 3]) {
                let pair = g.dice.shuffled(arrays.clone());
                g.sweep_grid(&pair[0], &pair[usize::from(g.dice.percent(90))], &steps.counter.text);
            }
        });
    }

    fn sweep_grid(&mut self, target: &Tensor, source: &Tensor, time: &str) {
        let radius = self.dice.pick(&[0, 1, 1, 1, RADIUS]);
        let (mut headers, mut point) = (Vec::new(), Vec::new());
        for Size { value: extent, .. } in &target.shape {
            let (start, end) = (radius + i64::from(self.dice.percent(20)), extent - radius);
            if self.dice.percent(12) {
                point.push(self.dice.pick(&[radius, end - 1]).to_string());
                continue;
            }
            let var = point.push_mut(self.name("%i"));
            headers.push(format!("for {var} in {start}..{end} {{"));
        }
        let neighbour = |_| {
            let shifted = |index| format!("{index} + {}", self.dice.within(-radius..=radius));
            format!("{source}[{}]", list(point.iter().map(shifted)))
        };
        let mut terms: Vec<_> = (0..self.dice.pick(&[1, 2, 3])).map(neighbour).collect();
        terms.extend(self.dice.percent(30).then(|| format!("{}({time})", target.elem)));
        let (op, sum) = (self.dice.pick(&["=", "=", "+="]), terms.join(" * 3 + "));
        let ends = "}".repeat(headers.len());
        self.line(format!("{} {target}[{}] {op} {sum} {ends}", headers.join(" "), list(&point)));
    }

    /// A filter that slides along the first axis, in either direction, and may skip positions.
    pub(super) fn filter(&mut self) {
        let elem = self.number();
        let (shape, taps) =
            self.dice.pick::<(&[i64], i64)>(&[(&[70], 37), (&[40], 66), (&[33, 2], 17)]);
        let shape: Vec<_> = shape.iter().map(|&extent| Size::from(extent)).collect();
        let axes: Vec<_> = shape.iter().map(|size| self.whole_axis(size)).collect();
        let (tap, target) = (self.whole_axis(&taps.into()), self.buffer(elem, &shape));
        let point: Vec<_> = axes.iter().map(|axis| axis.counter.clone()).collect();
        let mut reach = point.clone();
        let [along, across] = [&point[0], &tap.counter]
            .map(|it| if self.dice.percent(30) { it.mirrored() } else { it.clone() });
        reach[0] = along.times(&self.dice.pick(&[1, 1, 1, 2, 3, 4]).into()).plus(&across);
        let (signal, weights) =
            (self.tensor(elem, &extents(&reach)), self.tensor(elem, &[taps.into()]));
        let term = format!("{} * {weights}[{}]", at(&signal, &reach), tap.counter.text);
        let update = format!("{} += {term}", at(&target, &point));
        self.nest(&[axes, vec![tap]].concat(), "", &mut |g| g.line(&update));
    }

    /// A stencil whose indices are clamped, mirrored or wrapped around at the ends of long rows.
    pub(super) fn border(&mut self) {
        let (elem, length) = (self.number(), self.dice.pick(&[19, 33, 70]));
        let shape = [self.size(3), length.into()];
        let (target, source) = (self.buffer(elem, &shape), self.tensor(elem, &shape));
        let axes =
            [&shape[0], &shape[1], &self.dice.pick(&[1, 3]).into()].map(|it| self.whole_axis(it));
        let [row, column, tap] = axes.each_ref().map(|axis| &axis.counter.text);
        let neighbour = |_| {
            let [along, across] =
                [[1, 1, 1, -1, 2], [1, 1, 0, -1, 2]].map(|it| self.dice.pick(&it));
            let shift = self.dice.within(-4..=2) + if along < 0 { length } else { 0 };
            let (index, last) =
                (format!("{column} * {along} + {tap} * {across} + {shift}"), length - 1);
            let folded = match self.dice.below(3) {
                0 => format!("min(max({index}, 0), {last})"),
                1 => format!("mod({index}, {length})"),
                _ => format!("min(mod({index}, {0}), {0} - mod({index}, {0}))", 2 * last),
            };
            format!("{source}[{row}, {folded}]")
        };
        let terms: Vec<_> = (0..self.dice.pick(&[1, 2])).map(neighbour).collect();
        let update = format!("{target}[{row}, {column}] += {}", terms.join(" + "));
        self.nest(&axes, "", &mut |g| g.line(&update));
    }

    /// The position of an extreme, among enough elements to be searched for a block at a time.
    pub(super) fn search(&mut self) {
        let (elem, op) = (self.number(), self.dice.pick(&["argmax", "argmin"]));
        let shape =
            [self.dice.pick(&[1, 2, 3]), self.dice.pick(&[37, 64, 131, 300])].map(Size::from);
        let x = self.input(elem, &shape, Content::Any);
        match self.dice.percent(50) {
            true => self.bind(Elem::I64, &shape[..1], format!("{op}({x}, axis = 1)")),
            false => {
                self.bind(Elem::I64, &[1.into(), 1.into()], format!("{op}({x}, keepdims = true)"))
            }
        };
    }

    /// Recurrences along rows, which may also note where they last saw something.
    pub(super) fn recur(&mut self) {
        let (elem, length) =
            (self.dice.pick(&[Elem::I32, Elem::I64]), self.dice.pick(&[2, 3, 9, 20]));
        let shape = [self.size(17), length.into()];
        let (target, source) = (self.buffer(elem, &shape), self.tensor(elem, &shape));
        let (notes, rows) = (self.buffer(Elem::I64, &shape[..1]), self.whole_axis(&shape[0]));
        let (row, step) = (&rows.counter.text, self.name("%i"));
        let (range, back) = match self.dice.percent(70) {
            true => (format!("2..{length}"), "-"),
            false => (format!("0..{} reverse", length - 2), "+"),
        };
        let earlier =
            |_| format!("{target}[{row}, {step} {back} {}]", self.dice.pick(&[0, 1, 1, 2]));
        let terms: Vec<_> = (0..self.dice.pick(&[1, 2, 3])).map(earlier).collect();
        let element = format!("{source}[{row}, {step}]");
        self.nest(std::slice::from_ref(&rows), "", &mut |g| {
            g.line(format!("for {step} in {range} {{"));
            g.line(format!("{target}[{row}, {step}] = {element} + {}", terms.join(" * 3 + ")));
            if g.dice.percent(40) {
                g.line(format!("if {element} < {} {{ {notes}[{row}] = {step} }}", terms[0]));
            }
            g.line("}");
        });
    }

    /// A chain of stencils on whole tensors, by slices, padding and pooling.
    pub(super) fn pipeline(&mut self) {
        let elem = self.dice.pick(&[Elem::I32, Elem::I64, Elem::I16]);
        let mut extents = self.dice.pick(&[[1, 1, 40, 9], [1, 1, 33, 35], [1, 2, 27, 18]]);
        let sizes = |extents: [i64; 4]| extents.map(Size::from);
        let mut x = self.input(elem, &sizes(extents), Content::Any).name;
        for _ in 0..self.dice.pick(&[2, 3, 4, 5]) {
            let (axis, reach) = (self.dice.pick(&[2, 2, 3]), self.dice.pick(&[1, 2]));
            let step = match self.dice.below(7) {
                _ if extents[axis] < 6 => format!("{x} * {x}"),
                0 => {
                    let (before, mut pads) = (self.dice.pick(&[0, 1, 2]), [0; 8]);
                    (pads[axis], pads[axis + 4]) = (before, reach);
                    extents[axis] += before + reach;
                    format!("pad({x} * {x}, pads = {pads:?})")
                }
                1 => format!("max_pool({x} * {x}, kernel_shape = 3, pads = 1)"),
                2 => {
                    (extents[2], extents[3]) = ((extents[2] + 1) / 2, (extents[3] + 1) / 2);
                    format!("max_pool({x} * {x}, kernel_shape = 3, pads = 1, strides = 2)")
                }
                _ => {
                    extents[axis] -= reach;
                    let [near, far] = [0, reach].map(|start| {
                        let end = start + extents[axis];
                        format!("slice({x}, starts = [{start}], ends = [{end}], axes = [{axis}])")
                    });
                    format!("{near} * {far} + {near} * 3 + {far} * {far}")
                }
            };
            x = self.name("%step");
            self.line(format!("{x} = {step}"));
        }
        self.bind(elem, &sizes(extents), format!("{x} + {x}"));
    }

    /// Convolutions with constant filters, and what networks put between them. Only the last
    /// result can be used again, so the others may be stored in any way.
    pub(super) fn layers(&mut self) {
        let elem = self.dice.pick(&[Elem::I32, Elem::I64, self.number()]);
        let spatial = self.dice.pick::<&[i64]>(&[&[7], &[3, 4], &[4, 5]]);
        let shape_with = |channels: i64| -> Vec<Size> {
            [1, channels].iter().chain(spatial).map(|&extent| extent.into()).collect()
        };
        let mut channels = self.dice.pick(&[1, 3]);
        let mut x = self.input(elem, &shape_with(channels), Content::Any).name;
        for _ in 0..self.dice.pick(&[2, 3]) {
            let (inputs, width) = (channels, self.dice.pick(&[1, 3]));
            let kind = if inputs < 4 { 0 } else { self.dice.below(6) };
            channels = if kind < 2 { self.dice.pick(&[4, 8, 9]) } else { channels };
            let mut conv = |depth: i64, group: i64| {
                let kernel = spatial.iter().map(|_| width);
                let shape: Vec<_> =
                    [channels, depth].into_iter().chain(kernel).map(Size::from).collect();
                let filters = self.new_constant(elem, &shape, Content::Any);
                format!("conv({x}, {filters}, pads = {}, group = {group})", width / 2)
            };
            let layer = match kind {
                0 | 1 => format!("relu({})", conv(inputs, 1)),
                2 => format!("{x} + {}", conv(inputs, 1)),
                3 => conv(1, inputs),
                4 => format!("max_pool({x}, kernel_shape = 3, pads = 1)"),
                // Winograd's transforms, which start at 16 channels, round even small integers.
                _ if elem.is_float() && channels * 2 >= 16 => format!("{x} + {x}"),
                _ => {
                    channels *= 2;
                    format!("concat({x}, {x} + {x}, axis = 1)")
                }
            };
            x = self.name("%layer");
            self.line(format!("{x} = {layer}"));
        }
        self.bind(elem, &shape_with(channels), format!("{x} + {x}"));
    }
}
