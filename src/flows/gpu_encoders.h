#pragma once

#include "model/architecture.h"
#include "runtime/extract.h"
#include "runtime/machine.h"

namespace vit {

/// As Engine::on_gpu.
Encoders upload_model(const Architecture& architecture, const Arrays& weights, const Machine& machine);

}  // namespace vit
