// Makes feature rows. A compiler counts what its kernels do, and this adds what every row has.
#pragma once

#include "target.hpp"
#include "workspace.hpp"

namespace fusecost {

constexpr double LARGEST_FEATURE = 1e30;

inline Int row_width() { return Int(COLUMNS.size()); }

// Adds the columns that follow from the footprint, and stores the row in single precision.
inline void finish_row(std::vector<double>& row, const Target& target, float* stored) {
  AT("calls") = 1;
  AT("schema_version") = double(target.schema_version);
  count_cache_misses(row.data(), target.device);
  for (const double value : row) *stored++ = float(value < LARGEST_FEATURE ? value : LARGEST_FEATURE);
}

// Fills the columns with the entries that follow the first, by which such arrays are only compared.
template <std::size_t SIZE>
void set_columns(Row row, const std::vector<int>& indices, const std::array<double, SIZE>& entries) {
  for (std::size_t at = 1; at < SIZE; ++at) row[indices[at - 1]] = entries[at];
}

// A processor works on several iterations at once, but only as far as it can look ahead. In a longer body it waits for
// each op of the longest chain. Both are measured in additions.
inline void count_chain(Row row, double iterations, double chain, double body, bool is_scalar) {
  constexpr double LOOKAHEAD = 150;
  row[is_scalar ? COLUMN("chain.scalar") : COLUMN("chain.vector")] +=
      iterations * chain * std::min(body / LOOKAHEAD, 1.0);
}

inline void count_contents(Row row, const Group& group, Workspace& workspace) {
  for (const Value* value : workspace.in_memory) {
    AT("arguments") += 1;
    AT("footprint") += workspace.role(value).footprint;
    row[value->dtype->column] += 1;
    row[value->format_column] += 1;
  }
  for (const Int node : group.nodes) AT("bodies") += workspace.program.nodes[node].is_opaque_body;
  for (const Step* step : group.steps) {
    row[step->op->column] += 1;
    row[step->op->category_column] += 1;
  }
}

// `count` takes a row of zeros, the group and the workspace. It fills in the terms, and the values' footprints.
template <class Count>
void featurize(Handle program, Ints groups, Handle target, FloatsOut rows, bool generates_loops, Count count) {
  const Target& its_target = as<Target>(target);
  std::vector<double> row(COLUMNS.size());
  const auto add_row = [&](Workspace& workspace, Int index, const Group& group) {
    std::fill(row.begin(), row.end(), 0.0);
    count(row.data(), group, workspace);
    count_contents(row.data(), group, workspace);
    finish_row(row, its_target, rows.row(index, row_width()));
  };
  as<SharedProgram>(program).for_groups(groups, rows.rows(row_width()), generates_loops, add_row);
}

// Raises the entry of each of the group's nodes to the most times that a step of it is evaluated per element.
inline void raise_to_repeats(DoublesOut by_node, const Group& group, const List<double>& evaluations_by_step) {
  for (std::size_t at = 0; at < group.steps.size(); ++at) {
    double& most = by_node[place_among(group, *group.steps[at])];
    most = std::max(most, evaluations_by_step[at] / group.steps[at]->elements());
  }
}

}  // namespace fusecost
