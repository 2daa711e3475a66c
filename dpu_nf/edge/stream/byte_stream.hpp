#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>

#include "metrics/ledger.hpp"

namespace margay::nf {

class Connection;

/// One client's transport. No call waits. Its edge raises the flags and then calls `wake`, and `read` and
/// `write` lower them.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Each returns the bytes that it moved.
  virtual std::size_t read(std::span<std::byte> to) = 0;
  virtual std::size_t write(std::span<const iovec> from) = 0;
  /// What was written, and the transport may hold for as long as the client reads slowly.
  [[nodiscard]] virtual std::size_t undelivered() const { return 0; }
  /// Nothing more will be written. True once destroying the stream would lose none of what was.
  virtual bool finish() = 0;
  /// Makes its destruction a reset.
  virtual void abort() = 0;

  void wake() const;

  Connection* connection = nullptr;
  bool readable = true;
  bool writable = true;
  bool ended = false;  ///< All that the client will ever send has been read.
  std::optional<Closed> fault;
};

}  // namespace margay::nf
