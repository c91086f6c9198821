//! A summary of a loose term that leaves out its indices and constants, to pick the few ops that
//! are worth building and unifying with it.

use super::term::{Node, Term};
use crate::ir::{Elem, ScalarOp, Value};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;

/// Where a function of one number is sampled: on both sides of 0, from near it to far from it.
const SAMPLES: [f64; 14] =
    [-300.3, -20.7, -4.1, -2.5, -1.3, -0.6, -0.01, 0.003, 0.4, 1.1, 1.9, 3.5, 9.2, 500.6];

/// How far apart, relatively, two numbers may be and still be one constant written to fewer digits.
const TOLERANCE: f64 = 2e-5;

#[derive(Clone, Debug)]
pub enum Outline {
    /// A hash of the tree of ops, in which order plays no part.
    Tree(u64),
    /// The values of a function of one element. No algebra brings all the ways to write `gelu` or
    /// `sigmoid` together, so they stand for it.
    Curve(Vec<f64>),
}

impl Outline {
    pub fn of(term: &Term, vars: &FxHashSet<Value>) -> Self {
        let sample = |at: f64| {
            let value = term.evaluate(&|leaf| leaf.is_load().then_some(at))?;
            Some(value.cast(Elem::F64).to_float())
        };
        let curve = only_load(term).and_then(|_| SAMPLES.into_iter().map(sample).collect());
        curve.map_or_else(|| Self::Tree(hash(term, vars)), Self::Curve)
    }

    pub fn agrees(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tree(a), Self::Tree(b)) => a == b,
            (Self::Curve(a), Self::Curve(b)) => {
                a.iter().zip(b).all(|(&a, &b)| is_close(a, b) || (a - b).abs() < TOLERANCE / 100.0)
            }
            _ => false,
        }
    }
}

pub fn is_close(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= TOLERANCE * a.abs().min(b.abs())
}

/// The one element that a term is a function of, if it is more than that element.
pub fn only_load(term: &Term) -> Option<&Term> {
    let mut loads = term.all().filter(|it| it.is_load());
    loads.next().filter(|&first| first != term && loads.all(|other| other == first))
}

fn hash(term: &Term, vars: &FxHashSet<Value>) -> u64 {
    let counts = |arg: &&Term| !arg.is_closed(vars) && arg.as_index().is_none();
    let args: Vec<_> = term.args.iter().filter(counts).map(|arg| hash(arg, vars)).collect();
    let op = match (&term.node, &args[..]) {
        (Node::Map(ScalarOp::Add | ScalarOp::Mul), &[only]) => return only,
        (Node::Map(op), _) => Some(*op),
        (Node::Reduce(combiner, _), _) => Some(combiner.op()),
        _ => None,
    };
    let sum = args.into_iter().fold(0, u64::wrapping_add);
    FxBuildHasher.hash_one((std::mem::discriminant(&term.node), op, sum))
}
