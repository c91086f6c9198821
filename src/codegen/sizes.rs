//! Computes sizes and indices in LLVM IR.

use super::llvm::{Builder, Reg};
use super::plan::fixed_bytes;
use crate::ir::ScalarOp::{Add, Gt, Max, Mul};
use crate::ir::{Atom, Elem, Expr, Fault, Term, Type, Value, Values};

/// A place in a function where the values that its expressions mention are known.
pub trait Sizes<'c> {
    /// Where the instructions go.
    fn builder(&self) -> &Builder<'c>;

    /// The function's values.
    fn values(&self) -> &Values;

    /// A scalar or a vector; or else the extent of an `axis` that is written `?`.
    fn leaf(&self, value: Value, axis: Option<usize>) -> Reg<'c>;

    /// How late a value was defined. A later one is never in an outer loop.
    fn age(&self, value: Value) -> usize;

    /// Whether only the run can tell the extent of this axis.
    fn is_own_dim(&self, value: Value, axis: usize) -> bool {
        self.values().shape(value)[axis].as_atom() == Some(&Atom::Dim(value, axis))
    }

    /// How many elements an axis of this size has.
    fn extent(&self, size: &Expr) -> Reg<'c> {
        self.expr(&self.values().extent(size))
    }

    /// Sums from the outermost loop's terms inward, so that each partial sum can be hoisted.
    fn expr(&self, expr: &Expr) -> Reg<'c> {
        let b = self.builder();
        let mut terms: Vec<_> = expr.terms().iter().collect();
        terms.sort_by_cached_key(|term| term.factors.iter().map(|it| self.atom_age(it)).max());
        let constant = expr.constant_term();
        let constant = (constant != 0 || terms.is_empty()).then(|| b.literal(constant));
        let parts = terms.into_iter().map(|term| self.term(term)).chain(constant);
        parts.reduce(|sum, part| b.map(Add, &[sum, part])).expect("there is a part")
    }

    /// Multiplies in the same order.
    fn term(&self, term: &Term) -> Reg<'c> {
        let b = self.builder();
        let mut factors: Vec<_> = term.factors.iter().collect();
        factors.sort_by_cached_key(|atom| self.atom_age(atom));
        let coefficient = (term.coefficient != 1).then(|| b.literal(term.coefficient));
        let parts = coefficient.into_iter().chain(factors.into_iter().map(|atom| self.atom(atom)));
        parts.reduce(|product, part| b.map(Mul, &[product, part])).expect("a term has a factor")
    }

    /// The value of an atom.
    fn atom(&self, atom: &Atom) -> Reg<'c> {
        match *atom {
            Atom::Value(value) => self.leaf(value, None),
            Atom::Dim(value, axis) if self.is_own_dim(value, axis) => self.leaf(value, Some(axis)),
            Atom::Dim(value, axis) => self.extent(&self.values().shape(value)[axis]),
            Atom::Lanes(lanes) => self.builder().lane_numbers(lanes),
            Atom::Apply(function, ref args) => {
                let [a, b] = [&args[0], &args[1]].map(|arg| self.expr(arg));
                match function.divides() {
                    true => self.builder().divide_by_positive(function.op(), a, b),
                    false => self.builder().map(function.op(), &[a, b]),
                }
            }
        }
    }

    /// How late the last value that an atom needs was defined.
    fn atom_age(&self, atom: &Atom) -> usize {
        match atom {
            Atom::Value(value) | Atom::Dim(value, _) => self.age(*value),
            Atom::Lanes(_) => 0,
            Atom::Apply(_, args) => {
                args.iter().flat_map(Expr::atoms).map(|it| self.atom_age(it)).max().unwrap_or(0)
            }
        }
    }

    /// The size of a tensor, as a `u64` that saturates. It is a literal if it is fixed.
    fn bytes(&self, ty: &Type) -> Reg<'c> {
        if let Some(bytes) = fixed_bytes(ty) {
            return self.byte_count(bytes);
        }
        let b = self.builder();
        ty.shape().iter().fold(self.byte_count(ty.elem.bytes()), |bytes, size| {
            let args = [bytes.raw, self.extent(size).raw, b.int32(0)];
            bytes.with(b.intrinsic("llvm.umul.fix.sat", &args))
        })
    }

    /// Whether a tensor's [`bytes`](Self::bytes), or one of its extents, are past the limit.
    fn overflows(&self, ty: &Type, bytes: Reg<'c>) -> Reg<'c> {
        let b = self.builder();
        let extents = ty.shape().iter().map(|size| b.cast(self.extent(size), Elem::U64));
        let largest = extents.fold(bytes, |largest, it| b.map(Max, &[largest, it]));
        b.with_number(Gt, largest, Fault::MOST_BYTES.into())
    }

    /// A constant `u64`.
    fn byte_count(&self, bytes: usize) -> Reg<'c> {
        self.builder().cast(self.builder().literal(bytes as i64), Elem::U64)
    }
}
