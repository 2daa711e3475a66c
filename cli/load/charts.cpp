#include "load/charts.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::load {
namespace {

using Sweeps = std::vector<Sweep>;

constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();
constexpr const char* kOffered = "Offered rate (requests a second)";
constexpr const char* kFirstLine = "linespoints lw 3 pt 7 ps 0.8*dot";
constexpr const char* kSecondLine = "linespoints lw 2 dt 2 pt 5 ps 0.6*dot";
constexpr const char* kThirdLine = "linespoints lw 2 dt 3 pt 9 ps 0.8*dot";

/// The curves of one chart. A colour stands for a sweep, and a style for a measure.
class Curves {
 public:
  explicit Curves(const Sweeps& sweeps) : sweeps_{sweeps} {}

  /// A curve for each sweep, through those of its points at which `y` is a number.
  Curves& add(const char* title, const char* style, double SweepPoint::*x, const auto& y) {
    bool any = false;
    for (std::size_t i = 0; i < sweeps_.size(); ++i) {
      std::string rows;
      for (const SweepPoint& point : sweeps_[i].points) {
        if (const double value = y(point); !std::isnan(value))
          rows += fmt::format("{:f} {:f}\n", point.*x, value);
      }
      add_rows(rows, style, i);
      any |= !rows.empty();
    }
    if (any) add_key(title, style, sweeps_.size() == 1 ? kSweepColours[0] : "#57606a");
    return *this;
  }

  void add_rows(const std::string& rows, const char* style, std::size_t sweep) {
    if (rows.empty()) return;
    curves_.push_back(fmt::format("'-' notitle with {} lc '{}'", style, kSweepColours.at(sweep)));
    data_ += rows + "e\n";
  }

  void add_key(const std::string& title, const char* style, const char* colour) {
    curves_.push_back(fmt::format("keyentry title \"{}\" with {} lc '{}'", title, style, colour));
  }

  [[nodiscard]] std::string plot(const char* background = "") const {
    return fmt::format("plot {}{}\n{}", background, listed(curves_), data_);
  }

 private:
  const Sweeps& sweeps_;
  std::vector<std::string> curves_;
  std::string data_;
};

/// Zero if `measure` is a number at no point.
double highest_of(const Sweeps& sweeps, const auto& measure) {
  double highest = 0;
  for (const Sweep& sweep : sweeps) {
    for (const SweepPoint& point : sweep.points) highest = std::fmax(highest, std::invoke(measure, point));
  }
  return highest;
}

/// A range in microseconds that holds both times, with marks at 1, 2 and 5 unless that would crowd them.
std::string latency_axis(double least, double most) {
  const double bottom = std::max(least / 1.7, 0.1);
  const double top = std::max(most * 1.7, bottom * 10);
  std::vector<std::string> marks;
  for (int power = -1; power < 12; ++power) {
    for (const int digit : {1, 2, 5}) {
      if (digit > 1 && top / bottom > 2e4) break;
      const double at = digit * std::pow(10, power);
      const double unit = power < 3 ? 1 : power < 6 ? 1e3 : 1e6;
      marks.push_back(fmt::format("'{:g} {}' {:f}", at / unit,
                                  power < 3   ? "µs"
                                  : power < 6 ? "ms"
                                              : "s",
                                  at));
    }
  }
  return fmt::format("set logscale y\nset ylabel 'Latency'\nset yrange [{:f}:{:f}]\nset ytics ({})\n", bottom,
                     top, listed(marks));
}

/// A range from 0, with marks at round rates.
std::string rate_axis(char axis, const char* title, double most) {
  const double end = std::max(most, 0.01) * 1.06;
  double step = std::pow(10, std::floor(std::log10(end)));
  step /= end / step < 2 ? 5 : end / step < 5 ? 2 : 1;
  std::vector<std::string> marks{"'0' 0"};
  for (int i = 1; i * step <= end; ++i) {
    const double at = i * step;
    marks.push_back(at >= 1e6   ? fmt::format("'{:g}M' {:f}", at / 1e6, at)
                    : at >= 1e3 ? fmt::format("'{:g}k' {:f}", at / 1e3, at)
                                : fmt::format("'{:g}' {:f}", at, at));
  }
  return fmt::format("unset logscale {0}\nset {0}label '{1}'\nset {0}range [0:{2:f}]\nset {0}tics ({3})\n",
                     axis, title, end, listed(marks));
}

std::string latency_chart(const Sweeps& sweeps) {
  const auto time = [](double SweepPoint::*percentile) {
    return [=](const SweepPoint& point) { return point.is_timed() ? point.*percentile : kNoValue; };
  };
  const auto median_if = [](bool SweepPoint::*marked) {
    return
        [=](const SweepPoint& point) { return point.is_timed() && point.*marked ? point.median : kNoValue; };
  };
  const double most = highest_of(sweeps, &SweepPoint::p99_9);
  double least = most;
  for (const Sweep& sweep : sweeps) {
    for (const SweepPoint& point : sweep.points) least = std::fmin(least, time(&SweepPoint::median)(point));
  }
  constexpr auto kReplies = &SweepPoint::replies;
  return latency_axis(least, most) +
         rate_axis('x', "Throughput (replies a second)", highest_of(sweeps, kReplies)) +
         Curves{sweeps}
             .add("median", kFirstLine, kReplies, time(&SweepPoint::median))
             .add("99th percentile", kSecondLine, kReplies, time(&SweepPoint::p99))
             .add("99.9th percentile", kThirdLine, kReplies, time(&SweepPoint::p99_9))
             .add("not all served", "points lw 2 pt 6 ps 1.8*dot", kReplies,
                  median_if(&SweepPoint::target_at_fault))
             .add("generator's limit", "points lw 2 pt 4 ps 2*dot", kReplies,
                  median_if(&SweepPoint::generator_at_fault))
             .plot();
}

std::string throughput_chart(const Sweeps& sweeps) {
  const double offered = highest_of(sweeps, &SweepPoint::offered);
  return rate_axis('x', kOffered, offered) +
         rate_axis('y', "Replies a second", std::max(offered, highest_of(sweeps, &SweepPoint::replies))) +
         Curves{sweeps}
             .add("answered", kFirstLine, &SweepPoint::offered, std::mem_fn(&SweepPoint::replies))
             .add("in time", kSecondLine, &SweepPoint::offered,
                  [](const SweepPoint& point) { return point.in_time.value_or(kNoValue); })
             .plot("x title 'offered' with lines lc '#9aa3ad', ");
}

std::string refusal_chart(const Sweeps& sweeps) {
  return rate_axis('x', kOffered, highest_of(sweeps, &SweepPoint::offered)) +
         "set ylabel 'Share of requests'\nset yrange [0:1]\n"
         "set ytics ('0' 0, '25%%' 0.25, '50%%' 0.5, '75%%' 0.75, '100%%' 1)\n" +
         Curves{sweeps}
             .add("refused", kFirstLine, &SweepPoint::offered, std::mem_fn(&SweepPoint::share_refused))
             .add("not served in time", kSecondLine, &SweepPoint::offered,
                  std::mem_fn(&SweepPoint::share_unserved))
             .plot();
}

/// Null if the sweep timed no reply at that rate.
const SweepPoint* timed_at(const Sweep& sweep, double rate) {
  const auto found = std::ranges::find_if(
      sweep.points, [&](const SweepPoint& point) { return point.offered == rate && point.is_timed(); });
  return found == sweep.points.end() ? nullptr : &*found;
}

/// That of the highest rate which all the sweeps timed, or else of this one's own highest.
const SweepPoint* point_to_detail(const Sweep& sweep, const Sweeps& sweeps) {
  const SweepPoint* shared = nullptr;
  const SweepPoint* own = nullptr;
  for (const SweepPoint& point : sweep.points) {
    if (!point.is_timed()) continue;
    own = &point;
    if (std::ranges::all_of(sweeps,
                            [&](const Sweep& each) { return timed_at(each, point.offered) != nullptr; }))
      shared = &point;
  }
  return shared != nullptr ? shared : own;
}

/// Each further nine of a percentile gets the same width, so that the tail shows.
std::string distribution_chart(const Sweeps& sweeps) {
  Curves curves{sweeps};
  double least = std::numeric_limits<double>::max();
  double most = 0;
  double rarest = 10;
  for (std::size_t i = 0; i < sweeps.size(); ++i) {
    const SweepPoint* point = point_to_detail(sweeps[i], sweeps);
    if (point == nullptr) continue;
    std::string rows;
    for (const auto& [percent, time] : point->distribution) {
      const double one_in = 100 / (100 - percent);
      rows += fmt::format("{:f} {:f}\n", one_in, time);
      rarest = std::max(rarest, one_in);
      least = std::min(least, time);
      most = std::max(most, time);
    }
    constexpr const char* kLine = "linespoints lw 3 pt 7 ps 0.4*dot";
    curves.add_rows(rows, kLine, i);
    curves.add_key(fmt::format("at {:.10g} a second", point->offered), kLine, kSweepColours.at(i));
  }
  return latency_axis(least, most) +
         fmt::format("set logscale x\nset xlabel 'Percentile of the replies'\nset xrange [1:{:f}]\n",
                     rarest * 1.2) +
         "set xtics ('0' 1, '50' 2, '90' 10, '99' 1e2, '99.9' 1e3, '99.99' 1e4, '99.999' 1e5)\n" +
         curves.plot();
}

}  // namespace

std::string charts(const Sweeps& sweeps, double top) {
  const auto has_times = [](const Sweep& sweep) {
    return std::ranges::any_of(sweep.points, &SweepPoint::is_timed);
  };
  if (std::ranges::none_of(sweeps, has_times))
    throw Error{"no right reply was timed, so there is nothing to plot"};
  // The heading's labels would be drawn again with each chart.
  return "set key left top reverse Left samplen 3 textcolor '#24292f'\n" +
         fmt::format("set multiplot layout 2,2 margins 0.09,0.98,0.08,{:f} spacing 0.11,0.1\n", top) +
         latency_chart(sweeps) + "unset label\nset key right bottom\n" + distribution_chart(sweeps) +
         "set key left top\n" + throughput_chart(sweeps) + refusal_chart(sweeps) + "unset multiplot\n";
}

}  // namespace margay::load
