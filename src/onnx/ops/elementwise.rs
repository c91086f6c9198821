//! Arithmetic, comparisons, casts and activations.

use super::common::*;
use crate::ir::ScalarOp::*;

/// An op that is one elementwise op of the IR.
macro_rules! same {
    ($name:literal, $op:expr) => {
        one($name, "", |_, n| map($op, n))
    };
}

/// An op that is a formula in its first input, `x`, and the node's attributes.
macro_rules! unary {
    ($name:literal, $attributes:literal, |$x:ident, $n:tt| $formula:expr) => {
        one($name, $attributes, |_, n| {
            let ($x, $n) = (n.input(0)?, n);
            Ok($formula)
        })
        .widened()
    };
}

/// An op that is a scalar function of the prelude.
macro_rules! prelude {
    ($name:literal, $function:literal) => {
        unary!($name, "", |x, _| call($function, [x]))
    };
}

pub const OPS: &[Translation] = &[
    same!("Abs", Abs),
    same!("Add", Add),
    same!("And", And),
    same!("BitwiseAnd", And),
    same!("BitwiseNot", Not),
    same!("BitwiseOr", Or),
    same!("BitwiseXor", Xor),
    same!("Ceil", Ceil),
    same!("Cos", Cos),
    same!("Equal", Eq),
    same!("Erf", Erf),
    same!("Exp", Exp),
    same!("Floor", Floor),
    same!("Greater", Gt),
    same!("GreaterOrEqual", Ge),
    same!("Less", Lt),
    same!("LessOrEqual", Le),
    same!("Mul", Mul),
    same!("Neg", Neg),
    same!("Not", Not),
    same!("Or", Or),
    same!("Round", Round),
    same!("Sigmoid", Sigmoid),
    same!("Sin", Sin),
    same!("Sqrt", Sqrt),
    same!("Sub", Sub),
    same!("Tanh", Tanh),
    same!("Where", Select),
    same!("Xor", Xor),
    prelude!("Acos", "acos"),
    prelude!("Acosh", "acosh"),
    prelude!("Asin", "asin"),
    prelude!("Asinh", "asinh"),
    prelude!("Atan", "atan"),
    prelude!("Atanh", "atanh"),
    prelude!("Cosh", "cosh"),
    prelude!("Expm1", "expm1"),
    prelude!("Log1p", "log1p"),
    prelude!("Sinh", "sinh"),
    prelude!("Softplus", "softplus"),
    unary!("Celu", "alpha", |x, n| {
        let alpha = n.float("alpha", 1.0);
        x.at_least(0.0) + (call("expm1", [x / alpha]) * alpha).at_most(0.0)
    }),
    unary!("Elu", "alpha", |x, n| elu(x, n.float("alpha", 1.0))),
    unary!("HardSigmoid", "alpha beta", |x, n| {
        hard_sigmoid(x, n.float("alpha", 0.2), n.float("beta", 0.5))
    }),
    unary!("HardSwish", "", |x, _| x * hard_sigmoid(x, 1.0 / 6.0, 0.5)),
    unary!("IsInf", "detect_negative detect_positive", |x, n| {
        let detects = |name, infinity: f64| x.equals(infinity) & n.flag(name, true);
        detects("detect_positive", f64::INFINITY) | detects("detect_negative", f64::NEG_INFINITY)
    }),
    unary!("IsNaN", "", |x, _| x.differs(x)),
    unary!("LeakyRelu", "alpha", |x, n| leaky_relu(x, n.float("alpha", 0.01))),
    unary!("Mish", "", |x, _| x * call("softplus", [x]).tanh()),
    unary!("PRelu", "", |x, n| leaky_relu(x, n.input(1)?)),
    unary!("Reciprocal", "", |x, _| Formula::from(1.0) / x),
    unary!("Selu", "alpha gamma", |x, n| {
        elu(x, n.float("alpha", 1.673_263_2)) * n.float("gamma", 1.050_701)
    }),
    unary!("Sign", "", |x, _| x.above(0.0).select(1.0, x.below(0.0).select(-1.0, x))),
    unary!("Softsign", "", |x, _| x / (x.abs() + 1.0)),
    unary!("Swish", "alpha", |x, n| swish(x, n)),
    unary!("SwiGLU", "alpha", |x, n| swish(x, n) * n.input(1)?),
    unary!("GeGLU", "approximate", |x, n| gelu(x, n) * n.input(1)?),
    unary!("Tan", "", |x, _| x.sin() / x.cos()),
    unary!("ThresholdedRelu", "alpha", |x, n| x.above(n.float("alpha", 1.0)).select(x, 0.0)),
    one("Log", "", super::reduction::logarithm),
    one("Relu", "", |_, n| Ok(op("relu", [n.input(0)?]))),
    one("Gelu", "approximate", |_, n| Ok(gelu(n.input(0)?, n))),
    one("Identity", "", |_, n| Ok(n.input(0)?.into())),
    // The only optional values here are inputs that are left out.
    one("OptionalGetElement", "", |_, n| Ok(n.input(0)?.into())),
    one("OptionalHasElement", "", |_, n| Ok(n.optional(0).is_some().into())),
    one("Max", "", |_, n| fold(Max, n)),
    one("Min", "", |_, n| fold(Min, n)),
    one("Sum", "", |_, n| fold(Add, n)).widened(),
    one("Mean", "", |_, n| Ok(fold(Add, n)? / n.inputs.len() as f64)).widened(),
    one("Div", "", divide),
    one("Mod", "fmod", remainder),
    one("Pow", "", power),
    one("Clip", "max min", clip),
    one("Shrink", "bias lambd", shrink),
    one("BitShift", "direction", |_, n| {
        map(if n.choice("direction", &["LEFT", "RIGHT"])? == "LEFT" { Shl } else { Shr }, n)
    }),
    // `saturate` and `round_mode` concern only floats of 8 bits or fewer.
    one("Cast", "round_mode saturate to", |_, n| map(Cast(target(n)?), n)),
    one("CastLike", "round_mode saturate", |g, n| Ok(n.input(0)?.cast(g.elem(n.input(1)?)))),
    one("BitCast", "to", |g, n| match target(n)? {
        to if to == Elem::Bool || g.elem(n.input(0)?) == Elem::Bool => map(Cast(to), n),
        to => map(Bitcast(to), n),
    }),
    many("Dropout", "ratio seed", dropout),
];

fn map(op: ScalarOp, n: &Node) -> Result<Formula> {
    Ok(Formula::Map(op, n.all()?.into_iter().map(Formula::from).collect()))
}

/// Combines any number of inputs, in a balanced tree so that its depth stays small.
fn fold(op: ScalarOp, n: &Node) -> Result<Formula> {
    fn tree(op: ScalarOp, inputs: &[Tensor]) -> Formula {
        match inputs.split_at(inputs.len().div_ceil(2)) {
            (&[only], []) => only.into(),
            (left, right) => Formula::Map(op, vec![tree(op, left), tree(op, right)]),
        }
    }
    Ok(tree(op, &n.all()?))
}

fn target(n: &Node) -> Result<Elem> {
    n.elem("to")?.ok_or_else(|| n.missing("to"))
}

pub fn elu(x: Tensor, alpha: f64) -> Formula {
    x.below(0.0).select(call("expm1", [x]) * alpha, x)
}

pub fn leaky_relu(x: Tensor, slope: impl Into<Formula>) -> Formula {
    x.below(0.0).select(x * slope, x)
}

pub fn hard_sigmoid(x: Tensor, alpha: f64, beta: f64) -> Formula {
    (x * alpha + beta).at_least(0.0).at_most(1.0)
}

fn swish(x: Tensor, n: &Node) -> Formula {
    match n.float("alpha", 1.0) {
        1.0 => op("silu", [x]),
        alpha => x * (x * alpha).sigmoid(),
    }
}

fn gelu(x: Tensor, n: &Node) -> Formula {
    op("gelu", [x]).with("approximate", n.text("approximate").map(|it| Attr::Text(it.into())))
}

fn divide(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [a, b] = n.first()?;
    if g.elem(a).is_float() { Ok(a / b) } else { Ok(truncating_divide(g, a, b)) }
}

/// The quotient of integers, rounded toward zero.
pub fn truncating_divide(g: &Emitter, a: Tensor, b: Tensor) -> Formula {
    match g.are_natural(a) && g.are_natural(b) {
        true => a.floordiv(b),
        false => a.floordiv(b) + rounds_differently(a, b).cast(g.elem(a)),
    }
}

/// Where a quotient of integers is negative and not exact.
fn rounds_differently(a: Tensor, b: Tensor) -> Formula {
    a.modulo(b).differs(0.0) & a.below(0.0).differs(b.below(0.0))
}

fn remainder(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [a, b] = n.first()?;
    if !n.flag("fmod", false) {
        return Ok(a.modulo(b));
    }
    if !g.elem(a).is_float() {
        return Ok(a.modulo(b) - rounds_differently(a, b).select(b, 0.0));
    }
    let magnitude = g.emit(a.abs().modulo(b.abs()))?;
    Ok(magnitude.equals(a.abs()).select(a, a.below(0.0).select(-magnitude, magnitude)))
}

fn power(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [base, exponent] = n.first()?;
    let (elem, other) = (g.elem(base), g.elem(exponent));
    let constant = exponent.0.as_literal().map(|literal| literal.to_float());
    let common = match (elem.is_float() || other.is_float(), constant) {
        (_, Some(2.0)) => return Ok(base * base),
        (_, Some(3.0)) if elem.computed_in() == elem => return Ok(base * base * base),
        _ if elem == other => elem,
        (true, _) => Elem::F64,
        (false, _) => Elem::I64,
    };
    Ok(base.cast(common).pow(exponent.cast(common)).cast(elem))
}

fn clip(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let mut clipped = n.input(0)?.into();
    for (position, name, op) in [(1, "min", Max), (2, "max", Min)] {
        let limit = match (n.optional(position), n.attribute(name, Kind::Float)) {
            (Some(limit), _) => g.scalar(limit)?.into(),
            (None, Some(limit)) => f64::from(limit.float).into(),
            (None, None) => continue,
        };
        clipped = Formula::Map(op, vec![clipped, limit]);
    }
    Ok(clipped)
}

fn shrink(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let (bias, limit, elem) = (n.float("bias", 0.0), n.float("lambd", 0.5), g.elem(n.input(0)?));
    let x = g.emit(n.input(0)?.cast(if elem.is_float() { elem } else { Elem::F64 }))?;
    Ok(x.below(-limit).select(x + bias, x.above(limit).select(x - bias, 0.0)).cast(elem))
}

fn dropout(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let x = n.input(0)?;
    if n.optional(2).map(|mode| g.integer(mode)).transpose()?.is_some_and(|mode| mode != 0) {
        return Err(n.unsupported("in training mode"));
    }
    let mask = if n.opset < 10 { g.elem(x) } else { Elem::Bool };
    Ok(list![x, literal(mask, 1.0).broadcast(g.shape(x))])
}
