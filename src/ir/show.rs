//! The text of names, literals, expressions and types, for messages and for the printer.

use super::{Atom, Elem, Expr, Form, Operand, ResultType, Scalar, Term, Type, Value, Values};

/// Appends formatted text to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {
        _ = std::fmt::Write::write_fmt(&mut *$out, format_args!($($format)*))
    };
}
pub(crate) use put;

impl Values {
    /// A type, for a message: `mut f32[M, N - 1]`.
    pub fn show_type(&self, ty: &Type) -> String {
        text(|out| self.write_type(out, ty, None))
    }

    /// The declared type of a result, for a message: `f32[N, ?]`.
    pub fn show_result(&self, result: &ResultType) -> String {
        text(|out| self.write_result(out, result))
    }

    /// An expression, for a message: `%i * K + %k`.
    pub fn show_expr(&self, expr: &Expr) -> String {
        text(|out| self.write_expr(out, expr))
    }

    /// A shape, for a message: `[M, 3]`.
    pub fn show_shape(&self, shape: &[Expr]) -> String {
        text(|out| write_list(out, "[", shape, "]", |out, size| self.write_expr(out, size)))
    }

    /// An operand, for a message: `%x`, `N` or `1.5`. A value with no name is `%_`.
    pub fn show_operand(&self, operand: impl Into<Operand>) -> String {
        text(|out| self.write_operand(out, operand.into()))
    }
}

impl Spelling for Values {
    fn write_value(&self, out: &mut String, value: Value) {
        let sigil = if self.is_size(value) { "" } else { "%" };
        write_name(out, sigil, self[value].name.as_deref().unwrap_or("_"));
    }

    fn is_size(&self, value: Value) -> bool {
        self[value].least.is_some()
    }

    fn position(&self, value: Value) -> u32 {
        value.as_u32()
    }
}

/// A way to name values, from which the text of all that mentions them follows.
pub(crate) trait Spelling {
    /// Appends a value's name, with its sigil.
    fn write_value(&self, out: &mut String, value: Value);

    /// Whether a value is one of the function's sizes.
    fn is_size(&self, value: Value) -> bool;

    /// Where a value is defined among the others. This, and never its id, orders terms and factors.
    fn position(&self, value: Value) -> u32;

    /// Appends an operand.
    fn write_operand(&self, out: &mut String, operand: Operand) {
        match operand {
            Operand::Value(value) => self.write_value(out, value),
            Operand::Literal(literal) => write_literal(out, literal),
            Operand::Lanes(lanes) => write_atom(self, out, &Atom::Lanes(lanes)),
        }
    }

    /// Appends a type. An axis that only the value `own` itself can tell is `?`.
    fn write_type(&self, out: &mut String, ty: &Type, own: Option<Value>) {
        out.push_str(if ty.is_buffer() { "mut " } else { "" });
        out.push_str(ty.elem.name());
        match &ty.form {
            Form::Scalar => {}
            Form::Vector(lanes) => put!(out, "x{lanes}"),
            Form::Tensor(shape) | Form::Buffer(shape) => {
                write_list(out, "[", shape.iter(), "]", |out, size| match size.as_atom() {
                    Some(Atom::Dim(value, _)) if Some(*value) == own => out.push('?'),
                    _ => self.write_expr(out, size),
                })
            }
        }
    }

    /// Appends the declared type of a result.
    fn write_result(&self, out: &mut String, result: &ResultType) {
        out.push_str(result.elem.name());
        if !result.shape.is_empty() {
            write_list(out, "[", &result.shape, "]", |out, size| match size {
                Some(size) => self.write_expr(out, size),
                None => out.push('?'),
            });
        }
    }

    /// Appends an expression, with what it adds before what it subtracts: `N - %i - 1`.
    fn write_expr(&self, out: &mut String, expr: &Expr) {
        if let Some(constant) = expr.as_constant() {
            return put!(out, "{constant}");
        }
        if let Some(atom) = expr.as_atom() {
            return write_atom(self, out, atom);
        }
        let mut summands: Vec<_> = expr.terms().iter().map(|term| summand(self, term)).collect();
        summands.sort();
        if expr.constant_term() != 0 {
            let constant = Summand::new(Vec::new(), expr.constant_term());
            let leads = summands[0].subtracted && !constant.subtracted;
            summands.insert(if leads { 0 } else { summands.len() }, constant);
        }
        for (position, Summand { subtracted, factors, magnitude }) in summands.iter().enumerate() {
            out.push_str(match (position, subtracted) {
                (0, false) => "",
                (0, true) => "-",
                (_, false) => " + ",
                (_, true) => " - ",
            });
            let number = (*magnitude != 1 || factors.is_empty()).then(|| magnitude.to_string());
            let factors = factors.iter().map(|factor| factor.text.as_str());
            out.push_str(&factors.chain(number.as_deref()).collect::<Vec<_>>().join(" * "));
        }
    }
}

/// A term as it is written. The derived order is the order in the text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Summand {
    subtracted: bool,
    factors: Vec<Factor>,
    magnitude: i64,
}

impl Summand {
    fn new(factors: Vec<Factor>, coefficient: i64) -> Self {
        // The least integer has no positive counterpart, so it is added as it is.
        let magnitude = coefficient.wrapping_abs();
        Self { subtracted: magnitude != coefficient, factors, magnitude }
    }
}

/// An atom as it is written. Variables come before the sizes that scale them: `%i * K`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Factor {
    group: u8,
    position: u32,
    text: String,
}

fn summand(names: &(impl Spelling + ?Sized), term: &Term) -> Summand {
    let factor = |atom: &Atom| {
        let (group, position) = match *atom {
            Atom::Value(value) if !names.is_size(value) => (0, names.position(value)),
            Atom::Apply(..) => (1, 0),
            Atom::Lanes(_) => (2, 0),
            Atom::Value(value) | Atom::Dim(value, _) => (3, names.position(value)),
        };
        Factor { group, position, text: text(|out| write_atom(names, out, atom)) }
    };
    let mut factors: Vec<_> = term.factors.iter().map(factor).collect();
    factors.sort();
    Summand::new(factors, term.coefficient)
}

fn write_atom(names: &(impl Spelling + ?Sized), out: &mut String, atom: &Atom) {
    match atom {
        Atom::Value(value) => names.write_value(out, *value),
        Atom::Dim(value, axis) => {
            out.push_str("dim(");
            names.write_value(out, *value);
            put!(out, ", {axis})");
        }
        Atom::Lanes(lanes) => put!(out, "lanes({lanes})"),
        Atom::Apply(function, args) => {
            let mut args = args
                .each_ref()
                .map(|arg| (arg.as_constant().is_some(), text(|out| names.write_expr(out, arg))));
            if !function.divides() {
                args.sort();
            }
            put!(out, "{}({}, {})", function.op().name(), args[0].1, args[1].1);
        }
    }
}

/// What `write` appends to an empty string.
fn text(write: impl FnOnce(&mut String)) -> String {
    let mut out = String::new();
    write(&mut out);
    out
}

/// Appends `items` between `open` and `close`, with commas.
pub(crate) fn write_list<T>(
    out: &mut String,
    open: &str,
    items: impl IntoIterator<Item = T>,
    close: &str,
    mut write: impl FnMut(&mut String, T),
) {
    out.push_str(open);
    for (position, item) in items.into_iter().enumerate() {
        out.push_str(if position == 0 { "" } else { ", " });
        write(out, item);
    }
    out.push_str(close);
}

/// Appends a name after its sigil, in quotes if it needs them.
pub(crate) fn write_name(out: &mut String, sigil: &str, name: &str) {
    out.push_str(sigil);
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        out.push_str(name);
    } else {
        write_quoted(out, name);
    }
}

/// Each character that is escaped in quotes, and the letter after its backslash.
pub(crate) const ESCAPES: [(char, char); 5] =
    [('"', '"'), ('\\', '\\'), ('\n', 'n'), ('\r', 'r'), ('\t', 't')];

/// Appends text in quotes.
pub(crate) fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        match ESCAPES.iter().find(|escape| escape.0 == character) {
            Some(&(_, letter)) => out.extend(['\\', letter]),
            None => out.push(character),
        }
    }
    out.push('"');
}

/// How many bits of a float's significand are stored. In a NaN they are its payload.
pub(crate) fn significand_bits(elem: Elem) -> u32 {
    Scalar::from_float(elem, f64::INFINITY).bits().trailing_zeros()
}

/// Appends a literal that reads back to the same bits: a NaN has its sign and any odd payload.
pub(crate) fn write_literal(out: &mut String, literal: Scalar) {
    let elem = literal.elem();
    if !(elem.is_float() && literal.to_float().is_nan()) {
        return put!(out, "{literal}");
    }
    let is_negative = literal.bits() >> (8 * elem.bytes() - 1) == 1;
    out.push_str(if is_negative { "-nan" } else { "nan" });
    let quiet = 1 << (significand_bits(elem) - 1);
    let payload = literal.bits() % (2 * quiet);
    if payload != quiet {
        put!(out, "({payload:#x})");
    }
}
