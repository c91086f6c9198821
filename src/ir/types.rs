//! The types of values.

use super::{Elem, Expr};
use std::sync::Arc;

/// The size of each axis. A size below 0 stands for 0: see [`Values::extent`](super::Values::extent).
pub type Shape = Arc<[Expr]>;

/// An element type and how the elements are arranged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The type of each element.
    pub elem: Elem,
    /// Their arrangement.
    pub form: Form,
}

/// How a value's elements are arranged. Everything in memory is dense and row-major.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// One element: `f32`.
    Scalar,
    /// Lanes in registers, of any number: `f32x8`.
    Vector(u16),
    /// An immutable tensor of rank 1 or more: `f32[M, N]`.
    Tensor(Shape),
    /// Mutable memory of any rank: `mut f32[M, N]`.
    Buffer(Shape),
}

impl Type {
    /// The type of sizes, indices and loop variables.
    pub const INDEX: Type = Type::scalar(Elem::I64);

    /// A size that an op or a call would give more atoms than this is `?`. Along a chain of them,
    /// sizes could otherwise grow exponentially.
    pub const MOST_SIZE_ATOMS: usize = 48;

    /// A scalar.
    pub const fn scalar(elem: Elem) -> Self {
        Self { elem, form: Form::Scalar }
    }

    /// A vector if there are `lanes`, else a scalar.
    pub fn register(elem: Elem, lanes: Option<u16>) -> Self {
        Self { elem, form: lanes.map_or(Form::Scalar, Form::Vector) }
    }

    /// A tensor, which at rank 0 is a scalar.
    pub fn tensor(elem: Elem, shape: impl Into<Shape>) -> Self {
        let shape = shape.into();
        Self { elem, form: if shape.is_empty() { Form::Scalar } else { Form::Tensor(shape) } }
    }

    /// A buffer.
    pub fn buffer(elem: Elem, shape: impl Into<Shape>) -> Self {
        Self { elem, form: Form::Buffer(shape.into()) }
    }

    /// The size of each axis. Scalars and vectors have none.
    pub fn shape(&self) -> &[Expr] {
        match &self.form {
            Form::Tensor(shape) | Form::Buffer(shape) => shape,
            Form::Scalar | Form::Vector(_) => &[],
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of lanes, if it is a vector.
    pub fn lanes(&self) -> Option<u16> {
        if let Form::Vector(lanes) = self.form { Some(lanes) } else { None }
    }

    /// Whether it is a buffer.
    pub fn is_buffer(&self) -> bool {
        matches!(self.form, Form::Buffer(_))
    }

    /// Whether it is a tensor or a buffer.
    pub fn in_memory(&self) -> bool {
        matches!(self.form, Form::Tensor(_) | Form::Buffer(_))
    }

    /// The extents, if all are constants.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.shape().iter().map(|size| Some(size.as_constant()?.max(0) as usize)).collect()
    }

    /// The size in bytes, if it is a constant within [`Fault::MOST_BYTES`](super::Fault).
    pub fn static_bytes(&self) -> Option<usize> {
        let bytes = self.static_shape()?.into_iter().fold(self.elem.bytes(), usize::saturating_mul);
        (bytes <= super::Fault::MOST_BYTES as usize).then_some(bytes)
    }

    /// The position in memory, counted in elements, of the element at `indices`.
    pub fn offset(&self, indices: &[Expr]) -> Expr {
        let steps = self.shape().iter().zip(indices);
        steps.fold(0.into(), |offset: Expr, (size, i)| offset * size + i).with_digits_joined()
    }

    /// The same type with each size mapped.
    pub fn map_sizes(&self, map: impl FnMut(&Expr) -> Expr) -> Self {
        match &self.form {
            Form::Tensor(shape) => {
                Self::tensor(self.elem, shape.iter().map(map).collect::<Shape>())
            }
            Form::Buffer(shape) => {
                Self::buffer(self.elem, shape.iter().map(map).collect::<Shape>())
            }
            Form::Scalar | Form::Vector(_) => self.clone(),
        }
    }
}
