//! Attention, and the rotation of its queries and keys.

use super::common::*;
use super::indexing::iota;
use super::shape::along;

const HIDDEN: f64 = f64::NEG_INFINITY;

pub const OPS: &[Translation] = &[
    many(
        "Attention",
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
         right_window_size scale softcap softmax_precision",
        attention,
    ),
    many(
        "LinearAttention",
        "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
        linear_attention,
    ),
    one("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotary_embedding),
];

/// `[batch, time, heads * features]` as `[batch, heads, time, features]`.
fn split_heads(g: &mut Emitter, x: Tensor, heads: i64) -> Result<Tensor> {
    let [batch, time, width] = g.dims(x)?;
    let features = width.exact_div(&heads.into()).unwrap_or_else(|| width.floor_div(heads));
    g.emit(x.reshape([batch, time, heads.into(), features]).transpose([0, 2, 1, 3]))
}

/// The inverse of [`split_heads`].
fn merge_heads(g: &mut Emitter, x: Formula) -> Result<Formula> {
    let x = g.emit(x)?;
    let [batch, heads, time, features] = g.dims(x)?;
    Ok(x.transpose([0, 2, 1, 3]).reshape([batch, time, heads * features]))
}

/// `x` with each head repeated, until there are `wanted` of them.
fn repeat_heads(g: &mut Emitter, x: Tensor, wanted: &Expr) -> Result<Tensor> {
    let [batch, heads, rows, columns] = g.dims(x)?;
    if heads == *wanted {
        return Ok(x);
    }
    let spread =
        x.unsqueeze([2]).broadcast([&batch, &heads, &wanted.floor_div(&heads), &rows, &columns]);
    g.emit(spread.reshape([&batch, wanted, &rows, &columns]))
}

/// The node's `scale`, which by default is one over the root of the number of features.
fn scaled(n: &Node, x: Formula, features: &Expr, elem: Elem, default_at_zero: bool) -> Formula {
    match n.attribute("scale", Kind::Float).filter(|it| it.float != 0.0 || !default_at_zero) {
        Some(scale) => x * f64::from(scale.float),
        None => x / Formula::from(features).cast(elem).sqrt(),
    }
}

fn attention(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let [mut q, mut k, mut v] = n.first()?;
    let (elem, is_packed) = (g.elem(q), g.rank(q) == 3);
    if is_packed {
        q = split_heads(g, q, n.count("q_num_heads")?)?;
        k = split_heads(g, k, n.count("kv_num_heads")?)?;
        v = split_heads(g, v, n.count("kv_num_heads")?)?;
    }
    if n.optional(4).or(n.optional(5)).is_some() {
        k = g.emit(op("concat", [n.input(4)?, k]).along(2))?;
        v = g.emit(op("concat", [n.input(5)?, v]).along(2))?;
    }
    let ([_, heads, queries, features], [_, _, keys, _]) = (g.dims(q)?, g.dims(k)?);
    let precise = n.elem("softmax_precision")?.filter(|&elem| elem == Elem::F64);
    let wide = precise.unwrap_or(elem.computed_in());
    let mask = mask(g, n, wide, &queries, &keys)?;
    // The IR gives NaN for a query that sees no key, and ONNX gives 0.
    let guarded = |g: &Emitter, x: Formula| match mask {
        None => x,
        Some(mask) => {
            let best = mask.reduce("reduce_max", g.rank(mask).checked_sub(1), true);
            best.equals(if g.elem(mask) == Elem::Bool { 0.0 } else { HIDDEN }).select(0.0, x)
        }
    };

    let (cap, mode) = (n.float("softcap", 0.0), n.int("qk_matmul_output_mode").unwrap_or(0));
    let (output, shown) = if cap <= 0.0 && !n.wants(3) {
        // The op shares heads only where the types show the need.
        let mut shared =
            |x| if heads.as_constant().is_some() { Ok(x) } else { repeat_heads(g, x, &heads) };
        let operands = [q, shared(k)?, shared(v)?]
            .map(|x| x.cast(wide))
            .into_iter()
            .chain(mask.map(Into::into));
        let scale = n.attribute("scale", Kind::Float).map(|it| Attr::Float(it.float.into()));
        let output = op("attention", operands).with("scale", scale);
        (guarded(g, output.flag("causal", is_plainly_causal(n))), None)
    } else {
        let (k, v) = (repeat_heads(g, k, &heads)?, repeat_heads(g, v, &heads)?);
        let products = q.cast(wide).matmul(k.cast(wide).transpose([0, 1, 3, 2]));
        let raw = g.emit(scaled(n, products, &features, wide, false))?;
        let capped = if cap > 0.0 { g.emit((raw / cap).tanh() * cap)? } else { raw };
        let masked = match mask {
            Some(mask) if g.elem(mask) == Elem::Bool => g.emit(mask.select(capped, HIDDEN))?,
            Some(mask) => g.emit(capped + mask)?,
            None => capped,
        };
        let weights = g.emit(guarded(g, op("softmax", [masked])))?;
        let shown = [raw, capped, masked, weights].get(mode as usize).copied();
        let shown = shown.ok_or_else(|| n.bad("qk_matmul_output_mode", "must be from 0 to 3"))?;
        (weights.matmul(v.cast(wide)), Some(shown.cast(elem)))
    };
    let output = if is_packed { merge_heads(g, output)? } else { output };
    Ok(list![output.cast(elem), k, v].into_iter().chain(shown).collect())
}

/// Whether the flag `causal` of the IR's op says all that there is to say about what is hidden.
fn is_plainly_causal(n: &Node) -> bool {
    let has_window =
        ["left_window_size", "right_window_size"].iter().any(|it| n.int(it) >= Some(0));
    let is_whole = n.float("softcap", 0.0) <= 0.0 && !n.wants(3);
    let has_more_inputs = n.inputs.iter().skip(3).any(Option::is_some);
    n.flag("is_causal", false) && is_whole && !has_window && !has_more_inputs
}

/// The node's mask, with the keys hidden that are outside a query's window or are padding.
fn mask(
    g: &mut Emitter,
    n: &Node,
    wide: Elem,
    queries: &Expr,
    keys: &Expr,
) -> Result<Option<Tensor>> {
    if is_plainly_causal(n) {
        return Ok(None);
    }
    let key = iota(g, keys).and_then(|key| g.emit(key))?;
    let lengths = n.optional(6).map(|lengths| along(lengths, 0, 4));
    let query = along(iota(g, queries)?, 0, 2);
    let query = match (n.optional(4), lengths.clone()) {
        (Some(past), _) => query + &g.dims::<4>(past)?[2],
        (None, Some(lengths)) => query + (lengths - queries),
        (None, None) => query,
    };
    let query = g.emit(query)?;
    let window = |name| n.int(name).filter(|&size| size >= 0);
    let rules = [
        n.flag("is_causal", false).then(|| key.up_to(query)),
        window("left_window_size").map(|size| (query - key).up_to(size)),
        window("right_window_size").map(|size| (key - query).up_to(size)),
        lengths.map(|lengths| key.below(lengths)),
    ];
    let visible = rules.into_iter().flatten().reduce(|all, rule| all & rule);
    let Some(given) = n.optional(3) else { return visible.map(|it| g.emit(it)).transpose() };

    let (elem, hidden) =
        if g.elem(given) == Elem::Bool { (Elem::Bool, 0.0) } else { (wide, HIDDEN) };
    let mut mask = given.cast(elem);
    if let Some(length) =
        g.shape(given).pop().filter(|it| it != keys && (n.opset > 23 || !it.is(1)))
    {
        let padded = op("pad", list![mask, hidden]).with("axes", ints([-1]));
        mask = padded.with("pads", ints([0.into(), keys - length]));
    }
    g.emit(visible.into_iter().fold(mask, |mask, visible| visible.select(mask, hidden))).map(Some)
}

fn linear_attention(g: &mut Emitter, n: &Node) -> Result<Vec<Formula>> {
    let [q, k, v] = n.first()?;
    let (elem, state_elem) = (g.elem(q), g.elem(n.optional(3).unwrap_or(q)));
    let (query_heads, key_heads) = (n.count("q_num_heads")?, n.count("kv_num_heads")?);
    let heads = n.int("v_num_heads").filter(|&count| count > 0).unwrap_or(key_heads);
    let output_heads = Expr::from(query_heads.max(heads));
    let rule = n.choice("update_rule", &["gated_delta", "linear", "gated", "delta"])?;
    let mut prepare = |x: Tensor, own: i64, wanted: &Expr| {
        let x = g.emit(x.cast(Elem::F32)).and_then(|x| split_heads(g, x, own))?;
        repeat_heads(g, x, wanted)
    };
    let q = prepare(q, query_heads, &output_heads)?;
    let (k, v) = (prepare(k, key_heads, &heads.into())?, prepare(v, heads, &heads.into())?);
    let decay = rule.contains("gated").then(|| prepare(n.input(4)?, heads, &heads.into()));
    let rate = rule.contains("delta").then(|| prepare(n.input(5)?, 1, &1.into()));
    let (decay, rate) = (decay.transpose()?, rate.transpose()?);
    let ([batch, _, time, features], [.., width]) = (g.dims(k)?, g.dims::<4>(v)?);
    let start = n.optional(3).unwrap_or(literal(Elem::F32, 0.0)).cast(Elem::F32);
    let start = g.emit(start.broadcast([&batch, &heads.into(), &features, &width]))?;

    let all = g.repeat(&time, &[start], |g, step, before| {
        let row = |x: Tensor| x.gather(2, step).unsqueeze([2]);
        let column = |x: Tensor| x.gather(2, step).unsqueeze([3]);
        let kept = decay.map_or(Ok(before[0]), |decay| g.emit(column(decay).exp() * before[0]))?;
        let update = rate.map_or(row(v), |rate| {
            row(rate).transpose([0, 3, 1, 2]) * (row(v) - row(k).matmul(kept))
        });
        let state = g.emit(kept + column(k) * update)?;
        let read = row(q).matmul(repeat_heads(g, state, &output_heads)?);
        let output = g.emit(scaled(n, read, &features, Elem::F32, true))?;
        Ok(Step {
            states: vec![state],
            scanned: [output].into_iter().chain(n.wants(2).then_some(state)).collect(),
        })
    })?;
    let output = all.scanned[0].move_axis(5, 0, 1).reshape([batch, time, output_heads * width]);
    let history = all.scanned.get(1).map(|states| states.move_axis(5, 0, 1).cast(state_elem));
    Ok([output.cast(elem), all.states[0].cast(state_elem)].into_iter().chain(history).collect())
}

fn rotary_embedding(g: &mut Emitter, n: &Node) -> Result<Formula> {
    let mut operands = n.present()?;
    let is_packed = g.rank(operands[0]) == 3;
    if is_packed {
        operands[0] = split_heads(g, operands[0], n.count("num_heads")?)?;
    }
    let [.., features] = g.dims::<4>(operands[0])?;
    let rotated = n.int("rotary_embedding_dim").filter(|&it| it != 0).map_or(features, Expr::from);
    let pairs = g.shape(n.input(1)?).pop().unwrap_or_default();
    g.require_equal("the width of the tables", &pairs, &rotated.floor_div(2))?;
    let turned = op("rotary_embedding", operands).flag("interleaved", n.flag("interleaved", false));
    if is_packed { merge_heads(g, turned) } else { Ok(turned) }
}
