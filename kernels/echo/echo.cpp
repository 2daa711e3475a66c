// For speed this reaches into margay::detail, and lets all lanes of a crew end a call alike. A plug-in may do
// neither, so start yours from kernels/examples.
#include <margay/kernel.hpp>

struct Echo {
  explicit Echo(margay::Setup& setup) {
    setup.reply_room_like_request();
    setup.threads(kThreads);
    setup.express();
    setup.default_batch(64);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
#if MARGAY_ON_GPU
    // A load may be a round trip over PCIe. So the block splits into a crew for each call, and all crews load
    // at once. A body that a small crew could not load in one trip is left to a warp.
    unsigned lanes = kThreads;
    while (lanes > margay::detail::kLanesForTail && lanes * batch.size() > kThreads) lanes /= 2;
    const margay::Team crew{threadIdx.x % lanes, lanes, nullptr};  // It can copy, but not sync.
    const bool crews_take_all = lanes >= margay::detail::kWarp;
    const auto for_crew = [&](const margay::Call& call) {
      return crews_take_all || call.request().size() <= lanes * kBytesInFlight;
    };
    for (unsigned i = threadIdx.x / lanes; i < batch.size(); i += kThreads / lanes) {
      if (for_crew(batch[i])) echo(crew, batch[i]);
    }
    if (crews_take_all) return;
    batch.each([&](margay::Team warp, margay::Call call) {
      if (!for_crew(call)) echo(warp, call);
    });
#else
    batch.each([](margay::Team team, margay::Call call) { echo(team, call); });
#endif
  }

 private:
  static constexpr unsigned kThreads = 256;
  /// What one lane's part of a copy loads at once.
  static constexpr unsigned kBytesInFlight = margay::detail::kLoadsInFlight * sizeof(margay::detail::Chunk);

  MARGAY_FN static void echo(margay::Team team, margay::Call call) {
    const auto body = call.request();
    team.copy(call.reply_unzeroed(body.size()), body);
  }
};

MARGAY_KERNEL(echo, Echo)
