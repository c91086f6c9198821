//! Normalisations and losses.

use super::common::*;
use super::reduction::log_softmax;
use super::shape::along;

const LOSS_ATTRIBUTES: &str = "ignore_index reduction";

pub const OPS: &[Translation] = &[
    one("BatchNormalization", "epsilon momentum training_mode", |g, n| {
        if n.flag("training_mode", false) {
            return Err(n.unsupported("in training mode"));
        }
        let elem = g.elem(n.input(0)?);
        Ok(op("batch_norm", n.all()?.into_iter().map(|x| x.cast(elem))).with("epsilon", epsilon(n)))
    })
    .widened(),
    many("LayerNormalization", "axis epsilon stash_type", layer_norm),
    one("RMSNormalization", "axis epsilon stash_type", |g, n| {
        let [x, scale] = n.first()?;
        let wide = std::cmp::max_by_key(g.elem(x), g.elem(scale), |elem| elem.bytes());
        let scaled = op("rms_norm", [x.cast(wide), scale.cast(wide)]).along(n.axis(g, -1)?);
        Ok(scaled.with("epsilon", epsilon(n)).cast(g.elem(scale)))
    }),
    one("InstanceNormalization", "epsilon", |g, n| {
        let [x, scale, bias] = n.first()?;
        let rank = 2 + g.leading::<2>(x)?.1.len();
        let operands = list![x, along(scale, 1, rank), along(bias, 1, rank)];
        Ok(op("layer_norm", operands).along(2).with("epsilon", epsilon(n)))
    }),
    one("GroupNormalization", "epsilon num_groups stash_type", group_norm).widened(),
    one("MeanVarianceNormalization", "axes epsilon", |g, n| {
        let x = n.input(0)?;
        let over = g.axes(x, n.ints("axes").unwrap_or(&[0, 2, 3]))?;
        let centred = g.emit(x - x.reduce("mean", over.clone(), true))?;
        let deviation = (centred * centred).reduce("mean", over, true).sqrt();
        Ok(centred / (deviation + n.float("epsilon", 1e-9)))
    })
    .widened(),
    one("LpNormalization", "axis p", |g, n| {
        let (x, axis) = (n.input(0)?, n.axis(g, -1)?);
        let norm = lp_norm(n, x, |terms| Ok(terms.reduce("sum", [axis], true)))?;
        let norm = g.emit(norm)?;
        Ok(norm.equals(0.0).select(0.0, x / norm))
    })
    .widened(),
    one("LRN", "alpha beta bias size", local_response).widened(),
    one("NegativeLogLikelihoodLoss", LOSS_ATTRIBUTES, |_, n| loss(n, n.input(0)?)),
    many("SoftmaxCrossEntropyLoss", LOSS_ATTRIBUTES, |g, n| {
        let scores = n.input(0)?;
        let logarithms = log_softmax(g, scores, g.axis(scores, 1)?).and_then(|it| g.emit(it))?;
        Ok(list![loss(n, logarithms)?, logarithms])
    })
    .widened(),
];

/// The attribute `epsilon`, as the shortest number that is the same `f32`.
fn epsilon(n: &Node) -> Option<Attr> {
    (n.float("epsilon", 1e-5) as f32).to_string().parse().ok().map(Attr::Float)
}

fn loss(n: &Node, logarithms: Tensor) -> Result<Formula> {
    Ok(op("nll_loss", [logarithms, n.input(1)?].into_iter().chain(n.optional(2)))
        .with("ignore_index", n.int("ignore_index").map(|index| Attr::Int(index.into())))
        .with("reduction", n.text("reduction").map(|text| Attr::Text(text.into()))))
}

/// The norm of `x` for the node's attribute `p`, given a way to `sum` terms.
pub fn lp_norm(
    n: &Node,
    x: Tensor,
    sum: impl FnOnce(Formula) -> Result<Formula>,
) -> Result<Formula> {
    Ok(match n.int("p").unwrap_or(2) {
        ..=0 => return Err(n.bad("p", "must be positive")),
        1 => sum(x.abs())?,
        2 => sum(x * x)?.sqrt(),
        p => sum(x.abs().pow(p as f64))?.pow(1.0 / p as f64),
    })
}

fn layer_norm(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let (x, axis) = (n.input(0)?, n.axis(g, -1)?);
    let mut outputs = vec![op("layer_norm", n.present()?).along(axis).with("epsilon", epsilon(n))];
    if n.proto.outputs.len() > 1 {
        let (stash, over) = (n.elem("stash_type")?.unwrap_or(Elem::F32), axis..g.rank(x));
        let x = g.emit(x.cast(g.elem(x).computed_in()))?;
        let mean = g.emit(x.reduce("mean", over.clone(), true))?;
        let centred = g.emit(x - mean)?;
        let variance = (centred * centred).reduce("mean", over, true) + n.float("epsilon", 1e-5);
        outputs.extend([mean.cast(stash), (Formula::from(1.0) / variance.sqrt()).cast(stash)]);
    }
    Ok(outputs)
}

fn group_norm(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let ([x, scale, bias], groups) = (n.first()?, Expr::from(n.count("num_groups")?));
    let ([batch, channels], spatial) = g.leading(x)?;
    let size = channels.floor_div(&groups);
    // Before opset 21 there is a scale and a bias for each group, not for each channel.
    let factors = [groups.clone(), if n.opset < 21 { 1.into() } else { size.clone() }, 1.into()];
    let grouped = x.reshape([batch, groups, size, spatial.iter().product()]);
    let operands = [grouped, scale.reshape(&factors), bias.reshape(&factors)];
    Ok(op("layer_norm", operands).along(2).with("epsilon", epsilon(n)).reshape(g.shape(x)))
}

fn local_response(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let (x, size) = (n.input(0)?, n.count("size")?);
    let ([batch, channels], spatial) = g.leading(x)?;
    let squares = (x * x).reshape([batch, 1.into(), channels, spatial.iter().product()]);
    let means = op("average_pool", [squares])
        .with("kernel_shape", ints([size, 1]))
        .with("pads", ints([(size - 1) / 2, 0, size / 2, 0]))
        .flag("count_include_pad", true);
    let level = means.reshape(g.shape(x)) * n.float("alpha", 1e-4) + n.float("bias", 1.0);
    Ok(x / level.pow(n.float("beta", 0.75)))
}
