#include "witness.hpp"

#include <margay/kernel.hpp>

using margay::testing::Errand;
using margay::testing::Summons;

/// Counts each request's runs in the simulation's own memory, whose address is the argument `runs`.
class Witness {
 public:
  explicit Witness(margay::Setup& setup)
      : runs_{reinterpret_cast<std::uint8_t*>(setup.arg<std::uintptr_t>("runs"))} {
    setup.reply_room_like_request();
  }

  void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      const auto body = call.request();
      const Summons summons = call.request<Summons>()[0];
      ++runs_[summons.id % margay::testing::kMostRequests];
      if (summons.errand == Errand::kEcho) team.copy(call.reply_unzeroed(body.size()), body);
      if (summons.errand == Errand::kClaimWithoutWriting) call.reply(body.size());
      if (summons.errand == Errand::kRefuse) call.fail();
      if (summons.errand == Errand::kNoReply) call.no_reply();
    });
  }

 private:
  std::uint8_t* runs_;
};

MARGAY_KERNEL(witness, Witness)
