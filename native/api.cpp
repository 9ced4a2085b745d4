// The functions that Python calls. Each returns null, or what went wrong.

#include "../compilers/inductor/core/loops.hpp"
#include "../model/core/analytical.hpp"
#include "../model/core/confidence.hpp"
#include "../model/core/trees.hpp"

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport) const char*
#else
#define EXPORTED extern "C" __attribute__((visibility("default"))) const char*
#endif

using namespace fusecost;

namespace {

constexpr double LARGEST_FEATURE = 1e30;
constexpr Int ROWS_AT_ONCE = 256;

template <class Job>
const char* guarded(Job job) {
  thread_local std::string message;
  try {
    job();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

template <class Job>
const char* for_groups(Program* program, const Int* groups, Int count, Job job) {
  return guarded([&] {
    const std::lock_guard<std::mutex> only_one(program->lock);
    Numbers read{groups};
    for (Int index = 0; index < count; ++index) job(index, program->read_group(read));
  });
}

void store_row(const std::vector<double>& row, float* rows, Int index) {
  float* stored = rows + index * Int(row.size());
  for (const double value : row) *stored++ = float(value < LARGEST_FEATURE ? value : LARGEST_FEATURE);
}

}  // namespace

EXPORTED set_vocabulary(const char* text) {
  return guarded([&] { COLUMNS.empty() ? read_vocabulary(text) : void(); });
}

EXPORTED new_program(const Int* numbers, Int count, Int node_count, Program** program) {
  return guarded([&] { *program = new Program(numbers, count, node_count); });
}

EXPORTED delete_program(Program* program) {
  return guarded([&] { delete program; });
}

EXPORTED structures(Program* program, const Int* groups, Int count, std::uint64_t* keys) {
  return for_groups(program, groups, count,
                    [&](Int index, const Group& group) { keys[index] = program->structure(group); });
}

EXPORTED featurize(Program* program, const Int* groups, Int count, const Codegen* codegen, float* rows) {
  std::vector<double> row;
  return for_groups(program, groups, count, [&](Int index, const Group& group) {
    row.assign(COLUMNS.size(), 0);
    describe(row.data(), group, *program, *codegen);
    store_row(row, rows, index);
  });
}

// For rows that were counted elsewhere, up to their footprint.
EXPORTED finish_rows(const double* counted, Int count, float* rows) {
  return guarded([&] {
    for (Int index = 0; index < count; ++index, counted += COLUMNS.size()) {
      std::vector<double> row(counted, counted + COLUMNS.size());
      count_cache_misses(row.data());
      store_row(row, rows, index);
    }
  });
}

// Calls `take` with the kernel, the node and a tensor for each value that is stored; the tensor is -1 for none.
EXPORTED stored_values(Program* program, const Int* group, const Codegen* codegen, void (*take)(Int, Int, Int)) {
  return for_groups(program, group, 1, [&](Int, const Group& whole) {
    const List<Buffer> buffers = Lowering(*program, *codegen).lower(whole);
    Int number = 0;
    for (const Kernel& kernel : schedule(buffers, *program, *codegen)) {
      for (const Loop& loop : kernel.loops) {
        for (const Buffer* buffer : loop.buffers) {
          if (buffer->values.empty()) take(number, buffer->step->node, -1);
          for (const Value* value : buffer->values) take(number, buffer->step->node, value->id);
        }
      }
      ++number;
    }
  });
}

// For each of the group's nodes, the most times that one of its steps is evaluated per element.
EXPORTED repeats(Program* program, const Int* group, const Codegen* codegen, double* by_node) {
  return for_groups(program, group, 1, [&](Int, const Group& whole) {
    std::vector<double> row(COLUMNS.size());
    count_loops(row.data(), whole, *program, *codegen);
    for (const Step* step : whole.steps) {
      double& most =
          by_node[std::lower_bound(whole.nodes.begin(), whole.nodes.end(), step->node) - whole.nodes.begin()];
      most = std::max(most, step->evaluated / (double(step->size) * double(step->own.copies)));
    }
  });
}

// `inputs` may be null.
EXPORTED break_down(const Roofline* roofline, const float* rows, Int count, double* parts, float* inputs) {
  for (Int index = 0; index < count; ++index, rows += roofline->width, parts += RESOURCES + 1) {
    roofline->break_down(rows, parts);
    if (inputs) roofline->tree_inputs(rows, parts, inputs + index * roofline->input_width());
  }
  return nullptr;
}

// Five numbers a row: the analytical time, the trees' correction in logs, and, given a Confidence, the learned time
// and its interval. That time is negated if the row has flags or no kernel.
EXPORTED estimate(const Roofline* roofline, const Forest* forest, const Confidence* confidence, const float* rows,
                  Int count, double* times, std::uint8_t* flags) {
  return guarded([&] {
    std::vector<float> inputs(roofline->input_width());
    ForestBatch batch(*forest);
    double parts[RESOURCES + 1];
    for (Int size; (size = std::min(count, ROWS_AT_ONCE)); count -= size) {
      batch.clear();
      for (Int index = 0; index < size; ++index) {
        roofline->break_down(rows + index * roofline->width, parts);
        roofline->tree_inputs(rows + index * roofline->width, parts, inputs.data());
        times[5 * index] = parts[RESOURCES];
        batch.add(inputs.data());
      }
      batch.predict();
      for (Int index = 0; index < size; ++index, rows += roofline->width, times += 5) {
        times[2] = times[0] * std::exp(times[1] = batch.sums[index]);
        if (!confidence) continue;
        if (confidence->judge(rows, times[2], times + 3, flags) || !rows[COLUMN("kernels")]) times[2] *= -1;
        flags += confidence->watched + confidence->untimed;
      }
    }
  });
}
