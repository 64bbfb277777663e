#include "weights/quantization.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "weights/positions.h"

namespace vit {
namespace {

Array array_of(const std::vector<float>& values) { return {{std::ssize(values)}, values}; }

std::vector<float> floats_in(const Arrays& arrays, const std::string& name, int64_t count) {
  return {std::from_range, required(arrays, name, 1).reshaped({count}).floats()};
}

std::span<const float> terms_of(const kernels::Matrix& terms) { return {terms.row(0), terms.row(0) + terms.cols}; }

bool is_levels(const Array& weight) { return weight.type() == Array::Type::int8; }

}  // namespace

Arrays arrays_of(const Quantizations& quantizations) {
  Arrays arrays;
  for (const auto& [name, quantization] : quantizations) {
    const auto& [means, factors, is_accurate] = quantization.smoothing;
    arrays[name + "/means"] = array_of(means);
    arrays[name + "/factors"] = array_of(factors);
    arrays[name + "/is_accurate"] = Array::full({1}, is_accurate ? 1 : 0);
    if (!quantization.steps.empty()) arrays[name + "/steps"] = array_of(quantization.steps);
  }
  return arrays;
}

Quantizations quantizations_in(const Arrays& arrays, const Arrays& weights) {
  Quantizations quantizations;
  for (const auto& [name, weight] : weights) {
    if (!is_levels(weight) && !arrays.contains(name + "/means")) continue;
    const int64_t inputs = required(weights, name, 2).size(1);
    quantizations[name] = {
        {floats_in(arrays, name + "/means", inputs), floats_in(arrays, name + "/factors", inputs),
         floats_in(arrays, name + "/is_accurate", 1)[0] > 0},
        is_levels(weight) ? floats_in(arrays, name + "/steps", weight.size(0)) : std::vector<float>()};
  }
  return quantizations;
}

kernels::Matrix matrix_of(const Array& array) {
  const int64_t columns = array.size() / array.size(0);
  if (!is_levels(array)) return kernels::dense(const_cast<float*>(array.floats().data()), array.size(0), columns);
  return {const_cast<char*>(array.bytes().data()), kernels::Type::s8, array.size(0), columns, columns};
}

kernels::StoredWeight stored_weight(const Array& weight, const Quantization& quantization) {
  return {matrix_of(weight), is_levels(weight) ? quantization.steps.data() : nullptr};
}

bool holds_levels(const Arrays& weights) { return std::ranges::any_of(weights | std::views::values, is_levels); }

void round_to_levels(Arrays& weights, Quantizations& quantizations) {
  for (auto& [name, quantization] : quantizations) {
    Array& weight = weights.at(name);
    const auto exact = std::make_shared<kernels::Levels>(to_levels({matrix_of(weight)}, quantization.smoothing));
    weight = {Array::Type::int8, weight.shape(), {exact, exact->levels.data}};
    quantization.steps.assign_range(terms_of(exact->steps));

    const auto bias = weights.find(name.substr(0, name.rfind('.')) + ".bias");
    if (bias == weights.end()) continue;
    const kernels::Levels rounded = to_levels(stored_weight(weight, quantization), quantization.smoothing);
    const auto lost =
        std::views::zip_transform(std::minus(), terms_of(exact->mean_products), terms_of(rounded.mean_products));
    bias->second = bias->second + array_of({std::from_range, lost});
  }
}

Array widened(const Array& weight, const Quantization& quantization) {
  if (!is_levels(weight)) return weight;
  const kernels::Matrix levels = matrix_of(weight);
  const float* factors = quantization.smoothing.factors.data();
  std::vector<float> values(weight.size());
  for (int64_t row = 0; row < levels.rows; ++row) {
    const int8_t* from = levels.row<int8_t>(row);
    float* to = &values[row * levels.cols];
    const float step = quantization.steps.at(row);
#pragma omp simd
    for (int64_t i = 0; i < levels.cols; ++i) to[i] = static_cast<float>(from[i]) * step / factors[i];
  }
  return {weight.shape(), std::move(values)};
}

Arrays widened(Arrays weights, const Quantizations& quantizations) {
  for (const auto& [name, quantization] : quantizations) weights.at(name) = widened(weights.at(name), quantization);
  return weights;
}

}  // namespace vit
