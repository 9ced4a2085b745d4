// Picks a loop's innermost axis, and tells how each access moves along it.
#pragma once

#include "context.hpp"

namespace fusecost::inductor {

enum Pattern { CONTIGUOUS, TRANSPOSED, STRIDED, GATHERED, BROADCAST };  // transposed: contiguous along another axis
inline const Names STORE_PATTERNS = {"contiguous", "transposed", "strided", "gathered"};

using AxesSet = List<const Axes*>;

struct Walk {
  Int span = 1;        // how far the loop's row-major count moves with each inner iteration
  Int inner = 1;       // inner iterations before some access has to jump
  Int rank = 0;        // loops left once those that every access walks alike are merged
  bool tiled = false;  // two axes each have contiguous accesses, so the loop transposes tiles
  List<Axis> loops;    // as (span, length), innermost first

  Pattern pattern(const Axes* axes) const {
    const Int stride = along(axes, span);
    if (stride == 0) return BROADCAST;
    if (stride == 1) return CONTIGUOUS;
    if (stride == INDIRECT) return GATHERED;
    return tiled && axes->unit_span ? TRANSPOSED : STRIDED;
  }

  // How far an access jumps between stretches, and how long a stretch is.
  std::pair<Int, Int> jump(const Axes* axes) const {
    const Int stride = along(axes, span);
    int moving = 0;
    for (const auto& loop : loops) {
      const Int step = along(axes, loop.first);
      if (step <= 0) continue;
      ++moving;
      if (moving == 2 && stride == 1 && step != inner) return {step, inner};
    }
    return {stride > 1 ? stride : 0, 1};
  }
};

// By a divider's strides: two folded axes merge, as do two of rows. Two that a mask tests have equal strides.
inline bool can_merge(Int outer, Int inner) { return (!outer && !inner) || (outer != inner && outer && inner); }

// Loops that every access walks as one are merged, in any order.
inline void order_loops(Walk& path, const AxesSet& addresses, const AxesSet& dividers, const List<Int>& bounds) {
  List<std::pair<double, Axis>> waiting;
  for (std::size_t at = 1; at < bounds.size(); ++at) {
    const Int start = bounds[at - 1];
    if (path.span <= start && start < times(path.span, path.inner)) continue;
    const double distance = sum(addresses, [&](auto* axes) { return double(std::abs(along(axes, start))); });
    waiting.push_back({distance, {start, floor_div(bounds[at], start)}});
  }
  std::sort(waiting.begin(), waiting.end());
  path.loops.reserve(1 + waiting.size());
  path.loops.emplace_back(path.span, path.inner);
  for (const auto& entry : waiting) {
    const Axis next = entry.second;
    const auto host = std::find_if(path.loops.begin(), path.loops.end(), [&](const Axis& loop) {
      const auto jumps = [&](auto* axes) {
        return along(axes, next.first) != times(loop.second, along(axes, loop.first));
      };
      const auto divides = [&](auto* axes) { return !can_merge(along(axes, next.first), along(axes, loop.first)); };
      return !any(addresses, jumps) && !any(dividers, divides);
    });
    if (host == path.loops.end()) {
      path.loops.push_back(next);
    } else {
      host->second = times(host->second, next.second);
    }
  }
  path.inner = path.loops[0].second;
  path.rank = Int(path.loops.size());
}

inline bool stays_or_steps(Int stride) { return stride == 0 || stride == 1; }

// `dividers` are a reduction's rows and the masks: they keep loops from merging, but have no say in their order.
inline Walk walk(AxesSet addresses, AxesSet dividers, Int size, const Codegen& codegen) {
  const bool is_revised = codegen.is_revised;
  make_distinct(addresses);
  make_distinct(dividers);
  List<Int> spans;
  spans.reserve(addresses.size());
  for (const Axes* axes : addresses) {
    if (axes->unit_span) spans.push_back(axes->unit_span);
  }
  std::sort(spans.begin(), spans.end());
  std::tuple<bool, Int, Int> best{false, 0, -1};  // whether it suits all, its votes, and the span negated
  Int choices = 0;
  for (auto first = spans.begin(); first != spans.end(); ++choices) {
    const auto last = std::upper_bound(first, spans.end(), *first);
    const auto jumps = [&](auto* axes) {
      const Int stride = along(axes, *first);
      return !stays_or_steps(stride) && !(codegen.is_traced && stride == INDIRECT);  // a looked-up index seems to stay
    };
    const bool suits_all = !any(addresses, jumps);
    best = std::max(best, {suits_all, last - first, -*first});
    first = last;
  }
  Walk path;
  path.span = -std::get<2>(best);
  path.tiled = !std::get<0>(best) && (is_revised ? choices == 2 : choices > 1);
  path.inner = std::max<Int>(floor_div(size, path.span), 1);
  List<Int> bounds;
  bounds.reserve(8);
  if (is_revised) bounds.insert(bounds.end(), {1, size});
  for (const AxesSet* set : {&addresses, &dividers}) {
    for (const Axes* axes : *set) {
      if (!axes->list.empty()) path.inner = std::min(path.inner, stride_and_run(axes, path.span).second);
      Int bound = 1;
      for (const Axis& axis : axes->list) {
        bound = times(bound, axis.first);
        bounds.push_back(bound);
      }
    }
  }
  make_distinct(bounds);
  path.rank = Int(bounds.size());
  if (is_revised) order_loops(path, addresses, dividers, bounds);
  return path;
}

}  // namespace fusecost::inductor
