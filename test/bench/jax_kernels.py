"""The kernels of torch_kernels.py, op for op in JAX, since XLA reads no ONNX."""

import math

import jax
from jax import Array, lax
from jax import numpy as jnp


def mlp(x: Array, w1: Array, b1: Array, w2: Array, b2: Array, w3: Array, b3: Array) -> Array:
    x = jax.nn.relu(x @ w1.T + b1)
    x = jax.nn.relu(x @ w2.T + b2)
    return x @ w3.T + b3


def gemm(a: Array, b: Array) -> Array:
    return a @ b


batched_gemm = gemm


def convolution(x: Array, weight: Array, bias: Array) -> Array:
    return jax.nn.relu(lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None])


def add_norm_gelu(x: Array, residual: Array, scale: Array, shift: Array) -> Array:
    normal = jax.nn.standardize(x + residual, epsilon=1e-5)
    return jax.nn.gelu(normal * scale + shift, approximate=False)


def softmax(x: Array) -> Array:
    return jax.nn.softmax(x)


def attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.softmax(q @ k.mT / math.sqrt(q.shape[-1])) @ v


def nearest_centre(points: Array, centres: Array) -> Array:
    return jnp.sqrt(((points[:, None] - centres[None]) ** 2).sum(axis=-1).min(axis=1))


def n_body(positions: Array, masses: Array, softening: float = 0.01) -> Array:
    offsets = positions[None] - positions[:, None]
    inverse = lax.rsqrt((offsets * offsets).sum(axis=-1) + softening)
    return (offsets * (masses * inverse**3)[..., None]).sum(axis=1)


def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float = 0.02, volatility: float = 0.3
) -> Array:
    def normal_cdf(x: Array) -> Array:
        return 0.5 * (1 + lax.erf(x / math.sqrt(2)))

    spread = volatility * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * jnp.exp(-rate * years) * normal_cdf(d1 - spread)


def harris(image: Array, sensitivity: float = 0.04) -> Array:
    def window_sum(x: Array) -> Array:
        rows = x[:-2] + x[1:-1] + x[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    dx = (across[:-2] + 2 * across[1:-1] + across[2:]) / 8
    dy = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 8
    xx, yy, xy = window_sum(dx * dx), window_sum(dy * dy), window_sum(dx * dy)
    return xx * yy - xy * xy - sensitivity * (xx + yy) ** 2


def rms_gate(x: Array, gate: Array, scale: Array) -> Array:
    normal = x * lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6)
    return normal * scale * jax.nn.silu(gate)


def cross_attention(q: Array, k: Array, v: Array, bias: Array) -> Array:
    return jax.nn.softmax(q @ k.mT * 0.15 + bias) @ v


def adapter(x: Array, down: Array, up: Array) -> Array:
    return x + jnp.tanh(x @ down) @ up


def divergence(p: Array, q: Array) -> Array:
    return (jax.nn.softmax(p) * (jax.nn.log_softmax(p) - jax.nn.log_softmax(q))).sum(axis=-1)


def diffusion(image: Array) -> Array:
    def flux(slope: Array) -> Array:
        return slope / (1 + 25 * slope * slope)

    across, down = (
        flux(image[1:-1, 1:] - image[1:-1, :-1]),
        flux(image[1:, 1:-1] - image[:-1, 1:-1]),
    )
    return image[1:-1, 1:-1] + 0.2 * (across[:, 1:] - across[:, :-1] + down[1:] - down[:-1])


def kernel_regression(queries: Array, points: Array, values: Array) -> Array:
    weights = jnp.exp(-0.5 * ((queries[:, None] - points[None]) ** 2).sum(axis=-1))
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def correlation(a: Array, b: Array) -> Array:
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    return (a * b).sum(axis=1) / jnp.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))


def projection(matrices: Array, points: Array) -> Array:
    moved = (matrices @ points[..., None])[..., 0]
    return moved[:, :2] / moved[:, 2:]


def pooled_convolution(x: Array, weight: Array, bias: Array) -> Array:
    active = jax.nn.relu(lax.conv(x, weight, (1, 1), "VALID") + bias[:, None, None])
    return lax.reduce_window(active, -math.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def lstm_cell(x: Array, cell: Array, weight: Array, bias: Array) -> Array:
    enter, keep, new, show = jnp.split(x @ weight.T + bias, 4, axis=1)
    state = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(enter) * jnp.tanh(new)
    return jax.nn.sigmoid(show) * jnp.tanh(state)


def group_norm(x: Array, scale: Array, shift: Array) -> Array:
    groups = x.reshape(x.shape[0], 8, -1)
    centred = groups - groups.mean(axis=-1, keepdims=True)
    normal = centred * lax.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5)
    return jax.nn.silu(normal.reshape(x.shape) * scale[:, None, None] + shift[:, None, None])


def focal_loss(logits: Array, targets: Array) -> Array:
    p = jax.nn.sigmoid(logits)
    agreement = p * targets + (1 - p) * (1 - targets)
    return -((1 - agreement) ** 2 * jnp.log(agreement + 1e-6)).mean(axis=1)


def best_overlap(a: Array, b: Array) -> Array:
    low = jnp.maximum(a[:, None, :2], b[None, :, :2])
    high = jnp.minimum(a[:, None, :2] + a[:, None, 2:], b[None, :, :2] + b[None, :, 2:])
    sides = jax.nn.relu(high - low)
    shared = sides[..., 0] * sides[..., 1]
    return (shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared)).max(axis=1)


def clipped_adam(values: Array, slope: Array, mean: Array, square: Array) -> Array:
    slope = slope / jnp.maximum(jnp.sqrt((slope * slope).sum()), 1)
    mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope
    return values - 0.1 * mean / (jnp.sqrt(square) + 1e-8)


def bilateral(image: Array) -> Array:
    rows, columns = image.shape[0] - 2, image.shape[1] - 2
    near = [image[i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
    weights = [jnp.exp(-8 * (each - near[4]) ** 2) for each in near]
    weighted = [weight * each for weight, each in zip(weights, near, strict=True)]
    return sum(weighted[1:], weighted[0]) / sum(weights[1:], weights[0])


def gated_mlp(x: Array, gate: Array, up: Array, down: Array) -> Array:
    return x + (jax.nn.silu(x @ gate) * (x @ up)) @ down


def rotary(x: Array, angles: Array) -> Array:
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], jnp.cos(angles), jnp.sin(angles)
    return jnp.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1).reshape(x.shape)


def rotation(quaternions: Array, points: Array) -> Array:
    unit = quaternions / jnp.sqrt((quaternions * quaternions).sum(axis=1, keepdims=True))
    twice = 2 * jnp.cross(unit[:, 1:], points)
    return points + unit[:, :1] * twice + jnp.cross(unit[:, 1:], twice)


def excitation(x: Array, weight: Array, squeeze: Array, excite: Array) -> Array:
    x = lax.conv_general_dilated(x, weight, (1, 1), "SAME", feature_group_count=x.shape[1])
    x = jax.nn.hard_swish(x)
    return x * jax.nn.sigmoid(jax.nn.relu(x.mean(axis=(2, 3)) @ squeeze) @ excite)[..., None, None]


def mixture(points: Array, means: Array, scales: Array) -> Array:
    distances = (((points[:, None] - means) * scales) ** 2).sum(axis=-1)
    return jax.nn.logsumexp(jnp.log(scales).sum(axis=-1) - 0.5 * distances, axis=1)


def smoothed_entropy(logits: Array, targets: Array) -> Array:
    smoothed = 0.9 * targets + 0.1 / logits.shape[1]
    return -(smoothed * jax.nn.log_softmax(logits)).sum(axis=1)


def style_transfer(content: Array, style: Array) -> Array:
    def moments(x: Array) -> tuple[Array, Array]:
        mean = x.mean(axis=(2, 3), keepdims=True)
        return mean, jnp.sqrt(((x - mean) ** 2).mean(axis=(2, 3), keepdims=True) + 1e-5)

    (mean, deviation), (new_mean, new_deviation) = moments(content), moments(style)
    return jax.nn.leaky_relu((content - mean) / deviation * new_deviation + new_mean, 0.2)


def best_cosine(queries: Array, keys: Array) -> Array:
    def normalize(x: Array) -> Array:
        return x / jnp.maximum(jnp.sqrt((x * x).sum(axis=1, keepdims=True)), 1e-12)

    return (normalize(queries) @ normalize(keys).T).max(axis=1)


def lennard_jones(positions: Array) -> Array:
    squares = ((positions[:, None] - positions[None]) ** 2).sum(axis=-1) + 0.8
    sixth = (1 / squares) ** 3
    return jnp.where(squares < 6.25, 4 * (sixth * sixth - sixth), 0).sum(axis=1)


def haversine(start: Array, end: Array) -> Array:
    half = jnp.sin((end - start) / 2) ** 2
    return 12742 * jnp.sqrt(half[:, 0] + jnp.cos(start[:, 0]) * jnp.cos(end[:, 0]) * half[:, 1])


def tone_map(image: Array, colours: Array) -> Array:
    linear = jax.nn.relu(image @ colours)
    return jnp.minimum(jnp.sqrt(linear / (1 + linear.mean(axis=-1, keepdims=True))), 1)


def similarity(a: Array, b: Array) -> Array:
    def local(x: Array) -> Array:
        total: Array = lax.reduce_window(x, 0.0, lax.add, (1, 1, 3, 3), (1, 1, 1, 1), "VALID")
        return total / 9

    mean_a, mean_b = local(a), local(b)
    squares, product = mean_a**2 + mean_b**2, mean_a * mean_b
    above = (2 * product + 1e-4) * (2 * (local(a * b) - product) + 9e-4)
    return above / ((squares + 1e-4) * (local(a * a) + local(b * b) - squares + 9e-4))


def wave_step(now: Array, before: Array, speed: Array) -> Array:
    inner = (slice(1, -1),) * 3
    around = now[2:, 1:-1, 1:-1] + now[:-2, 1:-1, 1:-1] + now[1:-1, 2:, 1:-1]
    around = around + now[1:-1, :-2, 1:-1] + now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2]
    return 2 * now[inner] - before[inner] + speed[inner] ** 2 * (around - 6 * now[inner])


def linear_attention(q: Array, k: Array, v: Array) -> Array:
    q, k = jax.nn.elu(q) + 1, jax.nn.elu(k) + 1
    return q @ (k.mT @ v) / (q * k.sum(axis=-2, keepdims=True)).sum(-1, keepdims=True)


def sine_network(points: Array, first: Array, second: Array, last: Array) -> Array:
    return jnp.sin(jnp.sin(points @ first) @ second) @ last
