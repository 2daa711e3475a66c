#include <gtest/gtest.h>

#include <array>

#include "base/errors.hpp"
#include "config/reader.hpp"
#include "workers/workers.hpp"

namespace margay::host {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

class Watching : public ::testing::Test {
 protected:
  Watching() {
    watch.add("echo", writers[0]);
    watch.add("lenet", writers[1]);
    watch.add("lenet", writers[2]);
  }

  void look(unsigned times, Duration gap = kLookInterval) {
    for (unsigned i = 0; i < times; ++i) watch.require_none_stuck(now += gap);
  }

  std::array<detail::Mailbox, 3> mail{};
  std::array<MailboxWriter, 3> writers{MailboxWriter{mail[0]}, MailboxWriter{mail[1]},
                                       MailboxWriter{mail[2]}};
  Watch watch{seconds{3}};
  Time now{hours{1}};
};

TEST_F(Watching, AWorkerIsStuckAfterExactlyThatLongInOneBatch) {
  mail[2].pulse = 7;
  EXPECT_NO_THROW(look(30));
  EXPECT_THROW(look(1), Error);
}

TEST_F(Watching, NeitherIdlenessNorEndlessSlowBatchesAreStuck) {
  for (mail[0].pulse = 0xFFFFFFF1; mail[0].pulse != 15; mail[0].pulse += 2) EXPECT_NO_THROW(look(30));
}

TEST_F(Watching, TimeThatTheHostSpentFrozenDoesNotCount) {
  mail[0].pulse = 1;
  look(2);
  EXPECT_NO_THROW(look(1, hours{1}));
}

TEST_F(Watching, AFaultOfNoKnownServiceNamesThoseInsideABatch) {
  const Fault fault{{}, "faulted", "a tool"};
  mail[0].pulse = 2;
  mail[1].pulse = mail[2].pulse = 5;
  EXPECT_EQ(watch.explain(fault),
            "a kernel faulted; services that were inside a batch: lenet; "
            "find the fault with a tool and `margay-host try`");
  mail[0].pulse = 3;
  EXPECT_EQ(watch.services_inside(), "echo, lenet");
  EXPECT_TRUE(
      watch.explain({"echo", "crashed", "gdb"}).starts_with("the kernel of service echo crashed; find"));
}

TEST(Allot, RefusesWhatTheOffersCannotMeet) {
  const ring::WorkerLayout layout{.shape = {.max_body = 100}};
  const std::vector<Offer> offers{{"a", layout}, {"b", layout}, {"a", layout}};
  const auto workers = [&](std::vector<std::vector<control::Want>> links) {
    return allot(offers, {std::move(links)}, config::LinkKind::kVerbs).workers;
  };
  EXPECT_EQ(workers({{{"a", 1, 100}}, {{"a", 1, 100}}}).at(1).offer, 2U);
  EXPECT_THROW(workers({{{"a", 2, 100}}, {{"a", 1, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 0xFFFFFFFF, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 1, 101}}}), Error);
  EXPECT_THROW(workers({{{"c", 1, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 0, 100}}}), Error);
  EXPECT_THROW(workers({}), Error);
}

TEST(Lending, LeavesNoEarlierRequestInTheRingsOfWorkersThatAreNotAskedFor) {
  const config::Config config = config::read_text(R"(
version: 1
network: {address: 198.18.0.2/24}
hosts: [{name: h, link: shm, endpoint: h.sock, backend: cpu}]
services:
  - {name: a, udp_port: 1, kernel: echo, framing: raw}
  - {name: b, udp_port: 2, kernel: echo, framing: raw}
)",
                                                  "/test.yaml");
  Workers workers{config, 0, open_device(config.hosts.front(), config.idle)};
  const std::string_view secret = "an earlier DPU's bytes";
  char* const region = reinterpret_cast<char*>(workers.first_region().for_host);
  const std::string_view lent{region, workers.first_region().bytes};

  for (const char* service : {"a", "b", "a"}) {
    const Loan loan = workers.lend({.links = {{{service, 1, 100}}}});
    EXPECT_EQ(lent.find(secret), lent.npos) << service;
    const ring::WorkerLayout& worker = loan.layout().links.front().workers.front();
    secret.copy(region + worker.requests.offset, secret.size());
    secret.copy(region + worker.replies.offset, secret.size());
  }
}

}  // namespace
}  // namespace margay::host
