// The exported functions that belong to no other part.

#include "boundary.hpp"
#include "exact_sum.hpp"
#include "spelling.hpp"

using namespace fusecost;

using Address = Handle;  // of one that Python no longer holds

EXPORTED(delete_handle, Address handle) { delete handle; }

// For each stretch of the indices, the sum of those values.
EXPORTED(exact_sums, Doubles values, Ints indices, Ints starts, Ints stops, DoublesOut sums) {
  for (Int at = 0; at < starts.size; ++at) sums[at] = exact_sum(values, indices.stretch(starts[at], stops[at]));
}

// As JSON has them, each with a space after it. `length` is 0 if this build cannot spell them.
EXPORTED(spell_numbers, Doubles numbers, BytesOut text, IntsOut length) {
  require(text.size / (MOST_SPELLED + 1) >= numbers.size, "the text does not fit");
  char *const start = reinterpret_cast<char*>(text.data), *end = start;
  for (const double number : numbers) {
    end = std::isfinite(number) ? spell(number, end) : std::copy_n("null", 4, end);
    *end++ = ' ';
  }
  length[0] = CAN_SPELL ? end - start : 0;
}
