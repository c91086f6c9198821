//! The layers of networks: contractions, windows, normalisation and attention.

use super::operands::{Content, Size, Tensor, volume};
use super::{Generator, list};

impl Generator {
    /// A size for an axis that multiplies the work on `x`.
    fn new_axis(&self, x: &Tensor) -> Size {
        self.size(2 * self.room() / volume(&x.shape))
    }

    pub(super) fn matmul(&mut self, x: Tensor) {
        let x = self.numeric(x);
        let (inner, outer) = x.shape.split_last().expect("an operand has an axis");
        let (inner, columns) = (inner.clone(), self.new_axis(&x));
        let mut shape = [outer, std::slice::from_ref(&columns)].concat();
        let right = match self.dice.below(8) {
            0 => {
                shape.pop();
                self.tensor(x.elem, &[inner]).name
            }
            1 | 2 => format!("transpose({})", self.tensor(x.elem, &[columns, inner])),
            3 | 4 if let [batch @ .., _] = outer => {
                self.tensor(x.elem, &[batch, &[inner, columns]].concat()).name
            }
            _ => self.tensor(x.elem, &[inner, columns]).name,
        };
        let product = format!("matmul({x}, {right})");
        let value = match self.dice.below(5) {
            0 => format!("{product} + {}", self.stretchable(x.elem, &shape)),
            1 => format!("relu({product} * {})", self.literal(x.elem)),
            _ => product,
        };
        self.bind(x.elem, &shape, value);
    }

    pub(super) fn einsum(&mut self, x: Tensor) {
        let x = self.numeric(x);
        let sizes = [x.shape.clone(), vec![self.new_axis(&x)]].concat();
        let left: Vec<_> = (0..x.shape.len()).collect();
        let some = || left.iter().copied().filter(|_| self.dice.percent(60)).chain([left.len()]);
        let (right, result) = (self.dice.shuffled(some()), self.dice.shuffled(some()));
        let shape =
            |axes: &[usize]| axes.iter().map(|&axis| sizes[axis].clone()).collect::<Vec<_>>();
        let word = |axes: &[usize]| {
            axes.iter().map(|&axis| char::from(b'a' + axis as u8)).collect::<String>()
        };
        let equation = format!("{},{}->{}", word(&left), word(&right), word(&result));
        let y = self.tensor(x.elem, &shape(&right));
        self.bind(x.elem, &shape(&result), format!("einsum({x}, {y}, equation = \"{equation}\")"));
    }

    /// A convolution or a pooling, of `x` if it is an image and else of a new one.
    pub(super) fn window(&mut self, x: Tensor) {
        let mut x = self.numeric(x);
        if x.shape.len() < 3 || x.is_empty() || volume(&x.shape) > self.room() / 4 {
            let mut shape = vec![self.dice.within(1..=2).into()];
            shape.extend(self.shape(self.dice.pick(&[2, 3, 3]), self.room() / 12));
            shape.iter_mut().filter(|size| size.value == 0).for_each(|size| *size = 2.into());
            x = self.input(x.elem, &shape, Content::Any);
        }
        let (stride, dilation) = (self.dice.pick(&[1, 1, 2]), self.dice.pick(&[1, 1, 1, 2]));
        let shortest = x.shape[2..].iter().map(|size| size.value).min().unwrap_or(1);
        let width = self.dice.pick(&[1, 2, 3, 3]).min((shortest - 1) / dilation + 1);
        let (padding, span) = (self.dice.within(0..=width / 2), dilation * (width - 1) + 1);
        let kernel = vec![Size::from(width); x.shape.len() - 2];
        let steps = format!("strides = [{stride}], dilations = [{dilation}], pads = [{padding}]");
        let slid = |size: &Size| ((size.value + 2 * padding - span) / stride + 1).into();
        let mut shape: Vec<Size> =
            x.shape[..2].iter().cloned().chain(x.shape[2..].iter().map(slid)).collect();
        let (channels, outputs) =
            (x.shape[1].clone(), self.size(self.room() / volume(&x.shape) / 2));
        let value = match self.dice.below(8) {
            0 | 1 => {
                let averages = self.may_round(&x) && self.dice.percent(50);
                let op = if averages { "average_pool" } else { "max_pool" };
                format!("{op}({x}, kernel_shape = [{}], {steps})", list(&kernel))
            }
            2 => {
                let weights = [vec![channels.value.into(), 1.into()], kernel].concat();
                let weights = self.input(x.elem, &weights, Content::Any);
                format!("conv({x}, {weights}, {steps}, group = {})", channels.value)
            }
            3 => {
                let spread =
                    |size: &Size| Size::from((size.value - 1) * stride + span - 2 * padding);
                shape.splice(
                    1..,
                    [outputs.clone()].into_iter().chain(x.shape[2..].iter().map(spread)),
                );
                let weights =
                    self.input(x.elem, &[vec![channels, outputs], kernel].concat(), Content::Any);
                format!("conv_transpose({x}, {weights}, {steps})")
            }
            _ => {
                shape[1] = outputs.clone();
                let bias = self.dice.percent(50).then(|| self.tensor(x.elem, &shape[1..2]));
                let weights =
                    self.input(x.elem, &[vec![outputs, channels], kernel].concat(), Content::Any);
                format!("conv({}, {steps})", list([x.clone(), weights].into_iter().chain(bias)))
            }
        };
        self.bind(x.elem, &shape, value);
    }

    /// An op that reduces along an axis and then rescales each element by the total.
    pub(super) fn normalize(&mut self, x: Tensor) {
        if !self.may_round(&x) {
            return self.elementwise(x);
        }
        let (elem, rank) = (x.elem, x.shape.len());
        let (axis, last) = (self.dice.below(rank), &x.shape[rank - 1..]);
        let value = match self.dice.below(8) {
            0 => format!("log_softmax({x}, axis = {axis})"),
            1 => {
                format!("layer_norm({x}, {}, {})", self.tensor(elem, last), self.tensor(elem, last))
            }
            2 => format!("rms_norm({x}, axis = {axis})"),
            3 if rank > 1 => {
                let [scale, bias, mean, spread] =
                    [(); 4].map(|()| self.tensor(elem, &x.shape[1..2]));
                format!("batch_norm({x}, {scale}, {bias}, {mean}, abs({spread}))")
            }
            4 | 5 if rank > 1 => {
                let mut shape = x.shape.clone();
                shape[rank - 2] = self.new_axis(&x);
                let (keys, values) = (self.tensor(elem, &shape), self.tensor(elem, &shape));
                format!("attention({x}, {keys}, {values}, causal = {})", self.dice.percent(40))
            }
            6 => format!("huber_loss({x}, {}, reduction = \"none\")", self.tensor(elem, &x.shape)),
            _ => format!("softmax({x}, axis = {axis})"),
        };
        self.bind(elem, &x.shape, value);
    }
}
