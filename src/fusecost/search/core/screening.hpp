// Passes the candidates that are plainly legal. It may miss some: the rest are judged one by one, with reasons.
#pragma once

#include "features/core/program.hpp"
#include "support/native/disjoint_sets.hpp"

namespace fusecost::search {

class Screen {
 public:
  explicit Screen(const Program& program) : program_(program) {}

  // Whether the nodes, in rising order, are several different ones that are linked and close no cycle.
  bool passes(Ints nodes) {
    nodes_ = nodes;
    if (nodes.size < 2 || std::adjacent_find(nodes.begin(), nodes.end()) != nodes.end()) return false;
    return is_linked() && !may_have_detour();
  }

 private:
  static constexpr std::size_t MOST_VISITED = 64;
  static constexpr Int OUTSIDE = -1;

  Ints reads(Int number) const { return program_.taken_by(program_.nodes[number]); }

  Int place_of(Int number) const {
    const Int* found = std::lower_bound(nodes_.begin(), nodes_.end(), number);
    return found != nodes_.end() && *found == number ? found - nodes_.begin() : OUTSIDE;
  }

  // By edges, or by shared inputs.
  bool is_linked() {
    Scratch::mine().reset();
    DisjointSets<List<Int>> linked(nodes_.size);  // by place in the group
    Int parts = nodes_.size;
    loads_.clear();
    for (Int place = 0; place < nodes_.size; ++place) {
      for (const Int tensor : reads(nodes_[place])) {
        const Int source = place_of(program_.uses[tensor].writer);
        if (source == OUTSIDE) {
          loads_.emplace_back(tensor, place);
        } else {
          parts -= linked.join(source, place);
        }
      }
    }
    std::sort(loads_.begin(), loads_.end());
    for (std::size_t at = 1; at < loads_.size(); ++at) {
      if (loads_[at - 1].first == loads_[at].first) parts -= linked.join(loads_[at - 1].second, loads_[at].second);
    }
    return parts == 1;
  }

  // It goes back from what the group loads.
  bool may_have_detour() {
    visited_.clear();
    for (const auto& load : loads_) visit(program_.uses[load.first].writer);
    for (std::size_t next = 0; next < visited_.size(); ++next) {
      if (visited_.size() > MOST_VISITED) return true;
      for (const Int tensor : reads(visited_[next])) {
        const Int writer = program_.uses[tensor].writer;
        if (place_of(writer) != OUTSIDE) return true;
        visit(writer);
      }
    }
    return false;
  }

  void visit(Int number) {
    if (number < nodes_[0] || visited_.size() > MOST_VISITED) return;  // the group leads to no earlier node
    if (std::find(visited_.begin(), visited_.end(), number) == visited_.end()) visited_.push_back(number);
  }

  const Program& program_;
  Ints nodes_{};
  std::vector<std::pair<Int, Int>> loads_;  // a tensor from outside, and the place of a reader
  std::vector<Int> visited_;
};

}  // namespace fusecost::search
