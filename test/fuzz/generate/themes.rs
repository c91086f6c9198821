//! The body of `@main`: free statements, or a kind of program that those would seldom add up to.

use super::Generator;
use super::operands::{Content, Size, Tensor, volume};
use crate::dice::Dice;
use torsh_opt::ir::Elem;

/// With the smallest of the trials' caches, a result of so many bytes is stored around them.
const STREAMED_BYTES: i64 = 1 << 16;

/// What writes the body of a seed's program.
pub fn of(seed: u64) -> fn(&mut Generator) {
    Dice::new(seed.rotate_left(32)).weighted::<fn(&mut Generator)>(&[
        (190, |g| g.statements(g.dice.pick(&[1, 2, 3, 5]))),
        (5, Generator::batched),
        (2, Generator::recurrent),
        (2, Generator::forces),
        (1, Generator::large_result),
    ])
}

impl Generator {
    /// Layers on samples whose number is the only open size. Some of them mix the samples.
    fn batched(&mut self) {
        self.sizes.iter_mut().for_each(|size| *size = size.value.max(1).into());
        let batch = Size { text: "N".into(), value: self.dice.pick(&[0, 1, 2, 3, 3, 5]) };
        let is_heavy = self.dice.percent(30);
        let sample = match is_heavy {
            true => vec![self.dice.within(90..=110).into()],
            false => self.shape(self.dice.pick(&[1, 2, 3]), self.room() / 24),
        };
        let x = self.input(self.elems[0], &[vec![batch], sample].concat(), Content::Any);
        if is_heavy {
            let pairs = format!("unsqueeze({x}, axes = [1]) - unsqueeze({x}, axes = [2])");
            self.bind(x.elem, &x.shape, format!("sum(abs({pairs}), axes = [2])"));
        }
        for _ in 0..self.dice.pick(&[1, 2, 3]) - usize::from(is_heavy) {
            let write = self.dice.weighted::<fn(&mut Self, Tensor)>(&[
                (4, Self::elementwise),
                (4, Self::matmul),
                (2, Self::window),
                (2, Self::normalize),
                (2, Self::reduction),
                (1, Self::transpose),
                (1, Self::slice),
                (1, Self::pad),
            ]);
            let fits = |it: &&Tensor| !it.shape.is_empty() && volume(&it.shape) <= self.room();
            let last = self.scope.locals.iter().rfind(fits).unwrap_or(&x).clone();
            write(self, last);
        }
    }

    /// Steps that each multiply a plane of one buffer by a matrix, into another plane or the same.
    fn recurrent(&mut self) {
        let elem = self.dice.pick(&[Elem::I32, Elem::I64]);
        let shape = [4, self.dice.pick(&[1, 9, 17]), self.dice.pick(&[5, 9, 12])].map(Size::from);
        let state = self.output(elem, &shape);
        let matrix = self.tensor(elem, &[shape[2].clone(), shape[2].clone()]);
        let axes = [2.into(), shape[1].clone(), shape[2].clone(), shape[2].clone()];
        let axes = axes.map(|size| self.whole_axis(&size));
        let [step, row, column, term] = axes.each_ref().map(|axis| &axis.counter.text);
        let [to, from] = [(); 2].map(|()| match self.dice.below(4) {
            3 => "1".into(),
            ahead => format!("{step} + {ahead}"),
        });
        let product = format!("{matrix}[{column}, {term}] * {state}[{from}, {row}, {term}]");
        let update = format!("{state}[{to}, {row}, {column}] += {product}");
        self.nest(&axes, "", &mut |g| g.line(&update));
    }

    /// Updates of a few elements for each point, with terms that share a quotient or an inner sum.
    fn forces(&mut self) {
        let (elem, shape) = (self.elems[0], self.shape(2, self.room() / 4));
        let axes = [self.whole_axis(&shape[0]), self.axis(&shape[1])];
        self.nest(&axes[..1], "", &mut |g| {
            let place = |_| {
                let target = g.buffer(elem, &[shape[0].clone(), 2.into()]);
                format!("{target}[{}, {}]", axes[0].counter.text, g.dice.below(2))
            };
            let places = [0, 1, 2].map(place);
            g.nest(&axes[1..], "", &mut |g| {
                let term = g.scalar(elem);
                let shared = match elem.is_float() {
                    true => format!("({term}) / {elem}(select({}, 1.0, -1.0))", g.condition()),
                    false => format!("reduce add ({} in 0..3) {{ yield {term} }}", g.name("%i")),
                };
                let shared = g.bind(elem, &[], shared);
                for place in &places[..g.dice.pick(&[2, 2, 3])] {
                    let (op, other) = (g.dice.pick(&["add", "add", "add", "max"]), g.scalar(elem));
                    g.line(format!("{place} = {op}({place}, {shared} - {other})"));
                }
            });
        });
    }

    /// One elementwise op, on much more than the budget allows.
    fn large_result(&mut self) {
        let (elem, columns) = (self.elems[0], self.dice.pick(&[256, 512, 520, 1024]));
        let rows = STREAMED_BYTES / elem.bytes().max(4) as i64 / columns + self.dice.within(1..=2);
        let x = self.input(elem, &[rows.into(), columns.into()], Content::Any);
        let (op, row) = (self.dice.pick(&["+", "-", "*"]), self.tensor(elem, &x.shape[1..]));
        self.bind(elem, &x.shape, format!("{x} {op} {row}"));
    }
}
