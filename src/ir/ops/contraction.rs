//! Sums of products: `einsum`, and `matmul` as one case of it.

use super::elementwise::widened;
use super::sizes::{agree, agree_all, broadcast_axes, shape_of};
use super::typing::rank_at_least;
use super::{AttrKind, Guess, Named, OpDef, Spelling};
use crate::diag::{Diagnostic, Result};
use crate::ir::{Builder, Combiner, Domain, Expr, Operand, ScalarOp};
use std::collections::BTreeMap;

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "matmul",
        doc: "The matrix product over the last two axes; the axes before them broadcast. An `a` of \
              rank 1 is a row and a `b` of rank 1 is a column, and the result lacks that axis.",
        operands: &["a", "b"],
        domain: Domain::Number,
        attrs: &[],
        define: |b, op| {
            rank_at_least(b.values, op, 0, 1)?;
            rank_at_least(b.values, op, 1, 1)?;
            widened(b, op, |b, args| matmul(b, args[0], args[1]))
        },
    },
    OpDef {
        name: "einsum",
        doc: "NumPy's `einsum`, as in `equation = \"bij,bjk->bik\"`. A letter that repeats in one \
              operand takes a diagonal, and `...` stands for axes that broadcast. With no `->`, \
              the result has `...` and then the letters that appear once, in ASCII order. Operands \
              are contracted in pairs, from the left.",
        operands: &["operands*"],
        domain: Domain::Number,
        attrs: &[("equation", AttrKind::Text)],
        define: |b, op| widened(b, op, |b, args| einsum(b, op, args)),
    },
];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("matmul", "mk kn", &[]),
    Spelling::new("matmul", "mk k", &[]).called("matvec"),
    Spelling::new("matmul", "k kn", &[]).called("matvec"),
    Spelling::new("matmul", "k k", &[]).called("dot"),
    Spelling::new("einsum", "", &[("equation", Guess::Equation)]),
];

/// The name of an axis in a contraction. They sort as an implicit result has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under `...`, by its position from the end of them: the last is -1.
    Batch(isize),
    Letter(char),
}

impl Label {
    fn is_batch(&self) -> bool {
        matches!(self, Label::Batch(_))
    }
}

/// An operand, and a label for each of its axes.
type Factor = (Operand, Vec<Label>);

/// The labels of `batch` axes under `...` and then of some letters.
fn labels(batch: usize, letters: &str) -> Vec<Label> {
    (-(batch as isize)..0).map(Label::Batch).chain(letters.chars().map(Label::Letter)).collect()
}

/// The matrix product of operands of rank 1 or more.
pub(super) fn matmul(b: &mut Builder, left: Operand, right: Operand) -> Result<Operand> {
    let letters = |x, matrix| if b.values.shape(x).len() > 1 { matrix } else { "k" };
    product_over_k(b, [(left, letters(left, "ik")), (right, letters(right, "kj"))])
}

/// The matrix product of `left` and the transpose of `right`, both of rank 2 or more.
pub(super) fn matmul_transposed(b: &mut Builder, left: Operand, right: Operand) -> Result<Operand> {
    product_over_k(b, [(left, "ik"), (right, "jk")])
}

/// Contracts the axis `k` of two operands, given the letters of the axes after their batch axes.
fn product_over_k(b: &mut Builder, operands: [(Operand, &str); 2]) -> Result<Operand> {
    let batch = operands.map(|(x, letters)| b.values.shape(x).len() - letters.len());
    let factors = [0, 1].map(|side| (operands[side].0, labels(batch[side], operands[side].1)));
    let kept = operands.map(|(_, letters)| letters).concat().replace('k', "");
    contract(b, &factors, &labels(batch[0].max(batch[1]), &kept), Label::is_batch)
}

/// Multiplies the factors, and sums over each label that `result` lacks. Axes with one label
/// must have one size, except that a 1 stretches if the label `broadcasts`.
fn contract(
    b: &mut Builder,
    factors: &[Factor],
    result: &[Label],
    broadcasts: fn(&Label) -> bool,
) -> Result<Operand> {
    let shapes: Vec<_> = factors.iter().map(|(x, _)| shape_of(b, *x)).collect();
    let mut summed = Vec::new();
    let mut axes: BTreeMap<Label, Vec<_>> = BTreeMap::new();
    for ((_, labels), shape) in factors.iter().zip(&shapes) {
        for (axis, label) in labels.iter().enumerate() {
            if let Some(earlier) = labels[..axis].iter().position(|other| other == label) {
                agree(b, (shape, earlier), (shape, axis))?;
            }
            if !result.contains(label) && !summed.contains(label) {
                summed.push(*label);
            }
            axes.entry(*label).or_default().push((&shape[..], axis));
        }
    }
    let mut sizes_of = |labels: &[Label]| -> Result<Vec<Expr>> {
        let size = |label| {
            let axes = axes[label].iter().copied();
            if broadcasts(label) { broadcast_axes(b, axes) } else { agree_all(b, axes) }
        };
        labels.iter().map(size).collect()
    };
    let (result_shape, summed_shape) = (sizes_of(result)?, sizes_of(&summed)?);
    Ok(b.stage(&result_shape, |b, outer| {
        b.reduce(Combiner::Add, &summed_shape, |b, inner| {
            let indices: BTreeMap<_, _> =
                result.iter().zip(outer).chain(summed.iter().zip(inner)).collect();
            let load = |((x, labels), shape): (&Factor, &Vec<Expr>)| {
                let index = |(label, size): (&Label, &Expr)| {
                    if size.is(1) { 0.into() } else { indices[label].clone() }
                };
                b.load(*x, labels.iter().zip(shape).map(index).collect())
            };
            match factors.iter().zip(&shapes).map(load).collect::<Vec<_>>()[..] {
                [only] => only,
                ref pair => b.map(ScalarOp::Mul, pair),
            }
        })
    }))
}

fn einsum(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    let equation = op.text("equation").ok_or_else(|| op.missing("equation"))?.replace(' ', "");
    let ranks: Vec<_> = args.iter().map(|&x| b.values.shape(x).len()).collect();
    let (inputs, result) = parse_equation(&equation, &ranks)?;
    let mut pending: Vec<Factor> = args.iter().copied().zip(inputs).collect();
    while pending.len() > 2 {
        let (pair, rest) = pending.split_at(2);
        let is_needed = |label: &Label| {
            result.contains(label) || rest.iter().any(|(_, labels)| labels.contains(label))
        };
        let mut kept = Vec::new();
        for label in pair.iter().flat_map(|(_, labels)| labels) {
            if is_needed(label) && !kept.contains(label) {
                kept.push(*label);
            }
        }
        let product = contract(b, pair, &kept, |_| true)?;
        pending.splice(..2, [(product, kept)]);
    }
    contract(b, &pending, &result, |_| true)
}

/// The labels of the operands, which have these ranks, and of the result.
fn parse_equation(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let refuse = |why: String| Diagnostic::error(format!("bad equation `{equation}`: {why}"));
    let (terms, result) = equation.split_once("->").map_or((equation, None), |(a, b)| (a, Some(b)));
    let terms: Vec<_> = terms.split(',').collect();
    if terms.len() != ranks.len() {
        return Err(refuse(format!("it is for {} operands, not {}", terms.len(), ranks.len())));
    }
    let mut inputs = Vec::new();
    for (term, &rank) in terms.iter().zip(ranks) {
        let letters = term.chars().filter(char::is_ascii_alphabetic).count();
        let labels = parse_term(term, rank.saturating_sub(letters)).map_err(refuse)?;
        if labels.len() != rank {
            return Err(refuse(format!("`{term}` does not fit an operand of rank {rank}")));
        }
        inputs.push(labels);
    }
    let mut counts = BTreeMap::new();
    inputs.iter().flatten().for_each(|label| *counts.entry(*label).or_insert(0) += 1);
    let Some(term) = result else {
        counts.retain(|label, count| label.is_batch() || *count == 1);
        return Ok((inputs, counts.into_keys().collect()));
    };
    let batch = counts.keys().filter(|label| label.is_batch()).count();
    let result = parse_term(term, batch).map_err(refuse)?;
    if result.iter().any(|label| counts.remove(label).is_none()) {
        return Err(refuse(
            "each letter of the result must be there once, and in an operand".into(),
        ));
    }
    Ok((inputs, result))
}

/// The labels of one term, in which `...` stands for `batch` axes.
fn parse_term(term: &str, batch: usize) -> Result<Vec<Label>, String> {
    let (before, batch, after) = match term.split_once("...") {
        Some((before, after)) => (before, batch, after),
        None => (term, 0, ""),
    };
    match before.chars().chain(after.chars()).find(|c| !c.is_ascii_alphabetic()) {
        Some(stray) => Err(format!("`{stray}` is not a letter")),
        None => Ok([labels(0, before), labels(batch, after)].concat()),
    }
}
