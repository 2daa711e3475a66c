#include <margay/kernel.hpp>

/// Answers a uint32 with that many bytes, which count up modulo 251.
struct Count {
  explicit Count(margay::Setup& setup) { setup.reply_room(setup.arg("room", 12000U, 0U, 1U << 30U)); }

  MARGAY_FN static void serve(margay::Batch& batch) {
    batch.each([](margay::Team team, margay::Call call) {
      const auto out = call.reply<std::uint8_t>(call.request<std::uint32_t>()[0]);
      for (const unsigned i : team.share(out.size())) out[i] = static_cast<std::uint8_t>(i % 251);
    });
  }
};

MARGAY_KERNEL(count, Count)
