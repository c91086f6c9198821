//! Makes the arguments of a call out of `-input`, `-random-inputs` and `-dim`.

use crate::data::{self, Array, Random, npy};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Atom, Elem, Expr, Func, Value};
use clap::Args;
use rustc_hash::FxHashMap;
use std::path::Path;

/// Random integers stay below this, so that one is a modest count.
const INTEGER_LIMIT: u64 = 16;

/// The flags that give a function its arguments.
#[derive(Args)]
#[command(next_help_heading = "Inputs")]
pub struct Inputs {
    /// Give a parameter a .npy file, or a literal such as 3 or '[[1, 2], [3, 4]]'
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    input: Vec<(String, String)>,

    /// Give seeded random values to the parameters that have no -input
    #[arg(long)]
    random_inputs: bool,

    /// Set a size that the random inputs need, such as N=128
    #[arg(long, value_name = "NAME=SIZE", value_parser = size_assignment, value_delimiter = ',')]
    dim: Vec<(String, u64)>,

    /// The seed of the first parameter. Each of the others has the next.
    #[arg(skip)]
    seed: u64,
}

/// Reads an entry of `-input`, whose value may be a path with `=` in it.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    named(text.split_once('=')).map(|(name, value)| (name, value.into()))
}

/// Reads an entry of `-dim`, whose name may have `=` in it.
pub fn size_assignment(text: &str) -> Result<(String, u64), &'static str> {
    let (name, size) = named(text.rsplit_once('='))?;
    Ok((name, size.parse().map_err(|_| "a size is a whole number, 0 or more")?))
}

fn named<'t>(sides: Option<(&str, &'t str)>) -> Result<(String, &'t str), &'static str> {
    let (name, value) = sides.ok_or("expected a name, `=` and a value")?;
    Ok((name.trim_start_matches('%').into(), value))
}

/// The sizes of `func` that `-dim` names, with their values.
pub fn stated_sizes(func: &Func, dim: &[(String, u64)]) -> Result<Vec<(Value, i64)>> {
    let stated = |(name, size): &(String, u64)| {
        Ok((find(func, &func.sizes, "size", name)?, i64::try_from(*size).unwrap_or(i64::MAX)))
    };
    dim.iter().map(stated).collect()
}

impl Inputs {
    /// Random values for every parameter, at the sizes `dim`.
    pub fn random(dim: Vec<(String, u64)>, seed: u64) -> Self {
        Self { input: Vec::new(), random_inputs: true, dim, seed }
    }

    /// An array for each parameter of `func`. Whether their types suit it is not yet checked.
    pub fn arguments(&self, func: &Func) -> Result<Vec<Array>> {
        let mut arrays = FxHashMap::default();
        for (name, text) in &self.input {
            let param = find(func, &func.params, "parameter", name)?;
            let array = read(text, func.values.elem(param)).map_err(|error| {
                let span = func.values[param].span;
                error.at(span).label(span, "the input for this parameter")
            })?;
            arrays.insert(param, array);
        }
        let sizes = self.sizes(func, &arrays)?;

        let mut missing: Vec<_> = (self.seed..)
            .zip(&func.params)
            .filter(|(_, param)| !arrays.contains_key(param))
            .collect();
        if let (false, Some(&(_, &param))) = (self.random_inputs, missing.first()) {
            let flags: Vec<_> =
                missing.iter().map(|(_, param)| input_flag(func, **param)).collect();
            let message = format!("`{}` has no input", func.values.show_operand(param));
            return Err(Diagnostic::error(message)
                .at(func.values[param].span)
                .note(format!("help: add `{}`, or `-random-inputs`", flags.join(" "))));
        }
        require_sizes(func, missing.iter().map(|(_, param)| **param), &sizes)?;

        // A scalar comes first, since it may be another parameter's size.
        missing.sort_by_key(|(_, param)| func.values[**param].ty.rank());
        let limit = integer_limit(func, &sizes);
        for (seed, &param) in missing {
            let ty = &func.values[param].ty;
            let shape: Vec<_> =
                ty.shape().iter().map(|size| extent(size, &sizes, &arrays)).collect();
            // A scalar is more likely a count or a step than an index, and 0 would do nothing.
            let integers = u64::from(shape.is_empty())..limit;
            let array = Random::new(seed).array(ty.elem, &shape, integers);
            arrays.insert(param, array.map_err(|error| error.at(func.values[param].span))?);
        }
        Ok(func.params.iter().filter_map(|param| arrays.remove(param)).collect())
    }

    /// The sizes that the given `arrays` and `-dim` fix.
    fn sizes(
        &self,
        func: &Func,
        arrays: &FxHashMap<Value, Array>,
    ) -> Result<FxHashMap<Value, i64>> {
        let mut sizes: FxHashMap<_, _> = stated_sizes(func, &self.dim)?.into_iter().collect();
        let stated = sizes.clone();
        for (&param, array) in func.params.iter().filter_map(|p| Some((p, arrays.get(p)?))) {
            for (size, &extent) in func.values.shape(param).iter().zip(array.shape()) {
                let Some((&Atom::Value(size), offset)) = size.as_offset_atom() else { continue };
                if let Some(stated) = stated.get(&size)
                    && stated.saturating_add(offset).max(0) != extent as i64
                {
                    let (size, given) = (name(func, size), array.show_type());
                    let message =
                        format!("`-dim={size}={stated}` does not suit the input `{given}`");
                    return Err(Diagnostic::error(message).at(func.values[param].span));
                }
                sizes.entry(size).or_insert(extent as i64 - offset);
            }
        }
        Ok(sizes)
    }
}

fn name(func: &Func, value: Value) -> &str {
    func.values[value].name.as_deref().unwrap_or_default()
}

/// The one of `values`, which are of this `kind`, that has the `wanted` name.
fn find(func: &Func, values: &[Value], kind: &str, wanted: &str) -> Result<Value> {
    values.iter().copied().find(|&value| name(func, value) == wanted).ok_or_else(|| {
        let names: Vec<_> = values.iter().map(|&value| name(func, value)).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        Diagnostic::error(format!("`@{}` has no {kind} `{wanted}`", func.name))
            .at(func.span)
            .note(format!("its {kind}s: {known}"))
            .suggest(wanted, names)
    })
}

/// Reads what is plainly a file as one, and anything else as a literal.
fn read(text: &str, elem: Elem) -> Result<Array> {
    if text.ends_with(".npy") || text.contains('/') {
        return npy::read(Path::new(text), elem);
    }
    data::parse_literal(text, elem)
        .map_err(|error| error.note("an input is a literal, or a file whose name ends in `.npy`"))
}

fn input_flag(func: &Func, param: Value) -> String {
    let value = if func.values[param].ty.rank() == 0 { "VALUE" } else { "FILE.npy" };
    format!("-input={}={value}", name(func, param))
}

/// Checks that each size that the `params` mention is `known`.
fn require_sizes(
    func: &Func,
    params: impl Iterator<Item = Value>,
    known: &FxHashMap<Value, i64>,
) -> Result<()> {
    let axes: Vec<_> = params.flat_map(|param| func.values.shape(param)).collect();
    let is_missing = |size: &Value| !known.contains_key(size) && axes.iter().any(|x| x.uses(*size));
    let missing: Vec<_> = func.sizes.iter().copied().filter(is_missing).collect();
    let Some(&first) = missing.first() else { return Ok(()) };
    let flags: Vec<_> =
        missing.iter().map(|&size| format!("-dim={}=128", name(func, size))).collect();
    Err(Diagnostic::error(format!("the random inputs need the size `{}`", name(func, first)))
        .at(func.values[first].span)
        .note(format!("help: add a value for each size, as in `{}`", flags.join(" "))))
}

/// The extent of an axis of a parameter, given the sizes and the parameters that it mentions.
fn extent(size: &Expr, sizes: &FxHashMap<Value, i64>, arrays: &FxHashMap<Value, Array>) -> usize {
    // An input of the wrong type counts as 0 here, and is refused later.
    let scalar =
        |param: &Value| Some(arrays.get(param)?.iter().next()?.cast(Elem::I64).to_int() as i64);
    let leaf = |atom: &Atom| match atom {
        Atom::Value(value) => sizes.get(value).copied().or_else(|| scalar(value)).unwrap_or(0),
        _ => 0,
    };
    size.eval(&leaf).max(0) as usize
}

/// A bound under which an integer can index any axis of any parameter. An axis of size 1 is
/// ignored: it is seldom indexed by data, and would make every integer 0.
fn integer_limit(func: &Func, sizes: &FxHashMap<Value, i64>) -> u64 {
    let axes = func.params.iter().flat_map(|&param| func.values.shape(param));
    let extents = axes.map(|size| extent(size, sizes, &FxHashMap::default()) as u64);
    extents.filter(|&extent| extent > 1).fold(INTEGER_LIMIT, u64::min)
}
