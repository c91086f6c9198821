//! Free-form imperative code: loops of any bounds around any statements.

use super::Generator;
use super::indices::Index;
use super::operands::Size;
use torsh_opt::ir::Elem;

/// Blocks nest no deeper than this by choice, though one statement may add a few of its own.
const MOST_DEPTH: usize = 4;

/// A loop variable and the text of its range.
#[derive(Clone)]
pub struct Axis {
    pub counter: Index,
    pub header: String,
}

impl Generator {
    pub(super) fn statements(&mut self, most: usize) {
        (0..=self.dice.below(most)).for_each(|_| self.statement());
    }

    pub(super) fn statement(&mut self) {
        let is_top = self.scope.counters.is_empty();
        let nests = usize::from(self.scope.depth < MOST_DEPTH);
        let (top, inner) = (usize::from(is_top) * nests, usize::from(!is_top));
        // Some statements ignore the budget, and so must run only once.
        let once = usize::from(self.scope.depth == 0);
        let write = self.dice.weighted::<fn(&mut Self)>(&[
            (2 + 40 * inner, Self::store),
            (1 + 6 * inner, |g| _ = g.bind_scalar()),
            (1 + 2 * inner, Self::scratch),
            (14 * nests + 8 * top, Self::count),
            (nests + 8 * top, Self::sweep),
            (2 * nests, Self::carry),
            (nests, Self::repeat),
            (2 * nests + 4 * nests * inner, Self::branch),
            (nests, Self::leave),
            (nests + 3 * top, Self::call),
            (nests + 3 * top, Self::store_slice),
            (2 * nests + 24 * top, Self::kernel),
            (2 * nests + 30 * top, Self::tensor_op),
            (6 * once, Self::solve),
            (6 * once, Self::stream),
            (3 * once, Self::iterate),
            (5 * once, Self::diffuse),
            (3 * once, Self::layers),
            (4 * once, Self::pipeline),
            (2 * once, Self::gram),
            (3 * once, Self::recur),
            (2 * once, Self::filter),
            (3 * once, Self::border),
            (2 * once, Self::search),
            (5 * once, Self::identities),
            (3 * top, Self::hazardous_statement),
        ]);
        write(self);
    }

    /// An axis from 0 to `extent`.
    pub(super) fn whole_axis(&mut self, extent: &Size) -> Axis {
        let (text, extent) = (self.name("%i"), extent.clone());
        let header = format!("{text} in 0..{extent}");
        Axis { counter: Index { text, low: 0, high: extent.value - 1, extent }, header }
    }

    /// An axis within `extent`, which may be short of its ends, empty, or follow an outer variable.
    pub(super) fn axis(&mut self, extent: &Size) -> Axis {
        let Index { text, high, extent, .. } = self.whole_axis(extent).counter;
        let outer = self.dice.recent(&self.scope.counters).filter(|it| it.fits(&extent));
        let margin = self.dice.pick(&[1, 1, 1, 2, 4]);
        let (start, low) = match (self.dice.below(12), &outer) {
            (0 | 1, _) => (self.integer(margin), margin),
            (2, Some(outer)) => (outer.text.clone(), outer.low),
            (3, Some(outer)) => (format!("{} + 1", outer.text), outer.low + 1),
            (4, Some(outer)) => (format!("max({} - {margin}, 0)", outer.text), 0),
            _ => ("0".into(), 0),
        };
        let (end, high) = match (self.dice.below(16), &outer) {
            (0..3, _) => (format!("{extent} - {margin}"), high - margin),
            (3, _) => {
                let end = self.dice.within(-1..=extent.value);
                (self.integer(end), end - 1)
            }
            (4, Some(outer)) => (outer.text.clone(), outer.high - 1),
            (5, Some(outer)) => (format!("{} + 1", outer.text), outer.high),
            (6, Some(outer)) => (format!("min({} + {margin}, {extent})", outer.text), high),
            _ => (extent.text.clone(), high),
        };
        let header = format!("{text} in {start}..{end}");
        Axis { counter: Index { text, low, high, extent }, header }
    }

    /// Puts the current block inside a loop.
    pub(super) fn enter(&mut self, axis: &Axis) {
        self.scope.trips *= (axis.counter.high - axis.counter.low + 1).max(1);
        self.scope.counters.push(axis.counter.clone());
    }

    /// Writes loops over `axes`, each with `suffix` after its range, around what `fill` writes.
    pub(super) fn nest(&mut self, axes: &[Axis], suffix: &str, fill: &mut dyn FnMut(&mut Self)) {
        let Some((axis, inner)) = axes.split_first() else { return fill(self) };
        let body = self.block(|g| {
            g.enter(axis);
            g.nest(inner, suffix, fill);
        });
        self.line(format!("for {}{suffix} {body}", axis.header));
    }

    /// An axis for a `for`, which may have a step, go backward, or start below 0.
    fn loop_axis(&mut self, extent: &Size) -> Axis {
        let mut axis = self.axis(extent);
        if self.dice.percent(4) && axis.header.contains(" in 0..") {
            axis.header = axis.header.replace(" in 0..", " in -3..");
            axis.counter.low = -3;
            // A tensor made for it must have an element, as the loop now runs whatever the size.
            axis.counter.extent = extent.plus(&3.into());
        }
        if self.dice.percent(15) {
            axis.header += &format!(" step {}", self.integer(self.dice.pick(&[1, 2, 2, 3, 4, 8])));
        }
        if self.dice.percent(12) {
            axis.header += " reverse";
        }
        axis
    }

    fn count(&mut self) {
        let axis = self.loop_axis(&self.size(self.room()));
        self.nest(&[axis], "", &mut |g| g.statements(3));
    }

    /// Nests that update one buffer from its own neighbours, which pins the order of their loops.
    fn sweep(&mut self) {
        let shape = self.shape(self.dice.pick(&[1, 2, 2, 2, 3]), self.room());
        let padded: Vec<_> = shape.iter().map(|size| size.plus(&2.into())).collect();
        let elem = self.number();
        let buffers = [self.buffer(elem, &padded), self.buffer(elem, &padded)];
        for _ in 0..self.dice.pick(&[1, 1, 2, 3]) {
            let mut axis = |size| {
                if self.dice.percent(80) { self.whole_axis(size) } else { self.loop_axis(size) }
            };
            let mut axes: Vec<_> = shape.iter().map(&mut axis).collect();
            let point: Vec<_> = axes.iter().map(|axis| axis.counter.clone()).collect();
            if self.dice.percent(40) {
                axes = self.dice.shuffled(axes);
            }
            self.nest(&axes, "", &mut |g| {
                for _ in 0..g.dice.pick(&[1, 1, 2]) {
                    let [to, a, b] = [(); 3].map(|()| g.near(&g.dice.pick(&buffers), &point));
                    let term = if g.dice.percent(50) { b } else { g.scalar(elem) };
                    g.line(format!("{to} = {a} {} {term}", g.dice.pick(&["+", "-"])));
                }
            });
        }
    }

    fn store(&mut self) {
        let (place, elem) = self.place();
        let value = if self.dice.percent(10) { self.literal(elem) } else { self.scalar(elem) };
        self.line(match self.dice.below(12) {
            0 => format!("{place} = {}({place}, {value})", self.dice.pick(&["min", "max"])),
            1..5 if elem != Elem::Bool => format!("{place} += {value}"),
            5 if elem != Elem::Bool => format!("{place} {} {value}", self.dice.pick(&["-=", "*="])),
            _ => format!("{place} = {value}"),
        });
    }

    pub(super) fn bind_scalar(&mut self) -> String {
        let elem = self.elem();
        let value = self.scalar(elem);
        self.bind(elem, &[], value).name
    }

    fn scratch(&mut self) {
        self.alloc(self.elem(), &self.shape(self.dice.below(3), self.room()));
    }

    /// A loop that carries scalars, which may trade places.
    fn carry(&mut self) {
        let (axis, elem) = (self.loop_axis(&self.size(self.room())), self.number());
        let inits = [self.scalar(elem), self.scalar(elem)];
        let mut params = Vec::new();
        let body = self.block(|g| {
            g.enter(&axis);
            params = vec![g.declare(elem, &[]), g.declare(elem, &[])];
            if g.dice.percent(40) {
                g.statement();
            }
            let next = [0, 1].map(|at| match g.dice.below(6) {
                0 => params[1 - at].name.clone(),
                1 => g.scalar(elem),
                2 => format!("max({}, {})", params[at], g.scalar(elem)),
                _ => format!("{} + {}", params[at], g.scalar(elem)),
            });
            g.line(format!("yield {}, {}", next[0], next[1]));
        });
        let [a, b] = [(); 2].map(|()| self.declare(elem, &[]));
        let with = format!("{} = {}, {} = {}", params[0], inits[0], params[1], inits[1]);
        self.line(format!("{a}, {b} = for {} with ({with}) {body}", axis.header));
    }

    /// A `while` over a counter in memory, which may stop early.
    fn repeat(&mut self) {
        let (cell, extent) = (self.name("%n"), self.size(self.room()));
        let axis = self.whole_axis(&extent);
        self.line(format!("{cell} = alloc() : mut i64[]"));
        let also =
            if self.dice.percent(40) { format!(" && {}", self.condition()) } else { String::new() };
        let body = self.block(|g| {
            g.line(format!("{} = {cell}[]", axis.counter.text));
            g.enter(&axis);
            g.statements(2);
            g.line(format!("{cell}[] += {}", g.dice.within(1..=2)));
        });
        self.line(format!("while {cell}[] < {extent}{also} {body}"));
    }

    /// An `if`. One that splits a variable's range makes more indices fit on each side.
    fn branch(&mut self) {
        let (mut then, mut otherwise) = (self.scope.counters.clone(), self.scope.counters.clone());
        let condition = if then.is_empty() || self.dice.percent(50) {
            self.condition()
        } else {
            let level = self.dice.below(then.len());
            let Index { text, low, high, .. } = then[level].clone();
            let cut = self.dice.pick(&[low + 1, low + 2, high, (low + high) / 2]);
            (then[level].high, otherwise[level].low) = (high.min(cut - 1), low.max(cut));
            if self.dice.percent(50) {
                format!("{text} < {}", self.integer(cut))
            } else {
                std::mem::swap(&mut then, &mut otherwise);
                format!("{text} > {}", self.integer(cut - 1))
            }
        };
        let has_else = self.dice.percent(40);
        let mut side = |counters| {
            self.block(|g| {
                g.scope.counters = counters;
                g.statements(2);
            })
        };
        let mut text = format!("if {condition} {}", side(then));
        if has_else {
            text += &format!(" else {}", side(otherwise));
        }
        self.line(text);
    }
}
