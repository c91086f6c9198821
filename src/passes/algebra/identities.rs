//! The identities of elementwise ops, as text. Each holds for NaN, infinities and both zeros.

use crate::ir::{Domain, Elem, Scalar, ScalarOp};
use std::sync::LazyLock;

/// Identities that keep every bit, by the types that `x` may have. The operands of a commutative op
/// match in either order. A number has the type of `x`, so -1 is also all ones, or `true`.
#[rustfmt::skip]
const EXACT: &[(Domain, &[&str])] = &[
    (Domain::Any, &[
        "min(x, x) = x", "min(min(x, y), y) = min(x, y)", "select(c, x, x) = x",
        "max(x, x) = x", "max(max(x, y), y) = max(x, y)", "select(not(c), x, y) = select(c, y, x)",
        "not(eq(x, y)) = ne(x, y)", "not(ne(x, y)) = eq(x, y)", "lt(x, x) = 0", "gt(x, x) = 0",
    ]),
    (Domain::Number, &[
        "mul(x, 1) = x", "mul(x, -1) = neg(x)", "mul(neg(x), neg(y)) = mul(x, y)",
        "add(x, -0) = x", "add(x, neg(y)) = sub(x, y)",
        "sub(x, 0) = x", "sub(-0, x) = neg(x)", "sub(x, neg(y)) = add(x, y)",
        "neg(neg(x)) = x", "abs(abs(x)) = abs(x)", "mul(abs(x), abs(x)) = mul(x, x)",
        "pow(x, 0) = 1", "pow(x, 1) = x",
    ]),
    (Domain::Float, &[
        "div(neg(x), neg(y)) = div(x, y)", "abs(neg(x)) = abs(x)",
        "fma(x, 1, y) = add(x, y)", "fma(1, x, y) = add(x, y)", "fma(x, y, -0) = mul(x, y)",
        "min(x, inf) = x", "max(x, -inf) = x",
        "floor(floor(x)) = floor(x)", "ceil(ceil(x)) = ceil(x)", "round(round(x)) = round(x)",
    ]),
    (Domain::Integer, &[
        "mul(x, 0) = 0", "sub(x, x) = 0", "neg(sub(x, y)) = sub(y, x)",
        "sub(add(x, y), y) = x", "add(sub(x, y), y) = x", "sub(x, sub(x, y)) = y",
        "floordiv(x, 1) = x", "mod(x, 1) = 0", "shl(x, 0) = x", "shr(x, 0) = x",
        "pow(x, 2) = mul(x, x)", "pow(x, 3) = mul(mul(x, x), x)",
    ]),
    (Domain::Bits, &[
        "and(x, x) = x", "and(x, 0) = 0", "and(x, -1) = x", "and(x, not(x)) = 0",
        "or(x, x) = x", "or(x, 0) = x", "or(x, -1) = -1", "or(x, not(x)) = -1",
        "xor(x, x) = 0", "xor(x, 0) = x", "xor(x, -1) = not(x)", "xor(xor(x, y), y) = x",
        "not(not(x)) = x", "eq(x, x) = 1", "le(x, x) = 1", "ge(x, x) = 1", "ne(x, x) = 0",
        "not(lt(x, y)) = ge(x, y)", "not(le(x, y)) = gt(x, y)",
        "not(gt(x, y)) = le(x, y)", "not(ge(x, y)) = lt(x, y)",
    ]),
];

/// Identities of floats that change rounding, within the 4 ULP that a math function has.
const ROUNDING: &[&str] = &[
    "pow(x, 2) = mul(x, x)",
    "pow(x, 3) = mul(mul(x, x), x)",
    "pow(x, 4) = mul(mul(x, x), mul(x, x))",
    "pow(x, -1) = div(1, x)",
    "pow(x, 0.5) = select(eq(x, -inf), inf, abs(sqrt(x)))",
];

/// One row of the tables.
pub struct Identity {
    pub text: &'static str,
    pub domain: Domain,
    pub is_exact: bool,
    pub from: Pattern,
    pub to: Pattern,
}

pub enum Pattern {
    /// A position in [`VARIABLES`].
    Variable(usize),
    Number(f64),
    Apply(ScalarOp, Vec<Pattern>),
}

pub const VARIABLES: [&str; 3] = ["x", "y", "c"];

pub static IDENTITIES: LazyLock<Vec<Identity>> = LazyLock::new(|| {
    let exact = EXACT.iter().map(|&(domain, rows)| (domain, rows, true));
    let groups = exact.chain([(Domain::Float, ROUNDING, false)]);
    let identities = groups.flat_map(|(domain, rows, is_exact)| {
        rows.iter().map(move |text| {
            let words = &mut text.split(['(', ')', ',', ' ', '=']).filter(|word| !word.is_empty());
            Identity { text, domain, is_exact, from: parse(words), to: parse(words) }
        })
    });
    identities.collect()
});

/// Each op has one arity, so the words alone say where a pattern ends.
fn parse<'t>(words: &mut impl Iterator<Item = &'t str>) -> Pattern {
    let word = words.next().expect("each op in the tables has its operands");
    if let Some(op) = ScalarOp::from_name(word) {
        return Pattern::Apply(op, (0..op.arity()).map(|_| parse(words)).collect());
    }
    let variable = VARIABLES.iter().position(|name| *name == word).map(Pattern::Variable);
    variable.unwrap_or_else(|| Pattern::Number(word.parse().expect("any other word is a number")))
}

/// The element of type `elem` that a number in a pattern stands for.
pub fn literal(number: f64, elem: Elem) -> Scalar {
    match elem.is_float() {
        true => Scalar::from_float(elem, number),
        false => Scalar::from_int(elem, number as i128),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn eval(pattern: &Pattern, variables: &[Scalar; 3], numbers: Elem) -> Scalar {
        match pattern {
            Pattern::Variable(position) => variables[*position],
            Pattern::Number(number) => literal(*number, numbers),
            Pattern::Apply(op, args) => {
                let elem = variables[0].elem();
                op.eval(&args.iter().map(|x| eval(x, variables, elem)).collect::<Vec<_>>()).unwrap()
            }
        }
    }

    #[test]
    fn each_identity_holds_for_special_values_of_each_type() {
        let magnitudes = [0.0, 1e-40, 0.1, 1.0, 2.5, 7.0, 1e30, f64::INFINITY, f64::NAN];
        let numbers = || magnitudes.iter().flat_map(|&x| [x, -x]);
        for (identity, elem) in IDENTITIES.iter().flat_map(|it| Elem::ALL.map(|elem| (it, elem))) {
            let pairs = numbers().flat_map(|x| numbers().map(move |y| [x, y]));
            for (case, pair) in pairs.filter(|_| identity.domain.contains(elem)).enumerate() {
                let [x, y] = pair.map(|number| literal(number, elem));
                let variables = [x, y, (case % 2 == 0).into()];
                let old = eval(&identity.from, &variables, elem);
                let new = eval(&identity.to, &variables, old.elem());
                let slack = if identity.is_exact { 0 } else { 4 };
                assert!(
                    old.bits().abs_diff(new.bits()) <= slack
                        || old.to_float().is_nan() && new.to_float().is_nan(),
                    "{} gives {new}, not {old}, for {elem} {x} and {y}",
                    identity.text
                );
            }
        }
    }
}
