#include "edge/dpdk/fragment_table.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

namespace margay::nf {
namespace {

constexpr unsigned kLongest = 800;
constexpr unsigned kReserved = 100;
constexpr unsigned kPlaces = kReserved + config::kOverflowAssemblies;

/// A packet's handle is the address of its record.
struct Record {
  Fragment fragment;
  unsigned returns = 0;
};

class FragmentTables : public ::testing::Test {
 protected:
  /// Whether that made a datagram, which must then be covered exactly once.
  bool add(const Fragment& fragment, const FragmentTable::Addresses& between = {}) {
    const auto [whole, receipt, bytes] =
        table.add(between, fragment, &records.emplace_back(Record{fragment}), now);
    if (receipt != Receipt::kWhole) {
      Record& first = *static_cast<Record*>(whole.front());
      ++first.returns;
      EXPECT_EQ(std::tuple(whole.size(), first.fragment.begin), std::tuple(1, 0));
      refusals[receipt].push_back(first.fragment.datagram);
      return false;
    }
    std::uint32_t covered = 0;
    for (void* packet : whole) {
      Record& record = *static_cast<Record*>(packet);
      ++record.returns;
      EXPECT_EQ(record.fragment.datagram, fragment.datagram);
      EXPECT_EQ(record.fragment.begin, std::exchange(covered, record.fragment.end));
      EXPECT_EQ(record.fragment.last, packet == whole.back());
    }
    EXPECT_LE(covered, kLongest);
    EXPECT_EQ(covered, bytes);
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

  static Fragment piece(std::uint64_t datagram, std::uint32_t index, std::uint32_t count,
                        std::uint32_t bytes = 8) {
    return {datagram, bytes * index, bytes * (index + 1), 0, index + 1 == count, index == 0 ? count : 0};
  }
  void expect_each_packet_back_once() {
    table.expire(Time::max());
    take_discarded();
    EXPECT_TRUE(std::ranges::all_of(records, [](const Record& record) { return record.returns == 1; }));
  }

  FragmentTable table{kLongest, {kReserved, 7 * kReserved}};
  std::map<Receipt, std::vector<std::uint64_t>> refusals;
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
    if (i > 20000) add(head(i << 8U));  // These fill the table.
    if (below(1000) == 0) now += FragmentTable::kLifetime / 2;
  }
  EXPECT_GT(wholes, 100U);
  EXPECT_GT(refusals[Receipt::kNoRoom].size(), 100U);
  expect_each_packet_back_once();
}

TEST_F(FragmentTables, MoreThanEightFragmentsOrTooManyBytesAreTooLargeOnceInAnyOrder) {
  std::mt19937 random{1};
  std::vector<std::uint64_t> too_large;
  for (std::uint64_t datagram = 0; datagram < 2000; ++datagram) {
    const auto count = static_cast<std::uint32_t>(2 + random() % 12);
    const auto bytes = static_cast<std::uint32_t>(8 * (1 + random() % 20));
    std::vector<std::uint32_t> order(count + random() % (2 * count));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    unsigned wholes = 0;
    for (const std::uint32_t index : order)
      wholes += add(piece(datagram, index % count, count, bytes)) ? 1U : 0U;
    const bool fits = count <= 8 && count * bytes <= kLongest;
    ASSERT_EQ(wholes, fits ? 1U : 0U);
    if (!fits) too_large.push_back(datagram);
  }
  EXPECT_EQ(refusals, (decltype(refusals){{Receipt::kTooLarge, too_large}}));
  expect_each_packet_back_once();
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

TEST_F(FragmentTables, AnIdNamesADatagramOnlyBetweenTwoAddresses) {
  const std::array<FragmentTable::Addresses, 5> pairs{
      {{{0, 0}, {0, 0}}, {{1, 0}, {0, 0}}, {{0, 1}, {0, 0}}, {{0, 0}, {1, 0}}, {{0, 0}, {0, 1}}}};
  for (const auto& between : pairs) EXPECT_FALSE(add(head(1), between));
  for (const auto& between : pairs) EXPECT_TRUE(add(tail(1), between));
  EXPECT_EQ(take_discarded(), 0U);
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

TEST_F(FragmentTables, SendersThatTakeTurnsLoseOnlyTheExcessAndEachLossIsReported) {
  std::uint64_t first = 0;
  for (const Duration pause : {Duration{}, 2 * FragmentTable::kStaleAfter / kPlaces}) {
    for (const unsigned senders : {kPlaces, kPlaces + 1, 2 * kPlaces, 4 * kPlaces - 1}) {
      for (const bool backwards : {false, true}) {
        unsigned wholes = 0;
        for (std::uint32_t index = 0; index < 2; ++index) {
          for (unsigned sender = 0; sender < senders; ++sender, now += pause) {
            wholes += add(piece(first + sender, backwards ? 1 - index : index, 2)) ? 1U : 0U;
          }
        }
        EXPECT_EQ(wholes, kPlaces) << senders;
        EXPECT_EQ(std::exchange(refusals[Receipt::kNoRoom], {}).size(), senders - kPlaces);
        EXPECT_TRUE(table.empty());
        first += senders;
        now += FragmentTable::kLifetime;
      }
    }
  }
}

TEST_F(FragmentTables, UnderSteadyOverloadTheReserveStaysAtWorkHoweverLongATurnTakes) {
  using std::chrono::milliseconds;
  constexpr std::uint32_t kPieces = 8;
  constexpr unsigned kRounds = 6;
  // The second reserve is for requests of fewer fragments than these.
  for (const auto& [fragments, at_once] : {std::pair{7 * kReserved, kReserved}, {3 * 70U, 30U}}) {
    for (const auto& [senders, turn_takes] : {std::pair{2 * kPlaces, milliseconds{0}},
                                              {2 * kPlaces, milliseconds{40}},
                                              {2 * kPlaces, milliseconds{200}},
                                              {8 * kPlaces, milliseconds{40}}}) {
      table = FragmentTable{kLongest, {kReserved, fragments}};
      unsigned wholes = 0;
      for (unsigned turn = 0; turn < kRounds * kPieces; ++turn) {
        for (unsigned sender = 0; sender < senders; ++sender, now += Duration{turn_takes} / senders) {
          // Each is at another point of its datagram, and begins with a whole one.
          const unsigned phase = sender % kPieces;
          if (turn < phase) continue;
          const std::uint64_t datagram = std::uint64_t{sender} << 16U | (turn - phase) / kPieces;
          wholes += add(piece(datagram, (turn - phase) % kPieces, kPieces)) ? 1U : 0U;
        }
      }
      EXPECT_GE(wholes, at_once * (kRounds - 2)) << senders << " senders, " << turn_takes.count() << " ms";
    }
  }
}

TEST_F(FragmentTables, ItNeverHoldsMoreFragmentsThanWereSetAsideWhateverSendersClaim) {
  constexpr unsigned kSetAside = 2 * kReserved;
  table = FragmentTable{kLongest, {kReserved, kSetAside}};
  for (std::uint32_t index = 0; index < 7; ++index) {
    for (unsigned sender = 0; sender < kPlaces; ++sender) {
      Fragment fragment = piece(sender, index, 8);
      fragment.expected = index == 0 ? 2 : 0;
      add(fragment);
    }
  }
  take_discarded();
  const auto held = std::ranges::count(records, 0U, &Record::returns);
  EXPECT_LE(held, kSetAside + 7 * config::kOverflowAssemblies);
  EXPECT_GT(held, 7 * config::kOverflowAssemblies);
}

TEST_F(FragmentTables, AFloodOfLoneFragmentsLeavesRoomForSendersWhoseFragmentsComeTogether) {
  std::uint64_t next = 0;
  for (unsigned round = 0; round < 20; ++round) {
    const std::uint64_t wanted = next++;
    add(head(wanted));
    for (unsigned i = 1; i < config::kOverflowAssemblies; ++i) add(tail(next++));
    EXPECT_TRUE(add(tail(wanted)));
  }
}

TEST_F(FragmentTables, StaleDatagramsGiveWayToAFullTableOfNewOnes) {
  for (unsigned i = 0; i < kPlaces; ++i) add(tail(i));
  now += FragmentTable::kStaleAfter;
  for (unsigned i = kPlaces; i < 2 * kPlaces; ++i) add(head(i));
  for (unsigned i = kPlaces; i < 2 * kPlaces; ++i) EXPECT_TRUE(add(tail(i)));
}

}  // namespace
}  // namespace margay::nf
