"""Whatever trains more than once: seeds, comparisons and searches."""
