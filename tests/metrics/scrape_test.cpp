#include <gtest/gtest.h>

#include <limits>

#include "metrics/exposition.hpp"
#include "metrics/snapshots.hpp"

namespace margay::nf {
namespace {

TEST(PageCursor, GivesTheSamePageInPiecesOfAnySize) {
  const Series histogram{{}, 7, {{1, 2}, {std::numeric_limits<double>::infinity(), 3}}};
  const std::vector<Metric> metrics{
      {"a", MetricType::kCounter, "A.", AtExit::kOmitted, {{{{"k", "x"}}, 1}, {{{"k", "y"}}, 2}}},
      {"none", MetricType::kGauge, "No series.", AtExit::kOmitted, {}},
      {"h", MetricType::kHistogram, "H.", AtExit::kOmitted, {histogram}}};
  for (std::size_t bytes = 1; bytes < 300; ++bytes) {
    PageCursor cursor;
    std::string page;
    for (std::string piece; !(piece = cursor.next(metrics, bytes)).empty();) page += piece;
    ASSERT_EQ(page,
              "# HELP a A.\n# TYPE a counter\na{k=\"x\"} 1\na{k=\"y\"} 2\n"
              "# HELP none No series.\n# TYPE none gauge\n"
              "# HELP h H.\n# TYPE h histogram\n"
              "h_bucket{le=\"1\"} 2\nh_bucket{le=\"+Inf\"} 3\nh_sum 7\nh_count 3\n")
        << bytes;
  }
}

struct FullSnapshots : ::testing::Test {
  FullSnapshots() {
    while (held.size() < Snapshots::kMostHeld) held.push_back(scrape_at(start));
  }

  std::shared_ptr<Snapshot> scrape_at(Time now) {
    return snapshots.for_new_scrape(now, [] { return std::vector<Metric>{}; });
  }

  [[nodiscard]] auto still_whole() const {
    return std::ranges::count_if(held, [](const auto& each) { return each->metrics.has_value(); });
  }

  const Time start{std::chrono::hours{1}};
  Snapshots snapshots;
  std::vector<std::shared_ptr<Snapshot>> held;
};

TEST_F(FullSnapshots, AScrapeSharesTheNewestWhileAllAreBeingRead) {
  EXPECT_NE(held[0], held[1]);
  EXPECT_EQ(scrape_at(start + Snapshots::kAbandonedAfter / 2), held.back());
  EXPECT_EQ(still_whole(), Snapshots::kMostHeld);
}

TEST_F(FullSnapshots, AFinishedScrapeMakesRoom) {
  held.erase(held.begin());
  EXPECT_NE(scrape_at(start), held.back());
  EXPECT_EQ(still_whole(), held.size());
}

TEST_F(FullSnapshots, OnlyTheOneThatNobodyReadsIsTakenAway) {
  const Time now = start + Snapshots::kAbandonedAfter;
  for (const auto& each : held) each->last_read = each == held[1] ? start : now;
  EXPECT_EQ(scrape_at(now)->taken, now);
  EXPECT_FALSE(held[1]->metrics);
  EXPECT_EQ(still_whole(), Snapshots::kMostHeld - 1);
}

TEST_F(FullSnapshots, SlowReadersCannotKeepOthersOnOldValues) {
  const Time now = start + Snapshots::kOldestShared;
  for (const auto& each : held) each->last_read = now;
  EXPECT_EQ(scrape_at(now)->taken, now);
  EXPECT_EQ(still_whole(), Snapshots::kMostHeld - 1);
}

}  // namespace
}  // namespace margay::nf
