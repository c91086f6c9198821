//! Estimates of how much work a statement does.

use crate::ir::*;
use rustc_hash::FxHashMap;

/// The work that one run of a statement does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Floating-point operations, with two for a fused multiply-add.
    pub flops: f64,
    /// The size of the outer tensors and buffers that it touches, or of its accesses if less.
    pub bytes: f64,
    /// A rough time on one core, were it all vectorised and in cache.
    pub cycles: f64,
    /// Whether these rest on [a guess](Self::GUESSED_TRIPS).
    pub is_guess: bool,
    /// Whether they count half of some loops that only the run can tell whether to skip.
    pub may_skip_loops: bool,
}

impl Cost {
    /// The trip count assumed for a loop whose bounds only the run can tell.
    pub const GUESSED_TRIPS: i64 = 256;

    /// Estimates the work of a statement that has no composite op in it. Loops are sampled at
    /// their middle and last iterations, which is exact for rectangles, triangles and tile edges.
    pub fn of(stmt: &Stmt, values: &Values) -> Self {
        let mut counter = Counter {
            values,
            known: FxHashMap::default(),
            traffic: stmt.free_values().into_iter().map(|value| (value, 0.0)).collect(),
            cost: Self::default(),
            samples: MOST_SAMPLES,
        };
        counter.stmt(stmt, 1.0);
        let touched = |(&base, &bytes): (&Value, &f64)| {
            values[base].ty.static_bytes().map_or(bytes, |size| bytes.min(size as f64))
        };
        Self { bytes: counter.traffic.iter().map(touched).sum(), ..counter.cost }
    }
}

/// The floating-point operations in an op whose result is a scalar or a vector of type `ty`.
pub(super) fn op_flops(op: ScalarOp, ty: &Type) -> f64 {
    use ScalarOp::*;
    let each = match op {
        Copy | Select | Cast(_) | Bitcast(_) => 0,
        _ if !ty.elem.is_float() => 0,
        Fma => 2,
        _ => 1,
    };
    f64::from(each * u32::from(ty.lanes().unwrap_or(1)))
}

/// The issue slots that an op takes on one register, where an addition takes 1.
pub fn op_cycles(op: ScalarOp, elem: Elem) -> f64 {
    use ScalarOp::*;
    match op {
        Copy | Bitcast(_) => 0.0,
        Min | Max if elem.is_float() => 3.0,
        Div | Sqrt => 8.0,
        Exp => 14.0,
        Log | Sin | Cos | Tanh | Erf | Sigmoid => 24.0,
        Pow | Mod | FloorDiv => 60.0,
        _ => 1.0,
    }
}

/// After this many second samples, loops get only one, so that deep nests take linear time.
const MOST_SAMPLES: usize = 1024;

/// The bytes that a core is taken to compute on or move in one cycle.
const BYTES_PER_CYCLE: f64 = 64.0;

struct Counter<'f> {
    values: &'f Values,
    /// The scalars that the sampled loop variables determine.
    known: FxHashMap<Value, Scalar>,
    /// The bytes accessed in each outer value.
    traffic: FxHashMap<Value, f64>,
    cost: Cost,
    samples: usize,
}

impl Counter<'_> {
    fn block(&mut self, block: &Block, times: f64) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt, times));
    }

    fn stmt(&mut self, stmt: &Stmt, times: f64) {
        match &stmt.op {
            Op::Map(op, args) => {
                self.arithmetic(*op, stmt.result().into(), times);
                let args: Option<Vec<_>> = args.iter().map(|&arg| self.scalar(arg)).collect();
                self.known
                    .extend(args.and_then(|args| op.eval(&args).ok()).map(|x| (stmt.result(), x)));
            }
            Op::Load(access) | Op::Store(access, _) => {
                let lanes = access.indices.iter().find_map(|index| self.values.lanes_of(index));
                let bytes = self.values.elem(access.base).bytes() * usize::from(lanes.unwrap_or(1));
                self.traffic.entry(access.base).and_modify(|sum| *sum += times * bytes as f64);
                self.cost.cycles += times * bytes as f64 / BYTES_PER_CYCLE / 2.0;
            }
            Op::For(each) => {
                let step = self.eval(&each.step).unwrap_or(1).max(1);
                self.axis(&each.axis, step, times, &mut |this, times| {
                    this.block(&each.body, times)
                });
            }
            Op::Stage(nest) => self.nest(&nest.axes, &nest.body, None, times),
            Op::Reduce(combiner, nest) => self.nest(&nest.axes, &nest.body, Some(*combiner), times),
            Op::If(condition, blocks) => match self.scalar(*condition) {
                Some(taken) => self.block(&blocks[usize::from(!taken.is_true())], times),
                None => {
                    self.cost.may_skip_loops |= stmt.any(&mut |it| matches!(it.op, Op::For(_)));
                    blocks.iter().for_each(|block| self.block(block, times / 2.0))
                }
            },
            op => op.blocks().iter().for_each(|block| self.block(block, times)),
        }
    }

    fn arithmetic(&mut self, op: ScalarOp, result: Operand, times: f64) {
        let ty = self.values.ty(result);
        let count = times * f64::from(ty.lanes().unwrap_or(1));
        self.cost.flops += times * op_flops(op, &ty);
        self.cost.cycles +=
            count * op_cycles(op, ty.elem) * ty.elem.bytes() as f64 / BYTES_PER_CYCLE;
    }

    fn nest(&mut self, axes: &[Axis], body: &Block, combiner: Option<Combiner>, times: f64) {
        if let Some((axis, inner)) = axes.split_first() {
            return self
                .axis(axis, 1, times, &mut |this, times| this.nest(inner, body, combiner, times));
        }
        self.block(body, times);
        if let Some(combiner) = combiner {
            body.exit.operands.iter().for_each(|&term| self.arithmetic(combiner.op(), term, times));
        }
    }

    fn axis(&mut self, axis: &Axis, step: i64, times: f64, body: &mut dyn FnMut(&mut Self, f64)) {
        let (Some(start), Some(size)) = (self.eval(&axis.start), self.eval(&axis.size())) else {
            let size = self.eval(&axis.size()).or(axis.size().constant_limit());
            self.cost.is_guess |= size.is_none();
            return body(self, times * size.unwrap_or(Cost::GUESSED_TRIPS).max(0) as f64);
        };
        if size <= 0 {
            return;
        }
        let last = (size - 1) / step;
        let samples = if last > 0 && self.samples > 0 {
            self.samples -= 1;
            vec![((last - 1) / 2, last), (last, 1)]
        } else {
            vec![(last / 2, last + 1)]
        };
        for (iteration, count) in samples {
            self.known.insert(axis.var, start.wrapping_add(iteration * step).into());
            body(self, times * count as f64);
        }
    }

    fn scalar(&self, operand: Operand) -> Option<Scalar> {
        operand.as_literal().or_else(|| self.known.get(&operand.as_value()?).copied())
    }

    fn eval(&self, expr: &Expr) -> Option<i64> {
        let constant = |atom: &Atom| match atom {
            Atom::Value(value) => Some(Operand::from(*self.known.get(value)?).to_expr()),
            _ => None,
        };
        expr.map_atoms(&mut { constant }).as_constant()
    }
}
