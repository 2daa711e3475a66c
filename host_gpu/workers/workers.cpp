#include "workers/workers.hpp"

#include <algorithm>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/timeout_extension.hpp"

namespace margay::host {
namespace {

constexpr Duration kStartLimit = std::chrono::seconds{10};
constexpr Duration kParkLimit = std::chrono::milliseconds{500};
constexpr Duration kSlotWait = std::chrono::microseconds{200};
constexpr Duration kExitLimit = std::chrono::seconds{5};

}  // namespace

Workers::Workers(const config::Config& config, std::size_t host_index, std::unique_ptr<Device> device,
                 const StartHooks& hooks)
    : link_{config.hosts[host_index].link},
      watch_{config.hosts[host_index].stuck_after},
      device_{std::move(device)},
      services_{std::make_unique<Services>(config, host_index, *device_, hooks.on_set_up)} {
  hooks.before_launch(*services_);
  const config::Host& host = config.hosts[host_index];
  for (const auto& [service, rings] : services_->workers)
    offers_.push_back({config.services[service].name, rings, services_->runners.at(service)->peers()});
  for (const auto& [service, runner] : services_->runners) {
    const std::string& name = config.services[service].name;
    const bool by_flow = config.services[service].dispatch == config::Dispatch::kFlow;
    descriptions_.push_back({name, model::to_json(runner->description()), by_flow || runner->has_state()});
    if (KernelCounters counters = runner->counters(); !counters.named.empty())
      counters_[name] = std::move(counters);
  }
  mailboxes_ = device_->make_host_region(host.max_dpus * offers_.size() * sizeof(detail::Mailbox));
  while (slots_.size() < host.max_dpus) add_slot(config);

  try {
    for (const auto& [service, runner] : services_->runners) runner->start();
    device_->launch();
    await_start({kStartLimit});
    touch_memory();
  } catch (...) {
    stop_or_abandon();
    throw;
  }
}

void Workers::await_start(const Patience& patience) {
  const Time deadline = Clock::now() + patience.limit;
  // CUDA promises a kernel progress only while some thread makes CUDA calls, as asking for faults does.
  const auto meanwhile = [&] {
    require_running();
    patience.meanwhile();
  };
  for (const DpuSlot& slot : slots_) {
    if (const DpuSlot::Worker* absent = slot.straggler_at(deadline, meanwhile)) {
      throw Error{"a worker of service {} did not start; use fewer workers, or a GPU that runs nothing else",
                  absent->service};
    }
  }
}

/// Linux finds a page for memory only when it is first written, which makes a worker's first clearing some
/// twenty times slower than the rest. Here no DPU waits for it.
void Workers::touch_memory() {
  for (DpuSlot& slot : slots_) {
    for (std::size_t worker = 0; worker < slot.workers.size(); ++worker) slot.order_to_clear(worker);
  }
  TimeoutExtension extension;
  await_start({kClearLimit, [&] { extension.renew(); }});
  order_all(detail::Order::kPark);
  await_start({kStartLimit});
}

void Workers::order_all(detail::Order order) {
  for (DpuSlot& slot : slots_) {
    for (DpuSlot::Worker& worker : slot.workers) worker.mailbox.order(order);
  }
}

void Workers::add_slot(const config::Config& config) {
  std::size_t mailbox = slots_.size() * offers_.size();
  DpuSlot& slot = slots_.emplace_back();
  slot.region = services_->rings_in_host_memory ? device_->make_host_region(services_->region_bytes)
                                                : device_->make_rdma_region(services_->region_bytes);
  for (const auto& [service, rings] : services_->workers) {
    services_->runners.at(service)->add_worker({slot.region, rings, mailboxes_, mailbox});
    MailboxWriter writer{reinterpret_cast<detail::Mailbox*>(mailboxes_.for_host)[mailbox++]};
    writer.order(detail::Order::kPark);  // Its acknowledgement shows that the worker runs.
    slot.workers.push_back({config.services[service].name, writer});
  }
  for (const DpuSlot::Worker& worker : slot.workers) watch_.add(worker.service, worker.mailbox);
}

Loan Workers::lend(const control::Ask& ask, const Patience& patience) {
  const Allotment allotment = allot(offers_, ask, link_);
  const Time deadline = Clock::now() + kParkLimit;
  const DpuSlot::Worker* busy = nullptr;
  // A DPU that pauses may be back before its last loan has ended.
  for (; busy == nullptr && Clock::now() < deadline; std::this_thread::sleep_for(kSlotWait)) {
    for (DpuSlot& slot : slots_) {
      if (slot.taken.exchange(true)) continue;
      // A worker that is still on its last DPU's request would write that connection's counter.
      busy = slot.straggler_at(deadline);
      if (busy == nullptr) return Loan{slot, allotment, patience};
      slot.taken = false;
    }
  }
  if (busy != nullptr)
    throw Error{"a worker of service {} is still busy with an earlier DPU's request", busy->service};
  throw Error{"the host already serves {} DPU(s); stop one, or raise `max_dpus`", slots_.size()};
}

std::vector<control::Count> Workers::read_counters() const {
  std::vector<control::Count> all;
  for (const auto& [service, counters] : counters_) {
    std::vector<std::uint64_t> counts(counters.named.size());
    if (!device_->read_counts(counts, counters.counts)) return {};
    for (std::size_t i = 0; i < counts.size(); ++i)
      all.push_back({service, counters.named[i].name, counters.named[i].help, counts[i]});
  }
  return all;
}

void Workers::require_running() {
  for (const auto& [service, runner] : services_->runners) {
    if (const std::optional<Fault> fault = runner->fault()) throw Error{"{}", watch_.explain(*fault).text};
  }
}

std::vector<Finding> Workers::look(Time now) {
  std::vector<Finding> findings;
  for (const auto& [service, runner] : services_->runners) {
    if (const std::optional<Fault> fault = runner->fault()) findings.push_back(watch_.explain(*fault));
  }
  for (Finding& stuck : watch_.find_stuck(now)) findings.push_back(std::move(stuck));
  return findings;
}

bool Workers::exit_within(Duration limit) {
  order_all(detail::Order::kExit);
  const Time deadline = Clock::now() + limit;
  return std::ranges::all_of(services_->runners,
                             [&](const auto& each) { return each.second->join(deadline); });
}

void Workers::stop() {
  const bool exited = exit_within(kExitLimit);
  require_running();
  if (exited) return;
  const std::string stuck = listed(watch_.services_inside());
  if (stuck.empty()) throw Error{"the workers did not exit in {:g} s", seconds(kExitLimit)};
  throw Error{"a worker of service {} is stuck in its kernel, and ends with the process", stuck};
}

void Workers::stop_or_abandon() noexcept {
  // A batch that still runs here is why the host is failing, so it is not waited for long.
  if (exit_within(watch_.services_inside().empty() ? kExitLimit : kLookInterval)) return;
  // Freeing the code or memory of a running worker would hang or crash.
  [[maybe_unused]] const auto* kept_services = services_.release();
  [[maybe_unused]] const auto* kept_device = device_.release();
}

}  // namespace margay::host
