#!/bin/sh
# `make setup`: install the locked dependencies and this checkout into .venv, unless that is done.
set -eu
cd "$(dirname "$0")/.."

venv_python=.venv/bin/python
stamp=.venv/installed

fail() {
    printf 'Error: %s\n' "$*" >&2
    exit 1
}

version_of() {
    "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
}

is_supported() {
    [ "$1" = 3.11 ] || [ "$1" = 3.12 ]
}

need_venv_module() {
    "$1" -c 'import venv, ensurepip' 2>/dev/null ||
        fail "$1 lacks the venv module. On Debian or Ubuntu:" \
            "sudo apt install python$(version_of "$1")-venv"
}

choose_python() {
    if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON"; else set -- python3.12 python3.11 python3 python; fi
    [ -n "${PYTHON:-}" ] || set -- "$@" "$HOME"/.local/bin/python3.1[21] # Where uv puts them.
    seen='' without_venv=''
    for candidate; do
        version=$(version_of "$candidate") || continue
        if ! is_supported "$version"; then
            seen="$seen $candidate is $version."
        elif "$candidate" -c 'import venv, ensurepip' 2>/dev/null; then
            printf '%s\n' "$candidate"
            return
        else
            without_venv=$candidate
        fi
    done
    [ -z "$without_venv" ] || need_venv_module "$without_venv"
    fail "cutecamp needs Python 3.11 or 3.12.${seen:- Found none (tried $*).}" \
        "Get one with \`curl -LsSf https://astral.sh/uv/install.sh | sh &&" \
        "~/.local/bin/uv python install 3.12\` and try again, or name one with PYTHON=/its/path."
}

[ "$(uname -s)" = Linux ] ||
    fail "Triton and the CuTe DSL run only on Linux. docs/setup.md covers Windows and macOS."

wanted="$(cat requirements.lock pyproject.toml | cksum) $(pwd -P)"
if version=$(version_of $venv_python); then
    is_supported "$version" ||
        fail ".venv holds Python $version, and cutecamp needs 3.11 or 3.12. Delete it and try again."
    [ "$(cat $stamp 2>/dev/null)" != "$wanted" ] || exit 0
else
    python=$(choose_python)
    "$python" -m venv --clear --without-pip .venv
fi
rm -f $stamp

# pip takes a package whose metadata is there as installed, but writes INSTALLER only once the
# package is whole. Forget any that an interruption left in between.
for metadata in .venv/lib/python*/site-packages/*.dist-info; do
    [ -f "$metadata/INSTALLER" ] || rm -rf "$metadata"
done
if ! $venv_python -m pip --version >/dev/null 2>&1; then
    need_venv_module $venv_python
    $venv_python -m ensurepip --default-pip >/dev/null
fi

echo "Installing into .venv: about 3 GB to download the first time, and 7 GB on disk."
install="$venv_python -m pip install --disable-pip-version-check --no-deps"
{ $install -r requirements.lock && $install --no-build-isolation -e .; } ||
    fail "The install did not finish; pip says why above. Run \`make setup\` again to resume it."
printf '%s\n' "$wanted" >$stamp
