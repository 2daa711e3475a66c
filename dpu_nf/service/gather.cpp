// A service's step for a link that gathers bodies from their messages, so that the lcore copies none.
#include <array>

#include "service/service.hpp"

namespace margay::nf {

bool Service::stage_gathered(Worker& worker, unsigned count, Time now) {
  Channel& channel = *worker.channel;
  if (!channel.has_room_to_gather(count)) return false;
  std::array<Piece, ring::kMaxBatch> bodies;
  ring::BatchWriter writer = worker.rings->writer(count);
  Request* last = nullptr;
  for (Piece& body : std::span{bodies}.first(count)) {
    last = last == nullptr ? queue_for(worker).front() : last->next;
    const std::uint32_t bytes = last->message.size - config_.header_bytes;
    body = {last->message.data + config_.header_bytes, ring::aligned(bytes)};
    // Checking a sum costs as much as copying. And mlx5 takes a piece of no bytes for one of 2 GiB.
    if (last->message.unconfirmed != 0 || bytes == 0 || !channel.can_gather(body)) return false;
    writer.add(bytes, last->flow, last->ticket);
  }
  note_staged(channel.commit_gathered(worker.index, writer, queue_for(worker).take_up_to(*last),
                                      std::span{bodies}.first(count), now));
  load_.gathered += count;
  return true;
}

}  // namespace margay::nf
