# Every target builds .venv from requirements.lock first, if that or pyproject.toml is newer than it.
PYTHON ?= python3
STAMP := .venv/.installed
OUTER_PATH := $(PATH)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
PYTEST := .venv/bin/pytest
ONE_THREAD := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

# Names the interpreter behind a Python or an environment, and prints nothing if it is too old.
IDENTIFY := import os, sys; sys.version_info < (3, 11) or print(os.path.realpath(sys._base_executable))
PRESENT := $(shell .venv/bin/python -c 'import pip; $(IDENTIFY)' 2>/dev/null)
WANTED := $(shell PATH="$(OUTER_PATH)" $(PYTHON) -c '$(IDENTIFY)' 2>/dev/null)
# .venv is made anew if it does not work, or if PYTHON is given and names another interpreter.
ifeq ($(origin PYTHON),file)
RENEW := $(if $(PRESENT),,renew)
else
RENEW := $(shell test -n "$(PRESENT)" -a "$(PRESENT)" = "$(WANTED)" || echo renew)
endif

.PHONY: renew benchmark rebuild published studies audit bench bench-scale bench-importers bench-gpu test test-long test-cluster test-install test-browser lint docs pictures lock
.NOTPARALLEL:

benchmark: $(STAMP) ## Run what is missing, record it with DVC, and print the leaders of both boards
	.venv/bin/dvc repro

rebuild: $(STAMP) ## The same, from nothing
	.venv/bin/robustsurv prune --all
	.venv/bin/dvc repro

published: $(STAMP) ## The scores that ship in the package, from the finished runs in results/, wide/ and tuned/
	.venv/bin/python -m robustsurv.benchmark.against.shipped $(ARGS)

studies: $(STAMP) ## All studies in params.yaml, or some: make studies STUDIES="shift effects"
	.venv/bin/robustsurv studies $(STUDIES)

audit: $(STAMP)
	.venv/bin/robustsurv audit $(ARGS)

bench: $(STAMP) ## Speed beside auto_LiRPA, a plain PyTorch loop, scikit-survival and lifelines
	$(ONE_THREAD) .venv/bin/python benchmarks/speed.py $(ARGS)

bench-scale: $(STAMP) ## Time and memory up to a million rows and 1,000 columns, or: make bench-scale ARGS="10000 100000"
	$(ONE_THREAD) .venv/bin/python benchmarks/scale.py $(ARGS)

bench-importers: $(STAMP) ## Time to bound 10,000 patients under imported models
	$(ONE_THREAD) .venv/bin/python benchmarks/importers.py $(ARGS)

bench-gpu: $(STAMP) ## The CUDA tests, and then training, bounds and attacks on a GPU beside one core
	.venv/bin/python benchmarks/gpu.py --only
	$(PYTEST) -m cuda tests/test_cuda.py
	$(ONE_THREAD) .venv/bin/python benchmarks/gpu.py $(ARGS)

test: $(STAMP)
	$(PYTEST) -n 2 --dist loadgroup -m "not cluster and not install and not browser and not long"

test-long: $(STAMP) ## Plain Snakemake, clones and rebuilds, and runs that are killed or damaged
	$(PYTEST) -n 2 --dist loadgroup -m long tests/workflow

test-cluster: $(STAMP) ## Needs root, for Debian's Slurm
	PYTHON=.venv/bin/python tests/cluster/run.sh

test-install: $(STAMP) ## Needs python3.14 on the PATH, and downloads the newest libraries
	$(PYTEST) -m install tests/install

test-browser: $(STAMP) ## Needs Chromium, pdftotext and pdflatex
	$(PYTEST) -m browser

lint: $(STAMP)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: $(STAMP) ## The documentation site, in docs/site. A warning is an error
	rm -rf docs/site docs/reference/generated
	.venv/bin/sphinx-build --quiet --fail-on-warning docs docs/site

pictures: $(STAMP) ## The manual's pictures and its table of datasets, from the results
	.venv/bin/python docs/pictures.py

# The CUDA packages are recorded only from an environment that has them.
FREEZE := .venv/bin/python -m pip freeze --all --exclude-editable --exclude pip | sed 's/+.*//'
CUDA := '^(cuda-|nvidia-|triton==)'
lock: ## Record the versions that .venv holds now
	{ grep -E '^(#|-c )' requirements.lock; $(FREEZE) | grep -vE $(CUDA); } > .venv/renewed.lock
	mv .venv/renewed.lock requirements.lock
	if { grep '^#' requirements-cuda.lock; $(FREEZE) | grep -E $(CUDA); } > .venv/renewed.lock; \
	then mv .venv/renewed.lock requirements-cuda.lock; fi

$(STAMP): requirements.lock $(wildcard pyproject.toml requirements-cuda.lock) $(RENEW)
ifdef RENEW
	$(if $(WANTED),,$(error $(PYTHON) is not Python 3.11 or later. Name one that is: make PYTHON=python3.11))
	rm -rf .venv
	"$(WANTED)" -m venv .venv
endif
	.venv/bin/python -m pip install --quiet -r requirements.lock
	.venv/bin/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
