//! What a call needs of an argument. An [`Array`] gives it directly, since making an [`Arg`] of each
//! would take much of a tiny call's time.

use crate::data::{self, Arg, Array};
use crate::diag::Result;
use crate::ir::{Elem, Func, Scalar, Value};

/// Aligned elements, as many as their shape needs.
pub trait Argument {
    fn elem(&self) -> Elem;
    fn shape(&self) -> &[usize];
    fn view(&self) -> Arg<'_>;
    /// The value of one of rank 0.
    fn only(&self) -> Scalar;
    /// Where the elements are.
    fn start(&self) -> *const u8;
    /// Where they are once nothing else shares them, for the `mut` parameter `param`.
    fn start_mut(&mut self, func: &Func, param: Value) -> Result<*mut u8>;
}

/// Whether the arguments have exactly these element types and shapes.
pub fn have_types(args: &[impl Argument], types: &[(Elem, impl AsRef<[usize]>)]) -> bool {
    types.len() == args.len()
        && types.iter().zip(args).all(|((elem, shape), arg)| {
            *elem == arg.elem() && shape.as_ref().iter().eq(arg.shape())
        })
}

impl Argument for Arg<'_> {
    fn elem(&self) -> Elem {
        self.elem()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn view(&self) -> Arg<'_> {
        self.shared()
    }

    fn only(&self) -> Scalar {
        self.only()
    }

    fn start(&self) -> *const u8 {
        self.bytes().as_ptr()
    }

    fn start_mut(&mut self, func: &Func, param: Value) -> Result<*mut u8> {
        self.as_mut_ptr().ok_or_else(|| data::read_only(func, param))
    }
}

impl Argument for Array {
    fn elem(&self) -> Elem {
        self.elem()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn view(&self) -> Arg<'_> {
        self.into()
    }

    fn only(&self) -> Scalar {
        self.get(0)
    }

    fn start(&self) -> *const u8 {
        self.bytes().as_ptr()
    }

    fn start_mut(&mut self, func: &Func, param: Value) -> Result<*mut u8> {
        self.unshare().map_err(|error| error.at(func.values[param].span))?;
        Ok(self.bytes_mut().as_mut_ptr())
    }
}
