#pragma once

#include "device/device.hpp"
#include "plan/plan.hpp"
#include "plugin/arguments.hpp"
#include "plugin/extensions.hpp"
#include "ring/layout.hpp"

namespace margay::host {

/// What a kernel's set-up has shown of how it uses memory.
struct Manners {
  bool allows_express = false;
  std::uint32_t usual_body = 0;
  bool shares_state = false;
};

/// A service's kernel after its set-up has run.
struct Instance {
  const detail::KernelTable* kernel;
  std::unique_ptr<void, void (*)(void*)> object;
  detail::Needs needs;
  ring::Shape shape;
  PathArgs path_args;
  KernelCounters counters{};
  std::map<std::uint32_t, std::string> peers{};  ///< Those that it asks, by their numbers.
  Manners manners{};
};

/// Finds the service's kernel and runs its constructor. A refusal is a UsageError that names the service.
Instance instantiate(const config::Config& config, const config::Host& host, const config::Service& service,
                     Device& device);

/// The same for the kernel that walks a model's plan, whose rings have that shape.
Instance instantiate_plan(const config::Config& config, const config::Host& host,
                          const config::Service& service, Device& device, const detail::KernelTable& kernel,
                          const plan::Plan& plan, const ring::Shape& shape);

/// The spec of one of the instance's workers, with its own memory made. Its region, mailbox and index are
/// the caller's to fill in.
detail::WorkerSpec make_spec(const Instance& instance, const ring::WorkerLayout& layout, Device& device);
/// Fills in what that worker must know before its first order.
void prepare_mailbox(detail::Mailbox& mailbox, const Instance& instance, const ring::WorkerLayout& layout);

}  // namespace margay::host
