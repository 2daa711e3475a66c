// A kernel that never ends a call, behind symbols that say what the environment tells them to.

#include <margay/kernel.hpp>

#include <cstdlib>

namespace {

using namespace margay::detail;

struct Idle {
  explicit Idle(margay::Setup& /*setup*/) {}
  void serve(margay::Batch& /*batch*/) const {}
};

/// Does on the CPU what a checked GPU worker does at a bad index.
struct Trap {
  void serve(margay::Batch& /*batch*/) const {
    mailbox->bad_index = {Viewed::kOnChip, 6, 70, -1};
    __builtin_trap();
  }

  Mailbox* mailbox;
};

Turn trap_as_on_a_gpu(const void* /*instance*/, WorkerState* state, std::byte* on_chip, const Lane* lane) {
  return WorkerLoop{*state, on_chip, *lane}.serve_once(Trap{state->spec.mailbox});
}

}  // namespace

extern "C" const KernelTable* margay_kernel() {
  if (std::getenv("IMPOSTOR_HAS_NO_TABLE") != nullptr) std::abort();
  static KernelTable table = make_table<Idle>("impostor");
  if (std::getenv("IMPOSTOR_TRAPS") != nullptr) table.cpu_turn = trap_as_on_a_gpu;
  return &table;
}

extern "C" const PluginInfo* margay_plugin_info() {
  const char* later_by = std::getenv("IMPOSTOR_IS_LATER_BY");
  static const std::array<const char*, 2> features{"of_a_later_day", std::getenv("IMPOSTOR_FEATURE")};
  static const PluginInfo info{
      kPluginVersion + (later_by != nullptr ? static_cast<unsigned>(std::stoul(later_by)) : 0),
      features[1] != nullptr ? 2U : 1U, features.data()};
  return &info;
}
