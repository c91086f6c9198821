//! Recognises reductions held in a buffer, such as `%c[%i, %j] += %x`.

use crate::ir::*;
use rustc_hash::FxHashMap;

/// How many statements before its store an update's load is looked for.
const LONGEST_UPDATE: usize = 64;

/// The loads and stores that together only combine something into an element, by the values that
/// they load and store. Between the two is straight-line code with no other store to the buffer.
pub struct Updates(FxHashMap<Value, Combiner>);

impl Updates {
    /// Finds those in `root`.
    pub fn of(root: &Stmt, values: &Values) -> Self {
        let mut uses = FxHashMap::<Value, usize>::default();
        root.uses(&mut |value| *uses.entry(value).or_default() += 1);
        let mut found = FxHashMap::default();
        root.walk(&mut |stmt| {
            for block in stmt.op.blocks() {
                for (position, last) in block.stmts.iter().enumerate() {
                    if let Op::Store(_, Operand::Value(stored)) = last.op
                        && values[stored].ty.lanes().is_none()
                        && let Some((loaded, combiner)) =
                            ending(&block.stmts[..=position], &|value| uses[&value] == 1)
                        // The order of a product decides whether it overflows.
                        && !(combiner == Combiner::Mul && values.elem(stored).is_float())
                    {
                        found.extend([(loaded, combiner), (stored, combiner)]);
                    }
                }
            }
        });
        Self(found)
    }

    /// The combiner of the update that a load or store is part of.
    pub fn combiner(&self, stmt: &Stmt) -> Option<Combiner> {
        let value = match stmt.op {
            Op::Store(_, stored) => stored.as_value()?,
            _ => stmt.result(),
        };
        self.0.get(&value).copied()
    }
}

/// The value loaded by the update that ends with the last of `stmts`, and how it combines.
fn ending(stmts: &[Stmt], is_used_once: &impl Fn(Value) -> bool) -> Option<(Value, Combiner)> {
    let (Stmt { op: Op::Store(access, Operand::Value(stored)), .. }, before) =
        stmts.split_last()?
    else {
        return None;
    };
    // Going backward, these are the values from which a chain of one combiner leads to the store.
    let mut chain = vec![*stored];
    let mut combiner = None;
    for stmt in before.iter().rev().take(LONGEST_UPDATE) {
        let is_link = matches!(stmt.results[..], [it] if chain.contains(&it) && is_used_once(it));
        match &stmt.op {
            Op::Load(loaded) if is_link && loaded == access => {
                return Some((stmt.result(), combiner?));
            }
            Op::Map(op, args) if is_link => match combines(*op) {
                Some((how, at)) if *combiner.get_or_insert(how) == how => {
                    chain.extend(args[at].iter().filter_map(|arg| arg.as_value()));
                }
                _ => {}
            },
            Op::Store(other, _) if other.base == access.base => break,
            Op::Call(_) | Op::StoreSlice(..) => break,
            op if !op.blocks().is_empty() => break,
            _ => {}
        }
    }
    None
}

/// How an op combines, and which of its operands may be the running result.
fn combines(op: ScalarOp) -> Option<(Combiner, std::ops::Range<usize>)> {
    use Combiner::*;
    match op {
        ScalarOp::Sub => Some((Add, 0..1)),
        ScalarOp::Fma => Some((Add, 2..3)),
        _ => [Add, Mul, Min, Max, And, Or].into_iter().find(|it| it.op() == op).zip(Some(0..2)),
    }
}
