//! What a translation can ask about a tensor: its type, and the elements that act as attributes.

use super::Emitter;
use crate::diag::{Diagnostic, Result};
use crate::ir::verify::misfit;
use crate::ir::{Elem, Expr, Op, Scalar};
use crate::onnx::formula::{Compose, Formula, Tensor};
use crate::onnx::known::{Element, small_count};

impl Emitter {
    pub fn elem(&self, x: Tensor) -> Elem {
        self.values.elem(x.0)
    }

    pub fn rank(&self, x: Tensor) -> usize {
        self.values.shape(x.0).len()
    }

    /// The extent of each axis, which is never negative.
    pub fn shape(&self, x: Tensor) -> Vec<Expr> {
        self.values.shape(x.0).iter().map(|size| self.values.extent(size)).collect()
    }

    /// The shape of a tensor that must have this rank.
    pub fn dims<const RANK: usize>(&self, x: Tensor) -> Result<[Expr; RANK]> {
        self.shape(x).try_into().map_err(|_| self.misfit(&format!("have rank {RANK}"), x))
    }

    /// The sizes of the first axes, which a tensor must have, and those of the others.
    pub fn leading<const COUNT: usize>(&self, x: Tensor) -> Result<([Expr; COUNT], Vec<Expr>)> {
        match self.shape(x).split_first_chunk() {
            Some((first, rest)) => Ok((first.clone(), rest.to_vec())),
            None => Err(self.misfit(&format!("have rank {COUNT} or more"), x)),
        }
    }

    /// The error for an input that does not do what it `must`.
    pub fn misfit(&self, must: &str, x: Tensor) -> Diagnostic {
        misfit(&format!("an input must {must}"), x.0, &self.values)
    }

    /// An axis of `x`, where a negative one counts from the end.
    pub fn axis(&self, x: Tensor, axis: i64) -> Result<usize> {
        crate::ir::ops::resolve_axis(axis, self.rank(x))
    }

    /// Several different axes of `x`.
    pub fn axes(&self, x: Tensor, written: &[i64]) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for &axis in written {
            let axis = self.axis(x, axis)?;
            if axes.contains(&axis) {
                return Err(Diagnostic::error(format!("axis {axis} is named twice")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    /// The only element of a tensor.
    pub fn scalar(&mut self, x: Tensor) -> Result<Tensor> {
        self.emit(x.reshape([0; 0]))
    }

    /// The elements of a short list of integers, of which those that are not known are loaded.
    pub fn sizes(&mut self, x: Tensor) -> Result<Vec<Expr>> {
        let count = small_count(&self.values.ty(x.0)).filter(|_| self.elem(x).is_integer());
        let count = count.ok_or_else(|| self.misfit("be a short list of integers", x))?;
        let known = self.knowledge.get(x.0, &self.values);
        let size = |at: usize| match known.as_ref().and_then(|known| known.elements[at].size()) {
            Some(size) => Ok(size),
            None => {
                let list = self.emit(x.reshape([count as i64]))?;
                self.index(list.at([at as i64]))
            }
        };
        (0..count).map(size).collect()
    }

    /// As [`sizes`](Self::sizes), for the sizes of a shape, which must not be negative.
    pub fn extents(&mut self, x: Tensor) -> Result<Vec<Expr>> {
        let sizes = self.sizes(x)?;
        for size in &sizes {
            if size.as_constant().is_some_and(|size| size < 0) {
                return Err(self.misfit("hold no negative size", x));
            }
            if !self.is_natural(size) {
                self.check_at_least(size, &0.into());
            }
        }
        Ok(sizes.iter().map(|size| self.values.extent(size)).collect())
    }

    /// The only element of a tensor, cast to `i64`, as for [`sizes`](Self::sizes).
    pub fn size(&mut self, x: impl Into<Formula>) -> Result<Expr> {
        let x = self.emit(x.into().reshape([0; 0]).cast(Elem::I64))?;
        Ok(self.sizes(x)?.remove(0))
    }

    /// The elements of a tensor, if they are known for the arguments at hand.
    pub fn try_literals(&self, x: Tensor) -> Option<Vec<Scalar>> {
        self.knowledge.get(x.0, &self.values)?.literals()
    }

    /// The elements of a tensor that decides a rank or the form of the code.
    pub fn literals(&self, x: Tensor) -> Result<Vec<Scalar>> {
        self.try_literals(x).ok_or_else(|| {
            let name = self.values.show_operand(x.0);
            Diagnostic::error(format!("the value of `{name}` must be known before the run"))
                .note("help: if it follows from a short input, `torsh-run` compiles for that value")
        })
    }

    /// As [`literals`](Self::literals), cast to `i64`.
    pub fn integers(&self, x: Tensor) -> Result<Vec<i64>> {
        Ok(self.literals(x)?.iter().map(|it| it.cast(Elem::I64).to_int() as i64).collect())
    }

    /// As [`integers`](Self::integers), for a tensor of one element.
    pub fn integer(&self, x: Tensor) -> Result<i64> {
        match self.integers(x)?[..] {
            [only] => Ok(only),
            _ => Err(self.misfit("have one element", x)),
        }
    }

    /// The op that computes a tensor, if that is in the innermost block.
    pub fn producer(&self, x: Tensor) -> Option<&Op> {
        let value = x.0.as_value()?;
        let latest = self.stmts.iter().rfind(|stmt| stmt.results.iter().any(|&it| it <= value))?;
        latest.results.contains(&value).then_some(&latest.op)
    }

    /// Whether a size is never negative.
    pub fn is_natural(&self, size: &Expr) -> bool {
        self.values.least(size).is_some_and(|least| least >= 0)
    }

    /// Whether no element of a tensor of integers is negative, whatever the arguments.
    pub fn are_natural(&self, x: Tensor) -> bool {
        let is_natural = |it: &Element| it.size().is_some_and(|size| self.is_natural(&size));
        let known = self.knowledge.get_fixed(x.0, &self.values);
        !self.elem(x).is_signed() || known.is_some_and(|it| it.elements.iter().all(is_natural))
    }
}
