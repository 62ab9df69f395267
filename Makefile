PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python

# Without cached bytecode, each start takes a second longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-exhaustive test-jetpack bench

demo: .venv/.agent
	$(BIN)/crackwatch demo

test: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist worksteal -m "not exhaustive"

test-exhaustive: .venv/.development
	$(BIN)/pytest -n 2 --dist worksteal -m exhaustive

# The agent's own tests on JetPack 6's Python, NumPy and OpenCV.
test-jetpack: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.10 .venv-jetpack
	$(BIN)/uv pip install --quiet --python .venv-jetpack -e ".[test,mavlink]" "numpy<2" "opencv-python-headless==4.8.*"
	.venv-jetpack/bin/pytest -n 2 --dist worksteal --ignore tests/training -m "not (browser or install or lengthy or exhaustive)"

bench: .venv/.development
	$(BIN)/python benchmarks/speed.py

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.agent: pyproject.toml | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.development: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e ".[train,test,lint,mavlink]" --constraint constraints.txt
	touch $@
