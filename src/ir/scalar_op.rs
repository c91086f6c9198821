//! The elementwise ops: one table gives each its name, operands, doc and exact meaning.

use super::{Elem, Fault, Scalar};

/// The element types that an op accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Every type.
    Any,
    /// Integers and floats.
    Number,
    /// Floats.
    Float,
    /// Integers.
    Integer,
    /// Integers and `bool`.
    Bits,
}

impl Domain {
    /// Whether `elem` is one of them.
    pub fn contains(self, elem: Elem) -> bool {
        match self {
            Domain::Any => true,
            Domain::Number => elem != Elem::Bool,
            Domain::Float => elem.is_float(),
            Domain::Integer => elem.is_integer(),
            Domain::Bits => !elem.is_float(),
        }
    }

    /// The types in words, for messages.
    pub fn describe(self) -> &'static str {
        match self {
            Domain::Any => "any type",
            Domain::Number => "integers or floats",
            Domain::Float => "floats",
            Domain::Integer => "integers",
            Domain::Bits => "integers or `bool`",
        }
    }
}

macro_rules! scalar_ops {
    ($($op:ident $name:literal $arity:literal $domain:ident $doc:literal;)*) => {
        /// An op on elements. It applies to scalars, to vectors and, broadcasting, to tensors.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum ScalarOp {
            $(#[doc = $doc] $op,)*
            /// Converts to a type; it is written as that type's name.
            Cast(Elem),
            /// Reads the same bits as another type of the same size.
            Bitcast(Elem),
        }

        impl ScalarOp {
            /// Every op but the casts, with what it computes.
            pub const TABLE: &[(ScalarOp, &str)] = &[$((ScalarOp::$op, $doc)),*];

            /// The op with this name in `.tir` text.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$op),)*
                    _ => Elem::from_name(name).map(Self::Cast),
                }
            }

            fn row(self) -> (&'static str, usize, Domain) {
                match self {
                    $(Self::$op => ($name, $arity, Domain::$domain),)*
                    Self::Cast(to) => (to.name(), 1, Domain::Any),
                    Self::Bitcast(_) => ("bitcast", 1, Domain::Number),
                }
            }
        }
    };
}

scalar_ops! {
    Copy "copy" 1 Any "The operand; of a buffer, its contents at this moment.";
    Add "add" 2 Number "`a + b`. Integers wrap.";
    Sub "sub" 2 Number "`a - b`. Integers wrap.";
    Mul "mul" 2 Number "`a * b`. Integers wrap.";
    Div "div" 2 Float "`a / b`.";
    Fma "fma" 3 Float "`a * b + c`, rounded once.";
    Neg "neg" 1 Number "`-a`. Integers wrap.";
    Abs "abs" 1 Number "The magnitude. The least integer stays as it is.";
    Min "min" 2 Any "The smaller, or NaN if either is.";
    Max "max" 2 Any "The larger, or NaN if either is.";
    Pow "pow" 2 Number "`a` to the power `b`. On integers it wraps, and truncates if `b < 0`.";
    Mod "mod" 2 Number "The remainder of `floordiv`, with the sign of `b`.";
    FloorDiv "floordiv" 2 Number "The quotient, rounded toward minus infinity.";
    Select "select" 3 Any "`b` where `a` is true, else `c`.";
    Lt "lt" 2 Any "`a < b`.";
    Le "le" 2 Any "`a <= b`.";
    Gt "gt" 2 Any "`a > b`.";
    Ge "ge" 2 Any "`a >= b`.";
    Eq "eq" 2 Any "`a == b`.";
    Ne "ne" 2 Any "`a != b`, which is true if either is NaN.";
    And "and" 2 Bits "Bitwise and.";
    Or "or" 2 Bits "Bitwise or.";
    Xor "xor" 2 Bits "Bitwise exclusive or.";
    Not "not" 1 Bits "Every bit flipped.";
    Shl "shl" 2 Integer "Shifts left. An over-wide or negative count shifts everything out.";
    Shr "shr" 2 Integer "Shifts right, keeping the sign. Counts are as for `shl`.";
    Floor "floor" 1 Float "Rounds down.";
    Ceil "ceil" 1 Float "Rounds up.";
    Round "round" 1 Float "Rounds to the nearest integer, ties to even.";
    Sqrt "sqrt" 1 Float "The square root.";
    Exp "exp" 1 Float "The exponential.";
    Log "log" 1 Float "The natural logarithm.";
    Sin "sin" 1 Float "The sine, of radians.";
    Cos "cos" 1 Float "The cosine, of radians.";
    Tanh "tanh" 1 Float "The hyperbolic tangent.";
    Erf "erf" 1 Float "The error function.";
    Sigmoid "sigmoid" 1 Float "`1 / (1 + exp(-a))`.";
}

use ScalarOp::*;

impl ScalarOp {
    /// The name in `.tir` text.
    pub fn name(self) -> &'static str {
        self.row().0
    }

    /// A call, with its operands named as in its doc.
    pub fn usage(self) -> String {
        format!("{}({})", self.name(), ["%a", "%b", "%c"][..self.arity()].join(", "))
    }

    /// How many operands it takes.
    pub fn arity(self) -> usize {
        self.row().1
    }

    /// What its operands' type may be. They share one type, apart from `select`'s condition.
    pub fn domain(self) -> Domain {
        self.row().2
    }

    /// Whether it is one of the six comparisons.
    pub fn is_comparison(self) -> bool {
        matches!(self, Lt | Le | Gt | Ge | Eq | Ne)
    }

    /// Whether it has two operands, whose order makes no difference.
    pub fn is_commutative(self) -> bool {
        matches!(self, Add | Mul | Min | Max | Eq | Ne | And | Or | Xor)
    }

    /// The result's type when the last operand's is `operand`.
    pub fn result_elem(self, operand: Elem) -> Elem {
        match self {
            Cast(to) | Bitcast(to) => to,
            _ if self.is_comparison() => Elem::Bool,
            _ => operand,
        }
    }

    /// Applies it. This is the op's definition, for the interpreter and the constant folder.
    pub fn eval(self, args: &[Scalar]) -> Result<Scalar, Fault> {
        let elem = args[0].elem();
        let arg = |position: usize| args[position.min(args.len() - 1)];
        Ok(match self {
            Copy => args[0],
            Select => args[if args[0].is_true() { 1 } else { 2 }],
            Cast(to) => args[0].cast(to),
            Bitcast(to) => Scalar::from_bits(to, args[0].bits()),
            _ if self.is_comparison() && elem.is_float() => {
                self.compare(arg(0).to_float(), arg(1).to_float()).into()
            }
            _ if self.is_comparison() => self.compare(arg(0).to_int(), arg(1).to_int()).into(),
            _ if elem.is_float() => {
                let operands = [0, 1, 2].map(|position| arg(position).to_float());
                Scalar::from_float(elem.computed_in(), self.on_floats(elem, operands)).cast(elem)
            }
            _ => Scalar::from_int(elem, self.on_integers(elem, arg(0).to_int(), arg(1).to_int())?),
        })
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Lt => a < b,
            Le => a <= b,
            Gt => a > b,
            Ge => a >= b,
            Eq => a == b,
            _ => a != b,
        }
    }

    /// `f64` has over twice the digits of `f32`, so rounding its `+ - * / sqrt` again is exact.
    fn on_floats(self, elem: Elem, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Fma if elem == Elem::F64 => a.mul_add(b, c),
            Fma => (a as f32).mul_add(b as f32, c as f32).into(),
            Neg => -a,
            Abs => a.abs(),
            Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max => a.max(b),
            Pow => a.powf(b),
            Mod => float_divmod(a, b).1,
            FloorDiv => float_divmod(a, b).0,
            Floor => a.floor(),
            Ceil => a.ceil(),
            Round => a.round_ties_even(),
            Sqrt => a.sqrt(),
            Exp => a.exp(),
            Log => a.ln(),
            Sin => a.sin(),
            Cos => a.cos(),
            Tanh => a.tanh(),
            Erf => libm::erf(a),
            Sigmoid if a < 0.0 => a.exp() / (1.0 + a.exp()),
            Sigmoid => 1.0 / (1.0 + (-a).exp()),
            _ => unreachable!("`{}` does not apply to floats", self.name()),
        }
    }

    /// The exact result, or one with the same low 64 bits.
    fn on_integers(self, elem: Elem, a: i128, b: i128) -> Result<i128, Fault> {
        let shift = if (0..64).contains(&b) { b as u32 } else { 64 };
        Ok(match self {
            Add => a + b,
            Sub => a - b,
            Mul => a.wrapping_mul(b),
            Neg => -a,
            Abs => a.abs(),
            Min => a.min(b),
            Max => a.max(b),
            Pow => integer_power(a, b),
            Mod | FloorDiv if b == 0 => return Err(Fault::DivisionByZero),
            Mod => a - b * floor_div(a, b),
            FloorDiv => floor_div(a, b),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Not if elem == Elem::Bool => 1 - a,
            Not => !a,
            Shl => a << shift,
            Shr => a >> shift,
            _ => unreachable!("`{}` does not apply to integers", self.name()),
        })
    }
}

fn floor_div(a: i128, b: i128) -> i128 {
    (a * b.signum()).div_euclid(b.abs())
}

fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent < 0 && base.abs() != 1 {
        return 0;
    }
    (0..64).rev().fold(1, |power: i128, bit| {
        let factor = if exponent >> bit & 1 == 1 { base } else { 1 };
        power.wrapping_mul(power).wrapping_mul(factor)
    })
}

/// The floored quotient and its remainder, both derived from the exact truncated remainder.
fn float_divmod(a: f64, b: f64) -> (f64, f64) {
    let truncated = a % b;
    let wrong_side = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let quotient = ((a - truncated) / b).round_ties_even() - f64::from(u8::from(wrong_side));
    let remainder = if wrong_side { truncated + b } else { truncated };
    (if b == 0.0 { a / b } else { quotient.copysign(a / b) }, remainder.copysign(b))
}

/// How a reduction combines its terms. Each is associative and commutative, but for rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Combiner {
    Add, Mul, Min, Max, And, Or,
    /// A sum that starts from -0.0, so that adding it to a running total keeps a zero's sign.
    AddOnto,
}

impl Combiner {
    /// Every combiner.
    pub const ALL: [Self; 7] =
        [Self::Add, Self::Mul, Self::Min, Self::Max, Self::And, Self::Or, Self::AddOnto];

    /// The name in `.tir` text.
    pub fn name(self) -> &'static str {
        if self == Self::AddOnto { "add_onto" } else { self.op().name() }
    }

    /// The op that combines two terms.
    pub fn op(self) -> ScalarOp {
        [Add, Mul, Min, Max, And, Or, Add][self as usize]
    }

    /// The result over no terms.
    pub fn identity(self, elem: Elem) -> Scalar {
        match self {
            Self::Add | Self::Or => Scalar::zero(elem),
            Self::AddOnto => Scalar::from_float(elem, -0.0),
            Self::Mul => Scalar::from_int(elem, 1),
            Self::Min => Scalar::from_float(elem, f64::INFINITY),
            Self::Max if elem == Elem::Bool => false.into(),
            Self::Max => Scalar::from_float(elem, f64::NEG_INFINITY),
            Self::And => Scalar::from_int(elem, -1),
        }
    }

    /// The type in which the interpreter, and `-fp=strict`, combine terms of type `elem` in order.
    pub fn exact_accumulator(self, elem: Elem) -> Elem {
        match self {
            Self::Add | Self::AddOnto if elem.is_float() => Elem::F64,
            _ => elem.computed_in(),
        }
    }
}
