#include "device/cuda/residency.hpp"

#include <gmock/gmock.h>

#include "base/errors.hpp"

namespace margay::host {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void admit(const std::vector<Demand>& demands) { require_resident(demands, 132); }

TEST(Residency, ServicesMayFillTheGpuExactly) {
  EXPECT_NO_THROW(admit({{"c", 352, 8}, {"a", 44, 1}, {"b", 88, 2}}));
}

/// Half a multiprocessor holds one third and no more, though the shares add up to less than the GPU.
TEST(Residency, AWorkerCannotSpanMultiprocessors) {
  EXPECT_NO_THROW(admit({{"halves", 132, 2}, {"thirds", 132, 3}}));
  EXPECT_THAT(
      [] {
        admit({{"halves", 132, 2}, {"thirds", 133, 3}});
      },
      ThrowsMessage<UsageError>(HasSubstr("halves has 132 workers, and 131 fit")));
}

TEST(Residency, ARefusalGivesTheNumberThatFits) {
  EXPECT_THAT(
      [] {
        admit({{"a", 133, 1}});
      },
      ThrowsMessage<UsageError>(HasSubstr("a has 133 workers, and 132 fit")));
  EXPECT_THAT(
      [] {
        admit({{"a", 33, 1}, {"b", 900, 8}});
      },
      ThrowsMessage<UsageError>(HasSubstr("b has 900 workers, and 792 fit")));
  EXPECT_THAT([] { admit({{"a", 1, 0}}); }, ThrowsMessage<UsageError>(HasSubstr("not one worker")));
  EXPECT_THAT(
      [] {
        admit(std::vector<Demand>(33, {"a", 1, 8}));
      },
      ThrowsMessage<UsageError>(HasSubstr("33 services have workers on this GPU, and 32 fit")));
}

}  // namespace
}  // namespace margay::host
