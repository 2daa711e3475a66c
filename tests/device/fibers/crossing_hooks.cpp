// Code that is compiled with -fsanitize=thread calls these at each access to memory. Linked in place of the
// sanitizer's library, they show the fibers what crosses the bus.
#include "grid.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl37-c, cert-dcl51-cpp):
// GCC's names
#define HOOKS(suffix)                                                           \
  void __tsan_read##suffix(const void* address) { fibers::note_load(address); } \
  void __tsan_write##suffix(const void* address) { fibers::note_store(address); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOKS(_range)  // It is given a length too.
void __tsan_init() {}
void __tsan_func_entry() {}
void __tsan_func_exit() {}
void __tsan_vptr_update() {}
unsigned char __tsan_atomic8_load(const unsigned char* guard) {
  return __atomic_load_n(guard, __ATOMIC_ACQUIRE);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl37-c, cert-dcl51-cpp)
