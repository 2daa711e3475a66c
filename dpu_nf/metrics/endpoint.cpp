#include "metrics/endpoint.hpp"

#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/tcp.h>
#include <spdlog/spdlog.h>

#include "base/errors.hpp"
#include "base/socket_name.hpp"
#include "metrics/details.hpp"
#include "metrics/exposition.hpp"

namespace margay::nf {
namespace {

/// One more ends the oldest, so clients that never finish can neither keep others out nor use up descriptors.
constexpr unsigned kMostConnections = 64;
constexpr unsigned kIdleSeconds = 10;
/// The thread writes this much of a page, and then turns to its other connections.
constexpr int kPieceBytes = 16 << 10;

struct Page {
  std::string_view path;
  std::vector<Metric> (*metrics)(const config::Config&, const Reading&);
};
constexpr std::array<Page, 3> kPages{
    {{"/metrics", catalogue}, {"/workers", workers_page}, {"/senders", senders_page}}};

using Response = Owned<MHD_Response, MHD_destroy_response>;

/// One client's way through /metrics.
class Scrape {
 public:
  explicit Scrape(std::shared_ptr<Snapshot> snapshot) : snapshot_{std::move(snapshot)} {}

  /// The response owns the scrape.
  static Response respond_with(std::unique_ptr<Scrape> scrape) {
    Scrape* owned = scrape.release();
    Response response{
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, kPieceBytes, &fill, owned, &destroy)};
    if (!response) destroy(owned);
    return response;
  }

 private:
  static void destroy(void* self) { delete static_cast<Scrape*>(self); }

  static ssize_t fill(void* self, std::uint64_t /*position*/, char* buffer, std::size_t room) try {
    Scrape& scrape = *static_cast<Scrape*>(self);
    Snapshot& snapshot = *scrape.snapshot_;
    if (!snapshot.metrics) return MHD_CONTENT_READER_END_WITH_ERROR;
    snapshot.last_read = Clock::now();
    room = std::min<std::size_t>(room, kPieceBytes);
    if (scrape.unsent_.size() < room) scrape.unsent_ += scrape.cursor_.next(*snapshot.metrics, room);
    const std::size_t bytes = scrape.unsent_.copy(buffer, room);
    scrape.unsent_.erase(0, bytes);
    return bytes > 0 ? static_cast<ssize_t>(bytes) : MHD_CONTENT_READER_END_OF_STREAM;
  } catch (const std::exception& error) {
    spdlog::warn("cannot finish a scrape: {}", error.what());
    return MHD_CONTENT_READER_END_WITH_ERROR;
  }

  std::shared_ptr<Snapshot> snapshot_;
  PageCursor cursor_;
  std::string unsent_;
};

Response respond_with(std::string text) {
  return Response{MHD_create_response_from_buffer(text.size(), text.data(), MHD_RESPMEM_MUST_COPY)};
}

const char* remedy_for(int cause, const IpEndpoint& address) {
  if (cause == EADDRINUSE) return "stop what is using it, or choose another port";
  if (cause == EACCES) return "choose a port above 1023";
  if (address.address.is_loopback()) return "run `ip link set lo up`";
  return "choose an address that this machine's kernel has, such as 127.0.0.1";
}

}  // namespace

FileDescriptor listen_for_scrapes(const IpEndpoint& address) {
  const SocketName local{address};
  FileDescriptor listener{checked(socket(local.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                  "make the `metrics` socket")};
  const int on = 1;
  checked(setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on),
          "set up the `metrics` socket");
  // Connections inherit this. Without it, Linux takes megabytes of a page that the client never reads.
  checked(setsockopt(listener.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kPieceBytes, sizeof kPieceBytes),
          "limit what the `metrics` socket buffers");
  if (bind(listener.get(), local.get(), local.size()) < 0 || listen(listener.get(), SOMAXCONN) < 0) {
    const int cause = errno;
    throw Error{"cannot serve `metrics` on {}: {}; {}", to_string(address), errno_text(cause),
                remedy_for(cause, address)};
  }
  return listener;
}

struct Endpoint::Answer {
  unsigned status = MHD_HTTP_OK;
  Response body;
  const char* type = "text/plain; charset=utf-8";
};

Endpoint::Answer Endpoint::answer(std::string_view method, std::string_view path) {
  if (method != "GET" && method != "HEAD") return {MHD_HTTP_METHOD_NOT_ALLOWED, respond_with("use GET\n")};
  if (const Page* page = std::ranges::find(kPages, path, &Page::path); page != kPages.end()) {
    auto snapshot =
        snapshots_.at(static_cast<std::size_t>(page - kPages.begin())).for_new_scrape(Clock::now(), [&] {
          const Reading reading = read_(page->metrics == workers_page);
          return page->metrics(*reading.config, reading);
        });
    return {MHD_HTTP_OK, Scrape::respond_with(std::make_unique<Scrape>(std::move(snapshot))),
            kExpositionType};
  }
  if (path != "/healthz" && path != "/readyz" && path != "/livez")
    return {MHD_HTTP_NOT_FOUND,
            respond_with("margay-nf serves /metrics, /workers, /senders, /healthz, /readyz and /livez\n")};
  const Reading reading = read_(false);
  std::optional<std::string> reason;
  if (path == "/healthz") reason = why_not_healthy(*reading.config, reading);
  if (path == "/readyz") reason = why_not_ready(*reading.config, reading);
  if (reading.stalled_queue && !reason && path != "/healthz")
    reason = fmt::format("the lcore of queue {} does not run", *reading.stalled_queue);
  if (reason) return {MHD_HTTP_SERVICE_UNAVAILABLE, respond_with(*reason + "\n")};
  return {MHD_HTTP_OK, respond_with("ok\n")};
}

struct Endpoint::Callbacks {
  /// It answers on the first call, before any body is read, so the library then closes the connection.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                               const char* /*version*/, const char* /*upload*/, std::size_t* /*upload_bytes*/,
                               void** /*state*/) try {
    const Answer answer = static_cast<Endpoint*>(self)->answer(method, path);
    if (!answer.body) return MHD_NO;
    MHD_add_response_header(answer.body.get(), MHD_HTTP_HEADER_CONTENT_TYPE, answer.type);
    MHD_add_response_header(answer.body.get(), MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return MHD_queue_response(connection, answer.status, answer.body.get());
  } catch (const std::exception& error) {
    spdlog::warn("cannot answer a scrape: {}", error.what());
    return MHD_NO;
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*state*/,
                            MHD_ConnectionNotificationCode event) {
    std::deque<MHD_Connection*>& connections = static_cast<Endpoint*>(self)->connections_;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
      std::erase(connections, connection);
      return;
    }
    connections.push_back(connection);
    if (connections.size() <= kMostConnections) return;
    shutdown(MHD_get_connection_info(connections.front(), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
             SHUT_RDWR);
    connections.pop_front();
  }
};

Endpoint::Endpoint(const IpEndpoint& address, FileDescriptor listener, Read read) : read_{std::move(read)} {
  // The library closes the descriptor that it is given.
  const int given = checked(fcntl(listener.get(), F_DUPFD_CLOEXEC, 0), "hand on the `metrics` socket");
  daemon_ = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr,  //
                             &Callbacks::on_request, this,                                     //
                             MHD_OPTION_LISTEN_SOCKET, given,                                  //
                             MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::on_connection, this,    //
                             MHD_OPTION_CONNECTION_LIMIT, 2 * kMostConnections,                //
                             MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END);
  if (daemon_ == nullptr) throw Error{"cannot start the `metrics` server: {}", errno_text()};
  spdlog::info("metrics are at http://{}/metrics", to_string(address));
}

Endpoint::~Endpoint() { MHD_stop_daemon(daemon_); }

}  // namespace margay::nf
