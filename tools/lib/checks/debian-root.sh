# shellcheck shell=bash
# Debian file trees under .cache/, from the servers that this machine's apt uses. Source it after setup.sh.

debian_server() {
  # shellcheck disable=SC2016  # apt expands it.
  apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | head -n 1 | grep .
}

# provide_root FOLDER SUITE PACKAGES MMDEBSTRAP-OPTION...: makes it, unless it was made with these arguments.
provide_root() {
  local folder=$1 suite=$2 packages=$3 recipe=${*:2} server settings launcher=()
  shift 3
  [[ -f $folder/.recipe && $(<"$folder/.recipe") == "$recipe" ]] && return

  # A minimal image starts with no package lists.
  debian_server >/dev/null || refresh_package_lists
  if ! server=$(debian_server); then
    echo "apt has no Debian source here; this command expects Debian 12" >&2
    return 1
  fi
  # mmdebstrap ignores this machine's apt settings, such as its proxy.
  settings=$(apt-config dump Acquire::{http,https,Retries,Check-Date,Check-Valid-Until})
  # What it mounts then goes with it, however it ends.
  ((EUID != 0)) || launcher=(unshare --mount)
  rm -rf --one-file-system "$folder" && mkdir -p "$folder" &&
    quietly "${launcher[@]}" mmdebstrap ${settings:+"--aptopt=$settings"} "--include=$packages" "$@" \
      "$suite" "$folder" "deb $server $suite main" </dev/null &&
    echo "$recipe" >"$folder/.recipe"
}

# in_system ROOT SHARED PLACE FOLDER COMMAND...: runs it in that folder of the root, with this machine's folder
# SHARED, unless that is empty, at PLACE. Its mounts and its processes end with it.
in_system() {
  # shellcheck disable=SC2016  # The inner shell expands them.
  unshare --mount --pid --fork --kill-child sh -ec '
    root=$0 shared=$1 place=$2 folder=$3
    shift 3
    mount --bind "$root" "$root"  # The tests unshare their mounts, which needs / to be a mount point.
    if [ -n "$shared" ]; then mkdir -p "$root$place" && mount --bind "$shared" "$root$place"; fi
    mount --rbind /dev "$root/dev"
    mount --rbind /sys "$root/sys"
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmp "$root/tmp"
    chroot "$root" env -i -C "$folder" PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 HOME=/root \
      DEBIAN_FRONTEND=noninteractive "$@"' "$@"
}
