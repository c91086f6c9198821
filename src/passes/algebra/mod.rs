//! Algebraic simplification of scalars, vectors and tensors, which keeps NaN and signed zeros.

mod identities;

use super::{Context, Pass, Run};
use crate::ir::ops::{self, Named};
use crate::ir::*;
use crate::transform::*;
use identities::{IDENTITIES, Pattern, VARIABLES, literal};
use rustc_hash::FxHashMap;

pub const PASS: Pass = Pass::new(
    "algebra",
    "Simplify by identities that hold in IEEE arithmetic, and merge transposes and reshapes",
    Run::Func(run),
);

fn run(func: &mut Func, cx: &mut Context) {
    pin_local_size_checks(func);
    let is_planned = func.has_planned_memory();
    let mut algebra = Algebra { sources: FxHashMap::default(), is_planned, cx };
    rewrite(func, &mut |r: &mut Rewriter, stmt: Stmt| algebra.append(r, stmt));
    remove_dead_code(func);
}

type Bindings = [Option<Operand>; VARIABLES.len()];

/// What a statement becomes.
enum Simpler {
    Operand(Operand),
    Op(Op),
}

struct Algebra<'c> {
    /// The op that gave each value, if a later statement can use its operands in its place.
    sources: FxHashMap<Value, Op>,
    is_planned: bool,
    cx: &'c mut Context,
}

impl Algebra<'_> {
    fn append(&mut self, r: &mut Rewriter, mut stmt: Stmt) {
        if !self.is_transparent(r, &stmt) {
            return r.keep(stmt);
        }
        let ty = r.values.ty(stmt.result());
        while let Some((simpler, how)) = self.simplify(r, &stmt.op, &ty) {
            match simpler {
                Simpler::Op(op) if ops::infer(&op, r.values, stmt.span) == Ok(vec![ty.clone()]) => {
                    self.cx.passed(stmt.span, format!("simplified: {how}"));
                    stmt.op = op;
                }
                Simpler::Operand(operand) if let Some(same) = stretch(r, operand, &ty) => {
                    self.cx.passed(stmt.span, format!("simplified: {how}"));
                    return r.replace(&stmt.results, &[same]);
                }
                _ => break,
            }
        }
        self.sources.insert(stmt.result(), stmt.op.clone());
        r.keep(stmt);
    }

    /// Whether a statement checks no sizes, and its operands will be the same later as now.
    fn is_transparent(&self, r: &mut Rewriter, stmt: &Stmt) -> bool {
        let args = match &stmt.op {
            Op::Map(_, args) => args,
            Op::Named(named) if named.def.name == "transpose" || is_reshape(named) => &named.args,
            Op::Named(named) if named.def.name == "broadcast" => &named.args,
            op => return matches!(op, Op::Splat(..) | Op::Const(Constant::Inline(_))),
        };
        !args.iter().any(|&arg| r.values.ty(arg).is_buffer())
            && (!ops::is_composite(stmt, r.values)
                || !self.is_planned && !checks_sizes(stmt, r.values))
    }

    fn simplify(
        &mut self,
        r: &mut Rewriter,
        op: &Op,
        ty: &Type,
    ) -> Option<(Simpler, &'static str)> {
        match op {
            Op::Map(op, args) => (self.by_identity(r, *op, args, ty))
                .or_else(|| self.by_reciprocal(r, *op, args))
                .or_else(|| self.round_trip(r.values, *op, args[0])),
            Op::Named(named) => self.rearrangement(r.values, named, ty),
            _ => None,
        }
    }

    fn by_identity(
        &mut self,
        r: &mut Rewriter,
        op: ScalarOp,
        args: &[Operand],
        ty: &Type,
    ) -> Option<(Simpler, &'static str)> {
        let mut allowed = IDENTITIES.iter().filter(|identity| identity.is_exact || !self.cx.strict);
        let (identity, bindings, elem) = allowed.find_map(|identity| {
            let bindings = self.match_op(&identity.from, op, args, Bindings::default()).pop()?;
            let elem = r.values.elem(bindings[0]?);
            identity.domain.contains(elem).then_some((identity, bindings, elem))
        })?;
        let simpler = match &identity.to {
            Pattern::Apply(op, args) => {
                let args = args.iter().map(|arg| build(r, arg, &bindings, elem));
                Simpler::Op(Op::Map(*op, args.collect::<Option<_>>()?))
            }
            leaf => Simpler::Operand(build(r, leaf, &bindings, ty.elem)?),
        };
        Some((simpler, identity.text))
    }

    /// Each way to extend the bindings `so_far` that makes an op an instance of `pattern`.
    fn match_op(
        &self,
        pattern: &Pattern,
        op: ScalarOp,
        args: &[Operand],
        so_far: Bindings,
    ) -> Vec<Bindings> {
        let attempt = |patterns: &[Pattern], args: &[Operand]| {
            patterns.iter().zip(args).fold(vec![so_far], |ways, (pattern, &arg)| {
                ways.into_iter().flat_map(|way| self.matches(pattern, arg, way)).collect()
            })
        };
        match pattern {
            Pattern::Apply(wanted, patterns) if *wanted == op && op.is_commutative() => {
                [attempt(patterns, args), attempt(patterns, &[args[1], args[0]])].concat()
            }
            Pattern::Apply(wanted, patterns) if *wanted == op => attempt(patterns, args),
            _ => Vec::new(),
        }
    }

    fn matches(&self, pattern: &Pattern, arg: Operand, mut so_far: Bindings) -> Vec<Bindings> {
        let holds = match (pattern, self.source(arg)) {
            (Pattern::Variable(at), _) => *so_far[*at].get_or_insert(arg) == arg,
            (Pattern::Number(number), _) => {
                self.uniform(arg).is_some_and(|x| x == literal(*number, x.elem()))
            }
            (_, Some(Op::Map(op, args))) => return self.match_op(pattern, *op, args, so_far),
            _ => false,
        };
        holds.then_some(so_far).into_iter().collect()
    }

    fn source(&self, operand: Operand) -> Option<&Op> {
        self.sources.get(&operand.as_value()?)
    }

    /// The constant that each element of an operand is.
    fn uniform(&self, operand: Operand) -> Option<Scalar> {
        operand.as_literal().or_else(|| match self.source(operand)? {
            Op::Splat(arg, _) => arg.as_literal(),
            Op::Named(named) => named.args[0].as_literal(),
            Op::Const(Constant::Inline(elements)) => {
                elements.first().copied().filter(|first| elements.iter().all(|x| x == first))
            }
            _ => None,
        })
    }

    /// The reciprocal of a power of two is exact. Any other is too coarse in a 16-bit type.
    fn by_reciprocal(
        &mut self,
        r: &Rewriter,
        op: ScalarOp,
        args: &[Operand],
    ) -> Option<(Simpler, &'static str)> {
        let divisor = (op == ScalarOp::Div).then(|| self.uniform(args[1]))??;
        let (elem, by) = (divisor.elem(), divisor.to_float());
        let reciprocal = Scalar::from_float(elem, by.recip());
        let near = reciprocal.to_float();
        let is_normal =
            if elem == Elem::F64 { near.is_normal() } else { (near as f32).is_normal() };
        let is_exact = near.mul_add(by, -1.0) == 0.0;
        if is_normal && (is_exact || !self.cx.strict && elem.computed_in() == elem) {
            let product = Op::Map(ScalarOp::Mul, [args[0], reciprocal.into()].into());
            return Some((Simpler::Op(product), "multiplied by the reciprocal"));
        }
        let lack = if is_normal { "exact" } else { "a normal number" };
        self.cx.missed(r.span, format!("kept this division: the reciprocal is not {lack}"));
        None
    }

    fn round_trip(
        &self,
        values: &Values,
        op: ScalarOp,
        arg: Operand,
    ) -> Option<(Simpler, &'static str)> {
        let Op::Map(first, inner) = self.source(arg)? else { return None };
        let from = values.elem(inner[0]);
        let is_lossless = match (*first, op) {
            (ScalarOp::Cast(via), ScalarOp::Cast(to)) => {
                to == from && via.is_float() == from.is_float() && via.bytes() > from.bytes()
            }
            (ScalarOp::Bitcast(_), ScalarOp::Bitcast(to)) => to == from,
            _ => false,
        };
        is_lossless.then_some((Simpler::Operand(inner[0]), "a cast and its inverse"))
    }

    fn rearrangement(
        &self,
        values: &Values,
        named: &Named,
        ty: &Type,
    ) -> Option<(Simpler, &'static str)> {
        let arg = named.args[0];
        let outer = permutation(named, ty.rank());
        if outer.as_ref().map_or(values.ty(arg) == *ty, |perm| perm.is_sorted()) {
            return Some((Simpler::Operand(arg), "it moves no element"));
        }
        let Op::Named(inner) = self.source(arg)? else { return None };
        if let Some((outer, first)) = outer.zip(permutation(inner, ty.rank())) {
            let perm = outer.iter().map(|&axis| first[axis as usize].into()).collect();
            let merged = named_op("transpose", inner.args[0], perm);
            return Some((Simpler::Op(merged), "merged two transposes"));
        }
        (is_reshape(named) && is_reshape(inner)).then(|| {
            let merged = named_op("reshape", inner.args[0], ty.shape().into());
            (Simpler::Op(merged), "merged two reshapes")
        })
    }
}

fn build(b: &mut Builder, pattern: &Pattern, bindings: &Bindings, elem: Elem) -> Option<Operand> {
    match pattern {
        Pattern::Variable(position) => bindings[*position],
        Pattern::Number(number) => Some(literal(*number, elem).into()),
        Pattern::Apply(op, args) => {
            let args =
                args.iter().map(|arg| build(b, arg, bindings, elem)).collect::<Option<_>>()?;
            let op = Op::Map(*op, args);
            let ty = ops::infer(&op, b.values, b.span).ok()?.pop()?;
            Some(b.emit(op, ty).into())
        }
    }
}

fn is_reshape(named: &Named) -> bool {
    matches!(named.def.name, "reshape" | "squeeze" | "unsqueeze")
}

/// The axis of its operand that each axis of a transpose is.
fn permutation(named: &Named, rank: usize) -> Option<Vec<i64>> {
    let rank = (named.def.name == "transpose").then_some(rank as i64)?;
    Some(match named.attrs.first() {
        Some((_, perm)) => {
            perm.exprs().iter().map(|x| x.constant_term().rem_euclid(rank)).collect()
        }
        None => (0..rank).rev().collect(),
    })
}
