//! Statements and blocks. Each op's doc shows its text, which the printer writes and the parser reads.
//!
//! A word after `#` is a claim: a fact that a pass has proved and that code generation relies on.
//! The interpreter tests each one.

use super::ops::Named;
use super::{Combiner, Expr, Fault, Name, Operand, Operands, Scalar, ScalarOp, Shape, Value};
use crate::diag::Span;
use smallvec::SmallVec;
use std::sync::Arc;

/// Statements that run in order, and how control leaves them.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The statements.
    pub stmts: Vec<Stmt>,
    /// What follows the last one.
    pub exit: Exit,
}

/// A `yield` or a `return`. A block that has neither yields nothing. A buffer gives its contents.
#[derive(Clone, Debug, Default)]
pub struct Exit {
    /// Whether it leaves the function, and not only the block.
    pub returns: bool,
    /// The values that it gives.
    pub operands: Operands,
    /// Where it was written.
    pub span: Span,
}

/// One op, and the values that it defines.
#[derive(Clone, Debug)]
pub struct Stmt {
    /// Its results.
    pub results: SmallVec<Value, 2>,
    /// What it does.
    pub op: Op,
    /// The source that it came from, through every rewrite.
    pub span: Span,
}

/// What a statement does.
#[derive(Clone, Debug)]
pub enum Op {
    /// `%y = add(%a, %b)`. Tensors broadcast; a scalar goes with each lane of a vector.
    Map(ScalarOp, Operands),
    /// `%y = softmax(%x, axis = 1)`: an op that is defined in terms of the others.
    Named(Box<Named>),
    /// `%y = const(…) : f32[2, 2]`. The type has constant sizes.
    Const(Constant),
    /// `%y = alloc() : mut f32[M, N]`.
    Alloc(Alloc),
    /// `%y = view(%x) : f32[M, N]`: the same memory as a tensor of another shape, of rank 1 or more.
    /// It claims that the element counts agree, and that nothing stores to `%x` afterwards.
    View(Value, Shape),
    /// `%n = dim(%x, 0)`: the extent of an axis.
    Dim(Value, usize),
    /// `%y = %x[%i, %j + 1]`.
    Load(Access),
    /// `%x[%i, %j + 1] = %y`. A vector access may store a scalar; the last lane wins.
    Store(Access, Operand),
    /// `%y = %x[%i, :, 2..N]`.
    LoadSlice(Slice),
    /// `%x[%i, :, 2..N] = %y`, which broadcasts.
    StoreSlice(Slice, Operand),
    /// `check_index(%i, N)`, and the others in [`Fault::CHECKS`].
    Check(Check),
    /// `prefetch(%x, %i)`: a hint that the element so far into the memory of `%x`, if there is one,
    /// will soon be loaded.
    Prefetch(Value, Expr),
    /// `%v = splat(%x, 8)`: a scalar in each of so many lanes.
    Splat(Operand, u16),
    /// `%x = horizontal_add(%v)`: combines the lanes of a vector, in a fixed but unstated order.
    Horizontal(Combiner, Operand),
    /// `%y = stage (%i in 0..M, %j in 0..N) { … yield %e }`. It has one axis or more, whose bounds
    /// do not depend on each other. Each scalar that it yields is an element of one result.
    Stage(Nest),
    /// `%s = reduce add (%k in 0..K) { … yield %e }`: combines each scalar that it yields over the
    /// axes, in any order. An axis's bounds may depend on those before it.
    ///
    /// `stage (…) reduce add (…) { … }` is a stage whose body is one of these.
    Reduce(Combiner, Nest),
    /// `%s = for %k in 0..K step 2 reverse #parallel with (%sum = 0.0) { … yield %next }`.
    For(Box<For>),
    /// `while { … yield %go } { … }`: a condition and a body. `while COND { … }` is sugar for it.
    While(Box<[Block; 2]>),
    /// `%y = if %c { … yield %a } else { … yield %b }`, on a scalar `bool`. Where the shapes of the
    /// branches differ, the result's axis is its own [`Atom::Dim`](super::Atom::Dim), written `?`.
    If(Operand, Box<[Block; 2]>),
    /// `%y = @f(%x, prefix = "layer.0.")`.
    Call(Box<Call>),
}

/// Where a constant's elements come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// `const([[1, 2], [3, 4]])`, in row-major order.
    Inline(Arc<[Scalar]>),
    /// `const(file = "w.safetensors", name = "fc.weight")`.
    Stored(WeightName),
    /// `const(init = @f, result = 0)`: a result of a function with no parameters, run once at load.
    Computed(Name, usize),
}

/// The name of a stored tensor, or the first part of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WeightName {
    /// The file, unless a caller supplies it.
    pub file: Option<Name>,
    /// The name within the file, after the prefixes of all the calls that lead here.
    pub name: Name,
}

impl WeightName {
    /// The name as seen from outside a call that has this `scope`.
    pub fn within(&self, scope: &WeightName) -> WeightName {
        let file = self.file.clone().or_else(|| scope.file.clone());
        WeightName { file, name: format!("{}{}", scope.name, self.name).into() }
    }
}

/// A new buffer. The result's type has the same shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Alloc {
    /// The size of each axis.
    pub shape: Shape,
    /// `alloc(zeroed = false)` claims that each element is stored before it is read.
    pub zeroed: bool,
    /// `alloc(offset = 128)` puts a buffer of constant size that many bytes into the frame of the
    /// nearest `#threads` loop around it, or else the function. It claims that the buffers which
    /// had those bytes are not used again.
    pub offset: Option<usize>,
    /// `alloc(align = 4096)` makes its address a multiple of that many bytes.
    pub align: Option<usize>,
}

impl Alloc {
    /// The values that `align` may have, in words.
    pub const ALIGNMENTS: &str = "a power of two, up to 2^21";

    /// A buffer that may be put anywhere.
    pub fn new(shape: Shape, zeroed: bool) -> Self {
        Self { shape, zeroed, offset: None, align: None }
    }

    /// Whether `bytes` is one of the [alignments](Self::ALIGNMENTS). The largest is a huge page.
    pub fn is_alignment(bytes: usize) -> bool {
        bytes.is_power_of_two() && bytes <= 1 << 21
    }
}

/// One element of a tensor or buffer, or one for each lane if an index mentions a vector:
/// `%x[%i, %j + lanes(8)] #inbounds #mask(%m)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The tensor or buffer.
    pub base: Value,
    /// One index for each axis.
    pub indices: Vec<Expr>,
    /// The claim `#inbounds`. Without it, each index is checked. A vector access always has it.
    pub in_bounds: bool,
    /// A vector of `bool`. A lane that is false touches no memory, and loads as 0.
    pub mask: Option<Value>,
    /// The hint `#stream`: what is stored will not be loaded soon, and may go around the caches.
    pub streams: bool,
}

/// Part of a tensor or buffer. It is out of bounds only if it has an element that is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    /// The tensor or buffer.
    pub base: Value,
    /// One for each axis, and at least one of them a range.
    pub subscripts: Vec<Subscript>,
}

/// What a [`Slice`] takes from one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subscript {
    /// One position; the axis goes away.
    At(Expr),
    /// `A..B`, which `:` is sugar for.
    Range(Expr, Expr),
}

/// Stops the run with `fault` unless [it passes](Fault::passes). In a check of indices `a` may
/// mention vectors, and then the first lane that fails is reported.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    /// What it guards against.
    pub fault: Fault,
    /// The index, size or step.
    pub a: Expr,
    /// The size to compare with, or 0 in a check of one operand.
    pub b: Expr,
}

/// A variable and the range `start..end` that it takes, which is empty if `start >= end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis {
    /// The variable.
    pub var: Value,
    /// The first value.
    pub start: Expr,
    /// The first value not taken.
    pub end: Expr,
}

impl Axis {
    /// `end - start`.
    pub fn size(&self) -> Expr {
        &self.end - &self.start
    }

    /// Whether the bounds of none of some axes mention the variable of another.
    pub fn are_rectangular<'a>(axes: impl IntoIterator<Item = &'a Axis> + Clone) -> bool {
        let mentions = |bound: &Expr| axes.clone().into_iter().any(|axis| bound.uses(axis.var));
        !axes.clone().into_iter().any(|axis| mentions(&axis.start) || mentions(&axis.end))
    }

    /// Whether `indices` plainly reach each element of `shape` once, as `axes` run.
    pub fn sweep(axes: &[Axis], indices: &[Expr], shape: &[Expr]) -> bool {
        let mut unused: Vec<_> = axes.iter().filter(|axis| !axis.size().is(1)).collect();
        let all_swept =
            indices.iter().zip(shape).filter(|(_, size)| !size.is(1)).all(|(index, size)| {
                let sweeps = |axis: &&Axis| {
                    *index == Expr::from(axis.var) - &axis.start && axis.size() == *size
                };
                unused.iter().position(sweeps).map(|found| unused.swap_remove(found)).is_some()
            });
        all_swept && unused.is_empty()
    }
}

/// A body that yields scalars for each point of some axes. It neither returns, nor stores to a
/// buffer from outside it.
#[derive(Clone, Debug)]
pub struct Nest {
    /// The axes, outermost first.
    pub axes: Vec<Axis>,
    /// The body.
    pub body: Block,
}

/// A counted loop. With carried values it is a reduction in the order written, with any combiner.
#[derive(Clone, Debug)]
pub struct For {
    /// The variable and its bounds, which are evaluated once.
    pub axis: Axis,
    /// The distance between the variable's values. It is checked to be positive.
    pub step: Expr,
    /// Whether it visits the same values last first.
    pub reverse: bool,
    /// Whether the iterations are independent, and how they are to run.
    pub mode: Mode,
    /// Scalars and vectors that each iteration yields to the next, and the last to the results.
    pub carried: Vec<Carried>,
    /// The body.
    pub body: Block,
}

impl For {
    /// A loop forward by 1 that carries nothing.
    pub fn new(axis: Axis, mode: Mode, body: Block) -> Self {
        Self { axis, step: 1.into(), reverse: false, mode, carried: Vec::new(), body }
    }

    /// How many times it runs, or something negative for none.
    pub fn trip_count(&self) -> Expr {
        self.axis.size().ceil_div(&self.step)
    }
}

/// A value that a loop carries.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    /// Its name in the body.
    pub param: Value,
    /// Its value in the first iteration.
    pub init: Operand,
}

/// How a loop's iterations run. All but `Serial` claim that no iteration touches an element that
/// another stores; such a loop carries nothing and does not return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// In order.
    Serial,
    /// `#parallel`: in any order.
    Parallel,
    /// `#threads`: as tasks of the thread pool. Inside another such loop it is only parallel.
    Threads,
    /// `#jam`: `vectorize` is to interleave the iterations, statement by statement.
    Jam,
    /// `#vector`: `vectorize` is to make each iteration a lane.
    Vector,
}

impl Mode {
    /// The modes that are written, each with the word after its `#`.
    pub const CLAIMS: [(Mode, &str); 4] = [
        (Mode::Parallel, "parallel"),
        (Mode::Threads, "threads"),
        (Mode::Jam, "jam"),
        (Mode::Vector, "vector"),
    ];

    /// Whether it claims that the iterations are independent.
    pub fn is_parallel(self) -> bool {
        self != Mode::Serial
    }
}

/// A call. The callee's sizes are bound from the arguments: see [`Func::size_bindings`].
///
/// [`Func::size_bindings`]: super::Func::size_bindings
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// The function.
    pub callee: Name,
    /// One for each parameter.
    pub args: Operands,
    /// The attributes `file` and `prefix`, which complete the names of the callee's weights.
    pub scope: WeightName,
}
