#pragma once

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "ops/tensors.h"
#include "weights/checkpoint.h"

namespace vit::test {

/// Whether the difference is within `tolerance` of the expected norm, plus `floor` for tensors that should be zero.
inline testing::AssertionResult close(const at::Tensor& actual, const at::Tensor& expected, double tolerance,
                                      double floor = 1e-6) {
  if (actual.sizes() != expected.sizes())
    return testing::AssertionFailure() << actual.sizes() << " is not " << expected.sizes();
  const auto error = (actual - expected).norm().item<double>();
  const auto norm = expected.norm().item<double>();
  if (error <= tolerance * norm + floor) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error << " where the norm is " << norm;
}

inline StateDict tensors_of(const Arrays& arrays) {
  StateDict tensors;
  for (const auto& [name, array] : arrays) tensors[name] = tensor_of(array);
  return tensors;
}

inline StateDict weights_in(const fs::path& checkpoint) { return tensors_of(load_checkpoint(checkpoint).weights); }

}  // namespace vit::test
