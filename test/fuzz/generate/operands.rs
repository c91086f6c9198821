//! Sizes and tensors, and how one of a wanted type is found or made.

use super::{Generator, list};
use std::fmt;
use torsh_opt::ir::Elem;

/// Inline constants larger than this would make parsing the slowest step.
const MOST_CONSTANT_ELEMENTS: i64 = 1_200;

/// An extent, and one way to write it. Sizes of equal value are interchangeable: where the
/// compiler cannot see that, it has to check.
#[derive(Clone, Debug)]
pub struct Size {
    pub text: String,
    pub value: i64,
}

impl From<i64> for Size {
    fn from(value: i64) -> Self {
        Self { text: value.to_string(), value }
    }
}

impl Size {
    pub fn plus(&self, other: &Size) -> Size {
        Size { text: format!("({self} + {other})"), value: self.value + other.value }
    }

    pub fn times(&self, other: &Size) -> Size {
        Size { text: format!("({self} * {other})"), value: self.value * other.value }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The number of elements in a shape, with an empty axis counted as 1, since others may loop.
pub fn volume(shape: &[Size]) -> i64 {
    shape.iter().map(|size| size.value.max(1)).product()
}

/// What the generator relies on a tensor to hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Any,
    /// Many extreme values.
    Special,
    /// Integers from the first to the second, inclusive.
    Between(i64, i64),
}

/// A named scalar, tensor or buffer.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub name: String,
    pub elem: Elem,
    pub shape: Vec<Size>,
    pub is_buffer: bool,
    pub content: Content,
}

impl Tensor {
    pub fn ty(&self) -> String {
        format!("{}{}[{}]", if self.is_buffer { "mut " } else { "" }, self.elem, list(&self.shape))
    }

    pub fn is_empty(&self) -> bool {
        self.shape.iter().any(|size| size.value == 0)
    }

    fn is_like(&self, elem: Elem, shape: &[Size]) -> bool {
        let value = |size: &Size| size.value;
        self.elem == elem && self.shape.iter().map(value).eq(shape.iter().map(value))
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Generator {
    /// A size of at most `room`, and if possible one of the program's own.
    pub(super) fn size(&self, room: i64) -> Size {
        let fitting: Vec<_> = self.sizes.iter().filter(|size| size.value <= room).collect();
        match fitting.is_empty() || self.dice.percent(15) {
            true => self.dice.pick(&[1, 2, 3, 3, 4, 5, 8, 11, 16]).min(room.max(1)).into(),
            false => self.dice.pick(&fitting).clone(),
        }
    }

    /// A shape whose volume is at most `room`.
    pub(super) fn shape(&self, rank: usize, mut room: i64) -> Vec<Size> {
        let mut size = |_| {
            let size = self.size(room);
            room /= size.value.max(1);
            size
        };
        self.dice.shuffled((0..rank).map(&mut size))
    }

    /// Some visible operand that `accepts` holds for.
    pub(super) fn find(&mut self, accepts: impl Fn(&Tensor) -> bool) -> Option<Tensor> {
        let visible = self.function.params.iter().chain(&self.scope.locals);
        let is_usable = |it: &&Tensor| !self.scope.hidden.contains(&it.name) && accepts(it);
        let found = self.dice.recent(&visible.filter(is_usable).collect::<Vec<_>>())?.clone();
        self.function.used.push(found.name.clone());
        Some(found)
    }

    /// Some buffer that may be stored to, and that `accepts` holds for.
    pub(super) fn find_buffer(&self, accepts: impl Fn(&Tensor) -> bool) -> Option<Tensor> {
        let params = self.function.params.iter().filter(|_| self.scope.frozen.is_none());
        let buffers = params.chain(&self.scope.locals[self.scope.frozen.unwrap_or(0)..]);
        let is_usable =
            |it: &&Tensor| it.is_buffer && !self.scope.hidden.contains(&it.name) && accepts(it);
        self.dice.recent(&buffers.filter(is_usable).collect::<Vec<_>>()).cloned()
    }

    /// Something of this type to read.
    pub(super) fn tensor(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let reuses = self.dice.percent(70);
        self.find(|it| reuses && it.is_like(elem, shape))
            .unwrap_or_else(|| self.input(elem, shape, Content::Any))
    }

    /// Something of this type to store to.
    pub(super) fn buffer(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let reuses = self.dice.percent(65);
        self.find_buffer(|it| reuses && it.is_like(elem, shape)).unwrap_or_else(|| {
            match self.scope.frozen.is_some() || self.scope.depth == 0 && self.dice.percent(50) {
                true => self.alloc(elem, shape),
                false => self.output(elem, shape),
            }
        })
    }

    /// A new parameter or constant, whose type has exactly the `1`s of `shape`.
    pub(super) fn input(&mut self, elem: Elem, shape: &[Size], content: Content) -> Tensor {
        let is_literal = shape.iter().all(|size| size.text.parse::<i64>().is_ok());
        let can_inline =
            shape.iter().all(|size| size.value > 0) && volume(shape) <= MOST_CONSTANT_ELEMENTS;
        if can_inline && !shape.is_empty() && self.dice.percent(if is_literal { 30 } else { 8 }) {
            return self.new_constant(elem, shape, content);
        }
        let input =
            Tensor { name: self.name("%x"), elem, shape: shape.into(), is_buffer: false, content };
        self.function.params.push(input.clone());
        input
    }

    /// A new constant, of one axis or more and none empty.
    pub(super) fn new_constant(&mut self, elem: Elem, shape: &[Size], content: Content) -> Tensor {
        let shape = shape.iter().map(|size| size.value.into()).collect();
        let tensor = Tensor { name: self.name("%x"), elem, shape, is_buffer: false, content };
        let elements = self.constant(&tensor);
        self.function.constants += &format!("  {tensor} = const({elements}) : {}\n", tensor.ty());
        tensor
    }

    /// A new `mut` parameter.
    pub(super) fn output(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let (name, content) = (self.name("%m"), Content::Any);
        let output = Tensor { name, elem, shape: shape.into(), is_buffer: true, content };
        self.function.params.push(output.clone());
        output
    }

    pub(super) fn alloc(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let (name, content) = (self.name("%b"), Content::Any);
        let buffer = Tensor { name, elem, shape: shape.into(), is_buffer: true, content };
        self.line(format!("{buffer} = alloc() : {}", buffer.ty()));
        self.scope.locals.push(buffer.clone());
        buffer
    }

    /// Brings a new name into scope. The caller writes its definition.
    pub(super) fn declare(&mut self, elem: Elem, shape: &[Size]) -> Tensor {
        let (name, content) = (self.name("%t"), Content::Any);
        let tensor = Tensor { name, elem, shape: shape.into(), is_buffer: false, content };
        self.scope.locals.push(tensor.clone());
        tensor
    }

    pub(super) fn bind(&mut self, elem: Elem, shape: &[Size], value: String) -> Tensor {
        let tensor = self.declare(elem, shape);
        self.line(format!("{tensor} = {value}"));
        tensor
    }

    /// An `i64` with this value, which the compiler may or may not know.
    pub(super) fn integer(&mut self, value: i64) -> String {
        match self.dice.percent(15) {
            true => self.input(Elem::I64, &[], Content::Between(value, value)).name,
            false => value.to_string(),
        }
    }
}
