//! Works out the elements of small tensors during the import, as literals or as size expressions.
//!
//! This is what folds a chain of `Shape`, `Gather` and `Concat` into the attribute of a `reshape`.
//! It runs an op's definition, so it needs no rule for any named op.

use crate::ir::{ops, *};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;

/// Enough integers for the sizes of a `Split` into many parts.
const MOST_INTEGERS: usize = 256;
/// Enough floats for the scales and the region of a `Resize`.
const MOST_FLOATS: usize = 16;
/// How many statements may run for one op.
const FUEL: usize = 32 * MOST_INTEGERS;

#[derive(Clone, Debug, PartialEq)]
pub enum Element {
    Literal(Scalar),
    /// An `i64` that is not constant.
    Size(Expr),
    Unknown,
}

impl Element {
    pub fn literal(&self) -> Option<Scalar> {
        if let Element::Literal(literal) = self { Some(*literal) } else { None }
    }

    /// The value of an integer.
    pub fn size(&self) -> Option<Expr> {
        match self {
            Element::Literal(literal) if literal.elem().is_float() => None,
            Element::Literal(literal) => {
                Some(literal.cast(Elem::I64)).map(|it| Operand::from(it).to_expr())
            }
            Element::Size(size) => Some(size.clone()),
            Element::Unknown => None,
        }
    }
}

impl From<Expr> for Element {
    fn from(size: Expr) -> Self {
        match size.as_constant() {
            Some(constant) => Element::Literal(constant.into()),
            None if size.has_more_atoms(Type::MOST_SIZE_ATOMS) => Element::Unknown,
            None => Element::Size(size),
        }
    }
}

/// The elements of a tensor, in row-major order.
#[derive(Clone, Debug)]
pub struct Known {
    pub elements: Rc<[Element]>,
    /// The arguments from whose values they follow. If there is one, the code must still compute
    /// them: they serve only where an op needs a shape, an axis or the like.
    given: Arguments,
}

/// A set of arguments, as the union of each one's [`bit`].
pub type Arguments = u64;

/// The set of the argument at `position`. Those past the last bit share it.
pub fn bit(position: usize) -> Arguments {
    1 << position.min(Arguments::BITS as usize - 1)
}

impl Known {
    pub fn literals(&self) -> Option<Vec<Scalar>> {
        self.elements.iter().map(Element::literal).collect()
    }
}

/// The number of elements, if a tensor of this type is small enough to be known.
pub fn small_count(ty: &Type) -> Option<usize> {
    let most = if ty.elem.is_float() { MOST_FLOATS } else { MOST_INTEGERS };
    Some(ty.static_bytes()? / ty.elem.bytes()).filter(|&count| count <= most && !ty.is_buffer())
}

#[derive(Default)]
pub struct Knowledge {
    known: FxHashMap<Value, Known>,
    /// The arguments whose values the import has looked at.
    pub relied_on: Cell<Arguments>,
}

impl Knowledge {
    pub fn set(&mut self, value: Value, elements: impl Iterator<Item = Element>, given: Arguments) {
        self.known.insert(value, Known { elements: elements.collect(), given });
    }

    /// What is known for the arguments at hand, on which the import then relies.
    pub fn get(&self, operand: Operand, values: &Values) -> Option<Known> {
        self.peek(operand, values).inspect(|known| self.relied_on.update(|set| set | known.given))
    }

    /// What is known whatever the arguments.
    pub fn get_fixed(&self, operand: Operand, values: &Values) -> Option<Known> {
        self.peek(operand, values).filter(|known| known.given == 0)
    }

    fn peek(&self, operand: Operand, values: &Values) -> Option<Known> {
        let only = |element| Known { elements: [element].into(), given: 0 };
        match operand {
            Operand::Value(value) => self.known.get(&value).cloned().or_else(|| {
                (values[value].ty == Type::INDEX).then(|| only(Element::Size(value.into())))
            }),
            _ => operand.as_literal().map(Element::Literal).map(only),
        }
    }

    /// Records what can be known of the results of a valid statement.
    pub fn learn(&mut self, stmt: &Stmt, values: &mut Values) {
        let is_small = |&result: &Value| small_count(&values[result].ty).is_some();
        if stmt.results.is_empty() || !stmt.results.iter().all(is_small) {
            return;
        }
        let count = values.count();
        let mut b = Builder::new(values, stmt.span);
        let mut definition = None;
        if ops::is_composite(stmt, b.values) {
            definition = Some(b.block(|b| ops::define(b, &stmt.op).unwrap_or_default()));
        }
        let local = FxHashMap::default();
        let mut run = Evaluation { values, outer: self, local, given: 0, fuel: FUEL };
        let results: Option<Vec<_>> = match &definition {
            Some(block) => run.block(block),
            None => run.stmt(stmt),
        };
        let given = run.given;
        values.truncate(count);
        for (&result, elements) in stmt.results.iter().zip(results.into_iter().flatten()) {
            if elements.is_empty() || elements.iter().any(|element| *element != Element::Unknown) {
                self.known.insert(result, Known { elements, given });
            }
        }
    }
}

type Elements = Rc<[Element]>;

/// One run of a definition. It gives up, with `None`, at whatever could fail or have an effect.
struct Evaluation<'e> {
    values: &'e Values,
    outer: &'e Knowledge,
    local: FxHashMap<Value, Elements>,
    given: Arguments,
    fuel: usize,
}

impl Evaluation<'_> {
    fn block(&mut self, block: &Block) -> Option<Vec<Elements>> {
        for stmt in &block.stmts {
            let results = self.stmt(stmt)?;
            self.local.extend(stmt.results.iter().copied().zip(results));
        }
        block.exit.operands.iter().map(|&operand| self.elements(operand)).collect()
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<Vec<Elements>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let element = match &stmt.op {
            Op::Map(op, args) => {
                let args: Vec<_> = args.iter().map(|&arg| self.element(arg, 0)).collect();
                map(*op, &args, self.values).unwrap_or(Element::Unknown)
            }
            Op::Load(Access { base, indices, .. }) => {
                let position = self.position(*base, indices);
                position.map_or(Element::Unknown, |at| self.element((*base).into(), at))
            }
            Op::Dim(base, axis) => {
                self.size(&self.values.extent(&self.values.shape(*base)[*axis]))?.into()
            }
            Op::View(base, _) => return Some(vec![self.elements((*base).into())?]),
            Op::Check(Check { fault, a, b }) => {
                return fault.passes(self.constant(a)?, self.constant(b)?).then(Vec::new);
            }
            Op::If(condition, branches) => {
                let is_taken = self.element(*condition, 0).literal()?.is_true();
                return self.block(&branches[usize::from(!is_taken)]);
            }
            Op::Stage(nest) => return Some(vec![self.terms(nest)?.into()]),
            Op::Reduce(combiner, nest) => {
                let identity = combiner.identity(self.values.elem(stmt.results[0]));
                let combine = |total, term| map(combiner.op(), &[total, term], self.values);
                let total =
                    self.terms(nest)?.into_iter().try_fold(Element::Literal(identity), combine);
                total.unwrap_or(Element::Unknown)
            }
            _ => return None,
        };
        Some(vec![[element].into()])
    }

    /// What a body yields at each point of its axes.
    fn terms(&mut self, nest: &Nest) -> Option<Vec<Element>> {
        let range =
            |axis: &Axis| Some((self.constant(&axis.start)?, self.constant(&axis.size())?.max(0)));
        let ranges = nest.axes.iter().map(range).collect::<Option<Vec<_>>>()?;
        let count = ranges.iter().fold(1i64, |count, range| count.saturating_mul(range.1));
        if count > MOST_INTEGERS as i64 || nest.body.exit.operands.len() != 1 {
            return None;
        }
        let term = |mut position: i64| {
            for (axis, (start, size)) in nest.axes.iter().zip(&ranges).rev() {
                let index = Element::Literal((start + position % size).into());
                self.local.insert(axis.var, [index].into());
                position /= size;
            }
            Some(self.block(&nest.body)?[0][0].clone())
        };
        (0..count).map(term).collect()
    }

    fn position(&mut self, base: Value, indices: &[Expr]) -> Option<usize> {
        small_count(&self.values[base].ty)?;
        let extents = self.values[base].ty.static_shape()?;
        extents.into_iter().zip(indices).try_fold(0usize, |position, (extent, index)| {
            let index = usize::try_from(self.constant(index)?).ok().filter(|&it| it < extent)?;
            position.checked_mul(extent)?.checked_add(index)
        })
    }

    fn elements(&mut self, operand: Operand) -> Option<Elements> {
        if let Some(elements) = operand.as_value().and_then(|value| self.local.get(&value)) {
            return Some(elements.clone());
        }
        let Some(known) = self.outer.peek(operand, self.values) else {
            return Some(vec![Element::Unknown; small_count(&self.values.ty(operand))?].into());
        };
        self.given |= known.given;
        Some(known.elements)
    }

    fn element(&mut self, operand: Operand, position: usize) -> Element {
        self.elements(operand).map_or(Element::Unknown, |elements| elements[position].clone())
    }

    fn size(&mut self, expr: &Expr) -> Option<Expr> {
        let mut is_known = true;
        let size = expr.map_atoms(&mut |atom| {
            let Atom::Value(value) = *atom else { return None };
            let size = self.element(value.into(), 0).size();
            is_known &= size.is_some();
            size
        });
        is_known.then_some(size)
    }

    fn constant(&mut self, expr: &Expr) -> Option<i64> {
        expr.as_constant().or_else(|| self.size(expr)?.as_constant())
    }
}

fn map(op: ScalarOp, args: &[Element], values: &Values) -> Option<Element> {
    use ScalarOp::*;
    if let Some(literals) = args.iter().map(Element::literal).collect::<Option<Vec<_>>>() {
        return op.eval(&literals).ok().map(Element::Literal);
    }
    if op == Select {
        return Some(args[if args[0].literal()?.is_true() { 1 } else { 2 }].clone());
    }
    let (a, b) = (args[0].size()?, args[args.len() - 1].size()?);
    let exceeds = |a: &Expr, b: &Expr, by| {
        // A difference with a huge constant, such as the end of a slice, could wrap around.
        let is_modest = |it: &Expr| it.constant_term().unsigned_abs() <= Fault::MOST_BYTES as u64;
        is_modest(a) && is_modest(b) && values.least(&(a - b)).is_some_and(|gap| gap >= by)
    };
    let less = |a, b| exceeds(b, a, 1).then_some(true).or(exceeds(a, b, 0).then_some(false));
    let equal =
        || (a == b).then_some(true).or((exceeds(&a, &b, 1) || exceeds(&b, &a, 1)).then_some(false));
    let truth = |truth: bool| Element::Literal(truth.into());
    let divides = !b.is(0) && exceeds(&b, &0.into(), 0);
    Some(match op {
        Copy | Cast(Elem::I64) => a.into(),
        Add => (a + b).into(),
        Sub => (a - b).into(),
        Mul => (a * b).into(),
        Neg => (-&a).into(),
        Abs if exceeds(&a, &0.into(), 0) => a.into(),
        Min => less(&a, &b).map_or(a.at_most(&b), |is| if is { &a } else { &b }.clone()).into(),
        Max => less(&a, &b).map_or(a.at_least(&b), |is| if is { &b } else { &a }.clone()).into(),
        FloorDiv if divides => a.exact_div(&b).unwrap_or_else(|| a.floor_div(b)).into(),
        Mod if divides => a.exact_div(&b).map_or_else(|| a.modulo(&b), |_| 0.into()).into(),
        Lt => truth(less(&a, &b)?),
        Gt => truth(less(&b, &a)?),
        Le => truth(!less(&b, &a)?),
        Ge => truth(!less(&a, &b)?),
        Eq => truth(equal()?),
        Ne => truth(!equal()?),
        _ => return None,
    })
}
