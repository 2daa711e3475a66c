# shellcheck shell=bash disable=SC2034,SC2154  # The package lists are shared with setup.sh and the commands.
# Builds for 64-bit Arm, and runs the result under qemu-user. Source it after steps.sh.

source tools/lib/checks/debian-root.sh

arm_packages=(g++-aarch64-linux-gnu qemu-user mmdebstrap meson ninja-build pkgconf python3-pytest)
sysroot=$PWD/.cache/arm64

provide_sysroot() {
  local package link libraries=(libc6-dev libstdc++6 libgtest-dev libgmock-dev) mode=root
  for package in "${build_packages[@]}"; do
    [[ $package != *-dev ]] || libraries+=("$package")
  done
  ((EUID == 0)) || mode=chrootless
  provide_root "$sysroot" bookworm "${libraries[*]}" --variant=extract --architectures=arm64 "--mode=$mode" ||
    return
  # An absolute link would lead to this machine's own library.
  while IFS= read -r -d '' link; do
    ln -sfnr "$sysroot$(readlink "$link")" "$link" || return
  done < <(find "$sysroot" -name '*.so*' -lname '/*' -print0)
}

# configure_for_arm FOLDER COMPILER [MESON-OPTION...]
configure_for_arm() {
  local folder=$1 compiler=$2
  shift 2
  mkdir -p "$folder"
  printf "[constants]\nsysroot = '%s'\ncompiler = '%s'\n" "$sysroot" "$compiler" >"$folder/local.ini"
  configure "$folder" --cross-file tools/lib/aarch64.ini --cross-file "$folder/local.ini" \
    -Ddpu=enabled -Dcuda=disabled -Dmodels=disabled -Dwerror=true "$@"
}

build_for_arm() {
  # No optimisation, which compiles fastest. The tests of the group's loop need the host side too.
  configure_for_arm build-arm aarch64-linux-gnu-g++ -Dbuildtype=plain -Dhost=enabled -Dtests=enabled \
    "${in_one_piece[@]}" &&
    on_huge_pages ninja -C build-arm --quiet dpu_nf/margay-nf tests/unit/{loop-test,net-test,plan-test,shared-test}
}

# serve_from_arm HOST-BUILD: sockperf's tests, on a build folder whose margay-nf is the emulated one.
serve_from_arm() {
  local mixed=build-arm/mixed status=0
  heading "Serving from an Arm margay-nf and this machine's margay-host"
  rm -rf "$mixed"
  mkdir -p "$mixed/dpu_nf"
  ln -sr "$1/host_gpu" "$mixed/host_gpu"
  printf '#!/bin/bash\nexec qemu-aarch64 -cpu cortex-a72 -L %q %q "$@"\n' \
    "$sysroot" "$PWD/build-arm/dpu_nf/margay-nf" >"$mixed/dpu_nf/margay-nf"
  chmod +x "$mixed/dpu_nf/margay-nf"
  MARGAY_BUILD_DIR=$PWD/$mixed "$python" -B -m pytest -p no:cacheprovider -q -ra --tb=short \
    --junit-xml "$mixed/test-results/sockperf.xml" tests/system/test_sockperf.py -k tap || status=$?
  tally_arguments+=(--run "$mixed" "$status")
}

# check_arm HOST-BUILD: that folder holds this machine's margay-host.
check_arm() {
  step "Fetching Debian 12's Arm libraries" provide_sysroot || return
  step "Building build-arm/" build_for_arm || return
  MARGAY_EMULATED=1 run_suites build-arm loop net plan shared
  serve_from_arm "$1"
}
