#include "edge/dpdk/fragment_table.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace margay::nf {
namespace {

constexpr unsigned kLongest = 800;

/// A packet's handle is the address of its record.
struct Record {
  Fragment fragment;
  unsigned returns = 0;
};

class FragmentTables : public ::testing::Test {
 protected:
  /// Whether that made a datagram, which must then be covered exactly once.
  bool add(const Fragment& fragment) {
    const auto whole = table.add(fragment, &records.emplace_back(Record{fragment}), now);
    std::uint32_t covered = 0;
    for (void* packet : whole) {
      Record& record = *static_cast<Record*>(packet);
      ++record.returns;
      EXPECT_EQ(record.fragment.datagram, fragment.datagram);
      EXPECT_EQ(record.fragment.begin, std::exchange(covered, record.fragment.end));
      EXPECT_EQ(record.fragment.last, packet == whole.back());
    }
    EXPECT_LE(covered, kLongest);
    return !whole.empty();
  }
  std::size_t take_discarded() {
    for (void* packet : table.discarded()) ++static_cast<Record*>(packet)->returns;
    return std::exchange(table.discarded(), {}).size();
  }
  static Fragment head(std::uint64_t datagram, std::uint32_t digest = 0) {
    return {datagram, 0, 8, digest, false};
  }
  static Fragment tail(std::uint64_t datagram) { return {datagram, 8, 16, 0, true}; }

  FragmentTable table{kLongest};
  std::deque<Record> records;
  Time now;
};

TEST_F(FragmentTables, WhateverArrivesEachPacketComesBackOnce) {
  std::mt19937 random{1};
  const auto below = [&](unsigned limit) { return static_cast<std::uint32_t>(random() % limit); };
  unsigned wholes = 0;
  for (unsigned i = 0; i < 30000; ++i) {
    const std::uint32_t begin = 200 * below(4);
    wholes += add({i / 8 + below(3), begin, begin + 200 * (1 + below(2)), below(20) / 19,
                   begin > 0 && below(2) == 0})
                  ? 1U
                  : 0U;
    if (below(1000) == 0) now += FragmentTable::kLifetime / 2;
  }
  table.expire(Time::max());
  take_discarded();
  EXPECT_GT(wholes, 100U);
  EXPECT_TRUE(std::ranges::all_of(records, [](const Record& record) { return record.returns == 1; }));
}

TEST_F(FragmentTables, EightFragmentsAreJoinedAndNineAreNot) {
  for (const std::uint32_t count : {8U, 9U}) {
    bool whole = false;
    for (std::uint32_t i = 0; i < count; ++i) whole = add({count, 8 * i, 8 * i + 8, 0, i + 1 == count});
    EXPECT_EQ(whole, count == 8);
    EXPECT_EQ(take_discarded(), whole ? 0 : count);
  }
}

TEST_F(FragmentTables, AnIdMayBeUsedAgainAtOnceForOtherBytes) {
  for (const std::uint32_t digest : {1U, 2U}) {
    EXPECT_FALSE(add(head(1, digest)));
    EXPECT_TRUE(add(tail(1)));
  }
  EXPECT_FALSE(add(head(1, 2)));
  EXPECT_FALSE(add(tail(1)));
  EXPECT_EQ(take_discarded(), 2U);
}

TEST_F(FragmentTables, ADatagramWaitsForItsLifetimeAndNoLonger) {
  add(head(1));
  add(head(2));
  now += FragmentTable::kLifetime - Duration{1};
  EXPECT_TRUE(add(tail(1)));
  table.expire(now + Duration{1});
  EXPECT_EQ(take_discarded(), 1U);
  EXPECT_TRUE(table.empty());
}

TEST_F(FragmentTables, OnlyTheOldestGivesWayToANewcomer) {
  for (std::uint64_t i = 0; i <= config::kDatagramsInAssembly; ++i) add(head(i));
  EXPECT_EQ(take_discarded(), 1U);
  for (std::uint64_t i = 1; i <= config::kDatagramsInAssembly; ++i) EXPECT_TRUE(add(tail(i)));
  EXPECT_FALSE(add(tail(0)));
}

}  // namespace
}  // namespace margay::nf
