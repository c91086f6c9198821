//! Turns a graph's inputs into parameters, and the names of their axes into sizes.

use super::{Model, proto, storage};
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{Elem, Expr, Fault, Func, Type, Value, verify};
use rustc_hash::{FxHashMap, FxHashSet};

/// What to make of an axis with a name such as `past + 1`.
#[derive(Clone, Copy, PartialEq)]
pub enum Sums {
    /// It is that sum, if other axes have the names in it.
    Computed,
    /// It is a size of its own. Exporters write such names for axes that take other sizes too.
    Free,
}

/// The inputs that a caller supplies. The others are weights.
pub fn inputs(graph: &proto::Graph) -> Vec<&proto::ValueInfo> {
    let weights: FxHashSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
    graph.inputs.iter().filter(|input| !weights.contains(&input.name)).collect()
}

/// A function with the model's parameters and no body.
pub fn declare(model: &Model, sums: Sums) -> Result<Func> {
    let declared = |input| {
        let span = model.listing.span(input);
        declared_type(input).map(|ty| (input, ty, span)).map_err(|error| error.at(span))
    };
    let inputs = inputs(&model.graph).into_iter().map(declared).collect::<Result<Vec<_>>>()?;
    let axes = inputs.iter().flat_map(|(_, (_, axes), _)| *axes);
    let mut signature = Signature {
        func: Func { name: "main".into(), ..Func::default() },
        names: axes.filter(|axis| extent(axis).is_none()).map(|axis| &*axis.name).collect(),
        sizes: FxHashMap::default(),
    };
    for (input, (elem, axes), span) in inputs {
        let size = |(position, axis): (usize, &proto::Axis)| match (extent(axis), &*axis.name) {
            (Some(extent), _) => extent.into(),
            // Exporters write these for axes that have nothing to do with each other.
            (None, "" | "?" | "-1" | "None") => {
                signature.fresh(format!("{}_{position}", input.name), span).into()
            }
            (None, name) => {
                let sum = (sums == Sums::Computed).then(|| signature.sum(name, span)).flatten();
                sum.unwrap_or_else(|| signature.named(name, span).into())
            }
        };
        let ty = Type::tensor(elem, axes.iter().enumerate().map(size).collect::<Vec<_>>());
        let param = signature.func.values.add(ty, Some(input.name.as_str().into()), span);
        signature.func.params.push(param);
    }
    let mut func = signature.func;
    for binding in func.size_bindings() {
        func.values[binding.size].least = Some(-binding.offset);
    }
    func.span = func.params.first().map_or(func.span, |&first| func.values[first].span);
    Ok(func)
}

fn declared_type(input: &proto::ValueInfo) -> Result<(Elem, &[proto::Axis])> {
    let refuse = |problem| Diagnostic::error(format!("the input `{}` {problem}", input.name));
    let ty = input.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
    let ty = ty.ok_or_else(|| refuse("is not a tensor, and only tensors are supported"))?;
    let axes = &ty.shape.as_ref().ok_or_else(|| refuse("has no stated rank"))?.axes;
    verify::check_rank(axes.len())?;
    if axes.iter().any(|axis| axis.size > Some(Fault::MOST_BYTES)) {
        return Err(refuse("has an axis longer than 2^48"));
    }
    Ok((storage::elem(ty.elem)?, axes))
}

/// The size of an axis, if it is fixed. Some exporters write -1 for one that is not.
fn extent(axis: &proto::Axis) -> Option<i64> {
    axis.size.filter(|&size| size >= 0)
}

struct Signature<'m> {
    func: Func,
    /// The names of all axes.
    names: FxHashSet<&'m str>,
    sizes: FxHashMap<String, Value>,
}

impl Signature<'_> {
    fn named(&mut self, name: &str, span: Span) -> Value {
        *self.sizes.entry(name.into()).or_insert_with(|| {
            *self.func.sizes.push_mut(self.func.values.add(Type::INDEX, Some(name.into()), span))
        })
    }

    fn fresh(&mut self, mut name: String, span: Span) -> Value {
        while self.names.contains(&*name) || self.sizes.contains_key(&name) {
            name.push('_');
        }
        self.named(&name, span)
    }

    /// Reads terms such as `past`, `2*half` and `1`, with `+` or `-` between them.
    fn sum(&mut self, text: &str, span: Span) -> Option<Expr> {
        let text = text.replace('-', "+-1*");
        let terms = || text.split('+').map(|term| term.split('*').map(str::trim));
        let number = |factor: &str| factor.parse::<i32>().ok().map(i64::from);
        let is_bound = |name: &str| !name.is_empty() && self.names.contains(name);
        let mut factors = terms().flatten();
        if !factors.all(|it| number(it).is_some() || is_bound(it)) || !text.contains(['+', '*']) {
            return None;
        }
        let mut factor = |it| number(it).map_or_else(|| self.named(it, span).into(), Expr::from);
        Some(terms().map(|term| term.map(&mut factor).product::<Expr>()).sum())
    }
}
