#include "device/cuda/residency.hpp"

#include <gmock/gmock.h>

#include "base/errors.hpp"

namespace margay::host {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void admit(const std::vector<Demand>& demands) { require_resident(demands); }

TEST(Residency, ServicesMayFillTheGpuExactly) {
  EXPECT_NO_THROW(admit({{"a", 44, 132}, {"b", 88, 264}, {"c", 352, 1056}}));
}

TEST(Residency, ARefusalGivesTheNumberThatFits) {
  EXPECT_THAT(
      [] {
        admit({{"a", 133, 132}});
      },
      ThrowsMessage<UsageError>(HasSubstr("a has 133 workers, and 132 fit")));
  EXPECT_THAT(
      [] {
        admit({{"a", 33, 132}, {"b", 900, 1056}});
      },
      ThrowsMessage<UsageError>(HasSubstr("b has 900 workers, and 792 fit")));
  EXPECT_THAT([] { admit({{"a", 1, 0}}); }, ThrowsMessage<UsageError>(HasSubstr("not one worker")));
  EXPECT_THAT(
      [] {
        admit(std::vector<Demand>(33, {"a", 1, 1056}));
      },
      ThrowsMessage<UsageError>(HasSubstr("33 services have workers on this GPU, and 32 fit")));
}

}  // namespace
}  // namespace margay::host
