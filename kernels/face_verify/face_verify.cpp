#include "patterns.hpp"

namespace face_verify {

/// Asks the peer `store` for the picture that a request's label names, and compares the request's own with
/// it.
class Kernel {
 public:
  explicit Kernel(margay::Setup& setup)
      : threshold_{setup.arg("threshold", kUsualThreshold, 0.0F, 1.0F)},
        store_{setup.peer("store", kPixels, kLabelBytes)},
        matches_{setup.counter("faces_matched", "Pictures that were like their label's.")},
        unknown_{setup.counter("faces_unknown", "Labels that the store did not have.")},
        bins_{setup.read_only(make_bins())},
        comparisons_{setup.on_chip<Comparison>(kTeams)} {
    setup.threads(kTeams * 32);
    setup.reply_room(sizeof(Reply));
    setup.express(kLabelBytes + kPixels);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      const Bytes request = call.request();
      if (request.size() != kLabelBytes + kPixels || request[0] == 0) return call.fail();
      if (call.step() == 0) {
        const Bytes label = label_of(request);
        return team.copy(call.ask(store_, label.size()), label);
      }
      if (call.answer_status() == margay::Answer::kMissing)
        return answer(team, call, {1, Verdict::kUnknownLabel});
      if (call.answer().size() != kPixels) return call.fail(margay::Failure::kKernelError);

      Comparison& mine = batch.own(comparisons_)[batch.team().lane() / team.size()];
      const float distance = mine.distance(team, request.part(kLabelBytes, kPixels), call.answer(), bins_);
      answer(team, call, {distance, distance <= threshold_ ? Verdict::kSame : Verdict::kDifferent});
    });
  }

 private:
  static constexpr unsigned kTeams = 8;

  MARGAY_FN void answer(margay::Team team, const margay::Call& call, Reply reply) const {
    const margay::View<Reply> room = call.reply_unzeroed<Reply>(1);
    if (!team.leads()) return;
    room[0] = reply;
    if (reply.verdict == Verdict::kSame) matches_.add(1);
    if (reply.verdict == Verdict::kUnknownLabel) unknown_.add(1);
  }

  float threshold_;
  margay::Peer store_;
  margay::Counter matches_;
  margay::Counter unknown_;
  Bytes bins_;
  margay::OnChip<Comparison> comparisons_;
};

}  // namespace face_verify

MARGAY_KERNEL(face_verify, face_verify::Kernel)
