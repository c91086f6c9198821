//! The state that the generated parser works on: it supplies tokens, builds the tree, and finds the
//! place to resume after a syntax error.

use super::ast::*;
use super::lexer::{Token, token_at, tokens};
use super::{grammar, unexpected};
use crate::diag::{Diagnostic, Span};
use crate::ir::show::ESCAPES;
use crate::ir::{Mode, ScalarOp};
use bumpalo::Bump;
use lalrpop_util::ParseError;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};

/// Text with more syntax errors than this is probably not `.tir` at all.
const MOST_RECOVERIES: usize = 100;

/// Ends the parse after [`MOST_RECOVERIES`].
pub struct GaveUp;

/// What is passed over after a syntax error.
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Stmt,
    Item,
}

/// Where the next token comes from.
#[derive(Clone, Copy)]
enum Cursor {
    /// The text from this byte on.
    At(usize),
    /// A `}` that the text lacks before this byte.
    MissingBrace(usize),
    Finished,
}

/// A position in a module's text, the arena for its tree, and the errors so far.
pub struct Reader<'a> {
    text: &'a str,
    arena: &'a Bump,
    part: Part,
    cursor: Cell<Cursor>,
    /// Whether a `}` is still to be supplied at the end.
    lacks_brace: Cell<bool>,
    /// Whether the function being read lacks a `}`.
    is_unclosed: Cell<bool>,
    /// Whether the last thing passed over was a statement.
    is_damaged: Cell<bool>,
    recoveries: Cell<usize>,
    errors: RefCell<Vec<Diagnostic>>,
}

/// Which part of a module a text is.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// It stops inside a function.
    Unclosed,
    /// Only what comes from this byte on, which is inside a function.
    From(usize),
}

/// The items of a module, and its syntax errors. A part of one that has an error has no items.
pub fn read<'a>(text: &'a str, part: Part, arena: &'a Bump) -> (Vec<Item<'a>>, Vec<Diagnostic>) {
    use Token::*;
    let (start, header): (_, &[_]) = match part {
        Part::From(start) => (start, &[Func, Function, OpenParen, CloseParen, OpenBrace]),
        Part::Whole | Part::Unclosed => (0, &[]),
    };
    let reader = Reader {
        text,
        arena,
        part,
        cursor: Cell::new(Cursor::At(start)),
        lacks_brace: Cell::new(part == Part::Unclosed),
        is_unclosed: Cell::new(false),
        is_damaged: Cell::new(false),
        recoveries: Cell::new(0),
        errors: RefCell::default(),
    };
    let header = header.iter().map(|&token| (start, token, start + 1));
    let tokens = header.chain(std::iter::from_fn(|| reader.next_token())).map(Ok);
    let items = match grammar::ModuleParser::new().parse(&reader, tokens) {
        Ok(items) => items,
        Err(ParseError::User { error: GaveUp }) => Vec::new(),
        Err(_) => unreachable!("the grammar recovers from every error"),
    };
    (items, reader.errors.into_inner())
}

/// Tokens and recovery.
impl Reader<'_> {
    fn next_token(&self) -> Option<(usize, Token, usize)> {
        let (token, span) = match self.cursor.get() {
            Cursor::At(from) => match token_at(self.text, from) {
                (Token::End, _) if self.lacks_brace.take() => {
                    (Token::CloseBrace, Span::new(self.text.len(), self.text.len()))
                }
                found => found,
            },
            Cursor::MissingBrace(at) => (Token::CloseBrace, Span::new(at, at)),
            Cursor::Finished => return None,
        };
        let (start, end) = (span.start as usize, span.end as usize);
        self.cursor.set(if token == Token::End { Cursor::Finished } else { Cursor::At(end) });
        Some((start, token, end))
    }

    /// Reports an `error` in the statement or item at `start`, and moves to the next one. Gives
    /// the text that is passed over.
    pub fn recover(
        &self,
        start: usize,
        error: ParseError<usize, Token, GaveUp>,
        level: Level,
    ) -> Result<Span, GaveUp> {
        if self.part != Part::Whole {
            return Err(GaveUp);
        }
        let ParseError::UnrecognizedToken { token: (from, token, to), expected } = error else {
            unreachable!("the end of the text is a token, and so is invalid text")
        };
        let (first, start) = token_at(self.text, start.min(from));
        let (start, found) = (start.start.min(from as u32) as usize, Span::new(from, to));
        // Stray text after a damaged function is its own tail, cut off by a lost `{`.
        let is_echo = level == Level::Item && first != Token::Func && self.is_damaged.get();
        let mut errors = self.errors.borrow_mut();
        if !is_echo && !self.is_unclosed.get() {
            errors.push(unexpected::report(self.text, start, token, found, &expected));
        }
        self.is_damaged.set(level == Level::Stmt);
        self.recoveries.set(self.recoveries.get() + 1);
        if self.recoveries.get() == MOST_RECOVERIES {
            return Err(GaveUp);
        }
        let (next, resume) = self.resumption(start, from, level);
        let is_unclosed = level == Level::Stmt && matches!(next, Token::Func | Token::End);
        self.is_unclosed.set(is_unclosed);
        self.cursor.set(if is_unclosed { Cursor::MissingBrace } else { Cursor::At }(resume));
        Ok(Span::new(start, resume))
    }

    /// The first token, from the `fault` on, that is no part of the statement or item at `start`.
    /// Only here do line ends count, as a guess at what was meant.
    fn resumption(&self, start: usize, fault: usize, level: Level) -> (Token, usize) {
        let (mut braces, mut brackets, mut last_end) = (0, 0, start);
        for (token, span) in tokens(self.text, start) {
            let at = span.start as usize;
            let next = || token_at(self.text, span.end as usize).0;
            let starts_line = self.text[last_end..at].contains('\n');
            let resumes = match token {
                Token::End => true,
                Token::Func => next() == Token::Function && (at > start || level == Level::Stmt),
                _ if level == Level::Item || braces > 0 || at == start => false,
                Token::CloseBrace => true,
                Token::While | Token::For | Token::Return | Token::Yield => starts_line,
                Token::Value if next() == Token::Assign => starts_line,
                Token::Value | Token::Function | Token::If => starts_line && brackets <= 0,
                _ => false,
            };
            match token {
                _ if resumes && at >= fault => return (token, at),
                Token::OpenBrace => braces += 1,
                Token::CloseBrace => braces -= 1,
                Token::OpenParen | Token::OpenBracket => brackets += 1,
                Token::CloseParen | Token::CloseBracket => brackets -= 1,
                _ => {}
            }
            last_end = span.end as usize;
        }
        unreachable!("the end of the text ends every statement")
    }
}

/// The grammar's actions.
impl<'a> Reader<'a> {
    pub fn keep<T: Copy>(&self, item: T) -> &'a T {
        self.arena.alloc(item)
    }

    pub fn slice<T: Copy>(&self, items: impl AsRef<[T]>) -> &'a [T] {
        self.arena.alloc_slice_copy(items.as_ref())
    }

    pub fn word(&self, span: Span) -> Word<'a> {
        Word { text: &self.text[span.range()], span }
    }

    pub fn without_sigil(&self, word: Word<'a>) -> Word<'a> {
        Word { text: self.unquote(&word.text[1..]), ..word }
    }

    /// What `text` stands for, if it is in quotes, and else itself.
    pub fn unquote(&self, text: &'a str) -> &'a str {
        unquote(text, self.arena)
    }

    pub fn mode(&self, span: Span) -> Mode {
        let word = &self.text[span.range()][1..];
        Mode::CLAIMS.iter().find(|claim| claim.1 == word).expect("the lexer knows the modes").0
    }

    pub fn node(&self, kind: Kind<'a>, span: Span) -> &'a Node<'a> {
        self.keep(Node { kind, span, typing: Typing::of(&kind) })
    }

    /// `-operand`. The sign becomes part of a literal, or the least integer could not be written.
    pub fn negation(&self, operand: &'a Node<'a>, span: Span) -> &'a Node<'a> {
        let kind = match operand.kind {
            Kind::Number(number) => {
                Kind::Number(Number { is_negative: !number.is_negative, ..number })
            }
            _ => Kind::Prefix(ScalarOp::Neg, operand),
        };
        self.node(kind, span)
    }

    pub fn call(&self, name: Word<'a>, args: Vec<Arg<'a>>) -> &'a Call<'a> {
        let (mut operands, mut attrs) = (SmallVec::<_, 4>::new(), Vec::new());
        for arg in args {
            match arg {
                Arg::Operand(operand) => operands.push(operand),
                Arg::Attr(attr) => attrs.push(attr),
            }
        }
        self.keep(Call { name, operands: self.slice(operands), attrs: self.slice(attrs) })
    }

    pub fn stmt(&self, kind: StmtKind<'a>, span: Span) -> &'a Stmt<'a> {
        let span = if let StmtKind::Skipped(skipped) = kind { skipped } else { span };
        self.keep(Stmt { kind, span })
    }

    pub fn block(
        &self,
        mut stmts: Vec<&'a Stmt<'a>>,
        exit: Option<Exit<'a>>,
        closing_brace: Span,
    ) -> &'a Block<'a> {
        // The start of a faulty line may read as a whole statement, which was not what was meant.
        for position in (1..stmts.len()).rev() {
            let before = stmts[position - 1].span;
            if let StmtKind::Skipped(skipped) = stmts[position].kind
                && !self.text[before.end as usize..skipped.start as usize].contains('\n')
            {
                stmts[position - 1] = self.stmt(StmtKind::Skipped(before), before);
            }
        }
        let exit = exit.unwrap_or(Exit { returns: false, operands: &[], span: closing_brace });
        self.keep(Block { stmts: self.slice(stmts), exit })
    }

    /// `{ yield node }`, which `else if`, `stage … reduce` and `while COND` are short for.
    pub fn yielding(&self, node: &'a Node<'a>) -> &'a Block<'a> {
        let exit = Exit { returns: false, operands: self.keep([node]), span: node.span };
        self.keep(Block { stmts: &[], exit })
    }

    pub fn func(
        &self,
        name: Word<'a>,
        params: &'a [Param<'a>],
        results: &'a [&'a Type<'a>],
        body: &'a Block<'a>,
    ) -> &'a Func<'a> {
        let body = (!self.is_unclosed.take()).then_some(body);
        self.keep(Func { name, params, results, body })
    }
}

/// What `text` stands for, if it is in quotes, and else itself. The lexer has checked its escapes.
pub fn unquote<'a>(text: &'a str, arena: &'a Bump) -> &'a str {
    let Some(quoted) = text.strip_prefix('"') else { return text };
    let mut characters = quoted[..quoted.len() - 1].chars();
    let mut plain = String::new();
    while let Some(character) = characters.next() {
        let letter = if character == '\\' { characters.next() } else { None };
        let escape = ESCAPES.iter().find(|escape| Some(escape.1) == letter);
        plain.push(escape.map_or(character, |escape| escape.0));
    }
    arena.alloc_str(&plain)
}
