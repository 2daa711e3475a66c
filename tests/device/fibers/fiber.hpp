#pragma once

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <functional>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace fibers {

/// A function with a stack of its own. Destroying one that has not returned unwinds it.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body)
      : fiber_{std::allocator_arg, Stack{&own_},
               [this, body = std::move(body)](boost::context::fiber&& caller) {
                 caller_ = std::move(caller);
                 arrive(nullptr, &callers_);
                 try {
                   if (!cancelled_) body();
                 } catch (const Cancelled&) {
                 }
                 finished_ = true;
                 depart(nullptr, callers_);
                 return std::move(caller_);
               }} {}
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() {
    cancelled_ = true;
    if (!finished()) resume();
  }

  [[nodiscard]] bool finished() const { return finished_; }

  /// Runs the function until it suspends or returns.
  void resume() {
    void* saved = nullptr;
    depart(&saved, own_);
    fiber_ = std::move(fiber_).resume();
    arrive(saved, nullptr);
  }

  /// Called by the function, to return from `resume`.
  void suspend() {
    void* saved = nullptr;
    depart(&saved, callers_);
    caller_ = std::move(caller_).resume();
    arrive(saved, &callers_);
    if (cancelled_) throw Cancelled{};
  }

 private:
  struct Cancelled {};

  struct Extent {
    const void* bottom = nullptr;
    std::size_t bytes = 0;
  };

  /// Boost's stack with a guard page, which also says where it lies.
  struct Stack : boost::context::protected_fixedsize_stack {
    explicit Stack(Extent* out) : basic_protected_fixedsize_stack{std::size_t{128} << 10U}, extent{out} {}
    boost::context::stack_context allocate() {
      const boost::context::stack_context stack = basic_protected_fixedsize_stack::allocate();
      *extent = {static_cast<char*>(stack.sp) - stack.size, stack.size};
#ifdef __SANITIZE_ADDRESS__
      ASAN_UNPOISON_MEMORY_REGION(extent->bottom, extent->bytes);  // An earlier fiber may have lain here.
#endif
      return stack;
    }
    Extent* extent;
  };

  // AddressSanitizer must be told of each change of stack, and Debian's build of Boost does not tell it.
#ifdef __SANITIZE_ADDRESS__
  static void depart(void** saved, Extent to) { __sanitizer_start_switch_fiber(saved, to.bottom, to.bytes); }
  static void arrive(void* saved, Extent* from) {
    __sanitizer_finish_switch_fiber(saved, from ? &from->bottom : nullptr, from ? &from->bytes : nullptr);
  }
#else
  static void depart(void**, Extent) {}
  static void arrive(void*, Extent*) {}
#endif

  Extent own_;
  Extent callers_;
  bool cancelled_ = false;
  bool finished_ = false;
  boost::context::fiber caller_;
  boost::context::fiber fiber_;
};

}  // namespace fibers
