//! Tells an editor what the word at some place stands for, in a text that may have errors.

use super::lexer::{Token, token_at, tokens};
use super::reader::unquote;
use crate::diag::{Diagnostic, Source, Span};
use crate::ir::{Func, Module, Stmt, Value};

/// One place where a value or a size is named, its definition included.
pub struct Mention {
    pub span: Span,
    pub value: Value,
    /// Whether its definition was free of errors.
    pub has_type: bool,
}

/// The mentions in one function. Where several have one span, the first is right.
pub type Mentions = Vec<Mention>;

/// A text, as much of its module as makes sense, and what its names stand for.
pub struct Symbols {
    /// The text.
    pub source: Source,
    /// The module, which lacks the statements that have errors. It is valid if there are none.
    pub module: Module,
    /// The errors, as [`parse`](super::parse) gives them.
    pub errors: Vec<Diagnostic>,
    /// Those of each function of the module.
    mentions: Vec<Mentions>,
}

/// What a word stands for.
#[derive(Clone, Copy, Debug)]
pub enum Symbol<'s> {
    /// A value or a size.
    Value {
        /// The function that defines it.
        func: &'s Func,
        /// Which of that function's it is.
        value: Value,
        /// Whether its type is known, as it is unless its definition has an error.
        has_type: bool,
    },
    /// A function.
    Func(&'s Func),
    /// The name of an op, or a keyword such as `stage`, with the statement that it starts and that
    /// statement's function, unless an error lost them.
    Op(Option<(&'s Func, &'s Stmt)>),
}

impl Symbols {
    /// Reads a text.
    pub fn of(source: Source) -> Self {
        let mut mentions = Vec::new();
        let (module, errors) = super::read(source.text(), Some(&mut mentions));
        Self { source, module, errors, mentions }
    }

    /// The word that holds the byte at `offset`, or else ends there, and what it stands for.
    pub fn at(&self, offset: usize) -> Option<(Span, Symbol<'_>)> {
        let text = self.source.text();
        // No token holds a line feed.
        let line = text.get(..offset)?.rfind('\n').unwrap_or(0);
        let touching: Vec<_> = tokens(text, line)
            .take_while(|(token, span)| *token != Token::End && span.start as usize <= offset)
            .filter(|(_, span)| offset <= span.end as usize)
            .collect();
        touching.into_iter().rev().find_map(|(token, span)| Some((span, self.symbol(token, span)?)))
    }

    fn symbol(&self, token: Token, span: Span) -> Option<Symbol<'_>> {
        let (text, funcs) = (self.source.text(), &self.module.funcs);
        let around = funcs.iter().zip(&self.mentions).rfind(|(func, _)| func.span < span);
        let op = || Symbol::Op(around.and_then(|(func, _)| Some((func, started_by(span, func)?))));
        if let Some((func, mentions)) = around
            && let Some(&Mention { value, has_type, .. }) =
                mentions.iter().find(|it| it.span == span)
        {
            return Some(Symbol::Value { func, value, has_type });
        }
        match token {
            Token::Function => {
                let arena = bumpalo::Bump::new();
                let defined = funcs.iter().find(|func| func.span == span);
                let name = unquote(&text[span.range()][1..], &arena);
                defined.or_else(|| self.module.func(name)).map(Symbol::Func)
            }
            Token::Name if token_at(text, span.end as usize).0 == Token::OpenParen => Some(op()),
            Token::Stage | Token::Reduce | Token::If | Token::For => Some(op()),
            _ => None,
        }
    }
}

/// The shortest statement that starts with `word`: in `exp(%x) + 1`, not the sum.
fn started_by(word: Span, func: &Func) -> Option<&Stmt> {
    let mut found = Vec::new();
    func.body.walk(&mut |stmt| found.extend((stmt.span.start == word.start).then_some(stmt)));
    // The statements that prepare an op's operands come before it, and may have its span.
    found.into_iter().rev().min_by_key(|stmt| stmt.span.end)
}
