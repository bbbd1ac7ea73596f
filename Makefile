# Each target builds the virtual environment that it needs, on first use.
PYTHON ?= python3

.PHONY: demo test test-torch test-windows test-arm lint docs notebooks bench bench-gpu bench-libraries

demo: .venv-demo/ready
	.venv-demo/bin/python examples/digits.py

test: .venv-test/ready
	.venv-test/bin/pytest -q -n auto --dist worksteal

# Only these files are collected, since the others import what this environment lacks.
TORCH_TESTS = $(shell grep -rlE --include='test_*.py' 'LIBRARIES|ENGINES|mark\.torch' tests)

test-torch: .venv-torch/ready
	.venv-torch/bin/pytest -q -m torch --require-torch $(TORCH_TESTS)

# The compiler's tests and the demo, under Wine and under qemu. See docs/platforms.md.
test-windows test-arm: test-%: .venv-%/ready
	tests/emulate.sh $* -m pytest -q tests/compiler algrad/compiler --ignore=algrad/compiler/engines \
		tests/transforms/test_jit.py tests/frontends/test_loops.py
	tests/emulate.sh $* examples/digits.py

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

docs: .venv-test/ready
	.venv-test/bin/sphinx-build -W docs docs/_build

notebooks: .venv-notebooks/ready
	.venv-notebooks/bin/jupyter lab --config=notebooks/.lab/config.py

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/speed.py
	.venv-bench/bin/python benchmarks/wide.py

bench-gpu: .venv-bench/ready
	.venv-bench/bin/python benchmarks/gpu.py

bench-libraries: .venv-libraries/ready
	.venv-libraries/bin/python benchmarks/libraries.py --time

INSTALL_demo = -e . --group demo
INSTALL_test = -e '.[dask,reference]' --group test
INSTALL_torch = -e . --group torch
INSTALL_notebooks = -e '.[notebooks]'
INSTALL_bench = -e . --group bench
INSTALL_libraries = -e . --group libraries

.venv-windows/ready .venv-arm/ready: .venv-%/ready: pyproject.toml tests/emulate.sh
	PYTHON=$(PYTHON) tests/emulate.sh $* setup
	touch $@

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q 'pip>=25.1'
	.venv-$*/bin/python -m pip install -q $(INSTALL_$*)
	touch $@
