# Choose the interpreter of a new .venv with: make setup PYTHON=python3.12
BIN := .venv/bin
LOCK := requirements-dev.txt

.PHONY: setup demo test lint lock bench-gpu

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

# Needs no `make setup`. PYTHON names an interpreter that has CuPy already.
bench-gpu:
	@PYTHON="$(PYTHON)" scripts/bench-gpu

# Keeps the versions already locked. To move them: make lock UPGRADE=--upgrade
lock: setup
	$(BIN)/uv pip compile pyproject.toml --extra tensorflow --extra elf --extra examples --group dev \
		--universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --quiet --output-file $(LOCK) $(UPGRADE)
