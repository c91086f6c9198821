//! The one place in a program that may stop its run with an error.
//!
//! An error may vanish along with a value that nobody uses. So a hazard either has an effect that
//! the caller sees, or has a stand-in: if the outputs depend on that, the value is used.

use super::indices::{Index, extents, guarded_load};
use super::operands::{Content, Size};
use super::{Generator, list};
use torsh_opt::ir::Elem;

pub struct Hazard {
    /// Whether one is yet to be planted.
    pub is_due: bool,
    pub stand_in: Option<i64>,
}

impl Generator {
    /// Whether to plant the hazard here.
    pub(super) fn takes_hazard(&mut self, odds: usize) -> bool {
        let takes = self.hazard.is_due && self.dice.percent(odds);
        self.hazard.is_due &= !takes;
        takes
    }

    /// The literal to use in place of failing, if there is to be one.
    pub(super) fn stand_in(&self, elem: Elem) -> Option<String> {
        let value = torsh_opt::ir::Scalar::from_int(elem, self.hazard.stand_in?.into());
        Some(value.to_string())
    }

    pub(super) fn hazardous_load(&mut self, elem: Elem) -> Option<String> {
        self.takes_hazard(20).then(|| {
            let (shape, indices) = self.overrun();
            let tensor = self.tensor(elem, &shape);
            match self.stand_in(elem) {
                Some(fill) => guarded_load(&tensor, &indices, &fill),
                None => format!("{tensor}[{}]", list(indices)),
            }
        })
    }

    /// A shape, and indices of which one goes just past an end of its axis.
    fn overrun(&mut self) -> (Vec<Size>, Vec<String>) {
        let mut indices = self.some_indices();
        if indices.is_empty() {
            indices.push(self.index());
        }
        let (shape, at) = (extents(&indices), self.dice.below(indices.len()));
        let Index { text, low, high, extent } = &indices[at];
        let offset = self.dice.pick(&[-1 - low, extent.value - high]);
        indices[at].text = format!("{text} + {}", self.integer(offset));
        (shape, indices.into_iter().map(|index| index.text).collect())
    }

    /// A statement that fails on its way to changing an argument of `@main`.
    pub(super) fn hazardous_statement(&mut self) {
        if !self.function.is_main || self.scope.frozen.is_some() || !self.takes_hazard(100) {
            return self.tensor_op();
        }
        let (elem, extent) = (self.number(), self.size(self.room()));
        let (axis, shape) = (self.whole_axis(&extent), [extent.clone()]);
        let (output, longer) = (self.output(elem, &shape), [extent.plus(&2.into())]);
        // Nothing else touches the output, so no later store makes this one dead.
        self.scope.hidden.push(output.name.clone());
        let known_later =
            |g: &mut Self, value| g.input(Elem::I64, &[], Content::Between(value, value));
        match self.dice.below(5) {
            0 => {
                let step = known_later(self, self.dice.within(-1..=0));
                self.line(format!(
                    "for {} step {step} {{ {output}[{}] += 1 }}",
                    axis.header, axis.counter.text
                ));
            }
            1 => {
                let (source, end) =
                    (self.tensor(elem, &longer), known_later(self, extent.value + 2));
                self.line(format!("{output}[:] += {source}[0..{end}]"));
            }
            2 => {
                let (source, start) =
                    (self.tensor(elem, &shape), known_later(self, self.dice.pick(&[-1, 1])));
                self.line(format!("{output}[:] = {source}[{start}..{start} + {extent}]"));
            }
            3 => {
                let source = self.tensor(elem, &[5.into()]);
                let indices = self.input(
                    Elem::I32,
                    &shape,
                    self.dice.pick(&[Content::Between(0, 5), Content::Between(-1, 4)]),
                );
                self.line(format!("{output}[:] = gather({source}, {indices})"));
            }
            _ => self.nest(&[axis], "", &mut |g| {
                let ((shape, indices), value) = (g.overrun(), g.scalar(elem));
                let output = g.output(elem, &shape);
                g.line(format!("{output}[{}] = {value}", list(indices)));
            }),
        }
    }
}
