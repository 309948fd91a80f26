"""Fills the caches that the image ships: numba's kernels and matplotlib's list of fonts."""

import matplotlib.font_manager  # noqa: F401

from bnserve.warmup import warm_everything

if __name__ == "__main__":
    warm_everything()
