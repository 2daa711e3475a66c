// The C interface: it checks arguments, and turns exceptions into statuses.

#include <margay/client.h>

#include <cstdio>

#include "config/scalars.hpp"
#include "core/client.hpp"

using margay::Clock;
using margay::Time;
using margay::client::Failure;
using margay::client::Fault;
using margay::client::Outcome;

/// Of a fixed size, so that a lack of memory can be told too.
using ErrorText = std::array<char, 512>;

struct margay_client {
  margay_client(const margay::client::Destination& destination, Time deadline)
      : core{destination, deadline} {}

  const margay_result* keep(Outcome ended) {
    outcome = std::move(ended);
    // A short string lies inside its object, where it is not aligned for every type.
    const bool is_short = outcome.body.size() <= short_body.size();
    if (is_short) outcome.body.copy(short_body.data(), short_body.size());
    result = {outcome.tag,
              outcome.status,
              is_short ? short_body.data() : outcome.body.data(),
              outcome.body.size(),
              outcome.error.c_str(),
              outcome.timing ? outcome.timing->queued.count() : -1,
              outcome.timing ? outcome.timing->at_host.count() : -1};
    return &result;
  }

  margay::client::Client core;
  Outcome outcome;
  alignas(std::max_align_t) std::array<char, sizeof(std::string)> short_body{};
  ErrorText error{};  ///< Of a call, which may fail before it has an outcome.
  margay_result result{};
};

namespace {

static_assert(static_cast<int>(Fault::kNoReply) == MARGAY_NO_REPLY &&
              static_cast<int>(Fault::kRefused) == MARGAY_REFUSED &&
              static_cast<int>(Fault::kDisconnected) == MARGAY_DISCONNECTED &&
              static_cast<int>(Fault::kInvalid) == MARGAY_INVALID &&
              static_cast<int>(Fault::kSystem) == MARGAY_SYSTEM_ERROR &&
              static_cast<int>(Fault::kQueueFull) == MARGAY_QUEUE_FULL &&
              static_cast<int>(margay::framing::Status::kKernelError) == MARGAY_KERNEL_ERROR &&
              static_cast<int>(margay::framing::Status::kDeadlinePassed) == MARGAY_DEADLINE_PASSED);

thread_local ErrorText latest_error{};

int noted(int status, const char* cause) {
  static_cast<void>(std::snprintf(latest_error.data(), latest_error.size(), "%s", cause));
  return status;
}

/// It lets a thread's cancellation pass, which is no std::exception.
int guarded(const auto& action) {
  try {
    return action();
  } catch (const Failure& failure) {
    return noted(static_cast<int>(failure.fault()), failure.what());
  } catch (const margay::UsageError& error) {
    return noted(MARGAY_INVALID, error.what());
  } catch (const std::exception& error) {
    return noted(MARGAY_SYSTEM_ERROR, error.what());
  }
}

template <class Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) throw Failure{Fault::kInvalid, "`{}` is null", name};
  return *pointer;
}

std::string_view body_at(const void* body, std::size_t size) {
  return size == 0 ? "" : std::string_view{&required(static_cast<const char*>(body), "body"), size};
}

Time after(int milliseconds) {
  return milliseconds < 0 ? Time::max() : Clock::now() + std::chrono::milliseconds{milliseconds};
}

int blocking(margay_client* client, const margay_result** result, const auto& call) {
  const int status = guarded([&] {
    Outcome outcome = call(required(client, "client").core);
    const margay_result& kept = *client->keep(std::move(outcome));
    return kept.status == MARGAY_OK ? MARGAY_OK : noted(kept.status, kept.error);
  });
  if (client != nullptr && status != MARGAY_OK) {
    client->error = latest_error;
    client->result = {0, status, client->short_body.data(), 0, client->error.data(), -1, -1};
  }
  if (result != nullptr) *result = client != nullptr ? &client->result : nullptr;
  return status;
}

}  // namespace

int margay_client_open(const char* target, int timeout_ms, margay_client** client) {
  return guarded([&] {
    required(client, "client") = nullptr;
    const auto destination = margay::client::parse_destination(&required(target, "target"));
    if (!destination) {
      throw Failure{Fault::kInvalid, "{} is not a HOST:PORT, tcp://HOST:PORT or rdma://HOST:PORT",
                    margay::config::shown(target)};
    }
    *client = new margay_client{*destination, after(timeout_ms)};
    return MARGAY_OK;
  });
}

int margay_client_close(margay_client* client) {
  const std::unique_ptr<margay_client> owned{client};
  return guarded([&] {
    if (owned) owned->core.finish(after(1000));
    return MARGAY_OK;
  });
}

int margay_client_set_deadline_us(margay_client* client, int64_t deadline_us) {
  return guarded([&] {
    margay::client::Client& core = required(client, "client").core;
    if (deadline_us == 0)
      throw Failure{Fault::kInvalid, "no request can meet a deadline of 0; give -1 for none"};
    margay::client::Extras extras{.deadline = std::nullopt, .timing = core.extras().timing};
    if (deadline_us > 0) extras.deadline.emplace(deadline_us);
    core.set_extras(extras);
    return MARGAY_OK;
  });
}

int margay_client_set_timing(margay_client* client, int wanted) {
  return guarded([&] {
    margay::client::Client& core = required(client, "client").core;
    core.set_extras({.deadline = core.extras().deadline, .timing = wanted != 0});
    return MARGAY_OK;
  });
}

int margay_client_call(margay_client* client, const void* body, size_t size, int timeout_ms,
                       const margay_result** result) {
  return blocking(client, result, [&](margay::client::Client& core) {
    return core.call(body_at(body, size), after(timeout_ms));
  });
}

int margay_client_describe(margay_client* client, int timeout_ms, const margay_result** result) {
  return blocking(client, result,
                  [&](margay::client::Client& core) { return core.describe(after(timeout_ms)); });
}

int margay_client_send(margay_client* client, const void* body, size_t size, int timeout_ms) {
  return guarded([&] {
    required(client, "client").core.send(body_at(body, size), after(timeout_ms));
    return MARGAY_OK;
  });
}

int margay_client_submit(margay_client* client, const void* body, size_t size, int timeout_ms, uint64_t tag) {
  return guarded([&] {
    required(client, "client").core.submit(body_at(body, size), after(timeout_ms), tag);
    return MARGAY_OK;
  });
}

int margay_client_poll(margay_client* client, int wait_ms, const margay_result** result) {
  return guarded([&] {
    required(result, "result") = nullptr;
    std::optional<Outcome> outcome = required(client, "client").core.poll(after(wait_ms));
    if (!outcome) return MARGAY_AGAIN;
    *result = client->keep(std::move(*outcome));
    return MARGAY_OK;
  });
}

size_t margay_client_pending(const margay_client* client) {
  return client != nullptr ? client->core.pending() : 0;
}

int margay_client_fd(margay_client* client) {
  return guarded([&] { return required(client, "client").core.descriptor(); });
}

const char* margay_client_error() { return latest_error.data(); }

const char* margay_client_status_name(int status) {
  static constexpr std::array kOwn{"no_reply",     "refused",    "disconnected", "invalid",
                                   "system_error", "queue_full", "again"};
  using margay::client::kStatusNames;
  if (status < MARGAY_AGAIN || status >= std::ssize(kStatusNames)) return "unknown";
  return status < 0 ? kOwn[static_cast<std::size_t>(-status - 1)]
                    : kStatusNames[static_cast<std::size_t>(status)];
}

const char* margay_client_version() { return MARGAY_VERSION; }
