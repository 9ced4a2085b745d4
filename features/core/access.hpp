// Which element of a tensor each iteration of a loop touches, and how such maps compose.
//
// Loops and tensors are both counted in row-major order, so a reshape is the identity and needs no case of its own.
#pragma once

#include <deque>
#include <tuple>
#include <unordered_map>

#include "support/native/arithmetic.hpp"
#include "support/native/scratch.hpp"

namespace fusecost {

constexpr Int INDIRECT = -1;  // the stride along an axis whose positions are looked up

using Axis = std::pair<Int, Int>;  // size and stride

// Written in the shortest way and made once, so that equal maps are one object.
struct Axes {
  std::vector<Axis> list;  // innermost first
  Hash hash;
  Int unit_span = 0;  // by how much the loop's count goes up to reach the next element; 0 if it never does
  Int touched = 1;
  bool is_broadcast = false, is_indirect = false, moves = false;
};

struct Access {
  const Axes* axes = nullptr;  // null where there is no access
  Int offset = 0;
  Int copies = 1;          // neighbouring elements touched by each iteration, as in an unrolled window
  bool masked = false;     // some iterations fall outside the tensor
  bool irregular = false;  // needs division and remainder; the strides hold only locally

  explicit operator bool() const { return axes; }
  auto rest() const { return std::tie(offset, copies, masked, irregular); }
  bool operator==(const Access& other) const { return axes == other.axes && rest() == other.rest(); }
  bool operator!=(const Access& other) const { return !(*this == other); }
  bool operator<(const Access& other) const {
    return axes == other.axes ? rest() < other.rest() : axes->list < other.axes->list;
  }
  Hash hash() const { return axes ? hash_of(axes->hash, offset, copies, masked + 2 * irregular) : 0; }

  // How many elements it touches, at most.
  Int distinct() const { return times(axes->touched, copies); }
};

// Where a position lands. The outermost axis is unbounded, since a masked access runs past its end.
inline Int landing(const Axes& axes, Int position) {
  Int result = 0;
  for (const auto& axis : axes.list) {
    const auto [size, stride] = axis;
    const Int digit = &axis == &axes.list.back() ? position : floor_mod(position, size);
    result = plus(result, times(digit, std::max<Int>(stride, 0)));
    position = floor_div(position, size);
  }
  return result;
}

class AxesTable {
 public:
  // What `shared` already has is not made again. That table must no longer change.
  explicit AxesTable(const AxesTable* shared = nullptr) : shared_(shared) {}

  // From axes that come innermost first.
  const Axes* find(const List<Axis>& axes) {
    List<Axis> shortest;
    shortest.reserve(axes.size());
    for (const auto& [size, stride] : axes) {
      if (size <= 1) continue;
      if (!shortest.empty() && stride == stride_after(shortest.back())) {
        shortest.back().first = times(shortest.back().first, size);
      } else {
        shortest.emplace_back(size, stride);
      }
    }
    Hash hash = 1;
    for (const auto& [size, stride] : shortest) hash = mixed(mixed(hash, size), stride);
    const Axes*& found = known_[hash];
    if (!found && shared_) found = shared_->known(hash);
    if (!found) found = &own_.emplace_back(described(shortest, hash));
    return found;
  }

  Access identity(Int size) {
    if (!latest_identity_ || latest_identity_->touched != size) latest_identity_ = find({{size, 1}});
    return {latest_identity_};
  }

  // A loop reaches tensor T by `outer`, and T's elements come from U by `inner`: how the loop reaches U.
  Access compose(const Access& outer, const Access& inner) {
    List<Axis> axes;
    axes.reserve(4);
    bool irregular = outer.irregular || inner.irregular;
    for (auto [size, stride] : outer.axes->list) {
      if (stride <= 0 || inner.axes->list.empty()) {
        axes.emplace_back(size, inner.axes->moves ? stride : 0);
        continue;
      }
      Int span = 1;
      for (const Axis& axis : inner.axes->list) {
        const Int end = times(span, axis.first);
        const bool is_last = &axis == &inner.axes->list.back();
        if (stride < end || is_last) {
          const Int step = axis.second == INDIRECT ? INDIRECT : landing(*inner.axes, stride);
          const bool fits = is_last || times(size - 1, stride) < end;
          if (fits || floor_mod(end, stride) || floor_mod(size, floor_div(end, stride))) {
            irregular |= !fits && !outer.masked;
            axes.emplace_back(size, step);
            break;
          }
          axes.emplace_back(floor_div(end, stride), step);  // the rest of the axis runs on into the next
          size = floor_div(size, axes.back().first);
          stride = end;
        }
        span = end;
      }
    }
    const Int offset = plus(inner.offset, landing(*inner.axes, outer.offset));
    return {find(axes), offset, times(outer.copies, inner.copies), outer.masked || inner.masked, irregular};
  }

 private:
  // Of an axis that would carry on where this one ends.
  static Int stride_after(const Axis& axis) {
    return axis.second == INDIRECT ? INDIRECT : times(axis.first, axis.second);
  }

  const Axes* known(Hash hash) const {
    const auto found = known_.find(hash);
    return found == known_.end() ? nullptr : found->second;
  }

  static Axes described(const List<Axis>& list, Hash hash) {
    Axes axes{{list.begin(), list.end()}, hash};
    Int span = 1;
    for (const auto& [size, stride] : axes.list) {
      if (stride == 1 && !axes.unit_span) axes.unit_span = span;
      span = times(span, size);
      axes.touched = times(axes.touched, stride ? size : 1);
      axes.is_broadcast |= stride == 0;
      axes.is_indirect |= stride == INDIRECT;
      axes.moves |= stride != 0;
    }
    return axes;
  }

  const AxesTable* shared_;
  const Axes* latest_identity_ = nullptr;  // tensors in a row are mostly of one size
  std::deque<Axes> own_;
  std::unordered_map<Hash, const Axes*> known_;
};

// The stride when the loop's count goes up by `span`, and for how many such steps it holds.
inline std::pair<Int, Int> stride_and_run(const Axes* axes, Int span) {
  Int start = 1;
  for (const auto& [size, stride] : axes->list) {
    const Int end = times(start, size);
    if (span < end) {
      if (span == start) return {stride, end == LARGEST ? floor_div(end, span) : size};  // spares the divisions
      return {stride > 0 ? times(stride, floor_div(span, start)) : stride, floor_div(end, span)};
    }
    start = end;
  }
  return {0, 1};
}

inline Int along(const Axes* axes, Int span) { return stride_and_run(axes, span).first; }

// The axes that move, as (stride, size), in the order of memory.
inline List<Axis> by_stride(const Axes* axes) {
  List<Axis> sorted;
  sorted.reserve(axes->list.size());
  for (const auto& [size, stride] : axes->list) {
    if (stride) sorted.emplace_back(stride, size);
  }
  std::sort(sorted.begin(), sorted.end());
  return sorted;
}

// Whether it touches each of `size` elements, and repeats one only by broadcasting it.
inline bool is_permutation(const Access& access, Int size) {
  if (access.offset || access.copies > 1 || access.masked || access.irregular) return false;
  Int expected = 1;
  for (const auto& [stride, count] : by_stride(access.axes)) {
    if (stride != expected) return false;
    expected = times(expected, count);
  }
  return expected == std::max<Int>(size, 1);
}

// The elements in the cache lines that it touches, where a line holds `line` of them.
inline Int with_lines(const Access& access, Int line) {
  Int run = 1, gap = line;
  const Int touched = access.distinct();
  for (const auto& [stride, size] : by_stride(access.axes)) {
    if (stride > run) {
      gap = std::min(stride, line);
      break;
    }
    if (stride > 0) run = times(stride, size);
  }
  return touched > run ? std::max(floor_div(times(touched, gap), run), touched) : touched;
}

}  // namespace fusecost
