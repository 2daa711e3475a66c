#include "ring_client.hpp"

#include "base/errors.hpp"

namespace margay::testing {
namespace {

bool overlap(std::uint32_t at, std::uint32_t bytes, std::uint32_t other_at, std::uint32_t other_bytes) {
  return at < other_at + other_bytes && other_at < at + bytes;
}

}  // namespace

std::byte* RingClient::stage(const std::vector<DeviceRequest>& requests) {
  if (batches_.size() == ring::kBatchesPerWorker) return nullptr;
  ring::BatchBudget budget{layout_.shape, layout_.requests.batch_cap, layout_.replies.batch_cap};
  for (const DeviceRequest& request : requests) {
    if (!budget.take(static_cast<std::uint32_t>(request.body.size())))
      throw Error{"the batch is too large for the rings"};
  }

  // It is written aside first, since only then is its size known.
  std::vector<std::byte> bytes(layout_.requests.batch_cap);
  ring::BatchWriter writer{bytes.data(), budget.count(), layout_.shape};
  Batch batch{{}, request_at_, reply_at_, {}};
  for (const auto& [body, flow] : requests) {
    std::byte* place =
        writer.add(static_cast<std::uint32_t>(body.size()), flow, batch.tickets.emplace_back());
    body.copy(reinterpret_cast<char*>(place), body.size());
  }
  const ring::BatchHeader header = batch.header = writer.finish(staged_ + 1);
  for (const Batch& other : batches_) {
    if (overlap(request_at_, header.request_bytes, other.request_at, other.header.request_bytes) ||
        overlap(reply_at_, header.reply_bytes, other.reply_at, other.header.reply_bytes)) {
      return nullptr;
    }
  }

  std::byte* place = region_ + layout_.requests.offset + request_at_;
  std::memcpy(place, bytes.data(), header.request_bytes);
  batches_.push_back(std::move(batch));
  ++staged_;
  request_at_ = layout_.requests.after(request_at_, header.request_bytes);
  reply_at_ = layout_.replies.after(reply_at_, header.reply_bytes);
  if (request_at_ == 0) ++wraps_;
  return place;
}

bool RingClient::has_answers() const {
  return !batches_.empty() &&
         ring::Counter{done()}.count() - batches_.front().header.sequence < batches_.size();
}

std::vector<DeviceAnswer> RingClient::collect() {
  const Batch batch = std::move(batches_.front());
  batches_.pop_front();
  const std::byte* replies = region_ + layout_.replies.offset + batch.reply_at;
  if (batch.tickets.empty() && std::memcmp(replies, &batch.header, sizeof batch.header) != 0)
    throw Error{"the reply to an empty batch is not a copy of its header"};

  std::vector<DeviceAnswer> answers;
  for (const ring::Ticket& ticket : batch.tickets) {
    const ring::Result result = ring::read_result(replies, ticket);
    if (!ring::sound(result, ticket)) throw Error{"a worker wrote a result that a DPU would refuse"};
    answers.push_back(
        {result.outcome, {reinterpret_cast<const char*>(replies + ticket.room_at), result.reply_bytes}});
  }
  return answers;
}

}  // namespace margay::testing
