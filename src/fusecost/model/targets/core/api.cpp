// What targets/probe.py calls.

#include "probe.hpp"

using namespace fusecost;
using namespace fusecost::probe;

// The widest vectors that this processor and its system run, in bytes.
EXPORTED(widest_vectors, IntsOut bytes) { bytes[0] = widest_vectors(); }

// Nanoseconds for each element of one of the loops that `Loop` lists, which reads and writes `values`.
EXPORTED(time_loop, Int loop, Int vector_bytes, FloatsOut values, double seconds, DoublesOut nanoseconds) {
  require(0 <= loop && loop < LOOPS, "there is no such loop");
  require(values.size >= 2 * BLOCK, "a loop needs more values");
  nanoseconds[0] = time_loop(probe::Loop(loop), std::min(vector_bytes, widest_vectors()), values, seconds);
}

EXPORTED(new_barrier, Int threads, HandleOut barrier) {
  require(threads > 0, "a barrier needs a thread");
  *barrier = new Barrier(threads);
}

// Nanoseconds for all the threads to meet once. Each of them calls this. Infinity if they hardly ran together.
EXPORTED(time_barrier, Handle barrier, double seconds, DoublesOut nanoseconds) {
  nanoseconds[0] = time_barrier(as<Barrier>(barrier), seconds);
}
