//! Matrix products and other contractions.

use super::common::*;

pub const OPS: &[Translation] = &[
    one("MatMul", "", |_, n| Ok(op("matmul", n.all()?))),
    one("Gemm", "alpha beta transA transB", gemm).widened(),
    one("Einsum", "equation", |_, n| {
        let equation = n.text("equation").map(|text| Attr::Text(text.replace(' ', "").into()));
        Ok(op("einsum", n.all()?).with("equation", equation))
    }),
    one("GroupedMatMul", "transB", grouped_matmul).widened(),
    one("Det", "", |g, n| {
        let x = n.input(0)?;
        let (shape, rows) = (g.shape(x), g.axis(x, -2)?);
        let matrices = x.reshape([&shape[..rows].iter().product(), &shape[rows], &shape[rows + 1]]);
        Ok(call("determinants", [matrices]).reshape(&shape[..rows]))
    })
    .widened(),
];

fn gemm(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [a, b] = n.first()?;
    let elem = g.elem(a);
    let (alpha, beta) = (n.float("alpha", 1.0), n.float("beta", 1.0));
    g.dims::<2>(b)?;
    let side = |x: Tensor, name| match g.rank(x) {
        rank @ 2.. if n.flag(name, false) => x.move_axis(rank, rank - 2, rank - 1),
        _ => x.into(),
    };
    let product = side(a, "transA").matmul(side(b, "transB"));
    // Integers are scaled by a fraction as floats are.
    let is_whole = |factor: f64| factor.fract() == 0.0 && factor >= 0.0;
    let wide = if elem.is_float() || is_whole(alpha) && is_whole(beta) { elem } else { Elem::F64 };
    let scaled =
        |x: Formula, factor| if factor == 1.0 { x.cast(wide) } else { x.cast(wide) * factor };
    let mut sum = scaled(product, alpha);
    if let Some(bias) = n.optional(2).filter(|_| beta != 0.0) {
        sum = sum + scaled(bias.into(), beta);
    }
    Ok(sum.cast(elem))
}

fn grouped_matmul(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let [x, weights, groups] = n.first()?;
    let weights = g.emit(weights.move_axis(3, 1, 1 + usize::from(n.flag("transB", false))))?;
    let ([rows, inner], [_, depth, columns]) = (g.dims(x)?, g.dims(weights)?);
    let [tokens, picks] = g.dims(groups)?;
    g.require_equal("the inner size of the weights", &depth, &inner)?;
    g.require_equal("the number of rows of indices", &tokens, &rows)?;
    let products = g.stage(&[rows, picks, columns], |g, at| {
        let group = g.index(groups.at(&at[..2]))?;
        g.reduce(Combiner::Add, &[inner], |_, k| {
            Ok(x.at([&at[0], &k[0]]) * weights.at([&group, &k[0], &at[2]]))
        })
    })?;
    Ok(n.optional(3).into_iter().fold(products, |sum, bias| sum + bias.gather(0, groups)))
}
