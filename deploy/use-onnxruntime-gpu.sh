#!/usr/bin/env bash
# Swaps onnxruntime for onnxruntime-gpu. They share their files, so only one may be installed.
# Usage: deploy/use-onnxruntime-gpu.sh PYTHON [PACKAGE or WHEEL]
set -euo pipefail
python=${1:?give the Python that crackwatch is installed in, such as .venv/bin/python}
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

# Fetched first, so that a failure leaves the CPU package working.
"$python" -m pip download --quiet --dest "$wheels" "${2:-onnxruntime-gpu[cuda,cudnn]}"
"$python" -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
"$python" -m pip install --quiet --no-index --find-links "$wheels" "${2:-onnxruntime-gpu[cuda,cudnn]}"
"$python" -m crackwatch build-engines --backend cuda
