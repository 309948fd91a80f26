"""What every server does around its slow imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """The garbage collector neither runs in this block, nor later walks what the block has made.

    Libraries make a million objects that never die. Each walk would pause the server for a tenth of a
    second or more, and copy the pages that forked processes share.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
