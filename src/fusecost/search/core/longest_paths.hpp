// The tree of the longest paths through a graph, taken one way. It answers most questions of reachability at once.
//
// A vertex reaches all that is below it in the tree, and nothing that is at its own depth or less. A network's long
// skips run beside its longest path, so a search from either end soon finds a vertex of which the tree can tell.
#pragma once

#include "dag.hpp"

namespace fusecost::search {

class LongestPaths {
 public:
  // `order` has every vertex, along the way.
  LongestPaths(Dag& dag, Way way, const Vertices& order) : labels_(dag.size()) {
    Vertices parent(dag.size(), ROOT);
    for (const Vertex vertex : order) {
      for (const Vertex earlier : dag.neighbours(opposite(way), vertex)) {
        if (labels_[earlier].depth < labels_[vertex].depth) continue;
        labels_[vertex].depth = labels_[earlier].depth + 1;
        parent[vertex] = earlier;
      }
    }
    number_subtrees(order, parent);
  }

  Vertex depth(Vertex vertex) const { return labels_[vertex].depth; }

  // It stays true whatever is merged later.
  bool surely_leads(Vertex from, Vertex to) const {
    return labels_[from].start < labels_[to].start && labels_[to].start <= labels_[from].start + labels_[from].below;
  }

  // It holds only until the next merge.
  bool may_lead(Vertex from, Vertex to) const { return labels_[from].depth < labels_[to].depth; }

 private:
  static constexpr Vertex ROOT = -1;

  struct Label {
    Vertex depth = 0;
    Vertex start = 0, below = 0;  // in preorder, its own number and how many of the next ones are below it
  };

  void number_subtrees(const Vertices& order, const Vertices& parent) {
    for (auto vertex = order.rbegin(); vertex != order.rend(); ++vertex) {
      if (parent[*vertex] != ROOT) labels_[parent[*vertex]].below += labels_[*vertex].below + 1;
    }
    Vertices next_child(labels_.size());
    Vertex next_root = 0;
    for (const Vertex vertex : order) {
      Vertex& next = parent[vertex] == ROOT ? next_root : next_child[parent[vertex]];
      labels_[vertex].start = next;
      next_child[vertex] = next + 1;
      next += labels_[vertex].below + 1;
    }
  }

  std::vector<Label> labels_;
};

}  // namespace fusecost::search
