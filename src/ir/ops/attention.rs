//! Scaled dot-product attention, and the rotary embedding that gives it positions.

use super::contraction::{matmul, matmul_transposed};
use super::elementwise::widened;
use super::indexing::take;
use super::reduction::softmax;
use super::shape::with_shape;
use super::sizes::{agree, is_at_most, load_broadcast, replace, require_broadcast, shape_of};
use super::typing::{bad_operand, check_same_elem, integers, rank_at_least};
use super::{AttrKind, Guess, Named, OpDef, Spelling};
use crate::diag::Result;
use crate::ir::ScalarOp::{Add, Div, Le, Lt, Mul, Select, Sqrt};
use crate::ir::{Builder, Domain, Elem, Expr, Fault, Operand, Scalar};

pub(super) const OPS: &[OpDef] = &[
    OpDef {
        name: "attention",
        doc: "`matmul(softmax(scale * q kᵀ + mask), v)`, for `q` of shape `[…, S, D]`, `k` of \
              `[…, T, D]` and `v` of `[…, T, E]`. `scale` is `1 / sqrt(D)` by default. `mask` \
              broadcasts to `[…, S, T]`; a `bool` one hides the keys where it is false. `causal` \
              hides key `j` from query `i` if `j > i`. A query that sees no key gives NaN. The \
              leading axes broadcast, and where the type of `q` has a whole multiple of the heads \
              (axis -3) of `k` or `v`, consecutive heads share one.",
        operands: &["q", "k", "v", "mask?"],
        domain: Domain::Float,
        attrs: &[("scale", AttrKind::Float), ("causal", AttrKind::Bool)],
        define: |b, op| widened(b, op, |b, args| attention(b, op, args)),
    },
    OpDef {
        name: "rotary_embedding",
        doc: "Rotates pairs `(a, b)` of the first `2 * R` features of `x`, of shape `[…, S, D]`, \
              to `(a * cos - b * sin, b * cos + a * sin)`. Feature `i` pairs with `i + R`, or with \
              its neighbour if `interleaved`. `cos` and `sin` broadcast to `[…, S, R]`, after \
              `positions`, if given, has picked their rows. As in ONNX, tables of `[B, S, R]` \
              serve every head of an `x` of `[B, H, S, D]`.",
        operands: &["x", "cos", "sin", "positions?"],
        domain: Domain::Float,
        attrs: &[("interleaved", AttrKind::Bool)],
        define: |b, op| widened(b, op, |b, args| rotary_embedding(b, op, args)),
    },
];

pub(super) const SPELLINGS: &[Spelling] = &[
    Spelling::new("attention", "sd td te st", &[("scale", Guess::Number), ("causal", Guess::Flag)])
        .optional("s"),
    Spelling::new("rotary_embedding", "1R 1r 1r", &[("interleaved", Guess::Flag)]),
];

fn attention(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    (0..3).try_for_each(|position| rank_at_least(b.values, op, position, 2).map(drop))?;
    let (q, mask) = (args[0], args.get(3).copied());
    let elem = b.values.elem(q);
    let is_additive = mask.is_some_and(|mask| b.values.elem(mask) != Elem::Bool);
    if is_additive {
        check_same_elem(op.def.name, b.values.elem(op.args[0]), b.values.elem(op.args[3]))?;
    }
    let [k, v] = [args[1], args[2]].map(|x| share_heads(b, x, q));
    let [key_shape, value_shape] = [k, v].map(|x| shape_of(b, x));
    agree(b, (&key_shape, key_shape.len() - 2), (&value_shape, value_shape.len() - 2))?;
    let scale = match op.float("scale") {
        Some(scale) => Scalar::from_float(elem, scale).into(),
        None => {
            // With no features every product is 0, which an infinite scale would turn to NaN.
            let features = b.index(&key_shape[key_shape.len() - 1].at_least(1));
            let features = b.cast(features, elem);
            let root = b.map(Sqrt, &[features]);
            b.map(Div, &[Scalar::from_int(elem, 1).into(), root])
        }
    };
    let products = matmul_transposed(b, q, k)?;
    let shape = shape_of(b, products);
    mask.into_iter().try_for_each(|mask| require_broadcast(b, mask, &shape))?;
    let key_axis = shape.len() - 1;
    let hidden = Scalar::from_float(elem, f64::NEG_INFINITY).into();
    let scores = b.stage(&shape, |b, at| {
        let product = b.load(products, at.to_vec());
        let mut score = b.map(Mul, &[product, scale]);
        if let Some(mask) = mask.map(|mask| load_broadcast(b, mask, at)) {
            score = if is_additive {
                b.map(Add, &[score, mask])
            } else {
                b.map(Select, &[mask, score, hidden])
            };
        }
        if op.flag("causal") {
            let is_past = b.compare(Le, &at[key_axis], &at[key_axis - 1]);
            score = b.map(Select, &[is_past, score, hidden]);
        }
        score
    });
    let weights = softmax(b, scores, key_axis)?;
    matmul(b, weights, v)
}

/// Repeats each head of `x`, if the queries have a whole multiple of them.
fn share_heads(b: &mut Builder, x: Operand, queries: Operand) -> Operand {
    let shape = shape_of(b, x);
    let heads = |x| b.values.shape(x).iter().rev().nth(2).map(|size| b.values.extent(size));
    let Some((own, wanted)) = heads(x).zip(heads(queries)) else { return x };
    match wanted.exact_div(&own) {
        Some(repeats) if !own.is(1) && !repeats.is(1) => {
            let axis = shape.len() - 3;
            b.stage(&replace(&shape, axis, &[wanted]), |b, at| {
                b.load(x, replace(at, axis, &[at[axis].floor_div(repeats)]))
            })
        }
        _ => x,
    }
}

fn rotary_embedding(b: &mut Builder, op: &Named, args: &[Operand]) -> Result<Operand> {
    let (x, shape) = (args[0], shape_of(b, args[0]));
    let last = rank_at_least(b.values, op, 0, 2)? - 1;
    let (cos, sin) = (angle_table(b, op, args, 1)?, angle_table(b, op, args, 2)?);
    let pairs = b.values.extent(b.values.shape(cos).last().expect("a table has an axis"));
    let (features, rotated) = (b.values.extent(&shape[last]), &pairs * 2);
    if is_at_most(b.values, &(&features + 1), &rotated) {
        return Err(bad_operand(
            op,
            0,
            format!("have {} features or more", b.values.show_expr(&rotated)),
        ));
    }
    if !is_at_most(b.values, &rotated, &features) {
        b.check(Fault::SizeMismatch, rotated.at_most(&features), rotated.clone());
    }
    let angles = replace(&shape, last, std::slice::from_ref(&pairs));
    [cos, sin].into_iter().try_for_each(|table| require_broadcast(b, table, &angles))?;

    // An axis for the two sides of a pair keeps every index affine.
    let is_interleaved = op.flag("interleaved");
    let split = if is_interleaved { [pairs.clone(), 2.into()] } else { [2.into(), pairs.clone()] };
    let turned = b.stage(&replace(&shape, last, &split), |b, at| {
        let (row, [first, second]) = (&at[..last], [&at[last], &at[last + 1]]);
        let (pair, side) = if is_interleaved { (first, second) } else { (second, first) };
        let mut product = |side: Expr, table| {
            let feature = if is_interleaved { pair * 2 + side } else { side * &pairs + pair };
            let element = b.load(x, [row, &[feature]].concat());
            let factor = load_broadcast(b, table, &[row, std::slice::from_ref(pair)].concat());
            b.map(Mul, &[element, factor])
        };
        let (own, partner) = (product(side.clone(), cos), product(-side + 1, sin));
        let sign = b.index(&(side * 2 - 1));
        let sign = b.cast(sign, b.values.elem(x));
        let partner = b.map(Mul, &[partner, sign]);
        b.map(Add, &[own, partner])
    });
    if rotated == features {
        return Ok(with_shape(b, turned, &shape));
    }
    let turned = with_shape(b, turned, &replace(&shape, last, std::slice::from_ref(&rotated)));
    Ok(b.stage(&shape, |b, at| {
        let is_rotated = b.compare(Lt, &at[last], &rotated);
        let [turned, kept] = [turned, x].map(|source| b.block(|b| [b.load(source, at.to_vec())]));
        b.branch(is_rotated, turned, kept)[0]
    }))
}

/// The table of cosines or sines at `position`, in a shape that broadcasts over the rows of `x`.
fn angle_table(b: &mut Builder, op: &Named, args: &[Operand], position: usize) -> Result<Operand> {
    let has_positions = args.len() > 3;
    rank_at_least(b.values, op, position, 1 + usize::from(has_positions))?;
    let table = match has_positions {
        true => take(b, args[position], integers(b.values, op, 3)?, 0),
        false => args[position],
    };
    let mut shape = shape_of(b, table);
    if shape.len() != 3 || b.values.shape(args[0]).len() != 4 {
        return Ok(table);
    }
    shape.insert(1, 1.into());
    Ok(with_shape(b, table, &shape))
}
