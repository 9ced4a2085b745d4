// Follows a kernel from its root to its loads, as XLA's emitter does: an op is evaluated anew for each index at which
// it is read, and on each side of a branch.
#pragma once

#include <utility>

#include "kernels.hpp"

namespace fusecost::xla {

constexpr std::size_t MAX_USES = 32;  // of one value that are told apart; further ones only add weight
constexpr Int MAX_UNROLLED = 8;       // trips of an inner loop that LLVM unrolls whole

// An innermost loop, with all the loops around it.
struct Loop {
  double iterations;
  Int span, trips;    // the innermost axis: by how much a trip moves the count of iterations, and its length
  Int rows;           // the length of the axis around it
  const Step* fold;   // the reduction that it runs, if any
  Int unrolled = 1;   // trips of a short axis inside that one
  Int own_trips = 0;  // of a fold: those of its operand's last axis, which is a loop of its own however it lies

  Loop(double its_iterations, Int its_span, Int its_trips, Int its_rows, const Step* its_fold = nullptr)
      : iterations(its_iterations), span(its_span), trips(its_trips), rows(its_rows), fold(its_fold) {
    if (trips > MAX_UNROLLED || rows == 1 || fold) return;
    unrolled = trips;
    span = times(span, trips);
    trips = std::exchange(rows, 1);
  }
};

// Where in the code a value is wanted.
struct Use {
  Int loop;
  Access access;      // from the loop's iterations to the value's elements
  double copies = 1;  // of its code
  double share = 1;   // of the iterations that run that code
  Hash branch = 0;
  Int depth = 0;            // of the branches around it
  bool is_varying = false;  // one of those tests the innermost axis
};

struct Evaluated {
  const Step* step;
  Use use;
  Int inner_tests = 0, outer_tests = 0;  // that it makes of the loop's position
};

struct Moved {
  const Move* move;
  Use use;
};

class Nest {
 public:
  List<Loop> loops;
  List<Evaluated> ops;
  List<Moved> loads, stores;
  Int pieces = 0;           // that get a loop each
  Int shared = 0;           // ops that are read at several indices
  Int broadcast_folds = 0;  // that are inlined under a broadcast
  Int repeated_folds = 0;   // the same in what was a library's fusion, where none is taken to be hoisted

  Nest(const Kernel& kernel, Kernels& kernels, Workspace& workspace)
      : kernels_(kernels), workspace_(workspace), uses_(workspace) {
    const Step& root = kernel.root();
    const Use whole = open_root(root);
    hero_ = find_hero(kernel);
    evaluate(root, whole);
    for (std::size_t at = 1; at < kernel.steps.size(); ++at) {
      const Step& step = *kernel.steps[at];
      List<Use> wanted;
      for (const Value* value : step.outputs) {
        for (const Use& use : std::exchange(uses_[value], {})) add(wanted, use);
      }
      shared += wanted.size() > 1;
      for (const Use& use : wanted) evaluate(step, use);
    }
    for (const Value* value : loaded_) {
      for (const Use& use : uses_[value]) loads.push_back({workspace.move(value, use.access), use});
    }
  }

 private:
  // The loops walk the result in the order of its memory.
  Use open_root(const Step& root) {
    if (root.form == Form::SCATTER) {
      const Int trips = stride_and_run(root.to_result.axes, 1).second;
      loops.emplace_back(double(root.size), 1, trips, floor_div(root.size, trips));
      for (const Value* value : root.outputs) stores.push_back({workspace_.move(value, root.to_result), {}});
      return {0, root.own};
    }
    if (root.outputs.empty()) {
      loops.emplace_back(double(root.size), 1, root.size, 1);
      return {0, root.own};
    }
    const Value& result = *root.outputs.front();
    loops.emplace_back(double(result.size), 1, result.row, result.rows);
    const Use whole{0, in_memory_order(result)};
    for (const Value* value : root.outputs) stores.push_back({workspace_.move(value, whole.access), whole});
    return whole;
  }

  Access in_memory_order(const Value& value) {
    if (value.layout == value.own || !is_permutation(value.layout, value.size)) return value.own;
    List<std::tuple<Int, Int, Int>> by_address;
    Int span = 1;
    for (const auto& [size, stride] : value.layout.axes->list) {
      by_address.emplace_back(stride, size, span);
      span = times(span, size);
    }
    std::sort(by_address.begin(), by_address.end());
    List<Axis> axes;
    for (const auto& [_, size, its_span] : by_address) axes.emplace_back(size, its_span);
    return {workspace_.axes.find(axes)};
  }

  // The one concatenation that only elementwise ops lead to from the root. Its pieces get a loop each, and no branch.
  const Step* find_hero(const Kernel& kernel) {
    struct Reached {
      bool plainly = false, otherwise = false;
    };
    PerValue<Reached> reached(workspace_);
    const Step* hero = nullptr;
    for (const Step* step : kernel.steps) {
      Reached its{step == &kernel.root()};
      for (const Value* value : step->outputs) {
        its = {its.plainly || reached[value].plainly, its.otherwise || reached[value].otherwise};
      }
      if (its.plainly && step->form == Form::CONCAT) {
        if (hero || its.otherwise) return nullptr;
        hero = step;
      }
      for (const Read& read : step->reads) {
        const bool is_plain = step->form == Form::POINTWISE && read.access == read.value->own;
        reached[read.value].plainly |= its.plainly && is_plain;
        reached[read.value].otherwise |= its.otherwise || !is_plain;
      }
    }
    return hero;
  }

  void evaluate(const Step& step, const Use& use) {
    if (&step == hero_) return evaluate_pieces(step, use);
    if (step.to_result && step.form != Form::SCATTER) return evaluate_fold(step, use);
    Evaluated op{&step, use};
    op.use.copies *= double(step.own.copies);
    if (step.guard) {
      const Loop& loop = loops[use.loop];
      const Access guard = workspace_.axes.compose(use.access, step.guard);
      const Int tests = std::max<Int>(Int(step.pieces.size()) - 1, 1);
      if (along(guard.axes, loop.span)) {
        op.inner_tests = tests;
      } else if (!is_decided(guard, loop)) {
        op.outer_tests = tests;
      }
    }
    ops.push_back(op);
    for (std::size_t at = 0; at < step.reads.size(); ++at) want(step.reads[at], inside(op, at));
  }

  // Whether a test is on no axis that is still a loop.
  static bool is_decided(const Access& guard, const Loop& loop) {
    Int span = 1;
    for (const auto& [size, stride] : guard.axes->list) {
      span = times(span, size);
      if (stride && span > loop.unrolled) return false;
    }
    return true;
  }

  // How one of a step's inputs is wanted.
  Use inside(const Evaluated& op, std::size_t at) {
    const Step& step = *op.step;
    const Read& read = step.reads[at];
    Use use = op.use;
    use.access = workspace_.axes.compose(op.use.access, read.access);
    use.copies = op.use.copies / double(step.own.copies) * double(std::exchange(use.access.copies, 1));
    const Int place = Int(workspace_.place_of(&step)) + 1;
    const bool hides_offset = step.form == Form::INSERT || step.form == Form::VIEW;
    if (hides_offset) use.access.offset = plus(use.access.offset, place);
    if (!step.guard || !read.access.masked) return use;
    const Int taken = step.pieces.empty() ? read.value->size : step.places[at].distinct();
    use.share *= std::min(double(taken) / double(step.size), 1.0);
    if (op.inner_tests || op.outer_tests) {
      use.branch = hash_of(use.branch, step.guard.hash(), op.use.access.hash(), at);
      use.depth += 1;
      use.is_varying |= op.inner_tests > 0;
    }
    return use;
  }

  void evaluate_pieces(const Step& step, const Use& use) {
    const Value& result = *step.outputs.front();
    for (std::size_t at = 0; at < step.pieces.size(); ++at) {
      const Access& place = step.places[at];
      const Int size = place.distinct();
      const auto [stride, run] = stride_and_run(place.axes, 1);
      const Int trips = stride == 1 ? std::min(run, result.row) : std::min(run, result.rows);
      const Int rows = stride == 1 ? std::min(floor_div(size, trips), result.rows) : floor_div(size, trips);
      loops.emplace_back(double(size), 1, trips, rows);
      Use piece{Int(loops.size()) - 1, step.pieces[at].access, use.copies};
      want(step.pieces[at], piece);
      if (stride != 1) stores.push_back({workspace_.move(&result, place), piece});
    }
    pieces = Int(step.pieces.size());
  }

  // Whatever axes it folds, those are the inner loops.
  void evaluate_fold(const Step& step, const Use& use) {
    Int span = 1, trips = 1;
    for (const auto& [size, stride] : step.to_result.axes->list) {
      trips = size;
      if (!stride) break;
      span = times(span, size);
    }
    // LLVM hoists it out of the inner loops in which its result stays the same, unless those are another fold's.
    // In what was a library's fusion that is not relied on, since it can fail, at a thousand times the cost.
    const bool is_of_library = workspace_.program.nodes[step.node].is_of_library;
    const bool may_hoist = !loops[use.loop].fold && !is_of_library;
    const auto [stride, run] = stride_and_run(use.access.axes, loops[use.loop].span);
    const double hoisted = use.access.axes->is_broadcast && stride == 0 && may_hoist ? double(run) : 1;
    const double results = loops[use.loop].iterations * use.share * use.copies / hoisted;
    loops.emplace_back(results * double(step.extent), span, trips, floor_div(step.extent, trips), &step);
    loops.back().own_trips = span == 1 && !step.reads.empty() ? std::min(trips, step.reads[0].value->row) : trips;
    (is_of_library ? repeated_folds : broadcast_folds) += use.access.axes->is_broadcast;
    const Use folded{Int(loops.size()) - 1, step.own};
    ops.push_back({&step, folded});
    for (const Read& read : step.reads) want(read, {folded.loop, read.access});
  }

  void want(const Read& read, const Use& use) {
    if (read.value->is_immediate) return;
    List<Use>& uses = uses_[read.value];
    if (uses.empty() && !kernels_.inlined(read.value)) loaded_.push_back(read.value);
    add(uses, use);
  }

  // Code outside a branch serves the same use inside one.
  static void add(List<Use>& uses, const Use& use) {
    for (Use& known : uses) {
      const bool is_alike = known.loop == use.loop && known.access.axes == use.access.axes;
      if (!is_alike || known.access.offset != use.access.offset) continue;
      if (known.branch != use.branch && known.depth && use.depth) continue;
      const double copies = std::max(known.copies, use.copies);
      if (use.depth < known.depth || use.share > known.share) known = use;
      known.copies = copies;
      return;
    }
    if (uses.size() < MAX_USES) return uses.push_back(use);
    Use& heavier = uses[std::size_t(use.access.hash() % MAX_USES)];
    heavier.copies = std::min(heavier.copies + use.copies, 1e12);
  }

  Kernels& kernels_;
  Workspace& workspace_;
  PerValue<List<Use>> uses_;
  List<const Value*> loaded_;
  const Step* hero_ = nullptr;
};

}  // namespace fusecost::xla
