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
