// Memory that is handed out piece by piece, and given back all at once. What is made together lies together.
#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fusecost {

// Nothing in it is destroyed.
class Arena {
 public:
  void* take(std::size_t bytes) {
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > left_ || EACH_APART) add_block(EACH_APART ? bytes : std::max(bytes, next_block_bytes()));
    char* taken = next_;
    next_ += bytes;
    left_ -= bytes;
    return taken;
  }

  template <class T>
  T& make(T value = {}) {
    return *new (take(sizeof(T))) T(std::move(value));
  }

  // It keeps its first block.
  void reset() {
    blocks_.resize(1);
    next_ = blocks_[0].get();
    left_ = first_bytes_;
  }

  explicit Arena(std::size_t first_bytes = 1 << 12) : first_bytes_(first_bytes) { add_block(first_bytes); }

 private:
  static constexpr std::size_t ALIGNMENT = 8, HUGE_PAGE = 1 << 21;
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool EACH_APART = true;  // or the sanitizer would see no overrun within a block
#else
  static constexpr bool EACH_APART = false;
#endif

  std::size_t next_block_bytes() const {
    return std::min(first_bytes_ << std::min<std::size_t>(blocks_.size(), 12), 4 * HUGE_PAGE);
  }

  [[gnu::noinline]] void add_block(std::size_t bytes) {
    blocks_.push_back(std::unique_ptr<char[]>(new char[bytes]));
    next_ = blocks_.back().get();
    left_ = bytes;
#ifdef MADV_HUGEPAGE
    void* start = next_;  // large pages spare most page faults, and most misses of the address cache
    if (bytes >= 2 * HUGE_PAGE && std::align(HUGE_PAGE, HUGE_PAGE, start, bytes)) {
      madvise(start, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
#endif
  }

  std::vector<std::unique_ptr<char[]>> blocks_;
  std::size_t first_bytes_, left_ = 0;
  char* next_ = nullptr;
};

// A list in an arena. A copy of it shares its items.
template <class T>
class Items {
 public:
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return !size_; }
  const T& operator[](std::size_t index) const { return at(index); }
  const T& front() const { return at(0); }

  const T& at(std::size_t index) const {
    if (index >= size_) throw std::out_of_range("an index is outside its list");
    return data_[index];
  }

  // Takes the place of what it has, with each item from a call of `make`.
  template <class Make>
  void fill(Arena& arena, std::size_t count, Make make) {
    data_ = static_cast<T*>(arena.take(count * sizeof(T)));
    for (size_ = 0; size_ < count; ++size_) new (data_ + size_) T(make());
  }

  // For a list that is never filled. It has room up to the next power of two.
  void push_back(Arena& arena, T item) {
    if (!(size_ & (size_ - 1))) {
      T* const larger = static_cast<T*>(arena.take(std::max<std::size_t>(2 * size_, 1) * sizeof(T)));
      std::uninitialized_copy_n(data_, size_, larger);
      data_ = larger;
    }
    new (data_ + size_++) T(item);
  }

 private:
  static_assert(std::is_trivially_destructible_v<T>);

  T* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace fusecost
