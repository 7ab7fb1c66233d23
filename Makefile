PYTHON ?= python3
VENV ?= .venv
DEVICE ?= cuda
SIZE ?= big
BIN := $(abspath $(VENV))/bin
SENTENCE := The talks ended without a deal.
SHELL := bash
.SHELLFLAGS := -e -o pipefail -c

.PHONY: demo test lint install bench gpu-check paper

# The main subcommands on generated text, in ./demo, and then a real translation.
demo: export PATH := $(BIN):$(PATH)
demo: $(VENV)/installed
	rm -rf demo && mkdir demo
	cd demo && nmtkit prepare demo-de-en
	cd demo && nmtkit train demo-de-en
	cd demo && nmtkit average-checkpoints runs/demo-de-en --last 3 --out model
	cd demo && nmtkit translate --model model < data/demo-de-en/test.de > test.out
	@echo; echo "Generated test sentences, unseen in training, and their translations:"; echo
	@cd demo && awk 'NR == FNR {source[NR] = $$0; next} FNR <= 5 {print "  " source[FNR] "\n  " $$0 "\n"}' \
		data/demo-de-en/test.de test.out
	cd demo && nmtkit score data/demo-de-en/test.en < test.out
	@echo; echo "A published model translates: $(SENTENCE)"; echo
	@echo "$(SENTENCE)" | nmtkit translate --model google-t5/t5-small --langs en-de \
		|| echo "The Hugging Face hub could not be reached, so the demo ends without this translation."

test: $(VENV)/installed-dev
	env -u PYTHONDONTWRITEBYTECODE "$(BIN)/pytest" -n auto --maxprocesses 4 --dist worksteal -q

lint: $(VENV)/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

install: $(VENV)/installed

# TRANSLATE holds options for translate_speed.py, such as TRANSLATE="--lines 300".
bench: $(VENV)/installed-dev
	"$(BIN)/python" benchmarks/train_speed.py $(if $(NEWS),--news "$(NEWS)")
	"$(BIN)/python" benchmarks/translate_speed.py $(TRANSLATE)
	"$(BIN)/python" benchmarks/fairseq_import.py

gpu-check: $(VENV)/installed
	"$(BIN)/python" benchmarks/gpu_check.py --device $(DEVICE)

# The paper's English to German experiment, on every GPU there is. Run it again to resume.
# SIZE is big, base or fast. PREPARE holds options for `nmtkit prepare`, and TRAIN overrides of the recipe.
paper: export PATH := $(BIN):$(PATH)
paper: RUN := runs/wmt14-en-de-$(SIZE)
paper: $(VENV)/installed
	test -e data/wmt14-en-de/manifest.json || nmtkit prepare wmt14-en-de $(PREPARE) --out data/wmt14-en-de
	nmtkit train wmt14-en-de-$(SIZE) data.corpus=null data.path=data/wmt14-en-de $(TRAIN)
	nmtkit translate --model $(RUN) --split none --no-protect < data/wmt14-en-de/test.en > $(RUN)/newstest2014.de
	nmtkit score data/wmt14-en-de/test.de --metric paper-bleu --metric bleu --lang de < $(RUN)/newstest2014.de
	@echo "Compare paper-bleu with the paper's 28.4 for big, and 27.3 for base."

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	"$(BIN)/pip" install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
