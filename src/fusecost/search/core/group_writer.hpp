// Writes groups that have no marks, as features/core/workspace.hpp reads them.
#pragma once

#include <iterator>

#include "support/native/boundary.hpp"

namespace fusecost::search {

constexpr Int PLAIN_NUMBERS = 4;  // that a group with no writes or marks has besides its nodes

class GroupWriter {
 public:
  GroupWriter(IntsOut numbers, IntsOut starts) : numbers_(numbers), starts_(starts) { starts_[0] = 0; }

  // The union of two sides, with the tensors that it writes if it names them. Returns the place of its first node.
  template <class Nodes>
  Int write(const Nodes& left, const Nodes& right, const std::vector<Int>* writes = nullptr) {
    const Int size = std::distance(left.begin(), left.end()) + std::distance(right.begin(), right.end());
    const Int start = starts_[count_], written = writes ? Int(writes->size()) : 0;
    const Int stop = start + size + written + PLAIN_NUMBERS;
    require(stop <= numbers_.size, "the groups do not fit");
    numbers_[start] = size;
    Int* next = std::merge(left.begin(), left.end(), right.begin(), right.end(), &numbers_[start + 1]);
    *next++ = writes != nullptr;
    *next++ = written;
    if (writes) next = std::copy(writes->begin(), writes->end(), next);
    *next = 0;
    starts_[++count_] = stop;
    return start + 1;
  }

 private:
  IntsOut numbers_, starts_;
  Int count_ = 0;
};

}  // namespace fusecost::search
