#include "host/host_keeper.hpp"

#include <spdlog/spdlog.h>

#include <condition_variable>

namespace margay::nf {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds{10};
constexpr Duration kLongestPause = std::chrono::seconds{1};

void pause_for(Duration pause, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, pause, [] { return false; });
}

}  // namespace

void StateLog::up(std::vector<std::string> links, Time now) {
  links_ = std::move(links);
  cause_.reset();
  tell(now);
}

void StateLog::down(std::string cause, Time now) {
  if (cause == cause_) return catch_up(now);
  cause_ = std::move(cause);
  tell(now);
}

void StateLog::catch_up(Time now) {
  if (untold_ && limit_.open(now)) tell(now);
}

void StateLog::tell(Time now) {
  const std::optional<std::string> note = limit_.pass(now);
  untold_ = !note;
  if (!note) return;
  if (cause_) {
    spdlog::warn("host {} is down: {}{}", host_, *cause_, *note);
    return;
  }
  if (std::exchange(told_links_, links_) != links_) {
    for (const std::string& line : links_) spdlog::info("{}", line);
  }
  spdlog::info("host {} is up{}", host_, *note);
}

void HostKeeper::leave() {
  leaving_ = true;
  if (Stage connecting = Stage::kConnecting; stage_.compare_exchange_strong(connecting, Stage::kCancelled))
    thread_.request_stop();
}

void HostKeeper::run(bool resumes, const std::stop_token& stop) {
  // A host of release 0.1.0 refuses a DPU until it has noticed the end of that DPU's last connection.
  constexpr unsigned kAttemptsToResume = 3;
  StateLog log{plan_.host.name};
  unsigned attempts_left = resumes ? kAttemptsToResume : 0;
  for (Duration pause = kFirstPause; !stop.stop_requested() && !leaving_;) {
    const Time began = Clock::now();
    std::string cause = "it drained";
    bool paused = false;
    try {
      paused = keep(log, stop);
    } catch (const WorkersReplaced&) {
      paused = true;
    } catch (const std::exception& error) {
      cause = error.what();
    }
    const bool was_up = stage_.exchange(Stage::kConnecting) == Stage::kConnected;
    if (paused) {
      up_until_ = std::min(up_until_.load(), Clock::now() + kLongestUnseenPause);
      attempts_left = kAttemptsToResume;
      pause = kFirstPause;
      continue;
    }
    if (!was_up && attempts_left > 1) {
      --attempts_left;
      pause_for(kFirstPause, stop);
      continue;
    }
    if (leaving_) break;
    attempts_left = 0;
    stop_expecting();
    facts_.note_loss();
    up_until_ = Time::min();
    tried_ = true;
    // A host that fails as soon as it is up keeps its back-off.
    if (was_up && Clock::now() - began > kLongestPause) pause = kFirstPause;
    if (!stop.stop_requested()) log.down(std::move(cause), Clock::now());
    pause_for(std::exchange(pause, std::min(pause * 2, kLongestPause)), stop);
  }
  has_left_ = true;
}

bool HostKeeper::keep(StateLog& log, const std::stop_token& stop) {
  std::optional<HostConnection> made;
  connect(made, stop);
  HostConnection& connection = made.value();
  if (Stage connecting = Stage::kConnecting; !stage_.compare_exchange_strong(connecting, Stage::kConnected))
    return true;
  connection.lend_to_groups();
  facts_.note_up();
  stop_expecting();
  first_up_ = std::min(first_up(), Clock::now());
  up_until_ = Time::max();
  tried_ = true;
  log.up(connection.describe_links(), Clock::now());
  return connection.watch([&] {
    log.catch_up(Clock::now());
    return leaving_.load();
  });
}

void HostKeeper::connect(std::optional<HostConnection>& connection, const std::stop_token& stop) {
  try {
    connection.emplace(plan_, plan_.key, facts_, stop);
    previous_key_.reset();
  } catch (const control::WrongKey&) {
    if (!previous_key_) throw;
    connection.emplace(plan_, *previous_key_, facts_, stop);
    spdlog::info("host {} still has the previous key", plan_.host.name);
  }
}

void HostKeeper::stop_expecting() const {
  for (std::size_t link = 0; link < plan_.groups.size(); ++link) plan_.handoff(link).expects_channel = false;
}

}  // namespace margay::nf
