#include "flows/gpu_encoders.h"

#include "flows/torch_errors.h"
#include "ops/device.h"
#include "ops/model.h"

namespace vit {

Encoders upload_model(const Architecture& architecture, const Arrays& weights, const Machine& machine) {
  const auto model = std::make_shared<const Model>(architecture, weights, device_of(machine));
  Encoders encoders = model->encoders({.precision = machine.precision});
  for (Encoder* encoder : {&encoders.features, &encoders.outputs, &encoders.both}) {
    encoder->encode = [model, encode = encoder->encode](auto images, auto indices) {
      return with_plain_errors([&] { return encode(images, indices); });
    };
  }
  return encoders;
}

}  // namespace vit
