// The tensors that each group of a plan takes from outside, and those that it leaves in memory.
#pragma once

#include "program.hpp"

namespace fusecost {

// Lists of tensors, one after another. What does not fit is counted, so that the caller can make room.
class TensorLists {
 public:
  TensorLists(IntsOut starts, IntsOut tensors) : starts_(starts), tensors_(tensors) { starts_[0] = 0; }

  void add(Int tensor) {
    if (size_ < tensors_.size) tensors_[size_] = tensor;
    ++size_;
  }

  void end_list() { starts_[++lists_] = size_; }

 private:
  IntsOut starts_, tensors_;
  Int size_ = 0, lists_ = 0;
};

class BoundaryFinder {
 public:
  explicit BoundaryFinder(const Program& program) : program_(program), uses_(program.uses.size()) {}

  // Reads one group, as a workspace does.
  void add_group(Numbers& next, TensorLists& loads, TensorLists& stores) {
    ++group_;
    made_.clear();
    for (std::size_t left = next.count(); left > 0; --left)
      add_node(program_.nodes[next.index(program_.nodes.size())], loads);
    const bool names_writes = next.flag();
    for (std::size_t left = next.count(); left > 0; --left) inside(next.index(uses_.size())).is_named = true;
    for (std::size_t left = 2 * next.count(); left > 0; --left) next.integer();  // marks change neither
    for (const Int tensor : made_) {
      const Use& use = program_.uses[tensor];
      const bool is_needed = use.is_result || inside(tensor).readers < use.readers;
      if (names_writes ? inside(tensor).is_named : is_needed) stores.add(tensor);
    }
    loads.end_list();
    stores.end_list();
  }

 private:
  struct Inside {
    Int group = 0;  // that it is about
    Int readers = 0;
    bool is_made = false, is_named = false;
  };

  Inside& inside(std::size_t tensor) {
    if (uses_[tensor].group != group_) uses_[tensor] = {group_};
    return uses_[tensor];
  }

  // Its producers have come before it.
  void add_node(const Node& node, TensorLists& loads) {
    for (const Int tensor : program_.taken_by(node)) {
      Inside& its = inside(tensor);
      if (++its.readers == 1 && !its.is_made) loads.add(tensor);
    }
    for (const Int tensor : program_.offered_by(node)) {
      inside(tensor).is_made = true;
      made_.push_back(tensor);
    }
  }

  const Program& program_;
  std::vector<Inside> uses_;  // by tensor
  std::vector<Int> made_;
  Int group_ = 0;
};

}  // namespace fusecost
