#include "load/plot.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"

namespace margay::load {
namespace {

constexpr const char* kStyle = R"(
set encoding utf8
set border 3 linecolor '#9aa3ad'
set tics nomirror out scale 0.5,0 textcolor '#444c56'
set grid xtics ytics linetype 1 linecolor '#e4e8ec'
set tmargin at screen 0.85; set bmargin at screen 0.15; set lmargin at screen 0.11; set rmargin at screen 0.77
set key at screen 0.785,0.85 left top reverse Left samplen 2 spacing 1.4 textcolor '#24292f'
set xlabel 'Throughput (replies a second)' textcolor '#444c56'
set ylabel 'Latency' textcolor '#444c56'
set logscale y
)";

// Columns: throughput, three percentiles, and whether the target and the generator were at fault.
constexpr const char* kCurves = R"(plot \
  $runs using 1:2 title 'median' with linespoints lw 3 pt 7 ps 0.8*dot lc '#0072b2', \
  $runs using 1:3 title '99th percentile' with linespoints lw 2 pt 5 ps 0.7*dot lc '#e69f00', \
  $runs using 1:4 title '99.9th percentile' with linespoints lw 2 pt 9 ps 0.9*dot lc '#cc79a7')";

/// Every byte is an escape, since gnuplot runs backquotes and expands macros in the line as written.
std::string literal(std::string_view text) {
  std::string escaped;
  for (const char byte : text) escaped += fmt::format("\\{:03o}", static_cast<unsigned char>(byte));
  return '"' + escaped + '"';
}

void replace_each(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

/// One line of UTF-8, with only the characters that XML allows.
std::string printable_line(const std::string& bytes) {
  using nlohmann::json;  // Its writer mends broken UTF-8.
  auto text =
      json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' '; }, ' ');
  for (const char* no_character : {"\uFFFE", "\uFFFF"}) replace_each(text, no_character, "\uFFFD");
  return text;
}

/// gnuplot's SVG escapes & and <, but not the > of "]]>", and it copies whatever starts with "&#x".
std::string escaped_for_svg(std::string text) {
  replace_each(text, "&#x", "&#x26;#x");
  replace_each(text, "]]>", "]]&#x3e;");
  return text;
}

std::string label(const std::string& text, double height, int size, const char* colour) {
  return fmt::format("set label {} at screen 0.11,{} font sprintf(',%d', {}*type) textcolor '{}'\n",
                     literal(text), height, size, colour);
}

std::string kind_of(const std::filesystem::path& file) {
  return config::lower_case(file.extension().string());
}

void run_gnuplot(const std::string& script) {
  // An ordinary shell command, but a constant one: all else goes down the pipe.
  std::FILE* input = popen("exec gnuplot --default-settings 1>&2", "we");
  if (input == nullptr) throw Error{"cannot start gnuplot: {}", errno_text()};
  static_cast<void>(std::fputs(script.c_str(), input));
  const int status = pclose(input);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 127) {
    throw Error{"--plot needs gnuplot; on Debian and Ubuntu, install gnuplot-nox"};
  }
  if (status != 0) throw Error{"gnuplot could not draw the plot"};
}

/// `dot` and `type` even out the terminals' ideas of a point's size and a font's.
std::string terminal_for(const std::filesystem::path& file) {
  const std::string kind = kind_of(file);
  if (kind == ".svg") {
    return "set terminal svg size 1000,540 dynamic noenhanced font 'sans-serif,14' background 'white'\n"
           "dot = 1; type = 1.25\n";
  }
  if (kind == ".png") {
    return "set terminal pngcairo size 2000,1080 noenhanced font 'sans,11' fontscale 2 linewidth 2\n"
           "dot = 3; type = 1\n";
  }
  if (kind == ".pdf") {
    return "set terminal pdfcairo size 8.5in,4.6in noenhanced font 'sans,13'\ndot = 0.8; type = 1.2\n";
  }
  throw UsageError{"--plot: {} must end in .svg, .png or .pdf", in_quotes(file.string())};
}

/// A range in microseconds that holds both times, with marks at 1, 2 and 5 unless that would crowd them.
std::string latency_axis(Duration least, Duration most) {
  const double bottom = std::max(seconds(least) * 1e6 / 1.7, 0.1);
  const double top = std::max(seconds(most) * 1e6 * 1.7, bottom * 10);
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
  return fmt::format("set yrange [{:f}:{:f}]\nset ytics ({})\n", bottom, top, listed(marks));
}

/// A range from 0, with marks at round rates.
std::string throughput_axis(double most) {
  const double end = most * 1.06;
  double step = std::pow(10, std::floor(std::log10(end)));
  step /= end / step < 2 ? 5 : end / step < 5 ? 2 : 1;
  std::vector<std::string> marks{"'0' 0"};
  for (int i = 1; i * step <= end; ++i) {
    const double at = i * step;
    marks.push_back(at >= 1e6   ? fmt::format("'{:g}M' {:f}", at / 1e6, at)
                    : at >= 1e3 ? fmt::format("'{:g}k' {:f}", at / 1e3, at)
                                : fmt::format("'{:g}' {:f}", at, at));
  }
  return fmt::format("set xrange [0:{:f}]\nset xtics ({})\n", end, listed(marks));
}

std::string chart(std::vector<const Result*> runs) {
  std::ranges::stable_sort(runs, {}, &Result::rate);
  std::string data = "$runs << END\n";
  Duration least = Duration::max();
  Duration most{};
  double fastest = 0;
  bool any_faulty = false;
  bool any_limited = false;
  for (const Result* run : runs) {
    const auto at = [&](double percent) { return seconds(run->latency.percentile(percent)) * 1e6; };
    const bool faulty = run->target_at_fault();
    const bool limited = run->generator_at_fault();
    data += fmt::format("{:f} {:f} {:f} {:f} {:d} {:d}\n", run->reply_rate(), at(50), at(99), at(99.9),
                        faulty, limited);
    least = std::min(least, run->latency.percentile(50));
    most = std::max(most, run->latency.percentile(99.9));
    fastest = std::max(fastest, run->reply_rate());
    any_faulty |= faulty;
    any_limited |= limited;
  }
  std::string script = data + "END\n" + latency_axis(least, most) + throughput_axis(fastest) + kCurves;
  if (any_faulty) {
    script +=
        ", $runs using 1:($5 > 0 ? $2 : NaN) title 'not all served' with points"
        " lw 2 pt 6 ps 1.8*dot lc '#cf222e'";
  }
  if (any_limited) {
    script +=
        ", $runs using 1:($6 > 0 ? $2 : NaN) title 'generator''s limit' with points"
        " lw 2 pt 4 ps 2*dot lc '#57606a'";
  }
  return script + "\n";
}

}  // namespace

// The path is made absolute because gnuplot takes one that starts with | for a command.
Plot::Plot(const std::string& file)
    : file_{std::filesystem::current_path() / file}, set_terminal_{terminal_for(file)} {
  const bool exists = access(file_.c_str(), F_OK) == 0;
  if (access((exists ? file_ : file_.parent_path() / "").c_str(), W_OK) != 0) {
    const std::string cause = errno_text();
    throw UsageError{"--plot: cannot write {}: {}", in_quotes(file), cause};
  }
  if (exists && is_directory(file_)) throw UsageError{"--plot: {} is a folder", in_quotes(file)};
  run_gnuplot(set_terminal_);
}

void Plot::draw(const std::string& title, const std::string& subtitle,
                const std::vector<Result>& results) const {
  std::vector<const Result*> runs;
  for (const Result& result : results) {
    if (result.latency.count() > 0) runs.push_back(&result);
  }
  if (runs.empty()) throw Error{"no right reply was timed, so there is nothing to plot"};
  const auto as_text = [&](const std::string& bytes) {
    return kind_of(file_) == ".svg" ? escaped_for_svg(printable_line(bytes)) : printable_line(bytes);
  };
  run_gnuplot(set_terminal_ + kStyle + label(as_text(title), 0.945, 16, "#1f2328") +
              label(as_text(subtitle), 0.89, 11, "#57606a") + "set output " + literal(file_.string()) + "\n" +
              chart(runs));
}

}  // namespace margay::load
