"""Code in components, notebooks and scripts without an extension."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from localizer.index.embedded_code import extract_cells, extract_scripts
from localizer.index.file_kinds import detect_script_language

CODE = ["%matplotlib inline\n", "def plot_trend(frame):\n", '    return frame["é"].mean()']
OUTPUT = {"data": {"image/png": random.Random(0).randbytes(3 << 20).hex(), "source": ["zebra"]}}
CELLS = [
    {"cell_type": "markdown", "source": "Seasonal\ndef prose(): pass"},
    {"source": CODE, "outputs": [OUTPUT], "cell_type": "code"},
]


@pytest.mark.parametrize(("indent", "newline"), [(1, "\n"), (2, "\r\n"), (None, "\n")])
def test_a_notebook_has_the_functions_of_its_cells_at_the_lines_of_its_file(
    localizer, shop, indent, newline
):
    text = json.dumps({"cells": CELLS, "nbformat": 4}, indent=indent).replace("\n", newline)
    shop.commit({"analysis/trend.ipynb": text})
    engine = localizer(shop)
    result = engine.locate("`plot_trend` is not seasonal")
    [method] = [method for method in result.methods if method.path == "analysis/trend.ipynb"]
    assert (result.files[0].path, method.name) == ("analysis/trend.ipynb", "plot_trend")
    lines = text.split("\n")
    assert (
        "def plot_trend" in lines[method.start_line - 1] and "mean()" in lines[method.end_line - 1]
    )
    assert engine.locate("zebra").confidence == 0


@given(st.lists(st.text(), max_size=4), st.booleans(), st.integers(0, 300), st.binary(max_size=5))
def test_extraction_keeps_every_offset(lines, is_code, length, suffix):
    cell = {"cell_type": "code" if is_code else "markdown", "source": lines}
    notebook = json.dumps({"cells": [cell]}, ensure_ascii=False).encode()
    for source in (notebook, notebook[:length] + suffix, b"<script>" + notebook):
        assert len(extract_cells(source)) == len(extract_scripts(source)) == len(source)


@pytest.mark.parametrize(
    ("first_line", "language"),
    [
        (b"#!/bin/sh -e\r", "shell"),
        (b"#! /usr/bin/env -S LC_ALL=C bash -u", "shell"),
        (b"#!/usr/bin/python3.12", "python"),
        (b"#!/usr/bin/env Rscript", "r"),
        (b"#!/usr/bin/make -f", None),
        (b"# bash", None),
    ],
)
def test_the_first_line_names_a_scripts_language(first_line, language):
    assert detect_script_language(first_line + b"\nsh\n") == language
