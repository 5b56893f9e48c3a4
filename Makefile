PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint docs acceptance bench proving

demo: .venv/.product
	$(BIN)/taylorpg train Swimmer-v5

# Side by side, since the linters use only one core.
test:
	$(MAKE) -j2 lint pytest

pytest: .venv/.dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

acceptance: .venv/.dev
	$(BIN)/pytest -m acceptance -v -s

docs: .venv/.dev
	$(BIN)/python docs/build_api.py

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/order_cost.py
	$(BIN)/python benchmarks/exact_orders.py
	$(BIN)/python benchmarks/large_report.py
	$(BIN)/python benchmarks/sb3_overhead.py

proving: .venv/.proving
	$(BIN)/python benchmarks/prove.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	@# gymnax asks for an older Gymnasium than the one that these tests are for. make acceptance tests it with that.
	$(BIN)/pip install --quiet -c constraints.txt --no-deps gymnax
	@# On every core, where pip uses one. Some packages ship files that do not compile.
	-$(BIN)/python -m compileall -qq -j0 .venv/lib src
	touch $@

.venv/.proving: .venv/.product benchmarks/proving/requirements.txt
	$(BIN)/pip install --quiet -r benchmarks/proving/requirements.txt
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench]'
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/rejax rejax==0.1.3 gymnax==0.0.9
	touch $@
