//! How arguments bind a function's sizes. Type inference, inlining and every caller share this rule.

use super::{Atom, Expr, Func, Operand, Subst, Value, Values};

/// The axis that gives a size its value: `size = extent - offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeBinding {
    /// The size.
    pub size: Value,
    /// The position of the parameter.
    pub param: usize,
    /// Which of its axes.
    pub axis: usize,
    /// The `c` of that axis's `N + c`.
    pub offset: i64,
}

impl Func {
    /// What binds each size. Of several axes it is the first with the largest `c`, since that one
    /// is the last to become empty. A size that nothing binds is left out, and fails verification.
    pub fn size_bindings(&self) -> Vec<SizeBinding> {
        let binding = |&size: &Value| {
            let axes = self.params.iter().enumerate().flat_map(|(param, &value)| {
                self.values.shape(value).iter().enumerate().filter_map(move |(axis, expr)| {
                    let (atom, offset) = expr.as_offset_atom()?;
                    (*atom == Atom::Value(size)).then_some(SizeBinding {
                        size,
                        param,
                        axis,
                        offset,
                    })
                })
            });
            axes.min_by_key(|binding| std::cmp::Reverse(binding.offset))
        };
        self.sizes.iter().filter_map(binding).collect()
    }

    /// Maps this function's parameters and sizes to what they are in a call with `args`, which are
    /// operands of the `caller` and have the right ranks. The call is valid if each parameter's
    /// shape, so mapped, has the same extents as its argument's.
    ///
    /// The sizes are mapped [in expressions only](Subst::bind_expr).
    pub fn bind(&self, args: &[Operand], caller: &Values) -> Subst {
        let mut subst = Subst::default();
        for (&param, &arg) in self.params.iter().zip(args) {
            subst.bind(param, arg);
        }
        for SizeBinding { size, param, axis, offset } in self.size_bindings() {
            let extent: Expr = caller.extent(&caller.shape(args[param])[axis]);
            subst.bind_expr(size, extent - offset);
        }
        subst
    }
}
