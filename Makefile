# Short for `python tasks.py TASK ARGS`.
PYTHON ?= python3

.PHONY: demo test lint bench check-model
demo test lint bench check-model:
	$(PYTHON) tasks.py $@ $(ARGS)
