//! Fourier transforms and their windows.

use super::common::*;
use Elem::F64;
use std::f64::consts::TAU;

pub const OPS: &[Translation] = &[
    one("HannWindow", "output_datatype periodic", |g, n| window(g, n, &[0.5, -0.5])),
    one("BlackmanWindow", "output_datatype periodic", |g, n| window(g, n, &[0.42, -0.5, 0.08])),
    one("HammingWindow", "alpha beta output_datatype periodic", |g, n| {
        let (alpha, beta) = if n.opset < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
        window(g, n, &[n.float("alpha", alpha), -n.float("beta", beta)])
    }),
    one("DFT", "axis inverse onesided", dft),
    one("STFT", "onesided", stft),
];

/// The angle of so many `parts` of a `whole` turn.
fn angle(parts: Expr, whole: &Expr) -> Formula {
    Formula::from(parts).cast(F64) * TAU / Formula::from(whole).cast(F64)
}

/// A sum of cosines, with a coefficient for each multiple of the window's frequency.
fn window(g: &mut Emitter, n: &Node, coefficients: &[f64]) -> Result<Formula> {
    let (size, elem) = (g.size(n.input(0)?)?, n.elem("output_datatype")?.unwrap_or(Elem::F32));
    let period = &size - i64::from(!n.flag("periodic", true));
    g.stage(&[size], |_, at| {
        let waves = coefficients[1..].iter().zip(1..);
        let waves =
            waves.map(|(&factor, multiple)| angle(&at[0] * multiple, &period).cos() * factor);
        Ok(waves.fold(Formula::from(coefficients[0]), |sum, wave| sum + wave).cast(elem))
    })
}

fn dft(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let x = n.input(0)?;
    let axis = n.optional(2).map(|axis| g.integer(axis)).transpose()?.or(n.int("axis"));
    let axis = g.axis(x, axis.unwrap_or(if n.opset < 20 { 1 } else { -2 }))?;
    let (is_inverse, is_halved) = (n.flag("inverse", false), n.flag("onesided", false));
    let given = g.shape(x).swap_remove(axis);
    let length = match n.optional(1) {
        Some(length) => g.size(length)?,
        None if is_inverse && is_halved => (given - 1) * 2,
        None => given,
    };
    transform(g, x, axis, &length, is_inverse, is_halved)
}

fn stft(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let ([x, step], window) = (n.first()?, n.optional(2));
    let (step, [batch, samples, parts]) = (g.size(step)?, g.dims(x)?);
    let length = match (n.optional(3), window) {
        (Some(length), _) => g.size(length)?,
        (None, Some(window)) => g.dims::<1>(window)?[0].clone(),
        (None, None) => samples.clone(),
    };
    g.check(Fault::BadStep, &step, &0.into());
    let shape = [batch, (samples - &length).floor_div(&step) + 1, length.clone(), parts];
    let frames = g.stage(&shape, |_, at| Ok(x.at([&at[0], &(&at[1] * step + &at[2]), &at[3]])))?;
    let frames =
        g.emit(window.into_iter().fold(frames, |frames, it| frames * it.unsqueeze([1])))?;
    transform(g, frames, 2, &length, false, n.flag("onesided", true))
}

/// The transform of `x` along `axis`, by its definition and in `f64`. The last axis has the real
/// part and perhaps the imaginary one. A spectrum that `is_halved` leaves out its mirror image.
fn transform(
    g: &mut Emitter,
    x: Tensor,
    axis: usize,
    length: &Expr,
    is_inverse: bool,
    is_halved: bool,
) -> Result<Formula> {
    let (mut shape, last) = (g.shape(x), g.rank(x) - 1);
    if axis == last || !(shape[last].is(1) || shape[last].is(2)) {
        return Err(g.misfit("end in another axis, of size 1 or 2", x));
    }
    // What each part of a term adds to each part of the sum, for each angle.
    let rotations = g.stage(&[length.clone(), 2.into(), 2.into()], |g, at| {
        let angle = g.emit(angle(at[0].clone(), length))?;
        let sign = Formula::from((&at[2] - &at[1]) * if is_inverse { 1 } else { -1 }).cast(F64);
        Ok(Formula::from(&at[1]).equals(&at[2]).select(angle.cos(), angle.sin() * sign))
    })?;
    let (rotations, elem) = (g.emit(rotations)?, g.elem(x));
    let (half, mirrors) = (length.floor_div(2) + 1, is_inverse && is_halved);
    let terms = [shape[axis].at_most(if mirrors { &half } else { length }), shape[last].clone()];
    shape[axis] = if is_halved && !is_inverse { half } else { length.clone() };
    shape[last] = if mirrors { 1 } else { 2 }.into();
    g.stage(&shape, |g, at| {
        let sum = g.reduce(Combiner::Add, &terms, |_, term| {
            let mut source = at.to_vec();
            (source[axis], source[last]) = (term[0].clone(), term[1].clone());
            let turn = (&term[0] * &at[axis]).modulo(length);
            let product = x.at(source).cast(F64) * rotations.at([&turn, &term[1], &at[last]]);
            let is_own_image = Formula::from((&term[0] * 2).modulo(length)).equals(0);
            Ok(if mirrors {
                product * is_own_image.select(literal(F64, 1.0), 2.0)
            } else {
                product
            })
        })?;
        Ok(if is_inverse { sum / Formula::from(length).cast(F64) } else { sum }.cast(elem))
    })
}
