#include "config/classes.h"

namespace vit {

std::set<std::string> Classes::spellings() const {
  std::set<std::string> all(names.begin(), names.end());
  all.insert(labels.begin(), labels.end());
  all.erase("");
  return all;
}

Classes configured_classes(const DataSettings& settings) {
  Classes classes;
  for (const auto& [label, name] : settings.class_names) {
    classes.names.push_back(name);
    if (!label.empty()) classes.labels.push_back(label);
  }
  return classes;
}

}  // namespace vit
