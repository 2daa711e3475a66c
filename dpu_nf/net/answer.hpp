#pragma once

#include "net/frame.hpp"

/// Writes each answer over the frame that asked for it.
namespace margay::nf {

/// Turns a frame that parsed as kArp or kPing into its answer, in place. Returns the answer's length.
std::size_t answer_frame(std::span<std::byte> frame, Frame kind, const Identity& self);

/// Turns a frame that parsed as a datagram into `reply`, in place. Returns the reply's length, for which
/// the buffer must have room. With `offload`, the checksums are left as a DPDK port wants them.
std::size_t write_reply(std::byte* frame, const Reply& reply, const Identity& self, bool offload);

/// The same for a reply that is to be fragmented, but leaves out the body and the IP checksum. Returns the
/// length of the headers, the framing's included.
std::size_t write_reply_headers(std::byte* frame, const Reply& reply, const Identity& self,
                                std::uint16_t ip_id);

}  // namespace margay::nf
