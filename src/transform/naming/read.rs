//! Reads the element of a kernel as a [`Formula`], looking through some of its producers. It
//! applies only identities that hold for every input, such as `max(-inf, x) = x`.

use super::term::{Formula, Node, Range, Term};
use crate::ir::ScalarOp::*;
use crate::ir::*;
use crate::transform::{Kernel, Order};
use rustc_hash::{FxHashMap, FxHashSet};

/// Reading gives up on a term heavier than this, which is twice as heavy as any op's.
const MOST_WEIGHT: usize = 160;

/// It also gives up after this many statements.
const MOST_STEPS: usize = 600;

/// The terms of the values in one body.
type Scope = FxHashMap<Value, Term>;

/// What reading found.
pub struct Reading {
    pub formula: Formula,
    /// Whether the formula is all that the kernel does, on NaN too.
    pub is_exact: bool,
}

/// Reads `kernel`, with the statements that `through` gives in place of their results. The axes in
/// `fixed` take one position. There is no formula if the body is large, or is not arithmetic.
pub fn read<'a>(
    kernel: &Kernel,
    fixed: &[(Value, i64)],
    through: &'a dyn Fn(Value) -> Option<&'a Stmt>,
    values: &'a Values,
) -> Option<Reading> {
    let mut reader =
        Reader { through, values, extents: Default::default(), steps: 0, is_exact: true };
    let mut scope: Scope = fixed.iter().map(|&(var, at)| (var, Term::constant(at))).collect();
    let free: Vec<_> =
        kernel.axes.iter().filter(|it| !scope.contains_key(&it.var)).cloned().collect();
    let mut axes = reader.enter(&free, &mut scope)?;
    let term = match &kernel.order {
        Order::Free => reader.block(&kernel.body, &mut scope)?.pop()?,
        Order::Scatter => {
            let element = reader.block(&kernel.body, &mut scope)?.pop()?;
            let place = reader.indices(&kernel.indices, &mut scope)?;
            Term::new(Node::Scatter, [Term::new(Node::Load(kernel.out), place), element])
        }
        // A scan is a reduction of as many terms as it has taken steps.
        Order::Scan(scan) => {
            let (var, extent) = axes.iter_mut().find(|axis| axis.0 == scan.var)?;
            let mut term = reader.block(&kernel.body, &mut scope)?.pop()?;
            if scan.is_reversed {
                term = term.replace(scan.var, &(&*extent - 1 - scan.var));
            }
            *var = scan.steps;
            reader.extents.insert(scan.steps, extent.clone());
            let so_far = (scan.var, Expr::from(scan.steps) + i64::from(!scan.is_exclusive));
            Term::new(Node::Reduce(scan.combiner, vec![so_far]), [term])
        }
    };
    let vars: FxHashSet<_> = reader.extents.into_keys().collect();
    let is_exact = reader.is_exact && matches!(kernel.order, Order::Free);
    Some(Reading { formula: Formula { axes, vars, term }, is_exact })
}

struct Reader<'a> {
    through: &'a dyn Fn(Value) -> Option<&'a Stmt>,
    values: &'a Values,
    extents: FxHashMap<Value, Expr>,
    steps: usize,
    is_exact: bool,
}

impl Reader<'_> {
    /// Binds the variables of some axes, and gives them as ranges from 0.
    fn enter(&mut self, axes: &[Axis], scope: &mut Scope) -> Option<Vec<Range>> {
        let mut ranges = Vec::new();
        for axis in axes {
            let mut position = self.expr(&axis.start, scope)?;
            let extent = self.expr(&axis.end, scope)? - &position;
            if !extent.is(1) {
                // The edge of a triangle is no offset into the operands, as that of a window is.
                if extent.any_value(|value| self.extents.contains_key(&value)) {
                    self.is_exact = false;
                    position = 0.into();
                }
                position = position + axis.var;
                self.extents.insert(axis.var, extent.clone());
                ranges.push((axis.var, extent));
            }
            scope.insert(axis.var, Term::index(position));
        }
        Some(ranges)
    }

    fn block(&mut self, block: &Block, scope: &mut Scope) -> Option<Vec<Term>> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt, scope))?;
        self.operands(&block.exit.operands, scope)
    }

    fn stmt(&mut self, stmt: &Stmt, scope: &mut Scope) -> Option<()> {
        self.steps += 1;
        if self.steps > MOST_STEPS || ops::is_composite(stmt, self.values) {
            return None;
        }
        let terms = match &stmt.op {
            Op::Map(op, args) => {
                vec![apply(*op, self.operands(args, scope)?, self.values.elem(args[0]))]
            }
            Op::Load(access) if self.values[stmt.result()].ty.lanes().is_none() => {
                let indices = self.indices(&access.indices, scope)?;
                vec![self.load(access.base, indices)?]
            }
            Op::Dim(base, axis) => {
                let extent = self.values.extent(&self.values.shape(*base)[*axis]);
                vec![Term::index(self.expr(&extent, scope)?)]
            }
            Op::Reduce(combiner, nest) => {
                let axes = self.enter(&nest.axes, scope)?;
                // One term is not quite its own sum: the identity is added to it.
                self.is_exact &= !axes.is_empty();
                let reduce = |term| match axes.is_empty() {
                    true => term,
                    false => Term::new(Node::Reduce(*combiner, axes.clone()), [term]),
                };
                self.block(&nest.body, scope)?.into_iter().map(reduce).collect()
            }
            Op::If(condition, blocks) => {
                let condition = self.operand(*condition, scope)?;
                let sides =
                    self.block(&blocks[0], scope)?.into_iter().zip(self.block(&blocks[1], scope)?);
                sides.map(|(a, b)| Term::new(Node::Branch, [condition.clone(), a, b])).collect()
            }
            Op::For(each) => self.search(each, scope)?,
            Op::Check(_) => {
                self.is_exact = false;
                Vec::new()
            }
            _ => return None,
        };
        terms.iter().all(|term| term.weight <= MOST_WEIGHT).then_some(())?;
        scope.extend(stmt.results.iter().copied().zip(terms));
        Some(())
    }

    /// Reads a loop that keeps the best term so far and its position as two reductions: the best
    /// term, and the first position that has it. They differ if a NaN, or no term, is best.
    fn search(&mut self, each: &For, scope: &mut Scope) -> Option<Vec<Term>> {
        self.is_exact = false;
        (each.step.is(1) && !each.reverse).then_some(())?;
        let axes = self.enter(std::slice::from_ref(&each.axis), scope)?;
        let kept: Vec<_> =
            each.carried.iter().map(|it| Term::new(Node::Load(it.param), [])).collect();
        scope.extend(each.carried.iter().map(|carried| carried.param).zip(kept.clone()));
        let next = self.block(&each.body, scope)?;
        let is_choice = |term: &Term| matches!(term.node, Node::Branch | Node::Map(Select));
        let wins = &next.first().filter(|first| is_choice(first))?.args[0];
        let Node::Map(test @ (Lt | Gt)) = wins.node else { return None };
        let side = wins.args.iter().position(|arg| !arg.all().any(|it| kept.contains(it)))?;
        let (term, best) = (&wins.args[side], &wins.args[1 - side]);
        let combiner = if (test == Gt) == (side == 0) { Combiner::Max } else { Combiner::Min };
        let reduce = |combiner, term| Term::new(Node::Reduce(combiner, axes.clone()), [term]);
        let extreme = reduce(combiner, term.clone());
        let result = |(next, kept): (&Term, &Term)| {
            (is_choice(next) && next.args[0] == *wins && next.args[2] == *kept).then_some(())?;
            let new = &next.args[1];
            if kept == best {
                return (new == term).then(|| extreme.clone());
            }
            let position = if matches!(new.node, Node::Resize(_)) { &new.args[0] } else { new };
            let found = Term::map(Eq, [term.clone(), extreme.clone()]);
            let choice = [found, Term::index(each.axis.var.into()), Term::constant(i64::MAX)];
            (*position == scope[&each.axis.var])
                .then(|| reduce(Combiner::Min, Term::map(Select, choice)))
        };
        kept.contains(best).then_some(())?;
        next.iter().zip(&kept).map(result).collect()
    }

    fn operands(&mut self, operands: &[Operand], scope: &mut Scope) -> Option<Vec<Term>> {
        operands.iter().map(|&operand| self.operand(operand, scope)).collect()
    }

    fn operand(&mut self, operand: Operand, scope: &mut Scope) -> Option<Term> {
        let Operand::Value(value) = operand else {
            return operand.as_literal().map(Term::constant);
        };
        if !scope.contains_key(&value) {
            match (self.through)(value) {
                _ if self.values[value].ty.rank() > 0 => return None,
                Some(stmt) => self.stmt(stmt, scope)?,
                None if self.values[value].ty == Type::INDEX => {
                    return Some(Term::index(value.into()));
                }
                None => return Some(Term::new(Node::Load(value), [])),
            }
        }
        scope.get(&value).cloned()
    }

    /// An expression, unless it depends on data.
    fn expr(&mut self, expr: &Expr, scope: &Scope) -> Option<Expr> {
        let mut is_plain = true;
        let expr = expr.map_atoms(&mut |atom| {
            let Atom::Value(value) = atom else { return None };
            let index = scope.get(value)?.as_index();
            is_plain &= index.is_some();
            index
        });
        is_plain.then_some(expr)
    }

    fn indices(&mut self, indices: &[Expr], scope: &mut Scope) -> Option<Vec<Term>> {
        let index = |index: &Expr| match self.expr(index, scope) {
            Some(plain) => Some(Term::index(plain)),
            None => scope.get(&index.as_value()?).cloned(),
        };
        indices.iter().map(index).collect()
    }

    fn load(&mut self, base: Value, indices: Vec<Term>) -> Option<Term> {
        let plain: Option<Vec<_>> = indices.iter().map(Term::as_index).collect();
        match ((self.through)(base), plain) {
            (Some(Stmt { op: Op::Stage(nest), results, .. }), Some(plain)) => {
                let at =
                    |(axis, index): (&Axis, Expr)| (axis.var, Term::index(&axis.start + index));
                let elements =
                    self.block(&nest.body, &mut nest.axes.iter().zip(plain).map(at).collect())?;
                elements.into_iter().nth(results.iter().position(|&result| result == base)?)
            }
            (Some(Stmt { op: Op::View(origin, _), .. }), Some(plain))
                if self.steps < MOST_STEPS
                    && let Some(moved) =
                        self.unflatten(self.values[base].ty.offset(&plain), *origin) =>
            {
                self.steps += 1;
                self.load(*origin, moved)
            }
            _ => Some(Term::new(Node::Load(base), indices)),
        }
    }

    /// The indices of the element at `offset` in a tensor, if each plainly runs over its whole axis.
    fn unflatten(&self, mut offset: Expr, tensor: Value) -> Option<Vec<Term>> {
        let shape = self.values.shape(tensor);
        let index = |(axis, size): (usize, &Expr)| {
            let stride: Expr = shape[axis + 1..].iter().product();
            let is_digit = |var: &Value| offset.coefficient(*var)?.exact_div(&stride);
            let digits = self.extents.iter().filter(|it| !size.is(1) && offset.uses(*it.0));
            let (mut index, mut last) = (Expr::default(), Expr::default());
            for (&var, extent) in digits {
                let Some(step) = is_digit(&var) else { continue };
                self.values.least(&step).filter(|&least| least >= 0)?;
                (index, last) = (index + &step * var, last + step * (extent - 1));
            }
            offset = &offset - &index * stride;
            (last + 1 == *size).then(|| Term::index(index))
        };
        let indices = shape.iter().enumerate().map(index).collect::<Option<_>>()?;
        offset.is(0).then_some(indices)
    }
}

/// Applies an op to terms, the first of which has type `elem`.
fn apply(op: ScalarOp, args: Vec<Term>, elem: Elem) -> Term {
    let constants: Option<Vec<_>> = args.iter().map(Term::as_constant).collect();
    if let Some(Ok(folded)) = constants.map(|constants| op.eval(&constants)) {
        return Term::constant(folded);
    }
    let indices: Option<Vec<_>> = args.iter().map(Term::as_index).collect();
    match (op, indices.as_deref()) {
        (Add, Some([a, b])) => Term::index(a + b),
        (Sub, Some([a, b])) => Term::index(a - b),
        (Mul, Some([a, b])) => Term::index(a * b),
        (Copy, _) => args[0].clone(),
        (Cast(to), _) if to == elem => args[0].clone(),
        (Cast(to), _)
            if to.is_float() && elem.is_float() || to.is_integer() && elem.is_integer() =>
        {
            Term::new(Node::Resize(to), args)
        }
        (Add | Mul | Min | Max | And | Or, _) => {
            let simple =
                [(0, 1), (1, 0)].map(|(a, b)| combine(op, args[a].as_constant()?, &args[b]));
            simple.into_iter().flatten().next().unwrap_or_else(|| Term::map(op, args))
        }
        _ => Term::map(op, args),
    }
}

/// What a neutral initial value and a term combine to.
fn combine(op: ScalarOp, initial: Scalar, term: &Term) -> Option<Term> {
    let elem = initial.elem();
    // Of the two sums, the later is the one whose identity changes nothing.
    let combiner = Combiner::ALL.into_iter().rfind(|combiner| combiner.op() == op)?;
    match &term.node {
        _ if initial == combiner.identity(elem) => Some(term.clone()),
        Node::Reduce(Combiner::Add | Combiner::AddOnto, axes)
            if op == Add && initial == Scalar::zero(elem) =>
        {
            Some(Term::new(Node::Reduce(Combiner::Add, axes.clone()), term.args.iter().cloned()))
        }
        _ => None,
    }
}
