#pragma once

#include "edge/rdma/rdma_mail.hpp"
#include "edge/stream/byte_chain.hpp"
#include "edge/stream/byte_stream.hpp"

namespace margay::nf {

class RdmaStream;

/// A group's record of a queue pair. It lasts until the stream is gone and the last send has completed.
struct RdmaPeer {
  [[nodiscard]] QueuePairKey key() const { return {&queues, queue_pair.qp_num}; }

  SharedQueues& queues;
  ibv_qp& queue_pair;
  RdmaStream* stream = nullptr;
  unsigned sends = 0;
  bool starved = false;
};

/// Where streams leave word for their edge.
struct RdmaNotes {
  std::vector<QueuePairKey> starved;  ///< They wait for a send buffer.
  std::vector<QueuePairKey> gone;
};

/// A client's pieces as a stream of bytes. A piece is copied out of the shared queue at once, so that no
/// client can keep a receive from the others. Its credit goes back only once it has been read.
class RdmaStream final : public ByteStream {
 public:
  RdmaStream(RdmaPeer& peer, unsigned client_credits, BlockPool& pool, RdmaNotes& notes);
  RdmaStream(const RdmaStream&) = delete;
  RdmaStream& operator=(const RdmaStream&) = delete;
  ~RdmaStream() override;

  std::size_t read(std::span<std::byte> to) override;
  std::size_t write(std::span<const iovec> from) override;
  bool finish() override { return peer_.sends == 0 || hung_up_; }
  void abort() override {}

  void note_piece(std::span<const std::byte> piece);
  void note_failure(ibv_wc_status status);
  void note_hung_up();
  /// A send that had to wait may be possible now.
  void note_room();

 private:
  /// Null if none may be used now.
  std::byte* send_buffer();
  void send(std::byte* piece, std::size_t data_bytes);
  void return_credits();

  RdmaPeer& peer_;
  RdmaNotes& notes_;
  verbs::pieces::Credits credits_;
  ByteChain unread_;
  bool hung_up_ = false;
};

}  // namespace margay::nf
