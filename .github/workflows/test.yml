name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  # What `make test-windows` and `make test-arm` run under emulation, on real machines.
  compiler:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e . hypothesis mpmath pytest scikit-learn
      - run: python -m pytest -q tests/compiler algrad/compiler --ignore=algrad/compiler/engines tests/transforms/test_jit.py tests/frontends/test_loops.py
      - run: python examples/digits.py

  colab:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      VERSIONS: numpy==2.1.3 llvmlite==0.44.0 numba==0.61.2
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install Colab's versions
        run: xargs python -m pip install <<<"$VERSIONS"
      - run: python -m pip install . hypothesis markdown-it-py mpmath pytest
      - name: Check that they are still there
        run: for version in $VERSIONS; do python -m pip freeze | grep -Fx "$version"; done
      - name: Run Numba and jit in one process
        run: >-
          python -W error -c "import algrad, numba, numpy;
          assert algrad.jit(numpy.cos)(0.0) == numba.njit(lambda x: numpy.cos(x))(0.0) == 1"
      - run: python -m pytest -q tests/test_docs.py -k README
      - run: python -m pytest -q tests/compiler algrad/compiler --ignore=algrad/compiler/engines tests/transforms/test_jit.py tests/frontends/test_loops.py
