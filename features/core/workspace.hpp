// All that changes while one thread works on a program's groups.
//
// Moves and evaluations are made once and then shared, so that equal ones are the same object: they are cheap to put in
// sets, and what is worked out about one serves every later group that holds it.
#pragma once

#include "program.hpp"

namespace fusecost {

constexpr double LINE_BYTES = 64;  // the least that a read fetches

enum Mark { INLINE, STORE, CUT, MARKS };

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
  bool is_written = false;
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

class Workspace {
 public:
  const Program& program;
  AxesTable axes;

  explicit Workspace(const Program& its_program)
      : program(its_program), axes(&program.axes), values_(program.values.size()), steps_(program.steps.size()) {}

  // Forgets the group before it, and frees that one's scratch memory. It has no steps yet.
  Group read_group(Numbers& next) {
    Scratch::mine().reset();
    ++group_;
    places_ = 0;
    Group group;
    read_nodes(next, group);
    const bool names_writes = next.flag();  // or else it writes what is used outside it
    for (std::size_t left = next.count(); left > 0; --left) role(read_value(next)).is_written = true;
    for (std::size_t left = next.count(); left > 0; --left) {
      const Value* value = read_value(next);
      role(value).mark = Mark(next.index(MARKS));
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
        steps_[step->id].place = group.steps.size();
        group.steps.push_back(step);
      }
    }
  }

  Role& role(const Value* value) {
    Role& found = values_[value->id].role;
    if (found.group != group_) found = {group_, places_++};
    return found;
  }

  Int places() const { return places_; }

  // In the `steps` of the group at hand, which must hold it.
  std::size_t place_of(const Step* step) const { return steps_[step->id].place; }

  const Move* move(const Value* value, const Access& access) {
    if (access == value->own) {
      const Move*& whole = values_[value->id].whole;
      if (!whole) whole = &whole_moves_.emplace_back(new_move(value, access));
      return whole;
    }
    const auto [entry, is_new] = moves_.try_emplace(mixed(access.hash(), value->id));
    if (is_new) entry->second = new_move(value, access);
    return &entry->second;
  }

  const Evaluation* evaluation(const Step* step, const Access& access) {
    if (access == step->own) {
      const Evaluation*& in_place = steps_[step->id].in_place;
      if (!in_place) in_place = &evaluations_in_place_.emplace_back(new_evaluation(step, access));
      return in_place;
    }
    const auto [entry, is_new] = evaluations_.try_emplace(mixed(access.hash(), step->id));
    if (is_new) entry->second = new_evaluation(step, access);
    return &entry->second;
  }

 private:
  struct OfValue {
    Role role;
    const Move* whole = nullptr;
  };

  struct OfStep {
    std::size_t place = 0;
    const Evaluation* in_place = nullptr;
  };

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

  std::vector<OfValue> values_;
  std::vector<OfStep> steps_;
  std::deque<Move> whole_moves_;  // most are of these two kinds, which need no look-up
  std::deque<Evaluation> evaluations_in_place_;
  std::unordered_map<Hash, Move> moves_;
  std::unordered_map<Hash, Evaluation> evaluations_;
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
    for_groups_without_steps(groups, count, [&](Workspace& workspace, Int index, Group group) {
      workspace.add_steps(group, generates_loops);
      job(workspace, index, group);
    });
  }

  template <class Job>
  void for_groups_without_steps(Ints groups, Int count, Job job) const {
    std::unique_ptr<Workspace> workspace = borrow();
    Numbers next(groups);
    for (Int index = 0; index < count; ++index) job(*workspace, index, workspace->read_group(next));
    require(!next.has_more(), "there are more groups than results");
    const std::lock_guard<std::mutex> lock(lending_);
    idle_.push_back(std::move(workspace));
  }

 private:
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
