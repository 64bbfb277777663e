#pragma once

#include <cstdint>
#include <span>

namespace vit {

/// What an image's tokens are: first the leading ones (class, distillation, registers), then patches of a grid, row by
/// row.
struct Layout {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int64_t patches = rows * columns;  ///< Fewer than the grid has, once some were dropped.

  int64_t tokens() const { return leading + patches; }
  bool has_all_patches() const { return patches == rows * columns; }
  Layout keeping_patches(int64_t count) const { return {rows, columns, leading, count}; }
  Layout first_token_only() const { return {rows, columns, 1, 0}; }
};

/// A backend's [images, tokens, width], with what the tokens are.
template <class Value>
struct Tokens {
  Value values;
  Layout layout;
};

/// Throws, with what it got, unless `shape` is any number of images, each of the shape `each`.
void expect_batch(const char* operation, std::span<const int64_t> shape, std::initializer_list<int64_t> each);

}  // namespace vit
