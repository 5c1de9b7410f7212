# Choose the interpreter of a new .venv with: make setup PYTHON=python3.12
BIN := .venv/bin
LOCK := requirements-dev.txt
# The tests start hundreds of processes, which without bytecode would each compile the source.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/python -m pytest
ON_ALL_CORES := --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
CUDA_FOLDERS = $(sort $(dir $(shell grep -rl --include='*.py' --exclude-dir=integrations mark.cuda tests/*/)))

.PHONY: setup demo test test-plain test-simulated test-quick test-integrations lint lock bench-gpu gpu-wheels

setup:
	@PYTHON="$(PYTHON)" scripts/install-python-packages $(LOCK)
	@scripts/install-opencl-driver $(BIN)/python

demo: setup
	$(BIN)/python configs/demo.py

# Side by side, so that each uses the cores while the other waits.
test: setup
	@$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync --old-file setup test-plain test-simulated

# This includes the CUDA tests where there is a real GPU.
test-plain: setup
	$(PYTEST) $(ON_ALL_CORES) -m "$$($(BIN)/tunewright devices | grep -q cuda: || echo not cuda)"

test-simulated: setup
	SIMULATED_GPUS=2 scripts/simulated-gpu $(PYTEST) -m cuda $(CUDA_FOLDERS)

test-quick: setup
	$(PYTEST) $(ON_ALL_CORES) -m "not (ray or slow or cuda)"

# Heavy optional packages go to a folder of their own, where they cannot change the other tests.
test-integrations: setup
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/integrations --group integrations
	PYTHONPATH="$(CURDIR)/.venv/integrations" $(BIN)/python -m pytest tests/integrations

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
