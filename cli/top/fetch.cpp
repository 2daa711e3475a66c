#include "top/fetch.hpp"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "config/scalars.hpp"
#include "core/destination.hpp"

namespace margay::top {
namespace {

constexpr std::chrono::seconds kPatience{5};
constexpr ev_ssize_t kLargestHead = 64 << 10;
constexpr ev_ssize_t kLargestPageMib = 64;  // The most services, with the longest names, make about 20.

struct Exchange {
  event_base* events = nullptr;
  bool over = false;
  int status = 0;
  std::optional<evhttp_request_error> failure{};
  std::string page{};
};

void on_failure(evhttp_request_error failure, void* exchange) {
  static_cast<Exchange*>(exchange)->failure = failure;
}

void on_end(evhttp_request* request, void* context) {
  Exchange& exchange = *static_cast<Exchange*>(context);
  exchange.over = true;
  event_base_loopbreak(exchange.events);
  if (request == nullptr) return;
  exchange.status = evhttp_request_get_response_code(request);
  evbuffer* body = evhttp_request_get_input_buffer(request);
  exchange.page.resize(evbuffer_get_length(body));
  evbuffer_remove(body, exchange.page.data(), exchange.page.size());
}

void require_page(const Exchange& exchange, const Url& url) {
  if (exchange.failure == EVREQ_HTTP_DATA_TOO_LONG) {
    throw Error{"{} sent more than {} MiB, or a broken body", url.authority, kLargestPageMib};
  }
  if (exchange.failure == EVREQ_HTTP_INVALID_HEADER) throw Error{"{} does not speak HTTP", url.authority};
  if (exchange.status == 0) {
    throw Error{"no answer from {}; is margay-nf running, with `metrics` there?", url.authority};
  }
  if (exchange.status == HTTP_NOTFOUND && (url.path == "/workers" || url.path == "/senders"))
    throw Error{"{} has no {}, which margay-nf 0.1.0 lacks", url.authority, url.path};
  if (exchange.status != HTTP_OK) {
    throw Error{"{} answered {} with status {}", url.authority, config::shown(url.path), exchange.status};
  }
}

}  // namespace

Url::Url(const std::string& text) {
  const Owned<evhttp_uri, evhttp_uri_free> uri{evhttp_uri_parse(text.c_str())};
  const auto part = [&](auto getter) -> std::string {
    const char* found = uri ? getter(uri.get()) : nullptr;
    return found == nullptr ? "" : found;
  };
  host = part(evhttp_uri_get_host);
  if (config::lower_case(part(evhttp_uri_get_scheme)) != "http" || host.empty() ||
      evhttp_uri_get_port(uri.get()) == 0 || !part(evhttp_uri_get_userinfo).empty()) {
    throw UsageError{"expected ADDRESS:PORT or http://ADDRESS:PORT/PATH, found {}", config::shown(text)};
  }
  if (const int given = evhttp_uri_get_port(uri.get()); given > 0) port = static_cast<std::uint16_t>(given);
  authority = fmt::format("{}:{}", host, port);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  path = part(evhttp_uri_get_path);
  if (path.size() <= 1) path = "/metrics";
  if (const std::string query = part(evhttp_uri_get_query); !query.empty()) path += "?" + query;
}

Url Url::beside(std::string_view name) const {
  const std::size_t query = std::min(path.find('?'), path.size());
  const std::size_t folder = path.rfind('/', query) + 1;
  Url other = *this;
  other.path.replace(folder, query - folder, name);
  return other;
}

std::optional<std::string> fetch(const Url& url, const std::function<bool()>& keep_waiting) {
  event_set_log_callback([](int /*severity*/, const char* /*line*/) {});  // It would write over the screen.
  const Owned<event_base, event_base_free> events{event_base_new()};
  if (!events) throw Error{"cannot start an event loop: {}", errno_text()};
  Exchange exchange{events.get()};
  const std::string address = to_string(client::look_up(url.host, url.port).endpoint().address);
  const Owned<evhttp_connection, evhttp_connection_free> connection{
      evhttp_connection_base_new(events.get(), nullptr, address.c_str(), url.port)};
  evhttp_request* request = connection ? evhttp_request_new(on_end, &exchange) : nullptr;
  if (request == nullptr) throw Error{"cannot make a request: {}", errno_text()};
  evhttp_connection_set_max_headers_size(connection.get(), kLargestHead);
  evhttp_connection_set_max_body_size(connection.get(), kLargestPageMib << 20);
  evhttp_request_set_error_cb(request, on_failure);
  evhttp_add_header(evhttp_request_get_output_headers(request), "Host", url.authority.c_str());
  // The connection owns the request from here.
  if (evhttp_make_request(connection.get(), request, EVHTTP_REQ_GET, url.path.c_str()) < 0)
    exchange.over = true;

  const timeval tick{.tv_sec = 0, .tv_usec = kTick / std::chrono::microseconds{1}};
  for (const Time deadline = Clock::now() + kPatience; !exchange.over;) {
    if (!keep_waiting()) return std::nullopt;
    if (Clock::now() > deadline)
      throw Error{"no answer from {} within {} s", url.authority, kPatience.count()};
    event_base_loopexit(events.get(), &tick);
    event_base_dispatch(events.get());
  }
  require_page(exchange, url);
  return std::move(exchange.page);
}

}  // namespace margay::top
