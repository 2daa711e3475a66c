// Stands in for survey_cuda.cpp in a build without CUDA.

#include "device/device.hpp"
#include "probe/survey.hpp"

namespace margay::host {

probe::Report survey_gpus() {
  probe::Report report;
  report.why_no_gpu = why_no_gpu();
  return report;
}

}  // namespace margay::host
