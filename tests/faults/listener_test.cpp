#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <barrier>
#include <thread>

#include "base/errors.hpp"
#include "control/stream.hpp"

namespace margay::control {
namespace {

TEST(Listening, OfHostsThatStartTogetherOverADeadOnesSocketOnlyOneListens) {
  config::Host host;
  host.link = config::LinkKind::kShm;
  host.socket_path = fmt::format("{}margay-{}.sock", ::testing::TempDir(), getpid());
  for (unsigned round = 0; round < 300; ++round) {
    ASSERT_EQ(mknod(host.socket_path.c_str(), S_IFSOCK | S_IRUSR | S_IWUSR, 0), 0);
    std::array<std::optional<Listener>, 3> listeners;
    std::barrier start{std::ssize(listeners)};
    std::vector<std::jthread> threads;
    for (std::optional<Listener>& listener : listeners) {
      threads.emplace_back([&] {
        start.arrive_and_wait();
        try {
          listener.emplace(host);
        } catch (const Error& error) {
          EXPECT_NE(std::string_view{error.what()}.find("stop what is using it"), std::string_view::npos);
        }
      });
    }
    threads.clear();
    ASSERT_EQ(std::ranges::count(listeners, true, &std::optional<Listener>::has_value), 1) << round;
  }
}

}  // namespace
}  // namespace margay::control
