# shellcheck shell=bash
# Checks of the last commit in minimal Debian 12 systems, made anew each time. Source it after debian-root.sh.

fresh=$PWD/.cache/debian-12

# in_fresh FOLDER COMMAND...: runs it in that folder of the system, which sees nothing of the checkout.
in_fresh() {
  local shares=()
  # Only objects that the same compiler made from the same source are taken from it.
  if [[ -x $fresh/usr/bin/ccache ]] && command -v ccache >/dev/null; then
    mkdir -p "$(ccache --get-config cache_dir)"
    shares=("$(ccache --get-config cache_dir)" /root/.cache/ccache)
  fi
  in_system "$fresh" "${shares[0]:-}" "${shares[1]:-}" "$@"
}

# renew [PACKAGE...]: apt and these.
renew() {
  rm -f "$fresh/.recipe"
  provide_root "$fresh" bookworm "apt $*" --variant=apt && add_security_source
}

# Every installed Debian has it, and the RDMA guest's kernel comes from there.
add_security_source() {
  # shellcheck disable=SC2016  # apt expands it.
  apt-get indextargets --format 'deb $(REPO_URI) bookworm-security main' 'Label: Debian-Security' |
    sort -u >>"$fresh/etc/apt/sources.list"
}

clone() { git clone --quiet "file://$PWD" "$fresh/margay"; }

add_packages() {
  quietly in_fresh / sh -ec 'apt-get update; apt-get install -y --no-install-recommends "$@"' sh "$@"
}

check_debian_12() {
  step "Installing Debian 12" renew && step "Cloning" clone || return
  step "Running tools/demo" in_fresh /margay tools/demo
  step "Running tools/test" in_fresh /margay tools/test
}

install_under_opt() {
  quietly in_fresh /margay sh -ec '
    meson setup build --prefix=/opt/margay -Dtests=disabled -Dwerror=true
    meson install -C build'
}

# test_installed PREFIX PYTEST-ARGUMENT...: only the tests and their helpers are brought in.
test_installed() {
  local prefix=$1
  shift
  add_packages python3-pytest python3-numpy iproute2 ethtool mount && mkdir -p "$fresh/check" &&
    cp -r tools/lib/rig tests/support tests/install "$fresh/check" &&
    in_fresh /check/install env PYTHONPATH=/check python3 -m pytest -q --tb=short "--prefix=$prefix" "$@"
}

check_packages() {
  local files built=$PWD/.cache/packages
  step "Installing Debian 12" renew ccache && step "Cloning" clone &&
    step "Building the packages" in_fresh /margay env DEB_BUILD_OPTIONS=terse tools/package || return
  rm -rf "$built" && mkdir "$built" && cp "$fresh"/margay/build-package/*.{deb,changes,buildinfo} "$built"
  step "Running lintian" lintian --fail-on error,warning "$built"/*.changes

  step "Installing under /opt/margay" install_under_opt &&
    step "Removing the clone" rm -r --one-file-system "$fresh/margay" &&
    step "Serving from /opt/margay" test_installed /opt/margay test_installed.py

  # With no build dependencies here, the packages must bring all that they need.
  files=("$built"/{margay-{dpu,host,models,tools,dev},libmargay-client{1,-dev}}_*.deb)
  step "Installing Debian 12 again" renew && step "Copying the packages" cp "${files[@]}" "$fresh/root" &&
    step "Installing the packages" add_packages "${files[@]/#"$built"//root}" || return
  step "Serving as the units would" test_installed /usr package_cases.py
  step "Installing a compiler" add_packages g++ pkgconf &&
    step "Serving from the packages" test_installed /usr test_installed.py
  step "Removing the packages" quietly in_fresh / apt-get purge -y margay-{dpu,host,models,tools,dev} libmargay-client{1,-dev}
}
