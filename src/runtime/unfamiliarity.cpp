#include "runtime/unfamiliarity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/kernel_backend.h"

namespace vit {
namespace {

float length_of(std::span<const float> row) {
  return std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F));
}

}  // namespace

Encoder with_unfamiliarity(const Encoder& both, const Familiarity& familiarity) {
  const int64_t width = familiarity.offset.size();
  const int64_t outputs = both.width - width;
  const auto whitening = std::make_shared<kernels::PackedWeights>();
  whitening->pack(transposed(matrix_of(familiarity.whitening)), kernels::Type::f32);
  const auto encode = [=, offset = familiarity.offset.clone()](std::span<const Image> images,
                                                               std::span<const int64_t> indices) {
    const Array rows = both.encode(images, indices);
    const kernels::Buffer unit = zeros(1, width);
    const kernels::Buffer whitened = zeros(1, width);
    const ThreadLimit alone(1);
    std::vector<float> result;
    for (int64_t i = 0; i < rows.size(0); ++i) {
      const auto features = rows.row(i).subspan(outputs);
      const float length = std::max(length_of(features), std::numeric_limits<float>::min());
      std::ranges::transform(features, unit.row(0), [&](float value) { return value / length; });
      whitening->multiply(unit, offset.floats().data(), whitened);
      result.append_range(rows.row(i).first(outputs));
      result.push_back(length_of({whitened.row(0), features.size()}));
    }
    return Array({rows.size(0), outputs + 1}, std::move(result));
  };
  return {outputs + 1, both.workload, encode};
}

}  // namespace vit
