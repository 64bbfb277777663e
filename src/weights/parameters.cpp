#include "weights/parameters.h"

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

bool is_levels_of(const Parameter& parameter, const Array& array) {
  return parameter.is_bulky() && array.type() == Array::Type::int8;
}

}  // namespace

ParameterArrays::ParameterArrays(const Architecture& model, const Arrays& weights) {
  std::map<std::string, std::vector<std::string>> faults;
  Arrays surplus = weights;
  for (const Parameter& parameter : model.parameters) {
    const auto found = surplus.extract(parameter.name);
    if (found.empty()) {
      faults["missing"].push_back(parameter.name);
    } else if (found.mapped().shape() != parameter.shape) {
      faults["wrong shape"].push_back(
          fmt::format("{} is {}, not {}", parameter.name, found.mapped().shape(), parameter.shape));
    } else if (found.mapped().type() != Array::Type::float32 && !is_levels_of(parameter, found.mapped())) {
      faults["integers"].push_back(parameter.name);
    } else {
      arrays_.push_back(found.mapped());
    }
  }
  for (const auto& [name, tensor] : surplus) faults["surplus"].push_back(name);
  if (faults.empty()) return;
  std::string message = "the weights do not fit the model";
  for (const auto& [fault, names] : faults) message += fmt::format("; {}: {}", fault, first_few(names));
  throw Error(message);
}

}  // namespace vit
