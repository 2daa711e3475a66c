#pragma once

#include "edge/edge.hpp"
#include "edge/stream/byte_chain.hpp"

namespace margay::nf {

class Connection;

/// A message that came on a connection, from its first bytes until its answer is in that connection's output.
/// The service ends it exactly once, by `answer`, `fail` or `dismiss`, and must not use it afterwards.
struct StreamCall {
  explicit StreamCall(BlockPool& pool) : request{pool}, reply{pool} {}

  /// False once no reply could reach the client.
  [[nodiscard]] bool has_client() const;
  [[nodiscard]] const IpEndpoint& client() const;
  /// Copies the first `bytes` of a long reply, so that `answer` need copy only the rest.
  void copy_ahead(std::span<const std::byte> body, std::size_t bytes) {
    if (bytes > reply.size()) reply.append(body.first(bytes).subspan(reply.size()), body.size() - bytes);
  }
  void answer(std::span<const std::byte> body);
  void fail(framing::Status status, bool wants_reply);
  void dismiss();

  /// A message of over Block::kMostBytes has several blocks. Its Message then shows its whole size, and only
  /// the first block's bytes may be read through it.
  ByteChain request;
  ByteChain reply;
  Connection* connection = nullptr;
  StreamCall* next = nullptr;  ///< In a connection that keeps the order of its replies, or among the unused.
  std::uint32_t size = 0;
  std::uint32_t charge = 0;  ///< What it counts for against `backlog_bytes`.
  Time taken_at;
  std::optional<framing::Timing> timing;  ///< For its reply, if its client has asked.
  bool modest = false;                    ///< The service is overloaded, and not by its client.
  bool ended = false;
  bool fatal = false;  ///< Its failure closes the connection.
};

inline StreamCall& call_of(const Message& message) { return *static_cast<StreamCall*>(message.handle); }

/// What connections need of their service.
class CallTaker {
 public:
  virtual ~CallTaker() = default;

  [[nodiscard]] virtual bool has_place() const = 0;
  /// The most bytes that a worker may answer to such a body.
  [[nodiscard]] virtual std::uint32_t reply_room(std::uint32_t body_bytes) const = 0;
  /// The handle is a StreamCall, which may be ended at once. Only a whole message needs a place.
  virtual void take(const Message& message, Receipt receipt, std::uint64_t flow, const IpEndpoint& client,
                    Time now) = 0;
};

}  // namespace margay::nf
