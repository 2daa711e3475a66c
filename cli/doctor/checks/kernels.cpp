#include "doctor/checks/built_ins.hpp"
#include "doctor/checks/checks.hpp"

namespace margay::doctor {

Verdict check_kernel_names(const config::Config& config) {
  if (const auto mistake = unknown_built_in(config)) return fail(*mistake, "mend `kernel`");
  return pass("no built-in name is wrong; plug-ins and `args` are for `margay doctor --host` on each host");
}

Verdict check_kernels(const LoadedKernels& kernels) {
  if (kernels.mistake) return fail(*kernels.mistake, "mend that, or margay-host will not start");
  if (kernels.obstacle) {
    return warn(
        "they were not loaded: " + *kernels.obstacle,
        "give the config as a file, and install this version's margay-host or name it with --margay-host");
  }
  return pass("they load on the " + kernels.backend + " backend, with their `args` and weights");
}

}  // namespace margay::doctor
