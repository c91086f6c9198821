//! `-check-each`: calls every function on random inputs, before the passes and after each of them.

use crate::cli::inputs::Inputs;
use crate::data::{Array, Random};
use crate::diag::{Diagnostic, Result};
use crate::interp;
use crate::ir::{Func, Module};
use crate::passes::Pass;
use std::rc::Rc;

/// No size is larger. It is past two of the widest `f32` vectors, and leaves a remainder.
const MOST_EXTENT: u64 = 37;

/// Nor is the product of all sizes much larger than this, so that interpreting stays quick.
const MOST_POINTS: f64 = 10_000.0;

/// A `while` loop need not end on random inputs, or after a wrong pass.
const MOST_REPEATS: u64 = 100_000;

/// The calls to repeat after each pass.
pub struct Trials(Vec<Subject>);

/// A function as it was at first, and the calls of it.
struct Subject {
    module: Rc<Module>,
    position: usize,
    /// Those that ran to the end. An optimisation may remove an error, so the others prove nothing.
    trials: Vec<Trial>,
    /// What stopped the last of the others.
    failure: Option<Diagnostic>,
}

struct Trial {
    sizes: Sizes,
    args: Vec<Array>,
    outputs: Vec<(String, Array)>,
}

type Sizes = Vec<(String, u64)>;

impl Trials {
    pub fn new(module: &Module) -> Self {
        let module = Rc::new(module.clone());
        Self((0..module.funcs.len()).map(|at| Subject::new(module.clone(), at)).collect())
    }

    /// A line for each function that no trial covers.
    pub fn warnings(&self) -> String {
        let warning = |subject: &Subject| {
            let (name, failure) = (&subject.func().name, subject.failure.as_ref()?);
            Some(format!(
                "warning: `-check-each` found no inputs on which `@{name}` runs: {failure}\n"
            ))
        };
        self.0.iter().filter(|subject| subject.trials.is_empty()).filter_map(warning).collect()
    }

    /// Makes each call again on the module that `pass` has left.
    pub fn repeat(&mut self, pass: &Pass, module: &Module) -> Result<()> {
        let mut copy = None;
        for subject in &mut self.0 {
            let name = &subject.func().name;
            let Some(at) = module.funcs.iter().position(|it| it.name == *name) else { continue };
            if signature(&module.funcs[at]) == signature(subject.func()) {
                subject.repeat(pass, module, &module.funcs[at])?;
            } else {
                // `specialize` was asked to change it, and so it starts afresh.
                let copy = copy.get_or_insert_with(|| Rc::new(module.clone()));
                *subject = Subject::new(copy.clone(), at);
            }
        }
        Ok(())
    }
}

impl Subject {
    fn new(module: Rc<Module>, position: usize) -> Self {
        let func = &module.funcs[position];
        let (mut trials, mut failure) = (Vec::new(), None);
        for (round, sizes) in (0..).zip(draw_sizes(func)) {
            let args = Inputs::random(sizes.clone(), round << u32::BITS).arguments(func);
            match args.and_then(|args| Ok((call(&module, func, &args, MOST_REPEATS)?, args))) {
                Ok((outputs, args)) => trials.push(Trial { sizes, args, outputs }),
                Err(error) => failure = Some(error),
            }
        }
        Self { module, position, trials, failure }
    }

    fn func(&self) -> &Func {
        &self.module.funcs[self.position]
    }

    fn repeat(&self, pass: &Pass, module: &Module, func: &Func) -> Result<()> {
        for Trial { sizes, args, outputs } in &self.trials {
            // Rounding may make a loop run for a little longer.
            let outcome = call(module, func, args, 2 * MOST_REPEATS).and_then(|new| {
                let sides = [("at the start", &outputs[..]), ("now", &new[..])];
                interp::compare(&self.module, self.func(), args, sides)
            });
            outcome.map_err(|cause| {
                let sizes: Vec<_> = sizes.iter().map(|(name, n)| format!("{name} = {n}")).collect();
                let sizes = (!sizes.is_empty()).then(|| format!("with {}", sizes.join(", ")));
                Diagnostic {
                    message: format!("`{}` changes the result of `@{}`", pass.name, func.name),
                    notes: [cause.message].into_iter().chain(cause.notes).chain(sizes).collect(),
                    ..cause
                }
            })?;
        }
        Ok(())
    }
}

fn call(
    module: &Module,
    func: &Func,
    args: &[Array],
    most_repeats: u64,
) -> Result<Vec<(String, Array)>> {
    let mut args = args.to_vec();
    let results = interp::call_bounded(module, &func.name, &mut args, most_repeats)?;
    Ok(interp::outputs(func, &results, &args))
}

fn signature(func: &Func) -> Vec<String> {
    func.params.iter().map(|&param| func.values.show_type(&func.values[param].ty)).collect()
}

/// Sizes that are large, middling, all equal (as checks between them may need) and nearly nothing.
fn draw_sizes(func: &Func) -> Vec<Sizes> {
    let root = MOST_POINTS.powf(1.0 / func.sizes.len().max(1) as f64);
    let most = (root as u64).clamp(3, MOST_EXTENT);
    let ranges = [(most.div_ceil(2), most), (2, most), (most, most), (0, 2)];
    let rounds = if func.sizes.is_empty() { func.params.len().clamp(1, 2) } else { ranges.len() };
    let mut random = Random::new(0);
    let draw = |&(low, high): &(u64, u64)| {
        let size = |&size| {
            let data = &func.values[size];
            let least = data.least.unwrap_or(0).max(0).unsigned_abs();
            let name = data.name.as_deref().unwrap_or_default().into();
            (name, least + low + random.bits() % (high - low + 1))
        };
        func.sizes.iter().map(size).collect()
    };
    ranges[..rounds].iter().map(draw).collect()
}
