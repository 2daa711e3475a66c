#include <margay/kernel.hpp>
#include <sstream>

/// Asks of `Setup` what its arguments say, and answers with what it was told, as lines of NAME=VALUE.
class Settings {
 public:
  explicit Settings(margay::Setup& setup) {
    const auto throws = setup.arg<std::string>("throws", "");
    if (throws == "a number") throw 1;
    if (!throws.empty()) throw std::invalid_argument{throws};

    std::ostringstream told;
    told << "host=" << setup.host_name() << "\non_gpu=" << setup.on_gpu();
    told << "\nmax_request=" << setup.max_request();
    told << "\nneeded=" << setup.arg<std::int64_t>("needed")
         << "\nbyte=" << +setup.arg<std::uint8_t>("byte", 7);
    told << "\npercent=" << setup.arg("percent", 50, 0, 100) << "\nreal=" << setup.arg("real", 0.5);
    told << "\nflag=" << setup.arg("flag", false) << "\ntext=" << setup.arg("text", "none");
    if (setup.has_arg("file")) {
      const margay::Tensors file = setup.tensors(setup.arg<std::filesystem::path>("file"));
      told << "\ntensors=";
      for (const float value : file.floats("floats", {2, 2})) told << value << ' ';
      for (const std::int32_t value : file.integers("integers", {2})) told << value << ' ';
    }
    on_chip_ = setup.on_chip<char>(setup.on_chip_room() + setup.arg("on_chip_excess", 0U));
    told << "\non_chip_room=" << setup.on_chip_room();

    text_ = setup.read_only(told.str());
    setup.reply_room(setup.arg<std::size_t>("room", text_.size()));
    setup.threads(setup.arg("threads", 64U));
    setup.default_batch(setup.arg("default_batch", 1U));
  }

  /// The text travels by the far end of the on-chip memory, to show that all of it was given.
  MARGAY_FN void serve(margay::Batch& batch) const {
    const auto on_chip = batch.own(on_chip_);
    const auto far_end = on_chip.part(on_chip.size() - text_.size(), text_.size());
    batch.team().copy(far_end, text_);
    batch.team().sync();
    batch.each(
        [&](margay::Team team, margay::Call call) { team.copy(call.reply<char>(far_end.size()), far_end); });
  }

 private:
  margay::View<const char> text_;
  margay::OnChip<char> on_chip_;
};

MARGAY_KERNEL(settings, Settings)
