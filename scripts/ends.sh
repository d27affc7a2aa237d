#!/bin/sh
# `make ends`: install the kernel library alone, with the oldest and then the newest versions that
# it allows, and run the tests that need neither a GPU nor the course.
set -eu
cd "$(dirname "$0")/.."

uv=.venv/bin/uv
tests='test_alone test_compiling test_linear_in_pytorch layer/test_llama test_rows'
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

try() {
    $uv venv --quiet --clear --python "$1" "$folder/venv"
    $uv pip install --quiet --python "$folder/venv" --resolution "$2" \
        -r solutions/pyproject.toml --all-extras ./solutions
    $uv pip install --quiet --python "$folder/venv" pytest
    $uv pip freeze --python "$folder/venv" >"$folder/installed"
    grep -E '^(apache-tvm-ffi|cuda-bindings|numpy|nvidia-cutlass-dsl|torch|transformers)=' \
        "$folder/installed"
    if grep -E 'jupyter|ipython' "$folder/installed"; then exit 1; fi
    # shellcheck disable=SC2046,SC2086
    "$folder/venv/bin/pytest" --quiet --noconftest -p no:cacheprovider -m 'not gpu' \
        $(printf 'tests/kernels/%s.py ' $tests)
}

try .venv/bin/python lowest-direct
try "${NEWEST_PYTHON:-.venv/bin/python}" highest
