//! Reads the step of a reduction, from a running value to the next, as a combiner and a term.

use super::slice::{needed, select};
use crate::ir::*;
use rustc_hash::FxHashSet;

/// One step of a reduction, with the running value taken out.
pub struct Step {
    /// How terms combine.
    pub combiner: Combiner,
    /// Yields the term.
    pub term: Block,
    /// The values that the running value went into. Those in `term` no longer depend on it.
    pub links: FxHashSet<Value>,
    /// For a maximum or minimum of floats that is kept by a comparison, that comparison: it is
    /// true of a term and the running value when the term wins. A NaN never does.
    comparison: Option<ScalarOp>,
}

impl Step {
    /// Reads how `stmts` make `next` from `running`. With
    /// `strict` it refuses floats, whose order matters.
    pub fn read(
        b: &mut Builder,
        stmts: &[Stmt],
        running: Value,
        next: Operand,
        strict: bool,
    ) -> Option<Step> {
        let elem = b.values.elem(next);
        if strict && elem.is_float() {
            return None;
        }
        let mut term = select(stmts, &needed(stmts, next.as_value()));
        term.exit.operands.push(next);
        let mut chain = Chain { links: [running].into_iter().collect(), op: None };
        if let Some(step) = chain.read_comparison(b, &term) {
            return Some(step);
        }
        chain.follow(&term)?;
        let combiner = match chain.op.filter(|_| chain.has(next))? {
            // A reduction would accumulate these in a wider type than the loop does.
            ScalarOp::Add | ScalarOp::Mul if elem != elem.computed_in() => return None,
            ScalarOp::Add if elem.is_float() => Combiner::AddOnto,
            // Some of the factors may overflow together where the running product never does.
            ScalarOp::Mul if elem.is_float() => return None,
            op => Combiner::ALL.into_iter().find(|combiner| combiner.op() == op)?,
        };
        let mut subst = Subst::default();
        subst.bind(running, combiner.identity(elem));
        chain.drop_identity(&mut term, combiner.identity(elem).into(), &mut subst, b.values);
        Some(Step { combiner, term, links: chain.links, comparison: None })
    }

    /// Combines a running value with the reduction of the terms.
    pub fn combine(&self, b: &mut Builder, running: Operand, total: Operand) -> Operand {
        let Some(wins) = self.comparison else {
            return b.map(self.combiner.op(), &[running, total]);
        };
        let is_better = b.map(wins, &[total, running]);
        b.map(ScalarOp::Select, &[is_better, total, running])
    }

    /// Appends the reduction of the terms over `axis`.
    pub fn reduce(&self, b: &mut Builder, axis: Axis) -> Operand {
        reduce_terms(b, self.combiner, axis, self.term.clone())[0]
    }
}

/// Appends the reduction over `axis` of what `body` yields. Where that is itself such a reduction,
/// with little before it, the two become one.
pub fn reduce_terms(b: &mut Builder, combiner: Combiner, axis: Axis, body: Block) -> Operands {
    let mut nest = Nest { axes: vec![axis], body };
    if let Some((Stmt { op: Op::Reduce(own, inner), results, .. }, before)) =
        nest.body.stmts.split_last()
        && *own == combiner
        && results.iter().map(|&it| Operand::from(it)).eq(nest.body.exit.operands.iter().copied())
        && before.iter().all(|stmt| stmt.op.blocks().is_empty() && !stmt.results.is_empty())
        && inner.axes.iter().flat_map(|axis| [&axis.start, &axis.end]).all(|bound| {
            !bound.any_value(|value| before.iter().any(|stmt| stmt.results.contains(&value)))
        })
    {
        let body =
            Block { stmts: [before, &inner.body.stmts].concat(), exit: inner.body.exit.clone() };
        nest = Nest { axes: [&nest.axes[..], &inner.axes].concat(), body };
    }
    let like = nest.body.exit.operands.clone();
    let mut alone = b.block(|b| b.emit_like(Op::Reduce(combiner, nest), &like));
    Subst::default().renew_block(&mut alone, None, b.values);
    b.splice(alone)
}

/// The values that are the running value combined with something that does not depend on it.
struct Chain {
    links: FxHashSet<Value>,
    op: Option<ScalarOp>,
}

impl Chain {
    fn has(&self, operand: Operand) -> bool {
        operand.as_value().is_some_and(|value| self.links.contains(&value))
    }

    fn is_used_by(&self, stmt: &Stmt) -> bool {
        let mut is_used = false;
        stmt.uses(&mut |value| is_used |= self.links.contains(&value));
        is_used
    }

    /// Extends the chain through a block, or fails where a link is used in any other way.
    fn follow(&mut self, block: &Block) -> Option<()> {
        use ScalarOp::*;
        for stmt in &block.stmts {
            if !self.is_used_by(stmt) {
                continue;
            }
            match &stmt.op {
                Op::Map(op, args) => {
                    let links: Vec<_> = args.iter().map(|&arg| self.has(arg)).collect();
                    let combines = match (op, &links[..]) {
                        (Copy, _) | (Select, [false, true, true]) => None,
                        (Sub, [true, false]) | (Fma, [false, false, true]) => Some(Add),
                        (Add | Mul | Min | Max | And | Or, [true, false] | [false, true]) => {
                            Some(*op)
                        }
                        _ => return None,
                    };
                    if combines.is_some_and(|op| *self.op.get_or_insert(op) != op) {
                        return None;
                    }
                }
                Op::If(condition, blocks) if !self.has(*condition) && stmt.results.len() == 1 => {
                    for branch in blocks.iter() {
                        self.follow(branch)?;
                        self.has(branch.exit.operands[0]).then_some(())?;
                    }
                }
                _ => return None,
            }
            self.links.insert(stmt.result());
        }
        Some(())
    }

    /// Applies `subst`, which makes the running value the identity, and simplifies what that meets.
    fn drop_identity(
        &self,
        block: &mut Block,
        identity: Operand,
        subst: &mut Subst,
        values: &mut Values,
    ) {
        block.stmts.retain_mut(|stmt| {
            let link = match &stmt.op {
                Op::Map(op, args) if *op != ScalarOp::Select => {
                    args.iter().position(|&arg| self.has(arg))
                }
                _ => None,
            };
            subst.apply_shallow(stmt, values);
            for inner in stmt.op.blocks_mut() {
                self.drop_identity(inner, identity, subst, values);
            }
            let (Op::Map(op, args), Some(link)) = (&mut stmt.op, link) else { return true };
            if args[link] != identity || *op == ScalarOp::Copy {
                return true;
            }
            args.remove(link);
            match op {
                ScalarOp::Sub => *op = ScalarOp::Neg,
                ScalarOp::Fma => *op = ScalarOp::Mul,
                _ => {
                    subst.bind(stmt.results[0], args[0]);
                    return false;
                }
            }
            true
        });
        subst.apply_to_exit(block);
    }

    /// Reads `select(term > running, term, running)`, in any of its spellings.
    fn read_comparison(&self, b: &mut Builder, block: &Block) -> Option<Step> {
        use ScalarOp::*;
        let (Stmt { op: Op::Map(Select, choice), .. }, before) = block.stmts.split_last()? else {
            return None;
        };
        let test =
            before.iter().position(|stmt| stmt.results.iter().any(|&it| choice[0] == it.into()))?;
        let Op::Map(op @ (Lt | Le | Gt | Ge), compared) = &before[test].op else { return None };
        let term_side = compared.iter().position(|&arg| !self.has(arg))?;
        let (term, elem) = (compared[term_side], b.values.elem(compared[0]));
        let wins_if_true = choice[1] == term && self.has(choice[2]);
        // If the running value wins when the test is true, a NaN would replace it and be replaced.
        let is_choice =
            wins_if_true || choice[2] == term && self.has(choice[1]) && !elem.is_float();
        let stmts = select(before, &needed(before, term.as_value()));
        if !is_choice
            || !self.has(compared[1 - term_side])
            || stmts.stmts.iter().any(|stmt| self.is_used_by(stmt))
        {
            return None;
        }
        let is_max = (matches!(op, Gt | Ge) == (term_side == 0)) == wins_if_true;
        let (combiner, wins) = if is_max { (Combiner::Max, Gt) } else { (Combiner::Min, Lt) };
        let term = b.block(|b| {
            b.splice(stmts);
            if !elem.is_float() {
                return [term];
            }
            let is_number = b.map(Eq, &[term, term]);
            [b.map(Select, &[is_number, term, combiner.identity(elem).into()])]
        });
        Some(Step {
            combiner,
            term,
            links: FxHashSet::default(),
            comparison: elem.is_float().then_some(wins),
        })
    }
}
