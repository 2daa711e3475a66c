#pragma once

#include <string>

#include "load/bodies.hpp"
#include "load/result.hpp"

/// What `margay load` shows to people.
namespace margay::load {

/// The traffic in one line.
[[nodiscard]] std::string describe(const Plan& plan, const Bodies& bodies);

void print_heading(const Plan& plan, const Bodies& bodies);
/// A row of the table, and under it whatever went wrong at the target.
void print_row(const Plan& plan, const Result& result);
/// Tells standard error what spoils the figures at this end.
void warn_of_generator(const Plan& plan, const Result& result);

/// A line on standard error, if that is a terminal. It is wiped when this ends.
class ProgressBar {
 public:
  ProgressBar(const Plan& plan, std::size_t step);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(const Result& result) const;

 private:
  const Plan& plan_;
  std::size_t step_;
  bool on_terminal_;
};

}  // namespace margay::load
