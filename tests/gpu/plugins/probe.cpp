#include <margay/kernel.hpp>

#include <cstdlib>

/// Does what a request's first word says, with its second word as the operand. probe.py is its client.
class Probe {
 public:
  explicit Probe(margay::Setup& setup)
      : counters_{setup.shared<Counters>(1)},
        own_{setup.per_worker<Word>(kRemembered)},
        on_chip_{setup.on_chip<Word>(kRemembered)} {
    const auto team = setup.arg("team", "warp");
    by_worker_ = team == "worker";
    by_lane_ = team == "lane";
    if (setup.has_arg("extra_room")) {
      setup.reply_room_like_request(setup.arg<unsigned>("extra_room"));
    } else {
      setup.reply_room(1024);
    }
    setup.threads(96);
    setup.default_batch(20);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    if (by_worker_) {
      for (unsigned i = 0; i < batch.size(); ++i) {
        obey(batch, batch.team(), batch.call(i));
        batch.team().sync();
      }
    } else if (by_lane_) {
      for (const unsigned i : batch.team().share(batch.size())) obey(batch, {}, batch[i]);
    } else {
      batch.each([&](margay::Team team, margay::Call call) { obey(batch, team, call); });
    }
  }

 private:
  using Word = std::uint32_t;

  enum class Op : std::uint8_t {
    kDescribe,
    kSoil,
    kClaim,
    kClaimWords,
    kClaimUnzeroed,
    kCopyFrom,
    kEndInNothing,
    kFailAsBad,
    kFailAsError,
    kNoReply,
    kReplyThenFail,
    kFailThenReply,
    kRemember,
    kAdd,
    kStore,
    kElect,
    kHold,
    kHolding,
    kRelease,
    kFault,
    kExit,
  };

  struct Counters {
    Word sum, elected, held, released;
  };

  static constexpr unsigned kRemembered = 101;
  /// So that a failed test leaves no worker spinning.
  static constexpr std::uint64_t kLongestHoldNanoseconds = 60'000'000'000;

  MARGAY_FN void obey(const margay::Batch& batch, margay::Team team, margay::Call call) const {
    const auto words = call.request<Word>();
    if (words.size() < 2) return call.fail();
    const auto op = static_cast<Op>(words[0]);
    const Word operand = words[1];
    switch (op) {
      case Op::kDescribe:
        return describe(batch, team, call);
      case Op::kSoil:
        return soil(team, call, operand);
      case Op::kClaim:
        call.reply(operand);
        return;
      case Op::kClaimWords:
        call.reply<Word>(operand);
        return;
      case Op::kClaimUnzeroed:
        // A third word holds the size's upper half.
        static_cast<void>(
            call.reply_unzeroed(operand + (words.size() > 2 ? std::size_t{words[2]} << 32U : 0)));
        return;
      case Op::kCopyFrom: {
        const auto rest = call.request().part(operand, call.request().size() - operand);
        return team.copy(call.reply(rest.size() + 3), rest);
      }
      case Op::kEndInNothing:
        return;
      case Op::kFailAsBad:
        return call.fail();
      case Op::kFailAsError:
        return call.fail(margay::Failure::kKernelError);
      case Op::kNoReply:
        return call.no_reply();
      case Op::kReplyThenFail:
        call.reply(operand);
        return call.fail();
      case Op::kFailThenReply:
        soil(team, call, operand);
        call.fail();
        call.reply(operand);
        return;
      case Op::kRemember:
        return remember(batch, team, call);
      default: {
        const auto reply = call.reply<Word>(1);
        if (team.leads()) reply[0] = use_counters(op, operand);
      }
    }
  }

  MARGAY_FN static void soil(margay::Team team, margay::Call call, unsigned bytes) {
    const auto reply = call.reply_unzeroed(bytes);
    for (const unsigned i : team.share(reply.size())) reply[i] = 0xFF;
  }

  MARGAY_FN static void describe(const margay::Batch& batch, margay::Team team, margay::Call call) {
    const auto reply = call.reply<std::uint64_t>(7);
    if (!team.leads()) return;
    reply[0] = batch.worker();
    reply[1] = batch.size();
    reply[2] = call.index();
    reply[3] = team.size();
    reply[4] = batch.team().size();
    reply[5] = call.flow();
    reply[6] = MARGAY_ON_GPU;
  }

  /// Answers with the worker's own memory of both kinds, and then changes every word of it.
  MARGAY_FN void remember(const margay::Batch& batch, margay::Team team, margay::Call call) const {
    const auto reply = call.reply<Word>(2 * kRemembered);
    for (const unsigned i : team.share(kRemembered)) {
      reply[i] = batch.own(own_)[i];
      reply[kRemembered + i] = batch.own(on_chip_)[i];
      batch.own(own_)[i] += 1;
      batch.own(on_chip_)[i] += 2;
    }
  }

  [[nodiscard]] MARGAY_FN Word use_counters(Op op, Word operand) const {
    Counters& counters = counters_[0];
    if (op == Op::kAdd) return margay::atomic_add(counters.sum, operand);
    if (op == Op::kStore) {
      margay::atomic_store(counters.sum, operand);
      return operand;
    }
    if (op == Op::kElect) return margay::atomic_compare_exchange(counters.elected, 0, operand);
    if (op == Op::kHolding)
      return margay::atomic_load(counters.held) - margay::atomic_load(counters.released);
    if (op == Op::kRelease) return margay::atomic_add(counters.released, 1);
#if !MARGAY_ON_GPU
    if (op == Op::kFault) __builtin_trap();  // A sanitizer would take a bad store for its own finding.
    if (op == Op::kExit) std::exit(0);
#endif
    if (op == Op::kFault) return nowhere_[0] = operand;

    const Word ticket = margay::atomic_add(counters.held, 1);
    const std::uint64_t start = margay::now_ns();
    while (margay::atomic_load(counters.released) <= ticket &&
           margay::now_ns() - start < kLongestHoldNanoseconds) {
    }
    return margay::atomic_load(counters.released) > ticket ? 1 : 0;
  }

  margay::View<Counters> counters_;
  margay::View<Word> nowhere_;
  margay::PerWorker<Word> own_;
  margay::OnChip<Word> on_chip_;
  bool by_worker_;
  bool by_lane_;
};

MARGAY_KERNEL(probe, Probe)
