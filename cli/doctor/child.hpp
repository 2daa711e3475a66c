#pragma once

#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/errors.hpp"

namespace margay::doctor {

/// A program was started, and a signal ended it.
class Killed : public Error {
 public:
  using Error::Error;
};

struct Exited {
  std::string output;
  int status = 0;
};

/// Runs a program with no shell, and returns its standard output and exit status. A name with no slash is
/// looked up on PATH. Throws unless it exits within `limit`. Its standard error is ours.
Exited run_child(std::vector<std::string> command, Duration limit);

/// The margay-host that `given` names, or else the one beside this program, in its build tree or on PATH.
std::string find_margay_host(const std::string& given);

}  // namespace margay::doctor
