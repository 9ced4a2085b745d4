// Labels on a graph's vertices that answer most questions of reachability in one step, and never wrongly.
#pragma once

#include "second_order.hpp"
#include "spine.hpp"

namespace fusecost::search {

class Landmarks {
 public:
  explicit Landmarks(Dag& dag) : Landmarks(dag, dag.order()) {}

  // It stays true whatever is merged later.
  bool surely_leads(Way way, Vertex from, Vertex to) const {
    if (paths_[way].surely_leads(from, to)) return true;
    return way == FORWARD ? spine_.surely_leads(from, to) : spine_.surely_leads(to, from);
  }

  // It holds only until the next merge.
  bool may_lead(Way way, Vertex from, Vertex to) const {
    if (way == BACKWARD) std::swap(from, to);
    if (second_order_[from] > second_order_[to]) return false;
    return paths_[FORWARD].may_lead(from, to) && paths_[BACKWARD].may_lead(to, from);
  }

 private:
  Landmarks(Dag& dag, const Vertices& order)
      : paths_{LongestPaths(dag, FORWARD, order), LongestPaths(dag, BACKWARD, {order.rbegin(), order.rend()})},
        spine_(dag, order, paths_[FORWARD]),
        second_order_(second_order(dag, order)) {}

  std::array<LongestPaths, 2> paths_;  // by way
  Spine spine_;
  Vertices second_order_;
};

}  // namespace fusecost::search
