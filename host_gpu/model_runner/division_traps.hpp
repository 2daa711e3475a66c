#pragma once

/// x86 ends a process that divides an integer by zero, or the least one by -1. A request's values can make a
/// model do either, and must fail alone.
namespace margay::runtime {

/// From now on such a division, in any thread, gives zero and is noted. Arm never traps one.
void catch_division_traps();
/// Whether one has been noted since the last call.
bool take_division_trap();

}  // namespace margay::runtime
