//! The verifier: every invariant of the IR.
//!
//! This file checks what only a pass can get wrong: where values are defined and used, and that
//! each has the type that its op gives. What a user can get wrong is in [`Rules`], which the parser
//! applies too. A size that only the run can compare with another is never an error.

mod control;
mod function;
mod memory;
mod rules;

pub(crate) use control::branch;
pub(crate) use function::{check_body_exit, check_return, check_signature, redefinition};
pub use rules::MOST_AXES;
pub(crate) use rules::{Rules, check_rank, check_size, counted, misfit, with_own_sizes};

use super::{Block, Expr, Func, Module, Part, Stmt, Value, Values};
use crate::diag::{Diagnostic, Result, Span};
use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

/// Every way in which a module breaks the IR's invariants.
pub fn verify(module: &Module) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    let mut seen = FxHashMap::default();
    for func in &module.funcs {
        let first = seen.insert(&func.name, func.span);
        errors.extend(first.map(|first| redefinition(&func.name, func.span, first)));
    }
    errors.extend(module.callees_first().err());
    let rules = Rules::new(&module.funcs);
    let verifier = |func| Verifier::new(&rules, func);
    let mut verifiers: Vec<_> = module.funcs.iter().map(verifier).collect();
    let faulty: Vec<_> = verifiers.iter_mut().filter_map(|it| it.signature().err()).collect();
    // The rules for a call rely on the callee's signature.
    if faulty.is_empty() {
        errors.extend(verifiers.into_iter().flat_map(Verifier::body));
    }
    errors.extend(faulty);
    errors
}

/// How far the walk has come through a value's life.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    Ended,
}

struct Verifier<'a> {
    rules: &'a Rules<'a>,
    func: &'a Func,
    /// A copy of the function's values, since inferring a type may add to them.
    values: Values,
    states: Vec<State>,
    errors: Vec<Diagnostic>,
}

impl<'a> Verifier<'a> {
    fn new(rules: &'a Rules<'a>, func: &'a Func) -> Self {
        let states = vec![State::Undefined; func.values.count()];
        Self { rules, func, values: func.values.clone(), states, errors: Vec::new() }
    }

    fn signature(&mut self) -> Result<()> {
        let func = self.func;
        let signature = || func.sizes.iter().chain(&func.params);
        signature().try_for_each(|&value| self.define(value, func.span))?;
        signature().try_for_each(|&value| self.check_type(value, func.span))?;
        let result_sizes = func.results.iter().flat_map(|result| result.shape.iter().flatten());
        self.check_visible(result_sizes, func.span)?;
        check_signature(func)
    }

    fn body(mut self) -> Vec<Diagnostic> {
        self.block(&self.func.body);
        self.errors.extend(check_body_exit(self.func).err());
        self.errors
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            let outcome = self.stmt(stmt);
            self.errors.extend(outcome.err());
        }
        let exit = &block.exit;
        let mut operands = exit.operands.iter().filter_map(|operand| operand.as_value());
        let outcome = match operands.try_for_each(|value| self.check_use(value, exit.span)) {
            Ok(()) if exit.returns => check_return(self.func, exit, &self.values),
            outcome => outcome,
        };
        self.errors.extend(outcome.err());
        block.stmts.iter().flat_map(|stmt| &stmt.results).for_each(|&result| self.end(result));
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        let (span, errors_before) = (stmt.span, self.errors.len());
        let mut binders = Vec::new();
        stmt.op.parts(|part| {
            let outcome = match part {
                Part::Operand(operand) => {
                    operand.as_value().map_or(Ok(()), |value| self.check_use(value, span))
                }
                Part::Value(value) => self.check_use(*value, span),
                Part::Expr(expr) => self.check_visible([expr], span),
                Part::Binder(value) => {
                    binders.push(*value);
                    self.define(*value, span)
                }
                Part::Block(block) => return self.block(block),
            };
            self.errors.extend(outcome.err());
        });
        binders.into_iter().for_each(|binder| self.end(binder));
        stmt.results.iter().try_for_each(|&result| self.define(result, span))?;
        stmt.results.iter().try_for_each(|&result| self.check_type(result, span))?;
        // The rules assume that every value exists, and would only repeat an error from inside.
        if self.errors.len() == errors_before { self.check_results(stmt) } else { Ok(()) }
    }

    fn check_results(&mut self, stmt: &Stmt) -> Result<()> {
        let declared = stmt.results.first().map(|&result| &self.func.values[result].ty);
        let types = self.rules.result_types(&stmt.op, declared, &mut self.values, stmt.span)?;
        if types.len() != stmt.results.len() {
            let (gives, defines) = (counted(types.len(), "result"), stmt.results.len());
            let message = format!("this op gives {gives}, but its statement defines {defines}");
            return Err(Diagnostic::error(message).at(stmt.span));
        }
        for (&result, ty) in stmt.results.iter().zip(types) {
            let (values, ty) = (&self.values, with_own_sizes(ty, result));
            if !rules::may_match(&values[result].ty, &ty, values) {
                let (name, given) = (values.show_operand(result), values.show_type(&ty));
                let recorded = values.show_type(&values[result].ty);
                let message = format!("`{name}` has type `{recorded}`, but its op gives `{given}`");
                return Err(Diagnostic::error(message).at(stmt.span));
            }
        }
        Ok(())
    }

    fn check_type(&self, value: Value, span: Span) -> Result<()> {
        let ty = &self.values[value].ty;
        self.check_visible(ty.shape(), span)?;
        rules::check_type(ty, &self.values).map_err(|error| error.at(span))
    }

    fn check_visible<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        span: Span,
    ) -> Result<()> {
        let mut outcome = Ok(());
        exprs.into_iter().any(|expr| {
            expr.any_value(|value| {
                outcome = self.check_use(value, span);
                outcome.is_err()
            })
        });
        outcome
    }

    fn check_use(&self, value: Value, span: Span) -> Result<()> {
        let problem = match self.state(value, span)? {
            State::Visible => return Ok(()),
            State::Undefined => "is used, but is not defined before this",
            State::Ended => "is used outside the block that defines it",
        };
        Err(self.misplaced(value, problem, span))
    }

    fn define(&mut self, value: Value, span: Span) -> Result<()> {
        let state = self.state(value, span)?;
        self.states[value.index()] = State::Visible;
        match state {
            State::Undefined => Ok(()),
            _ => Err(self.misplaced(value, "is defined twice", span)),
        }
    }

    fn end(&mut self, value: Value) {
        if let Some(state) = self.states.get_mut(value.index()) {
            *state = State::Ended;
        }
    }

    fn state(&self, value: Value, span: Span) -> Result<State> {
        self.states.get(value.index()).copied().ok_or_else(|| {
            Diagnostic::error(format!("{value} is not a value of `@{}`", self.func.name)).at(span)
        })
    }

    fn misplaced(&self, value: Value, problem: &str, span: Span) -> Diagnostic {
        let name = self.values.show_operand(value);
        let error = Diagnostic::error(format!("`{name}` ({value}) {problem}")).at(span);
        error.label(self.values[value].span, "it comes from here")
    }
}
