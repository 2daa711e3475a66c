# shellcheck shell=bash
# Runs test steps to the end whatever fails, and counts them. Source it after setup.sh.

tally_arguments=()

# step TITLE COMMAND...: a failure is remembered for the count, and returned.
step() {
  local title=$1 started=$SECONDS status=0
  shift
  heading "$title"
  "$@" || status=$?
  echo "($((SECONDS - started)) s)" >&2
  ((status == 0)) || tally_arguments+=(--failed-step "$title")
  return "$status"
}

# build FOLDER [MESON-OPTION...]
build() {
  configure "$@" || return
  # Off a terminal ninja prints a line a file, which would bury the results.
  if [[ -t 1 ]]; then on_huge_pages ninja -C "$1"; else on_huge_pages ninja -C "$1" --quiet; fi
}

# run_suites FOLDER [MESON-TEST-OPTION...]
run_suites() {
  local folder=$1 status=0
  shift
  heading "Testing $folder/"
  mkdir -p "$folder/test-results"
  find "$folder/test-results" -name '*.xml' -delete
  rm -f "$folder"/meson-logs/testlog*.json
  meson test -C "$folder" --no-rebuild --print-errorlogs "$@" || status=$?
  tally_arguments+=(--run "$folder" "$status")
}

# Prints the skips, the failures and the counts, and fails if anything did.
tally() {
  heading "Results"
  "${python:?}" -m checks.tally "${tally_arguments[@]}"
}
