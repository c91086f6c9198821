//! Compiled code that is not loaded yet: all that the passes and LLVM made of one function.
//!
//! It is plain data, with no address and no stored weight in it, and is what the cache keeps.

use super::{Options, inits, link};
use crate::codegen::abi::Signature;
use crate::codegen::{self, ConstantUse, Plan, Timed};
use crate::diag::{Result, Span};
use crate::ir::{Constant, Elem, Func, Module, Name, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// Making a constant takes about its own size again for a moment. Those of this size and more are
/// made first, while little else is in memory.
const LARGE_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub objects: link::Objects,
    pub entry: Export,
    /// How many slots each thread's context has.
    pub slots: usize,
    /// The table of constants that the code reads.
    pub constants: Vec<TableEntry>,
    /// The positions there of those that the entry reads. The others are needed only while loading.
    pub kept: Vec<usize>,
    /// The `init` functions, each after those whose results it reads.
    pub inits: Vec<Init>,
    /// Profiled code is never cached.
    #[serde(skip)]
    pub timed: Vec<Timed>,
}

/// How to find and call a function.
#[derive(Serialize, Deserialize)]
pub struct Export {
    pub symbol: String,
    pub signature: Signature,
}

/// One constant.
#[derive(Serialize, Deserialize)]
pub struct TableEntry {
    pub elem: Elem,
    pub shape: Vec<usize>,
    pub origin: Origin,
    /// The first statement that names it.
    pub span: Span,
}

/// Where a constant's elements come from.
#[derive(Serialize, Deserialize)]
pub enum Origin {
    /// The bits of each.
    Inline(Vec<u64>),
    Stored {
        file: Option<String>,
        name: String,
    },
    /// An [`Init`] gives them.
    Computed,
}

/// A function that runs once, at load.
#[derive(Serialize, Deserialize)]
pub struct Init {
    pub export: Export,
    pub span: Span,
    /// The positions in the table that it reads.
    pub reads: Vec<usize>,
    /// The number of each result that is used, and its position in the table.
    pub results: Vec<(usize, usize)>,
}

impl Image {
    /// Compiles `entry` and all that it needs of a verified, lowered module.
    pub fn compile(module: &Module, entry: &str, options: &Options) -> Result<Image> {
        codegen::check_runs_here(&options.target)?;
        let mut needed = module.clone();
        needed.retain_reachable(entry);
        inits::split(&mut needed);
        needed.retain_reachable(entry);
        let plan = Plan::new(needed.clone(), options.profile)?;

        let mut schedule = Schedule::new(&needed, &plan);
        let mut kept = schedule.reads(entry);
        let bytes = |position: usize| plan.constants[position].ty.static_bytes().unwrap_or(0);
        kept.sort_by_key(|&position| Reverse(bytes(position) / LARGE_BYTES));
        schedule.provide(&kept);
        Ok(Image {
            objects: link::compile(&plan, &options.target)?,
            entry: Export::of(entry, &plan),
            slots: plan.slots,
            constants: plan.constants.iter().map(TableEntry::of).collect(),
            kept,
            inits: schedule.inits,
            timed: plan.timed,
        })
    }
}

impl Export {
    fn of(func: &str, plan: &Plan) -> Self {
        let (symbol, signature) = plan.function(func);
        Self { symbol: symbol.into(), signature: signature.clone() }
    }
}

impl TableEntry {
    fn of(ConstantUse { constant, ty, span }: &ConstantUse) -> Self {
        let origin = match constant {
            Constant::Inline(elements) => {
                Origin::Inline(elements.iter().map(|it| it.bits()).collect())
            }
            Constant::Stored(weight) => Origin::Stored {
                file: weight.file.as_deref().map(String::from),
                name: weight.name.to_string(),
            },
            Constant::Computed(..) => Origin::Computed,
        };
        let shape = ty.static_shape().expect("a constant has constant sizes");
        Self { elem: ty.elem, shape, origin, span: *span }
    }
}

/// Orders the `init` functions depth first, so that what one leaves for another is soon used up.
struct Schedule<'m> {
    plan: &'m Plan,
    funcs: FxHashMap<&'m str, &'m Func>,
    positions: FxHashMap<(&'m Constant, &'m Type), usize>,
    /// The results of each function that has no place in the order yet.
    pending: FxHashMap<&'m Name, Vec<(usize, usize)>>,
    inits: Vec<Init>,
}

impl<'m> Schedule<'m> {
    fn new(module: &'m Module, plan: &'m Plan) -> Self {
        let mut pending = FxHashMap::<_, Vec<_>>::default();
        for (position, used) in plan.constants.iter().enumerate() {
            if let Constant::Computed(init, result) = &used.constant {
                pending.entry(init).or_default().push((*result, position));
            }
        }
        let funcs = module.funcs.iter().map(|func| (func.name.as_str(), func)).collect();
        let positions = plan.constants.iter().map(|it| (&it.constant, &it.ty)).zip(0..).collect();
        Self { plan, funcs, positions, pending, inits: Vec::new() }
    }

    /// The positions of the constants that a function and its callees read, in the table's order.
    fn reads(&self, name: &'m str) -> Vec<usize> {
        let (mut reads, mut seen, mut unread) = (Vec::new(), FxHashSet::default(), vec![name]);
        while let Some(func) = unread.pop().map(|name| self.funcs[name]) {
            func.body.walk(&mut |stmt| match &stmt.op {
                Op::Call(call) if seen.insert(&call.callee) => unread.push(&call.callee),
                Op::Const(constant) => {
                    reads.extend(self.positions.get(&(constant, &func.values[stmt.result()].ty)))
                }
                _ => {}
            });
        }
        reads.sort_unstable();
        reads.dedup();
        reads
    }

    /// Adds the functions that the constants at these positions still wait for.
    fn provide(&mut self, positions: &[usize]) {
        for &position in positions {
            if let Constant::Computed(init, _) = &self.plan.constants[position].constant
                && let Some(results) = self.pending.remove(init)
            {
                let (reads, span) = (self.reads(init), self.funcs[init.as_str()].span);
                self.provide(&reads);
                self.inits.push(Init { export: Export::of(init, self.plan), span, reads, results });
            }
        }
    }
}
