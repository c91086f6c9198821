//! Builds an op's own definition on operands of unknown sizes, and reads it as a formula.

use super::outline::Outline;
use super::read::read;
use super::term::{Formula, Node, Range, Term, in_memory_order, typical};
use crate::diag::Span;
use crate::ir::ops::{Attr, Guess, Named, Spelling};
use crate::ir::*;
use crate::transform::{Kernel, Order};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The value given to an attribute that may be any number, by which it is found again.
pub const PROBE: f64 = 0.318359375;

/// How many different steps or extents of one stage are tried.
const MOST_GUESSES: usize = 3;

/// The attributes of one use of an op.
pub type Attrs = Vec<(&'static str, Attr)>;

/// A use of an op, but for the attributes that depend on the stage.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub spelling: Spelling,
    /// The letters of each operand.
    shapes: Vec<String>,
    attrs: Attrs,
    /// For an op that gives pairs, the one side of each that a stage may compute by itself.
    pub side: Option<i64>,
}

/// What a use of an op computes. Its values are its own, and not those of any function.
pub struct Pattern {
    pub formula: Formula,
    pub operands: Vec<Value>,
    pub attrs: Attrs,
}

/// The candidates whose shapes do not depend on the stage.
static TABLE: LazyLock<Vec<(Candidate, Outline)>> = LazyLock::new(|| {
    let is_plain = |op: &ScalarOp| *op != ScalarOp::Copy && op.arity() < 3;
    let maps = ScalarOp::TABLE.iter().map(|row| row.0).filter(is_plain);
    let maps = maps.map(|op| Spelling::new(op.name(), ["n", "n n"][op.arity() - 1], &[]));
    let outlined = |candidate: Candidate| {
        let guessed = candidate.guesses(&BTreeSet::from([1]), &BTreeSet::from([2])).pop()?;
        let Formula { term, vars, .. } = candidate.build(guessed)?.formula;
        Some((candidate, Outline::of(&term, &vars)))
    };
    ops::spellings().chain(maps).flat_map(Candidate::all).filter_map(outlined).collect()
});

/// The patterns that have the outline of a loose `term`, or are spelt from it if `may_spell`.
pub fn patterns(term: &Term, of: &Formula, may_spell: bool) -> Vec<(Candidate, Pattern)> {
    let outline = Outline::of(term, &of.vars);
    let (steps, extents) = numbers_in(term, of);
    let listed = TABLE.iter().filter(|row| row.1.agrees(&outline)).flat_map(|(candidate, _)| {
        candidate.guesses(&steps, &extents).into_iter().map(|attrs| (candidate.clone(), attrs))
    });
    let spelt = ops::spellings().filter(|it| may_spell && it.shapes.is_empty());
    let spelt = spelt.filter_map(|spelling| Candidate::spelt(spelling, term, of));
    let build =
        |(candidate, attrs): (Candidate, _)| candidate.build(attrs).map(|it| (candidate, it));
    listed.chain(spelt.map(|candidate| (candidate, Vec::new()))).filter_map(build).collect()
}

/// The constant steps of the indices that may slide a window, and the constant extents of reductions.
fn numbers_in(term: &Term, of: &Formula) -> (BTreeSet<i64>, BTreeSet<i64>) {
    let reduced = term.all().flat_map(|inner| match &inner.node {
        Node::Reduce(_, axes) => &axes[..],
        _ => &[],
    });
    let reduced: Vec<_> = reduced.collect();
    let mut steps = BTreeSet::from([1]);
    for load in term.all().filter(|it| it.is_load()) {
        for index in load.args.iter().filter_map(Term::as_index) {
            let step = |(var, extent): &Range| {
                let step = index.coefficient(*var)?.as_constant().filter(|&step| step > 0)?;
                Some(step..step.saturating_mul(typical(extent)))
            };
            let spans: Vec<_> =
                of.axes.iter().chain(reduced.iter().copied()).filter_map(step).collect();
            let overlaps =
                spans.iter().any(|a| spans.iter().filter(|b| b.contains(&a.start)).count() > 1);
            // Windows that tile a flat array are more simply its rows.
            if overlaps || spans.len() > 1 && load.args.len() > 1 {
                steps.extend(spans.iter().map(|span| span.start));
            }
        }
    }
    (steps, reduced.iter().filter_map(|(_, extent)| extent.as_constant()).collect())
}

/// Each way to take one item from each list.
fn choices<T: Clone>(lists: impl IntoIterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    lists.into_iter().fold(vec![Vec::new()], |starts, list| {
        let extend = |start: &Vec<T>| {
            list.iter()
                .map(|item| [&start[..], std::slice::from_ref(item)].concat())
                .collect::<Vec<_>>()
        };
        starts.iter().flat_map(extend).collect()
    })
}

/// The op of this name, with its attributes in their proper order.
pub fn make_op(name: &str, args: Operands, mut attrs: Attrs) -> Op {
    let Some(def) = ops::lookup(name) else {
        return Op::Map(ScalarOp::from_name(name).expect("a spelling names an op"), args);
    };
    attrs.sort_by_key(|(key, _)| def.attrs.iter().position(|(known, _)| known == key));
    Op::Named(Box::new(Named { def, args, attrs }))
}

impl Candidate {
    /// Each choice of a spelling's operands, optional axes, flags and words.
    fn all(spelling: Spelling) -> Vec<Self> {
        let words: Vec<_> = spelling.shapes.split_whitespace().collect();
        let is_needed = |operand: &&&str| !operand.ends_with('?');
        let least = ops::lookup(spelling.op)
            .map_or(words.len(), |def| def.operands.iter().filter(is_needed).count());
        let options = |&(key, guess): &(&'static str, Guess)| {
            let values = match guess {
                Guess::Flag => vec![Attr::Bool(true)],
                Guess::Words(words) => words.iter().map(|&word| Attr::Text(word.into())).collect(),
                _ => Vec::new(),
            };
            [None].into_iter().chain(values.into_iter().map(|value| Some((key, value)))).collect()
        };
        let sides = if spelling.shapes.contains(char::is_uppercase) {
            &[None, Some(0), Some(1)][..]
        } else {
            &[None]
        };
        let mut all = Vec::new();
        for absent in choices(spelling.optional.chars().map(|letter| vec!['1', letter])) {
            for attrs in choices(spelling.attrs.iter().map(options)) {
                for (count, &side) in
                    (least..=words.len()).flat_map(|n| sides.iter().map(move |it| (n, it)))
                {
                    let shapes =
                        words[..count].iter().map(|word| word.replace(&absent[..], "1")).collect();
                    all.push(Self {
                        spelling,
                        shapes,
                        attrs: attrs.iter().flatten().cloned().collect(),
                        side,
                    });
                }
            }
        }
        all
    }

    /// The use of an op whose operands and result have a letter for each variable, as a term does.
    fn spelt(spelling: Spelling, term: &Term, of: &Formula) -> Option<Self> {
        let mut seen = Vec::new();
        let mut spell = |vars: Vec<Value>| -> Option<String> {
            let letter = |var| {
                seen.extend((!seen.contains(&var)).then_some(var));
                ('i'..='z').nth(seen.iter().position(|&other| other == var)?)
            };
            vars.into_iter().map(letter).collect()
        };
        let result = spell(of.axes.iter().map(|axis| axis.0).collect())?;
        let loads = term.all().filter(|it| it.is_load() && !it.is_closed(&of.vars));
        let shapes = loads.map(|load| spell(in_memory_order(&load.args, &of.vars)?));
        let shapes: Vec<_> = shapes.collect::<Option<_>>()?;
        let (key, guess) = spelling.attrs[0];
        let attr = match (guess, &shapes[..]) {
            (Guess::Permutation, [only]) if term.is_load() && *only != result => {
                let axis = |letter| Some(Expr::from(only.find(letter)? as i64));
                Attr::Ints(result.chars().map(axis).collect::<Option<_>>()?)
            }
            (Guess::Equation, [_, ..])
                if matches!(term.node, Node::Reduce(..) | Node::Map(ScalarOp::Mul)) =>
            {
                Attr::Text(format!("{}->{result}", shapes.join(",")).into())
            }
            _ => return None,
        };
        Some(Self { spelling, shapes, attrs: vec![(key, attr)], side: None })
    }

    /// Each choice of the attributes that depend on the stage, which has these steps and extents.
    fn guesses(&self, steps: &BTreeSet<i64>, extents: &BTreeSet<i64>) -> Vec<Attrs> {
        let per_axis = |numbers: &BTreeSet<i64>| {
            let numbers: Vec<_> =
                numbers.iter().take(MOST_GUESSES).map(|&it| Expr::from(it)).collect();
            choices(vec![numbers; self.shapes[0].len() - 2]).into_iter().map(Attr::Ints).collect()
        };
        choices(self.spelling.attrs.iter().filter_map(|&(key, guess)| {
            let values: Vec<_> = match guess {
                Guess::Number => vec![Attr::Float(PROBE)],
                Guess::Axis => vec![Attr::Int(0.into())],
                Guess::Steps => per_axis(steps),
                Guess::Extents => per_axis(extents),
                _ => return None,
            };
            Some(values.into_iter().map(|value| (key, value)).collect())
        }))
    }

    fn build(&self, guessed: Attrs) -> Option<Pattern> {
        let mut values = Values::default();
        let mut b = Builder::new(&mut values, Span::default());
        let mut operands = self.make_operands(&mut b);
        let attrs = [self.attrs.clone(), guessed].concat();
        let op = make_op(
            self.spelling.op,
            operands.iter().map(|&it| it.into()).collect(),
            attrs.clone(),
        );
        let result = ops::define(&mut b, &op).ok()?[0];
        let mut stmts = b.stmts;
        stmts.pop_if(|last| matches!(last.op, Op::View(..)));
        let kernel = match b.values.shape(result) {
            [] => Kernel::scalar(
                stmts.iter().filter(|it| !it.results.is_empty()).cloned().collect(),
                result.as_value()?,
            ),
            _ => Kernel::starting(&stmts[stmts.len() - 1..], b.values).pop()?,
        };
        if matches!(kernel.order, Order::Scatter) {
            operands[0] = kernel.out;
        }
        let pair = kernel.axes.iter().find(|axis| axis.size().is(2));
        let fixed = self.side.zip(pair).map(|(side, axis)| (axis.var, side));
        let formula = read_through(&kernel, fixed.as_slice(), &stmts, &values)?.loosened();
        Some(Pattern { formula, operands, attrs })
    }

    fn make_operands(&self, b: &mut Builder) -> Vec<Value> {
        let mut sizes = FxHashMap::default();
        let def = ops::lookup(self.spelling.op);
        let operand = |(position, word): (usize, &String)| {
            let size = |letter: char| {
                let symbol = *sizes
                    .entry(letter.to_ascii_lowercase())
                    .or_insert_with(|| b.value(Type::INDEX, None));
                b.values[symbol].least = Some(0);
                match letter {
                    '1' => 1.into(),
                    _ => Expr::from(symbol) * if letter.is_uppercase() { 2 } else { 1 },
                }
            };
            let shape: Shape = word.chars().map(size).collect();
            let is_index = def.is_some_and(|def| def.operands.get(position) == Some(&"indices"));
            b.value(Type::tensor(if is_index { Elem::I64 } else { Elem::F32 }, shape), None)
        };
        self.shapes.iter().enumerate().map(operand).collect()
    }
}

/// The formula of a kernel, with all that `stmts` define looked through.
pub fn read_through(
    kernel: &Kernel,
    fixed: &[(Value, i64)],
    stmts: &[Stmt],
    values: &Values,
) -> Option<Formula> {
    let through = |value: Value| stmts.iter().find(|stmt| stmt.results.contains(&value));
    Some(read(kernel, fixed, &through, values)?.formula)
}

/// Each way to pick `count` of some ranges in order.
pub fn arrangements(ranges: &[Range], count: usize) -> impl Iterator<Item = Vec<Range>> + '_ {
    let mut pending = vec![Vec::new()];
    std::iter::from_fn(move || {
        loop {
            let start: Vec<Range> = pending.pop()?;
            if start.len() == count {
                return Some(start);
            }
            let unused = ranges.iter().rev().filter(|range| !start.contains(range));
            pending.extend(unused.map(|range| [&start[..], std::slice::from_ref(range)].concat()));
        }
    })
}
