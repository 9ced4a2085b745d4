// The cycle check: whether a path joins two vertices by way of others. It is exact.
//
//     norm ---------> add     Merging norm with add traps sort:
//        \--> sort --/        it would both follow and feed the merged vertex.
//
// It searches from both ends in turn, between their ranks, and stops as soon as either end has nowhere left to go.
#pragma once

#include <optional>

#include "landmarks.hpp"

namespace fusecost::search {

class DetourSearch {
 public:
  explicit DetourSearch(Dag& dag) : dag_(dag), ends_{End(dag.size()), End(dag.size())} {}

  // `first` must not have the higher rank.
  bool finds(Vertex first, Vertex last) {
    ends_[FORWARD].restart(first);
    ends_[BACKWARD].restart(last);
    while (!is_finished(FORWARD) && !is_finished(BACKWARD)) {
      const Way cheaper = work_after_step(FORWARD) <= work_after_step(BACKWARD) ? FORWARD : BACKWARD;
      if (step(cheaper)) return true;
    }
    return false;
  }

  // Once searching has cost as much as landmarks do, it makes new ones.
  void learn_if_it_pays() {
    if (is_unchanged_ || work_ < WORK_PER_NODE * dag_.size()) return;
    landmarks_.emplace(dag_);
    is_unchanged_ = true;
    work_ = 0;
  }

  // From then on, a search leaves out no vertex between the two ranks.
  void expect_change() { is_unchanged_ = false; }

  // After a search that found nothing, goes on from one end until that has reached over `most` vertices.
  void go_on(Way way, std::size_t most) {
    while (!is_finished(way) && reached(way).size() <= most) step(way);
  }

  bool is_finished(Way way) const { return ends_[way].next == ends_[way].reached.size(); }

  // The end itself comes first.
  const Vertices& reached(Way way) const { return ends_[way].reached; }
  bool has_reached(Way way, Vertex vertex) const { return ends_[way].seen.has(vertex); }

 private:
  static constexpr std::size_t WORK_PER_NODE = 6;  // in edges

  struct End {
    Vertices reached;
    Stamps seen;
    std::size_t next = 0, work = 0;

    explicit End(std::size_t size) : seen(size) {}

    void restart(Vertex start) {
      reached.assign(1, start);
      seen.clear();
      seen.add(start);
      next = work = 0;
    }
  };

  std::size_t work_after_step(Way way) const {
    const End& end = ends_[way];
    return end.work + dag_.edges(way, end.reached[end.next]).size();
  }

  // Follows the edges of one more vertex, and tells whether that shows a detour.
  bool step(Way way) {
    End& end = ends_[way];
    const Vertex goal = ends_[opposite(way)].reached[0];
    const bool is_start = end.next == 0;
    const Vertices& edges = dag_.edges(way, end.reached[end.next++]);
    end.work += edges.size();
    work_ += edges.size();
    for (const Vertex node : edges) {
      const Vertex vertex = dag_.vertex_of(node);
      if (vertex == goal && is_start) continue;
      if (has_reached(opposite(way), vertex)) return true;
      if (!may_lead(way, vertex, goal) || !end.seen.add(vertex)) continue;
      if (landmarks_ && landmarks_->surely_leads(way, vertex, goal)) return true;
      end.reached.push_back(vertex);
    }
    return false;
  }

  bool may_lead(Way way, Vertex from, Vertex to) const {
    if (dag_.progress(way, from) > dag_.progress(way, to)) return false;
    return !is_unchanged_ || landmarks_->may_lead(way, from, to);
  }

  Dag& dag_;
  std::array<End, 2> ends_;  // by the way that each goes
  std::optional<Landmarks> landmarks_;
  bool is_unchanged_ = false;  // the graph, since those were made
  std::size_t work_ = 0;       // since then
};

}  // namespace fusecost::search
