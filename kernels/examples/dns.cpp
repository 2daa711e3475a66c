#include <arpa/inet.h>

#include <margay/kernel.hpp>

/// Answers a DNS query for any name's A record with the argument `address`, and other queries with no record.
/// The layout of a message is in RFC 1035, section 4.1. dns.yaml serves it.
class Dns {
 public:
  explicit Dns(margay::Setup& setup) {
    const auto text = setup.arg<std::string>("address");
    in_addr address{};
    if (inet_pton(AF_INET, text.c_str(), &address) != 1)
      throw std::invalid_argument{"`address` must be an IPv4 address such as 192.0.2.1, not " + text};
    address_ = ntohl(address.s_addr);
    ttl_ = setup.arg("ttl", 60U, 0, 0x7FFF'FFFF);
    setup.reply_room_like_request(kRecordBytes);
  }

  MARGAY_FN void serve(margay::Batch& batch) const {
    // A message is too short to share out, so each lane takes whole calls.
    for (const unsigned i : batch.team().share(batch.size())) answer(batch[i]);
  }

 private:
  using Query = margay::View<const std::uint8_t>;

  static constexpr unsigned kHeaderBytes = 12, kRecordBytes = 16, kMostLabelBytes = 63, kMostNameBytes = 255;
  static constexpr unsigned kResponse = 0x8000, kOpcode = 0x7800, kAuthoritative = 0x400, kRecurse = 0x100;
  static constexpr unsigned kFormatError = 1, kNotImplemented = 4;
  static constexpr unsigned kInternetAddress = 0x0001'0001;  // Type A and class IN.

  MARGAY_FN void answer(margay::Call call) const {
    const Query query = call.request();
    // Two servers that answered each other's responses would never stop.
    if (query.size() < kHeaderBytes || (number_at(query, 2, 2) & kResponse) != 0) return call.fail();

    const unsigned flags = number_at(query, 2, 2);
    const unsigned end = end_of_question(query);
    const unsigned error = (flags & kOpcode) != 0 ? kNotImplemented : end == 0 ? kFormatError : 0;
    const bool found = error == 0 && number_at(query, end - 4, 4) == kInternetAddress;

    const unsigned repeated = error == 0 ? end : kHeaderBytes;
    const auto reply = call.reply(repeated + (found ? kRecordBytes : 0));
    put(reply, 0, 2, number_at(query, 0, 2));
    put(reply, 2, 2, kResponse | kAuthoritative | (flags & (kOpcode | kRecurse)) | error);
    put(reply, 4, 2, error == 0 ? 1 : 0);  // Questions.
    put(reply, 6, 2, found ? 1 : 0);       // Answers.
    for (unsigned at = kHeaderBytes; at < repeated; ++at) reply[at] = query[at];
    if (!found) return;

    put(reply, end, 2, 0xC000 | kHeaderBytes);  // The name points to the question's.
    put(reply, end + 2, 4, kInternetAddress);
    put(reply, end + 6, 4, ttl_);
    put(reply, end + 10, 2, sizeof address_);
    put(reply, end + 12, 4, address_);
  }

  /// Zero unless there is just one question, and it is whole.
  MARGAY_FN static unsigned end_of_question(Query query) {
    if (number_at(query, 4, 2) != 1) return 0;
    for (unsigned at = kHeaderBytes; at < query.size() && at < kHeaderBytes + kMostNameBytes;) {
      const unsigned label = query[at];
      if (label > kMostLabelBytes) return 0;
      at += 1 + label;
      if (label == 0) return at + 4 <= query.size() ? at + 4 : 0;
    }
    return 0;
  }

  MARGAY_FN static unsigned number_at(Query query, unsigned at, unsigned bytes) {
    unsigned number = 0;
    for (const std::uint8_t byte : query.part(at, bytes)) number = number << 8U | byte;
    return number;
  }

  MARGAY_FN static void put(margay::View<std::uint8_t> reply, unsigned at, unsigned bytes, unsigned number) {
    for (; bytes > 0; number >>= 8U) reply[at + --bytes] = static_cast<std::uint8_t>(number);
  }

  std::uint32_t address_ = 0;
  std::uint32_t ttl_ = 0;
};

MARGAY_KERNEL(dns, Dns)
