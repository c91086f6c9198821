"""Ten pipelines at odd sizes, written after the tuning, against the peers of `kernels`."""

from collections.abc import Iterator

from case import Case, Options

from groups.kernels import cases_of

WORK = {
    "smoothed_entropy": ("smoothed cross-entropy", 9 * 1543 * 1291, 2 * 1543 * 1291),
    "style_transfer": ("style transfer", 140 * (10 * 8383 + 4 * 3953), 140 * (2 * 8383 + 3953)),
    "best_cosine": ("best cosine", 55 * 2011 * 3019, 27 * (2011 + 3019)),
    "lennard_jones": ("Lennard-Jones energy", 18 * 2531**2, 4 * 2531),
    "haversine": ("haversine", 15 * 700001, 5 * 700001),
    "tone_map": ("tone mapping", 34 * 757 * 1013, 6 * 757 * 1013),
    "similarity": ("structural similarity", 64 * 3 * 507 * 759, 9 * 509 * 761),
    "wave_step": ("3-D wave step", 12 * 99 * 111 * 125, 4 * 101 * 113 * 127),
    "linear_attention": ("linear attention", 7 * 3001 * 24 * (4 * 24 + 8), 4 * 7 * 3001 * 24),
    "sine_network": ("sine network", 50021 * 44 * (2 * 48 + 2), 4 * 50021),
}


def cases(options: Options) -> Iterator[Case]:
    return cases_of(WORK, options)
