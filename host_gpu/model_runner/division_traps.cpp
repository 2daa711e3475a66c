#include "model_runner/division_traps.hpp"

#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <cstdint>

namespace margay::runtime {
namespace {

std::atomic<bool> trapped = false;

#ifdef __x86_64__
/// DIV and IDIV are the opcodes F6 and F7, after any prefixes, and then a ModR/M operand (Intel SDM 2, 2.1).
void skip_division(int signal, siginfo_t* cause, void* context) {
  if (cause->si_code != FPE_INTDIV) {
    static_cast<void>(std::signal(signal, SIG_DFL));
    static_cast<void>(std::raise(signal));
    return;
  }
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code =
      reinterpret_cast<const std::uint8_t*>(registers[REG_RIP]);  // NOLINT(performance-no-int-to-ptr)
  while (*code != 0xF6 && *code != 0xF7) ++code;
  const bool of_a_byte = *code++ == 0xF6;
  const unsigned mode = *code >> 6U;
  unsigned base = *code++ & 7U;
  if (mode != 3 && base == 4) base = *code++ & 7U;
  if (mode == 1) code += 1;
  if (mode == 2 || (mode == 0 && base == 5)) code += 4;
  registers[REG_RIP] = reinterpret_cast<greg_t>(code);
  registers[REG_RAX] = of_a_byte ? registers[REG_RAX] & ~0xFFFF : 0;
  if (!of_a_byte) registers[REG_RDX] = 0;
  trapped = true;
}
#endif

}  // namespace

void catch_division_traps() {
#ifdef __x86_64__
  struct sigaction action {};
  action.sa_sigaction = skip_division;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGFPE, &action, nullptr);
#endif
}

bool take_division_trap() { return trapped.load(std::memory_order_relaxed) && trapped.exchange(false); }

}  // namespace margay::runtime
