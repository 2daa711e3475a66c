#include "support/stepped_host.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace margay::testing {

SteppedHost::SteppedHost(const config::Config& config, std::size_t host_index, bool across_bus)
    : memory_{host::open_cpu_device(config.hosts[host_index], config.idle)} {
  std::uint64_t end = 0;
  for (const config::Rings& rings : config.groups.front().rings) {
    if (rings.host != host_index) continue;
    const config::Service& service = config.services[rings.service];
    const host::Instance& instance =
        instances_.emplace_back(host::instantiate(config, config.hosts[host_index], service, *memory_));
    for (unsigned i = 0; i < rings.count; ++i) {
      const bool express = instance.manners.allows_express && i < service.express.workers;
      const ring::Access access{
          express ? ring::slot_bytes_for(instance.shape, service.express.max_body_for(0), {}) : 0,
          across_bus};
      const ring::WorkerLayout& layout =
          layout_.workers.emplace_back(ring::place_rings(instance.shape, rings.bytes, end, {}, access));
      Worker& worker = workers_.emplace_back();
      worker.instance = &instance;
      worker.by_flow = service.dispatch == config::Dispatch::kFlow;
      worker.state.spec = host::make_spec(instance, layout, *memory_);
      worker.state.spec.mailbox = &worker.mailbox;
      host::prepare_mailbox(worker.mailbox, instance, layout);
      worker.state.spec.index = i;
      worker.on_chip = memory_->allocate(nullptr, worker.state.spec.on_chip_bytes);
    }
  }
  layout_.published_at = end;
  layout_.done_at = end + workers() * layout_.counter_stride;
  const std::size_t bytes = layout_.done_at + workers() * layout_.counter_stride;
  region_ = {memory_->allocate(nullptr, bytes), bytes};
  for (Worker& worker : workers_) worker.state.spec.region = region_.data();
}

void SteppedHost::lend() {
  for (std::size_t i = 0; i < workers(); ++i) {
    mailbox(i).order_to_serve(&region_[layout_.published_at + i * layout_.counter_stride], done_counter(i),
                              workers_[i].by_flow, true);
    turn(i);
  }
}

detail::Turn SteppedHost::turn(std::size_t worker, const detail::Lane& lane) {
  Worker& chosen = workers_[worker];
  return chosen.instance->kernel->cpu_turn(chosen.instance->object.get(), &chosen.state, chosen.on_chip,
                                           &lane);
}

std::optional<unsigned> SteppedHost::next_batch(std::size_t worker) const {
  const detail::WorkerState& state = workers_[worker].state;
  std::array<std::byte, ring::kMaxMessageBytes> message;  // NOLINT(*-member-init): only written
  if (state.published != nullptr && state.slot_cells > 0 &&
      ring::read_slot(slots_of(worker), state.slot_cells, state.tag, message.data()) > 0)
    return 1;
  if (state.published == nullptr || *state.published == ring::Counter::of(state.served).word)
    return std::nullopt;
  ring::BatchHeader header{};
  std::memcpy(&header, &region_[state.spec.requests.offset + state.request_at], sizeof header);
  return header.requests();
}

ring::Cell* SteppedHost::slots_of(std::size_t worker) const {
  return reinterpret_cast<ring::Cell*>(&region_[ring::slots_after(layout_.workers[worker].replies)]);
}

void SteppedHost::forge_express_result(std::size_t worker, ring::Result result) {
  ring::Cell& first = slots_of(worker)[workers_[worker].state.slot_cells];
  const std::uint64_t change = static_cast<std::uint32_t>(first.word) ^ std::bit_cast<std::uint32_t>(result);
  first = {first.word ^ change, first.twin ^ change};
}

std::byte* SteppedHost::next_results(std::size_t worker) const {
  const detail::WorkerState& state = workers_[worker].state;
  return &region_[state.spec.replies.offset + state.reply_at];
}

}  // namespace margay::testing
