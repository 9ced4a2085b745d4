// All that passes between Python and the core: integers, doubles, spans and handles. core.py is the other side.
//
// An exported function checks what it is given, and returns null or what went wrong.
#pragma once

#include <mutex>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "arithmetic.hpp"

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport) const char*
#else
#define EXPORTED extern "C" __attribute__((visibility("default"))) const char*
#endif

namespace fusecost {

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

// An array that the caller owns.
template <class T>
struct Span {
  T* data;
  Int size;

  T* begin() const { return data; }
  T* end() const { return data + size; }

  T& operator[](Int at) const {
    require(0 <= at && at < size, "an index is outside its array");
    return data[at];
  }

  // Of a table with this many columns.
  Int rows(Int width) const {
    require(width > 0 && size % width == 0, "an array is not whole rows");
    return size / width;
  }

  T* row(Int index, Int width) const {
    require(index >= 0 && times(index + 1, width) <= size, "a row is outside its array");
    return data + index * width;
  }
};

using Ints = Span<const Int>;
using Doubles = Span<const double>;
using Floats = Span<const float>;
using Bytes = Span<const std::uint8_t>;
using IntsOut = Span<Int>;
using DoublesOut = Span<double>;
using FloatsOut = Span<float>;
using BytesOut = Span<std::uint8_t>;

// An object that Python holds. Several threads may use it at once, so unless it is Locked they never see it change.
struct Owned {
  virtual ~Owned() = default;
};

using Handle = const Owned*;
using HandleOut = const Owned**;

template <class Kind>
const Kind& as(Handle handle) {
  const Kind* found = dynamic_cast<const Kind*>(handle);
  require(found != nullptr, "a handle is of the wrong kind");
  return *found;
}

// An object that does change. One thread at a time works on it.
template <class State>
class Locked : public Owned {
 public:
  template <class... Arguments>
  explicit Locked(Arguments&&... arguments) : state_(std::forward<Arguments>(arguments)...) {}

  template <class Job>
  void use(Job job) const {
    const std::lock_guard<std::mutex> lock(turn_);
    job(state_);
  }

 private:
  mutable std::mutex turn_;
  mutable State state_;
};

template <class Job>
const char* guarded(Job job) {
  thread_local std::string message;
  try {
    job();
    return nullptr;
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace fusecost
