//! Loads and stores: from indices to an address, and to how the lanes are spread around it.

use super::{Datum, Translator};
use crate::codegen::llvm::{Raw, Reg, Role, Spread};
use crate::codegen::sizes::Sizes;
use crate::ir::{Access, Atom, Expr, Fault, Op, Stmt};

impl<'c> Translator<'_, 'c> {
    pub(super) fn load(&self, access: &Access) -> Reg<'c> {
        let elem = self.values.elem(access.base);
        match self.locate(access) {
            (address, None) => self.b.load(address, elem, None),
            (address, Some((spread, lanes))) => {
                self.b.load_lanes(address, spread, elem, lanes, self.mask(access))
            }
        }
    }

    pub(super) fn store(&self, access: &Access, value: Reg<'c>) {
        match self.locate(access) {
            (address, None) => self.b.store(address, value),
            (address, Some((spread, lanes))) => {
                let value = self.b.splat(value, Some(lanes));
                match self.mask(access) {
                    None if access.streams => self.b.stream_lanes(address, spread, value),
                    mask => self.b.store_lanes(address, spread, value, mask),
                }
            }
        }
    }

    /// Makes all the accesses of a [square](super::neighbours::Joint::Square), if this `position` is the one for that.
    pub(super) fn access_square(&mut self, stmts: &[Stmt], square: &[usize], position: usize) {
        let stmt = &stmts[position];
        let is_store = matches!(stmt.op, Op::Store(..));
        if Some(&position) != if is_store { square.iter().max() } else { square.iter().min() } {
            return;
        }
        self.mark(stmt);
        let access = stmt.op.access().expect("a square is of accesses");
        let (address, Some((spread, lanes))) = self.locate(access) else {
            unreachable!("it is a vector")
        };
        let (elem, before) =
            (self.values.elem(access.base), square.iter().take_while(|&&at| at != position));
        let address =
            self.b.advance(address, elem, self.b.literal(-(before.count() as i64)), false);
        if is_store {
            let stored = square.iter().filter_map(|&at| match stmts[at].op {
                Op::Store(_, value) => Some(self.b.splat(self.register(value), Some(lanes))),
                _ => None,
            });
            return self.b.store_square(address, spread, stored.collect());
        }
        for (&at, vector) in
            square.iter().zip(self.b.load_square(address, spread, elem, lanes, square.len()))
        {
            self.computed_on.insert(stmts[at].result());
            self.bind(stmts[at].result(), Datum::Register(vector));
        }
    }

    /// Makes a load [between](super::neighbours::Joint::Between) two others, and those that are missing.
    pub(super) fn load_between(
        &mut self,
        stmt: &Stmt,
        anchors: [&Stmt; 2],
        is_missing: [bool; 2],
        by: usize,
    ) {
        self.mark(stmt);
        let access = stmt.op.access().expect("it is a load");
        let elem = self.values.elem(access.base);
        let lanes = self.values[stmt.result()].ty.lanes().expect("it is a vector");
        for side in (0..2).filter(|&side| is_missing[side]) {
            let distance = self.b.literal(side as i64 * i64::from(lanes) - by as i64);
            let address = self.b.advance(self.locate(access).0, elem, distance, false);
            self.computed_on.insert(anchors[side].result());
            self.bind(
                anchors[side].result(),
                Datum::Register(self.b.load(address, elem, Some(lanes))),
            );
        }
        let pair = anchors.map(|anchor| self.register(anchor.result()));
        self.bind(stmt.result(), Datum::Register(self.b.between(pair, by)));
    }

    fn mask(&self, access: &Access) -> Option<Reg<'c>> {
        access.mask.map(|mask| self.register(mask))
    }

    /// Checks the indices if need be, and gives the address; for a vector, also its lanes.
    fn locate(&self, access: &Access) -> (Raw<'c>, Option<(Spread<'c>, u16)>) {
        let ty = &self.values[access.base].ty;
        if !access.in_bounds {
            for (index, size) in access.indices.iter().zip(ty.shape()) {
                self.check(Fault::OutOfBounds, index, size);
            }
        }
        let offset = ty.offset(&access.indices);
        let terms = offset.terms().iter().cloned().map(Expr::from);
        let varying: Expr = terms.filter(|term| self.values.lanes_of(term).is_some()).sum();
        let lanes = access.indices.iter().find_map(|index| self.values.lanes_of(index));
        let spread = lanes.map(|lanes| (self.spread(&varying, lanes), lanes));

        // An element is at the address unless its lane may be masked, or lies elsewhere.
        let is_element = access.mask.is_none() && !matches!(spread, Some((Spread::Offsets(_), _)));
        // The constant goes last and apart, where LLVM makes a displacement of it.
        let constant = Expr::from(offset.constant_term());
        let variable = &offset - &varying - &constant;
        let in_bounds = is_element && (constant.is(0) || variable.is(0));
        let steps = [variable, constant].into_iter().filter(|step| !step.is(0));
        let address = steps.fold(self.address(access.base), |address, step| {
            self.b.advance(address, ty.elem, self.expr(&step), in_bounds)
        });
        if spread.is_some_and(|(spread, _)| !spread.is_contiguous()) {
            self.b.mark(self.span, Role::Gather);
        }
        (address, spread)
    }

    fn spread(&self, varying: &Expr, lanes: u16) -> Spread<'c> {
        match varying.split_linear(&Atom::Lanes(lanes)) {
            Some((stride, rest)) if rest.is(0) && self.values.lanes_of(&stride).is_none() => {
                Spread::Stride(self.expr(&stride))
            }
            _ => Spread::Offsets(self.expr(varying)),
        }
    }
}
