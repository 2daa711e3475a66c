#include "core/failure.hpp"
#include "core/queue_pair.hpp"
#include "core/stream.hpp"

namespace margay::client {
namespace {

/// Cuts a stream into pieces and joins it again, within the credits of each side.
class RdmaStream final : public Stream {
 public:
  RdmaStream(const Destination& destination, Time deadline)
      : name_{name_of(destination)},
        pair_{destination, verbs::pieces::make_hello(QueuePair::kDepth), deadline},
        credits_{QueuePair::kDepth, pair_.granted()} {}

  std::size_t write(std::string_view first, std::string_view second) override {
    const std::size_t total = first.size() + second.size();
    std::size_t written = 0;
    while (written < total && credits_.may_send_data() && pair_.may_send()) {
      char* const data = reinterpret_cast<char*>(pair_.next_piece().data() + verbs::pieces::kHeaderBytes);
      std::size_t filled = 0;
      for (std::string_view* part : {&first, &second}) {
        const std::size_t count = part->copy(data + filled, verbs::pieces::kMostData - filled);
        part->remove_prefix(count);
        filled += count;
      }
      send_piece(filled);
      written += filled;
    }
    return written;
  }

  bool read(ByteQueue& into) override {
    const bool heard = take_pieces(into);
    if (!heard) pair_.check_for_end();
    if (!pair_.failure()) return heard;
    take_pieces(into);  // The last of them may have come since.
    throw Failure{Fault::kDisconnected, "{}", *pair_.failure()};
  }

  [[nodiscard]] bool delivered() const override { return pair_.all_sent(); }
  /// Room comes with a completion too: of a SEND, or of a piece that gives credits back.
  [[nodiscard]] Watched watched(bool /*for_room*/) const override { return pair_.watched(); }

 private:
  void send_piece(std::size_t data_bytes) {
    credits_.send(pair_.next_piece().data(), data_bytes > 0);
    pair_.send(verbs::pieces::kHeaderBytes + data_bytes);
  }

  bool take_pieces(ByteQueue& into) {
    const std::size_t before = into.size();
    pair_.poll([&](std::span<const std::byte> piece) {
      const auto data = credits_.receive(piece);
      if (!data) throw Failure{Fault::kDisconnected, "{} broke the rules of the RDMA client protocol", name_};
      into.append({reinterpret_cast<const char*>(data->data()), data->size()});
    });
    credits_.note_all_consumed();
    if (credits_.must_return() && pair_.may_send()) send_piece(0);
    return into.size() > before;
  }

  std::string name_;
  QueuePair pair_;
  verbs::pieces::Credits credits_;
};

}  // namespace

std::unique_ptr<Stream> connect_rdma(const Destination& destination, Time deadline) {
  return std::make_unique<RdmaStream>(destination, deadline);
}

}  // namespace margay::client
