"""Keep NumPy's temporary arrays from going back to the operating system after each use.

Faulting their pages in again takes three times as long as computing a loss in them.
"""

import numpy as np

LARGEST_KEPT = 31 << 20  # bytes; glibc's limit is 32 MB


def keep_freed_memory() -> None:
    """glibc maps a block afresh, page by page, unless it has seen a larger one freed."""
    np.empty(LARGEST_KEPT, np.uint8)
