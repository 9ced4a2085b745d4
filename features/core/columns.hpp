// The columns of a feature row, by name. schema.py names them.
#pragma once

#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace fusecost {

using Names = std::vector<std::string>;
using Row = double*;  // as wide as COLUMNS

inline std::unordered_map<std::string, int> COLUMNS;  // set once, with the rest of the vocabulary

inline int column(const std::string& name) {
  const auto found = COLUMNS.find(name);
  if (found == COLUMNS.end()) throw std::logic_error("the schema has no column " + name);
  return found->second;
}

// Those with this prefix and suffix around each name.
inline std::vector<int> columns(const std::string& prefix, const Names& names, const std::string& suffix = "") {
  std::vector<int> found;
  for (const auto& name : names) found.push_back(column(prefix + name + suffix));
  return found;
}

// As `column` and `columns`, but each use looks its names up only once.
#define COLUMN(name)                                   \
  ([] {                                                \
    static const int known = ::fusecost::column(name); \
    return known;                                      \
  }())
#define COLUMNS_OF(...)                                           \
  (*[] {                                                          \
    static const auto indices = ::fusecost::columns(__VA_ARGS__); \
    return &indices;                                              \
  }())

// That column of the `row` in scope.
#define AT(name) row[COLUMN(name)]

}  // namespace fusecost
