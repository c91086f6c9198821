//! The elements of arguments, constants and literals.

use super::operands::{Content, Tensor};
use super::{Arithmetic, Generator, list};
use torsh_opt::data::Array;
use torsh_opt::ir::{Elem, Scalar};

impl Generator {
    /// Values for a parameter or a constant.
    pub(super) fn array(&self, tensor: &Tensor) -> Array {
        let shape: Vec<_> = tensor.shape.iter().map(|size| size.value as usize).collect();
        let element = |_| match tensor.content {
            Content::Between(low, high) => {
                Scalar::from_int(tensor.elem, self.dice.within(low..=high).into())
            }
            Content::Any if self.dice.percent(self.special_odds) => self.special(tensor.elem),
            Content::Special if self.dice.percent(60) => self.special(tensor.elem),
            Content::Any | Content::Special => self.ordinary(tensor.elem),
        };
        Array::from_fn(tensor.elem, &shape, element).expect("it is small")
    }

    /// The nested lists of a `const`.
    pub(super) fn constant(&self, tensor: &Tensor) -> String {
        let mut items: Vec<_> = self.array(tensor).iter().map(|it| it.to_string()).collect();
        for size in tensor.shape.iter().rev() {
            items =
                items.chunks(size.value as usize).map(|row| format!("[{}]", list(row))).collect();
        }
        items.concat()
    }

    /// A literal, often one that an algebraic identity applies to. Its context must give it a type.
    pub(super) fn literal(&self, elem: Elem) -> String {
        let literal = match self.dice.below(10) {
            0 if self.special_odds > 0 || !elem.is_float() => self.special(elem),
            0..6 => Scalar::from_int(elem, self.dice.pick(&[0, 0, 1, 1, -1, 2, 2, 4])),
            _ => self.ordinary(elem),
        };
        literal.to_string()
    }

    fn ordinary(&self, elem: Elem) -> Scalar {
        match elem {
            Elem::Bool => self.dice.percent(50).into(),
            _ if elem.is_integer() => Scalar::from_int(elem, self.dice.within(-4..=9).into()),
            _ if self.arithmetic == Arithmetic::Exact => {
                Scalar::from_int(elem, self.dice.within(-3..=3).into())
            }
            _ => Scalar::from_float(elem, 2.0 * self.dice.fraction()),
        }
    }

    fn special(&self, elem: Elem) -> Scalar {
        let any = Scalar::from_bits(elem, self.dice.bits());
        if !elem.is_float() {
            let (least, greatest) = elem.integer_range();
            let edges = [least, least + 1, greatest, -1, 0, 31, 64, any.to_int()];
            return Scalar::from_int(elem, self.dice.pick(&edges));
        }
        let float = |value| Scalar::from_float(elem, value);
        let greatest = Scalar::from_bits(elem, float(f64::INFINITY).bits() - 1);
        // Next to the ends of the range, the order of a sum decides whether it overflows.
        match self.arithmetic == Arithmetic::Strict && self.dice.percent(50) {
            true => self.dice.pick(&[any, any, greatest, Scalar::from_bits(elem, 3)]),
            false => float(self.dice.pick(&[f64::NAN, f64::INFINITY, -f64::INFINITY, -0.0, -0.0])),
        }
    }
}
