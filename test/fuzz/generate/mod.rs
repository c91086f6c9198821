//! Writes a random valid module, as text, and arguments for its `@main`.
//!
//! The generator knows the value of every size and the range of every index, where the compiler
//! may see only names. So each access is in bounds by construction, provably or not, and a run
//! fails only at the one hazard that `hazards` may plant. Operands are made on demand: code that
//! wants an `f32[N, 3]` gets one that is in scope, or else a new parameter or constant.

mod algebra;
mod data;
mod functions;
mod grids;
mod hazards;
mod indices;
mod kernels;
mod loops;
mod networks;
mod operands;
mod scalars;
mod tensors;
mod themes;

use crate::dice::Dice;
use functions::Function;
use hazards::Hazard;
use indices::Index;
use operands::{Size, Tensor};
use torsh_opt::data::Array;
use torsh_opt::ir::Elem;

/// What a program does with floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// Sums and products of small integers, which no order of evaluation rounds.
    Exact,
    /// Any op on ordinary values.
    Rounded,
    /// Any op on any value, for `-fp=strict`.
    Strict,
}

/// A module, and a call of it.
pub struct Case {
    pub seed: u64,
    pub text: String,
    /// The name of each parameter of `@main`, and its argument.
    pub params: Vec<String>,
    pub args: Vec<Array>,
    /// Whether the run may fail.
    pub has_hazard: bool,
    pub arithmetic: Arithmetic,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        Self::with_stand_in(seed, None)
    }

    /// The same program, but a load or division that would fail gives `stand_in` instead.
    pub fn with_stand_in(seed: u64, stand_in: Option<i64>) -> Self {
        let mut generator = Generator::new(seed, stand_in);
        let was_due = generator.hazard.is_due;
        let main = generator.function("main", themes::of(seed));
        let args = main.params.iter().map(|param| generator.array(param)).collect();
        let params = main.params.iter().map(|param| param.name[1..].into()).collect();
        let has_hazard = was_due && !generator.hazard.is_due;
        Self {
            seed,
            text: generator.module,
            params,
            args,
            has_hazard,
            arithmetic: generator.arithmetic,
        }
    }
}

/// Extents at and around the edges of vectors and tiles.
const EXTENTS: &[i64] = &[
    0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 7, 8, 8, 9, 9, 12, 13, 15, 16, 16, 17, 17, 23, 24, 25, 31,
    32, 33, 40, 47, 49, 63, 64, 65, 100, 129, 257, 1030,
];

struct Generator {
    dice: Dice,
    arithmetic: Arithmetic,
    /// Most values have the first type. Few types and sizes make for many dependences.
    elems: [Elem; 2],
    sizes: Vec<Size>,
    /// How often a statement may run, which bounds the interpreter's time.
    budget: i64,
    /// The share of the data, in percent, that is NaN, infinite or otherwise extreme.
    special_odds: usize,
    hazard: Hazard,
    name_count: usize,
    /// The text of the functions that are finished.
    module: String,
    function: Function,
    scope: Scope,
}

/// What the statement being written can see and do.
#[derive(Clone, Default)]
struct Scope {
    locals: Vec<Tensor>,
    /// The loop variables, outermost first.
    counters: Vec<Index>,
    /// How often it runs at most, but at least 1.
    trips: i64,
    /// How many blocks are around it, in this function and those that call it.
    depth: usize,
    /// Inside a stage or a parallel loop, how many of the locals are from outside that. Neither
    /// they nor the parameters may be stored to, and there is no returning.
    frozen: Option<usize>,
    /// The names of buffers that may not be used at all.
    hidden: Vec<String>,
}

impl Scope {
    /// Whether it never runs, and so may do what would be an error.
    fn is_dead(&self) -> bool {
        self.counters.iter().any(|counter| counter.low > counter.high)
    }
}

impl Generator {
    fn new(seed: u64, stand_in: Option<i64>) -> Self {
        use Arithmetic::*;
        let dice = Dice::new(seed);
        let arithmetic = dice.weighted(&[(5, Exact), (2, Rounded), (3, Strict)]);
        let any = || dice.pick(&Elem::ALL);
        let number = Some(any()).filter(|&elem| elem != Elem::Bool).unwrap_or(Elem::I64);
        let main = dice.weighted(&[(9, Elem::F32), (2, Elem::F64), (2, Elem::I32), (7, number)]);
        let symbolic_odds = dice.pick(&[0, 50, 100]);
        let size = |name: &str| match dice.pick(EXTENTS) {
            value if dice.percent(symbolic_odds) => Size { text: name.into(), value },
            value => value.into(),
        };
        Self {
            arithmetic,
            elems: [main, any()],
            sizes: ["N", "M", "K"][..1 + dice.below(3)].iter().copied().map(size).collect(),
            budget: dice.weighted(&[(5, 1_500), (4, 6_000), (1, 40_000)]),
            special_odds: dice.weighted(&[(6, 0), (2, 2), (1, 25)]),
            hazard: Hazard { is_due: arithmetic != Rounded && dice.percent(15), stand_in },
            name_count: 0,
            module: String::new(),
            function: Function::default(),
            scope: Scope { trips: 1, ..Scope::default() },
            dice,
        }
    }

    fn name(&mut self, stem: &str) -> String {
        self.name_count += 1;
        format!("{stem}{}", self.name_count)
    }

    fn elem(&self) -> Elem {
        self.elems[usize::from(self.dice.percent(15))]
    }

    /// An element type that has arithmetic.
    fn number(&self) -> Elem {
        Some(self.elem()).filter(|&elem| elem != Elem::Bool).unwrap_or(self.elems[0])
    }

    /// How many times more often than the current statement an inner one may run.
    fn room(&self) -> i64 {
        (self.budget / self.scope.trips).max(1)
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.function.body += text.as_ref();
        self.function.body.push('\n');
    }

    /// The text of a block that `fill` writes, with its braces. What it defines ends with it.
    fn block(&mut self, fill: impl FnOnce(&mut Self)) -> String {
        let outer = (self.scope.clone(), std::mem::take(&mut self.function.body));
        self.scope.depth += 1;
        fill(self);
        self.scope = outer.0;
        let body = std::mem::replace(&mut self.function.body, outer.1);
        format!("{{\n{}}}", body.lines().map(|line| format!("  {line}\n")).collect::<String>())
    }

    /// Forbids effects on anything outside the current block.
    fn freeze(&mut self) {
        self.scope.frozen = Some(self.scope.locals.len());
    }
}

/// The items with commas between them.
fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
