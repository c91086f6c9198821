//! The syntax tree. It lives in an arena, so a tree of any depth is freed without recursion.

use crate::diag::Span;
use crate::ir::{Elem, Mode, ScalarOp};

/// A name without its sigil or quotes, and where it stands.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Span,
}

/// What a module consists of.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    Func(&'a Func<'a>),
    /// Text that was passed over after a syntax error.
    Skipped(Span),
}

#[derive(Clone, Copy)]
pub struct Func<'a> {
    pub name: Word<'a>,
    pub params: &'a [Param<'a>],
    pub results: &'a [&'a Type<'a>],
    /// `None` if a `}` is missing, since then the blocks are not those that were meant.
    pub body: Option<&'a Block<'a>>,
}

#[derive(Clone, Copy)]
pub struct Param<'a> {
    pub name: Word<'a>,
    pub ty: &'a Type<'a>,
}

#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub is_buffer: bool,
    /// `f32`, or `f32x8`.
    pub name: Word<'a>,
    /// `None` is `?`.
    pub sizes: &'a [Option<&'a Node<'a>>],
    pub span: Span,
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub stmts: &'a [&'a Stmt<'a>],
    /// Where none was written, it yields nothing at the closing brace.
    pub exit: Exit<'a>,
}

#[derive(Clone, Copy)]
pub struct Exit<'a> {
    pub returns: bool,
    pub operands: &'a [&'a Node<'a>],
    pub span: Span,
}

#[derive(Clone, Copy)]
pub struct Stmt<'a> {
    pub kind: StmtKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum StmtKind<'a> {
    /// `%a, %b = value : types`.
    Binding(&'a [Word<'a>], &'a Node<'a>, &'a [&'a Type<'a>]),
    /// `place = value`, or with an op `place += value`.
    Store(&'a Place<'a>, Option<ScalarOp>, &'a Node<'a>),
    /// A call, a check, an `if` or a `for` that binds nothing.
    Effect(&'a Node<'a>),
    /// A block that yields the condition, and the body.
    While(&'a Block<'a>, &'a Block<'a>),
    /// Text that was passed over after a syntax error.
    Skipped(Span),
}

/// An expression.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub kind: Kind<'a>,
    pub span: Span,
    pub typing: Typing,
}

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Number(Number<'a>),
    Bool(bool),
    /// An attribute's text, or the name of a size.
    Quoted(&'a str),
    Value(&'a str),
    Size(&'a str),
    Func(&'a str),
    List(&'a [&'a Node<'a>]),
    Prefix(ScalarOp, &'a Node<'a>),
    /// `And` and `Or` stand for `&&` and `||`.
    Infix(ScalarOp, &'a Node<'a>, &'a Node<'a>),
    /// `op(…)`.
    Op(&'a Call<'a>),
    /// `@function(…)`.
    Call(&'a Call<'a>),
    Load(&'a Place<'a>),
    If(&'a Node<'a>, &'a Block<'a>, Option<&'a Block<'a>>),
    For(&'a For<'a>),
    Stage(&'a [&'a Axis<'a>], &'a Block<'a>),
    Reduce(&'a Word<'a>, &'a [&'a Axis<'a>], &'a Block<'a>),
}

/// A numeric literal, which has no type yet.
#[derive(Clone, Copy)]
pub struct Number<'a> {
    pub digits: &'a str,
    pub is_negative: bool,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub name: Word<'a>,
    pub operands: &'a [&'a Node<'a>],
    pub attrs: &'a [Pair<'a>],
}

#[derive(Clone, Copy)]
pub enum Arg<'a> {
    Operand(&'a Node<'a>),
    Attr(Pair<'a>),
}

/// `name = value`: an attribute, or a value that a loop carries.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub name: Word<'a>,
    pub value: &'a Node<'a>,
}

/// `base[subscripts] #inbounds #mask(mask) #stream`.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub base: &'a Node<'a>,
    pub subscripts: &'a [Subscript<'a>],
    pub in_bounds: bool,
    pub mask: Option<&'a Node<'a>>,
    pub streams: bool,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Subscript<'a> {
    At(&'a Node<'a>),
    /// A missing bound is that end of the axis.
    Range(Option<&'a Node<'a>>, Option<&'a Node<'a>>),
}

#[derive(Clone, Copy)]
pub struct Axis<'a> {
    pub var: Word<'a>,
    pub start: &'a Node<'a>,
    pub end: &'a Node<'a>,
}

#[derive(Clone, Copy)]
pub struct For<'a> {
    pub axis: &'a Axis<'a>,
    pub step: Option<&'a Node<'a>>,
    pub reverse: bool,
    pub mode: Mode,
    pub carried: &'a [Pair<'a>],
    pub body: &'a Block<'a>,
}

/// Where an expression's element type comes from. That of a compound is the greatest of its parts'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Typing {
    /// From its context, since it has only integer literals.
    Integers,
    /// From its context, since it has only literals, of which some are floats.
    Floats,
    /// From itself.
    Fixed,
}

impl Typing {
    /// The typing of an expression of this kind.
    pub fn of(kind: &Kind) -> Self {
        match *kind {
            Kind::Number(number) if number.is_integer() => Self::Integers,
            Kind::Number(_) => Self::Floats,
            Kind::List(items) => Self::of_all(items),
            Kind::Prefix(ScalarOp::Neg, operand) => operand.typing,
            Kind::Infix(ScalarOp::And | ScalarOp::Or, ..) => Self::Fixed,
            Kind::Infix(op, a, b) if !op.is_comparison() => a.typing.max(b.typing),
            Kind::Op(call) => match (ScalarOp::from_name(call.name.text), call.operands) {
                (Some(ScalarOp::Select), [_, choices @ ..]) => Self::of_all(choices),
                (Some(ScalarOp::Cast(_)), _) => Self::Fixed,
                (Some(op), operands) if !op.is_comparison() => Self::of_all(operands),
                (None, [elements]) if call.name.text == "const" => elements.typing,
                _ => Self::Fixed,
            },
            Kind::If(_, then, Some(otherwise)) => {
                Self::of_yield(then).max(Self::of_yield(otherwise))
            }
            Kind::Stage(_, body) | Kind::Reduce(_, _, body) => Self::of_yield(body),
            _ => Self::Fixed,
        }
    }

    fn of_all(nodes: &[&Node]) -> Self {
        nodes.iter().map(|node| node.typing).max().unwrap_or(Self::Integers)
    }

    fn of_yield(block: &Block) -> Self {
        match block.exit {
            Exit { returns: false, operands: [only], .. } => only.typing,
            _ => Self::Fixed,
        }
    }

    /// The type that literals take where the context asks for none.
    pub fn fallback(self) -> Elem {
        if self == Self::Integers { Elem::I64 } else { Elem::F32 }
    }
}
