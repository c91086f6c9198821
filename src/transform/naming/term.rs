//! The formula of one element of a stage, as a tree.

use crate::ir::*;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// A variable that runs from 0, and its extent.
pub type Range = (Value, Expr);

/// One element of a kernel, for each point of its axes.
#[derive(Clone, Debug)]
pub struct Formula {
    /// The kernel's axes, apart from those of extent 1.
    pub axes: Vec<Range>,
    /// The variables of those, and of each reduction.
    pub vars: FxHashSet<Value>,
    pub term: Term,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub node: Node,
    pub args: Rc<[Term]>,
    /// How many ops and loads it has.
    pub weight: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Const(Scalar),
    /// An expression that is not a constant.
    Index(Expr),
    /// An element, at the indices that are the arguments. A scalar has none.
    Load(Value),
    Map(ScalarOp),
    /// A cast between floats, or between integers.
    Resize(Elem),
    /// As `select`, but it evaluates only what it chooses.
    Branch,
    Reduce(Combiner, Vec<Range>),
    /// Stores its second argument where the first loads from.
    Scatter,
    /// In a loose term, one over its argument.
    Reciprocal,
    /// In a loose term, whether an index is 0 or more.
    IsNatural,
}

impl Term {
    pub fn new(node: Node, args: impl IntoIterator<Item = Term>) -> Self {
        let args: Rc<[Term]> = args.into_iter().collect();
        let own = usize::from(!matches!(node, Node::Const(_) | Node::Index(_)));
        Self { node, weight: args.iter().fold(own, |sum, it| sum.saturating_add(it.weight)), args }
    }

    pub fn constant(scalar: impl Into<Scalar>) -> Self {
        Self::new(Node::Const(scalar.into()), [])
    }

    pub fn index(expr: Expr) -> Self {
        expr.as_constant().map_or_else(|| Self::new(Node::Index(expr), []), Self::constant)
    }

    pub fn map(op: ScalarOp, args: impl IntoIterator<Item = Term>) -> Self {
        Self::new(Node::Map(op), args)
    }

    pub fn as_constant(&self) -> Option<Scalar> {
        if let Node::Const(scalar) = self.node { Some(scalar) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        self.as_constant().map(|scalar| scalar.cast(Elem::F64).to_float())
    }

    pub fn as_index(&self) -> Option<Expr> {
        match &self.node {
            Node::Index(expr) => Some(expr.clone()),
            Node::Const(scalar) if scalar.elem() == Elem::I64 => {
                Some(Operand::from(*scalar).to_expr())
            }
            _ => None,
        }
    }

    pub fn is_load(&self) -> bool {
        matches!(self.node, Node::Load(_))
    }

    /// The operands of `op`, if it is that; else itself alone.
    pub fn operands(&self, op: ScalarOp) -> &[Term] {
        if self.node == Node::Map(op) { &self.args } else { std::slice::from_ref(self) }
    }

    /// Itself and each term in it, each before its arguments.
    pub fn all(&self) -> impl Iterator<Item = &Term> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|it| pending.extend(it.args.iter().rev())))
    }

    /// Whether `test` holds for a value in one of its indices or extents.
    pub fn mentions(&self, test: &impl Fn(Value) -> bool) -> bool {
        let is_here = match &self.node {
            Node::Index(expr) => expr.any_value(test),
            Node::Reduce(_, axes) => axes.iter().any(|(_, extent)| extent.any_value(test)),
            _ => false,
        };
        is_here || self.args.iter().any(|arg| arg.mentions(test))
    }

    /// Whether it is the same at every point of these variables, and reduces over none of them.
    pub fn is_closed(&self, vars: &FxHashSet<Value>) -> bool {
        !self.mentions(&|value| vars.contains(&value))
    }

    pub fn replace(&self, var: Value, with: &Expr) -> Term {
        let node = match &self.node {
            Node::Index(expr) => return Term::index(expr.replace(var, with)),
            Node::Reduce(combiner, axes) => {
                let axes = axes.iter().map(|(own, extent)| (*own, extent.replace(var, with)));
                Node::Reduce(*combiner, axes.collect())
            }
            other => other.clone(),
        };
        Term::new(node, self.args.iter().map(|arg| arg.replace(var, with)))
    }

    /// Its value in `f64`, given those of its loads and indices, if it is plain arithmetic.
    pub fn evaluate(&self, leaf: &impl Fn(&Term) -> Option<f64>) -> Option<Scalar> {
        let number = |value: f64| Scalar::from_float(Elem::F64, value);
        let args = || self.args.iter().map(|arg| arg.evaluate(leaf)).collect::<Option<Vec<_>>>();
        match self.node {
            Node::Const(scalar) if scalar.elem() == Elem::Bool => Some(scalar),
            Node::Const(_) => self.as_number().map(number),
            Node::Index(_) | Node::Load(_) => leaf(self).map(number),
            Node::Reciprocal => Some(number(1.0 / args()?[0].cast(Elem::F64).to_float())),
            Node::Map(ScalarOp::Cast(to)) if to.is_float() => Some(args()?[0].cast(Elem::F64)),
            Node::Map(ScalarOp::Cast(_) | ScalarOp::Bitcast(_)) => None,
            Node::Map(op) => {
                let args = args()?;
                let (condition, data) = args.split_at(usize::from(op == ScalarOp::Select));
                let is_typed = condition.iter().all(|it| it.elem() == Elem::Bool)
                    && data.iter().all(|it| it.elem() == data[0].elem());
                (is_typed && op.domain().contains(data[0].elem())).then_some(())?;
                match op.is_commutative() {
                    true => args[1..].iter().try_fold(args[0], |a, &b| op.eval(&[a, b]).ok()),
                    false => op.eval(&args).ok(),
                }
            }
            _ => None,
        }
    }
}

/// The value of an expression where each size is some fairly large number of its own.
pub fn typical(expr: &Expr) -> i64 {
    expr.eval(&|atom| match atom {
        Atom::Value(value) | Atom::Dim(value, _) => 101 + 2 * i64::from(value.as_u32() % 1000),
        Atom::Lanes(_) | Atom::Apply(..) => 1,
    })
}

/// The `vars` in some indices, in the order of memory: `%i * K + %k` has `%i` and then `%k`.
pub fn in_memory_order(indices: &[Term], vars: &FxHashSet<Value>) -> Option<Vec<Value>> {
    let mut order = Vec::new();
    for index in indices {
        let index = index.as_index()?;
        let own = vars.iter().filter(|&&var| index.uses(var));
        let stride =
            |&var: &Value| Some((std::cmp::Reverse(typical(&index.coefficient(var)?)), var));
        let mut strides: Vec<_> = own.map(stride).collect::<Option<_>>()?;
        strides.sort();
        order.extend(strides.into_iter().map(|(_, var)| var));
    }
    Some(order)
}
