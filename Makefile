# Thin entry points over the CMake presets. `make help` lists them.

MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
CHECKED_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
PRESET ?= test
PYTHON ?= python3
SECONDS ?= 600
JOBS ?= $(shell nproc)

BIN = .venv/bin
SLUICE = build/$(PRESET)/bin/sluice

.PHONY: build run package deps test check-model lint fuzz gpu-bundle clean help preset

build: deps ## build build/release/bin/sluice
	@$(MAKE) --no-print-directory preset PRESET=release

run: build ## serve MODEL, with the options in ARGS
	build/release/bin/sluice serve $(MODEL) $(ARGS)

package: build ## write the Debian packages to build/release
	@tools/install_packages.sh package
	cd build/release && cpack

deps: ## install the system packages that are missing
	@tools/install_packages.sh build

test: .venv/tests ## run the tests; PRESET=sanitize runs them under ASan and UBSan
	@$(MAKE) --no-print-directory preset
	ctest --test-dir build/$(PRESET) --parallel $(JOBS) --output-on-failure
	$(BIN)/pytest --quiet --binary=$(SLUICE)

check-model: .venv/tools ## compare CHECKED_MODEL with transformers and tokenizers, and int8 with bf16
	@$(MAKE) --no-print-directory preset
	$(BIN)/python tools/compare_tokenizer.py $(CHECKED_MODEL) --binary $(SLUICE)
	$(BIN)/python tools/compare_transformers.py $(CHECKED_MODEL) --binary $(SLUICE)
	$(BIN)/python tools/compare_perplexity.py $(CHECKED_MODEL) LICENSE --binary $(SLUICE)
	$(BIN)/pytest --quiet --binary=$(SLUICE) --model=$(CHECKED_MODEL) tests/e2e/test_exact_results.py

lint: .venv/tools ## check formatting, and run clang-tidy, ruff, mypy and shellcheck
	@tools/install_packages.sh lint
	cmake --preset test --log-level=WARNING
	git ls-files '*.c' '*.h' '*.cpp' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror
	$(BIN)/python tools/run_clang_tidy.py build/test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	git grep -lE '^#!.*(ba)?sh$$' | xargs shellcheck

fuzz: ## fuzz TARGET, a folder's name in tests/fuzz/seeds, for SECONDS
	$(if $(TARGET),,$(error set TARGET to one of: $(notdir $(wildcard tests/fuzz/seeds/*))))
	@tools/install_packages.sh build test fuzz
	cmake --preset fuzz --log-level=WARNING -DSLUICE_FUZZ_SECONDS=$(SECONDS)
	cmake --build build/fuzz --parallel $(JOBS) --target run_$(TARGET)_fuzz

gpu-bundle: ## write build/gpu-bundle, which runs the tests on a host with a GPU
	@tools/install_packages.sh build test
	@$(MAKE) --no-print-directory preset PRESET=test TARGET=gpu-bundle

clean: ## remove everything that was built
	rm -rf build .venv

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

preset:
	cmake --preset $(PRESET) --log-level=WARNING
	cmake --build build/$(PRESET) --parallel $(JOBS) --target $(or $(TARGET),all)

.venv/tests: tests/requirements.txt tools/install_packages.sh
	@tools/install_packages.sh build test
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r tests/requirements.txt
	@touch $@

.venv/tools: tools/requirements.txt .venv/tests
	$(BIN)/pip install --quiet -r tools/requirements.txt
	@touch $@
