"""Limits on what a model may hold. Nothing is allocated before it is known to fit them."""

from bnserve.errors import LimitError, quote

MAX_CLASSES = 1_000
MAX_TARGET_VALUE = 1e60  # the spread of squared errors takes its fourth power
MAX_STATES = 32_000
MAX_DECISIONS = 100
MAX_UTILITY = 1e30
MAX_PARENTS = 30
MAX_TABLE_CELLS = 2**24
MAX_MODEL_CELLS = 2**26


def check_table_size(node: str, cells: int) -> None:
    if cells > MAX_TABLE_CELLS:
        raise LimitError(
            f"The table of {quote(node)} would have {cells:,} cells; the limit is {MAX_TABLE_CELLS:,}. "
            "Give it fewer parents, or give them fewer states."
        )


def check_model_size(cells: int) -> None:
    if cells > MAX_MODEL_CELLS:
        raise LimitError(f"The model's tables would have {cells:,} cells; the limit is {MAX_MODEL_CELLS:,}.")
