#!/bin/sh
# Runs Python for Windows (under Wine) or for 64-bit ARM (under qemu), on x86-64 Linux.
#
#   tests/emulate.sh windows|arm setup          builds the environment in .venv-windows or .venv-arm
#   tests/emulate.sh windows|arm ARGUMENTS...   runs its Python on this checkout
set -eu
cd "$(dirname "$0")/.."
platform=$1
shift
prefix=$PWD/.venv-$platform
version=3.12

# Installs the Debian packages $2... unless the file or command $1 is there.
need() {
    if [ -e "$1" ] || command -v "$1" >/dev/null; then return; fi
    shift
    if [ "$(id -u)" != 0 ]; then
        echo "Install these Debian packages first: $*" >&2
        exit 1
    fi
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
}

# Installs Python for the conda platform $1, and wheels into its folder $2. The rest goes to pip.
install() {
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba first. It fetches Python for $platform from conda-forge." >&2
        exit 1
    fi
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" --platform "$1" -c conda-forge "python=$version"
    packages=$prefix/$2
    shift 2
    "${PYTHON:-python3}" -m pip install -q --no-compile --upgrade --target "$packages" \
        --python-version "$version" --only-binary :all: "$@" . hypothesis mpmath pytest scikit-learn
    rm -r "$packages/algrad" # The checkout is what runs.
}

export PYTHONPATH="$PWD"
export WINEPREFIX="$prefix/wine" WINEDEBUG=-all WINEPATH="Z:$prefix/Library/bin"
# No installer dialogues, Microsoft's own C library, and no debugger window after a crash.
export WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b;winedbg.exe="

case $platform:${1-} in
windows:setup)
    need wine wine wine64
    # pip reads environment markers for the host, so it would miss pytest's need for colorama.
    install win-64 Lib/site-packages --platform win_amd64 colorama
    # Wine 8 lacks a function that the platform module calls through _wmi.
    echo 'import sys; sys.modules["_wmi"] = None' >"$packages/sitecustomize.py"
    wine winecfg -v win10
    ;;
windows:*)
    # Python fails to start on Wine's terminal, so it gets a pipe, which would hide its status.
    exec bash -o pipefail -c 'wine "$@" </dev/null 2>&1 | cat' - "$prefix/python.exe" "$@"
    ;;
arm:setup)
    need qemu-aarch64 qemu-user
    need /usr/aarch64-linux-gnu/lib/libc.so.6 libc6-arm64-cross
    install linux-aarch64 "lib/python$version/site-packages" \
        --platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64 \
        --platform manylinux_2_28_aarch64
    # This script becomes sys.executable, so that subprocesses are emulated too.
    cat >"$prefix/bin/emulated" <<END
#!/bin/sh
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "\$0" "\${0%/*}/python$version" "\$@"
END
    chmod +x "$prefix/bin/emulated"
    ;;
arm:*)
    exec "$prefix/bin/emulated" "$@"
    ;;
*)
    echo "usage: $0 windows|arm setup|ARGUMENTS..." >&2
    exit 2
    ;;
esac
