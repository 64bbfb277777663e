#include "kernels/matrix.h"

#include <sys/mman.h>

#include <bit>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace vit::kernels {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

/// Rounds up by at most an eighth, so that near sizes share blocks.
size_t size_class(size_t bytes) {
  const size_t step = std::max<size_t>(kCacheLine, std::bit_floor(bytes) / 8);
  return std::max(step, (bytes + step - 1) / step * step);
}

class Pool {
 public:
  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() {
    for (const auto& [bytes, blocks] : free_) {
      for (void* block : blocks) std::free(block);
    }
  }

  void* take(size_t bytes) {
    {
      const std::scoped_lock lock(mutex_);
      if (auto& blocks = free_[bytes]; !blocks.empty()) {
        void* block = blocks.back();
        blocks.pop_back();
        return block;
      }
    }
    void* block = nullptr;
    if (posix_memalign(&block, bytes >= kHugePage ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (bytes >= kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
#endif
    return block;
  }

  void give(void* block, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    free_[bytes].push_back(block);
  }

 private:
  std::mutex mutex_;  // Another thread may give a block back.
  std::unordered_map<size_t, std::vector<void*>> free_;
};

const std::shared_ptr<Pool>& own_pool() {
  thread_local const auto pool = std::make_shared<Pool>();
  return pool;
}

}  // namespace

void expect_shape(const char* what, const Matrix& matrix, int64_t rows, int64_t cols) {
  if (matrix.rows != rows || matrix.cols != cols)
    fail("{} should be [{}, {}], but is [{}, {}]", what, rows, cols, matrix.rows, matrix.cols);
}

std::shared_ptr<void> allocate(size_t bytes) {
  const size_t size = size_class(bytes);
  return {own_pool()->take(size), [pool = own_pool(), size](void* block) { pool->give(block, size); }};
}

Buffer::Buffer(Type element, int64_t row_count, int64_t col_count) {
  int64_t row_bytes = round_up(col_count * size_of(element), kCacheLine);
  // Rows a multiple of 1 KiB apart would crowd into a few cache sets.
  if (row_bytes % 1024 == 0) row_bytes += kCacheLine;
  memory_ = allocate(static_cast<size_t>(row_count * row_bytes));
  static_cast<Matrix&>(*this) = {memory_.get(), element, row_count, col_count, row_bytes / size_of(element)};
}

Buffer Buffer::dense(Type element, int64_t row_count, int64_t col_count) {
  Buffer buffer;
  buffer.memory_ = allocate(static_cast<size_t>(row_count * col_count * size_of(element)));
  static_cast<Matrix&>(buffer) = {buffer.memory_.get(), element, row_count, col_count, col_count};
  return buffer;
}

Buffer Buffer::rows_or_scratch(Range range, Type element, int64_t col_count) const {
  if (data == nullptr) return {element, range.count, col_count};
  Buffer part;
  static_cast<Matrix&>(part) = slice(range);
  return part;
}

}  // namespace vit::kernels
