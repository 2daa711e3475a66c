#include "load/plot.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"
#include "load/charts.hpp"

namespace margay::load {
namespace {

constexpr const char* kStyle = R"(
set encoding utf8
set border 3 linecolor '#9aa3ad'
set tics nomirror out scale 0.5,0 textcolor '#444c56'
set grid xtics ytics linetype 1 linecolor '#e4e8ec'
)";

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
  return fmt::format("set label {} at screen 0.09,{} font sprintf(',%d', {}*type) textcolor '{}'\n",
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
    return "set terminal svg size 1200,900 dynamic noenhanced font 'sans-serif,14' background 'white'\n"
           "dot = 1; type = 1.25\n";
  }
  if (kind == ".png") {
    return "set terminal pngcairo size 2400,1800 noenhanced font 'sans,11' fontscale 2 linewidth 2\n"
           "dot = 3; type = 1\n";
  }
  if (kind == ".pdf") {
    return "set terminal pdfcairo size 10.2in,7.65in noenhanced font 'sans,13'\ndot = 0.8; type = 1.2\n";
  }
  throw UsageError{"--plot: {} must end in .svg, .png or .pdf", in_quotes(file.string())};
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
                const std::vector<Sweep>& sweeps) const {
  const auto as_text = [&](const std::string& bytes) {
    return kind_of(file_) == ".svg" ? escaped_for_svg(printable_line(bytes)) : printable_line(bytes);
  };
  std::string heading =
      label(as_text(title), 0.97, 16, "#1f2328") + label(as_text(subtitle), 0.938, 11, "#57606a");
  const bool any_deadline =
      std::ranges::any_of(sweeps, [](const Sweep& each) { return each.deadline.has_value(); });
  double top = 0.938;
  for (std::size_t i = 0; sweeps.size() > 1 && i < sweeps.size(); ++i) {
    top -= 0.026;
    const std::optional<double>& deadline = sweeps[i].deadline;
    const std::string limit = deadline       ? fmt::format(": in time means within {:g} ms", *deadline / 1000)
                              : any_deadline ? ": no deadline, so any answer is in time"
                                             : "";
    heading += label(as_text(sweeps[i].name) + limit, top, 12, kSweepColours.at(i));
  }
  run_gnuplot(set_terminal_ + kStyle + "set output " + literal(file_.string()) + "\n" + heading +
              charts(sweeps, top - 0.035));
}

}  // namespace margay::load
