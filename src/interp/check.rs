//! Decides whether compiled code and the interpreter differ by more than rounding explains.
//!
//! Shapes, integers, NaNs and infinities must agree exactly, and other floats to within a small
//! part of the largest in their array. But cancellation magnifies rounding, and a comparison turns
//! it into a jump, by amounts that no fixed tolerance can know. So when the outputs differ by more,
//! the interpreter runs again with [`Noise`], and each element may be off by a few times as much as
//! noise moved it. An integer that no float decides never moves, and so must be exact.

use super::noise::Noise;
use super::{Rounding, call_with};
use crate::data::{Array, Random};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Elem, Func, Module, Scalar};

/// The difference that needs no explaining, in roundings of the largest element.
const PLAIN_ROUNDINGS: f64 = 64.0;
/// The runs with noise are a sample, so allow this many times the most that they show.
const NOISE_MARGIN: f64 = 4.0;
/// A tie that each run tips with even odds escapes all of these once in 65,000 times.
const RANDOM_RUNS: u64 = 16;

/// All that a call of `func` gives: its `results`, named by position, then its `mut` arguments.
pub fn outputs(func: &Func, results: &[Array], args: &[Array]) -> Vec<(String, Array)> {
    let numbered = results.iter().enumerate().map(|(at, result)| (at.to_string(), result.clone()));
    let params = func.params.iter().map(|&param| &func.values[param]);
    let updated = params.zip(args).filter(|(param, _)| param.ty.is_buffer());
    let named =
        updated.map(|(param, arg)| (param.name.as_deref().unwrap_or("").into(), arg.clone()));
    numbered.chain(named).collect()
}

/// Interprets `func` on `args`, and compares the `compiled` [`outputs`] of the same call with that.
/// If either run stopped with an error, that is the error.
pub fn check(
    module: &Module,
    func: &Func,
    args: &[Array],
    compiled: Result<&[(String, Array)], &Diagnostic>,
) -> Result<()> {
    let (reference, compiled) = match (interpret(module, func, args, None), compiled) {
        (Ok(reference), Ok(compiled)) => (reference, compiled),
        (Err(error), Err(_)) => return Err(error),
        (Err(error), Ok(_)) => return Err(error.note("check failed: the compiled code ran on")),
        (Ok(_), Err(error)) => {
            return Err(error.clone().note("check failed: the interpreter ran on"));
        }
    };
    compare(module, func, args, [("when interpreted", &reference), ("when compiled", compiled)])
}

/// Compares the [`outputs`] that interpreting `func` on `args` gave with those of another way to
/// compute the same. Each comes with the words that an error calls it by.
pub fn compare(
    module: &Module,
    func: &Func,
    args: &[Array],
    sides: [(&str, &[(String, Array)]); 2],
) -> Result<()> {
    let [(_, reference), (_, other)] = sides;
    let mut differences: Vec<_> = (reference.iter().zip(other))
        .enumerate()
        .flat_map(|(output, ((_, wanted), (_, got)))| Difference::find(output, wanted, got))
        .collect();

    let random = (0..RANDOM_RUNS).map(|seed| Noise::Random(Random::new(seed)));
    let mut noises = [Noise::Outward, Noise::Inward].into_iter().chain(random);
    while let Some(first) = differences.first() {
        let Some(mut noise) = noises.next() else {
            let error = first.report(sides).at(func.span);
            return Err(error.note(format!("differences in all: {}", differences.len())));
        };
        // Noise that tips an index out of bounds explains nothing.
        let mut disturb = |op, _: &[Scalar], result| noise.disturb(op, result);
        if let Ok(noisy) = interpret(module, func, args, Some(&mut disturb)) {
            differences.retain(|d| !d.is_explained(&reference[d.output].1, &noisy[d.output].1));
        }
    }
    Ok(())
}

fn interpret(
    module: &Module,
    func: &Func,
    args: &[Array],
    rounding: Option<Rounding>,
) -> Result<Vec<(String, Array)>> {
    let mut args = args.to_vec();
    let results = call_with(module, &func.name, &mut args, rounding, u64::MAX)?;
    Ok(outputs(func, &results, &args))
}

/// A place where compiled code is off by more than plain rounding.
struct Difference {
    output: usize,
    /// The element, or `None` if the shapes differ.
    position: Option<usize>,
    /// How much more it is off by.
    excess: f64,
}

impl Difference {
    fn find(output: usize, wanted: &Array, got: &Array) -> Vec<Difference> {
        if wanted.shape() != got.shape() {
            return vec![Difference { output, position: None, excess: f64::INFINITY }];
        }
        let magnitudes = wanted.iter().map(|x| x.to_float().abs()).filter(|x| x.is_finite());
        let tolerance = relative_tolerance(wanted.elem()) * magnitudes.fold(0.0, f64::max);
        let excesses = wanted.iter().zip(got.iter()).map(|(a, b)| distance(a, b) - tolerance);
        (excesses.enumerate().filter(|&(_, excess)| excess > 0.0))
            .map(|(position, excess)| Difference { output, position: Some(position), excess })
            .collect()
    }

    fn is_explained(&self, wanted: &Array, noisy: &Array) -> bool {
        let is_comparable = wanted.shape() == noisy.shape();
        self.position.map_or(!is_comparable, |at| {
            is_comparable && self.excess <= NOISE_MARGIN * distance(wanted.get(at), noisy.get(at))
        })
    }

    fn report(
        &self,
        [(first, reference), (second, other)]: [(&str, &[(String, Array)]); 2],
    ) -> Diagnostic {
        let ((name, wanted), (_, got)) = (&reference[self.output], &other[self.output]);
        let (place, wanted, got) = match self.position {
            None => (String::new(), wanted.show_type(), got.show_type()),
            Some(at) => {
                let place = format!(" at {:?}", indices(at, wanted.shape()));
                (place, wanted.get(at).to_string(), got.get(at).to_string())
            }
        };
        Diagnostic::error(format!(
            "check failed: output `{name}`{place} is {got} {second}, but {wanted} {first}"
        ))
    }
}

/// A 16-bit float is computed in `f32`, and then rounded once more, one way or the other.
fn relative_tolerance(elem: Elem) -> f64 {
    let epsilon = |elem| {
        let one = Scalar::from_int(elem, 1);
        Scalar::from_bits(elem, one.bits() + 1).to_float() - 1.0
    };
    if elem.is_float() {
        PLAIN_ROUNDINGS * epsilon(elem.computed_in()) + epsilon(elem)
    } else {
        0.0
    }
}

/// How far apart two elements are. A NaN or an infinity is infinitely far from all but its like.
fn distance(a: Scalar, b: Scalar) -> f64 {
    if !a.elem().is_float() {
        return a.to_int().abs_diff(b.to_int()) as f64;
    }
    match (a.to_float(), b.to_float()) {
        (a, b) if a == b || (a.is_nan() && b.is_nan()) => 0.0,
        (a, b) if a.is_nan() || b.is_nan() => f64::INFINITY,
        (a, b) => (a - b).abs(),
    }
}

fn indices(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut indices = shape.to_vec();
    for index in indices.iter_mut().rev() {
        (position, *index) = (position / *index, position % *index);
    }
    indices
}
