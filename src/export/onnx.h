#pragma once

#include "export/export.h"

namespace vit {

/// An ONNX model from uint8 `pixels` [batch, side, side, channels] to calibrated `probabilities` [batch, classes].
std::string onnx_bytes(const Deployable& deployable);

}  // namespace vit
