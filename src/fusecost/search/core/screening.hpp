// Passes the candidates that are plainly legal. It may miss some: the rest are judged one by one, with reasons.
#pragma once

#include "features/core/lookahead.hpp"
#include "support/native/disjoint_sets.hpp"

namespace fusecost::search {

class Screen {
 public:
  // Linked nodes of one circle may be a group. A negative circle is none.
  Screen(const Program& program, Ints circles, Int max_nodes, bool by_shared_inputs)
      : program_(program), circles_(circles), max_nodes_(max_nodes), by_shared_inputs_(by_shared_inputs) {
    require(circles.size == Int(program.nodes.size()), "the arrays differ in length");
  }

  // Of nodes that it will soon be asked about. Each pass follows what the one before it has asked for.
  void prefetch_nodes(const std::vector<const Node*>& nodes) const {
    for (const Node* node : nodes) {
      prefetch(&circles_[node - program_.nodes.data()]);
      prefetch(program_.taken_by(*node).data);
    }
    for (const Node* node : nodes) {
      for (const Int tensor : program_.taken_by(*node)) prefetch(&program_.uses[tensor]);
    }
  }

  // Whether the nodes, in rising order, are several different ones that the rules allow.
  bool allows(Ints nodes) {
    nodes_ = nodes;
    if (nodes.size < 2 || nodes.size > max_nodes_ || nodes[0] < 0 || circles_[nodes[0]] < 0) return false;
    if (any(nodes, [&](Int node) { return circles_[node] != circles_[nodes[0]]; })) return false;
    return std::adjacent_find(nodes.begin(), nodes.end()) == nodes.end() && is_linked();
  }

  // Of the nodes that it has just allowed. It goes back from what they load, and knows nothing of control edges.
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

 private:
  static constexpr std::size_t MOST_VISITED = 64;
  static constexpr Int OUTSIDE = -1;

  Ints reads(Int number) const { return program_.taken_by(program_.nodes[number]); }

  Int place_of(Int number) const {
    const Int* found = std::lower_bound(nodes_.begin(), nodes_.end(), number);
    return found != nodes_.end() && *found == number ? found - nodes_.begin() : OUTSIDE;
  }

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
    if (parts == 1 || !by_shared_inputs_) return parts == 1;
    std::sort(loads_.begin(), loads_.end());
    for (std::size_t at = 1; at < loads_.size(); ++at) {
      if (loads_[at - 1].first == loads_[at].first) parts -= linked.join(loads_[at - 1].second, loads_[at].second);
    }
    return parts == 1;
  }

  void visit(Int number) {
    if (number < nodes_[0] || visited_.size() > MOST_VISITED) return;  // the group leads to no earlier node
    if (std::find(visited_.begin(), visited_.end(), number) == visited_.end()) visited_.push_back(number);
  }

  const Program& program_;
  const Ints circles_;
  const Int max_nodes_;
  const bool by_shared_inputs_;
  Ints nodes_{};
  std::vector<std::pair<Int, Int>> loads_;  // a tensor from outside, and the place of a reader
  std::vector<Int> visited_;
};

}  // namespace fusecost::search
