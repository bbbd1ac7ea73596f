"""pandas and xarray under a transform. Nothing here loads until the user has imported pandas.

A DataArray can hold a value itself. A Series or DataFrame cannot, so a `Table` stands in for one
that would. The rest of algrad enters through `entry.py`, `attached.py` and `arguments.py`.
"""
