//! The dependence analysis against brute force: running a nest, and comparing all its accesses.

use super::{nests, parse};
use std::collections::{HashMap, HashSet};
use torsh_opt::analysis::dependence::Position;
use torsh_opt::analysis::{Dependences, Facts};
use torsh_opt::ir::*;

/// One run of a load or a store.
struct Event {
    path: Vec<Position>,
    /// The variable of each loop around it, negated where the loop is in reverse.
    times: Vec<i64>,
}

/// Runs nests of scalar integer code, and records which events touch each element.
#[derive(Default)]
struct Tracer {
    scalars: HashMap<Value, Scalar>,
    /// For each local buffer, how often it has been allocated.
    generations: HashMap<Value, i64>,
    elements: HashMap<(Value, Vec<i64>), (i64, Vec<Event>)>,
    path: Vec<Position>,
    times: Vec<i64>,
}

impl Tracer {
    fn operand(&self, operand: Operand) -> Scalar {
        operand.as_literal().unwrap_or_else(|| self.scalars[&operand.as_value().unwrap()])
    }

    fn eval(&self, expr: &Expr) -> i64 {
        expr.eval(&|atom| {
            self.scalars[&Expr::from(atom.clone()).as_value().unwrap()].to_int() as i64
        })
    }

    fn touch(&mut self, access: &Access) -> &mut i64 {
        let indices = access.indices.iter().map(|index| self.eval(index));
        let key = indices.chain(self.generations.get(&access.base).copied()).collect();
        let (contents, events) = self.elements.entry((access.base, key)).or_insert((1, vec![]));
        events.push(Event { path: self.path.clone(), times: self.times.clone() });
        contents
    }

    /// What a block yields, unless it returns.
    fn block(&mut self, op: &Op, block: usize) -> Option<Vec<Scalar>> {
        let Block { stmts, exit } = &op.blocks()[block];
        for (stmt, inner) in stmts.iter().enumerate() {
            self.path.push(Position { block, stmt });
            self.stmt(inner)?;
            self.path.pop();
        }
        (!exit.returns).then(|| exit.operands.iter().map(|&it| self.operand(it)).collect())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Option<()> {
        let results = match &stmt.op {
            Op::Map(op, args) => {
                vec![op.eval(&args.iter().map(|&it| self.operand(it)).collect::<Vec<_>>()).unwrap()]
            }
            Op::Alloc(_) => {
                *self.generations.entry(stmt.result()).or_default() += 1;
                vec![]
            }
            Op::Load(access) => vec![Scalar::from(*self.touch(access))],
            Op::Store(access, value) => {
                *self.touch(access) = self.operand(*value).to_int() as i64;
                vec![]
            }
            Op::If(test, _) => self.block(&stmt.op, usize::from(!self.operand(*test).is_true()))?,
            Op::For(each) => {
                let range = self.eval(&each.axis.start)..self.eval(&each.axis.end);
                let sign = if each.reverse { -1 } else { 1 };
                let mut times: Vec<_> =
                    range.step_by(self.eval(&each.step) as usize).map(|it| it * sign).collect();
                times.sort();
                let mut carried: Vec<_> =
                    each.carried.iter().map(|it| self.operand(it.init)).collect();
                for time in times {
                    self.scalars.insert(each.axis.var, (time * sign).into());
                    self.scalars.extend(each.carried.iter().map(|it| it.param).zip(carried));
                    self.times.push(time);
                    carried = self.block(&stmt.op, 0)?;
                    self.times.pop();
                }
                carried
            }
            other => unreachable!("nests have no {other:?}"),
        };
        self.scalars.extend(stmt.results.iter().copied().zip(results));
        Some(())
    }
}

/// Analyses the first nest of a function.
fn analyse(func: &Func) -> (&Stmt, Dependences) {
    let mut facts = Facts::new(func);
    let position = func.body.stmts.iter().position(|it| matches!(it.op, Op::For(_))).unwrap();
    func.body.stmts[..position].iter().for_each(|stmt| facts.learn(stmt, &func.values));
    let root = &func.body.stmts[position];
    (root, Dependences::of(root, &mut facts, &func.values))
}

#[test]
fn finds_all_that_brute_force_does_and_little_more() {
    let (mut reported, mut confirmed) = (0, 0);
    for seed in 0..400 {
        let text = nests::program(seed);
        let func = &parse(&text).funcs[0];
        let (root, found) = analyse(func);
        let sites: HashMap<_, _> = found.sites.iter().map(|site| &site.path).zip(0..).collect();
        let listed: HashMap<_, _> =
            found.list.iter().map(|it| ((it.source, it.sink, it.carrier), it)).collect();
        let mut seen = HashSet::new();
        for (size, scalar) in [(3_i64, 6_i64), (6, 4)] {
            let mut tracer = Tracer::default();
            tracer.scalars.extend([(func.sizes[0], size.into()), (func.params[4], scalar.into())]);
            let before = func.body.stmts.iter().take_while(|stmt| !std::ptr::eq(*stmt, root));
            before.chain([root]).try_for_each(|stmt| tracer.stmt(stmt));
            for (_, events) in tracer.elements.values() {
                let events: Vec<_> = events
                    .iter()
                    .filter_map(|it| Some((*sites.get(&it.path)?, &it.times)))
                    .collect();
                for (position, &(source, early)) in events.iter().enumerate() {
                    for &(sink, late) in &events[position + 1..] {
                        let [from, to]: [&_; 2] = [source, sink].map(|at: usize| &found.sites[at]);
                        if !from.is_store && !to.is_store {
                            continue;
                        }
                        let common = from.loops.iter().zip(&to.loops).take_while(|(a, b)| a == b);
                        let distances: Vec<_> =
                            (0..common.count()).map(|at| late[at] - early[at]).collect();
                        let key = (source, sink, distances.iter().position(|&it| it != 0));
                        let is_found = listed.get(&key).is_some_and(|it| {
                            it.distances.iter().zip(&distances).all(|(range, &it)| range.admits(it))
                        });
                        assert!(
                            is_found,
                            "{from:?} to {to:?} at {distances:?} is missing:\n{text}"
                        );
                        seen.insert(key);
                    }
                }
            }
        }
        (reported, confirmed) = (reported + listed.len(), confirmed + seen.len());
    }
    // The others need greater sizes or other data, or have indices that are not linear.
    assert!(confirmed * 2 > reported, "only {confirmed} of {reported} are real");
}

/// The names of the loops of `nest` that carry a dependence.
fn carriers(nest: &str) -> String {
    let text = format!(
        "func @f(%x: mut i64[L], %y: mut i64[M, N], %p: i64[M], %m: i64, %n: i64) {{ {nest} return }}
         func @g(%x: mut i64[L]) {{ return }}"
    );
    let func = &parse(&text).funcs[0];
    let (_, found) = analyse(func);
    let vars = found.loops.iter().filter_map(|each| each.var);
    let carriers = vars.filter(|&var| found.carried_by(var).next().is_some());
    carriers.map(|var| func.values[var].name.as_deref().unwrap()).collect()
}

#[test]
fn proves_independence() {
    for nest in [
        "for %i in 0..L { %x[2 * %i] = %x[2 * %i + 1] }",
        "for %i in 0..L step 2 { %x[%i] = %x[%i + 1] }",
        "for %i in 0..N { %x[%i] = %x[%i + N] }",
        "for %i in 0..%n { %x[4 * %i] += 1 }",
        "for %i in 0..L { if mod(%i, 2) == 0 { %x[%i] = %x[%i + 1] } }",
        "for %i in 0..M { for %j in 0..%i { %y[%i, %j] = %y[%j, %i] } }",
        "for %i in 0..M { for %j in 0..N { if %j > %i { %y[%i, %j] = %y[%j, %i] } } }",
        "for %i in 0..M { for %j in 0..N { %x[%i * N + %j] += 1 } }",
        "for %i in 0..%m { for %j in 0..%n { %x[%i * %n + %j] += 1 } }",
        "for %i in 0..%m { for %j in 0..%n { %x[(%i + 1) * %n - 1 - %j] += 1 } }",
        "for %i in 0..M { for %j in 1..N + 1 { %x[%i * (N + 2) + %j] += 1 } }",
        "for %i in 0..M { for %j in 0..%m { for %k in 0..%n { %x[(%i * %m + %j) * %n + %k] = 1 } } }",
        "for %t in 0..64 { %y[floordiv(%t, 8), mod(%t, 8)] += 1 }",
        "for %i in 0..L { %t = alloc() : mut i64[] %t[] = %x[%i] %x[%i] = %t[] }",
        "for %i in 0..M #parallel { %x[%p[%i]] = 1 }",
        "for %i in 0..M { %y[%i, :] = 1 }",
        "for %i in 0..8 { %x[8 * %i + lanes(8)] #inbounds = 1 }",
    ] {
        assert_eq!(carriers(nest), "", "{nest}");
    }
}

#[test]
fn keeps_what_may_be_dependent() {
    for (nest, expected) in [
        ("for %i in 0..M { for %j in 0..N + 1 { %x[%i * N + %j] = 1 } }", "i"),
        ("for %i in 0..M { for %j in 0..N { %x[%i * %n + %j] = 1 } }", "i"),
        ("for %i in 0..M { %r = %p[%i] for %j in 0..N { %y[%r, %j] += 1 } }", "i"),
        ("for %i in 0..L { %x[%i] = sum(%x) }", "i"),
        ("for %i in 0..L { %x[%i..%i + 1] = 1 }", "i"),
        ("for %i in 0..L { @g(%x) }", "i"),
        ("for %i in 0..8 { %x[4 * %i + lanes(8)] #inbounds = 1 }", "i"),
        ("for %i in 0..M { %t = alloc() : mut i64[] for %j in 0..N { %t[] += 1 } }", "j"),
        // In these, different iterations touch one element only because the index wraps.
        ("for %i in 0..8 step 4 { %x[%i * 4611686018427387904] += 1 }", "i"),
        ("for %i in 0..%n step %m { %x[4 * %i] += 1 }", "i"),
        (
            "for %i in 0..8 { if %n > 1 && mod(%i, 4) == 0 { for %j in 0..2 { %x[%i * %n + %j] = 1 } } }",
            "i",
        ),
    ] {
        assert_eq!(carriers(nest), expected, "{nest}");
    }
}

#[test]
fn gives_up_in_linear_space() {
    let stores: String = (0..2000).map(|at| format!("%x[2000 * %i + {at}] = 1\n")).collect();
    let module =
        parse(&format!("func @f(%x: mut i64[L]) {{ for %i in 0..4 {{ {stores} }} return }}"));
    let (_, found) = analyse(&module.funcs[0]);
    assert!(found.list.iter().all(|each| each.is_assumed));
    assert!((2000..10_000).contains(&found.list.len()));
}
