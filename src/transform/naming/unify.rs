//! Unifies the formula of an op with that of a stage, up to the names and order of axes, the order
//! of operands that commute, and the layout of each operand in memory.

use super::loosen::{HUGE, flat};
use super::outline::{Outline, is_close, only_load};
use super::pattern::{PROBE, arrangements};
use super::term::{Formula, Node, Range, Term, typical};
use crate::ir::ScalarOp::{self, Add, Mul};
use crate::ir::*;

/// How many pairs of terms one search may compare.
const MOST_STEPS: usize = 20_000;

/// What the parts of a pattern stand for in a stage.
#[derive(Clone, Debug, Default)]
pub struct Binding {
    /// For each of the pattern's variables, the stage's.
    pub axes: Vec<(Value, Range)>,
    sizes: Vec<(Value, Expr)>,
    pub operands: Vec<(Value, Layout)>,
    /// What stands in the place of the [`PROBE`].
    pub number: Option<Term>,
    /// Closed terms of the pattern and the stage, which must be equal once sizes are known.
    constants: Vec<(Term, Term)>,
}

/// Where the elements of an op's operand are. Its own axes move through the tensor from `origin`.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The first load of it, or the constant that it is.
    pub load: Term,
    /// For each of its axes, which of the tensor's it moves along and by how much.
    pub strides: Vec<Option<(usize, Expr)>>,
    /// For each of its axes that `load` indexes by a plain variable, the stage's range.
    pub ranges: Vec<Option<Range>>,
    origin: Vec<Expr>,
}

/// The ways in which a loose `pattern` is `term`, a part of the loose formula `stage`. With
/// `in_order`, its axes are the stage's just as they come.
pub fn unify(
    pattern: &Formula,
    term: &Term,
    stage: &Formula,
    in_order: bool,
    values: &Values,
) -> Vec<Binding> {
    let mut unifier = Unifier { pattern, stage, values, mode: Mode::Loose, steps: 0 };
    let pair = match Outline::of(&pattern.term, &pattern.vars) {
        Outline::Curve(_) => only_load(&pattern.term).zip(only_load(term)),
        Outline::Tree(_) => Some((&pattern.term, term)),
    };
    let Some((own, term)) = pair else { return Vec::new() };
    let mut found =
        unifier.over(&pattern.axes, &stage.axes, in_order, [own, term], &Binding::default());
    found.retain(Binding::has_equal_constants);
    found
}

/// Whether two exact formulas of one function are the same. With `strict`, reductions must also
/// run in the same order.
pub fn is_same(a: &Formula, b: &Formula, strict: bool, values: &Values) -> bool {
    let mut unifier =
        Unifier { pattern: a, stage: b, values, mode: Mode::Exact { strict }, steps: 0 };
    a.axes.len() == b.axes.len()
        && !unifier.over(&a.axes, &b.axes, true, [&a.term, &b.term], &Binding::default()).is_empty()
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// The pattern's operands and sizes are unknowns.
    Loose,
    /// Only its variables are.
    Exact { strict: bool },
}

struct Unifier<'a> {
    pattern: &'a Formula,
    stage: &'a Formula,
    values: &'a Values,
    mode: Mode,
    steps: usize,
}

impl Unifier<'_> {
    /// Unifies two terms under each way to pair the pattern's axes with some of the stage's.
    fn over(
        &mut self,
        own: &[Range],
        other: &[Range],
        in_order: bool,
        terms: [&Term; 2],
        so_far: &Binding,
    ) -> Vec<Binding> {
        let mut found = Vec::new();
        if own.len() > other.len() {
            return found;
        }
        for chosen in arrangements(other, own.len()).take(if in_order { 1 } else { MOST_STEPS }) {
            let mut binding = so_far.clone();
            if self.is_spent() {
                break;
            } else if own
                .iter()
                .zip(chosen)
                .all(|(own, other)| self.pair_axes(own, other, &mut binding))
            {
                found.extend(self.terms(terms[0], terms[1], binding));
            }
        }
        found
    }

    fn is_spent(&mut self) -> bool {
        self.steps += 1;
        self.steps > MOST_STEPS
    }

    fn pair_axes(&self, (var, extent): &Range, other: Range, binding: &mut Binding) -> bool {
        let agrees = match (self.translate(extent, binding), extent.as_value()) {
            (Some(known), _) => known == other.1,
            (None, Some(size)) => {
                binding.sizes.push((size, other.1.clone()));
                true
            }
            // It follows from the sizes of operands, of which a stage may use only a part.
            (None, None) => true,
        };
        binding.axes.push((*var, other));
        agrees
    }

    /// An expression of the pattern over the stage's values, if all of its own are bound.
    fn translate(&self, expr: &Expr, binding: &Binding) -> Option<Expr> {
        binding.translate(expr, self.mode != Mode::Loose)
    }

    fn terms(&mut self, own: &Term, other: &Term, mut binding: Binding) -> Vec<Binding> {
        let is_loose = self.mode == Mode::Loose;
        let is_group = |term: &Term| matches!(term.node, Node::Map(Add | Mul));
        let holds = match (&own.node, &other.node) {
            _ if self.is_spent() => false,
            _ if is_loose && own.is_closed(&self.pattern.vars) => {
                other.is_closed(&self.stage.vars) && binding.bind_closed(own, other)
            }
            (Node::Map(op), _) if is_loose && is_group(own) && !self.is_wrapped(other, *op) => {
                return self.groups(*op, own, other, binding);
            }
            (_, Node::Map(op)) if is_loose && is_group(other) => {
                return self.groups(*op, own, other, binding);
            }
            (Node::Index(index), _) => {
                self.translate(index, &binding).is_some_and(|it| Some(it) == other.as_index())
            }
            (Node::Load(operand), Node::Load(_)) if is_loose => {
                return self.loads(*operand, own, other, binding);
            }
            (Node::Reduce(a, own_axes), Node::Reduce(b, axes))
                if a == b && own_axes.len() == axes.len() =>
            {
                let in_order = self.mode == Mode::Exact { strict: true };
                return self.over(
                    own_axes,
                    axes,
                    in_order,
                    [&own.args[0], &other.args[0]],
                    &binding,
                );
            }
            (Node::Map(a), Node::Map(b)) if a == b && a.is_commutative() => {
                return self.in_any_order(&own.args, &other.args, binding);
            }
            (a, b) if a == b && own.args.len() == other.args.len() => {
                return own.args.iter().zip(other.args.iter()).fold(
                    vec![binding],
                    |found, (a, b)| {
                        found.into_iter().flat_map(|binding| self.terms(a, b, binding)).collect()
                    },
                );
            }
            _ => false,
        };
        holds.then_some(binding).into_iter().collect()
    }

    /// Whether the stage's term is an `op` with a constant added to it or multiplying it.
    fn is_wrapped(&self, term: &Term, op: ScalarOp) -> bool {
        let mut open = term.args.iter().filter(|arg| !arg.is_closed(&self.stage.vars));
        matches!(term.node, Node::Map(outer @ (Add | Mul)) if outer != op)
            && open.next().is_some_and(|only| only.node == Node::Map(op))
            && open.next().is_none()
    }

    /// Unifies two sums or products. Their closed terms count as one, which may be the identity.
    fn groups(
        &mut self,
        op: ScalarOp,
        own: &Term,
        other: &Term,
        mut binding: Binding,
    ) -> Vec<Binding> {
        let [(own_closed, own), (closed, other)] =
            [(own, self.pattern), (other, self.stage)].map(|(term, of)| {
                term.operands(op)
                    .iter()
                    .cloned()
                    .partition::<Vec<_>, _>(|it| it.is_closed(&of.vars))
            });
        let lacks_operand = closed.is_empty() && own_closed.iter().any(Term::is_load);
        if lacks_operand || !binding.bind_closed(&flat(op, own_closed), &flat(op, closed)) {
            return Vec::new();
        }
        self.in_any_order(&own, &other, binding)
    }

    fn in_any_order(&mut self, own: &[Term], other: &[Term], binding: Binding) -> Vec<Binding> {
        if own.len() != other.len() {
            return Vec::new();
        }
        let Some((first, rest)) = own.split_first() else { return vec![binding] };
        let mut found = Vec::new();
        for at in (0..other.len()).filter(|&at| !other[..at].contains(&other[at])) {
            let others = [&other[..at], &other[at + 1..]].concat();
            for binding in self.terms(first, &other[at], binding.clone()) {
                found.extend(self.in_any_order(rest, &others, binding));
            }
        }
        found
    }

    fn loads(
        &mut self,
        operand: Value,
        own: &Term,
        other: &Term,
        mut binding: Binding,
    ) -> Vec<Binding> {
        let from_data = |load: &Term| -> Vec<_> {
            load.args.iter().filter(|index| index.as_index().is_none()).cloned().collect()
        };
        match self.layout(own, other, &binding).is_some_and(|it| binding.bind_operand(operand, it))
        {
            true => self.in_any_order(&from_data(own), &from_data(other), binding),
            false => Vec::new(),
        }
    }

    /// The layout under which the pattern's load is the stage's.
    fn layout(&self, own: &Term, load: &Term, binding: &Binding) -> Option<Layout> {
        let indices: Vec<_> = load.args.iter().map(Term::as_index).collect();
        let mut origin: Vec<_> = indices.iter().map(|it| it.clone().unwrap_or_default()).collect();
        let (mut strides, mut ranges) = (Vec::new(), Vec::new());
        for (axis, index) in own.args.iter().enumerate() {
            let Some(index) = index.as_index() else {
                strides.push(Some((indices.iter().position(Option::is_none)?, 1.into())));
                ranges.push(None);
                continue;
            };
            let index = self.translate(&index, binding)?;
            let range = binding.axes.iter().rev().map(|it| &it.1).find(|it| index.uses(it.0));
            ranges.push(range.filter(|it| index.as_value() == Some(it.0)).cloned());
            let Some(&(var, _)) = range else {
                strides.push(None);
                continue;
            };
            let has_var = |&along: &usize| origin.get(along).is_some_and(|it| it.uses(var));
            let along = [axis].into_iter().chain(0..origin.len()).find(has_var)?;
            let stride = origin[along].coefficient(var)?.exact_div(&index.coefficient(var)?)?;
            origin[along] = &origin[along] - &stride * index;
            strides.push(Some((along, stride)));
        }
        let is_bound = |value: Value| binding.axes.iter().any(|(_, range)| range.0 == value);
        let layout = Layout { load: load.clone(), strides, ranges, origin };
        (!layout.origin.iter().any(|it| it.any_value(is_bound)) && !layout.overlaps(self.values))
            .then_some(layout)
    }
}

impl Layout {
    /// Whether two of its axes may reach one element, as those of a sliding window do.
    fn overlaps(&self, values: &Values) -> bool {
        let axes = self.strides.iter().zip(&self.ranges);
        let axes: Vec<_> =
            axes.filter_map(|(stride, range)| stride.as_ref().zip(range.as_ref())).collect();
        let steps_over = |outer: usize, inner: usize| {
            let room = &axes[outer].0.1 - &axes[inner].0.1 * &axes[inner].1.1;
            values.least(&room).is_some_and(|least| least >= 0)
        };
        (0..axes.len()).any(|a| {
            (0..a).any(|b| axes[a].0.0 == axes[b].0.0 && !steps_over(a, b) && !steps_over(b, a))
        })
    }

    /// The tensor or scalar.
    pub fn operand(&self) -> Option<Operand> {
        match self.load.node {
            Node::Load(base) => Some(base.into()),
            _ => self.load.as_constant().map(Operand::from),
        }
    }
}

impl Binding {
    /// With `is_shared`, a value that is not bound is the stage's too.
    fn translate(&self, expr: &Expr, is_shared: bool) -> Option<Expr> {
        let mut is_known = true;
        let expr = expr.map_atoms(&mut |atom| {
            let Atom::Value(value) = atom else { return None };
            let var = self.axes.iter().rfind(|it| it.0 == *value).map(|(_, range)| range.0.into());
            let bound =
                var.or_else(|| Some(self.sizes.iter().find(|it| it.0 == *value)?.1.clone()));
            is_known &= is_shared || bound.is_some();
            bound
        });
        is_known.then_some(expr)
    }

    fn bind_operand(&mut self, operand: Value, layout: Layout) -> bool {
        let Some((_, known)) = self.operands.iter().find(|it| it.0 == operand) else {
            self.operands.push((operand, layout));
            return true;
        };
        (known.operand(), &known.strides, &known.origin)
            == (layout.operand(), &layout.strides, &layout.origin)
    }

    fn bind_closed(&mut self, own: &Term, other: &Term) -> bool {
        match own.node {
            Node::Load(operand) => {
                let origin = other.args.iter().filter_map(Term::as_index).collect();
                let layout =
                    Layout { load: other.clone(), strides: vec![], ranges: vec![], origin };
                layout.operand().is_some() && self.bind_operand(operand, layout)
            }
            _ if own.as_number() == Some(PROBE) => {
                self.number.get_or_insert_with(|| other.clone()) == other
            }
            _ => {
                self.constants.push((own.clone(), other.clone()));
                true
            }
        }
    }

    fn has_equal_constants(&self) -> bool {
        let number = |term: &Term, index: &dyn Fn(Expr) -> Option<Expr>| {
            let value = term.evaluate(&|leaf| Some(typical(&index(leaf.as_index()?)?) as f64))?;
            Some(value.cast(Elem::F64).to_float().clamp(-HUGE, HUGE))
        };
        self.constants.iter().all(|(own, other)| {
            let own = number(own, &|index| self.translate(&index, false));
            own.zip(number(other, &Some)).is_some_and(|(a, b)| is_close(a, b))
        })
    }
}
