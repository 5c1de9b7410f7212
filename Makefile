# Choose the interpreter of a new .venv with: make setup PYTHON=python3.12
BIN := .venv/bin
LOCK := requirements-dev.txt

.PHONY: setup demo test lint lock bench-gpu gpu-wheels

setup:
	@PYTHON="$(PYTHON)" scripts/install-python-packages $(LOCK)
	@scripts/install-opencl-driver $(BIN)/python

demo: setup
	$(BIN)/python configs/demo.py

test: setup
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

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
