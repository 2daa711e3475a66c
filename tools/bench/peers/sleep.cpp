#include <margay/kernel.hpp>

#include <chrono>
#include <thread>

/// Echoes after sleeping. Its host stands for a slow one on another machine, and so must leave the CPUs
/// alone.
class Sleep {
 public:
  explicit Sleep(margay::Setup& setup) : length_{setup.arg<unsigned>("microseconds", 0)} {
    setup.reply_room_like_request();
    setup.default_batch(1);
    setup.express();
  }

  void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      std::this_thread::sleep_for(length_);
      team.copy(call.reply_unzeroed(call.request().size()), call.request());
    });
  }

 private:
  std::chrono::microseconds length_;
};

MARGAY_KERNEL(sleep, Sleep)
