//! The form of `pack` that is told what to copy, and before which loop.

use super::Pack;
use crate::diag::{Diagnostic, Result};
use crate::ir::*;
use crate::passes::loops::sweep::{Request, expose_stages, forget_offsets, select};
use crate::passes::{Context, Options};
use crate::transform::{Rewriter, Rule, rewrite};
use std::collections::BTreeSet;

/// Just before each loop that is named, copies what it loads of `buffer` in the order of loading.
pub fn run(module: &mut Module, cx: &mut Context, options: &Options) -> Result<()> {
    let request = Request::parse_named(options, cx)?;
    let name = options.text("buffer").ok_or_else(|| options.error("buffer", "is needed"))?;
    let name = name.trim_start_matches('%');
    let mut loaded = BTreeSet::new();
    for func in select(module, options, &request)? {
        expose_stages(func, &request);
        forget_offsets(func);
        let pack =
            Pack { cx, constants: Default::default(), frames: vec![], depths: Default::default() };
        let mut rule = Directed { pack, request: &request, name, loaded: &mut loaded, error: None };
        rewrite(func, &mut rule);
        rule.error.map_or(Ok(()), Err)?;
    }
    match loaded.contains(name) {
        true => Ok(()),
        false => {
            Err(Diagnostic::error(format!("`%{}` does not load from `%{name}`", request.loops[0]))
                .suggest(name, &loaded))
        }
    }
}

struct Directed<'a> {
    pack: Pack<'a>,
    request: &'a Request,
    name: &'a str,
    /// The names of all that the named loops load from.
    loaded: &'a mut BTreeSet<Name>,
    error: Option<Diagnostic>,
}

impl Rule for Directed<'_> {
    fn enter(&mut self, r: &mut Rewriter, stmt: Stmt) -> Option<Stmt> {
        self.pack.enter(r, stmt)
    }

    fn leave(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        if !stmt.op.blocks().is_empty() {
            return self.pack.leave(r, stmt);
        }
        let cut = self.pack.frames.iter().position(|frame| {
            frame.levels.iter().any(|it| self.request.position(it.axis.var, r.values).is_some())
        });
        if let (Op::Load(access), Some(cut)) = (&mut stmt.op, cut)
            && let Some(name) = r.values[access.base].name.clone()
        {
            if *name == *self.name {
                match self.copy(r, cut, access) {
                    Ok(()) => self.pack.cx.passed(stmt.span, format!("packed `%{name}`")),
                    Err(error) => _ = self.error.get_or_insert(error.at(stmt.span)),
                }
            }
            self.loaded.insert(name);
        }
        r.keep(stmt);
    }
}

impl Directed<'_> {
    fn copy(&mut self, r: &mut Rewriter, cut: usize, access: &mut Access) -> Result<()> {
        let indices = access.indices.iter().map(|it| r.facts.resolve(it, r.values)).collect();
        let source = Access { indices, ..*access };
        let is_scalar = source.indices.iter().all(|index| r.values.lanes_of(index).is_none());
        if let Some(plan) = self.pack.plan_at(cut, None, &source, r).filter(|_| is_scalar) {
            let copy = r.effects(|b| *access = plan.copy(b, &source));
            self.pack.frames[cut].copies.extend(copy.stmts);
            return Ok(());
        }
        let frames = &self.pack.frames[cut..];
        let reason = match () {
            _ if frames[0].stored.may_hold(&source) => "the loop stores to it",
            _ if !is_scalar => "it is loaded as vectors already",
            _ if !source.in_bounds => "this load is checked; run `bounds` first",
            _ if !frames.iter().all(|frame| frame.is_transparent) => {
                "a check, a branch or a loop that is not plain comes before this load"
            }
            _ => "the loops do not load a box of it",
        };
        Err(Diagnostic::error(format!("cannot pack `%{}`: {reason}", self.name)))
    }
}
