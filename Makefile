# The everyday commands. Each installs what it needs first; CMakeLists.txt holds the real build.

JOBS ?= $(shell nproc)
BIN := .venv/bin
C_FILES = $(shell find $(wildcard bench examples include src tests tools) -name '*.[ch]')
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal
FUZZ := PYTHONPATH=tests $(BIN)/python -m fuzz
MINUTES ?= 20
CTEST_FLAGS = --parallel $(JOBS) --output-on-failure --no-tests=error
LIBRARIES := libnanopb-dev libopenblas-serial-dev libjpeg-dev libpng-dev zlib1g-dev libjansson-dev
MAKEFLAGS += --no-print-directory

.PHONY: all demo test test-all test-published unit-tests lint format corpus published bench clean \
    trained bench-quantization fuzz test-aarch64 coverage node-tests operators screenshot wheel \
    parity packages tools configure
.NOTPARALLEL:

all: packages
	cmake -S . -B build --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build --parallel $(JOBS)

demo: all
	@scripts/make-venv.sh requirements/demo.txt
	build/kerf convert examples/digits.onnx -o build/digits.tflite
	$(BIN)/python examples/classify_digits.py build/digits.tflite

wheel: packages
	@scripts/make-venv.sh requirements/wheel.txt
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip wheel . --no-build-isolation --no-deps \
	    --disable-pip-version-check --config-settings build-dir=build/wheel --wheel-dir build/dist

test: override CMAKE_FLAGS += -DKERF_WERROR=ON
test: all unit-tests lint
	KERF_SEEDS=build/sanitize/fuzz/models $(PYTEST) -m "not slow and not corpus and not published"
	$(FUZZ)

test-all: test test-aarch64 coverage

# Every test, on a build that counts the lines that run.
coverage: all unit-tests tools corpus published
	@scripts/install-packages.sh llvm
	cmake -S . -B build/coverage --log-level=WARNING -DCMAKE_C_COMPILER=clang -DKERF_WERROR=ON \
	    -DKERF_COVERAGE=ON -DKERF_UNIT_TESTS=ON
	cmake --build build/coverage --parallel $(JOBS)
	rm -rf build/coverage/profiles
	ctest --test-dir build/coverage $(CTEST_FLAGS)
	KERF_PYTHON=$(CURDIR)/$(BIN)/python KERF=build/coverage/kerf \
	    $(PYTEST) -o pythonpath="tests bench build/coverage/python"
	@scripts/report-coverage.sh build/coverage

fuzz: unit-tests tools
	$(FUZZ) --minutes $(MINUTES)

test-aarch64: packages
	@scripts/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@scripts/make-sysroot.sh arm64 build/aarch64/sysroot $(LIBRARIES) libjpeg62-turbo-dev \
	    libjpeg62-turbo libpng16-16 libjansson4 libcmocka-dev libcmocka0
	cmake -S . -B build/aarch64 --log-level=WARNING --toolchain cmake/aarch64.cmake \
	    -DKERF_WERROR=ON -DKERF_UNIT_TESTS=ON
	cmake --build build/aarch64 --parallel $(JOBS) --target unit_tests
	ctest --test-dir build/aarch64 $(CTEST_FLAGS)

test-published: all tools published
	$(PYTEST) -m published

unit-tests: configure
	cmake --build build/sanitize --parallel $(JOBS)
	ctest --test-dir build/sanitize $(CTEST_FLAGS)

lint: tools configure
	@echo $(C_FILES) | xargs $(BIN)/clang-format --dry-run --Werror
	@echo $(filter %.c,$(C_FILES)) | xargs -n 1 -P $(JOBS) $(BIN)/clang-tidy --quiet -p build/sanitize
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

format: tools
	@echo $(C_FILES) | xargs $(BIN)/clang-format -i
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

# These two rewrite files that the tests compare with the code.
node-tests: all tools
	PYTHONPATH=tests $(BIN)/python -m support.node_survey

operators: all tools
	PYTHONPATH=tests $(BIN)/python -m support.operator_page > docs/operators.md
	PYTHONPATH=tests $(BIN)/python -m support.tensor_op_page > docs/tensor-ops.md

# The README's picture of --report.
screenshot: all tools corpus
	@scripts/install-packages.sh fonts-inter fonts-jetbrains-mono
	PYTHONPATH=tests $(BIN)/python -m support.report_picture docs/report.png

corpus:
	@scripts/make-corpus.sh

published:
	@scripts/make-corpus.sh --environment-only
	.corpus-env/bin/python bench/published_models.py .published

trained:
	@scripts/make-trained.sh

bench: all corpus tools bench-quantization
	@scripts/make-peers.sh
	$(BIN)/python bench/convert_speed.py
	$(BIN)/python bench/latency.py
	$(BIN)/python bench/openvino_speed.py
	$(BIN)/python bench/scale.py

bench-quantization: all trained tools
	$(BIN)/python bench/quantization.py
	$(BIN)/python bench/calibration_speed.py
	$(BIN)/python bench/kernel_rates.py

parity: all corpus tools
	@scripts/make-onnx2tf.sh
	PYTHONPATH=build/python $(BIN)/python bench/onnx2tf_parity.py

clean:
	rm -rf build

packages:
	@scripts/install-packages.sh gcc libc6-dev cmake $(LIBRARIES)

tools:
	@scripts/install-packages.sh g++ time git locales pkg-config chromium qemu-user
	@scripts/make-venv.sh requirements/demo.txt requirements/test.txt requirements/runtimes.txt \
	    requirements/wheel.txt

# The sanitized build compiles every C file, tests too, so clang-tidy reads its commands as well.
configure: packages
	@scripts/install-packages.sh libcmocka-dev clang libclang-rt-dev
	cmake -S . -B build/sanitize --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
	    -DCMAKE_C_COMPILER=clang -DKERF_WERROR=ON -DKERF_SANITIZE=ON -DKERF_UNIT_TESTS=ON \
	    -DKERF_FUZZERS=ON
