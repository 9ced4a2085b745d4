// What scheduling needs of a Dataflow. Tensors that nodes write are numbered in the order of those nodes.
#pragma once

#include "support/native/numbers.hpp"

namespace fusecost {

// Lists of numbers, in one array.
class Lists {
 public:
  Lists() = default;

  // Each item is an index into something of the size `bound`.
  Lists(Ints sizes, Ints items, std::size_t bound) {
    Numbers next(items);
    for (const Int count : sizes) {
      for (Int at = 0; at < count; ++at) add(Int(next.index(bound)));
      end_list();
    }
    require(!next.has_more(), "there are items in no list");
  }

  Int size() const { return Int(starts_.size()) - 1; }
  Int item_count() const { return Int(items_.size()); }
  Ints operator[](Int at) const { return {items_.data() + starts_[at], starts_[at + 1] - starts_[at]}; }

  void add(Int item) { items_.push_back(item); }
  void end_list() { starts_.push_back(item_count()); }

  void clear() {
    items_.clear();
    starts_.resize(1);
  }

 private:
  std::vector<Int> items_, starts_{0};
};

struct Wiring : Owned {
  Lists producers, reads, outputs;      // by node. The producers have the control edges too
  std::vector<Int> writers;             // by tensor
  std::vector<std::uint8_t> is_result;  // by tensor

  Wiring(Ints producer_counts, Ints all_producers, Ints read_counts, Ints all_reads, Ints output_counts, Bytes results)
      : producers(producer_counts, all_producers, producer_counts.size),
        reads(read_counts, all_reads, results.size),
        is_result(results.copy()) {
    require(reads.size() == size() && output_counts.size == size(), "the arrays differ in length");
    for (Int node = 0; node < size(); ++node) {
      require(output_counts[node] <= results.size, "a node has more outputs than there are tensors");
      for (Int at = 0; at < output_counts[node]; ++at) {
        outputs.add(Int(writers.size()));
        writers.push_back(node);
      }
      outputs.end_list();
    }
    require(Int(writers.size()) == results.size, "each tensor needs one writer");
  }

  // In nodes.
  Int size() const { return producers.size(); }
};

}  // namespace fusecost
