// All that changes while one thread works on a program's groups.
#pragma once

#include <deque>

#include "lookahead.hpp"
#include "support/native/key_table.hpp"

namespace fusecost {

constexpr double LINE_BYTES = 64;  // the least that a read fetches

enum Mark { INLINE, STORE, CUT, LOOP, WHOLE, MARKS };

struct Group {
  List<Int> nodes;
  List<const Step*> steps;
  List<const Value*> written;  // that it must leave in memory
};

inline Int place_among(const Group& group, const Step& step) {
  return std::lower_bound(group.nodes.begin(), group.nodes.end(), step.node) - group.nodes.begin();
}

// What the group at hand asks of a value.
struct Role {
  Int group = 0;  // that it is about
  Int place = 0;  // among the values that this group has touched
  Int readers = 0;
  Mark mark = INLINE;
  Int foreign_mark = 0;  // of another package's kind of change; it only tells structures apart
  bool is_written = false;
  double footprint = -1;  // the bytes of it that the group touches, once it is known to be in memory
  std::size_t entry = 0;  // in the latest list of touched values to hold it; see traffic.hpp
};

// A loop's load or store of a value.
struct Move {
  const Value* value;
  Access access, address;
  double copies, used_bytes, line_bytes;
};

// A step inlined into a loop.
struct Evaluation {
  const Step* step;
  Access access, mask;
  double copies, cost;
};

// Moves and evaluations are made once and then shared, so that equal ones are the same object: they are cheap to put in
// sets, and what is worked out about one serves every later group that holds it.
template <class Made>
class MadeOnce {
 public:
  // Most subjects have only their own access, or one more, and those two need no look-up.
  struct Usual {
    const Made *own = nullptr, *first_other = nullptr;
  };

  explicit MadeOnce(std::size_t subjects) : usual_(subjects) {}

  // The subject is a value or a step.
  template <class Subject, class Make>
  const Made* find(const Subject* subject, const Access& access, Make make) {
    const Made*& found = access == subject->own ? usual_[subject->id].own : other(access, subject->id);
    if (!found) found = &made_.emplace_back(make());
    return found;
  }

  const Usual& usual(Int subject) const { return usual_[subject]; }

  void prefetch_usual(Int subject) const {
    for (const Made* made : {usual_[subject].own, usual_[subject].first_other}) {
      if (made) prefetch(made);
    }
  }

 private:
  const Made*& other(const Access& access, Int subject) {
    if (const Made*& first = usual_[subject].first_other; !first || first->access == access) return first;
    const Int place = places_.add(mixed(access.hash(), subject), Int(others_.size()));
    return place < Int(others_.size()) ? others_[place] : others_.emplace_back();
  }

  std::deque<Made> made_;
  std::vector<Usual> usual_;  // by subject
  std::vector<const Made*> others_;
  KeyTable places_;  // among the others
};

class Workspace {
 public:
  const Program& program;
  AxesTable axes;
  std::vector<const Value*> in_memory;  // of the group at hand

  explicit Workspace(const Program& its_program)
      : program(its_program),
        axes(&program.axes),
        roles_(program.values.size()),
        step_places_(program.step_count),
        moves_(program.values.size()),
        evaluations_(program.step_count) {}

  // Forgets the group before it, and frees that one's scratch memory. It has no steps yet.
  Group read_group(Numbers& next) {
    Scratch::mine().reset();
    ++group_;
    places_ = 0;
    in_memory.clear();
    Group group;
    read_nodes(next, group);
    const bool names_writes = next.flag();  // or else it writes what is used outside it
    for (std::size_t left = next.count(); left > 0; --left) role(read_value(next)).is_written = true;
    for (std::size_t left = next.count(); left > 0; --left) {
      const Value* value = read_value(next);
      const Int mark = next.integer();
      require(mark >= 0, "there is no such mark");
      role(value).mark = mark < MARKS ? Mark(mark) : INLINE;
      role(value).foreign_mark = mark < MARKS ? 0 : mark;
    }
    for (const Int number : group.nodes) {
      for (const Value* value : program.nodes[number].offers) {
        Role& its = role(value);
        if (!names_writes) its.is_written = value->is_result || its.readers < value->readers;
        if (its.is_written) group.written.push_back(value);
      }
    }
    return group;
  }

  void add_steps(Group& group, bool generates_loops) {
    group.steps.reserve(group.nodes.size());
    for (const Int number : group.nodes) {
      for (const Step* step : program.nodes[number].steps_for(generates_loops)) {
        step_places_[step->id] = group.steps.size();
        group.steps.push_back(step);
      }
    }
  }

  Role& role(const Value* value) {
    Role& found = roles_[value->id];
    if (found.group != group_) found = {group_, places_++};
    return found;
  }

  // Each pass follows the pointers that the one before it has asked for.
  void prefetch_values(const std::vector<const Node*>& nodes) const {
    for (const Node* node : nodes) prefetch(node->takes.data());
    for_values(nodes, [](const Value* value) { prefetch(value); });
    for_values(nodes, [&](const Value* value) { prefetch(&roles_[value->id]); });
  }

  void prefetch_steps(const std::vector<const Node*>& nodes) const {
    for_steps(nodes, [](const Step* step) { prefetch(step); });
    for_values(nodes, [&](const Value* value) { prefetch(&moves_.usual(value->id)); });
    for_steps(nodes, [&](const Step* step) {
      prefetch(&evaluations_.usual(step->id));
      for (const Read& read : step->reads) prefetch(&read);
    });
    for_values(nodes, [&](const Value* value) { moves_.prefetch_usual(value->id); });
    for_steps(nodes, [&](const Step* step) { evaluations_.prefetch_usual(step->id); });
  }

  Int places() const { return places_; }

  // In the `steps` of the group at hand, which must hold it.
  std::size_t place_of(const Step* step) const { return step_places_[step->id]; }

  // It is in memory from then on.
  double& footprint(const Value* value) {
    double& bytes = role(value).footprint;
    if (bytes < 0) in_memory.push_back(value);
    bytes = std::max(bytes, 0.0);
    return bytes;
  }

  const Move* move(const Value* value, const Access& access) {
    return moves_.find(value, access, [&] { return new_move(value, access); });
  }

  const Evaluation* evaluation(const Step* step, const Access& access) {
    return evaluations_.find(step, access, [&] { return new_evaluation(step, access); });
  }

 private:
  template <class Take>
  static void for_values(const std::vector<const Node*>& nodes, Take take) {
    for (const Node* node : nodes) {
      std::for_each(node->takes.begin(), node->takes.end(), take);
      std::for_each(node->offers.begin(), node->offers.end(), take);
    }
  }

  template <class Take>
  static void for_steps(const std::vector<const Node*>& nodes, Take take) {
    for (const Node* node : nodes) std::for_each(node->steps.begin(), node->steps.end(), take);
  }

  const Value* read_value(Numbers& next) const { return program.places[next.index(program.places.size())].value; }

  void read_nodes(Numbers& next, Group& group) {
    group.nodes.resize(next.count());
    group.written.reserve(group.nodes.size());
    Int previous = -1;
    for (Int& number : group.nodes) {
      number = Int(next.index(program.nodes.size()));
      require(number > previous, "a group's nodes do not rise");
      previous = number;
      for (const Value* value : program.nodes[number].takes) ++role(value).readers;
    }
  }

  Move new_move(const Value* value, const Access& access) {
    const Access address = value->layout == value->own ? access : axes.compose(access, value->layout);
    const double bytes = value->dtype->bytes;
    const double used = double(std::min(address.distinct(), value->size)) * bytes;
    const double lines = double(with_lines(address, Int(LINE_BYTES / bytes))) * bytes;
    return {value, access, address, double(access.copies), used, lines};
  }

  Evaluation new_evaluation(const Step* step, const Access& access) {
    const Access mask = step->guard ? axes.compose(access, step->guard) : Access{};
    return {step, access, mask, double(access.copies), step->cost * double(access.copies)};
  }

  std::vector<Role> roles_;
  std::vector<std::size_t> step_places_;
  MadeOnce<Move> moves_;
  MadeOnce<Evaluation> evaluations_;
  Int group_ = 0, places_ = 0;
};

// A State for each value of the group at hand.
template <class State>
class PerValue {
 public:
  explicit PerValue(Workspace& workspace) : workspace_(workspace), states_(2 * workspace.places()) {}

  State& operator[](const Value* value) {
    const auto place = std::size_t(workspace_.role(value).place);
    if (place >= states_.size()) states_.resize(2 * place + 1);
    if (!states_[place]) states_[place] = scratch_copy(State{});
    return *states_[place];
  }

 private:
  Workspace& workspace_;
  List<State*> states_;
};

// A program as Python holds it. Each thread at work on it borrows a workspace, so threads never wait for each other.
class SharedProgram : public Owned {
 public:
  explicit SharedProgram(std::unique_ptr<const Program> program) : program_(std::move(program)) {}

  const Program& program() const { return *program_; }

  // Calls `job` with the workspace, each group's index, and the group. There must be `count` groups.
  template <class Job>
  void for_groups(Ints groups, Int count, bool generates_loops, Job job) const {
    const auto with_steps = [&](Workspace& workspace, Int index, Group group) {
      workspace.add_steps(group, generates_loops);
      job(workspace, index, group);
    };
    read_groups(groups, count, true, with_steps);
  }

  template <class Job>
  void for_groups_without_steps(Ints groups, Int count, Job job) const {
    read_groups(groups, count, false, job);
  }

 private:
  template <class Job>
  void read_groups(Ints groups, Int count, bool needs_steps, Job job) const {
    std::unique_ptr<Workspace> workspace = borrow();
    Numbers next(groups);
    Lookahead lookahead(*program_, groups);
    for (Int index = 0; index < count; ++index) {
      if (index % Lookahead::GROUPS == 0) {
        const std::vector<const Node*>& coming = lookahead.next_nodes();
        workspace->prefetch_values(coming);
        if (needs_steps) workspace->prefetch_steps(coming);
      }
      job(*workspace, index, workspace->read_group(next));
    }
    require(!next.has_more(), "there are more groups than results");
    const std::lock_guard<std::mutex> lock(lending_);
    idle_.push_back(std::move(workspace));
  }

  std::unique_ptr<Workspace> borrow() const {
    const std::lock_guard<std::mutex> lock(lending_);
    if (idle_.empty()) return std::make_unique<Workspace>(*program_);
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  const std::unique_ptr<const Program> program_;
  mutable std::mutex lending_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace fusecost
