#include <margay/kernel.hpp>

/// Echoes after spinning: a stand-in for a kernel of known cost.
class BusyWait {
 public:
  explicit BusyWait(margay::Setup& setup)
      : nanoseconds_{static_cast<std::uint64_t>(1000 * setup.arg("microseconds", 100.0, 0, kAnHour))} {
    setup.reply_room_like_request();
    // One warp, so that a worker spends the whole time on each request on either backend.
    setup.express();
    setup.threads(32);
    setup.default_batch(1);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      const std::uint64_t start = margay::now_ns();
      const auto body = call.request();
      team.copy(call.reply_unzeroed(body.size()), body);
      while (margay::now_ns() - start < nanoseconds_) {
      }
    });
  }

 private:
  static constexpr double kAnHour = 3600e6;

  std::uint64_t nanoseconds_;
};

MARGAY_KERNEL(busy_wait, BusyWait)
