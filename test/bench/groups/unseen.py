"""Ten pipelines at odd sizes, written after the tuning, against the peers of `kernels`."""

from collections.abc import Iterator
from dataclasses import replace

from case import Case, Options

from groups.kernels import cases_of

WORK = {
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
        wrong = ["OpenVINO"] if case.name == WORK["mixture"][0] else []
        yield replace(
            case, peers={name: it for name, it in case.peers.items() if name not in wrong}
        )
