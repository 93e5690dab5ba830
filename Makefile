PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
READY := .venv/.ready
# The notebooks under the demo profile, with an empty store of their own.
SCRATCH = scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	export FREQDG_PROFILE=demo FREQDG_RUNS=$$scratch/runs FREQDG_RESULTS=$$scratch/results;

.PHONY: repro lab test pytest nbval lint notebooks gpu

repro: $(READY)  ## make [PROFILE=quick] [NOTEBOOK=05_leave_one_out]
	$(if $(PROFILE),.venv/bin/freqdg profile $(PROFILE))
	@[ -e .git ] || .venv/bin/dvc config --local core.no_scm true
	.venv/bin/dvc repro $(if $(NOTEBOOK),notebook@$(NOTEBOOK))

lab: $(READY)
	.venv/bin/jupyter lab notebooks

test: $(READY)  ## two checks at a time, as each leaves a core idle for much of its run
	$(MAKE) -j2 nbval lint pytest

pytest: $(READY)
	.venv/bin/pytest

nbval: $(READY)
	$(SCRATCH) cp -R notebooks reference "$$scratch" && \
		.venv/bin/python tests/nbval_params.py > "$$scratch/params.yaml" && \
		cd "$$scratch" && pytest --nbval-lax --nbval-current-env notebooks

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

notebooks: $(READY)  ## rewrite the outputs of the committed notebooks
	$(SCRATCH) TQDM_DISABLE=1 .venv/bin/jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False --coalesce-streams \
		$(or $(NOTEBOOK:%=notebooks/%.ipynb),notebooks/*.ipynb)

gpu: $(READY)  ## check the CUDA path, then benchmark it
	.venv/bin/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no GPU.')"
	.venv/bin/pytest tests/test_cuda.py
	.venv/bin/freqdg bench --record results/benchmark-gpu.json

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

$(READY): pyproject.toml .venv/pyvenv.cfg
	.venv/bin/pip install --quiet --no-compile --editable ".[pipeline,onnx,test]"
	@# pip would compile on one core. As with pip, a library's uncompilable sample files are no error.
	@.venv/bin/python -W ignore -m compileall -qq -j0 -x '/site-packages/.*/tests/' .venv/lib || true
	touch $@
