// A hash that is equal for nodes that are the same computation.
#pragma once

#include "steps.hpp"

namespace fusecost {

inline Hash signature_of(const Node& node) {
  Hash hash = hash_of(node.takes.size(), node.offers.size());
  Map<const Value*, std::size_t> order;  // in which the node first names each
  const auto add_value = [&](const Value* value) {
    const std::size_t place = order.try_emplace(value, order.size()).first->second;
    const Int traits = (value->dtype - DTYPES.data()) << 20 | value->format_column << 1 | value->is_immediate;
    hash = hash_of(hash, place, value->size, value->row, value->rows, value->ends_in_one, value->layout.hash(), traits);
  };
  const auto add_read = [&](const Read& read) {
    add_value(read.value);
    hash = hash_of(hash, read.access.hash(), read.repeated + 2 * read.is_viewed);
  };
  std::for_each(node.takes.begin(), node.takes.end(), add_value);
  std::for_each(node.offers.begin(), node.offers.end(), add_value);
  const auto add_step = [&](const Step* step) {
    hash = hash_of(hash, step->op->column, step->own.hash(), step->work, step->cost, step->extent);
    hash = hash_of(hash, step->to_result.hash(), step->guard.hash(), step->operations, step->product);
    for (const double size : step->product_sizes) hash = hash_of(hash, size);
    for (const Access& place : step->places) hash = mixed(hash, place.hash());
    std::for_each(step->reads.begin(), step->reads.end(), add_read);
    std::for_each(step->pieces.begin(), step->pieces.end(), add_read);
    std::for_each(step->outputs.begin(), step->outputs.end(), add_value);
  };
  std::for_each(node.steps.begin(), node.steps.end(), add_step);
  if (node.is_opaque_body) hash = mixed(hash, 1);
  if (node.is_of_library) hash = mixed(hash, 2 + node.ends_library_fusion);
  for (const auto& [column, amount] : node.tally) hash = hash_of(hash, column, amount);
  if (node.instead) {
    hash = mixed(hash, node.instead->size());
    std::for_each(node.instead->begin(), node.instead->end(), add_step);
  }
  return hash;
}

}  // namespace fusecost
