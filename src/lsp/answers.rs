//! The answers to questions about a word: what it is, and where it is defined.

use super::document::Document;
use super::text::Position;
use crate::ir::{Func, ScalarOp, Stmt, Value, ops};
use crate::syntax::{self, Symbol};
use serde_json::{Value as Json, json};

/// The type of a value, the signature of a function, or an op's results and meaning.
pub fn hover(document: &Document, position: Position) -> Option<Json> {
    let (span, symbol) = document.symbol(position)?;
    let word = document.spelling(span);
    let paragraphs = match symbol {
        Symbol::Value { has_type: false, .. } => Vec::new(),
        Symbol::Value { func, value, .. } => {
            let ty = func.values.show_type(&func.values[value].ty);
            [code(&format!("{word}: {ty}"))].into_iter().chain(size_origin(func, value)).collect()
        }
        Symbol::Func(func) => vec![code(&signature(func))],
        Symbol::Op(stmt) => {
            let (usage, doc) = reference(word).unzip();
            let results = stmt.and_then(|(func, stmt)| result_types(func, stmt));
            let call = match (usage, results) {
                (usage, Some(types)) => {
                    Some(format!("{} -> {types}", usage.as_deref().unwrap_or(word)))
                }
                (usage, None) => usage,
            };
            call.as_deref().map(code).into_iter().chain(doc.map(String::from)).collect()
        }
    };
    let contents = json!({ "kind": "markdown", "value": paragraphs.join("\n\n") });
    (!paragraphs.is_empty()).then(|| json!({ "contents": contents, "range": document.range(span) }))
}

/// Where a value, a size or a function is defined.
pub fn definition(document: &Document, position: Position) -> Option<Json> {
    match document.symbol(position)?.1 {
        Symbol::Value { func, value, .. } => Some(document.location(func.values[value].span)),
        Symbol::Func(func) => Some(document.location(func.span)),
        Symbol::Op(_) => None,
    }
}

fn code(line: &str) -> String {
    format!("```tir\n{line}\n```")
}

fn size_origin(func: &Func, value: Value) -> Option<String> {
    let binding = func.size_bindings().into_iter().find(|binding| binding.size == value)?;
    let param = func.values.show_operand(func.params[binding.param]);
    Some(format!("A size, bound by axis {} of `{param}`.", binding.axis))
}

fn signature(func: &Func) -> String {
    let text = syntax::print_func(&func.declaration());
    text.lines().next().unwrap_or_default().trim_end_matches(" {").into()
}

/// How an op is called, and what it computes.
fn reference(name: &str) -> Option<(String, &'static str)> {
    let elementwise = ScalarOp::TABLE.iter().find(|(op, _)| op.name() == name);
    let named = || ops::lookup(name).map(|def| (def.usage(), def.doc));
    elementwise.map(|(op, doc)| (op.usage(), *doc)).or_else(named)
}

fn result_types(func: &Func, stmt: &Stmt) -> Option<String> {
    let show = |&result: &Value| func.values.show_type(&func.values[result].ty);
    let types: Vec<_> = stmt.results.iter().map(show).collect();
    (!types.is_empty()).then(|| types.join(", "))
}
