#!/usr/bin/env bash
# Builds the native kernels for aarch64 and tests them under qemu, as a Cortex-A53. Its timings mean nothing.
# It needs Debian's qemu-user and g++-aarch64-linux-gnu, and keeps what it downloads in .venv/arm.
set -euo pipefail
cd "$(dirname "$0")/.."
arm=$PWD/.venv/arm
for program in qemu-aarch64 aarch64-linux-gnu-g++; do
    command -v $program > /dev/null || { echo "run: sudo apt install qemu-user g++-aarch64-linux-gnu" >&2; exit 1; }
done

[ -d "$arm/root" ] || tools/unpack_debian.sh "$arm/root" bookworm arm64 python3.11 libpython3.11-dev libstdc++6
if [ ! -d "$arm/packages" ]; then
    .venv/bin/pip install --quiet --target "$arm/packages" --python-version 3.11 --only-binary=:all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        . pytest scikit-learn scipy pandas trustme httpx
    .venv/bin/pip install --quiet --target "$arm/cobs" cobs # it falls back to plain Python
    .venv/bin/python -m compileall -q "$arm/root/usr/lib/python3.11" > /dev/null || true
fi

cat > "$arm/python" <<WRAPPER
#!/bin/sh
export PYTHONHOME="$arm/root/usr" PYTHONEXECUTABLE="$arm/python" PYTHONPATH="$PWD:$arm/packages:$arm/cobs"
exec qemu-aarch64 -cpu cortex-a53 -L "$arm/root" "$arm/root/usr/bin/python3.11" "\$@"
WRAPPER
chmod +x "$arm/python"
unset OPENBLAS_CORETYPE
export LAMPYR_CACHE=$arm/kernels CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ CFLAGS=-I$arm/root/usr/include

"$arm/python" -m lampyr compile | grep "are built"

echo "== The hot loops use NEON"
for module in firefly gmm sound; do
    library=$("$arm/python" -c "from kernels.loading.modules import load; print(load('kernels.$module').__file__)")
    count=$(aarch64-linux-gnu-objdump -d "$library" | grep -cE '\bf(mla|add|mul)\s+v[0-9]+\.4s') # fails at 0
    echo "$module: $count additions and multiplications of four floats at once"
done

echo "== The kernels, the decoders, and a gateway from a pseudo-terminal to a file"
"$arm/python" -m pytest -q tests/kernels --ignore tests/kernels/test_loading.py \
    tests/gateway/test_{binary,text,conditioning}.py tests/test_formats.py -k "not collector" \
    tests/lampyr/test_run.py::test_the_running_gateway_holds_no_numba
