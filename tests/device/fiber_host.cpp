#include "fiber_host.hpp"

#include <margay/detail/checks.hpp>

#include "plugin/library.hpp"
#include "runner/resident/resident_runner.hpp"
#include "runner/runtime/model_loader.hpp"

namespace margay::testing {
namespace {

constexpr unsigned kMostSteps = 2'000'000;
constexpr unsigned kStepsToSettle = 5'000;

std::unique_ptr<host::Runner> runner_for(const FiberHost::Options& options, host::Device& device) {
  config::Host host;
  host.name = "fibers";
  config::Service service;
  service.name = std::filesystem::path{options.plug_in}.stem();
  service.where = "test";
  service.kernel = options.plug_in;
  service.max_request = options.max_body;
  service.tcp_port = 1;  // It allows wide batches.
  service.batch = options.max_batch;
  service.args = options.args;
  service.peers = options.peers;
  if (options.ticks) service.tick = std::chrono::seconds{1};
  if (options.model.empty())
    return std::make_unique<host::ResidentRunner>(config::Config{}, host, service, device);
  service.kernel = options.model;
  service.args["runner"] = {"resident", "test"};
  return std::make_unique<host::ResidentRunner>(
      config::Config{}, host, service, device,
      device.on_gpu() ? host::find_kernel(options.plug_in, true) : host::plan_kernel(),
      host::ModelLoader{{}, host, service, device}.planned());
}

}  // namespace

FiberHost::FiberHost(const Options& options)
    : device_{options.seed, options.shared_bytes},
      runner_{runner_for(options, device_)},
      mailboxes_{device_.make_host_region(options.workers * sizeof(detail::Mailbox))} {
  constexpr std::size_t kCounterBytes = 2 * ring::kCacheLine;
  std::uint64_t end = options.workers * kCounterBytes;
  std::vector<ring::WorkerLayout> layouts(options.workers);
  const ring::Shape shape = runner_->shape();
  const ring::Access access{runner_->express_body() ? ring::slot_bytes_for(shape, options.express_body, {})
                                                    : 0};
  for (ring::WorkerLayout& layout : layouts) layout = ring::place_rings(shape, std::nullopt, end, {}, access);
  region_ = device_.make_host_region(end);

  for (std::size_t i = 0; i < layouts.size(); ++i) {
    runner_->add_worker({region_, layouts[i], mailboxes_, i});
    detail::Mailbox& mailbox = reinterpret_cast<detail::Mailbox*>(mailboxes_.for_host)[i];
    workers_.push_back({mailbox,
                        host::MailboxWriter{mailbox},
                        {region(), layouts[i], region() + i * kCounterBytes},
                        {region(), layouts[i]}});
  }
  runner_->start();
  device_.launch();
  for (Worker& each : workers_) order(each, detail::Order::kPark);
}

void FiberHost::run_until(const std::function<bool()>& reached) try {
  for (unsigned steps = 0; !reached(); ++steps) {
    if (steps == kMostSteps || !running_) throw Error{"the workers are stuck"};
    running_ = device_.step();
  }
} catch (const fibers::DeviceFault& fault) {
  for (const Worker& each : workers_) {
    if (const detail::BadIndex& bad = each.mailbox.bad_index; bad.viewed != detail::Viewed::kNone)
      throw Error{"{}: {}", fault.what(), detail::describe(bad)};
  }
  throw;
}

void FiberHost::settle() {
  run_until([steps = 0U]() mutable { return ++steps > kStepsToSettle; });
}

void FiberHost::order(Worker& worker, detail::Order order) {
  worker.orders.order(order);
  run_until([&] { return worker.orders.obeyed(); });
}

void FiberHost::lend(Worker& worker, bool by_flow) {
  worker.rings.reset();
  worker.slots.reset();
  worker.orders.order_to_serve(reinterpret_cast<std::byte*>(&worker.rings.published()),
                               reinterpret_cast<std::byte*>(&worker.rings.done()), by_flow, true);
  run_until([&] { return worker.orders.obeyed(); });
}

std::vector<DeviceAnswer> FiberHost::collect(Worker& worker) {
  run_until([&] { return worker.rings.has_answers() || worker.orders.violated(); });
  if (!worker.rings.has_answers()) throw Error{"the worker reports a violation of the ring protocol"};
  return worker.rings.collect();
}

DeviceAnswer FiberHost::collect_express(Worker& worker) {
  std::optional<DeviceAnswer> answer;
  run_until([&] { return (answer = worker.slots.take_answer()) || worker.orders.violated(); });
  if (!answer) throw Error{"the worker reports a violation of the slots' protocol"};
  return *answer;
}

void FiberHost::stop() {
  for (Worker& each : workers_) each.orders.order(detail::Order::kExit);
  run_until([&] { return !running_; });
}

}  // namespace margay::testing
