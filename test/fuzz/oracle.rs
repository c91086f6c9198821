//! Decides whether a run gave what the language allows, given what the interpreter gives.
//!
//! Equal bits settle most runs. Only for the rest is the program studied: if nothing in it can
//! round differently the bits had to be equal, and otherwise they must be within a bound.

use crate::dice::Dice;
use crate::generate::{Arithmetic, Case};
use torsh_opt::data::Array;
use torsh_opt::diag::{Diagnostic, Result, Source};
use torsh_opt::ir::{self, Elem, Module, Scalar, ScalarOp};
use torsh_opt::{interp, syntax};

/// The runs with noise are a sample, so allow this many times the most that they show.
const NOISE_MARGIN: f64 = 4.0;
const NOISY_RUNS: u64 = 40;

/// The results of a call and then its arguments, or the error that stopped it.
pub type Outcome = Result<Vec<Array>>;

/// Why an outcome is acceptable, from the strongest evidence to none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agreement {
    SameBits,
    SameError,
    ErrorOfUnusedValue,
    WithinRounding,
    /// The language leaves the outcome open, as when rounding can move an overflow.
    Undecided,
}

pub fn outcome(args: &[Array], call: impl FnOnce(&mut [Array]) -> Outcome) -> Outcome {
    let mut args = args.to_vec();
    Ok([call(&mut args)?, args].concat())
}

pub fn interpret(module: &Module, args: &[Array]) -> Outcome {
    outcome(args, |args| interp::call(module, "main", args))
}

/// Parses and verifies.
pub fn load(text: &str) -> Result<Module, String> {
    let source = Source::new("module", text);
    let show = |errors: Vec<Diagnostic>| source.render(&errors[0], false);
    let module = syntax::parse(&source).map_err(show)?;
    let errors = ir::verify(&module);
    if errors.is_empty() { Ok(module) } else { Err(show(errors)) }
}

/// A case, and what the interpreter makes of it as written.
pub struct Oracle<'c> {
    pub case: &'c Case,
    pub module: Module,
    pub wanted: Outcome,
}

impl<'c> Oracle<'c> {
    pub fn new(case: &'c Case) -> Result<Self, String> {
        let module = load(&case.text)?;
        Ok(Self { wanted: interpret(&module, &case.args), module, case })
    }

    pub fn judge(&self, got: &Outcome) -> Result<Agreement, String> {
        let problem = match (&self.wanted, got) {
            (_, Err(error)) if error.message.contains("claim") => return Err(error.to_string()),
            (Err(_), Err(_)) => return Ok(Agreement::SameError),
            (Ok(wanted), Ok(got)) => match difference(wanted, got, is_same) {
                None => return Ok(Agreement::SameBits),
                Some(problem) => problem,
            },
            (Ok(_), Err(error)) => format!("an error was added: {error}"),
            (Err(error), Ok(_)) if self.is_failure_used()? => format!("an error was lost: {error}"),
            (Err(_), Ok(_)) => return Ok(Agreement::ErrorOfUnusedValue),
        };
        let mut study = Study::default();
        _ = self.run_with(&mut |op, args, result| study.observe(op, args, result));
        let is_strict = self.is_strict();
        let is_determined = if is_strict { !study.calls_math } else { study.is_exact() };
        match (&self.wanted, got) {
            _ if study.chooses_zero && study.divides_by_zero => Ok(Agreement::Undecided),
            (Ok(wanted), Ok(got)) if is_determined && study.chooses_zero => {
                difference(wanted, got, |a, b| distance(a, b) == 0.0)
                    .map_or(Ok(Agreement::SameBits), Err)
            }
            _ if is_determined => Err(problem),
            _ if study.leaves_range && !is_strict => Ok(Agreement::Undecided),
            (Ok(wanted), Ok(got)) => self.bound(wanted, got),
            _ if study.decides_by_floats => Ok(Agreement::Undecided),
            _ => Err(problem),
        }
    }

    fn is_strict(&self) -> bool {
        self.case.arithmetic == Arithmetic::Strict
    }

    /// Whether the value that could not be computed makes a difference to the outputs.
    fn is_failure_used(&self) -> Result<bool, String> {
        let [a, b] = [0, 1].map(|value| Case::with_stand_in(self.case.seed, Some(value)));
        Ok(match (Oracle::new(&a)?.wanted, Oracle::new(&b)?.wanted) {
            (Ok(a), Ok(b)) => difference(&a, &b, is_same).is_some(),
            _ => true,
        })
    }

    fn run_with(&self, rounding: interp::Rounding) -> Outcome {
        outcome(&self.case.args, |args| interp::call_rounding(&self.module, "main", args, rounding))
    }

    /// The outputs with every float widened to `f64`.
    fn precise(&self) -> Outcome {
        let widen = |text: String, elem| text.replace(elem, "f64");
        let text = ["bf16", "f16", "f32"].into_iter().fold(self.case.text.clone(), widen);
        let widen =
            |arg: &Array| if arg.elem().is_float() { arg.cast(Elem::F64) } else { Ok(arg.clone()) };
        let args: Vec<_> = self.case.args.iter().map(widen).collect::<Result<_>>()?;
        interpret(&load(&text).map_err(Diagnostic::error)?, &args)
    }

    /// Each element must be about as near to its precise value as it is in some run in which every
    /// op rounds badly. This is stochastic arithmetic: it sees cancellation and tipped comparisons.
    /// Under `-fp=strict` only math functions round badly, so what none feeds must be exact.
    fn bound(&self, wanted: &[Array], got: &[Array]) -> Result<Agreement, String> {
        let precise = if self.is_strict() { Ok(wanted.to_vec()) } else { self.precise() };
        let Ok(precise) = precise else { return Ok(Agreement::Undecided) };
        if let Some(problem) = difference(wanted, got, |_, _| true) {
            return Err(problem);
        }
        let error = |run: &[Array], (output, at): (usize, usize)| {
            distance(run[output].get(at), precise[output].get(at))
        };
        let places =
            (0..got.len()).flat_map(|output| (0..got[output].len()).map(move |at| (output, at)));
        let mut suspects: Vec<_> =
            places.filter(|&at| error(got, at) > NOISE_MARGIN * error(wanted, at)).collect();
        for seed in 0..NOISY_RUNS {
            if suspects.is_empty() {
                break;
            }
            let dice = Dice::new(seed);
            // The first runs err one way, as a long sum of like terms does.
            let lean = || {
                [1.0, -1.0].get(seed as usize).copied().unwrap_or_else(|| dice.fraction().signum())
            };
            let noisy =
                self.run_with(&mut |op, args, result| match self.is_strict() && !is_math(op) {
                    true => result,
                    false => disturb(op, args, result, lean()),
                });
            let Ok(noisy) = noisy else { return Ok(Agreement::Undecided) };
            suspects.retain(|&at| error(got, at) > NOISE_MARGIN * error(&noisy, at));
        }
        let Some(&(output, at)) = suspects.first() else { return Ok(Agreement::WithinRounding) };
        let [got, wanted, precise] = [got, wanted, &precise].map(|run| run[output].get(at));
        Err(format!(
            "output {output} has {got} at {at}, too far from {wanted} (precisely {precise})"
        ))
    }
}

/// What the float ops of one run have in them that lets its outputs vary.
#[derive(Default)]
struct Study {
    /// `min` or `max` met zeros of both signs, and may give either.
    chooses_zero: bool,
    divides_by_zero: bool,
    calls_math: bool,
    /// Something is not an integer, or came from an op that may be approximated.
    rounds: bool,
    /// Something overflowed or underflowed, or came near to it.
    leaves_range: bool,
    decides_by_floats: bool,
    /// The largest result, and all that additions cancelled, as shares of the range in which their
    /// types hold every integer.
    largest: f64,
    cancelled: f64,
}

impl Study {
    fn observe(&mut self, op: ScalarOp, args: &[Scalar], result: Scalar) -> Scalar {
        use ScalarOp::*;
        let floats = || args.iter().filter(|it| it.elem().is_float()).map(|it| it.to_float());
        let (elem, value) = (result.elem(), result.to_float());
        self.decides_by_floats |= !elem.is_float() && floats().next().is_some();
        if !elem.is_float() {
            return result;
        }
        let (a, b) = (args[0].to_float(), args[args.len() - 1].to_float());
        self.chooses_zero |= matches!(op, Min | Max) && a == b && args[0] != args[1];
        self.divides_by_zero |= matches!(op, Div | FloorDiv) && b == 0.0 || op == Pow && a == 0.0;
        self.calls_math |= is_math(op);
        self.rounds |=
            is_math(op) || op == Div || floats().any(|x| x.is_finite() && x.fract() != 0.0);
        let is_normal = |x: f64| Scalar::from_float(elem, x).to_float().is_normal();
        let is_ordinary = floats().all(f64::is_finite) && op != Log && !(op == Div && b == 0.0);
        let is_extreme = !is_normal(value * 16.0) || !is_normal(value * epsilon(elem));
        self.leaves_range |= is_ordinary && value != 0.0 && !value.is_nan() && is_extreme;
        if value.is_finite() {
            self.largest = self.largest.max(value.abs() * epsilon(elem));
            let terms = if op == Fma {
                (a * args[1].to_float()).abs() + b.abs()
            } else {
                a.abs() + b.abs()
            };
            if matches!(op, Add | Sub | Fma) {
                self.cancelled += (terms - value.abs()).abs() * epsilon(elem);
            }
        }
        result
    }

    /// In any order, a partial sum is at most the total plus what cancelled on the way to it.
    fn is_exact(&self) -> bool {
        !self.rounds && !self.leaves_range && self.largest + self.cancelled <= 1.0
    }
}

fn is_math(op: ScalarOp) -> bool {
    use ScalarOp::*;
    matches!(op, Exp | Log | Sin | Cos | Tanh | Erf | Sigmoid | Pow)
}

/// The distance from 1 to the next float.
fn epsilon(elem: Elem) -> f64 {
    Scalar::from_bits(elem, Scalar::from_int(elem, 1).bits() + 1).to_float() - 1.0
}

/// Moves a result, to the side that `lean` says, by as much as optimisation may.
fn disturb(op: ScalarOp, args: &[Scalar], result: Scalar, lean: f64) -> Scalar {
    use ScalarOp::*;
    let (elem, value) = (result.elem(), result.to_float());
    let reach = match op {
        _ if !elem.is_float() || !value.is_finite() => return result,
        // In another order, terms that cancel here are first added to others.
        Add | Sub => args.iter().fold(value.abs(), |most, arg| most.max(arg.to_float().abs())),
        Mul | Div | Fma => value.abs(),
        _ if is_math(op) => 4.0 * value.abs(),
        _ => return result,
    };
    Scalar::from_float(elem, value + lean * reach * epsilon(elem))
}

/// Whether two elements have the same bits, or are both NaN.
pub fn is_same(a: Scalar, b: Scalar) -> bool {
    a == b || a.to_float().is_nan() && b.to_float().is_nan()
}

/// How far apart two elements are. A NaN or an infinity is infinitely far from all but its like.
fn distance(a: Scalar, b: Scalar) -> f64 {
    match (a.to_float(), b.to_float()) {
        _ if !a.elem().is_float() => a.to_int().abs_diff(b.to_int()) as f64,
        (x, y) if x == y || is_same(a, b) => 0.0,
        (x, y) if x.is_nan() || y.is_nan() => f64::INFINITY,
        (x, y) => (x - y).abs(),
    }
}

/// Describes the first place where two runs differ in type, or in elements that do not `agree`.
pub fn difference(
    wanted: &[Array],
    got: &[Array],
    agree: impl Fn(Scalar, Scalar) -> bool,
) -> Option<String> {
    let types = |run: &[Array]| run.iter().map(Array::show_type).collect::<Vec<_>>();
    if types(wanted) != types(got) {
        return Some(format!("the outputs are {:?}, not {:?}", types(got), types(wanted)));
    }
    wanted.iter().zip(got).enumerate().find_map(|(output, (wanted, got))| {
        let at = wanted.iter().zip(got.iter()).position(|(a, b)| !agree(a, b))?;
        Some(format!("output {output} has {} at {at}, not {}", got.get(at), wanted.get(at)))
    })
}
