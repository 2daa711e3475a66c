#include <gtest/gtest.h>

#include <limits>

#include "config/nearest.hpp"
#include "config/scalars.hpp"

namespace margay::config {
namespace {

using namespace std::chrono_literals;

TEST(ConfigScalars, IntegersAreDecimalOrHexadecimalButNeverOctal) {
  EXPECT_EQ(parse_integer("010"), 10);
  EXPECT_EQ(parse_integer("+7"), 7);
  EXPECT_EQ(parse_integer("0X1f"), 31);
  EXPECT_EQ(parse_integer("-0x10"), -16);
  EXPECT_EQ(parse_integer("-9223372036854775808"), std::numeric_limits<std::int64_t>::min());
  for (const char* text : {"", "-", "+", "+-1", "0x", "0x-1", "1.0", "1 2", "1,000", "9223372036854775808"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
}

TEST(ConfigScalars, RealsMustBeFinite) {
  EXPECT_EQ(parse_real("+1.5e2"), 150.0);
  EXPECT_EQ(parse_real("-.5"), -0.5);
  for (const char* text : {"", "inf", "nan", ".inf", "1e999", "1,5", "1.5x"}) {
    EXPECT_EQ(parse_real(text), std::nullopt) << text;
  }
}

TEST(ConfigScalars, BooleansAreWordsInAnyLetterCase) {
  for (const char* text : {"true", "Yes", "ON"}) EXPECT_EQ(parse_boolean(text), true) << text;
  for (const char* text : {"FALSE", "no", "Off"}) EXPECT_EQ(parse_boolean(text), false) << text;
  for (const char* text : {"", "1", "maybe"}) EXPECT_EQ(parse_boolean(text), std::nullopt) << text;
}

TEST(ConfigScalars, SizesAreWholeBytesInUnambiguousUnits) {
  EXPECT_EQ(parse_size("4096"), 4096);
  EXPECT_EQ(parse_size("64kib"), 65536);
  EXPECT_EQ(parse_size("1.5 MiB"), 1572864);
  for (const char* text : {"", "KiB", "1MB", "1k", "1.000", "0.5B", "1e30GiB"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(ConfigScalars, TimesNeedAUnit) {
  EXPECT_EQ(parse_duration("500us"), 500us);
  EXPECT_EQ(parse_duration("20 MS"), 20ms);
  EXPECT_EQ(parse_duration("0.3s"), 300ms);
  EXPECT_EQ(parse_duration("2min"), 2min);
  for (const char* text : {"", "5", "s", "1m30s", "1e30h"}) EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(ConfigScalars, MacAddressesAreExactlySixPairs) {
  EXPECT_EQ(parse_mac("02-AB-00-00-00-0f"), (MacAddress{2, 0xAB, 0, 0, 0, 15}));
  for (const char* text : {"", "02:00:00:00:00", "02:00:00:00:00:02:03", "02:00:00:00:00:0g"}) {
    EXPECT_EQ(parse_mac(text), std::nullopt) << text;
  }
}

TEST(ConfigScalars, ShownTextIsEscapedAndShortened) {
  EXPECT_EQ(shown("a\n\x1b\xff"), R"("a\n\x1b\xff")");
  EXPECT_EQ(shown(std::string(63, 'a') + "€"), '"' + std::string(63, 'a') + R"(\xe2"...)");
  EXPECT_EQ(shown(std::string(1000, 'a')), '"' + std::string(64, 'a') + "\"...");
}

TEST(ConfigNearest, FindsTheClosestCandidateForASlip) {
  const std::vector<std::string> keys{"port", "udp_port", "gpu10", "gpu1"};
  EXPECT_EQ(nearest("prot", keys), "port");
  EXPECT_EQ(nearest("UDP-Port", keys), "udp_port");
  EXPECT_EQ(nearest("gpi1", keys), "gpu1");
}

TEST(ConfigNearest, OffersNothingForAnotherWord) {
  EXPECT_EQ(nearest("colour", {"port", "count"}), std::nullopt);
  EXPECT_EQ(nearest("a", {"b"}), std::nullopt);
  EXPECT_EQ(nearest("port", {}), std::nullopt);
}

}  // namespace
}  // namespace margay::config
