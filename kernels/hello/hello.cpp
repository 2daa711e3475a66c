#include <margay/kernel.hpp>

/// Answers "hello from HOST worker N".
class Hello {
 public:
  explicit Hello(margay::Setup& setup)
      : greeting_{setup.read_only("hello from " + setup.host_name() + " worker ")} {
    setup.express();
    setup.reply_room(greeting_.size() + kMostDigits);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    unsigned digits = 1;
    for (unsigned rest = batch.worker(); rest >= 10; rest /= 10) ++digits;

    batch.each([&](margay::Team team, margay::Call call) {
      const auto text = call.reply_unzeroed<char>(greeting_.size() + digits);
      team.copy(text, greeting_);
      if (!team.leads()) return;
      unsigned rest = batch.worker();
      for (unsigned at = text.size(); at > greeting_.size(); rest /= 10) {
        text[--at] = static_cast<char>('0' + rest % 10);
      }
    });
  }

 private:
  static constexpr unsigned kMostDigits = 10;

  margay::View<const char> greeting_;
};

MARGAY_KERNEL(hello, Hello)
