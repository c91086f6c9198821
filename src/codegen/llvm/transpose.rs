//! Loads and stores several strided vectors at once, where each lane's elements are neighbours.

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
        let row = |first: usize| {
            let run = |lane| {
                self.load(self.lane_address(address, spread, elem, lane), elem, Some(side as u16))
                    .raw
            };
            let mut runs: Vec<_> = (first..lanes.into()).step_by(side).map(run).collect();
            while runs.len() > 1 {
                let width = 2 * usize::from(lanes) / runs.len();
                runs =
                    runs.chunks(2).map(|pair| self.shuffle(pair[0], pair[1], 0..width)).collect();
            }
            Reg::new(runs[0], elem, Some(lanes))
        };
        self.transpose((0..side).map(row).collect())
    }

    /// Stores vectors, each one element past the one before. No two lanes may overlap.
    pub fn store_square(&self, address: Raw<'c>, spread: Spread<'c>, vectors: Vec<Reg<'c>>) {
        let side = vectors.len();
        for (first, row) in self.transpose(vectors).into_iter().enumerate() {
            for start in (0..row.width()).step_by(side) {
                let run = self.shuffle(row.raw, row.raw, start..start + side);
                let address = self.lane_address(address, spread, row.elem, start + first);
                self.store(address, Reg::new(run, row.elem, Some(side as u16)));
            }
        }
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
