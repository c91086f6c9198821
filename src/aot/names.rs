//! Turns the user's names into identifiers that mean nothing else in C or C++.
//!
//! Each has a prefix, which alone keeps it clear of nearly every keyword and macro.

use crate::codegen::export::{self, Cpus, Parameter, SERVICES};
use crate::ir::{Func, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The keywords that have an underscore inside, and the header's own names. Every name that ends in
/// `_t` is avoided too, and so are the limits in `<stdint.h>`.
const RESERVED: &str = "and_eq co_await co_return co_yield const_cast contract_assert dynamic_cast \
    not_eq or_eq reinterpret_cast static_assert static_cast thread_local typeof_unqual xor_eq \
    torsh_error torsh_status";

/// Longer names would crowd out the rest of an error's message.
const MOST_LETTERS: usize = 200;

/// What the symbols of a library start with. A character outside ASCII is spelt as its code, since
/// libraries cannot be numbered to keep them apart as functions are.
pub fn library(name: &str) -> String {
    let spell = |c: char| if c.is_ascii() { c.into() } else { format!("_u{:04x}_", u32::from(c)) };
    match words(&name.chars().map(spell).collect::<String>()) {
        name if name.is_empty() => "model".into(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("model_{name}"),
        name => name,
    }
}

/// The symbol of each function.
pub fn symbols(library: &str, funcs: &[Func], cpus: &Cpus) -> Vec<String> {
    let mut taken = export::runtime_symbols(cpus);
    taken.extend(RESERVED.split_whitespace().map(String::from));
    taken.extend(SERVICES.map(|service| format!("{library}_{service}")));
    distinct(funcs.iter().map(|func| (library, func.name.to_string())).collect(), taken)
}

/// Names each parameter, with a prefix that tells which way its data goes.
pub fn parameters(
    func: &Func,
    parameters: Vec<Parameter>,
    result_names: &[String],
) -> Vec<(Parameter, String)> {
    let own = |value: Value| func.values[value].name.as_deref().unwrap_or_default().to_owned();
    let result = |at: usize| result_names.get(at).cloned().unwrap_or_else(|| at.to_string());
    let wanted = |parameter: &Parameter| match *parameter {
        Parameter::Size(size) => ("dim", own(size)),
        Parameter::Argument(at) => {
            let param = func.params[at];
            (if func.values[param].ty.is_buffer() { "inout" } else { "in" }, own(param))
        }
        Parameter::Result(at, _) | Parameter::Address(at) => ("out", result(at)),
        Parameter::Shape(at) => ("shape", result(at)),
    };
    let names = distinct(parameters.iter().map(wanted).collect(), FxHashSet::default());
    parameters.into_iter().zip(names).collect()
}

/// Joins each prefix to its name, and numbers those that would then be taken. A name that needs no
/// change has the first claim.
fn distinct(wanted: Vec<(&str, String)>, mut taken: FxHashSet<String>) -> Vec<String> {
    let mut claim = |name: &String| !is_standard(name) && taken.insert(name.clone());
    let plain = |(prefix, name): &(&str, String)| {
        Some(format!("{prefix}_{name}")).filter(|whole| words(whole) == *whole && claim(whole))
    };
    let plain: Vec<_> = wanted.iter().map(plain).collect();
    let mut counts = FxHashMap::<String, usize>::default();
    let mut altered = |(prefix, name): &(&str, String)| {
        let name = Some(words(name)).filter(|it| !it.is_empty());
        let stem = format!("{prefix}_{}", name.as_deref().unwrap_or("unnamed"));
        let count = counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let name = if *count == 1 { stem.clone() } else { format!("{stem}_{count}") };
            if claim(&name) {
                return name;
            }
        }
    };
    plain.into_iter().zip(&wanted).map(|(plain, it)| plain.unwrap_or_else(|| altered(it))).collect()
}

/// Whether the standard headers, or the statuses, may have this name.
fn is_standard(name: &str) -> bool {
    let is_capitals = !name.contains(|c: char| c.is_ascii_lowercase());
    let is_limit = ["_MIN", "_MAX", "_WIDTH", "_C"].iter().any(|end| name.ends_with(end));
    name.ends_with("_t") || is_capitals && (is_limit || name.starts_with("TORSH_"))
}

/// The runs of letters and digits, with one underscore between each two: C++ reserves a pair.
fn words(name: &str) -> String {
    let runs = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty());
    let joined = runs.collect::<Vec<_>>().join("_");
    joined[..joined.len().min(MOST_LETTERS)].trim_end_matches('_').into()
}
