#include "model/layout.h"

#include <algorithm>

#include "base/error.h"

namespace vit {

void expect_batch(const char* operation, std::span<const int64_t> shape, std::initializer_list<int64_t> each) {
  if (shape.empty() || !std::ranges::equal(shape.subspan(1), each))
    fail("{} takes [images, {}], but got {}", operation, fmt::join(each, ", "), shape);
}

}  // namespace vit
