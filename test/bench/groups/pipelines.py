"""Twenty more pipelines at odd sizes, against the peers of `kernels`."""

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
    "group_norm": ("group norm and SiLU", 10 * 3 * 96 * 57 * 61, 2 * 3 * 96 * 57 * 61),
    "focal_loss": ("focal loss", 12 * 2003 * 1009, 2 * 2003 * 1009),
    "best_overlap": ("best box overlap", 13 * 3001 * 1009, 5 * 3001 + 4 * 1009),
    "clipped_adam": ("clipped Adam step", 15 * 1000003, 5 * 1000003),
    "bilateral": ("bilateral filter", 62 * 719 * 1279, 2 * 721 * 1281),
    "gated_mlp": ("gated MLP", 1531 * 200 * (6 * 72 + 3), 2 * 1531 * 72 + 3 * 72 * 200),
    "rotary": ("rotary embedding", 1021 * 36 * (6 * 13 + 2), 1021 * 36 * (4 * 13 + 1)),
    "rotation": ("quaternion rotations", 42 * 300007, 10 * 300007),
    "excitation": ("depthwise, excitation", 24 * 2 * 72 * 75**2, 4 * 72 * 75**2),
    "mixture": ("Gaussian mixture", 20011 * 17 * (4 * 13 + 6), 20011 * 14),
}


def cases(options: Options) -> Iterator[Case]:
    for case in cases_of(WORK, options):
        # OpenVINO's result for the mixture has NaNs.
        is_mixture = case.name == WORK["mixture"][0]
        yield (
            case.against([name for name in case.peers if name != "OpenVINO"])
            if is_mixture
            else case
        )
