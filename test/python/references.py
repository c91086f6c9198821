"""NumPy versions of the ops that NumPy lacks, written plainly from their specifications."""

import numpy as np


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


def mean(x, axes=None, keepdims=False):
    """As `np.mean`, which would warn over nothing."""
    return x.sum(axes, keepdims=keepdims) / np.ones_like(x).sum(axes, keepdims=keepdims)


def rms_norm(x, scale=1, axis=-1, epsilon=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt(mean(x * x, axes, keepdims=True) + epsilon) * scale


def layer_norm(x, scale=1, bias=0, axis=-1, epsilon=1e-5):
    centered = x - mean(x, tuple(range(axis % x.ndim, x.ndim)), keepdims=True)
    return rms_norm(centered, scale, axis, epsilon) + bias


def batch_norm(x, scale, bias, average, variance, epsilon=1e-5):
    channels_last = np.moveaxis(x, 1, -1)
    normal = (channels_last - average) / np.sqrt(variance + epsilon)
    return np.moveaxis(normal * scale + bias, -1, 1)


def attention(q, k, v, mask=None, scale=None, causal=False):
    if q.ndim > 2 and k.ndim > 2 and 1 < k.shape[-3] < q.shape[-3]:
        k, v = (np.repeat(x, q.shape[-3] // k.shape[-3], axis=-3) for x in (k, v))
    scores = q @ k.mT * (scale or max(q.shape[-1], 1) ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return softmax(scores) @ v


def rotary_embedding(x, cos, sin, positions=None, interleaved=False):
    angles = cos + 1j * sin if positions is None else (cos + 1j * sin)[positions]
    if (x.ndim, angles.ndim) == (4, 3):
        angles = angles[:, None]
    pairs = np.arange(angles.shape[-1])
    real, imaginary = (2 * pairs, 2 * pairs + 1) if interleaved else (pairs, pairs + len(pairs))
    turned, result = (x[..., real] + 1j * x[..., imaginary]) * angles, x.copy()
    result[..., real], result[..., imaginary] = turned.real, turned.imag
    return result


def reduce_loss(costs, reduction="mean"):
    return {"none": costs, "sum": costs.sum(), "mean": mean(costs)}[reduction]


def huber_loss(x, target, delta=1.0, reduction="mean"):
    distance = np.abs(x - target)
    costs = np.where(distance <= delta, distance**2 / 2, delta * (distance - delta / 2))
    return reduce_loss(costs, reduction)


def binary_cross_entropy(x, target, reduction="mean"):
    hit, miss = np.maximum(np.log(x), -100), np.maximum(np.log(1 - x), -100)
    return reduce_loss(-(target * hit + (1 - target) * miss), reduction)


def nll_loss(x, labels, weight=None, ignore_index=None, reduction="mean"):
    costs, weights = np.zeros(labels.shape), np.zeros(labels.shape)
    for at, label in np.ndenumerate(labels):
        if label != ignore_index:
            weights[at] = 1 if weight is None else weight[label]
            costs[at] = -x[(*at[:1], label, *at[1:])] * weights[at]
    return costs.sum() / weights.sum() if reduction == "mean" else reduce_loss(costs, reduction)


def cross_entropy(x, *others, **attrs):
    return nll_loss(log_softmax(x, min(x.ndim - 1, 1)), *others, **attrs)


def scatter(x, indices, updates, axis=0, reduction="none"):
    combine = {"none": lambda _, new: new, "add": np.add, "mul": np.multiply}
    combine = (combine | {"max": np.maximum, "min": np.minimum})[reduction]
    result, axis = x.copy(), axis % x.ndim
    is_by_element = indices.ndim == x.ndim and updates.ndim <= x.ndim
    sliced = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    updates = np.broadcast_to(updates, indices.shape if is_by_element else sliced)
    for at, index in np.ndenumerate(indices):
        before = at[:axis] if is_by_element else (slice(None),) * axis
        after = at[axis + 1 :] if is_by_element else ()
        target = (*before, index, *after)
        result[target] = combine(result[target], updates[at if is_by_element else before + at])
    return result


def pad(x, pads, axes=None, mode="constant", value=0):
    axes = range(x.ndim) if axes is None else axes
    crops, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        crops[axis] = slice(max(-before, 0), x.shape[axis] + min(after, 0))
        widths[axis] = (max(before, 0), max(after, 0))
    fill = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x[tuple(crops)], widths, mode, **fill)


class Windows:
    """The geometry of a window that slides over the spatial axes, as a vector for each setting."""

    def __init__(self, x, kernel, strides=1, pads=0, dilations=1, auto_pad="NOTSET"):
        self.sizes = np.array(x.shape[2:])
        rank = len(self.sizes)
        self.kernel, self.strides, self.dilations = (
            np.resize(setting, rank) for setting in (kernel, strides, dilations)
        )
        self.spans = (self.kernel - 1) * self.dilations + 1
        self.before, self.after = np.resize(pads, (2, rank))
        if auto_pad.startswith("SAME"):
            stops = -(-self.sizes // self.strides)
            total = np.maximum((stops - 1) * self.strides + self.spans - self.sizes, 0)
            self.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            self.after = total - self.before

    def stops(self, ceil_mode=False):
        room = (self.sizes + self.before + self.after - self.spans) / self.strides
        starts_inside = np.ceil((self.sizes + self.before) / self.strides)
        stops = np.minimum(np.ceil(room) + 1, starts_inside) if ceil_mode else np.floor(room) + 1
        return tuple(np.maximum(stops, 0).astype(int))

    def taps(self, stop, low, high):
        """Each tap of the window at `stop` that lands in `low..high`, and where it lands."""
        for tap in np.ndindex(*self.kernel):
            position = stop * self.strides + tap * self.dilations - self.before
            if np.all((low <= position) & (position < high)):
                yield tap, tuple(position)


def add_bias(y, bias):
    return y if bias is None else (y.swapaxes(1, -1) + bias).swapaxes(1, -1)


def grouped_matmul(x, matrices):
    return np.hstack(
        [part @ w for part, w in zip(np.hsplit(x, len(matrices)), matrices, strict=True)]
    )


def conv(x, w, bias=None, group=1, **attrs):
    windows = Windows(x, w.shape[2:], **attrs)
    y = np.zeros((len(x), len(w), *windows.stops()), x.dtype)
    for stop in np.ndindex(y.shape[2:]):
        for tap, position in windows.taps(stop, 0, windows.sizes):
            y[:, :, *stop] += grouped_matmul(x[:, :, *position], np.hsplit(w[:, :, *tap].T, group))
    return add_bias(y, bias)


def conv_transpose(x, w, bias=None, group=1, output_padding=0, **attrs):
    windows = Windows(x, w.shape[2:], **attrs)
    full = (windows.sizes - 1) * windows.strides + windows.spans + output_padding
    sizes = np.maximum(full - windows.before - windows.after, 0)
    y = np.zeros((len(x), w.shape[1] * group, *sizes), x.dtype)
    for stop in np.ndindex(x.shape[2:]):
        for tap, position in windows.taps(stop, 0, sizes):
            y[:, :, *position] += grouped_matmul(x[:, :, *stop], np.vsplit(w[:, :, *tap], group))
    return add_bias(y, bias)


def pool(combine, x, kernel_shape, ceil_mode=False, count_include_pad=False, **attrs):
    windows = Windows(x, kernel_shape, **attrs)
    y = np.zeros((*x.shape[:2], *windows.stops(ceil_mode)), x.dtype)
    for stop in np.ndindex(y.shape[2:]):
        inside = [x[:, :, *position] for _, position in windows.taps(stop, 0, windows.sizes)]
        padded = list(windows.taps(stop, -windows.before, windows.sizes + windows.after))
        zeros = [np.zeros(x.shape[:2])] * (len(padded) - len(inside)) if count_include_pad else []
        y[:, :, *stop] = combine(inside + zeros, axis=0)
    return y


def max_pool(x, **attrs):
    return pool(np.max, x, **attrs)


def average_pool(x, **attrs):
    return pool(np.mean, x, **attrs)
