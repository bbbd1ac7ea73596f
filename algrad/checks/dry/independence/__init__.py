"""`independent=`: follows the examples of a batch through a run, to find where they mix.

The run's lineage is interpreted once more, at small integer sizes, on *labels* that say which
example each element depends on. So reshapes, indices and loops over the batch are followed exactly.
"""
