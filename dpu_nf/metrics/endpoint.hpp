#pragma once

#include <deque>
#include <functional>

#include "base/handles.hpp"
#include "metrics/reading.hpp"
#include "metrics/snapshots.hpp"

struct MHD_Connection;
struct MHD_Daemon;

namespace margay::nf {

/// Throws with the cause and the remedy.
FileDescriptor listen_for_scrapes(const IpEndpoint& address);

/// Serves /metrics, its two pages of details and the checks of health from one thread of its own, which never
/// waits for a client.
class Endpoint {
 public:
  using Read = std::function<Reading(bool with_workers)>;

  /// `read` is called on that thread.
  Endpoint(const IpEndpoint& address, FileDescriptor listener, Read read);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

 private:
  struct Answer;
  struct Callbacks;

  [[nodiscard]] Answer answer(std::string_view method, std::string_view path);

  Read read_;
  std::array<Snapshots, 3> snapshots_;       ///< For each page.
  std::deque<MHD_Connection*> connections_;  ///< The oldest first.
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace margay::nf
