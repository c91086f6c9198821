//! Puts a syntax error into words: what could have stood there, and what was probably meant.

use super::lexer::{Token, token_at, tokens};
use crate::diag::{Diagnostic, Span};
use crate::ir::Mode;

/// The terminals, as the grammar spells them, that can start or continue a construct.
const EXPRESSION: &[&str] = &[
    "number",
    "string",
    "%value",
    "@function",
    "name",
    "true",
    "false",
    "(",
    "[",
    "-",
    "!",
    "if",
    "for",
    "stage",
    "reduce",
];
const STATEMENT: &[&str] = &["while", "%value", "@function", "name", "if", "for"];
const EXIT: &[&str] = &["return", "yield"];
const OPERATOR: &[&str] = &["*", "/", "+", "-", "<", "<=", ">", ">=", "==", "!=", "&&", "||"];
const ASSIGNMENT: &[&str] = &["+=", "=", "-=", "*=", "/="];
const CLAIM: &[&str] = &["#inbounds", "#mask", "#stream", "#mode"];
const NAME: &[&str] = &["name", "in", "step", "reverse", "with"];
const TYPE: &[&str] = &["mut", "name"];

/// Terminals that are described together when all of them are expected. An empty description
/// leaves out what is allowed but rarely meant.
const GROUPS: [(&[&str], &str); 9] = [
    (EXPRESSION, "an expression"),
    (STATEMENT, "a statement"),
    (EXIT, ""),
    (OPERATOR, "an operator"),
    (ASSIGNMENT, "an assignment such as `=`"),
    (TYPE, "a type"),
    (NAME, "a name"),
    (&["%value"], "a value such as `%x`"),
    (&["@function"], "a function's name such as `@main`"),
];

const KEYWORDS: &[&str] = &[
    "func", "mut", "for", "in", "step", "reverse", "with", "while", "if", "else", "stage",
    "reduce", "return", "yield",
];

/// The error for the `token` at `span`, in the statement or function that starts at the byte
/// `start`, where the grammar `expected` other terminals.
pub fn report(
    text: &str,
    start: usize,
    token: Token,
    span: Span,
    expected: &[String],
) -> Diagnostic {
    let written = &text[span.range()];
    if token == Token::Invalid {
        return invalid(text, span);
    }
    let expected: Vec<_> = expected.iter().map(|terminal| terminal.trim_matches('"')).collect();
    let found =
        if token == Token::End { "the end of the file".into() } else { format!("`{written}`") };
    let error =
        Diagnostic::error(format!("expected {}, found {found}", describe(token, &expected)));
    let error = error.at(span);
    let is_above = |earlier: Span| text[earlier.to(span).range()].contains('\n');
    match token_at(text, start) {
        (Token::Name, first) if first != span => error.suggest(&text[first.range()], KEYWORDS),
        _ if token == Token::Colon && expected.contains(&",") => {
            error.note("help: a type can only end a binding, as in `%y = … : f32[N]`")
        }
        (Token::Value, first)
            if matches!(written, "+=" | "-=" | "*=" | "/=") && expected.contains(&"=") =>
        {
            error.note(format!(
                "help: a store needs an index: `{}[] {written} …`",
                &text[first.range()]
            ))
        }
        (Token::Return | Token::Yield, first)
            if expected.contains(&"}") && token != Token::Func =>
        {
            error.label(first, "this must be the last statement of its block")
        }
        (_, first) => {
            // What is unfinished on an earlier line is the likelier mistake.
            let error = match open_bracket(text, start, span) {
                Some(open) if is_above(open) => error.label(open, "this is still open"),
                None if is_above(first) => error.label(first, "what starts here is unfinished"),
                _ => error,
            };
            let keywords = KEYWORDS.iter().filter(|keyword| expected.contains(keyword));
            if token == Token::Name { error.suggest(written, keywords) } else { error }
        }
    }
}

/// Lists the `expected` terminals in words.
fn describe(found: Token, expected: &[&str]) -> String {
    let mut covered: Vec<&str> = CLAIM.to_vec();
    if expected.contains(&"name") {
        covered.extend(&NAME[1..]);
    }
    if expected.contains(&"*") {
        covered.push("[");
    }
    if expected.contains(&"number") {
        // These can only be the names of attributes.
        covered.extend(KEYWORDS);
    }
    let mut words = Vec::new();
    for (terminals, description) in GROUPS {
        let is_new = !covered.contains(&terminals[0]);
        if is_new && terminals.iter().all(|terminal| expected.contains(terminal)) {
            covered.extend(terminals);
            words.extend((!description.is_empty()).then(|| description.to_owned()));
        }
    }
    let is_listed = |terminal: &str| !covered.contains(&terminal) && terminal != "end";
    let punctuation = expected.iter().filter(|terminal| is_listed(terminal));
    words.extend(punctuation.map(|terminal| format!("`{terminal}`")));
    if matches!(found, Token::Func | Token::End) && expected.contains(&"}") {
        words = vec!["`}`".into()];
    }
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} or {last}", words.join(", ")) }
}

/// The innermost bracket from `start` on that is open at the `fault`.
fn open_bracket(text: &str, start: usize, fault: Span) -> Option<Span> {
    let mut open = Vec::new();
    for (token, span) in tokens(text, start).take_while(|(_, span)| span.start < fault.start) {
        match token {
            Token::OpenParen | Token::OpenBracket => open.push(span),
            Token::CloseParen | Token::CloseBracket => _ = open.pop(),
            _ => {}
        }
    }
    open.pop()
}

/// The error for text that is no token.
fn invalid(text: &str, span: Span) -> Diagnostic {
    let (before, rest) = text.split_at(span.start as usize);
    let written = &text[span.range()];
    let first = rest.chars().next().expect("an invalid token is not empty");
    let error = match first {
        _ if rest.trim_start_matches(['%', '@']).starts_with('"') => {
            Diagnostic::error("this quoted text has no closing `\"` on its line, or a bad escape")
                .note(r#"the escapes are `\"`, `\\`, `\n`, `\r` and `\t`"#)
        }
        '#' if written.len() > 1 => {
            let modes = Mode::CLAIMS.map(|(_, word)| format!("#{word}"));
            let claims = modes.iter().map(String::as_str).chain(CLAIM[..2].iter().copied());
            Diagnostic::error(format!("unknown claim `{written}`")).suggest(written, claims)
        }
        _ => {
            let error =
                Diagnostic::error(format!("unexpected character `{}`", first.escape_debug()));
            let touches_digit = before.ends_with(|c: char| c.is_ascii_digit())
                || rest[first.len_utf8()..].starts_with(|c: char| c.is_ascii_digit());
            match first {
                '.' if touches_digit => error.note("help: put a digit on each side of the point"),
                '.' => error.note("help: put a name with a `.` in quotes: `%\"fc.weight\"`"),
                '%' => error.note("help: a name follows `%`; for a remainder, write `mod(a, b)`"),
                '&' | '|' | '^' => error.note("help: the bitwise ops are `and`, `or` and `xor`"),
                ';' => error.note("help: nothing separates statements"),
                '#' => error.note("help: a comment starts with `//`"),
                _ => error,
            }
        }
    };
    error.at(span)
}
