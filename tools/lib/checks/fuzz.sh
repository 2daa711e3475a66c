# shellcheck shell=bash disable=SC2034,SC2154  # Some variables are shared with setup.sh and the commands.
# Builds the libFuzzer targets and runs them. Source it after steps.sh.

fuzz_packages=(clang-16 libclang-rt-16-dev)

build_fuzzers() {
  CXX='ccache clang++-16' configure build-fuzz -Dbuildtype=plain -Db_sanitize=address,undefined -Db_lundef=false \
    -Dcuda=disabled -Dmodels=disabled -Ddpu=enabled -Dhost=enabled -Dtests=enabled "${in_one_piece[@]}" \
    -Dcpp_args='-g1 -fsanitize=fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS' &&
    on_huge_pages ninja -C build-fuzz --quiet fuzzers
}

check_fuzzers() {
  step "Building the fuzzers in build-fuzz/" build_fuzzers && run_suites build-fuzz --suite=fuzz
}
