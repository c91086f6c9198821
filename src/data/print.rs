//! Shows an array as NumPy's `print` does with its default options.

use super::Array;
use crate::ir::{Elem, Scalar};
use std::fmt;

const LINE_WIDTH: usize = 75;
/// An array with more elements is summarised, by [`EDGE_ITEMS`] from each end of each axis.
const MOST_IN_FULL: usize = 1000;
const EDGE_ITEMS: usize = 3;
/// The most digits after the point, in an array.
const PRECISION: usize = 8;

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shape().is_empty() {
            return f.write_str(&alone(self.get(0)));
        }
        if self.is_empty() {
            return f.write_str("[]");
        }
        let axes: Vec<_> = self.shape().iter().map(|&extent| shown(extent, self.len())).collect();
        let positions = axes.iter().zip(self.shape()).fold(vec![0], |outer, (axis, extent)| {
            let row = |start: usize| axis.iter().flatten().map(move |index| start * extent + index);
            outer.into_iter().flat_map(row).collect()
        });
        let elements: Vec<_> = positions.into_iter().map(|position| self.get(position)).collect();
        write_list(f, &axes, 1, &mut aligned(&elements).into_iter())
    }
}

/// The indices to show of an axis. `None` stands for those left out.
fn shown(extent: usize, element_count: usize) -> Vec<Option<usize>> {
    if element_count <= MOST_IN_FULL || extent <= 2 * EDGE_ITEMS {
        return (0..extent).map(Some).collect();
    }
    let last = (extent - EDGE_ITEMS..extent).map(Some);
    (0..EDGE_ITEMS).map(Some).chain([None]).chain(last).collect()
}

/// Writes the list whose bracket is the `depth`th that is open.
fn write_list(
    f: &mut fmt::Formatter<'_>,
    axes: &[Vec<Option<usize>>],
    depth: usize,
    words: &mut impl Iterator<Item = String>,
) -> fmt::Result {
    let (indent, inner) = (" ".repeat(depth), &axes[1..]);
    let mut text = String::new();
    f.write_str("[")?;
    for (count, index) in axes[0].iter().enumerate() {
        if inner.is_empty() {
            let word = index.and_then(|_| words.next()).unwrap_or("...".into());
            // The line has room for all its opening and closing brackets.
            if count > 0 && 2 * depth + text.len() + 1 + word.len() > LINE_WIDTH {
                write!(f, "{}\n{indent}", std::mem::take(&mut text).trim_end())?;
            } else if count > 0 {
                text.push(' ');
            }
            text += &word;
            continue;
        }
        if count > 0 {
            write!(f, "{}{indent}", "\n".repeat(inner.len()))?;
        }
        match index {
            Some(_) => write_list(f, inner, depth + 1, words)?,
            None => f.write_str("...")?,
        }
    }
    write!(f, "{text}]")
}

/// A scalar outside any array.
fn alone(scalar: Scalar) -> String {
    match scalar.elem() {
        Elem::Bool => if scalar.is_true() { "True" } else { "False" }.into(),
        elem if elem.is_integer() || !scalar.to_float().is_finite() => scalar.to_string(),
        elem => {
            let value = shortest(scalar);
            let limit = if elem == Elem::F64 { 1e16 } else { positional_limit(elem) };
            if value == 0.0 || (1e-4..limit).contains(&value.abs()) {
                return format!("{value:?}");
            }
            let (mantissa, exponent) = split_exponent(&format!("{value:e}"));
            format!("{mantissa}e{exponent:+03}")
        }
    }
}

/// The elements as words of one width, with their points in line.
fn aligned(elements: &[Scalar]) -> Vec<String> {
    let elem = elements[0].elem();
    let is_decimal = |scalar: &Scalar| elem.is_float() && scalar.to_float().is_finite();
    let finite: Vec<_> = elements.iter().copied().filter(is_decimal).collect();
    let write = if needs_exponent(&finite) { scientific } else { positional };
    let mut decimals = write(&finite).into_iter();
    let word = |scalar: &Scalar| is_decimal(scalar).then(|| decimals.next()).flatten();
    let words: Vec<_> = (elements.iter().map(word).zip(elements))
        .map(|(decimal, &scalar)| decimal.unwrap_or_else(|| alone(scalar)))
        .collect();
    let least = if elem == Elem::Bool { "False".len() } else { 0 };
    let width = words.iter().map(String::len).fold(least, usize::max);
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

fn needs_exponent(floats: &[Scalar]) -> bool {
    let magnitudes = || floats.iter().map(|x| x.to_float().abs()).filter(|&x| x > 0.0);
    let (Some(least), Some(greatest)) =
        (magnitudes().reduce(f64::min), magnitudes().reduce(f64::max))
    else {
        return false;
    };
    let elem = floats[0].elem();
    let rounded = |value| Scalar::from_float(elem, value).to_float();
    greatest >= positional_limit(elem) || least < rounded(1e-4) || rounded(greatest / least) > 1e3
}

/// The magnitude from which a type has too few digits to write without an exponent.
fn positional_limit(elem: Elem) -> f64 {
    match elem {
        Elem::F64 => 1e8,
        Elem::F32 => 1e6,
        _ => 1e3,
    }
}

fn positional(floats: &[Scalar]) -> Vec<String> {
    let write = |&float: &Scalar| {
        let digits = fraction_digits(&shortest(float).to_string());
        let value = if digits > PRECISION { float.to_float() } else { shortest(float) };
        format!("{value:.*}", digits.clamp(1, PRECISION)).trim_end_matches('0').to_owned()
    };
    let words: Vec<_> = floats.iter().map(write).collect();
    let most = words.iter().map(|word| fraction_digits(word)).max().unwrap_or(0);
    words.iter().map(|word| word.clone() + &" ".repeat(most - fraction_digits(word))).collect()
}

fn scientific(floats: &[Scalar]) -> Vec<String> {
    let needed = |&float: &Scalar| {
        let (mantissa, _) = split_exponent(&format!("{:.PRECISION$e}", shortest(float)));
        fraction_digits(mantissa.trim_end_matches('0'))
    };
    let digits = floats.iter().map(needed).max().unwrap_or(0);
    let parts: Vec<_> =
        floats.iter().map(|x| split_exponent(&format!("{:.digits$e}", x.to_float()))).collect();
    let width = if parts.iter().any(|(_, exponent)| exponent.abs() >= 100) { 4 } else { 3 };
    let point = if digits == 0 { "." } else { "" };
    parts.iter().map(|(mantissa, power)| format!("{mantissa}{point}e{power:+0width$}")).collect()
}

/// The number with the fewest digits that rounds to this finite float.
fn shortest(float: Scalar) -> f64 {
    let exact = float.to_float();
    (0..f64::DIGITS as usize)
        .filter_map(|digits| format!("{exact:.digits$e}").parse().ok())
        .find(|&near| Scalar::from_float(float.elem(), near) == float)
        .unwrap_or(exact)
}

fn fraction_digits(number: &str) -> usize {
    number.split_once('.').map_or(0, |(_, fraction)| fraction.len())
}

fn split_exponent(number: &str) -> (String, i32) {
    let (mantissa, exponent) = number.split_once('e').expect("written with an exponent");
    (mantissa.into(), exponent.parse().expect("an exponent is an integer"))
}
