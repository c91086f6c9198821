//! Loads and stores several strided vectors at once, where each lane's elements are neighbours.

use super::register::vector_type;
use super::{Builder, Raw, Reg, Spread};
use crate::ir::Elem;

impl<'c> Builder<'c> {
    /// Loads `side` vectors, each one element past the one before.
    pub fn load_square(
        &self,
        address: Raw<'c>,
        spread: Spread<'c>,
        elem: Elem,
        lanes: u16,
        side: usize,
    ) -> Vec<Reg<'c>> {
        if spread.constant_stride() == Some(side as i64) {
            let count = side * usize::from(lanes);
            let all = self.load_raw(
                address,
                vector_type(self.register_type(elem, None), count),
                elem.bytes(),
            );
            let pick = |first| self.shuffle(all, all, (first..count).step_by(side));
            return (0..side).map(|first| Reg::new(pick(first), elem, Some(lanes))).collect();
        }
        let row = |first: usize| {
            let run = |lane| {
                self.load(self.lane_address(address, spread, elem, lane), elem, Some(side as u16))
                    .raw
            };
            Reg::new(
                self.join((first..lanes.into()).step_by(side).map(run).collect()),
                elem,
                Some(lanes),
            )
        };
        self.transpose((0..side).map(row).collect())
    }

    /// Stores vectors, each one element past the one before. No two lanes may overlap.
    pub fn store_square(&self, address: Raw<'c>, spread: Spread<'c>, vectors: Vec<Reg<'c>>) {
        let side = vectors.len();
        if spread.constant_stride() == Some(side as i64) {
            let (lanes, bytes) = (vectors[0].width(), vectors[0].elem.bytes());
            let all = self.join(vectors.iter().map(|vector| vector.raw).collect());
            let positions = (0..side * lanes).map(|at| at % side * lanes + at / side);
            return self.store_raw(address, self.shuffle(all, all, positions), bytes);
        }
        for (first, row) in self.transpose(vectors).into_iter().enumerate() {
            for start in (0..row.width()).step_by(side) {
                let run = self.shuffle(row.raw, row.raw, start..start + side);
                let address = self.lane_address(address, spread, row.elem, start + first);
                self.store(address, Reg::new(run, row.elem, Some(side as u16)));
            }
        }
    }

    /// Vectors of one width, end to end. The last is repeated up to a power of two.
    fn join(&self, mut parts: Vec<Raw<'c>>) -> Raw<'c> {
        while parts.len() > 1 {
            let width = 2 * parts[0].into_vector_value().get_type().get_size() as usize;
            parts = parts
                .chunks(2)
                .map(|pair| self.shuffle(pair[0], pair[pair.len() - 1], 0..width))
                .collect();
        }
        parts[0]
    }

    /// Transposes each square that the rows make when they are cut into as many lanes as there are rows.
    fn transpose(&self, mut rows: Vec<Reg<'c>>) -> Vec<Reg<'c>> {
        let (side, width) = (rows.len(), rows[0].width());
        for _ in 0..side.ilog2() {
            let interleave = |row: usize| {
                let (a, b, half) = (rows[row / 2], rows[(row + side) / 2], row % 2 * side / 2);
                let source = |lane| lane % 2 * width + lane / side * side + half + lane % side / 2;
                a.with(self.shuffle(a.raw, b.raw, (0..width).map(source)))
            };
            rows = (0..side).map(interleave).collect();
        }
        rows
    }
}
