"""The benchmark's kernels, as one would write them in PyTorch, with no thought for a compiler."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def mlp(
    x: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor, w3: Tensor, b3: Tensor
) -> Tensor:
    x = functional.linear(x, w1, b1).relu()
    x = functional.linear(x, w2, b2).relu()
    return functional.linear(x, w3, b3)


def gemm(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def batched_gemm(a: Tensor, b: Tensor) -> Tensor:
    return torch.bmm(a, b)


def convolution(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.conv2d(x, weight, bias, padding=1).relu()


def add_norm_gelu(x: Tensor, residual: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.gelu(functional.layer_norm(x + residual, scale.shape, scale, shift))


def softmax(x: Tensor) -> Tensor:
    return x.softmax(dim=-1)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    return scores.softmax(dim=-1) @ v


def nearest_centre(points: Tensor, centres: Tensor) -> Tensor:
    return ((points[:, None] - centres[None]) ** 2).sum(dim=-1).amin(dim=1).sqrt()


def n_body(positions: Tensor, masses: Tensor, softening: float = 0.01) -> Tensor:
    offsets = positions[None] - positions[:, None]
    inverse = torch.rsqrt((offsets * offsets).sum(dim=-1) + softening)
    return (offsets * (masses * inverse**3)[..., None]).sum(dim=1)


def black_scholes(
    spot: Tensor, strike: Tensor, years: Tensor, rate: float = 0.02, volatility: float = 0.3
) -> Tensor:
    def normal_cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + torch.erf(x / math.sqrt(2)))

    spread = volatility * years.sqrt()
    d1 = (torch.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * torch.exp(-rate * years) * normal_cdf(d1 - spread)


def harris(image: Tensor, sensitivity: float = 0.04) -> Tensor:
    def window_sum(x: Tensor) -> Tensor:
        rows = x[:-2] + x[1:-1] + x[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    dx = (across[:-2] + 2 * across[1:-1] + across[2:]) / 8
    dy = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 8
    xx, yy, xy = window_sum(dx * dx), window_sum(dy * dy), window_sum(dx * dy)
    return xx * yy - xy * xy - sensitivity * (xx + yy) ** 2


def rms_gate(x: Tensor, gate: Tensor, scale: Tensor) -> Tensor:
    normal = x * torch.rsqrt((x * x).mean(dim=-1, keepdim=True) + 1e-6)
    return normal * scale * functional.silu(gate)


def cross_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return (q @ k.transpose(-2, -1) * 0.15 + bias).softmax(dim=-1) @ v


def adapter(x: Tensor, down: Tensor, up: Tensor) -> Tensor:
    return x + (x @ down).tanh() @ up


def divergence(p: Tensor, q: Tensor) -> Tensor:
    return (p.softmax(dim=-1) * (p.log_softmax(dim=-1) - q.log_softmax(dim=-1))).sum(dim=-1)


def diffusion(image: Tensor) -> Tensor:
    def flux(slope: Tensor) -> Tensor:
        return slope / (1 + 25 * slope * slope)

    across, down = (
        flux(image[1:-1, 1:] - image[1:-1, :-1]),
        flux(image[1:, 1:-1] - image[:-1, 1:-1]),
    )
    return image[1:-1, 1:-1] + 0.2 * (across[:, 1:] - across[:, :-1] + down[1:] - down[:-1])


def kernel_regression(queries: Tensor, points: Tensor, values: Tensor) -> Tensor:
    weights = torch.exp(-0.5 * ((queries[:, None] - points[None]) ** 2).sum(dim=-1))
    return (weights * values).sum(dim=1) / weights.sum(dim=1)


def correlation(a: Tensor, b: Tensor) -> Tensor:
    a, b = a - a.mean(dim=1, keepdim=True), b - b.mean(dim=1, keepdim=True)
    return (a * b).sum(dim=1) / ((a * a).sum(dim=1) * (b * b).sum(dim=1)).sqrt()


def projection(matrices: Tensor, points: Tensor) -> Tensor:
    moved = (matrices @ points[..., None])[..., 0]
    return moved[:, :2] / moved[:, 2:]


def pooled_convolution(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.max_pool2d(functional.conv2d(x, weight, bias).relu(), 2)


def lstm_cell(x: Tensor, cell: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    enter, keep, new, show = functional.linear(x, weight, bias).chunk(4, dim=1)
    return show.sigmoid() * (keep.sigmoid() * cell + enter.sigmoid() * new.tanh()).tanh()


def group_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.silu(functional.group_norm(x, 8, scale, shift))


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    p = logits.sigmoid()
    agreement = p * targets + (1 - p) * (1 - targets)
    return -((1 - agreement) ** 2 * (agreement + 1e-6).log()).mean(dim=1)


def best_overlap(a: Tensor, b: Tensor) -> Tensor:
    low = torch.maximum(a[:, None, :2], b[None, :, :2])
    high = torch.minimum(a[:, None, :2] + a[:, None, 2:], b[None, :, :2] + b[None, :, 2:])
    sides = (high - low).relu()
    shared = sides[..., 0] * sides[..., 1]
    return (shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared)).amax(dim=1)


def clipped_adam(values: Tensor, slope: Tensor, mean: Tensor, square: Tensor) -> Tensor:
    slope = slope / (slope * slope).sum().sqrt().clamp(min=1)
    mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope * slope
    return values - 0.1 * mean / (square.sqrt() + 1e-8)


def bilateral(image: Tensor) -> Tensor:
    rows, columns = image.shape[0] - 2, image.shape[1] - 2
    near = [image[i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
    weights = [torch.exp(-8 * (each - near[4]) ** 2) for each in near]
    weighted = [weight * each for weight, each in zip(weights, near, strict=True)]
    return sum(weighted[1:], weighted[0]) / sum(weights[1:], weights[0])


def gated_mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return x + (functional.silu(x @ gate) * (x @ up)) @ down


def rotary(x: Tensor, angles: Tensor) -> Tensor:
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], angles.cos(), angles.sin()
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], dim=-1).flatten(-2)


def rotation(quaternions: Tensor, points: Tensor) -> Tensor:
    unit = quaternions / (quaternions * quaternions).sum(dim=1, keepdim=True).sqrt()
    twice = 2 * torch.linalg.cross(unit[:, 1:], points)
    turned: Tensor = points + unit[:, :1] * twice + torch.linalg.cross(unit[:, 1:], twice)
    return turned


def excitation(x: Tensor, weight: Tensor, squeeze: Tensor, excite: Tensor) -> Tensor:
    x = functional.hardswish(functional.conv2d(x, weight, padding=1, groups=x.shape[1]))
    return x * ((x.mean(dim=(2, 3)) @ squeeze).relu() @ excite).sigmoid()[..., None, None]


def mixture(points: Tensor, means: Tensor, scales: Tensor) -> Tensor:
    distances = (((points[:, None] - means) * scales) ** 2).sum(dim=-1)
    return (scales.log().sum(dim=-1) - 0.5 * distances).logsumexp(dim=1)


def smoothed_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    smoothed = 0.9 * targets + 0.1 / logits.shape[1]
    return -(smoothed * logits.log_softmax(dim=1)).sum(dim=1)


def style_transfer(content: Tensor, style: Tensor) -> Tensor:
    def moments(x: Tensor) -> tuple[Tensor, Tensor]:
        mean = x.mean(dim=(2, 3), keepdim=True)
        return mean, (((x - mean) ** 2).mean(dim=(2, 3), keepdim=True) + 1e-5).sqrt()

    (mean, deviation), (new_mean, new_deviation) = moments(content), moments(style)
    return functional.leaky_relu((content - mean) / deviation * new_deviation + new_mean, 0.2)


def best_cosine(queries: Tensor, keys: Tensor) -> Tensor:
    return (functional.normalize(queries, dim=1) @ functional.normalize(keys, dim=1).T).amax(dim=1)


def lennard_jones(positions: Tensor) -> Tensor:
    squares = ((positions[:, None] - positions[None]) ** 2).sum(dim=-1) + 0.8
    sixth = (1 / squares) ** 3
    return torch.where(squares < 6.25, 4 * (sixth * sixth - sixth), 0).sum(dim=1)


def haversine(start: Tensor, end: Tensor) -> Tensor:
    half = ((end - start) / 2).sin() ** 2
    return 12742 * (half[:, 0] + start[:, 0].cos() * end[:, 0].cos() * half[:, 1]).sqrt()


def tone_map(image: Tensor, colours: Tensor) -> Tensor:
    linear = (image @ colours).relu()
    return (linear / (1 + linear.mean(dim=-1, keepdim=True))).sqrt().clamp(max=1)


def similarity(a: Tensor, b: Tensor) -> Tensor:
    def local(x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, 3, stride=1)

    mean_a, mean_b = local(a), local(b)
    squares, product = mean_a**2 + mean_b**2, mean_a * mean_b
    above = (2 * product + 1e-4) * (2 * (local(a * b) - product) + 9e-4)
    return above / ((squares + 1e-4) * (local(a * a) + local(b * b) - squares + 9e-4))


def wave_step(now: Tensor, before: Tensor, speed: Tensor) -> Tensor:
    inner = (slice(1, -1),) * 3
    around = now[2:, 1:-1, 1:-1] + now[:-2, 1:-1, 1:-1] + now[1:-1, 2:, 1:-1]
    around = around + now[1:-1, :-2, 1:-1] + now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2]
    return 2 * now[inner] - before[inner] + speed[inner] ** 2 * (around - 6 * now[inner])


def linear_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k = functional.elu(q) + 1, functional.elu(k) + 1
    return q @ (k.transpose(-2, -1) @ v) / (q * k.sum(dim=-2, keepdim=True)).sum(-1, keepdim=True)


def sine_network(points: Tensor, first: Tensor, second: Tensor, last: Tensor) -> Tensor:
    return ((points @ first).sin() @ second).sin() @ last
