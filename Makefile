PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

# Many images set this. Each server that starts would then compile all its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmarks constraints

demo: $(INSTALLED)
	$(BIN)/bnserve up --demo --home .bnserve $(ARGS)

# Files keep their order, so that a folder's servers start once. Two processes leave no core for more threads.
test: $(INSTALLED)-dev .venv/old-mlflow
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

# The tests migrate its database, and see it refused. It runs on the libraries of the current one.
.venv/old-mlflow: | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --no-deps \
		mlflow==3.16.1 importlib-metadata==8.7.0 zipp==3.23.0

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable .
	touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev]"
	touch $@ $(INSTALLED)
