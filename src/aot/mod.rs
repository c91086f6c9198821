//! Compiles a program ahead of time, to a C library and its header. `docs/embedding-c.md` describes
//! the interface, which [`codegen::export`](crate::codegen::export) implements.

mod header;
mod names;
mod object;

pub use header::{c_type, is_header};
pub use object::Object;

use crate::codegen::Output;
use crate::codegen::export::{self, Contents, Cpus, Export, Parameter, WeightSection};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Fault, Func, Name, Type, Value};
use crate::jit::guard::on_large_stack;
use crate::jit::{Code, Error, Settings};
use crate::onnx::Inputs;
use crate::passes::Instrument;
use crate::transform;
use std::path::Path;

/// What a library offers.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// What its symbols start with, once that is made an identifier.
    pub name: String,
    /// The one function to export, in place of all.
    pub entry: Option<String>,
    /// Values for the sizes and `i64` parameters with these names, which callers then do not pass.
    pub fixed: Vec<(String, u64)>,
}

/// A program that has been optimised for each of its CPUs.
#[derive(Clone, Debug)]
pub struct Library {
    contents: Contents,
    /// What the interface fixed in each export.
    fixed: Vec<header::Fixed>,
    /// The name of each result, for a model.
    result_names: Vec<String>,
}

impl Library {
    /// Optimises each function to export. [`Settings::cpu`] may list several CPUs between commas.
    pub fn new(
        code: &Code,
        interface: &Interface,
        settings: &Settings,
        hooks: &mut (dyn Instrument + Send),
    ) -> Result<Library, Error> {
        let about = |error: Diagnostic| Error::from(error).about(code.source());
        let cpus = Cpus::new(settings.cpu.as_deref(), settings.triple.as_deref())?;
        let signatures = exported(code, interface.entry.as_deref())?;
        check_fixed(&signatures, &interface.fixed).map_err(about)?;
        let name = names::library(&interface.name);
        let symbols = names::symbols(&name, &signatures, &cpus);
        let (result_names, mut exports, mut named) = (code.result_names(), Vec::new(), Vec::new());
        for (declared, symbol) in signatures.iter().zip(symbols) {
            let fixed = fixed_values(declared, &interface.fixed);
            let name_of = |value: Value| declared.values[value].name.clone().unwrap_or_default();
            named.push(fixed.iter().map(|&(value, size)| (name_of(value), size)).collect());
            let instance = code.instance(Some(&declared.name), Inputs::Any(&fixed))?;
            let lower = |cpu: &Option<String>| {
                instance.lower(&Settings { cpu: cpu.clone(), ..settings.clone() }, hooks)
            };
            let lowered = cpus.names().iter().map(lower).collect::<Result<_, _>>()?;
            let mut export =
                Export { symbol, name: declared.name.clone(), parameters: Vec::new(), lowered };
            let mut parameters = export::parameters(export.func());
            parameters.retain(|parameter| {
                let Parameter::Argument(at) = *parameter else { return true };
                fixed.iter().all(|&(value, _)| declared.params.get(at) != Some(&value))
            });
            export.parameters = names::parameters(export.func(), parameters, &result_names);
            exports.push(export);
        }
        let contents = Contents { name, source: code.source().clone(), cpus, exports };
        Ok(Library { contents, fixed: named, result_names })
    }

    /// Its functions.
    pub fn exports(&self) -> &[Export] {
        &self.contents.exports
    }

    /// The C header that declares them.
    pub fn header(&self) -> String {
        header::write(&self.contents, &self.fixed, &self.result_names)
    }

    /// Generates its machine code.
    pub fn object(&self) -> Result<Object, Error> {
        let (code, weights) = self.emit(Output::Object, None)?;
        Ok(Object::new(&self.contents, code, weights))
    }

    /// Generates its assembly or its LLVM IR, and gives the weights too. Unless there are none, the
    /// text has the assembler include them from `weight_file`.
    pub fn text(
        &self,
        output: Output,
        weight_file: &Path,
    ) -> Result<(Vec<u8>, WeightSection), Error> {
        self.emit(output, Some(weight_file))
    }

    fn emit(&self, output: Output, file: Option<&Path>) -> Result<(Vec<u8>, WeightSection), Error> {
        on_large_stack(|| export::emit(&self.contents, output, file))
            .map_err(|error| Error::from(error).about(&self.contents.source))
    }
}

/// The signature of `entry`, or else of each function but those whose weights only a caller names.
fn exported(code: &Code, entry: Option<&str>) -> Result<Vec<Func>, Error> {
    let mut names = code.function_names();
    if entry.is_some() || names.len() < 2 {
        return Ok(vec![code.signature(entry)?]);
    }
    let mut module = code.module()?;
    on_large_stack(|| transform::resolve_scopes(&mut module))
        .map_err(|error| Error::from(error).about(code.source()))?;
    names.retain(|name| module.func(name).is_some());
    names.iter().map(|name| code.signature(Some(name))).collect()
}

/// The sizes and the `i64` parameters of a function, with their names.
fn fixable(func: &Func) -> impl Iterator<Item = (Value, &Name)> {
    let values = func.sizes.iter().chain(&func.params);
    let indices = values.filter(|&&value| func.values[value].ty == Type::INDEX);
    indices.filter_map(|&value| Some((value, func.values[value].name.as_ref()?)))
}

/// Of two values for one name, the later counts, as with any flag.
fn fixed_values(func: &Func, fixed: &[(String, u64)]) -> Vec<(Value, i64)> {
    let given = |name: &Name| fixed.iter().rfind(|it| it.0 == **name).map(|it| it.1 as i64);
    fixable(func).filter_map(|(value, name)| Some((value, given(name)?))).collect()
}

fn check_fixed(funcs: &[Func], fixed: &[(String, u64)]) -> Result<()> {
    let mut known: Vec<_> = funcs.iter().flat_map(fixable).map(|it| it.1.as_str()).collect();
    known.sort_unstable();
    known.dedup();
    for (name, size) in fixed {
        if !known.contains(&name.as_str()) {
            let listed = if known.is_empty() { "none".into() } else { known.join(", ") };
            return Err(Diagnostic::error(format!("no exported function has the size `{name}`"))
                .note(format!("their sizes and `i64` parameters: {listed}"))
                .suggest(name, known));
        }
        if *size > Fault::MOST_BYTES as u64 {
            return Err(Diagnostic::error(format!(
                "the size `{name}` is {size}, which is over 2^48"
            )));
        }
    }
    Ok(())
}
