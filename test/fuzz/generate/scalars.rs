//! Expressions over elements. The same ops apply to scalars and to whole tensors.

use super::indices::extents;
use super::operands::{Content, Size, Tensor};
use super::{Arithmetic, Generator};
use torsh_opt::ir::Elem;

/// What an expression is made of.
#[derive(Clone, Copy)]
pub enum Leaves<'a> {
    /// Loads, loop variables and scalars.
    Scalars,
    /// Tensors of this shape, and some that broadcast to it.
    Tensors(&'a [Size]),
    /// Only these, and many literals, as in the left side of an identity.
    Few(&'a [Tensor]),
}

const COMPARISONS: &[&str] = &["<", "<=", ">", ">=", "==", "!="];

impl Generator {
    /// A scalar expression of a few ops.
    pub(super) fn scalar(&mut self, elem: Elem) -> String {
        self.expression(elem, Leaves::Scalars, self.dice.pick(&[0, 1, 1, 2, 2, 3]))
    }

    /// Short expressions over special values, for rewrites that hold only for ordinary ones.
    pub(super) fn identities(&mut self) {
        let (elem, shape) = (self.elem(), [Size::from(19)]);
        let few = [(); 2].map(|()| self.input(elem, &shape, Content::Special));
        for _ in 0..8 {
            let value = self.expression(elem, Leaves::Few(&few), self.dice.pick(&[1, 2, 2]));
            self.bind(elem, &shape, value);
        }
    }

    /// An expression that has its type whatever its context, and so is never a bare literal.
    pub(super) fn expression(&mut self, elem: Elem, leaves: Leaves, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(elem, leaves) };
        match self.dice.below(20) {
            0 => {
                let operand = self.expression(self.dice.pick(&self.elems), leaves, depth);
                format!("{elem}({operand})")
            }
            1 | 2 => self.choice(elem, leaves, depth),
            3..17 if elem == Elem::Bool => {
                let (a, b) = self.pair(self.number(), leaves, depth);
                format!("({a} {} {b})", self.dice.pick(COMPARISONS))
            }
            3..7 if elem.is_integer() => self.division(elem, leaves, depth),
            _ => {
                let (a, b) = self.pair(elem, leaves, depth);
                let form = self.form(elem).replace("TYPE", elem.name());
                match form.contains('B') && self.dice.percent(30) && form.matches('A').count() == 1
                {
                    true => form.replace('B', "\0").replace('A', &b).replace('\0', &a),
                    false => form.replace('B', &b).replace('A', &a),
                }
            }
        }
    }

    /// Two operands. The second may be a literal, broadcast, or repeat the first.
    fn pair(&mut self, elem: Elem, leaves: Leaves, depth: usize) -> (String, String) {
        let first = self.expression(elem, leaves, depth);
        let second = match (self.dice.below(20), leaves) {
            (0..5, _) => self.literal(elem),
            (5, _) => first.clone(),
            (6..13, Leaves::Few(_)) => self.literal(elem),
            (6..11, Leaves::Tensors(shape)) => self.stretchable(elem, shape).name,
            _ => self.expression(elem, leaves, self.dice.below(depth + 1)),
        };
        (first, second)
    }

    /// An op or an idiom over the operands `A` and `B`.
    fn form(&self, elem: Elem) -> &'static str {
        const LOGIC: &[&str] = &["and(A, B)", "or(A, B)", "xor(A, B)", "not(A)", "max(A, B)"];
        const RING: &[&str] = &["(A + B)", "(A + B)", "(A - B)", "(A * B)", "(A * B)"];
        const ORDER: &[&str] = &["min(A, B)", "max(A, B)", "neg(A)", "abs(A)", "relu(A)"];
        const BITS: &[&str] =
            &["shl(A, B)", "shr(A, B)", "pow(A, B)", "TYPE(i8(A))", "TYPE(u16(A))"];
        const WHOLE: &[&str] = &["floor(A)", "ceil(A)", "round(A)", "fma(A, B, A)", "TYPE(i32(A))"];
        const SMOOTH: &[&str] = &[
            "(A / (abs(A) + 0.5))",
            "(A / 3.0)",
            "sqrt(abs(A))",
            "exp(min(A, 3.0))",
            "log(abs(A) + 0.5)",
            "sin(A)",
            "cos(A)",
            "tanh(A)",
            "erf(A)",
            "sigmoid(A)",
            "gelu(A)",
            "silu(A)",
            "pow(A, 2.0)",
            "(A / B)",
        ];
        const WILD: &[&str] = &[
            "(A / B)",
            "(1.0 / A)",
            "sqrt(A)",
            "exp(A)",
            "log(A)",
            "pow(A, B)",
            "pow(A, 0.5)",
            "mod(A, B)",
            "floordiv(A, B)",
            "TYPE(f16(A))",
            "TYPE(bf16(A))",
            "TYPE(f64(A))",
        ];
        let forms = match self.arithmetic {
            _ if elem == Elem::Bool => LOGIC,
            _ if elem.is_integer() => {
                self.dice.weighted(&[(6, RING), (2, ORDER), (1, LOGIC), (1, BITS)])
            }
            Arithmetic::Exact => self.dice.weighted(&[(14, RING), (5, ORDER), (1, WHOLE)]),
            Arithmetic::Rounded => self.dice.weighted(&[(5, RING), (1, ORDER), (3, SMOOTH)]),
            Arithmetic::Strict => {
                self.dice.weighted(&[(10, RING), (3, ORDER), (1, WHOLE), (1, SMOOTH), (3, WILD)])
            }
        };
        self.dice.pick(forms)
    }

    fn choice(&mut self, elem: Elem, leaves: Leaves, depth: usize) -> String {
        let is_scalar = matches!(leaves, Leaves::Scalars);
        let condition =
            if is_scalar { self.condition() } else { self.expression(Elem::Bool, leaves, 1) };
        let (a, b) = self.pair(elem, leaves, depth);
        match is_scalar && self.dice.percent(50) {
            true => format!("(if {condition} {{ yield {a} }} else {{ yield {b} }})"),
            false => format!("select({condition}, {a}, {b})"),
        }
    }

    /// A scalar `bool`, about the data or about the loop variables.
    pub(super) fn condition(&mut self) -> String {
        let comparison = self.dice.pick(COMPARISONS);
        match self.dice.below(10) {
            0 => format!(
                "({} {} {})",
                self.condition(),
                self.dice.pick(&["&&", "||"]),
                self.condition()
            ),
            1 | 2 => format!("({} {comparison} {})", self.index().text, self.index().text),
            3 => format!("({} {comparison} {})", self.index().text, self.size(i64::MAX)),
            4 => format!("({} {comparison} {})", self.index().text, self.dice.within(-1..=9)),
            _ => self.expression(Elem::Bool, Leaves::Scalars, 1),
        }
    }

    /// An integer division. Something keeps the divisor from 0, unless it never runs.
    fn division(&mut self, elem: Elem, leaves: Leaves, depth: usize) -> String {
        let op = self.dice.pick(&["floordiv", "mod"]);
        let (a, b) = (self.expression(elem, leaves, depth), self.leaf(elem, leaves));
        let is_scalar = matches!(leaves, Leaves::Scalars);
        let plain = format!("{op}({a}, {b})");
        let guarded =
            |fill: &str| format!("(if {b} != 0 {{ yield {plain} }} else {{ yield {fill} }})");
        match self.dice.below(6) {
            _ if self.scope.is_dead() => plain,
            _ if is_scalar && self.takes_hazard(50) => {
                self.stand_in(elem).map_or(plain.clone(), |fill| guarded(&fill))
            }
            0 | 4 if is_scalar => guarded("1"),
            5 if is_scalar => {
                let indices = self.some_indices();
                let divisors = self.input(elem, &extents(&indices), Content::Between(1, 9));
                format!("{op}({a}, {})", self.near(&divisors, &indices))
            }
            1 => format!("{op}({a}, or({b}, 1))"),
            2 if elem.is_signed() => format!("{op}({a}, {})", self.dice.pick(&[-1, -2, -7])),
            _ => format!("{op}({a}, {})", self.dice.pick(&[1, 2, 3, 8, 100])),
        }
    }

    fn leaf(&mut self, elem: Elem, leaves: Leaves) -> String {
        match self.dice.below(20) {
            _ if let Leaves::Tensors(shape) = leaves => self.tensor(elem, shape).name,
            _ if let Leaves::Few(few) = leaves => match self.dice.pick(few) {
                leaf if leaf.elem == elem => leaf.name,
                leaf => format!("{elem}({leaf})"),
            },
            0 => format!("{elem}({})", self.index().text),
            1 => format!("{elem}({})", self.dice.within(0..=3)),
            2..6 if let Some(scalar) = self.find(|it| it.elem == elem && it.shape.is_empty()) => {
                self.element(&scalar)
            }
            _ => self.load(elem),
        }
    }
}
