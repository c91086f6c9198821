//! Maps, reductions, contractions and stencils, each in every spelling from a stage to bare loops.

use super::indices::{Index, at, extents};
use super::loops::Axis;
use super::operands::{Size, Tensor};
use super::{Generator, list};
use torsh_opt::ir::Elem;

/// For each point of some axes, a term or its reduction over more axes.
struct Kernel {
    elem: Elem,
    shape: Vec<Size>,
    axes: Vec<Axis>,
    reduced: Vec<Size>,
    combiner: &'static str,
}

impl Kernel {
    fn point(&self) -> Vec<Index> {
        self.axes.iter().map(|axis| axis.counter.clone()).collect()
    }
}

impl Generator {
    pub(super) fn kernel(&mut self) {
        let (rank, reduced) =
            (self.dice.pick(&[0, 1, 1, 2, 2, 2, 2, 3]), self.dice.pick(&[0, 0, 1, 1, 1, 2]));
        let mut shape = self.shape(rank + reduced.max(usize::from(rank == 0)), self.room());
        let (reduced, elem) = (shape.split_off(rank), self.elem());
        let combiner = match elem {
            Elem::Bool => self.dice.pick(&["and", "or", "max"]),
            _ if self.dice.percent(70) => "add",
            _ if elem.is_float() => self.dice.pick(&["min", "max", "max", "min", "mul"]),
            _ => self.dice.pick(&["min", "max", "mul", "and", "or"]),
        };
        let axes = shape.iter().map(|size| self.whole_axis(size)).collect();
        let kernel = Kernel { elem, shape, axes, reduced, combiner };
        match self.dice.below(10) {
            0..5 => self.as_stage(&kernel),
            5..8 => self.as_loops(&kernel),
            _ => self.as_updates(&kernel),
        }
    }

    fn as_stage(&mut self, kernel: &Kernel) {
        if kernel.axes.is_empty() {
            let total = self.total(kernel);
            self.bind(kernel.elem, &[], total);
            return;
        }
        let elems = [kernel.elem, self.elem()];
        let elems = &elems[..self.dice.pick(&[1, 1, 1, 1, 1, 2])];
        let mut axes = kernel.axes.clone();
        if self.dice.percent(10) {
            let Index { text, high, extent, .. } = axes[0].counter.clone();
            let (header, extent) = (format!("{text} in 2..{extent} + 2"), extent.plus(&2.into()));
            axes[0] = Axis { header, counter: Index { text, low: 2, high: high + 2, extent } };
        }
        let body = self.block(|g| {
            axes.iter().for_each(|axis| g.enter(axis));
            g.freeze();
            let mut yields = vec![g.total(kernel)];
            yields.extend(elems[1..].iter().map(|&elem| g.scalar(elem)));
            g.line(format!("yield {}", list(yields)));
        });
        let results = list(elems.iter().map(|&elem| self.declare(elem, &kernel.shape)));
        self.line(format!("{results} = stage ({}) {body}", list(axes.iter().map(|it| &it.header))));
    }

    /// Loops that store each element once, and may truly claim to be parallel.
    fn as_loops(&mut self, kernel: &Kernel) {
        let target = self.buffer(kernel.elem, &kernel.shape);
        let (place, is_parallel) = (at(&target, &kernel.point()), self.dice.percent(40));
        let axes = self.dice.shuffled(kernel.axes.clone());
        self.nest(&axes, if is_parallel { " #parallel" } else { "" }, &mut |g| {
            let outer = (g.scope.frozen, g.scope.hidden.clone());
            if is_parallel {
                g.freeze();
            }
            if is_parallel || g.dice.percent(70) {
                g.scope.hidden.push(target.name.clone());
            }
            let total = g.total(kernel);
            let total = if g.dice.percent(25) { combine(kernel, &place, &total) } else { total };
            g.line(format!("{place} = {total}"));
            (g.scope.frozen, g.scope.hidden) = outer;
        });
    }

    /// Loops in any order that accumulate in the target, which is first set or scaled, or is not.
    fn as_updates(&mut self, kernel: &Kernel) {
        let target = self.buffer(kernel.elem, &kernel.shape);
        let place = at(&target, &kernel.point());
        let shared = self.dice.below(kernel.axes.len() + 1);
        let (outer, inner) = kernel.axes.split_at(shared);
        self.nest(outer, "", &mut |g| {
            let start = match g.dice.below(4) {
                0 => None,
                1 if kernel.elem != Elem::Bool => Some(format!("*= {}", g.literal(kernel.elem))),
                _ => Some(format!("= {}", g.literal(kernel.elem))),
            };
            if let Some(start) = start {
                g.nest(inner, "", &mut |g| g.line(format!("{place} {start}")));
            }
            let reduced = g.reduced_axes(kernel);
            g.nest(&g.dice.shuffled([inner, &reduced].concat()), "", &mut |g| {
                let hidden = g.scope.hidden.clone();
                g.scope.hidden.extend(g.dice.percent(85).then(|| target.name.clone()));
                let term = g.term(kernel, &reduced);
                g.line(format!("{place} = {}", combine(kernel, &place, &term)));
                g.scope.hidden = hidden;
            });
        });
    }

    fn reduced_axes(&mut self, kernel: &Kernel) -> Vec<Axis> {
        let axis =
            |size| if self.dice.percent(70) { self.whole_axis(size) } else { self.axis(size) };
        kernel.reduced.iter().map(axis).collect()
    }

    /// The kernel's value at the current point, after any statements that it needs.
    fn total(&mut self, kernel: &Kernel) -> String {
        if self.dice.percent(12) {
            self.statement();
        }
        let (reduced, elem) = (self.reduced_axes(kernel), kernel.elem);
        let total = match &reduced[..] {
            [] => return self.term(kernel, &[]),
            _ if self.dice.percent(65) => {
                let body = self.block(|g| {
                    reduced.iter().for_each(|axis| g.enter(axis));
                    g.freeze();
                    let term = g.term(kernel, &reduced);
                    g.line(format!("yield {term}"));
                });
                let axes = list(reduced.iter().map(|axis| &axis.header));
                self.bind(elem, &[], format!("reduce {} ({axes}) {body}", kernel.combiner)).name
            }
            _ => {
                let cell = at(&self.alloc(elem, &[]), &[]);
                self.nest(&reduced, "", &mut |g| {
                    let term = g.term(kernel, &reduced);
                    g.line(format!("{cell} = {}", combine(kernel, &cell, &term)));
                });
                cell
            }
        };
        if self.dice.percent(30) { combine(kernel, &total, &self.scalar(elem)) } else { total }
    }

    fn term(&mut self, kernel: &Kernel, reduced: &[Axis]) -> String {
        let elem = kernel.elem;
        if self.dice.percent(10) {
            self.bind_scalar();
        }
        let term = match self.dice.below(10) {
            0..5 if elem != Elem::Bool && !reduced.is_empty() => {
                let [a, b] = self.factors(kernel, reduced);
                match self.dice.below(8) {
                    0 => format!("{} * {a} * {b}", self.tensor(elem, &[])),
                    1 => format!("({a} - {b}) * ({a} - {b})"),
                    2 => format!("{a} * {b} + {}", self.scalar(elem)),
                    _ => format!("{a} * {b}"),
                }
            }
            _ => self.scalar(elem),
        };
        // A long product of anything else would overflow in one order and not in another.
        match kernel.combiner {
            "mul" if elem.is_float() => format!("{elem}(select({term} < 0.0, -1.0, 1.0))"),
            _ => term,
        }
    }

    /// The loads of a contraction: each axis goes to one or both, and may slide along another.
    fn factors(&mut self, kernel: &Kernel, reduced: &[Axis]) -> [String; 2] {
        let visible = |axis: &Axis| {
            self.scope.counters.iter().find(|it| it.text == axis.counter.text).cloned()
        };
        let point: Vec<_> = kernel.axes.iter().filter_map(visible).collect();
        let mut sides = [Vec::new(), Vec::new()];
        for (position, index) in point.into_iter().enumerate() {
            sides[1 - position % 2].extend(self.dice.percent(12).then(|| index.clone()));
            sides[position % 2].push(index);
        }
        for Axis { counter, .. } in reduced {
            match sides[0].last_mut() {
                Some(last) if self.dice.percent(20) => {
                    *last = last.times(&self.dice.pick(&[1, 1, 2]).into()).plus(counter)
                }
                _ => sides[0].push(counter.clone()),
            }
            sides[1].push(counter.clone());
        }
        sides.map(|indices| {
            let indices = self.dice.shuffled(indices);
            let operand: Tensor = self.tensor(kernel.elem, &extents(&indices));
            at(&operand, &indices)
        })
    }
}

fn combine(kernel: &Kernel, total: &str, term: &str) -> String {
    format!("{}({total}, {term})", kernel.combiner)
}
