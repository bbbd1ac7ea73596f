"""Short cuts for uncompiled code on plain NumPy arrays. None of them changes a result.

- `kernels` evaluates some operations faster than NumPy's obvious call, with the help of `threads`.
- `record` does the forward half of reverse mode in one function.
- `sweep` tries the backward half with plain arithmetic, and with the cheaper rules in `vjps`.

Each is tested against the general path, and `benchmarks/fast_paths.py` measures what it gains.
"""
