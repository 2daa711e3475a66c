#include "top/command.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/errors.hpp"
#include "base/program.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"
#include "top/fetch.hpp"
#include "top/json.hpp"
#include "top/tables.hpp"
#include "top/terminal.hpp"

namespace margay::top {
namespace {

using namespace std::chrono_literals;

Url url_of(const std::string& target) {
  if (target.empty()) {
    throw UsageError{
        "a target is required: a config that has `metrics`, or the ADDRESS:PORT of `margay serve --metrics`"};
  }
  std::error_code unreadable;
  if (!std::filesystem::exists(target, unreadable)) {
    if (target.find("://") != std::string::npos) return Url{target};
    if (target.find(':') != std::string::npos) return Url{"http://" + target};
    throw UsageError{"{} is no file, ADDRESS:PORT or URL; try 127.0.0.1:9464", config::shown(target)};
  }
  std::optional<IpEndpoint> address = config::read_file(target).metrics;
  if (!address) {
    throw UsageError{"{} has no `metrics`; add `metrics: 127.0.0.1:9464` and restart margay-nf",
                     config::shown(target)};
  }
  address->address = address->address.or_loopback();
  return Url{"http://" + to_string(*address)};
}

/// A page that cannot be had costs only its own table.
Details fetch_details(const Url& url, WantedDetails wanted, const std::function<bool()>& keep_waiting) {
  Details details;
  const auto read = [&](std::string_view name, auto& list, const auto& parse) {
    try {
      if (const auto page = fetch(url.beside(name), keep_waiting)) list = parse(*page);
    } catch (const Error& error) {
      details.troubles.emplace_back(error.what());
    }
  };
  if (wanted.workers) read("workers", details.workers, parse_workers);
  if (wanted.senders) read("senders", details.senders, parse_senders);
  return details;
}

void print_snapshot(const Url& url, Duration interval, const Options& options) {
  bool stopped = false;
  const auto keep_waiting = [&] {
    stopped = stopped || wait_for_stop_signal(0s);
    return !stopped;
  };
  Watch watch;
  for (const Duration pause : {Duration::zero(), interval}) {
    if (wait_for_stop_signal(pause)) return;
    const auto page = fetch(url, keep_waiting);
    if (!page) return;
    watch.take(*page);
  }
  const Details details = fetch_details(url, options.wanted, keep_waiting);
  const std::optional<Overview>& overview = watch.overview();
  if (stopped || !overview) return;
  const std::string text = options.json
                               ? json_text(url.authority, *overview, details)
                               : plain_text(heading(url.authority, watch, details), tables(watch, details));
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Error{"cannot write the snapshot: {}", errno_text()};
  }
}

class LiveView {
 public:
  LiveView(const Url& url, WantedDetails wanted) : url_{url}, wanted_{wanted} {}

  void run(Duration interval) {
    for (draw(); attend();) {
      const Time next = Clock::now() + interval;
      const WantedDetails fetched = wanted_;
      const auto keep_waiting = [this] { return attend(); };
      try {
        if (const auto page = fetch(url_, keep_waiting)) watch_.take(*page);
        details_ = fetch_details(url_, fetched, keep_waiting);
      } catch (const Error& error) {
        watch_.miss(error.what());
      }
      tables_ = tables(watch_, details_);
      draw();
      while (attend(std::min<Duration>(next - Clock::now(), kTick)) && Clock::now() < next &&
             wanted_ == fetched) {
      }
    }
  }

 private:
  /// Sees to signals and keys. False once the user has asked to leave.
  bool attend(Duration pause = {}) {
    leaving_ = leaving_ || wait_for_stop_signal(std::max(pause, Duration::zero()));
    while (const std::optional<Input> input = terminal_.input()) {
      leaving_ = leaving_ || input->quit;
      scroll_ += input->scroll;
      wanted_.workers ^= input->toggle_workers;
      wanted_.senders ^= input->toggle_senders;
      draw();
    }
    return !leaving_;
  }

  void draw() {
    std::vector<Line> top = heading(url_.authority, watch_, details_);
    top.front().push_back({"  q quits  w workers  s senders", Tone::kFaint});
    terminal_.show(lay_out(top, tables_, terminal_.screen(), scroll_));
  }

  const Url& url_;
  WantedDetails wanted_;
  Watch watch_;
  Details details_;
  std::vector<Table> tables_;
  Terminal terminal_;
  long scroll_ = 0;
  bool leaving_ = false;
};

}  // namespace

void run(const Options& options) {
  const Duration interval = config::time_option("--interval", options.interval, "10ms", "1h");
  const Url url = url_of(options.target);
  hold_stop_signals(WhenUnread::kWait);
  if (isatty(STDOUT_FILENO) != 0 && !options.json) {
    LiveView{url, options.wanted}.run(interval);
  } else {
    print_snapshot(url, interval, options);
  }
}

}  // namespace margay::top
