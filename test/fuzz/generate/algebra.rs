//! Near misses of linear algebra: nests shaped like solves, factorisations and sweeps of a matrix,
//! with operands and bounds at random. Passes that look for those must refuse many of these.

use super::Generator;
use super::indices::{Index, at, extents};
use super::loops::Axis;
use super::operands::{Content, Size, Tensor};
use torsh_opt::ir::Elem;

impl Generator {
    /// Triangular nests that update a matrix with products of its own elements, or another's.
    pub(super) fn solve(&mut self) {
        let own = Some(self.size(25)).filter(|size| size.value > 4 && self.dice.percent(40));
        let side = own.unwrap_or_else(|| self.dice.pick(&[9, 13, 16, 21, 25]).into());
        // Floats would overflow, where integers wrap.
        let elem = self.dice.weighted(&[(3, Elem::I32), (1, Elem::I64), (1, self.number())]);
        let square = [side.clone(), side.clone()];
        let matrices = [
            self.buffer(elem, &square),
            self.buffer(elem, &square),
            self.input(elem, &square, Content::Any),
        ];
        let mut outer = self.whole_axis(&side);
        outer.header += if self.dice.percent(15) { " reverse" } else { "" };
        self.nest(&[outer], "", &mut |g| {
            for _ in 0..g.dice.pick(&[1, 1, 2]) {
                let (middle, target) = (g.sloped_axis(&side, 65), g.dice.pick(&matrices[..2]));
                g.nest(&[middle], "", &mut |g| g.eliminate(&target, &matrices));
            }
        });
    }

    /// The innermost loop of a solve, and perhaps a pivot's step on either side of it.
    fn eliminate(&mut self, target: &Tensor, matrices: &[Tensor]) {
        let inner = self.sloped_axis(&target.shape[0], 75);
        let mut roles = [self.scope.counters.clone(), vec![inner.counter.clone()]].concat();
        roles.drain(..roles.len() - 3);
        let element = |g: &Self, matrix: &Tensor, a: &Index, b: &Index| {
            let indices = if g.dice.percent(20) { [b, a] } else { [a, b] };
            at(matrix, &indices.map(Index::clone))
        };
        let place = at(target, &roles[..2]);
        let pivot = self.dice.pick(&roles[..2]);
        let scaling =
            format!("{place} += {}", element(self, &self.dice.pick(matrices), &pivot, &pivot));
        if self.dice.percent(15) {
            self.line(&scaling);
        }
        if self.dice.percent(40) {
            roles = self.dice.shuffled(roles);
        }
        let operand =
            || if self.dice.percent(40) { target.clone() } else { self.dice.pick(matrices) };
        let left = element(self, &operand(), &roles[0], &roles[2]);
        let right = element(self, &operand(), &roles[2], &roles[1]);
        let update = format!("{} -= {left} * {right}", at(target, &roles[..2]));
        self.nest(&[inner], "", &mut |g| g.line(&update));
        if self.dice.percent(35) {
            self.line(&scaling);
        }
    }

    /// An axis that, with these odds, starts or ends at one of the two innermost variables.
    fn sloped_axis(&mut self, side: &Size, odds: usize) -> Axis {
        let mut axis = self.whole_axis(side);
        let counters = &self.scope.counters;
        let outer = self.dice.pick(&counters[counters.len().saturating_sub(2)..]);
        if self.dice.percent(odds) && outer.fits(side) {
            let edge = format!("{}{}", outer.text, self.dice.pick(&["", " + 1"]));
            let range = if self.dice.percent(60) {
                format!("0..{edge}")
            } else {
                format!("{edge}..{side}")
            };
            axis.header = format!("{} in {range}", axis.counter.text);
        }
        axis
    }

    /// A triangle of the product of two matrices, of which the target may be one.
    pub(super) fn gram(&mut self) {
        let (side, elem) = (Size::from(self.dice.pick(&[5, 9, 17])), self.number());
        let square = [side.clone(), side.clone()];
        let target = self.buffer(elem, &square);
        let operands = [(); 2].map(|()| self.tensor(elem, &square));
        let (rows, depth) = (self.whole_axis(&side), self.whole_axis(&side));
        self.nest(std::slice::from_ref(&rows), "", &mut |g| {
            let columns = g.sloped_axis(&side, 90);
            let point = [&rows, &columns].map(|axis| axis.counter.clone());
            let [left, right] = [0, 1].map(|side| {
                at(&operands[side], &g.dice.shuffled([point[side].clone(), depth.counter.clone()]))
            });
            let update = format!("{} += {left} * {right}", at(&target, &point));
            g.nest(&[columns, depth.clone()], "", &mut |g| g.line(&update));
        });
    }

    /// Products of matrices in a loop, where each may overwrite what the one before it read.
    pub(super) fn iterate(&mut self) {
        let (side, elem) = (Size::from(self.dice.pick(&[5, 9, 12, 17])), self.number());
        let matrices = [(); 3].map(|()| self.output(elem, &[side.clone(), side.clone()]));
        let rounds = self.whole_axis(&2.into());
        self.nest(&[rounds], "", &mut |g| {
            for _ in 0..2 {
                let axes = [(); 3].map(|()| g.whole_axis(&side));
                let order = g.dice.shuffled(&matrices);
                let [target, left, right] =
                    [(0, [0, 1]), (1, [0, 2]), (2, [2, 1])].map(|(role, used)| {
                        at(order[role], &g.dice.shuffled(used.map(|at| axes[at].counter.clone())))
                    });
                g.nest(&axes, "", &mut |g| g.line(format!("{target} += {left} * {right}")));
            }
        });
    }

    /// Passes over one matrix that is large for a tiny cache, each of which may feed the next.
    pub(super) fn stream(&mut self) {
        let shape = self.dice.pick(&[[48, 48], [51, 51], [67, 32], [96, 41]]).map(Size::from);
        let elem = self.number();
        let matrix = self.buffer(elem, &shape);
        let mut last: Option<Tensor> = None;
        for _ in 0..self.dice.pick(&[2, 2, 3]) {
            let axes = shape.clone().map(|size| self.whole_axis(&size));
            let point = axes.clone().map(|axis| axis.counter);
            let sides = self.dice.shuffled(point.chunks(1));
            let read = last.take().filter(|it| sides[1][0].fits(&it.shape[0]));
            let read = read.unwrap_or_else(|| self.tensor(elem, &extents(sides[1])));
            let written = last.insert(self.buffer(elem, &extents(sides[0])));
            let [written, read] = [at(written, sides[0]), at(&read, sides[1])];
            let update = match (at(&matrix, &point), self.dice.percent(25)) {
                (element, true) => format!("{element} += {written} * {read}"),
                (element, false) => format!("{written} += {element} * {read}"),
            };
            self.nest(&axes, "", &mut |g| g.line(&update));
        }
    }
}
