#pragma once

// Include it before Highway. The tuned loops keep vectors in arrays, which SVE's cannot form, so Arm uses
// NEON.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

#include <hwy/detect_targets.h>

// Ubuntu 22.04 has Highway 0.16, which lacks these two. Its CappedTag also takes no limit above a target's
// width, so tags are spelt HWY_CAPPED.
#ifndef HWY_SVE_256
#define HWY_SVE_256 0
#define HWY_SVE2_128 0
#endif
