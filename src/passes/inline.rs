//! Inlines calls, callees first, so that sizes become known and stages can fuse across them.

use super::{Context, Pass, Run};
use crate::diag::Result;
use crate::ir::{Expr, Func, Module, Name, Op, Part, Stmt, ops};
use crate::transform::{Inlinable, Rewriter, Rule, pin_local_size_checks, resolve_scopes, rewrite};
use rustc_hash::{FxHashMap, FxHashSet};

pub const PASS: Pass =
    Pass::new("inline", "Replace calls by the bodies of their callees", Run::Module(run));

/// How much [`weight`] inlining may add to any module, and how much more for each unit that it has.
/// Nested calls can double it at each level.
const MOST_GROWTH: usize = 200_000;
const GROWTH_FACTOR: usize = 8;

/// Where inlining everything would pass that, only callees of up to this weight are inlined.
const SMALL_WEIGHT: usize = 64;

/// About how many statements a named op becomes.
const COMPOSITE_WEIGHT: usize = 16;

/// How deeply inlining may nest blocks. The rest of what text allows is left for other passes.
const MOST_DEPTH: usize = 64;

/// How many atoms an expression may come to have once a call's sizes are put in it. Each level of
/// calls can multiply them.
const MOST_ATOMS: usize = 2048;

pub(super) fn run(module: &mut Module, cx: &mut Context) -> Result<()> {
    resolve_scopes(module)?;
    let called: FxHashSet<Name> =
        module.funcs.iter().flat_map(|f| f.references()).map(|r| r.0).collect();
    let order = module.callees_first()?;
    let room = MOST_GROWTH + GROWTH_FACTOR * module.funcs.iter().map(weight).sum::<usize>();
    let heaviest = if full_growth(module, &order) <= room { room } else { SMALL_WEIGHT };
    let mut inliner = Inliner { callees: FxHashMap::default(), room, heaviest, depth: 0, cx };
    for position in order {
        let func = &mut module.funcs[position];
        // A call's `?` sizes are about to be replaced by what the callee returns.
        pin_local_size_checks(func);
        rewrite(func, &mut inliner);
        if let Some(body) = called.contains(&func.name).then(|| Inlinable::new(func)).flatten() {
            let (weight, depth) = (weight(func), func.body.depth());
            let callee = Callee { body, weight, depth, atoms: longest_expr(func) };
            inliner.callees.insert(func.name.clone(), callee);
        }
    }
    if let Some(entry) = &cx.entry {
        module.retain_reachable(entry);
    }
    Ok(())
}

struct Callee {
    body: Inlinable,
    weight: usize,
    depth: usize,
    /// The atoms in its longest expression.
    atoms: usize,
}

struct Inliner<'c> {
    callees: FxHashMap<Name, Callee>,
    /// The weight that may yet be added, and the most for one call.
    room: usize,
    heaviest: usize,
    /// How many blocks are open.
    depth: usize,
    cx: &'c mut Context,
}

impl Rule for Inliner<'_> {
    fn open_block(&mut self) {
        self.depth += 1;
    }

    fn close_block(&mut self) {
        self.depth -= 1;
    }

    fn leave(&mut self, r: &mut Rewriter, stmt: Stmt) {
        let Op::Call(call) = &stmt.op else { return r.keep(stmt) };
        let sizes = call.args.iter().flat_map(|&arg| r.values.shape(arg));
        let atoms = sizes.map(|size| size.atoms_up_to(MOST_ATOMS)).max().unwrap_or(0);
        let reason = match self.callees.get(&call.callee) {
            None => "it returns early",
            Some(callee) if callee.weight > self.room.min(self.heaviest) => {
                "the module would grow too large"
            }
            Some(callee) if self.depth + callee.depth > MOST_DEPTH => {
                "blocks would nest too deeply"
            }
            Some(callee) if atoms > 1 && atoms * callee.atoms > MOST_ATOMS => {
                "its sizes would grow too long"
            }
            Some(callee) => {
                self.room -= callee.weight;
                self.cx.passed(stmt.span, format!("inlined `@{}`", call.callee));
                let results = callee.body.inline(r, &call.args);
                return r.replace(&stmt.results, &results);
            }
        };
        self.cx.missed(stmt.span, format!("did not inline `@{}`: {reason}", call.callee));
        r.keep(stmt);
    }
}

/// The weight that inlining every call would add. `order` has callees first.
fn full_growth(module: &Module, order: &[usize]) -> usize {
    let (mut flattened, mut growth) = (FxHashMap::<_, usize>::default(), 0usize);
    for func in order.iter().map(|&position| &module.funcs[position]) {
        let callees = func.references().into_iter().map(|(callee, _)| flattened[&callee]);
        let added = callees.fold(0, usize::saturating_add);
        flattened.insert(func.name.clone(), added.saturating_add(weight(func)));
        growth = growth.saturating_add(added);
    }
    growth
}

/// About how many statements a copy of a function adds.
fn weight(func: &Func) -> usize {
    let mut weight = 0;
    func.body.walk(&mut |stmt| {
        weight += if ops::is_composite(stmt, &func.values) { COMPOSITE_WEIGHT } else { 1 }
    });
    weight
}

/// The most atoms in any size, bound or index of a function.
fn longest_expr(func: &Func) -> usize {
    let mut longest = 0;
    let mut measure = |expr: &Expr| longest = longest.max(expr.atoms_up_to(MOST_ATOMS));
    func.body.walk(&mut |stmt| {
        stmt.results.iter().flat_map(|&result| func.values.shape(result)).for_each(&mut measure);
        stmt.op.parts(|part| {
            if let Part::Expr(expr) = part {
                measure(expr);
            }
        });
    });
    longest
}
