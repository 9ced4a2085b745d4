// A graph's nodes as primitive steps that read values through index maps. Composites and free views are gone.
//
// Moves and evaluations are made once and then shared, so that equal ones are the same object: they are cheap to put in
// sets, and what is worked out about one serves every candidate that holds it.
#pragma once

#include "access.hpp"
#include "vocabulary.hpp"

namespace fusecost {

constexpr Int LINE_BYTES = 64;  // the least that a read fetches

struct Body;
struct Evaluation;
struct Move;
struct Read;
struct Slot;
struct Step;

enum Mark { INLINE, STORE, CUT };

// What is known of a value while one group is worked on.
struct Local {
  Int place = 0;  // among the group's values, from 1
  Int readers = 0;
  bool is_written = false, is_stored = false, is_loaded = false, is_made = false;
  Mark mark = INLINE;
  Body* inlined = nullptr;
  List<std::pair<const Step*, const Read*>> uses;
  List<Slot*> makers;
  const void *made_in = nullptr, *read_in = nullptr, *written_in = nullptr;  // the latest loop or kernel to do so
  double used_bytes = 0, line_bytes = 0, footprint = -1;
};

// A tensor that can be in memory.
struct Value {
  Int id, size;
  const Dtype* dtype;
  int format_column;
  bool is_immediate;       // a constant scalar, which a compiler builds into the code
  Access own;              // the identity on its elements
  Access layout;           // from its elements to their addresses
  Int readers = 0;         // the nodes that read it
  bool is_result = false;  // written whatever is fused
  const Move* whole = nullptr;
  Int group = 0;  // that `local` is about
  Local* local = nullptr;

  double bytes() const { return double(size) * dtype->bytes; }
};

// A loop's load or store of a value.
struct Move {
  Value* value;
  Access access, address;
  double copies, used_bytes, line_bytes;
};

struct Read {
  Value* value;
  Access access;          // from the step's iterations to the value's elements
  bool repeated = false;  // a broadcast or an overlapping view visits some elements again

  bool operator==(const Read& other) const {
    return value == other.value && access == other.access && repeated == other.repeated;
  }
};

enum ProductKind { NO_PRODUCT, MATMUL, ATTENTION, CONVOLUTION, DEPTHWISE, CONVOLUTION_BACKWARD, DEPTHWISE_BACKWARD };
inline const Names PRODUCTS = {"matmul_dots",       "matmul",    "attention",  // the first is a layout of the second
                               "convolution",       "depthwise", "convolution_backward",
                               "depthwise_backward"};

// features/steps.py explains the fields.
struct Step {
  Int node;
  const Op* op;
  Work work;
  double cost;
  Int size, extent;
  Access own, to_result, guard;
  bool is_wide;
  std::vector<Value*> outputs;
  std::vector<Read> reads, pieces;
  std::vector<Access> places;
  double operations = 0;
  ProductKind product = NO_PRODUCT;
  std::array<double, 3> product_sizes{};
  const Evaluation* in_place = nullptr;
  double evaluated = 0;  // in the group at hand
};

// A step inlined into a loop.
struct Evaluation {
  Step* step;
  Access access, mask;
  double copies, cost;
};

}  // namespace fusecost
