//! Recurrent layers: one loop over time, around the cell of each op.

use super::common::*;
use super::elementwise::{elu, hard_sigmoid, leaky_relu};
use super::indexing::reverse_sequences;

macro_rules! attributes {
    ($own:literal) => {
        concat!(
            "activation_alpha activation_beta activations clip direction hidden_size layout ",
            $own
        )
    };
}

pub const OPS: &[Translation] = &[
    many("RNN", attributes!(""), |g, n| recur(g, n, &RNN)).widened(),
    many("GRU", attributes!("linear_before_reset"), |g, n| recur(g, n, &GRU)).widened(),
    many("LSTM", attributes!("input_forget"), |g, n| recur(g, n, &LSTM)).widened(),
];

struct Cell {
    /// The default activations.
    activations: &'static [&'static str],
    state_count: usize,
    gate_count: i64,
    step: Transition,
}

/// Gives the next states, from the input's share of the gates and the states so far.
type Transition = fn(&mut Emitter, &Layer, Tensor, &[Tensor]) -> Result<Vec<Tensor>>;

const RNN: Cell = Cell {
    activations: &["Tanh"],
    state_count: 1,
    gate_count: 1,
    step: |g, layer, input, states| {
        Ok(vec![layer.gate(g, 0, input + layer.feedback(states[0]))?])
    },
};
const GRU: Cell =
    Cell { activations: &["Sigmoid", "Tanh"], state_count: 1, gate_count: 3, step: gru };
const LSTM: Cell =
    Cell { activations: &["Sigmoid", "Tanh", "Tanh"], state_count: 2, gate_count: 4, step: lstm };

type Activation = Box<dyn Fn(Tensor) -> Formula>;

/// One direction of a node.
struct Layer<'a> {
    node: &'a Node<'a>,
    hidden: &'a Expr,
    /// The recurrent weights, as `[hidden, gates * hidden]`.
    weights: Tensor,
    bias: Option<Tensor>,
    peepholes: Option<Tensor>,
    activations: &'a [Activation],
}

impl Layer<'_> {
    /// The hidden state's share of the gates.
    fn feedback(&self, state: impl Compose) -> Formula {
        self.bias.into_iter().fold(state.matmul(self.weights), |sum, bias| sum + bias)
    }

    /// One gate's part of an axis that has all of them.
    fn part(&self, x: Tensor, axis: usize, gate: i64) -> Formula {
        x.slice(axis, self.hidden * gate, self.hidden * (gate + 1))
    }

    /// Applies one of the activations, after any clipping.
    fn gate(&self, g: &mut Emitter, activation: usize, mut sum: Formula) -> Result<Tensor> {
        let limit = self.node.float("clip", f32::INFINITY);
        if limit.is_finite() {
            sum = sum.at_least(-limit).at_most(limit);
        }
        g.emit(sum).and_then(|sum| g.emit(self.activations[activation](sum)))
    }
}

fn gru(g: &mut Emitter, layer: &Layer, input: Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
    let (state, feedback) = (states[0], g.emit(layer.feedback(states[0]))?);
    let sum = |gate| layer.part(input, 1, gate) + layer.part(feedback, 1, gate);
    let (update, reset) = (layer.gate(g, 0, sum(0))?, layer.gate(g, 0, sum(1))?);
    let recalled = if layer.node.flag("linear_before_reset", false) {
        reset * layer.part(feedback, 1, 2)
    } else {
        let product = (reset * state).matmul(layer.part(layer.weights, 1, 2));
        layer.bias.into_iter().fold(product, |sum, bias| sum + layer.part(bias, 0, 2))
    };
    let candidate = layer.gate(g, 1, layer.part(input, 1, 2) + recalled)?;
    g.emit_each(vec![(-update + 1.0) * candidate + update * state])
}

fn lstm(g: &mut Emitter, layer: &Layer, input: Tensor, states: &[Tensor]) -> Result<Vec<Tensor>> {
    let sums = g.emit(input + layer.feedback(states[0]))?;
    let peeking = |gate, memory: Tensor| {
        let peeks = layer.peepholes.map(|peepholes| layer.part(peepholes, 0, gate) * memory);
        peeks.into_iter().fold(layer.part(sums, 1, gate), |sum, peek| sum + peek)
    };
    let admitted = layer.gate(g, 0, peeking(0, states[1]))?;
    let kept = match layer.node.flag("input_forget", false) {
        true => g.emit(-admitted + 1.0)?,
        false => layer.gate(g, 0, peeking(2, states[1]))?,
    };
    let candidate = layer.gate(g, 1, layer.part(sums, 1, 3))?;
    let memory = g.emit(kept * states[1] + admitted * candidate)?;
    let shown = layer.gate(g, 0, peeking(1, memory))?;
    Ok(vec![g.emit(shown * layer.activations[2](memory))?, memory])
}

/// The activations of all directions. Each takes the next alpha and beta, if it uses them.
fn activations(n: &Node, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let names: Vec<_> = match n.attribute("activations", Kind::Texts) {
        Some(list) => list.texts.iter().map(|name| String::from_utf8_lossy(name).into()).collect(),
        None => defaults.repeat(directions).into_iter().map(String::from).collect(),
    };
    if names.len() < defaults.len() * directions {
        return Err(n.bad("activations", "is too short"));
    }
    let [mut alpha, mut beta] = ["activation_alpha", "activation_beta"].map(|name| {
        let mut numbers = n.attribute(name, Kind::Floats).into_iter().flat_map(|it| &it.floats);
        move |default: f32| f64::from(*numbers.next().unwrap_or(&default))
    });
    let mut activation = |name: &str| -> Result<Activation> {
        type Function = fn(Tensor, f64, f64) -> Formula;
        let (function, a, b): (Function, _, _) = match &*name.to_lowercase() {
            "relu" => (|x, _, _| op("relu", [x]), 0.0, 0.0),
            "tanh" => (|x, _, _| x.tanh(), 0.0, 0.0),
            "sigmoid" => (|x, _, _| x.sigmoid(), 0.0, 0.0),
            "softsign" => (|x, _, _| x / (x.abs() + 1.0), 0.0, 0.0),
            "softplus" => (|x, _, _| call("softplus", [x]), 0.0, 0.0),
            "elu" => (|x, a, _| elu(x, a), alpha(1.0), 0.0),
            "leakyrelu" => (|x, a, _| leaky_relu(x, a), alpha(0.01), 0.0),
            "thresholdedrelu" => (|x, a, _| x.above(a).select(x, 0.0), alpha(1.0), 0.0),
            "affine" => (|x, a, b| x * a + b, alpha(1.0), beta(0.0)),
            "scaledtanh" => (|x, a, b| (x * b).tanh() * a, alpha(1.0), beta(1.0)),
            "hardsigmoid" => (hard_sigmoid, alpha(0.2), beta(0.5)),
            _ => return Err(n.unsupported(&format!("with the activation `{name}`"))),
        };
        Ok(Box::new(move |x| function(x, a, b)))
    };
    names.iter().map(|name| activation(name)).collect()
}

fn recur(g: &mut Emitter, n: &Node, cell: &Cell) -> Result<Vec<Formula>> {
    let ([x, input_weights, weights], lengths) = (n.first()?, n.optional(4));
    let batch_axis = usize::from(!n.flag("layout", false));
    let x = g.emit(x.move_axis(3, batch_axis, 1))?;
    let ([time, batch, _], [count, gates, hidden]) = (g.dims(x)?, g.dims(weights)?);
    let reversals: &[bool] =
        match n.choice("direction", &["forward", "reverse", "bidirectional"])? {
            "forward" => &[false],
            "reverse" => &[true],
            _ => &[false, true],
        };
    g.require_equal("the number of directions", &count, &super::shape::count(reversals))?;
    g.require_equal("the number of rows of weights", &gates, &(&hidden * cell.gate_count))?;
    let activations = activations(n, cell.activations, reversals.len())?;

    // For each output, its part from each direction.
    let mut outputs = vec![Vec::new(); 1 + cell.state_count];
    for (direction, &is_reversed) in reversals.iter().enumerate() {
        let own = |x: Tensor| x.gather(0, direction as i64);
        let bias =
            |half: i64| Some(own(n.optional(3)?).slice(0, &gates * half, &gates * (half + 1)));
        let layer = Layer {
            node: n,
            hidden: &hidden,
            weights: g.emit(own(weights).transpose([1, 0]))?,
            bias: bias(1).map(|bias| g.emit(bias)).transpose()?,
            peepholes: n.optional(7).map(|peepholes| g.emit(own(peepholes))).transpose()?,
            activations: &activations[direction * cell.activations.len()..],
        };
        let ordered = |g: &mut Emitter, x: Tensor| match lengths {
            _ if !is_reversed => Ok(x.into()),
            Some(lengths) => reverse_sequences(g, x, lengths, 0, 1),
            None => Ok(x.flip(0)),
        };
        let product = ordered(g, x)?.matmul(own(input_weights).transpose([1, 0]));
        let inputs = g.emit(bias(0).into_iter().fold(product, |sum, bias| sum + bias))?;
        let initial = (5..5 + cell.state_count).map(|position| match n.optional(position) {
            Some(states) => states.gather(1 - batch_axis, direction as i64),
            None => literal(g.elem(x), 0.0).broadcast([&batch, &hidden]),
        });
        let initial = g.emit_each(initial.collect())?;
        let all = g.repeat(&time, &initial, |g, step, before| {
            let input = g.emit(inputs.gather(0, step))?;
            let after = (cell.step)(g, &layer, input, before)?;
            let Some(lengths) = lengths else {
                return Ok(Step { scanned: vec![after[0]], states: after });
            };
            let is_live = g.emit(lengths.cast(Elem::I64).unsqueeze([1]).above(step))?;
            let states = after.iter().zip(before).map(|(&new, &old)| is_live.select(new, old));
            let scanned = vec![g.emit(is_live.select(after[0], 0.0))?];
            Ok(Step { states: g.emit_each(states.collect())?, scanned })
        })?;
        outputs[0].push(ordered(g, all.scanned[0])?.unsqueeze([1]));
        for (parts, state) in outputs[1..].iter_mut().zip(all.states) {
            parts.push(state.unsqueeze([1 - batch_axis]));
        }
    }
    let history = op("concat", outputs.remove(0)).along(1).move_axis(4, 2, 2 * batch_axis);
    let finals = outputs.into_iter().map(|parts| op("concat", parts).along(1 - batch_axis));
    Ok([history].into_iter().chain(finals).collect())
}
