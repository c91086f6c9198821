//! What a C caller sees: the parameters of an exported function, and the statuses that it returns.

use crate::codegen::abi::{FAULTS, Status, status_of};
use crate::ir::{Fault, Func, Module, Name, Type, Value};

/// The size of the buffer for an error's message.
pub const MESSAGE_BYTES: usize = 1024;

/// The status of a call whose pointers or sizes are refused.
pub const INVALID_ARGUMENT: Status = FAULTS.len() as Status + 1;
/// The status of every call on a CPU that the library has no code for.
pub const UNSUPPORTED_CPU: Status = INVALID_ARGUMENT + 1;

/// What each library offers besides its own functions, by the end of its symbol.
pub const SERVICES: [&str; 4] = ["load", "cpu", "threads", "set_threads"];

/// A function that C can call.
#[derive(Clone, Debug)]
pub struct Export {
    /// Its name in C.
    pub symbol: String,
    /// Its name in each of the `lowered` modules.
    pub name: Name,
    /// Its [`parameters`], each with its name in C. One that the code ignores may be left out.
    pub parameters: Vec<(Parameter, String)>,
    /// It and what it needs, lowered for each CPU of the library.
    pub lowered: Vec<Module>,
}

impl Export {
    /// The function, whose signature is the same for every CPU.
    pub fn func(&self) -> &Func {
        self.lowered[0].func(&self.name).expect("passes keep the entry")
    }
}

/// One parameter of an exported function. After all of them comes the buffer for an error.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    /// A size of the signature, as an `int64_t`.
    Size(Value),
    /// The parameter at this position: a scalar, or the address of the elements.
    Argument(usize),
    /// Room for the result at this position, which has this type.
    Result(usize, Type),
    /// Room for the address of a result that has a `?`.
    Address(usize),
    /// Room for the extents of that result.
    Shape(usize),
}

/// The parameters of the C function for `func`.
pub fn parameters(func: &Func) -> Vec<Parameter> {
    let mut all: Vec<_> = func.sizes.iter().copied().map(Parameter::Size).collect();
    all.extend((0..func.params.len()).map(Parameter::Argument));
    for (position, result) in func.results.iter().enumerate() {
        match result.shape.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(shape) => all.push(Parameter::Result(position, Type::tensor(result.elem, shape))),
            None => all.extend([Parameter::Address(position), Parameter::Shape(position)]),
        }
    }
    all
}

/// Each status but 0, with its name and its meaning.
pub fn statuses() -> impl Iterator<Item = (Status, &'static str, &'static str)> {
    let describe = |fault| match fault {
        Fault::OutOfBounds => ("OUT_OF_BOUNDS", "An index is outside its axis."),
        Fault::SizeMismatch => ("SIZE_MISMATCH", "Two sizes that must be equal are not."),
        Fault::BadStep => ("BAD_STEP", "The step of a loop is not positive."),
        Fault::Empty => ("EMPTY_AXIS", "An op that needs an element has none."),
        Fault::DivisionByZero => ("DIVISION_BY_ZERO", "An integer is divided by zero."),
        Fault::SizeOverflow => ("SIZE_OVERFLOW", "A tensor would hold over 2^48 bytes."),
        Fault::OutOfMemory => ("OUT_OF_MEMORY", "An allocation failed."),
    };
    let faults = FAULTS.map(|fault| (status_of(fault), describe(fault)));
    let others = [
        (INVALID_ARGUMENT, ("INVALID_ARGUMENT", "A size or a pointer breaks the rules above.")),
        (UNSUPPORTED_CPU, ("UNSUPPORTED_CPU", "The library has no code for this CPU.")),
    ];
    faults.into_iter().chain(others).map(|(status, (name, meaning))| (status, name, meaning))
}
