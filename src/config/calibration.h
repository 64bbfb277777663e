#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

namespace vit {

/// What held-out images have said about a model's outputs. It travels in the checkpoint.
struct Calibration {
  double temperature = 1;                    ///< Outputs are divided by it,
  std::vector<double> shifts;                ///< and then each gets its own added, unless there are none.
  std::map<std::string, double> thresholds;  ///< The probability from which a class or a tag is answered.
  double margin = -1;                        ///< Half of a number's interval, in the data's unit; negative for none.

  double shift(size_t index) const { return shifts.empty() ? 0 : shifts.at(index); }
  double calibrated(std::span<const float> outputs, size_t index) const {
    return outputs[index] / temperature + shift(index);
  }

  /// Calls visit(key, field) for each field, with its key in a checkpoint.
  void for_each_field(this auto& self, const auto& visit) {
    visit("temperature", self.temperature);
    visit("shifts", self.shifts);
    visit("thresholds", self.thresholds);
    visit("margin", self.margin);
  }
};

}  // namespace vit
