#!/usr/bin/env bash
# Installs crackwatch as a service on JetPack 6 or 7. Running it again upgrades, and keeps settings and surveys.
set -euo pipefail

usage() {
  cat <<TEXT
Usage: sudo $0 [--bundle DIR] [--cpu-only]    install; from a bundle, with no network
       $0 --make-bundle DIR [--cpu-only]      gather the packages, on a connected Jetson with the same JetPack
       sudo $0 --uninstall                    remove the program; settings and surveys stay
TEXT
}
fail() { echo "install.sh: $*" >&2; exit 1; }

here=$(cd "$(dirname "$0")" && pwd)
checkout=$(realpath "$here/../..")
home=/opt/crackwatch settings=/etc/crackwatch/crackwatch.yaml unit=/etc/systemd/system/crackwatch.service
python=/usr/bin/python3  # JetPack's TensorRT and OpenCV are built for this one
action=install bundle='' extras=mavlink,tensorrt
while [ $# -gt 0 ]; do
  case $1 in
    --bundle) bundle=$(realpath "${2:?--bundle needs a folder}"); shift ;;
    --make-bundle) action=make_bundle bundle=$(realpath -m "${2:?--make-bundle needs a folder}"); shift ;;
    --cpu-only) extras=mavlink ;;
    --uninstall) action=uninstall ;;
    -h | --help) usage; exit ;;
    *) usage >&2; exit 2 ;;
  esac
  shift
done
export PATH="/usr/local/cuda/bin:$PATH:/usr/sbin" DEBIAN_FRONTEND=noninteractive  # pycuda compiles against CUDA

service() { if [ -d /run/systemd/system ]; then systemctl "$@"; fi; }

system_packages() {
  local wanted=(python3-venv gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad)
  [ ! -e /etc/nv_tegra_release ] || wanted+=(nvidia-l4t-gstreamer nvidia-opencv)
  [ "$extras" = mavlink ] || wanted+=(python3-dev g++ python3-libnvinfer nvidia-cuda-dev)
  echo "${wanted[@]}"
}

# Ubuntu 22.04's pip lets the system's old `packaging` hide the one that a build needs.
newer_pip() { "$1/bin/python" -m pip install --quiet 'pip>=24'; }

check_system() {
  command -v gst-launch-1.0 >/dev/null || fail "GStreamer is missing; install $(system_packages)"
  if [ -e /etc/nv_tegra_release ]; then
    for element in nvarguscamerasrc nvvidconv nvv4l2decoder; do
      gst-inspect-1.0 --exists $element || fail "GStreamer has no $element; install nvidia-l4t-gstreamer"
    done
  fi
  [ "$extras" = mavlink ] || "$python" -c 'import tensorrt' || fail "TensorRT is missing; install nvidia-jetpack, or use --cpu-only"
}

check_pycuda_can_compile() {
  [ "$extras" != mavlink ] || return 0
  command -v nvcc >/dev/null || fail "pycuda needs nvcc; install nvidia-cuda-dev, or use --cpu-only"
  for header in cuda.h cudaProfiler.h curand.h; do
    [ -e "$(dirname "$(command -v nvcc)")/../include/$header" ] || fail "pycuda needs $header; install nvidia-cuda-dev"
  done
}

check_version() {  # module, least version, advice
  "$home/bin/python" -c "import sys, $1; sys.exit([*map(int, $1.__version__.split('.')[:2])] < [${2/./, }])" ||
    fail "it needs $1 $2 or later; $3"
}

make_bundle() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$bundle/debs"
  rm -f "$bundle"/wheels/crackwatch-*.whl
  "$python" -m venv "$scratch"
  check_pycuda_can_compile
  newer_pip "$scratch"
  "$scratch/bin/pip" wheel --quiet --wheel-dir "$bundle/wheels" "${checkout}[$extras]"
  # These are what a JetPack image lacks for a virtual environment.
  (cd "$bundle/debs" && apt-get download -qq python3-venv "$(basename "$(realpath "$python")")-venv" python3-pip-whl python3-setuptools-whl)
  echo "Copy $bundle and this checkout to the device, and run there: sudo deploy/jetson/install.sh --bundle DIR"
}

install() {
  [ "$(id -u)" = 0 ] || fail "run it with sudo"
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || fail "it needs Python 3.10, so JetPack 6 or later"
  local from=("${checkout}[$extras]")
  if [ -n "$bundle" ]; then
    local wheel=("$bundle"/wheels/crackwatch-*.whl)
    [ -f "${wheel[0]}" ] || fail "$bundle is not a bundle; make one with --make-bundle"
    from=(--no-index --find-links "$bundle/wheels" "${wheel[0]}[$extras]")
    "$python" -c 'import ensurepip' 2>/dev/null || dpkg --install "$bundle"/debs/*.deb
  else
    apt-get update -qq
    # shellcheck disable=SC2046
    apt-get install -y -qq --no-install-recommends $(system_packages) >/dev/null
    check_pycuda_can_compile
  fi
  check_system

  service stop crackwatch 2>/dev/null || true
  "$python" -m venv --system-site-packages "$home"  # so that JetPack's OpenCV and TensorRT are used
  [ -n "$bundle" ] || newer_pip "$home"  # a bundle's packages are already built
  "$home/bin/pip" install --quiet "${from[@]}"
  "$home/bin/pip" install --quiet --force-reinstall --no-deps "${from[@]}"  # the version number may be the same
  check_version cv2 4.8 "install nvidia-opencv, and remove Ubuntu's python3-opencv"
  check_version PIL 10.4 "run: $home/bin/pip install --upgrade pillow"
  ln -sf "$home/bin/crackwatch" /usr/local/bin/crackwatch

  id crackwatch >/dev/null 2>&1 || useradd --system --home-dir /var/lib/crackwatch --shell /usr/sbin/nologin crackwatch
  for group in video render dialout; do
    if getent group $group >/dev/null; then usermod --append --groups $group crackwatch; fi
  done
  command install -d -m 750 -o crackwatch -g crackwatch /var/lib/crackwatch /var/cache/crackwatch
  command install -d -m 750 -g crackwatch /etc/crackwatch
  if [ ! -e $settings ]; then
    command install -m 640 -g crackwatch "$here/csi.yaml" $settings
    [ "$extras" != mavlink ] || sed -i 's/^backend: .*/backend: cpu/' $settings
  fi
  command install -m 644 "$checkout/systemd/crackwatch.service" $unit
  (cd / && runuser -u crackwatch -- env XDG_CACHE_HOME=/var/cache "$home/bin/crackwatch" build-engines --config $settings)
  service daemon-reload
  service enable --now crackwatch
  echo "Installed. Edit $settings, then: sudo systemctl restart crackwatch"
}

uninstall() {
  [ "$(id -u)" = 0 ] || fail "run it with sudo"
  service disable --now crackwatch 2>/dev/null || true
  rm -rf $home /var/cache/crackwatch $unit /usr/local/bin/crackwatch
  service daemon-reload
  echo "Removed. The settings in /etc/crackwatch, the surveys in /var/lib/crackwatch and their owner are kept."
}

$action
