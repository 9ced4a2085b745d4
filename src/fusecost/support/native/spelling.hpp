// Spells a double as Python's `repr` does: by the fewest digits that read back as it.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>

namespace fusecost {

constexpr int MOST_SPELLED = 24;  // characters

// An older standard library has no `to_chars` for doubles.
#if defined(__cpp_lib_to_chars) || (defined(_LIBCPP_VERSION) && _LIBCPP_VERSION >= 14000 && !defined(__APPLE__))
constexpr bool CAN_SPELL = true;

// It must be finite. Returns the end of its text.
inline char* spell(double number, char* text) {
  const bool is_fixed = number == 0 || (1e-4 <= std::abs(number) && std::abs(number) < 1e16);
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char* const end = std::to_chars(text, text + MOST_SPELLED, number, format).ptr;
  return is_fixed && number == std::trunc(number) ? std::copy_n(".0", 2, end) : end;
}
#else
constexpr bool CAN_SPELL = false;

inline char* spell(double, char* text) { return text; }
#endif

}  // namespace fusecost
