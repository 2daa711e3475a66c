#include <margay/kernel.hpp>

/// Uses the view that a request's first word names, at the index in its second. If the third is not negative,
/// it takes a part of that size there. slips.py has the names.
class Slips {
 public:
  explicit Slips(margay::Setup& setup)
      : own_{setup.per_worker<Word>(5)},
        on_chip_{setup.on_chip<Word>(6)},
        shared_{setup.shared<Word>(7)},
        constants_{setup.read_only(std::vector<Word>(8))} {
    setup.reply_room(4 * sizeof(Word));
    setup.threads(64);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      const auto words = call.request<Word>();
      const auto reply = call.reply<Word>(words[0] == kRefusedReply ? 5 : 4);
      const Word index = words[1];
      if (words[0] == kBatch) return static_cast<void>(batch[static_cast<unsigned>(index)]);
      if (words[0] == kWholeWorkersCall) return static_cast<void>(batch.call(static_cast<unsigned>(index)));

      const margay::View<const Word> view = choose(batch, words, reply);
      if (words[2] >= 0)
        return static_cast<void>(view.part(static_cast<unsigned>(index), static_cast<unsigned>(words[2])));
      // Every lane makes the slip, as it would in a real kernel.
      const Word found = view[static_cast<std::size_t>(index)];
      team.sync();
      if (team.leads()) reply[0] = found;
    });
  }

 private:
  using Word = std::int32_t;

  enum Target : std::uint8_t {
    kRequest,
    kReply,
    kPerWorker,
    kOnChip,
    kShared,
    kReadOnly,
    kPart,
    kOwnMaking,
    kBatch,
    kWholeWorkersCall,
    kRefusedReply
  };

  [[nodiscard]] MARGAY_FN margay::View<const Word> choose(const margay::Batch& batch,
                                                          margay::View<const Word> words,
                                                          margay::View<Word> reply) const {
    if (words[0] == kRequest) return words;
    if (words[0] == kPerWorker) return batch.own(own_);
    if (words[0] == kOnChip) return batch.own(on_chip_);
    if (words[0] == kShared) return shared_;
    if (words[0] == kReadOnly) return constants_;
    if (words[0] == kPart) return batch.own(own_).part(1, 2);
    if (words[0] == kOwnMaking) return {constants_.data(), 2};
    return reply;
  }

  margay::PerWorker<Word> own_;
  margay::OnChip<Word> on_chip_;
  margay::View<Word> shared_;
  margay::View<const Word> constants_;
};

MARGAY_KERNEL(slips, Slips)
