#include <algorithm>

#include "service/service.hpp"

namespace margay::nf {

void Service::begin_wide(Worker& worker) {
  Request& request = queue_for(worker).pop_front();
  wide_ = {.one = {},
           .worker = &worker,
           .next = request.by_stream ? call_of(request.message).request.first() : nullptr};
  wide_.one.push_back(request);
}

bool Service::stage_slice(Time now) {
  Worker& worker = *wide_.worker;
  Channel& channel = *worker.channel;
  if (!channel.can_write_slice()) return false;

  const Request& request = *wide_.one.front();
  const std::uint32_t body_bytes = request.message.size - config_.header_bytes;
  std::byte* const body = worker.rings->next_batch() + ring::kWideBodyAt;
  const std::uint32_t start = wide_.copied;
  while (wide_.copied < body_bytes && wide_.copied - start + Block::kMostBytes <= kSliceBytes) {
    std::span<const std::byte> part =
        request.by_stream ? std::exchange(wide_.next, wide_.next->next)->bytes() : request.message.bytes();
    if (wide_.copied == 0) part = part.subspan(config_.header_bytes);
    std::memcpy(body + wide_.copied, part.data(), part.size());
    wide_.copied += static_cast<std::uint32_t>(part.size());
  }
  channel.write_slice({worker.rings->next_batch_at() + ring::kWideBodyAt + start, wide_.copied - start});
  if (wide_.copied == body_bytes) {
    note_staged(channel.commit_wide(worker.index, std::exchange(wide_, {}).one, body_bytes, now));
    workers_.update(worker);
  }
  return true;
}

bool Service::fetch_slice(Worker& worker) const {
  Batch& batch = worker.rings->batch(0);
  const Request* request = batch.requests.front();
  if (request == nullptr) return false;  // It has timed out.
  const ReplyBatch replies{worker.rings->replies_of(batch)};
  const ring::Result result = replies.result(request->ticket);
  if (!ring::sound(result, request->ticket) || result.ending() != ring::Outcome::kReply) return false;

  const std::uint32_t arrived = std::min(result.bytes(), batch.reply_bytes - ring::kWideRoomAt);
  if (request->by_stream) {
    StreamCall& call = call_of(request->message);
    if (!call.has_client()) return false;
    call.copy_ahead(replies.long_reply(request->ticket, result), arrived);
  } else if (config_.header_bytes + result.bytes() > ring::kMaxBody) {
    return false;
  }
  if (arrived == result.bytes()) return false;
  const std::uint32_t bytes = std::min(result.bytes() - arrived, kSliceBytes);
  worker.channel->read_slice(
      {worker.rings->layout().replies.offset + batch.reply_at + batch.reply_bytes, bytes});
  batch.reply_bytes += bytes;
  return true;
}

}  // namespace margay::nf
