// Merges the vertices of a graph for as long as it stays acyclic.
//
// It keeps the ranks up to date as in Pearce and Kelly, "A dynamic topological sort algorithm for directed acyclic
// graphs" (2006): what leads to the later vertex trades ranks with what follows the earlier one. Where one of those
// sides is long, only the other moves, to ranks in between. Or zipping two long branches together would be quadratic.
#pragma once

#include "detours.hpp"

namespace fusecost::search {

class Contraction {
 public:
  explicit Contraction(Dag& dag) : dag_(dag), detours_(dag) {}

  bool can_merge(Vertex a, Vertex b) {
    detours_.learn_if_it_pays();
    return !has_detour(a, b);
  }

  // Merges `absorbed` into `kept`, unless that would close a cycle: then nothing changes.
  bool merge(Vertex kept, Vertex absorbed) {
    detours_.learn_if_it_pays();
    detours_.expect_change();
    if (has_detour(kept, absorbed)) return false;
    if (!make_room(kept)) {
      spread_ranks();
      return merge(kept, absorbed);
    }
    dag_.join(kept, absorbed);
    return true;
  }

 private:
  static constexpr std::size_t LONG_SIDE = 1024;

  bool has_detour(Vertex a, Vertex b) {
    return dag_.rank[a] <= dag_.rank[b] ? detours_.finds(a, b) : detours_.finds(b, a);
  }

  // Gives `kept` a rank that suits the edges of both ends of the last search. It fails if ranks lie too close.
  bool make_room(Vertex kept) {
    for (const Way way : {BACKWARD, FORWARD}) {
      detours_.go_on(way, 1);
      if (detours_.reached(way).size() > 1) continue;
      dag_.rank[kept] = dag_.rank[start(opposite(way))];  // nothing is in this end's way
      return true;
    }
    for (const Way way : {BACKWARD, FORWARD}) detours_.go_on(way, LONG_SIDE);
    if (!detours_.is_finished(FORWARD)) return move_past(BACKWARD, kept);
    if (!detours_.is_finished(BACKWARD)) return move_past(FORWARD, kept);
    return trade_ranks(kept) || move_past(FORWARD, kept);
  }

  Vertex start(Way way) const { return detours_.reached(way)[0]; }

  // What one end reaches, without itself.
  Vertices side(Way way, Way sorted) const {
    Vertices vertices(detours_.reached(way).begin() + 1, detours_.reached(way).end());
    dag_.sort(sorted, vertices);
    return vertices;
  }

  bool trade_ranks(Vertex kept) {
    std::vector<double> ranks;
    for (const Way way : {BACKWARD, FORWARD}) {
      for (const Vertex vertex : detours_.reached(way)) ranks.push_back(dag_.rank[vertex]);
    }
    std::sort(ranks.begin(), ranks.end());
    if (std::adjacent_find(ranks.begin(), ranks.end()) != ranks.end()) return false;
    const Vertices before = side(BACKWARD, FORWARD), after = side(FORWARD, FORWARD);
    auto next = ranks.begin();
    for (const Vertex vertex : before) dag_.rank[vertex] = *next++;
    ++next;  // the two ends need only one
    dag_.rank[kept] = *next++;
    for (const Vertex vertex : after) dag_.rank[vertex] = *next++;
    return true;
  }

  // Moves all that one end reaches to just past the other end.
  bool move_past(Way way, Vertex kept) {
    const Vertex goal = start(opposite(way));
    const Vertices moved = side(way, way);
    const double from = dag_.progress(way, goal), limit = nearest_beyond(way, goal);
    const double spacing = (limit - from) / double(moved.size() + 1);
    std::vector<double> places{from};
    for (std::size_t at = 1; at <= moved.size(); ++at) places.push_back(from + spacing * double(at));
    places.push_back(limit);
    if (std::adjacent_find(places.begin(), places.end(), std::greater_equal<>()) != places.end()) return false;
    dag_.rank[kept] = dag_.rank[goal];
    for (std::size_t at = 0; at < moved.size(); ++at) {
      dag_.rank[moved[at]] = way == FORWARD ? places[at + 1] : -places[at + 1];
    }
    return true;
  }

  // How far the vertices that one end reaches may move: to the first that they lead to, and by one rank at most.
  double nearest_beyond(Way way, Vertex goal) {
    double nearest = dag_.progress(way, goal) + 1;
    for (const Vertex vertex : detours_.reached(way)) {
      for (const Vertex other : dag_.neighbours(way, vertex)) {
        if (other != goal && !detours_.has_reached(way, other)) nearest = std::min(nearest, dag_.progress(way, other));
      }
    }
    return nearest;
  }

  void spread_ranks() {
    double next = 0;
    for (const Vertex vertex : dag_.order()) dag_.rank[vertex] = next++;
  }

  Dag& dag_;
  DetourSearch detours_;
};

}  // namespace fusecost::search
