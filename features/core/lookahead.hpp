// Lists the nodes of the groups that come next, so that the processor can be asked for their memory all at once.
//
// Candidates come from anywhere in a graph that is far larger than the cache. Waiting for one pointer after another
// would take longer than the work.
#pragma once

#include "program.hpp"
#include "support/native/prefetch.hpp"

namespace fusecost {

class Lookahead {
 public:
  static constexpr Int GROUPS = 16;  // at once

  // Groups that are malformed do no harm here. They are refused when they are read.
  Lookahead(const Program& program, Ints groups) : program_(program), rest_(groups) {
    if (program.nodes.size() < LEAST_NODES) rest_ = {};
  }

  // Without a group that lies where the one before it does.
  const std::vector<const Node*>& next_nodes() {
    nodes_.clear();
    for (Int group = 0; group < GROUPS && rest_.size; ++group) {
      const Ints numbers = skip_list(1);
      skip(1);
      skip_list(1);
      skip_list(2);
      const auto is_outside = [&](Int number) { return std::size_t(number) >= program_.nodes.size(); };
      if (!numbers.size || numbers.size > MOST_GROUP_NODES || any(numbers, is_outside)) continue;
      if (std::abs(std::exchange(latest_, numbers[0]) - numbers[0]) <= 2 * MOST_GROUP_NODES) continue;
      for (const Int number : numbers) prefetch(nodes_.emplace_back(&program_.nodes[number]));
    }
    return nodes_;
  }

 private:
  static constexpr std::size_t LEAST_NODES = 2048;  // fewer stay in the cache
  static constexpr Int MOST_GROUP_NODES = 32;       // the processor finds its own way through more

  Ints skip_list(Int numbers_each) {
    const Ints count = skip(1);
    return skip(count.size ? times(count[0], numbers_each) : 0);
  }

  Ints skip(Int count) {
    const Ints skipped{rest_.data, std::clamp<Int>(count, 0, rest_.size)};
    rest_ = {skipped.end(), rest_.size - skipped.size};
    return skipped;
  }

  const Program& program_;
  Ints rest_;
  std::vector<const Node*> nodes_;
  Int latest_ = 0;
};

}  // namespace fusecost
