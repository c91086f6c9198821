//! Ops on whole tensors: elementwise, reductions, shapes and indexing.

use super::operands::{Content, Size, Tensor, volume};
use super::scalars::Leaves;
use super::{Arithmetic, Generator, list};
use torsh_opt::ir::Elem;

impl Generator {
    /// A short chain of ops, each of which tends to read the one before.
    pub(super) fn tensor_op(&mut self) {
        for _ in 0..self.dice.pick(&[1, 1, 2, 3]) {
            let write = self.dice.weighted::<fn(&mut Self, Tensor)>(&[
                (12, Self::elementwise),
                (6, Self::reduction),
                (2, Self::scan),
                (4, Self::transpose),
                (3, Self::reshape),
                (2, Self::broadcast),
                (3, Self::subscript),
                (2, Self::slice),
                (2, Self::concat),
                (1, Self::split),
                (2, Self::gather),
                (2, Self::pad),
                (1, Self::either),
                (9, Self::matmul),
                (2, Self::einsum),
                (4, Self::window),
                (4, Self::normalize),
            ]);
            let operand = self.operand();
            write(self, operand);
        }
    }

    /// A tensor of rank 1 to 4 that there is time to go over.
    fn operand(&mut self) -> Tensor {
        let (room, reuses) = (self.room(), self.dice.percent(85));
        let fits = |it: &Tensor| (1..=4).contains(&it.shape.len()) && volume(&it.shape) <= room;
        self.find(|it| reuses && fits(it)).unwrap_or_else(|| {
            let shape = self.shape(self.dice.pick(&[1, 2, 2, 2, 3, 4]), room / 4);
            self.input(self.elem(), &shape, Content::Any)
        })
    }

    /// A tensor that broadcasts to `shape`.
    pub(super) fn stretchable(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let last = &shape[self.dice.below(shape.len() + 1)..];
        if self.dice.percent(50) {
            return self.tensor(elem, last);
        }
        let size = |size: &Size| if self.dice.percent(50) { 1.into() } else { size.clone() };
        self.input(elem, &last.iter().map(size).collect::<Vec<_>>(), Content::Any)
    }

    /// `x`, cast to a type that has arithmetic if its own has none.
    pub(super) fn numeric(&mut self, x: Tensor) -> Tensor {
        let elem = self.elems[0];
        if x.elem == Elem::Bool { self.bind(elem, &x.shape, format!("{elem}({x})")) } else { x }
    }

    /// Whether ops that round, such as `mean` and `softmax`, may be applied to `x`.
    pub(super) fn may_round(&self, x: &Tensor) -> bool {
        x.elem.is_float() && self.arithmetic != Arithmetic::Exact
    }

    pub(super) fn elementwise(&mut self, x: Tensor) {
        let elem = if self.dice.percent(80) { x.elem } else { self.elem() };
        let value = self.expression(elem, Leaves::Tensors(&x.shape), 1 + self.dice.below(3));
        self.bind(elem, &x.shape, value);
    }

    pub(super) fn reduction(&mut self, x: Tensor) {
        let x = self.numeric(x);
        let mut axes = self.dice.shuffled(0..x.shape.len());
        axes.truncate(self.dice.pick(&[1, 1, 1, 2, 4]));
        let (op, elem) = match self.dice.below(10) {
            0 | 1 => (self.dice.pick(&["reduce_max", "reduce_min"]), x.elem),
            2 | 3 if !x.is_empty() => (self.dice.pick(&["argmax", "argmin"]), Elem::I64),
            4 | 5 if self.may_round(&x) => ("mean", x.elem),
            4 if x.elem.is_integer() => ("prod", x.elem),
            _ => ("sum", x.elem),
        };
        let attribute = if op.starts_with("arg") {
            axes.truncate(1);
            format!("axis = {}", axes[0])
        } else {
            format!("axes = [{}]", list(&axes))
        };
        let keeps = self.dice.percent(40);
        let size = |(axis, size): (usize, &Size)| match axes.contains(&axis) {
            true => keeps.then(|| 1.into()),
            false => Some(size.clone()),
        };
        let shape: Vec<_> = x.shape.iter().enumerate().filter_map(size).collect();
        let total = self.bind(elem, &shape, format!("{op}({x}, {attribute}, keepdims = {keeps})"));
        if keeps && elem == x.elem && self.dice.percent(60) {
            self.bind(elem, &x.shape, format!("{x} - {total}"));
        }
    }

    fn scan(&mut self, x: Tensor) {
        let (x, [exclusive, reverse]) =
            (self.numeric(x), [30, 30].map(|odds| self.dice.percent(odds)));
        let axis = self.dice.below(x.shape.len());
        let value =
            format!("cumsum({x}, axis = {axis}, exclusive = {exclusive}, reverse = {reverse})");
        self.bind(x.elem, &x.shape, value);
    }

    pub(super) fn transpose(&mut self, x: Tensor) {
        let order = self.dice.shuffled(0..x.shape.len());
        let shape: Vec<_> = order.iter().map(|&axis| x.shape[axis].clone()).collect();
        self.bind(x.elem, &shape, format!("transpose({x}, perm = [{}])", list(order)));
    }

    fn reshape(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len()));
        let extent = shape[axis].value;
        match (2..extent).filter(|factor| extent % factor == 0).nth(self.dice.below(2)) {
            Some(factor) if self.dice.percent(60) => {
                shape.splice(axis..=axis, [(extent / factor).into(), factor.into()]);
            }
            _ if axis > 0 => shape[axis - 1] = shape.remove(axis).times(&x.shape[axis - 1]),
            _ if self.dice.percent(50) => shape.insert(0, 1.into()),
            _ => shape = self.dice.shuffled(shape),
        }
        self.bind(x.elem, &shape, format!("reshape({x}, shape = [{}])", list(&shape)));
    }

    fn broadcast(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len() + 1));
        shape.insert(axis, self.size(self.room() / volume(&x.shape)));
        let value =
            format!("broadcast(unsqueeze({x}, axes = [{axis}]), shape = [{}])", list(&shape));
        self.bind(x.elem, &shape, value);
    }

    /// Subscripts that are within `shape`, at least one of them a range, and the shape they select.
    fn subscripts(&mut self, shape: &[Size]) -> (String, Vec<Size>) {
        let (ranged, mut selected) = (self.dice.below(shape.len()), Vec::new());
        let mut subscript = |(axis, size): (usize, &Size)| {
            let index = self.index();
            if axis != ranged && index.fits(size) && self.dice.percent(50) {
                return index.text;
            }
            if self.dice.percent(50) {
                selected.push(size.clone());
                return ":".into();
            }
            let [before, after] = [(); 2].map(|()| self.dice.within(0..=2));
            selected.push((size.value - before - after).max(0).into());
            format!("{}..{size} - {after}", self.integer(before))
        };
        (list(shape.iter().enumerate().map(&mut subscript)), selected)
    }

    fn subscript(&mut self, x: Tensor) {
        let (subscripts, shape) = self.subscripts(&x.shape);
        self.bind(x.elem, &shape, format!("{x}[{subscripts}]"));
    }

    /// A store to part of a buffer, often from an overlapping part of the same one.
    pub(super) fn store_slice(&mut self) {
        let like = self.operand();
        let buffer = self.buffer(like.elem, &like.shape);
        let (elem, first) = (buffer.elem, &buffer.shape[0]);
        let assign = if elem != Elem::Bool && self.dice.percent(40) { "+=" } else { "=" };
        let rest = ", :".repeat(buffer.shape.len() - 1);
        let (subscripts, value) = match (self.dice.below(6), &buffer.shape[..]) {
            (0, _) => {
                let parts = self
                    .dice
                    .shuffled([format!("1..{first}{rest}"), format!("0..{first} - 1{rest}")]);
                (parts[0].clone(), format!("{buffer}[{}]", parts[1]))
            }
            (1, [rows, columns]) if rows.value == columns.value => {
                (":, :".into(), format!("transpose({buffer})"))
            }
            (2, shape) => (self.subscripts(shape).0, self.scalar(elem)),
            (3, shape) => (format!(":{rest}"), self.expression(elem, Leaves::Tensors(shape), 1)),
            (_, shape) => {
                let (subscripts, shape) = self.subscripts(shape);
                (subscripts, self.expression(elem, Leaves::Tensors(&shape), self.dice.below(3)))
            }
        };
        self.line(format!("{buffer}[{subscripts}] {assign} {value}"));
    }

    pub(super) fn slice(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len()));
        let (extent, step) = (shape[axis].value, self.dice.pick(&[1i64, 1, 2, 3, -1, -2]));
        let (near, far) = (self.dice.within(0..=2), self.dice.pick(&[-1, -2, extent, extent + 3]));
        let (start, end) = if step > 0 { (near, far) } else { (far, near) };
        let clamped = |at: i64, least| {
            let most = if step > 0 { extent } else { extent - 1 };
            (if at < 0 { at + extent } else { at }).max(least).min(most)
        };
        let length = (clamped(end, step.signum().min(0)) - clamped(start, 0)) * step.signum();
        shape[axis] = ((length.max(0) + step.abs() - 1) / step.abs()).into();
        let bounds = format!("starts = [{}], ends = [{}]", self.integer(start), self.integer(end));
        self.bind(
            x.elem,
            &shape,
            format!("slice({x}, {bounds}, axes = [{axis}], steps = [{step}])"),
        );
    }

    fn concat(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len()));
        shape[axis] = self.size(shape[axis].value + 3);
        let other = self.tensor(x.elem, &shape);
        shape[axis] = shape[axis].plus(&x.shape[axis]);
        let parts = list(self.dice.shuffled([&x, &other]));
        self.bind(x.elem, &shape, format!("concat({parts}, axis = {axis})"));
    }

    fn split(&mut self, x: Tensor) {
        let axis = self.dice.below(x.shape.len());
        let first = self.dice.within(0..=x.shape[axis].value);
        let sizes = [first, x.shape[axis].value - first];
        let parts = sizes.map(|size| {
            let mut shape = x.shape.clone();
            shape[axis] = size.into();
            self.declare(x.elem, &shape)
        });
        self.line(format!(
            "{} = split({x}, axis = {axis}, sizes = [{}])",
            list(parts),
            list(sizes)
        ));
    }

    /// A `gather`, or the `scatter` of as many slices.
    fn gather(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len()));
        let extent = shape[axis].value;
        shape[axis] = if extent == 0 { 0.into() } else { self.size(extent + 8) };
        let elem = self.dice.pick(&[Elem::I64, Elem::I32, Elem::U16]);
        let indices = self.input(elem, &shape[axis..=axis], Content::Between(0, extent - 1));
        if self.dice.percent(60) {
            self.bind(x.elem, &shape, format!("gather({x}, {indices}, axis = {axis})"));
            return;
        }
        let updates = self.tensor(x.elem, &shape);
        let reduction = self.dice.pick(&["", ", reduction = \"max\"", ", reduction = \"add\""]);
        let reduction = if x.elem == Elem::Bool { "" } else { reduction };
        self.bind(
            x.elem,
            &x.shape,
            format!("scatter({x}, {indices}, {updates}, axis = {axis}{reduction})"),
        );
    }

    pub(super) fn pad(&mut self, x: Tensor) {
        let (mut shape, axis) = (x.shape.clone(), self.dice.below(x.shape.len()));
        let least = if shape[axis].value > 2 { -1 } else { 0 };
        let pads = [(); 2].map(|()| self.dice.within(least..=3));
        let mode = self.dice.pick(&["constant", "constant", "reflect", "edge", "wrap"]);
        let mode = if x.is_empty() { "constant" } else { mode };
        shape[axis] = (shape[axis].value + pads[0] + pads[1]).into();
        let value =
            format!("pad({x}, pads = [{}], axes = [{axis}], mode = \"{mode}\")", list(pads));
        self.bind(x.elem, &shape, value);
    }

    /// An `if` that yields tensors.
    fn either(&mut self, x: Tensor) {
        let condition = self.condition();
        let [then, otherwise] = [0, 1].map(|depth| {
            self.block(|g| {
                if g.dice.percent(30) {
                    g.statement();
                }
                let value = g.expression(x.elem, Leaves::Tensors(&x.shape), depth);
                g.line(format!("yield {value}"));
            })
        });
        self.bind(x.elem, &x.shape, format!("if {condition} {then} else {otherwise}"));
    }
}
