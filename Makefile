PYTHON ?= python3
BIN := .venv/bin
BIOME ?= .venv/biome/bin/biome
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: demo test test-system test-all test-opencl check-kernels lint

demo: .venv/has-core
	$(BIN)/ckflow run mobilenets-demo.yaml --yes

# Needs no ../shared and no system tools.
test: .venv/has-test
	$(PYTEST) -m "not system" tests/unit tests/integration

# The rest: tests/system, and the tests that are marked `system` elsewhere.
# A third worker uses the CPU while the others wait on servers, durations and the emulated board.
test-system: .venv/has-test
	$(PYTEST) -n 3 -m system

test-all: test test-system

# The quick tests that lean on the OpenCL driver, to run again on another: CKFLOW_TEST_OPENCL=PATH make test-opencl
test-opencl: .venv/has-test
	$(PYTEST) -m "not system" tests/integration/opencl tests/integration/mobilenets/test_generated.py \
		$(wildcard tests/integration/*/test_tune_kernel.py) tests/integration/programs/test_activation.py tests/integration/programs/test_gemm.py

# Fails if a kernel's speed over its peer's has fallen below this device's record. A GPU's peers need PyTorch too.
check-kernels: .venv/has-benchmarks
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.kernels --check

lint: .venv/has-lint $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

# It lints the report's script and styles. Neither PyPI nor Debian has it.
.venv/biome/bin/biome: | .venv/has-core
	micromamba create -q -y -p "$(CURDIR)/.venv/biome" -c conda-forge biome=2.4

.venv/has-core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install -q -e '.[$*]'
	touch $@
