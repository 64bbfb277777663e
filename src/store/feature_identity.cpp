#include "store/feature_identity.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/parallel.h"
#include "base/random.h"
#include "config/fields.h"
#include "image/dead_leaves.h"

namespace vit {

uint64_t identity_of_features(const Architecture& model, const Arrays& weights, const Preprocessor& preprocessor,
                              const std::function<Array(const Image&)>& features_of) {
  std::vector<uint64_t> hashes(model.parameters.size());
  parallel_for(std::ssize(hashes), [&](int64_t i) {
    const Parameter& parameter = model.parameters[i];
    if (parameter.role != ParameterRole::head) hashes[i] = hash_bytes(weights.at(parameter.name).bytes(), i);
  });
  const uint64_t of_weights = std::reduce(hashes.begin(), hashes.end());
  const uint64_t of_input = hash_bytes(to_json({.preprocess = preprocessor.settings()})["preprocess"].dump());
  // One picture's features show the rest: the model's settings, the precision, and how this build and processor round.
  constexpr int64_t kSide = 100;
  const Array shown = features_of(preprocessor.from_rgb(dead_leaves(kSide)));
  return hash_bytes(shown.bytes(), mix(of_weights, of_input));
}

}  // namespace vit
