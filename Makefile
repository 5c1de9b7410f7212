# Choose the interpreter of a new .venv with: make setup PYTHON=python3.12
BIN := .venv/bin
LOCK := requirements-dev.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-quick test-integrations lint lock bench-gpu gpu-wheels

setup:
	@PYTHON="$(PYTHON)" scripts/install-python-packages $(LOCK)
	@scripts/install-opencl-driver $(BIN)/python

demo: setup
	$(BIN)/python configs/demo.py

# The CUDA tests run on two simulated GPUs, and also on a real one where there is one.
test: setup
	$(PYTEST) -m "$$($(BIN)/tunewright devices | grep -q cuda: || echo not cuda)"
	SIMULATED_GPUS=2 scripts/simulated-gpu $(PYTEST) -m cuda

test-quick: setup
	$(PYTEST) -m "not (ray or slow or cuda)"

# Heavy optional packages go to a folder of their own, where they cannot change the other tests.
test-integrations: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/integrations --group integrations
	PYTHONPATH=.venv/integrations $(BIN)/python -m pytest tests/integrations

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Neither needs `make setup`. docs/gpus.md has what ARGS may hold.
bench-gpu:
	@PYTHON="$(PYTHON)" scripts/bench-gpu $(ARGS)

gpu-wheels:
	@$(or $(PYTHON),python3) scripts/gpu-packages download $(ARGS)

# Keeps the versions already locked. To move them: make lock UPGRADE=--upgrade
lock: setup
	$(BIN)/uv pip compile pyproject.toml --extra tensorflow --extra elf --extra examples --group dev \
		--universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file $(LOCK) $(UPGRADE)
