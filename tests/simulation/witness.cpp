#include "witness.hpp"

#include <margay/kernel.hpp>

using margay::testing::Errand;
using margay::testing::Summons;

/// Counts each request's runs in the simulation's own memory, whose address is the argument `runs`. Of a call
/// that asks, only the last step is a run.
class Witness {
 public:
  explicit Witness(margay::Setup& setup)
      : runs_{reinterpret_cast<std::uint8_t*>(setup.arg<std::uintptr_t>("runs"))} {
    setup.express();
    setup.reply_room_like_request();
    if (setup.arg("asks", false)) peer_ = setup.peer("p", 300, 300);
  }

  void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      if (call.is_tick()) return call.step() == 0 ? static_cast<void>(call.ask(peer_, 1)) : call.no_reply();
      const auto body = call.request();
      const Summons summons = call.request<Summons>()[0];
      if (summons.errand == Errand::kAsk && call.step() <= summons.id % 3)
        return team.copy(call.ask(peer_, body.size()), body);
      ++runs_[summons.id % margay::testing::kMostRequests];
      if (summons.errand == Errand::kEcho) team.copy(call.reply_unzeroed(body.size()), body);
      if (summons.errand == Errand::kAsk && call.answer_status() == margay::Answer::kFound)
        team.copy(call.reply_unzeroed(call.answer().size()), call.answer());
      if (summons.errand == Errand::kClaimWithoutWriting) call.reply(body.size());
      if (summons.errand == Errand::kRefuse) call.fail();
      if (summons.errand == Errand::kNoReply) call.no_reply();
    });
  }

 private:
  std::uint8_t* runs_;
  margay::Peer peer_;
};

MARGAY_KERNEL(witness, Witness)
