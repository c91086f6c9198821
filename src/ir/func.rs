//! Functions and modules.

use super::{Block, Constant, Elem, Expr, Name, Op, Value, Values};
use crate::diag::{Diagnostic, Result, Span};
use bytes::Bytes;
use petgraph::graph::DiGraph;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;
use std::sync::Arc;

/// A function. Its parameters and results are scalars, tensors or (parameters only) buffers.
#[derive(Clone, Debug, Default)]
pub struct Func {
    /// Its name, unique in the module.
    pub name: Name,
    /// Where the name was written.
    pub span: Span,
    /// The sizes that the parameters' axes bind, such as `N`, in order of first mention.
    pub sizes: Vec<Value>,
    /// The parameters.
    pub params: Vec<Value>,
    /// The types of the results. Each `return` is checked against them, at run time if need be.
    pub results: Vec<ResultType>,
    /// Every value that it defines.
    pub values: Values,
    /// The body, which returns on every path.
    pub body: Block,
}

/// The declared type of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultType {
    /// The type of each element.
    pub elem: Elem,
    /// Each axis's size, over the sizes and the `i64` parameters; `None` is `?`.
    pub shape: Vec<Option<Expr>>,
}

impl Func {
    /// A copy with no body.
    pub fn declaration(&self) -> Func {
        let Func { name, span, sizes, params, results, values, body: _ } = self;
        let (name, sizes, params) = (name.clone(), sizes.clone(), params.clone());
        let (results, values) = (results.clone(), values.clone());
        Func { name, span: *span, sizes, params, results, values, body: Block::default() }
    }

    /// The name of each function that it calls or takes a constant from, and where it does so.
    pub fn references(&self) -> Vec<(Name, Span)> {
        let mut found = Vec::new();
        self.body.walk(&mut |stmt| match &stmt.op {
            Op::Call(call) => found.push((call.callee.clone(), stmt.span)),
            Op::Const(Constant::Computed(init, _)) => found.push((init.clone(), stmt.span)),
            _ => {}
        });
        found
    }

    /// Places all of it at `span`, for use in a module with another source.
    pub fn move_to(&mut self, span: Span) {
        (self.span, self.body.exit.span) = (span, span);
        self.body.walk_mut(&mut |stmt| {
            stmt.span = span;
            stmt.op.blocks_mut().iter_mut().for_each(|block| block.exit.span = span);
        });
        (0..self.values.count() as u32).for_each(|at| self.values[Value::from_u32(at)].span = span);
    }

    /// Whether a buffer has an `offset`, whose claim a rewrite could break by using a tensor later.
    pub fn has_planned_memory(&self) -> bool {
        self.body.any(&mut |stmt| matches!(&stmt.op, Op::Alloc(alloc) if alloc.offset.is_some()))
    }
}

/// The names that are taken in a module.
#[derive(Clone, Debug)]
pub struct FuncNames(FxHashSet<Name>);

impl FuncNames {
    /// Takes `stem`, with underscores added until it is new.
    pub fn claim(&mut self, mut stem: String) -> Name {
        while !self.0.insert(stem.as_str().into()) {
            stem.push('_');
        }
        stem.into()
    }
}

/// The functions of one `.tir` file.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The functions, in the order written.
    pub funcs: Vec<Func>,
    /// The folder that the names of weight files are relative to.
    pub directory: PathBuf,
    /// The weights that are in memory already.
    pub held: Arc<HeldWeights>,
}

/// Tensors in memory that stand in for a file of weights, as those of an imported model do.
#[derive(Clone, Debug, Default)]
pub struct HeldWeights {
    /// The name of the file, which need not exist.
    pub file: Name,
    /// The bytes of each tensor, which may not be aligned.
    pub tensors: FxHashMap<Name, Bytes>,
    /// The contents of other files, which are then not looked for on disk.
    pub files: FxHashMap<Name, Bytes>,
}

impl Module {
    /// The function with this name.
    pub fn func(&self, name: &str) -> Option<&Func> {
        self.funcs.iter().find(|func| &*func.name == name)
    }

    /// The names of the functions, to draw new ones from.
    pub fn names(&self) -> FuncNames {
        FuncNames(self.funcs.iter().map(|func| func.name.clone()).collect())
    }

    /// The positions of the functions, each after all that it refers to. Recursion is an error.
    pub fn callees_first(&self) -> Result<Vec<usize>> {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: FxHashMap<_, _> =
            self.funcs.iter().map(|func| (func.name.clone(), graph.add_node(()))).collect();
        for func in &self.funcs {
            for callee in func.references().iter().filter_map(|(name, _)| nodes.get(name)) {
                graph.add_edge(*callee, nodes[&func.name], ());
            }
        }
        match petgraph::algo::toposort(&graph, None) {
            Ok(order) => Ok(order.into_iter().map(|node| node.index()).collect()),
            Err(cycle) => {
                let func = &self.funcs[cycle.node_id().index()];
                let message = format!("`@{}` calls itself, directly or through others", func.name);
                Err(Diagnostic::error(message).at(func.span).note("recursion is not allowed"))
            }
        }
    }

    /// The function to run: the one `requested`, else `@main`, else the only one that nothing calls.
    pub fn entry(&self, requested: Option<&str>) -> Result<&Func> {
        if let Some(name) = requested.map(|name| name.trim_start_matches('@')) {
            return self.func(name).ok_or_else(|| {
                Diagnostic::error(format!("there is no function `@{name}`"))
                    .suggest(name, self.funcs.iter().map(|func| &*func.name))
            });
        }
        let called: FxHashSet<_> =
            self.funcs.iter().flat_map(Func::references).map(|r| r.0).collect();
        let roots: Vec<_> = self.funcs.iter().filter(|func| !called.contains(&func.name)).collect();
        match (self.func("main"), &roots[..]) {
            (Some(func), _) | (None, &[func]) => Ok(func),
            (None, []) => Err(Diagnostic::error("the module has no function to run")),
            (None, _) => {
                let names: Vec<_> = roots.iter().map(|func| format!("`@{}`", func.name)).collect();
                Err(Diagnostic::error("the module has no `@main`, and several functions could run")
                    .note(format!("help: pick one of {} with `-entry`", names.join(", "))))
            }
        }
    }

    /// Deletes every function that `entry` does not need.
    pub fn retain_reachable(&mut self, entry: &str) {
        let needed = self.needed_by(entry);
        self.funcs.retain(|func| needed.contains(&func.name));
    }

    /// A copy of only what `entry` needs.
    pub fn reachable(&self, entry: &str) -> Module {
        let needed = self.needed_by(entry);
        let funcs = self.funcs.iter().filter(|func| needed.contains(&func.name)).cloned().collect();
        Module { funcs, directory: self.directory.clone(), held: self.held.clone() }
    }

    fn needed_by(&self, entry: &str) -> FxHashSet<Name> {
        let by_name: FxHashMap<_, _> = self.funcs.iter().map(|func| (&func.name, func)).collect();
        let mut needed = FxHashSet::default();
        let mut pending = vec![Name::from(entry)];
        while let Some(name) = pending.pop() {
            if let Some(func) = by_name.get(&name).filter(|_| needed.insert(name)) {
                pending.extend(func.references().into_iter().map(|(callee, _)| callee));
            }
        }
        needed
    }
}
