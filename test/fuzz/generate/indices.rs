//! Index expressions with known ranges, and the accesses made of them.

use super::operands::{Content, Size, Tensor, volume};
use super::{Generator, list};
use torsh_opt::ir::Elem;

/// An `i64` expression whose values are all in `low..=high`.
#[derive(Clone, Debug)]
pub struct Index {
    pub text: String,
    pub low: i64,
    pub high: i64,
    /// The extent of an axis made for it, which is above `high`.
    pub extent: Size,
}

impl Index {
    pub fn fits(&self, extent: &Size) -> bool {
        self.low >= 0 && self.high < extent.value
    }

    /// `self + other`, as in a sliding window.
    pub fn plus(&self, other: &Index) -> Index {
        Index {
            text: format!("({} + {})", self.text, other.text),
            low: self.low + other.low,
            high: self.high + other.high,
            extent: self.extent.plus(&other.extent),
        }
    }

    pub fn times(&self, factor: &Size) -> Index {
        Index {
            text: format!("({} * {factor})", self.text),
            low: self.low * factor.value,
            high: self.high * factor.value,
            extent: self.extent.times(factor),
        }
    }

    /// The same values, from the other end of the axis.
    pub fn mirrored(&self) -> Index {
        let last = self.extent.value - 1;
        let text = format!("({} - 1 - {})", self.extent, self.text);
        Index { text, low: last - self.high, high: last - self.low, extent: self.extent.clone() }
    }
}

/// The shape of a tensor made for these indices.
pub fn extents(indices: &[Index]) -> Vec<Size> {
    indices.iter().map(|index| index.extent.clone()).collect()
}

/// The element of `tensor` at indices that fit it.
pub fn at(tensor: &Tensor, indices: &[Index]) -> String {
    match indices.is_empty() && !tensor.is_buffer {
        true => tensor.name.clone(),
        false => format!("{tensor}[{}]", list(indices.iter().map(|index| &index.text))),
    }
}

impl Generator {
    /// An expression over the loop variables, or a constant if there are none.
    pub(super) fn index(&mut self) -> Index {
        let Some(counter) = self.dice.recent(&self.scope.counters) else {
            let value = self.dice.within(0..=2);
            return Index { text: self.integer(value), low: value, high: value, extent: 3.into() };
        };
        self.vary(counter)
    }

    /// Usually `index` itself, and else something that depends on it.
    pub(super) fn vary(&mut self, index: Index) -> Index {
        let other = self.dice.recent(&self.scope.counters).unwrap_or_else(|| index.clone());
        let small = self.dice.within(2..=4);
        let varied = match self.dice.below(36) {
            0 | 1 => index.plus(&other),
            2 => index.plus(&other.mirrored()),
            3 => index.times(&other.extent).plus(&other),
            4 => index.times(&small.into()),
            5 | 6 => index.mirrored(),
            7 => Index {
                text: format!("floordiv({}, {small})", index.text),
                low: index.low.div_euclid(small),
                high: index.high.div_euclid(small),
                extent: index.extent.clone(),
            },
            8 => {
                let text = format!("mod({}, {small})", index.text);
                Index { text, low: 0, high: small - 1, extent: small.into() }
            }
            9 | 10 if index.low >= 0 => self.indirect(&index),
            11 | 12 => Index { extent: index.extent.plus(&small.into()), ..index.clone() },
            _ => return index,
        };
        if varied.extent.value <= self.budget { varied } else { index }
    }

    /// An index that is loaded from a table at `position`, with repeats.
    fn indirect(&mut self, position: &Index) -> Index {
        let high = (position.extent.value - 1).clamp(0, 100);
        let elem = self.dice.pick(&[Elem::I64, Elem::I64, Elem::I32, Elem::U8]);
        let position = std::slice::from_ref(position);
        let table = self.input(elem, &extents(position), Content::Between(0, high));
        Index {
            text: format!("i64({})", at(&table, position)),
            low: 0,
            high,
            ..position[0].clone()
        }
    }

    /// Indices from some of the loop variables, for a tensor that is yet to be chosen.
    pub(super) fn some_indices(&mut self) -> Vec<Index> {
        let mut counters = self.scope.counters.clone();
        counters.retain(|_| self.dice.percent(75));
        if self.dice.percent(25) {
            counters = self.dice.shuffled(counters);
        }
        let mut indices: Vec<_> = counters.into_iter().map(|it| self.vary(it)).collect();
        while indices.len() > 4 || volume(&extents(&indices)) > 2 * self.budget {
            indices.remove(0);
        }
        indices
    }

    /// Moves an index by a little, or else forces it, into an axis that is not empty.
    fn fit(&mut self, index: &Index, extent: &Size) -> String {
        let text = &index.text;
        let (least, most) = match self.scope.is_dead() {
            true => (-2, 2),
            false => (-index.low, extent.value - 1 - index.high),
        };
        if least > most {
            return match self.dice.below(3) {
                0 => format!("mod({text}, {extent})"),
                1 => format!("min(max({text}, 0), {extent} - 1)"),
                _ => self.integer(self.dice.within(0..=extent.value - 1)),
            };
        }
        match self.dice.pick(&[0, 0, 0, 0, 0, 1, 1, -1, -1, 2, -2, 4, -8]).clamp(least, most) {
            0 => text.clone(),
            offset => format!("{text} + {}", self.integer(offset)),
        }
    }

    /// The element of `tensor` at or near `indices`.
    pub(super) fn near(&mut self, tensor: &Tensor, indices: &[Index]) -> String {
        let fitted = indices.iter().zip(&tensor.shape);
        let fitted =
            fitted.map(|(index, size)| Index { text: self.fit(index, size), ..index.clone() });
        at(tensor, &fitted.collect::<Vec<_>>())
    }

    /// Some element of a tensor that has any. The last axes tend to follow the inner loops.
    pub(super) fn element(&mut self, tensor: &Tensor) -> String {
        let mut counters = self.scope.counters.clone();
        let mut index = |_| match counters.pop() {
            Some(counter) if self.dice.percent(70) => self.vary(counter),
            _ => self.index(),
        };
        let mut indices: Vec<_> = tensor.shape.iter().map(&mut index).collect();
        indices.reverse();
        self.near(tensor, &indices)
    }

    pub(super) fn load(&mut self, elem: Elem) -> String {
        if let Some(load) = self.hazardous_load(elem) {
            return load;
        }
        let (reuses, is_dead) = (self.dice.percent(55), self.scope.is_dead());
        let Some(tensor) = self.find(|it| reuses && it.elem == elem && (is_dead || !it.is_empty()))
        else {
            let indices = self.some_indices();
            let tensor = self.tensor(elem, &extents(&indices));
            return self.near(&tensor, &indices);
        };
        match tensor.shape.is_empty() || self.dice.percent(90) {
            true => self.element(&tensor),
            false => self.padded_load(&tensor),
        }
    }

    /// A load that only its guard keeps in bounds.
    fn padded_load(&mut self, tensor: &Tensor) -> String {
        let mut shifted = |_| format!("{} + {}", self.index().text, self.dice.within(-2..=2));
        let indices: Vec<_> = tensor.shape.iter().map(&mut shifted).collect();
        guarded_load(tensor, &indices, &self.literal(tensor.elem))
    }

    /// An element to store to, and its type.
    pub(super) fn place(&mut self) -> (String, Elem) {
        let reuses = self.dice.percent(55);
        if let Some(buffer) = self.find_buffer(|it| reuses && !it.is_empty()) {
            return (self.element(&buffer), buffer.elem);
        }
        let indices = self.some_indices();
        let buffer = self.buffer(self.elem(), &extents(&indices));
        (self.near(&buffer, &indices), buffer.elem)
    }
}

/// The element at `indices` if there is one, and else the literal `fill`.
pub fn guarded_load(tensor: &Tensor, indices: &[String], fill: &str) -> String {
    let inside = |(index, size)| format!("{index} >= 0 && {index} < {size}");
    let guard: Vec<_> = indices.iter().zip(&tensor.shape).map(inside).collect();
    let load = format!("{tensor}[{}]", list(indices));
    format!("(if {} {{ yield {load} }} else {{ yield {fill} }})", guard.join(" && "))
}
