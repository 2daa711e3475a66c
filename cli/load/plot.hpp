#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "load/sweep.hpp"

namespace margay::load {

/// A file with the charts of one or more sweeps, drawn by gnuplot.
class Plot {
 public:
  /// Throws if it could not be drawn there, so that no sweep is run in vain.
  explicit Plot(const std::string& file);

  void draw(const std::string& title, const std::string& subtitle, const std::vector<Sweep>& sweeps) const;

 private:
  std::filesystem::path file_;
  std::string set_terminal_;
};

}  // namespace margay::load
