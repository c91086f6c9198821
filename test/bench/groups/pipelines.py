"""Ten more pipelines at odd sizes, against the peers of `kernels`."""

from collections.abc import Iterator

from case import Case, Options

from groups.kernels import cases_of

WORK = {
    "rms_gate": ("RMS norm and gate", 8 * 1531 * 1237, 3 * 1531 * 1237),
    "cross_attention": ("cross-attention", 5 * 301 * 613 * (4 * 40 + 7), 5 * 80 * (301 + 613)),
    "adapter": ("low-rank adapter", 2003 * 517 * (4 * 11 + 1), 2 * 2003 * 517),
    "divergence": ("KL divergence", 18 * 1237 * 2003, 2 * 1237 * 2003),
    "diffusion": ("anisotropic diffusion", 15 * 1013 * 1789, 2 * 1013 * 1789),
    "kernel_regression": ("kernel regression", 20 * 2003 * 1511, 6 * (2003 + 1511)),
    "correlation": ("row correlations", 10 * 3001 * 1013, 2 * 3001 * 1013),
    "projection": ("3×3 projections", 17 * 200003, 14 * 200003),
    "pooled_convolution": (
        "5×5 convolution, pool",
        2 * 25 * 12 * 40 * 89**2,
        12 * 93**2 + 40 * 44**2,
    ),
    "lstm_cell": ("LSTM cell", 1021 * 173 * (8 * 211 + 13), 1021 * (211 + 346) + 692 * 211),
}


def cases(options: Options) -> Iterator[Case]:
    return cases_of(WORK, options)
