//! Splits text into tokens. A token is only a kind and a span; its text stays in the source.

use crate::diag::Span;
use logos::Logos;

/// A kind of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\r\n\f\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(subpattern word = "[A-Za-z0-9_]+")]
#[logos(subpattern quoted = r#""([^"\\\n]|\\["\\nrt])*""#)]
#[rustfmt::skip]
pub enum Token {
    #[regex("%((?&word)|(?&quoted))")] Value,
    #[regex("@((?&word)|(?&quoted))")] Function,
    #[regex("(?&word)", priority = 1)] Name,
    #[regex(r"[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?|inf|nan(\(0x[0-9a-fA-F]+\))?", priority = 2)]
    Number,
    #[regex("(?&quoted)")] Quoted,
    #[regex("#(parallel|threads|jam|vector)")] Mode,
    #[token("#inbounds")] InBounds,
    #[token("#mask")] Mask,
    #[token("#stream")] Stream,
    #[token("func")] Func,
    #[token("mut")] Mut,
    #[token("for")] For,
    #[token("in")] In,
    #[token("step")] Step,
    #[token("reverse")] Reverse,
    #[token("with")] With,
    #[token("while")] While,
    #[token("if")] If,
    #[token("else")] Else,
    #[token("stage")] Stage,
    #[token("reduce")] Reduce,
    #[token("return")] Return,
    #[token("yield")] Yield,
    #[token("true")] True,
    #[token("false")] False,
    #[token("(")] OpenParen,
    #[token(")")] CloseParen,
    #[token("[")] OpenBracket,
    #[token("]")] CloseBracket,
    #[token("{")] OpenBrace,
    #[token("}")] CloseBrace,
    #[token(",")] Comma,
    #[token(":")] Colon,
    #[token("..")] DotDot,
    #[token("->")] Arrow,
    #[token("?")] Question,
    #[token("=")] Assign,
    #[token("+=")] PlusAssign,
    #[token("-=")] MinusAssign,
    #[token("*=")] StarAssign,
    #[token("/=")] SlashAssign,
    #[token("+")] Plus,
    #[token("-")] Minus,
    #[token("*")] Star,
    #[token("/")] Slash,
    #[token("<")] Less,
    #[token("<=")] LessEqual,
    #[token(">")] Greater,
    #[token(">=")] GreaterEqual,
    #[token("==")] Equal,
    #[token("!=")] NotEqual,
    #[token("&&")] AndAnd,
    #[token("||")] OrOr,
    #[token("!")] Bang,
    /// Text that is no token. The grammar accepts it nowhere.
    #[regex("#(?&word)", priority = 1)] Invalid,
    /// The end of the text.
    End,
}

/// The first token that starts at the byte `from` or later.
pub fn token_at(text: &str, from: usize) -> (Token, Span) {
    let mut lexer = Token::lexer(&text[from..]);
    let Some(token) = lexer.next() else {
        let end = text.trim_end().len().max(from);
        return (Token::End, Span::new(end, end));
    };
    let span = lexer.span();
    (token.unwrap_or(Token::Invalid), Span::new(from + span.start, from + span.end))
}

/// The tokens from the byte `from` on, and then [`Token::End`] for ever.
pub fn tokens(text: &str, from: usize) -> impl Iterator<Item = (Token, Span)> {
    let next = |(_, last): &(Token, Span)| Some(token_at(text, last.end as usize));
    std::iter::successors(Some(token_at(text, from)), next)
}

/// Whether `name` reads as a name with no quotes, and not as a keyword or a number.
pub fn is_bare_name(name: &str) -> bool {
    token_at(name, 0) == (Token::Name, Span::new(0, name.len()))
}
