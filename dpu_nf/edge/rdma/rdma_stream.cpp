#include "edge/rdma/rdma_stream.hpp"

namespace margay::nf {

using verbs::pieces::kHeaderBytes;
using verbs::pieces::kMostData;

RdmaStream::RdmaStream(RdmaPeer& peer, unsigned client_credits, BlockPool& pool, RdmaNotes& notes)
    : peer_{peer}, notes_{notes}, credits_{kServerCredits, client_credits}, unread_{pool} {
  peer_.stream = this;
}

RdmaStream::~RdmaStream() {
  peer_.stream = nullptr;
  if (peer_.sends == 0) notes_.gone.push_back(peer_.key());
}

std::size_t RdmaStream::read(std::span<std::byte> to) {
  std::size_t count = 0;
  while (count < to.size() && !unread_.empty()) {
    const std::size_t bytes = std::min(unread_.front().size(), to.size() - count);
    std::memcpy(&to[count], unread_.front().data(), bytes);
    unread_.consume(bytes);
    count += bytes;
  }
  ended = hung_up_ && count == 0;
  readable = !unread_.empty() || (hung_up_ && !ended);
  if (unread_.empty()) {
    credits_.note_all_consumed();
    return_credits();
  }
  return count;
}

std::size_t RdmaStream::write(std::span<const iovec> from) {
  if (hung_up_) fault = Closed::kBroken;
  std::size_t written = 0;
  std::size_t at = 0;  // In the first part.
  while (!from.empty() && credits_.may_send_data()) {
    std::byte* piece = send_buffer();
    if (piece == nullptr) break;
    std::size_t filled = 0;
    while (filled < kMostData && !from.empty()) {
      const std::size_t bytes = std::min(kMostData - filled, from.front().iov_len - at);
      std::memcpy(piece + kHeaderBytes + filled, static_cast<const std::byte*>(from.front().iov_base) + at,
                  bytes);
      filled += bytes;
      at += bytes;
      if (at < from.front().iov_len) continue;
      from = from.subspan(1);
      at = 0;
    }
    send(piece, filled);
    written += filled;
  }
  writable = from.empty();
  return written;
}

std::byte* RdmaStream::send_buffer() {
  if (fault || hung_up_ || peer_.sends == SharedQueues::kSendsEach) return nullptr;
  // A client whose machine has died keeps its buffers for seconds, so half are for those that have none.
  if (peer_.sends > 0 && peer_.queues.unused_sends() <= SharedQueues::kSends / 2) return nullptr;
  std::byte* piece = peer_.queues.send_buffer();
  if (piece == nullptr && !std::exchange(peer_.starved, true)) notes_.starved.push_back(peer_.key());
  return piece;
}

void RdmaStream::send(std::byte* piece, std::size_t data_bytes) {
  credits_.send(piece, data_bytes > 0);
  if (peer_.queues.send(peer_.queue_pair, kHeaderBytes + data_bytes)) {
    ++peer_.sends;
  } else {
    note_failure(IBV_WC_GENERAL_ERR);
  }
}

void RdmaStream::return_credits() {
  if (!credits_.must_return()) return;
  if (std::byte* piece = send_buffer()) send(piece, 0);
}

void RdmaStream::note_piece(std::span<const std::byte> piece) {
  if (fault) return;
  if (const auto data = credits_.receive(piece)) {
    unread_.append(*data, unread_.size());
    readable |= !data->empty();
    writable = true;
  } else {
    fault = Closed::kBadFraming;
  }
  wake();
}

void RdmaStream::note_failure(ibv_wc_status status) {
  // A flush only follows another failure, or the client's leaving.
  if (!fault && status != IBV_WC_WR_FLUSH_ERR)
    fault = status == IBV_WC_LOC_LEN_ERR ? Closed::kBadFraming : Closed::kBroken;
  note_hung_up();
}

void RdmaStream::note_hung_up() {
  hung_up_ = readable = writable = true;
  wake();
}

void RdmaStream::note_room() {
  return_credits();
  if (!std::exchange(writable, true)) wake();
}

}  // namespace margay::nf
