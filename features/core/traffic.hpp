// Counts the bytes that generated loops move, through their views.
#pragma once

#include "rows.hpp"

namespace fusecost {

// The bytes of a value that are used, and those of the whole cache lines that hold them.
struct Touched {
  const Value* value;
  double used = 0, lines = 0;
};

// Adds to the entry of the move's value, up to all of that. Only one list may be filled at a time.
inline void add_move(List<Touched>& entries, const Move& move, double copies, Workspace& workspace) {
  std::size_t& at = workspace.role(move.value).entry;
  if (at >= entries.size() || entries[at].value != move.value) {
    at = entries.size();
    entries.push_back({move.value});
  }
  const Move& whole = *workspace.move(move.value, move.value->own);
  entries[at].used = std::min(entries[at].used + move.used_bytes * copies, whole.used_bytes);
  entries[at].lines = std::min(entries[at].lines + move.line_bytes * copies, whole.line_bytes);
}

inline void count_bytes(Row row, int column, const Touched& touched, Workspace& workspace) {
  row[column] += touched.used;
  AT("bytes.overfetched") += std::max(touched.lines - touched.used, 0.0);
  double& footprint = workspace.footprint(touched.value);
  footprint = std::max({footprint, touched.used, touched.lines});
}

}  // namespace fusecost
