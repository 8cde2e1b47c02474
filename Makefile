# The everyday commands. Each installs what it needs first; CMakePresets.json has the builds.

JOBS ?= $(shell nproc)
BIN := .venv/bin
C_FILES = $(shell find $(wildcard bench examples include src tests tools) -name '*.[ch]')
PYTEST := $(BIN)/python -m pytest -n auto --dist worksteal
FUZZ := PYTHONPATH=tests $(BIN)/python -m fuzz
BENCH := PYTHONPATH=build/python $(BIN)/python
MINUTES ?= 20
CONFIGURE := cmake --log-level=WARNING --preset
BUILD = cmake --build --parallel $(JOBS) --preset
CTEST = ctest --parallel $(JOBS) --preset
LIBRARIES := libnanopb-dev libopenblas-serial-dev libjpeg-dev libpng-dev zlib1g-dev libjansson-dev
MAKEFLAGS += --no-print-directory

.PHONY: all demo test test-all test-published unit-tests lint format corpus published bench clean \
    trained bench-quantization fuzz test-aarch64 coverage node-tests operators screenshot wheel \
    parity packages tools configure lavapipe old-runtimes pytorch-cases sample decoders \
    bench-language-models
.NOTPARALLEL:

all: packages
	$(CONFIGURE) release $(CMAKE_FLAGS)
	$(BUILD) release

demo: all
	@scripts/make-venv.sh requirements/demo.txt
	build/kerf convert examples/digits.onnx -o build/digits.tflite
	$(BIN)/python examples/classify_digits.py build/digits.tflite

wheel: packages
	@scripts/make-venv.sh requirements/wheel.txt
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip wheel . --no-build-isolation --no-deps \
	    --disable-pip-version-check --config-settings build-dir=build/wheel --wheel-dir build/dist

test: override CMAKE_FLAGS += -DKERF_WERROR=ON
test: all unit-tests lint lavapipe
	rm -rf build/sanitize/fuzz/models
	KERF_SEEDS=build/sanitize/fuzz/models $(PYTEST) -m "not slow and not corpus and not published"
	$(FUZZ)

test-all: test test-aarch64 coverage

# Every test, on a build that counts the lines that run.
coverage: all unit-tests tools lavapipe old-runtimes corpus decoders published trained
	@scripts/install-packages.sh llvm
	$(CONFIGURE) coverage
	$(BUILD) coverage
	rm -rf build/coverage/profiles
	$(CTEST) coverage
	KERF_PYTHON=$(CURDIR)/$(BIN)/python KERF=build/coverage/kerf \
	    $(PYTEST) -o pythonpath="tests bench build/coverage/python"
	@scripts/report-coverage.sh build/coverage

fuzz: unit-tests tools
	$(FUZZ) --minutes $(MINUTES)

test-aarch64: packages
	@scripts/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	@scripts/make-sysroot.sh arm64 build/aarch64/sysroot $(LIBRARIES) libjpeg62-turbo-dev \
	    libjpeg62-turbo libpng16-16 libjansson4 libcmocka-dev libcmocka0
	$(CONFIGURE) aarch64
	$(BUILD) aarch64
	$(CTEST) aarch64

test-published: all tools lavapipe published
	$(PYTEST) -m published

unit-tests: configure
	$(BUILD) sanitize
	$(CTEST) sanitize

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

# What PyTorch computes for the small programs of the quick tests; CASES limits it to some.
pytorch-cases:
	@scripts/make-corpus.sh --environment-only
	PYTHONPATH=tests .corpus-env/bin/python -m support.pytorch.record $(CASES)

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

# 150 architectures of timm and transformers, which the tests marked `corpus` then convert too.
sample:
	@scripts/make-corpus.sh --environment-only
	.corpus-env/bin/python bench/export_sample.py .corpus/sample

# Small language models from each exporter, which the tests marked `corpus` then convert too.
decoders:
	@scripts/make-decoders.sh

published:
	@scripts/make-corpus.sh --environment-only
	.corpus-env/bin/python bench/published_models.py .published

old-runtimes:
	@scripts/make-old-runtimes.sh

trained:
	@scripts/make-trained.sh

# A Vulkan driver for the CPU, on which LiteRT's GPU accelerator runs.
lavapipe:
	@scripts/install-packages.sh libvulkan1
	@scripts/make-lavapipe.sh

bench: all corpus tools bench-quantization
	@scripts/make-peers.sh
	$(BENCH) bench/convert_speed.py
	$(BENCH) bench/latency.py
	$(BENCH) bench/sources.py
	$(BENCH) bench/fastest_files.py
	$(BENCH) bench/openvino_speed.py
	$(BENCH) bench/scale.py
	$(BENCH) bench/recurrences.py
	$(BENCH) bench/evaluator.py

bench-quantization: all trained tools
	$(BENCH) bench/quantization.py
	$(BENCH) bench/calibration_speed.py
	$(BENCH) bench/kernel_rates.py

bench-language-models: all tools
	@scripts/make-language-peers.sh
	$(BENCH) bench/language_models.py
	PYTHONPATH=.genai:build/python $(BIN)/python bench/openvino_genai_speed.py
	$(BENCH) bench/language_models.py --billion dynamic int4

parity: all corpus tools
	@scripts/make-onnx2tf.sh
	$(BENCH) bench/onnx2tf_parity.py

clean:
	rm -rf build

packages:
	@scripts/install-packages.sh gcc libc6-dev cmake $(LIBRARIES)

tools:
	@scripts/install-packages.sh g++ time git locales pkg-config chromium qemu-user
	@scripts/make-venv.sh requirements/demo.txt requirements/test.txt requirements/runtimes.txt \
	    requirements/wheel.txt
	@scripts/make-genai.sh

# The sanitized build compiles every C file, tests too, so clang-tidy reads its commands as well.
configure: packages
	@scripts/install-packages.sh libcmocka-dev clang libclang-rt-dev
	$(CONFIGURE) sanitize
