# shellcheck shell=bash
# What .ci/run and .ci/full share. A stage is a function stage_NAME, which installs what it needs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export ORDERENGINE_WERROR=ON
unset PYTHONDONTWRITEBYTECODE # so that only what is imported gets compiled, and once
CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export CMAKE_BUILD_PARALLEL_LEVEL

apt_install() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"
}

need_toolchain() { apt_install g++ python3-dev python3-venv; }

use_venv() { # [GROUP...]
  need_toolchain
  "${PYTHON:-python3}" scripts/prepare.py "$@"
  PATH=$PWD/.venv/bin:$PATH
}

configure() { # NAME [CMAKE OPTION...]
  apt_install doctest-dev
  use_venv
  cmake -S . -B "build/$1" -G Ninja --log-level=WARNING -DORDERENGINE_TESTS=ON -DORDERENGINE_WERROR=ON \
    -DORDERENGINE_CUDA=OFF "${@:2}"
}

run_ctest() { # NAME [CTEST OPTION...]
  ctest --test-dir "build/$1" --output-on-failure --no-tests=error --parallel "$CMAKE_BUILD_PARALLEL_LEVEL" "${@:2}"
}

native_tests() { # NAME [CMAKE OPTION...]
  configure "$@"
  cmake --build "build/$1"
  run_ctest "$1"
}

parallel_pytest() { pytest --numprocesses "$CMAKE_BUILD_PARALLEL_LEVEL" --dist worksteal "$@"; }

configure_emulated() {
  apt_install libboost-context-dev
  configure emulated -DORDERENGINE_EMULATE_CUDA=ON "-DORDERENGINE_OMIT_ISAS=avx512;avx2" -DCMAKE_CXX_FLAGS_RELEASE=-O2
}

build_emulated_library() {
  configure_emulated
  cmake --build build/emulated --target orderengine_emulated
}

# The installed package holds the real kernels, which can't run here. Its tests run on the emulated ones instead.
emulated_cuda_tests() { # [PYTEST OPTION...]
  build_emulated_library
  LD_LIBRARY_PATH=$PWD/build/emulated/tests/emulator parallel_pytest -m cuda "$@"
}

tidy() { # NAME CHECKS [CMAKE OPTION...]
  use_venv lint
  configure "$1" -DCMAKE_BUILD_TYPE=None -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DORDERENGINE_PYTHON=ON \
    -DORDERENGINE_OMIT_ISAS=avx512 -DPython_EXECUTABLE="$PWD/.venv/bin/python" \
    -Dpybind11_DIR="$(python -m pybind11 --cmakedir)" "${@:3}"
  python .ci/first_commands.py "build/$1/compile_commands.json" |
    xargs --delimiter='\n' --max-args=1 --max-procs="$CMAKE_BUILD_PARALLEL_LEVEL" \
      clang-tidy --quiet -p "build/$1" --checks="$2"
}

run_stages() {
  local stage
  for stage; do
    declare -F "stage_$stage" >/dev/null || {
      echo "There is no stage '$stage'; choose from: $(compgen -A function stage_ | sed 's/^stage_//' | xargs)" >&2
      exit 2
    }
  done
  for stage; do
    echo "==== $stage"
    TIMEFORMAT="==== $stage: %0R s (CPU: %0U s user, %0S s system)"
    time ("stage_$stage")
  done
}
