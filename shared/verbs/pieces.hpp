#pragma once

#include <endian.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

/// What an RDMA client and margay-nf say to each other, as docs/protocol.md specifies it. Each direction is
/// the stream of bytes that a TCP connection would carry, cut into SENDs that are called pieces.
namespace margay::verbs::pieces {

/// The most bytes in a piece, its header included.
inline constexpr std::uint32_t kBytes = 8192;
/// A big-endian count of the credits that the piece gives back.
inline constexpr std::uint32_t kHeaderBytes = 4;
inline constexpr std::uint32_t kMostData = kBytes - kHeaderBytes;
/// A piece with no data costs no credit, and so many of those can be on their way. So each side keeps this
/// many more receives posted than it has granted.
inline constexpr unsigned kFreePieces = 2;
inline constexpr unsigned kMostCredits = 1024;

/// Why a server rejects a connection.
enum class Refusal : std::uint16_t { kBadHello = 1, kNotAllowed, kTooManyConnections, kNoResources };

/// rdma_cm's private data. Its number is the credits granted or, in a rejection, a Refusal.
using Hello = std::array<std::uint8_t, 6>;

constexpr Hello make_hello(std::uint16_t number) {
  return {'M', 'G', 'R', 1, static_cast<std::uint8_t>(number >> 8U), static_cast<std::uint8_t>(number)};
}

/// A hello and one more byte. In a request, 1 there says that the client can lower its path MTU. The
/// acceptance then has the most that it may be, as an `ibv_mtu`. Zero leaves what rdma_cm chose.
using HelloAndMtu = std::array<std::uint8_t, sizeof(Hello) + 1>;

constexpr HelloAndMtu with_mtu(const Hello& hello, std::uint8_t mtu) {
  return {hello[0], hello[1], hello[2], hello[3], hello[4], hello[5], mtu};
}

constexpr std::uint8_t mtu_after_hello(std::span<const std::uint8_t> data) {
  return data.size() > sizeof(Hello) ? data[sizeof(Hello)] : 0;
}

/// None unless it is of this version, with a number from 1 to kMostCredits. A transport may pad it.
inline std::optional<std::uint16_t> read_hello(std::span<const std::uint8_t> data) {
  if (data.size() < sizeof(Hello) || std::memcmp(data.data(), make_hello(0).data(), 4) != 0)
    return std::nullopt;
  const auto number = static_cast<std::uint16_t>(data[4] << 8U | data[5]);
  return number >= 1 && number <= kMostCredits ? std::optional{number} : std::nullopt;
}

/// One side's account of a connection's credits. A credit lets its holder send one piece with data.
class Credits {
 public:
  Credits(unsigned granted_to_peer, unsigned granted_by_peer)
      : given_{granted_to_peer},
        peer_holds_{granted_to_peer},
        got_{granted_by_peer},
        held_{granted_by_peer} {}

  /// Returns the piece's data, or none if the peer has broken the rules.
  std::optional<std::span<const std::byte>> receive(std::span<const std::byte> piece) {
    if (piece.size() < kHeaderBytes || piece.size() > kBytes) return std::nullopt;
    std::uint32_t returned = 0;
    std::memcpy(&returned, piece.data(), sizeof returned);
    returned = be32toh(returned);
    const std::span<const std::byte> data = piece.subspan(kHeaderBytes);
    if (returned > got_ - held_ || (data.empty() ? 2 * returned < got_ : peer_holds_ == 0))
      return std::nullopt;
    held_ += returned;
    if (!data.empty()) --peer_holds_;
    return data;
  }
  /// There is room again for every piece received so far.
  void note_all_consumed() { owed_ = given_ - peer_holds_; }

  [[nodiscard]] bool may_send_data() const { return held_ > 0; }
  /// Whether to send a piece with no data, so that the peer can go on.
  [[nodiscard]] bool must_return() const { return 2 * owed_ >= given_; }
  /// Writes the header of a piece that `may_send_data` or `must_return` has allowed.
  void send(std::byte* piece, bool has_data) {
    const std::uint32_t returned = htobe32(owed_);
    std::memcpy(piece, &returned, sizeof returned);
    peer_holds_ += owed_;
    owed_ = 0;
    if (has_data) --held_;
  }

 private:
  unsigned given_;
  unsigned peer_holds_;
  unsigned owed_ = 0;
  unsigned got_;
  unsigned held_;
};

}  // namespace margay::verbs::pieces
