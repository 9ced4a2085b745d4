// What every stage shares while it predicts Inductor's code for one group.
#pragma once

#include "features/core/traffic.hpp"

namespace fusecost::inductor {

// Thresholds here and in the other stages are those of its C++ in torch 2.13, and of its Triton in 2.11.
struct Codegen {
  bool is_triton;  // or else C++
  const Device& device;
  // A model keeps seeing its loops as they were predicted when it was trained.
  bool is_revised;   // from schema 2 on
  bool is_complete;  // from schema 3 on: random ops and scatters are loops, and every output's stores count
  bool is_traced;    // from schema 4 on, for C++: ops count as Inductor traces them, and buffers lie where it puts them

  double max_inlined_ops() const { return is_triton ? 30 : 50; }
  double max_inlined_reads() const { return is_triton ? 8 : 12; }
};

struct Body;
struct Buffer;
struct Kernel;
struct Loop;
struct Slot;

struct Use {
  const Step* step;
  const Read* read;
};

// What the stages find out about a value, in their order.
struct State {
  List<Use> uses;
  bool is_stored = false;
  bool is_part_of_another = false;  // it is stored straight into a concatenation's result, or a scatter's
  const Value* home = nullptr;      // that result,
  Access place_at_home{};           // and where in it
  bool is_needed_anyway = false;    // a reshape of it must be written, or it is an update in place
  const Body* inlined = nullptr;
  List<Slot*> makers;
  const Loop* made_in = nullptr;
  bool is_loaded = false;
  const Loop *last_loaded_in = nullptr, *last_stored_in = nullptr;
  bool overwrites = false;  // a buffer may take the place of one that it was the last to need
  const Buffer *overwritten_by = nullptr, *sought_by = nullptr;
  const Kernel *read_in = nullptr, *written_in = nullptr;  // the latest to do so
  Touched read{};                                          // by `read_in`
};

struct Context {
  Workspace& workspace;
  const Codegen& codegen;
  PerValue<State> states{workspace};
};

}  // namespace fusecost::inductor
