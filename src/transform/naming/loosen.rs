//! The loose normal form, in which terms that agree on ordinary numbers tend to be equal. It
//! forgets rounding, NaN, the sign of zero, and the guards that keep a reduction in bounds.
//!
//! Sums and products are flat, with no subtraction or division, and factors leave the sums that
//! they do not depend on.

use super::term::{Formula, Node, Range, Term};
use crate::ir::ScalarOp::{self, *};
use crate::ir::{Combiner, Expr, Value};
use rustc_hash::FxHashSet;

/// A number this large stands for infinity, as it does in masks and initial values.
pub const HUGE: f64 = 1e9;

impl Formula {
    pub fn loosened(&self) -> Formula {
        Formula { term: loosen(&self.term, &self.vars), ..self.clone() }
    }
}

fn loosen(term: &Term, vars: &FxHashSet<Value>) -> Term {
    let args: Vec<_> = term.args.iter().map(|arg| loosen(arg, vars)).collect();
    let negate = |x: &Term| flat(Mul, [Term::constant(-1i64), x.clone()]);
    match (&term.node, &args[..]) {
        (Node::Resize(_), [x]) => x.clone(),
        (Node::Branch | Node::Map(Select), [test, a, b]) => choose(test, a, b),
        (Node::Map(Neg), [x]) => negate(x),
        (Node::Map(Sub), [a, b]) => flat(Add, [a.clone(), negate(b)]),
        (Node::Map(Div), [a, b]) => {
            flat(Mul, b.operands(Mul).iter().map(reciprocal).chain([a.clone()]))
        }
        (Node::Map(Fma), [a, b, c]) => flat(Add, [flat(Mul, [a.clone(), b.clone()]), c.clone()]),
        (Node::Map(Pow), [x, by]) if by.as_number() == Some(2.0) => {
            flat(Mul, [x.clone(), x.clone()])
        }
        (Node::Map(op @ (Eq | Ne)), [a, b]) if a == b => Term::constant(*op == Eq),
        (Node::Map(op @ (Lt | Le)), [a, b]) => greater(b, a, *op == Lt),
        (Node::Map(op @ (Gt | Ge)), [a, b]) => greater(a, b, *op == Gt),
        (Node::Map(op @ (Add | Mul | Min | Max | And | Or)), _) => flat(*op, args),
        (Node::Reduce(combiner, axes), [term]) => reduce(combiner.op(), axes.clone(), term, vars),
        (node, _) => Term::new(node.clone(), args),
    }
}

fn reciprocal(term: &Term) -> Term {
    match term.node {
        Node::Reciprocal => term.args[0].clone(),
        _ => Term::new(Node::Reciprocal, [term.clone()]),
    }
}

fn greater(a: &Term, b: &Term, is_strict: bool) -> Term {
    match a.as_index().zip(b.as_index()) {
        Some((a, b)) => Term::new(Node::IsNatural, [Term::index(a - b - i64::from(is_strict))]),
        None => Term::map(if is_strict { Gt } else { Ge }, [a.clone(), b.clone()]),
    }
}

fn is_neutral(op: ScalarOp, term: &Term) -> bool {
    term.as_number().is_some_and(|number| match op {
        Add | Or => number == 0.0,
        Mul | And => number == 1.0,
        Min => number >= HUGE,
        _ => number <= -HUGE,
    })
}

/// An associative op on any number of terms.
pub fn flat(op: ScalarOp, terms: impl IntoIterator<Item = Term>) -> Term {
    let mut all: Vec<_> = terms.into_iter().flat_map(|term| term.operands(op).to_vec()).collect();
    let neutral = all.extract_if(.., |term| is_neutral(op, term)).last();
    match &all[..] {
        [] => neutral.unwrap_or_else(|| Term::constant(i64::from(op == Mul))),
        [only] => only.clone(),
        [a, b] if let Some(whole) = unpeel(op, a, b).or_else(|| unpeel(op, b, a)) => whole,
        _ => Term::map(op, all),
    }
}

/// One reduction in place of a reduction of the `rest` that starts from its `first` term.
fn unpeel(op: ScalarOp, first: &Term, rest: &Term) -> Option<Term> {
    let Node::Reduce(combiner, axes) = &rest.node else { return None };
    let ([(var, extent)], term) = (&axes[..], &rest.args[0]) else { return None };
    let is_at = |position: i64| term.replace(*var, &position.into()) == *first;
    match () {
        _ if combiner.op() != op => None,
        _ if is_at(-1) => Some(Term::new(
            Node::Reduce(*combiner, vec![(*var, extent + 1)]),
            [term.replace(*var, &(Expr::from(*var) - 1))],
        )),
        _ => (matches!(op, Min | Max) && is_at(0)).then(|| rest.clone()),
    }
}

fn choose(test: &Term, a: &Term, b: &Term) -> Term {
    let is = |term: &Term, truth: bool| term.as_constant() == Some(truth.into());
    match (&test.node, &test.args[..]) {
        (Node::Const(truth), _) => if truth.is_true() { a } else { b }.clone(),
        _ if is(b, false) => flat(And, [test.clone(), a.clone()]),
        _ if is(a, true) => flat(Or, [test.clone(), b.clone()]),
        (Node::Map(Not), [inner]) => choose(inner, b, a),
        (Node::Map(Gt | Ge), [x, y]) if (x, y) == (a, b) => flat(Max, [a.clone(), b.clone()]),
        (Node::Map(Gt | Ge), [x, y]) if (x, y) == (b, a) => flat(Min, [a.clone(), b.clone()]),
        (Node::IsNatural, [index]) if a.as_constant().is_some() && b.as_constant().is_none() => {
            choose(&greater(&Term::constant(0i64), index, true), b, a)
        }
        _ => Term::map(Select, [test.clone(), a.clone(), b.clone()]),
    }
}

fn reduce(op: ScalarOp, mut axes: Vec<Range>, term: &Term, vars: &FxHashSet<Value>) -> Term {
    let mut term = unguarded(op, term);
    // A window that is read backward is a window over a flipped kernel.
    for &(var, _) in &axes {
        let runs_back = |index: Expr| {
            index.coefficient(var).and_then(|step| step.as_constant()).is_some_and(|step| step < 0)
                && index.any_value(|other| other != var && vars.contains(&other))
        };
        if term
            .all()
            .filter(|it| it.is_load())
            .flat_map(|it| it.args.iter())
            .filter_map(Term::as_index)
            .any(runs_back)
        {
            term = term.replace(var, &-&Expr::from(var));
        }
    }
    let factors = if op == Add { term.operands(Mul) } else { std::slice::from_ref(&term) };
    let is_inner = |it: &Term| matches!(it.node, Node::Reduce(inner, _) if inner.op() == op);
    let varies = |it: &Term| op != Add || it.mentions(&|value| axes.iter().any(|it| it.0 == value));
    let (mut inside, outside): (Vec<_>, Vec<_>) = factors.iter().cloned().partition(varies);
    if inside.iter().filter(|it| is_inner(it)).count() == 1 {
        for factor in inside.iter_mut().filter(|it| is_inner(it)) {
            if let Node::Reduce(_, more) = &factor.node {
                axes.extend(more.iter().cloned());
            }
            *factor = factor.args[0].clone();
        }
    }
    let combiner = Combiner::ALL.into_iter().find(|it| it.op() == op).expect("it came from one");
    let total = Term::new(Node::Reduce(combiner, axes), [flat(Mul, inside)]);
    flat(Mul, outside.into_iter().chain([total]))
}

/// A term of a reduction without the tests of indices that only leave it out.
fn unguarded(op: ScalarOp, term: &Term) -> Term {
    match (&term.node, &term.args[..]) {
        (Node::Map(Mul), factors) if op == Add => {
            flat(Mul, factors.iter().map(|it| unguarded(op, it)))
        }
        (Node::Map(Select), [test, a, b]) if !test.all().any(Term::is_load) => match () {
            _ if is_neutral(op, b) => unguarded(op, a),
            _ if is_neutral(op, a) => unguarded(op, b),
            _ => term.clone(),
        },
        _ => term.clone(),
    }
}
