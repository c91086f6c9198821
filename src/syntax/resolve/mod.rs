//! Turns the syntax tree into the IR: looks up names, gives literals their types, and breaks nested
//! expressions into statements. Types come from the verifier's rules, applied to each statement.
//!
//! A statement that fails is reported and dropped, and the names that it binds are poisoned. What
//! uses a poisoned name fails in silence, so one mistake gives one error.

mod block;
mod builtin;
mod call;
mod constant;
mod control;
mod expression;
mod index;
mod memory;
mod operands;
mod scope;
mod signature;
mod types;

use super::ast::{self, Item};
use super::lexer::Token;
use super::symbols::Mentions;
use crate::diag::{Diagnostic, Span};
use crate::ir::verify::{self, Rules};
use crate::ir::{Builder, Func, Module, Op, Operand, Operands, Type, Value};
use bumpalo::Bump;
use rustc_hash::{FxHashMap, FxHashSet};
use scope::Scope;

/// How deeply blocks and expressions may nest, each `else if` counting as one level. It bounds the
/// stack that the parser and every pass need, which for an unoptimised parser is about 2 MiB.
/// A chain of operators may have any length.
pub const MOST_NESTING: usize = 256;

/// How deeply calls may nest. It bounds the stack of the interpreter and of compiled code.
const MOST_CALL_DEPTH: usize = 128;

/// Why something could not be resolved.
enum Failure {
    /// An error that is yet to be reported.
    New(Box<Diagnostic>),
    /// The result of an error that has been.
    Reported,
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Failure::New(Box::new(error))
    }
}

type Resolved<T> = Result<T, Failure>;

/// Fails with an error at `span`.
fn fail<T>(span: Span, message: impl Into<String>) -> Resolved<T> {
    Err(Diagnostic::error(message).at(span).into())
}

/// What all the functions of a module are resolved against.
struct Context<'a> {
    text: &'a str,
    arena: &'a Bump,
    /// The functions whose signatures have errors.
    broken_funcs: FxHashSet<&'a str>,
    /// Whether any text was skipped.
    has_syntax_errors: bool,
    /// Whether to note where each value is mentioned.
    notes_mentions: bool,
}

/// Resolves one signature, or one body.
struct Resolver<'a, 'f> {
    context: &'f Context<'a>,
    rules: &'f Rules<'f>,
    b: Builder<'f>,
    scope: Scope<'a>,
    within: Within<'f>,
    depth: usize,
    errors: &'f mut Vec<Diagnostic>,
}

/// The part of a function that is being resolved.
#[derive(Clone, Copy)]
enum Within<'f> {
    /// Where the first mention of a size declares it.
    Parameters,
    Results,
    /// The body of the function with this signature.
    Body(&'f Func),
}

/// Builds the module, which is valid if `errors` stays empty. `mentions` gains a list a function.
pub fn module<'a>(
    text: &'a str,
    arena: &'a Bump,
    items: &[Item<'a>],
    errors: &mut Vec<Diagnostic>,
    mentions: Option<&mut Vec<Mentions>>,
) -> Module {
    let (has_syntax_errors, notes_mentions) = (!errors.is_empty(), mentions.is_some());
    let broken_funcs = FxHashSet::default();
    let mut context = Context { text, arena, broken_funcs, has_syntax_errors, notes_mentions };
    let mut names = FxHashMap::default();
    let (mut signatures, mut bodies) = (Vec::new(), Vec::new());
    for item in items {
        let written = match *item {
            Item::Func(written) => written,
            Item::Skipped(span) => {
                let mentioned = context.names_in(span, Token::Function);
                context.broken_funcs.extend(mentioned.first());
                continue;
            }
        };
        let ast::Word { text: name, span } = written.name;
        if let Some(first) = names.insert(name, span) {
            errors.push(verify::redefinition(name, span, first));
            context.broken_funcs.insert(name);
        }
        match context.signature(written, errors) {
            Some((signature, scope)) => {
                signatures.push(signature);
                bodies.push((written.body, scope));
            }
            None => _ = context.broken_funcs.insert(name),
        }
    }
    let rules = Rules::new(&signatures);
    let funcs = signatures.iter().zip(bodies).map(|(signature, (body, scope))| match body {
        Some(body) => context.func(signature, body, scope, &rules, errors),
        None => (signature.clone(), scope.mentions),
    });
    let (funcs, noted): (_, Vec<_>) = funcs.unzip();
    if let Some(mentions) = mentions {
        mentions.extend(noted.into_iter().flatten());
    }
    let module = Module { funcs, ..Module::default() };
    if module.funcs.len() == names.len() {
        errors.extend(check_calls(&module).err());
    }
    module
}

/// Refuses recursion, and chains of more than [`MOST_CALL_DEPTH`] calls.
fn check_calls(module: &Module) -> Result<(), Diagnostic> {
    let mut depths = FxHashMap::default();
    for func in module.callees_first()?.into_iter().map(|position| &module.funcs[position]) {
        let calls = func.references().into_iter();
        let deepest = calls.filter_map(|(name, span)| Some((depths.get(&name)? + 1, span))).max();
        let (depth, span) = deepest.unwrap_or((0, func.span));
        if depth > MOST_CALL_DEPTH {
            let message =
                format!("this starts a chain of more than {MOST_CALL_DEPTH} nested calls");
            return Err(Diagnostic::error(message).at(span));
        }
        depths.insert(func.name.clone(), depth);
    }
    Ok(())
}

impl<'a> Context<'a> {
    /// The function with this signature and body, and the mentions that were noted.
    fn func(
        &self,
        signature: &Func,
        body: &'a ast::Block<'a>,
        scope: Scope<'a>,
        rules: &Rules,
        errors: &mut Vec<Diagnostic>,
    ) -> (Func, Option<Mentions>) {
        let mut func = signature.clone();
        let (b, within) = (Builder::new(&mut func.values, func.span), Within::Body(signature));
        let mut resolver = Resolver { context: self, rules, b, scope, within, depth: 0, errors };
        let body = resolver.block(body, &[]);
        let (body, mentions) = (resolver.report(body), resolver.scope.mentions);
        let Some(body) = body else { return (func, mentions) };
        func.body = body;
        func.body.exit.returns |= func.results.is_empty() && func.body.exit.operands.is_empty();
        // A stray `}` ends a function early.
        if !self.has_syntax_errors {
            errors.extend(verify::check_body_exit(&func).err());
        }
        (func, mentions)
    }
}

impl Resolver<'_, '_> {
    /// Reports a failure, if it is new.
    fn report<T>(&mut self, outcome: Resolved<T>) -> Option<T> {
        match outcome {
            Ok(resolved) => return Some(resolved),
            Err(Failure::New(error)) => self.errors.push(*error),
            Err(Failure::Reported) => {}
        }
        None
    }

    /// Resolves something one level deeper.
    fn nested<T>(
        &mut self,
        span: Span,
        resolve: impl FnOnce(&mut Self) -> Resolved<T>,
    ) -> Resolved<T> {
        if self.depth > MOST_NESTING {
            return Err(self.too_deep(span));
        }
        self.depth += 1;
        let outcome = resolve(self);
        self.depth -= 1;
        outcome
    }

    /// Every part of the construct at the limit meets it, so only the first is reported.
    fn too_deep(&self, span: Span) -> Failure {
        let message = format!("this is nested more than {MOST_NESTING} levels deep");
        if self.errors.last().is_some_and(|last| last.message == message) {
            return Failure::Reported;
        }
        let help = "help: bind a part of it to a name, or move it to a function";
        Diagnostic::error(message).at(span).note(help).into()
    }

    /// Checks an op and appends it.
    fn emit(&mut self, op: Op, span: Span) -> Resolved<Operands> {
        self.emit_declared(op, None, span)
    }

    /// As [`emit`](Self::emit), for an op with one result.
    fn emit_one(&mut self, op: Op, span: Span) -> Resolved<Operand> {
        Ok(self.emit(op, span)?[0])
    }

    /// As [`emit`](Self::emit), for an op that may take its type from its binding.
    fn emit_declared(&mut self, op: Op, declared: Option<&Type>, span: Span) -> Resolved<Operands> {
        let types = self.rules.result_types(&op, declared, self.b.values, span)?;
        self.b.span = span;
        let result = |ty| {
            let result = self.b.value(Type::INDEX, None);
            self.b.values[result].ty = verify::with_own_sizes(ty, result);
            result
        };
        let results: smallvec::SmallVec<Value, 2> = types.into_iter().map(result).collect();
        self.b.define(&results, op);
        Ok(results.into_iter().map(Operand::from).collect())
    }

    /// The error for an operand at `span` that breaks a `rule`.
    fn misfit(&self, rule: &str, operand: Operand, span: Span) -> Diagnostic {
        verify::misfit(rule, operand, self.b.values).at(span)
    }
}
