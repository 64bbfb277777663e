#pragma once

#include "runtime/extract.h"
#include "runtime/prepared.h"

namespace vit {

/// A model on the CPU, ready to run. Any number of threads may share it.
class Network {
 public:
  /// Copies all that it needs of `weights`. `quantizations` are as for prepare_weights.
  Network(Architecture architecture, const Arrays& weights, Precision precision,
          const Quantizations& quantizations = {});

  const Architecture& architecture() const { return architecture_; }
  const PreparedWeights& weights() const { return weights_; }

  /// They point at this network.
  Encoders encoders() const;

 private:
  Architecture architecture_;
  PreparedWeights weights_;
};

}  // namespace vit
