// Counts how a group's values are used again, for a compiler whose lowering we do not know.
//
// A kernel may keep each value, or compute it anew wherever it is read. Both are counted, in terms of their own, and
// the timings decide what each costs:
//
//   e = exp(x[n])  -->  y[m, n] = e * b[m, n]     once: n evaluations.  repeated: (m - 1) n more.
#pragma once

#include <utility>

#include "one_kernel.hpp"

namespace fusecost::reuse {

constexpr std::size_t MAX_USES = 32;  // of one value that are told apart; further ones only add weight
constexpr Int SHORT_FOLD = 32;        // elements. Such folds overlap, and a compiler may unroll them

// What must run by itself: a result, a reduction or a library's op.
struct Loop {
  double iterations;
  Int inner;  // the length of its innermost axis
  bool is_fold;
  Int extent = 1;          // of what it folds
  bool is_ragged = false;  // some access in it does not step evenly through memory
  double cost = 0, loads = 0, strided = 0, calls = 0, branches = 0, stride = 0, rank = 0;
  double loaded = 0;  // elements

  bool is_short_fold() const { return is_fold && extent <= SHORT_FOLD; }
  // Such a loop is hard to run in vectors.
  bool is_scalar() const { return !is_short_fold() && (is_fold || is_ragged || calls > 0 || branches > 0); }
};

// Where a value is wanted.
struct Use {
  std::size_t loop;
  Access access;  // from the loop's iterations to the value's elements
  double copies = 1;
  double share = 1;  // of the iterations, since a pad or a concatenation wants it only in some
};

class Walk {
 public:
  Walk(Row its_row, const Group& group, Workspace& workspace) : row(its_row), workspace_(workspace), uses_(workspace) {
    for (auto step = group.steps.rbegin(); step != group.steps.rend(); ++step) follow(**step);
    for (const Value* value : read_) {
      for (const Use& use : uses_[value]) count_load(*value, use);
    }
    for (const auto& [step, use] : evaluated_) count_work(*step, use);
    for (const auto& [step, use] : evaluated_) count_scalar_work(*step, use);
    for (const Loop& loop : loops_) count_loop(loop);
    describe();
  }

 private:
  static bool is_own_loop(const Step& step) { return step.form == Form::LIBRARY || step.extent > 1; }

  void follow(const Step& step) {
    List<Use> wanted;
    for (const Value* value : step.outputs) {
      if (is_own_loop(step) || workspace_.role(value).is_written) continue;  // its readers load it
      for (const Use& use : std::exchange(uses_[value], {})) add(wanted, use);
    }
    const auto is_written = [&](const Value* value) { return workspace_.role(value).is_written; };
    if (is_own_loop(step) || any(step.outputs, is_written)) wanted.push_back(open_loop(step));
    double evaluations = 0;
    for (const Use& use : wanted) {
      evaluations += count_of(use);
      evaluated_.emplace_back(&step, use);
      for (const Read& read : step.reads) pass_on(step, read, use);
    }
    if (step.form != Form::LIBRARY) count_repeats(step, wanted, evaluations);
  }

  Use open_loop(const Step& step) {
    const bool is_fold = step.to_result && along(step.to_result.axes, 1) == 0;
    const Int row_length = step.outputs.empty() ? 1 : step.outputs.front()->row;
    loops_.push_back({double(step.size), is_fold ? step.extent : row_length, is_fold, step.extent});
    if (step.extent > SHORT_FOLD && any(step.outputs, [](auto* value) { return value->dtype->bytes > 1; })) {
      row[is_fold ? COLUMN("serial.inner") : COLUMN("serial.outer")] += step.elements();  // sums keep their order
    }
    if (step.extent > 1 && step.extent <= SHORT_FOLD) AT("fold.short_rows") += step.elements();
    return {loops_.size() - 1, step.own};
  }

  void pass_on(const Step& step, const Read& read, const Use& use) {
    if (read.value->is_immediate) return;
    if (uses_[read.value].empty()) read_.push_back(read.value);
    if (step.form == Form::LIBRARY) {  // each element of a factor takes part in many products
      const double reads = step.op->is_cube ? step.operations / 2 : 0;
      const bool is_factor = &read < step.reads.data() + 2;
      loops_.push_back({std::max(is_factor ? reads : 0, double(read.value->size)), 1, true});
      library_loops_.push_back(loops_.size() - 1);
      return add(uses_[read.value], {loops_.size() - 1, read.access});
    }
    Use next = use;
    next.access = use.access == step.own ? read.access : workspace_.axes.compose(use.access, read.access);
    if (read.access.masked) next.share *= std::min(double(read.value->size) / std::max(double(step.size), 1.0), 1.0);
    add(uses_[read.value], next);
  }

  static void add(List<Use>& uses, const Use& use) {
    if (any(uses, [&](const Use& other) { return other.loop == use.loop && other.access == use.access; })) return;
    if (uses.size() < MAX_USES) return uses.push_back(use);
    uses.back().copies = std::min(uses.back().copies + use.copies, LARGEST_FEATURE);
  }

  double count_of(const Use& use) const {
    return loops_[use.loop].iterations * use.share * use.copies * double(use.access.copies);
  }

  // The same in every trip of the innermost loop, so it can be worked out ahead of that.
  bool is_invariant(const Use& use) const { return !use.access.irregular && along(use.access.axes, 1) == 0; }

  void count_repeats(const Step& step, const List<Use>& wanted, double evaluations) {
    const double once = std::max(step.elements(), 1.0);
    const auto hoisted = [&](const Use& use) {
      const double run = is_invariant(use) ? double(stride_and_run(use.access.axes, 1).second) : 1;
      return count_of(use) / run;
    };
    const double unavoidable = sum(wanted, hoisted);
    row[COLUMNS_OF("work.", WORKS, ".repeated")[step.work]] += std::max(unavoidable - once, 0.0) * step.cost;
    row[COLUMNS_OF("work.", WORKS, ".uniform")[step.work]] += (evaluations - unavoidable) * step.cost;
    if (step.cost == 0) return;
    AT("evaluations.max") = std::max(AT("evaluations.max"), evaluations / once);
    AT("evaluations.shared") += wanted.size() > 1;
    if (step.work >= EXP) {
      AT("evaluations.heavy") = std::max(AT("evaluations.heavy"), unavoidable / once);
      AT("code.heavy") += 1;
    }
    work_once_ += once * step.cost;
    work_repeated_ += unavoidable * step.cost;
  }

  void count_load(const Value& value, const Use& use) {
    if (std::count(library_loops_.begin(), library_loops_.end(), use.loop) && use.access == value.own) return;
    const Move& move = *workspace_.move(&value, use.access);
    Loop& loop = loops_[use.loop];
    const double count = count_of(use);
    const auto [stride, run] = stride_and_run(move.address.axes, 1);
    const bool is_strided = stride < 0 || stride > 1;
    if (stride == 1) AT("load.contiguous") += count;
    if (is_strided && !move.address.axes->is_indirect) AT("load.strided") += count;
    if (double(stride) * value.dtype->bytes >= LINE_BYTES) AT("load.own_line") += count;
    if (move.address.irregular) AT("load.irregular") += count;
    if (move.address.masked) AT("load.masked") += count;
    AT("iterations.outer") += count / double(std::max<Int>(run, 1));
    AT("bytes.overfetched") += move.line_bytes - move.used_bytes;
    AT("code.loads") += 1;
    loop.is_ragged |= is_strided || move.address.irregular;
    loop.loaded += is_invariant(use) ? 0 : count;
    loop.loads += use.copies * move.copies;
    loop.strided += is_strided;
    loop.inner = std::min(loop.inner, std::max<Int>(run, 1));
    loop.stride = std::max(loop.stride, double(stride));
    loop.rank = std::max(loop.rank, double(move.address.axes->list.size()));
  }

  void count_work(const Step& step, const Use& use) {
    if (step.form == Form::LIBRARY) return;
    Loop& loop = loops_[use.loop];
    const double count = count_of(use), cost = is_invariant(use) ? 0 : step.cost * count;
    const auto is_smaller = [&](const Read& read) { return read.value->size < step.size; };
    if (step.work == SELECT && any(step.reads, is_smaller)) AT("work.branch.scalar") += cost;
    if (step.guard) {
      const bool is_inner = along(workspace_.axes.compose(use.access, step.guard).axes, 1) != 0;
      row[is_inner ? COLUMN("masks.scalar") : COLUMN("masks.uniform")] += count * std::max(step.cost, 1.0);
      loop.branches += is_inner;
    }
    loop.cost += cost;
    loop.calls += step.work >= EXP && cost > 0;
  }

  void count_scalar_work(const Step& step, const Use& use) {
    if (step.form == Form::LIBRARY || step.work >= EXP || is_invariant(use) || !loops_[use.loop].is_scalar()) return;
    row[COLUMNS_OF("work.", WORKS, ".scalar")[step.work]] += step.cost * count_of(use);
  }

  void count_loop(const Loop& loop) {
    if (loop.loaded == 0 || !loop.is_scalar()) return;
    AT("load.scalar") += loop.loaded;
    if (!loop.is_fold) AT("store.scalar") += loop.iterations;
  }

  void describe() {
    if (loops_.empty()) return;
    const auto weight = [](const Loop& loop) { return loop.cost + loop.loads * loop.iterations; };
    const auto is_lighter = [&](const Loop& a, const Loop& b) { return weight(a) < weight(b); };
    const Loop& main = *std::max_element(loops_.begin(), loops_.end(), is_lighter);
    AT("spaces") = double(loops_.size() - library_loops_.size());
    AT("evaluations.mean") = work_once_ > 0 ? work_repeated_ / work_once_ : 0;
    AT("main.inner") = double(main.inner);
    AT("main.rank") = main.rank;
    AT("main.stride") = main.stride;
    AT("main.cost") = main.cost / std::max(main.iterations, 1.0);
    AT("main.loads") = main.loads;
    AT("main.strided") = main.strided;
    AT("main.calls") = main.calls;
    AT("main.folds") = main.is_fold;
    AT("main.scalar") = main.is_scalar();
    AT("main.share") = weight(main) / std::max(sum(loops_, weight), 1.0);
    AT("branches.inner") = main.branches;
  }

  Row row;  // as `AT` names it
  Workspace& workspace_;
  PerValue<List<Use>> uses_;
  List<const Value*> read_;
  List<Loop> loops_;
  List<std::size_t> library_loops_;
  List<std::pair<const Step*, Use>> evaluated_;
  double work_once_ = 0, work_repeated_ = 0;
};

inline void count(Row row, const Group& group, Workspace& workspace) {
  one_kernel::count(row, group, workspace);
  if (AT("kernels") > 0) {
    Walk(row, group, workspace);
  } else {  // reshapes alone are free for some compilers, and copies for others
    AT("bytes.relabelled") = sum(group.written, [](auto* value) { return value->bytes(); });
  }
}

}  // namespace fusecost::reuse
