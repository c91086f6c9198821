//! Decides, before any LLVM is involved, what is compiled and where its memory is.
//!
//! A module becomes [`Unit`]s, which can be translated in any order and on any thread.

mod homes;
mod outline;

pub use homes::{Frame, Home, alignment, fixed_bytes};

use super::abi::Signature;
use crate::diag::{Diagnostic, Result, Span};
use crate::ir::{self, Constant, Expr, Func, Module, Name, Op, Stmt, Type, Value};
use rustc_hash::FxHashMap;

/// Everything that is compiled for one module.
#[derive(Debug)]
pub struct Plan {
    /// The units, each after those that it calls.
    pub(super) units: Vec<Unit>,
    /// The constants in memory, each after all that computing it needs.
    pub constants: Vec<ConstantUse>,
    /// The statements that are timed, in the order of their counters.
    pub timed: Vec<Timed>,
    /// How many slots each thread's context has.
    pub slots: usize,
    /// The symbol of each function.
    symbols: FxHashMap<Name, Name>,
    unit_positions: FxHashMap<Name, usize>,
    constant_positions: FxHashMap<(Constant, Type), usize>,
    /// The symbol of each kernel, by its [fingerprint](outline::fingerprint).
    kernels: FxHashMap<String, Name>,
}

/// What becomes one symbol of machine code.
#[derive(Debug)]
pub struct Unit {
    /// Its code. Its own name and those of its callees are symbols.
    pub func: Func,
    /// What it was made from.
    pub kind: Kind,
    /// Its words.
    pub signature: Signature,
    /// Where each tensor that it makes is, and each view of one.
    pub homes: FxHashMap<Value, Home>,
    /// Its frame, if it needs one.
    pub frame: Option<Frame>,
    /// The counter of each timed statement, by its position in the body.
    pub counters: FxHashMap<usize, usize>,
}

/// What a [`Unit`] was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A function of the module.
    Function,
    /// One of a function's outermost loops.
    Kernel,
    /// A `#threads` loop. One call of it runs a range of the iterations.
    Task,
}

/// A constant that the loader must supply.
#[derive(Clone, Debug)]
pub struct ConstantUse {
    /// Where its elements come from.
    pub constant: Constant,
    /// Its type.
    pub ty: Type,
    /// The first statement that names it.
    pub span: Span,
}

/// A statement whose time is measured.
#[derive(Clone, Debug)]
pub struct Timed {
    /// Its function.
    pub func: Name,
    /// Its position in that function's body.
    pub index: usize,
    /// Its source.
    pub span: Span,
}

impl Plan {
    /// Plans every function of a verified module, which must be in the lowered form.
    pub fn new(module: Module, profile: bool) -> Result<Plan> {
        let mut plan = Plan {
            units: Vec::new(),
            constants: Vec::new(),
            timed: Vec::new(),
            slots: homes::SHARED_SLOT + 1,
            symbols: FxHashMap::default(),
            unit_positions: FxHashMap::default(),
            constant_positions: FxHashMap::default(),
            kernels: FxHashMap::default(),
        };
        let order = module.callees_first()?;
        let mut funcs = module.funcs;
        for position in order {
            plan.add_function(std::mem::take(&mut funcs[position]), profile)?;
        }
        plan.kernels = FxHashMap::default();
        Ok(plan)
    }

    /// The symbol and the signature of the module's function `name`.
    pub fn function(&self, name: &str) -> (&str, &Signature) {
        let unit = self.unit(&self.symbols[name]);
        (&unit.func.name, &unit.signature)
    }

    pub(super) fn unit(&self, symbol: &str) -> &Unit {
        &self.units[self.unit_positions[symbol]]
    }

    /// The position of a constant in [`constants`](Self::constants).
    pub(super) fn constant_position(&self, constant: &Constant, ty: &Type) -> usize {
        self.constant_positions[&(constant.clone(), ty.clone())]
    }

    fn add_function(&mut self, mut func: Func, profile: bool) -> Result<()> {
        check_lowered(&func)?;
        let counters = if profile { self.add_counters(&func) } else { FxHashMap::default() };
        func.body.walk_mut(&mut |stmt| match &mut stmt.op {
            Op::Call(call) => call.callee = self.symbols[&call.callee].clone(),
            Op::Const(constant) => {
                let ty = func.values.ty(stmt.results[0]);
                self.add_constant(ConstantUse { constant: constant.clone(), ty, span: stmt.span });
            }
            _ => {}
        });
        let name = func.name.clone();
        self.outline(&mut func.body, &func.values, &name, false);
        let results: Vec<_> = (func.results.iter())
            .map(|result| Type::tensor(result.elem, vec![Expr::default(); result.shape.len()]))
            .collect();
        let unit = self.add_unit(func, Kind::Function, &results);
        unit.counters = counters;
        let symbol = unit.func.name.clone();
        self.symbols.insert(name, symbol);
        Ok(())
    }

    /// Adds a unit whose loops are outlined already, and names it after `func`.
    fn add_unit(&mut self, mut func: Func, kind: Kind, results: &[Type]) -> &mut Unit {
        let stem = func.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let word = ["function", "kernel", "task"][kind as usize];
        // No name in the C library has a dot, and none of LLVM's own starts so.
        func.name = format!("tir.{stem}.{word}{}", self.units.len()).into();
        self.unit_positions.insert(func.name.clone(), self.units.len());
        let params: Vec<_> = func.params.iter().map(|&param| func.values.ty(param)).collect();
        let signature = Signature::new(&params, results);
        let (homes, frame) = homes::assign(&func, &mut self.slots);
        let counters = FxHashMap::default();
        self.units.push_mut(Unit { func, kind, signature, homes, frame, counters })
    }

    fn add_constant(&mut self, used: ConstantUse) {
        if matches!(used.constant, Constant::Inline(_)) && !used.ty.in_memory() {
            return;
        }
        let key = (used.constant.clone(), used.ty.clone());
        self.constant_positions.entry(key).or_insert_with(|| {
            self.constants.push(used);
            self.constants.len() - 1
        });
    }

    /// Times what loops or clears memory. A call is left to its callee's counters.
    fn add_counters(&mut self, func: &Func) -> FxHashMap<usize, usize> {
        let mut does_work = |stmt: &Stmt| match &stmt.op {
            Op::Alloc(alloc) => alloc.zeroed && !alloc.shape.is_empty(),
            op => is_loop(op),
        };
        let mut counters = FxHashMap::default();
        for (index, stmt) in func.body.stmts.iter().enumerate() {
            if stmt.any(&mut does_work) {
                counters.insert(index, self.timed.len());
                self.timed.push(Timed { func: func.name.clone(), index, span: stmt.span });
            }
        }
        counters
    }
}

/// Whether an op is a `for` or a `while`.
pub fn is_loop(op: &Op) -> bool {
    matches!(op, Op::For(_) | Op::While(_))
}

/// Whether a unit calls no other.
pub fn is_leaf(func: &Func) -> bool {
    !func.body.any(&mut |stmt| matches!(stmt.op, Op::Call(_)))
}

fn check_lowered(func: &Func) -> Result<()> {
    let mut first = None;
    func.body.walk(&mut |stmt| {
        let is_lowered = match &stmt.op {
            Op::Stage(_) | Op::Reduce(..) => false,
            Op::Call(call) => call.scope == ir::WeightName::default(),
            _ => !ir::ops::is_composite(stmt, &func.values),
        };
        first = first.or((!is_lowered).then_some(stmt.span));
    });
    first.map_or(Ok(()), |span| {
        let error = Diagnostic::error("this must be lowered before it can be compiled");
        Err(error.at(span).note("help: run the pass `lower` first"))
    })
}
