//! Builds the C function of an export. It checks the sizes, and leaves the rest to the runtime.

use super::interface::{Export, Parameter};
use super::invocation::{Invocation, Piece, Role};
use crate::codegen::abi::{Failure, Signature, WORD, status_of};
use crate::codegen::llvm::{Builder, Raw, Reg};
use crate::codegen::sizes::Sizes;
use crate::ir::ScalarOp::{Add, Gt};
use crate::ir::{Elem, Fault, Func, Type, Value, Values};
use rustc_hash::FxHashMap;

struct Entry<'a, 'c> {
    b: &'a Builder<'c>,
    func: &'a Func,
    signature: &'a Signature,
    invocation: Invocation<'a, 'c>,
    /// The sizes and the scalar arguments.
    scalars: FxHashMap<Value, Reg<'c>>,
    /// What the axis that binds each size adds to it.
    offsets: FxHashMap<Value, i64>,
    /// The caller's buffer for a message.
    error: Raw<'c>,
}

/// Defines the export's symbol. `record` is the address of its `%Function`.
pub fn define<'c>(b: &Builder<'c>, export: &Export, signature: &Signature, record: Raw<'c>) {
    let (func, status) = (export.func(), b.context.i32_type().into());
    let parameters = &export.parameters;
    let scalar = |parameter: &Parameter| match *parameter {
        Parameter::Size(size) => Some(size),
        Parameter::Argument(at) => {
            Some(func.params[at]).filter(|&it| !func.values[it].ty.in_memory())
        }
        _ => None,
    };
    let ty = |(parameter, _): &(Parameter, String)| {
        let elem = scalar(parameter).map(|value| func.values.elem(value));
        elem.map_or(b.pointer_type(), |elem| b.register_type(elem, None))
    };
    let types = parameters.iter().map(ty).chain([b.pointer_type()]);
    let function = b.function(&export.symbol, status, types);
    b.start(function);
    let args = function.get_params();
    let given = || parameters.iter().zip(&args);
    let scalars = given().filter_map(|((parameter, _), &arg)| {
        scalar(parameter).map(|value| (value, Reg::new(arg, func.values.elem(value), None)))
    });
    let invocation = Invocation::new(b, signature.words, parameters.len());
    let (scalars, error) = (scalars.collect(), args[parameters.len()]);
    let offsets = func.size_bindings().iter().map(|it| (it.size, it.offset)).collect();
    let entry = Entry { b, func, signature, invocation, scalars, offsets, error };

    let pieces = given().filter_map(|((parameter, name), &arg)| entry.take(parameter, arg, name));
    let [words, first, end] = entry.invocation.describe(pieces.collect());
    b.leave(b.call("torsh.call", status, &[record, words, first, end, error]));
}

impl<'c> Entry<'_, 'c> {
    /// Checks or passes on one argument, and describes the memory that it points to, if it does.
    fn take(&self, parameter: &Parameter, data: Raw<'c>, name: &str) -> Option<Piece<'c>> {
        let (b, results) = (self.b, &self.signature.results);
        let name = || b.text(&format!("`{name}`"));
        let words = |count| (b.word((count * WORD) as u64), WORD);
        let (role, word, (bytes, alignment)) = match *parameter {
            Parameter::Size(size) => {
                self.check_size(size, name());
                return None;
            }
            Parameter::Argument(position) => {
                let (param, word) = (self.func.params[position], self.signature.params[position]);
                let ty = &self.func.values[param].ty;
                if !ty.in_memory() {
                    self.invocation.pass(word, self.scalars[&param]);
                    return None;
                }
                for (axis, size) in ty.shape().iter().enumerate() {
                    self.invocation.pass(word + 1 + axis, self.extent(size));
                }
                (if ty.is_buffer() { Role::Updated } else { Role::Read }, word, self.measure(ty))
            }
            Parameter::Result(position, ref ty) => {
                let role = if ty.in_memory() { Role::Filled } else { Role::Copied };
                (role, results[position], self.measure(ty))
            }
            Parameter::Address(position) => (Role::Handed, results[position], words(1)),
            Parameter::Shape(position) => {
                let rank = self.func.results[position].shape.len();
                (Role::Copied, results[position] + 1, words(rank))
            }
        };
        Some(Piece { role, data, bytes, alignment, word, name: name() })
    }

    /// The code finds a size from the extent of an axis, so it must be one that an extent can give.
    fn check_size(&self, size: Value, name: Raw<'c>) {
        let (b, given, offset) = (self.b, self.scalars[&size], self.offsets[&size]);
        let extent = b.cast(b.with_number(Add, given, offset.into()), Elem::U64);
        b.leave_if(b.with_number(Gt, extent, Fault::MOST_BYTES.into()), || {
            let least = -i128::from(offset);
            let most = least + i128::from(Fault::MOST_BYTES);
            let format = b.text(&format!("%s is %lld, but must be from {least} to {most}"));
            self.report("torsh.refuse", &[self.error, self.site(), format, name, given.raw])
        });
    }

    /// The size of a tensor, which is checked, and its alignment.
    fn measure(&self, ty: &Type) -> (Raw<'c>, usize) {
        let (b, bytes) = (self.b, self.bytes(ty));
        if bytes.literal.is_none() {
            b.leave_if(self.overflows(ty, bytes), || {
                let (status, unused) = (b.int32(status_of(Fault::SizeOverflow).into()), b.word(0));
                self.report("torsh.fault", &[self.error, status, self.site(), unused, unused])
            });
        }
        (bytes.raw, ty.elem.bytes())
    }

    fn site(&self) -> Raw<'c> {
        self.b.word(Failure::site_of(self.func.span))
    }

    fn report(&self, reporter: &str, args: &[Raw<'c>]) -> Raw<'c> {
        self.b.call(reporter, self.b.context.i32_type().into(), args)
    }
}

impl<'c> Sizes<'c> for Entry<'_, 'c> {
    fn builder(&self) -> &Builder<'c> {
        self.b
    }

    fn values(&self) -> &Values {
        &self.func.values
    }

    /// No parameter has a `?`.
    fn leaf(&self, value: Value, _: Option<usize>) -> Reg<'c> {
        self.scalars[&value]
    }

    fn age(&self, _: Value) -> usize {
        0
    }
}
