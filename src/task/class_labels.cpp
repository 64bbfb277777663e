#include "task/class_labels.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace vit {
namespace {

/// One way to turn a part's labels into classes.
struct Reading {
  ListNumbers kind;
  std::map<std::string, int64_t> classes;
};

std::vector<std::string> labels_of(const Part& part) {
  const std::set<std::string> distinct = labels_in(part);
  std::vector<std::string> labels(distinct.begin(), distinct.end());
  std::ranges::sort(labels, natural_less);
  return labels;
}

/// Spreadsheets turn the label 3 into 3.0.
std::string as_whole_number(const std::string& label) {
  const std::string whole = label.substr(0, label.ends_with(".0") ? label.size() - 2 : label.size());
  return parse_integer(whole) ? whole : label;
}

/// A label's exact spelling is tried first.
Reading by_spelling(const std::vector<std::string>& labels, const std::vector<std::string>& spellings) {
  std::map<std::string, int64_t> index;
  for (size_t i = 0; i < spellings.size(); ++i) index.try_emplace(spellings[i], i);
  for (size_t i = 0; i < spellings.size(); ++i) index.try_emplace(as_whole_number(spellings[i]), i);
  Reading reading{ListNumbers::labels};
  for (const std::string& label : labels) {
    const auto found = index.find(index.contains(label) ? label : as_whole_number(label));
    if (found != index.end()) reading.classes[label] = found->second;
  }
  return reading;
}

/// Among labels such as 1.5, 2.0 is no accident, and no position in the class order either.
bool has_fractions(const std::vector<std::string>& labels) {
  return std::ranges::any_of(
      labels, [](const std::string& label) { return parse_number(label) && !parse_integer(as_whole_number(label)); });
}

Reading by_counting(const std::vector<std::string>& labels, int64_t first, int64_t count) {
  Reading reading{first == 0 ? ListNumbers::positions : ListNumbers::labels};
  for (const std::string& label : labels) {
    const int64_t number = parse_integer(as_whole_number(label)).value_or(-1);
    if (number >= first && number - first < count) reading.classes[label] = number - first;
  }
  return reading;
}

/// The distinct readings that cover every label. Folder and file names are positions only for classes that have no
/// numbers of their own; a list's numbers always may be.
std::vector<Reading> readings_of(const Part& part, const Classes& classes, ListNumbers wanted) {
  const auto labels = labels_of(part);
  const auto count = std::ssize(classes.names);
  const auto spellings = classes.spellings();
  const bool numbered =
      std::ranges::any_of(spellings, [](const std::string& name) { return parse_number(name).has_value(); });
  std::vector<Reading> candidates{by_spelling(labels, classes.names), by_spelling(labels, classes.labels)};
  if ((part.from_list && !has_fractions(classes.names)) || !numbered)
    candidates.push_back(by_counting(labels, 0, count));
  if (!numbered) candidates.push_back(by_counting(labels, 1, count));

  std::vector<Reading> readings;
  for (const Reading& candidate : candidates) {
    const bool allowed = wanted == ListNumbers::automatic || candidate.kind == wanted;
    const bool is_new = std::ranges::count(readings, candidate.classes, &Reading::classes) == 0;
    if (candidate.classes.size() == labels.size() && allowed && is_new) readings.push_back(candidate);
  }
  return readings;
}

[[noreturn]] void refuse_unknown(const Part& part, const Classes& classes) {
  const auto spellings = classes.spellings();
  std::vector<std::string> unknown = labels_of(part);
  std::erase_if(unknown, [&](const std::string& label) { return spellings.contains(label); });
  if (unknown.empty()) fail("{}: its labels mix class names and numbers", part.origin);
  fail("{}: unknown class {}; the classes are {}", part.origin, first_few(unknown), first_few(classes.names, 10));
}

Reading read_labels(Part& part, const Classes& classes, ListNumbers wanted) {
  for (const Sample& sample : part.samples) {
    if (sample.label.contains(kValueSeparator))
      fail<UsageError>("{}: {} has no class or several, which needs a model trained with --task multilabel",
                       part.origin, sample.source.path);
  }
  auto readings = readings_of(part, classes, wanted);
  if (readings.empty()) refuse_unknown(part, classes);
  if (readings.size() > 1 && part.from_list && classes.list_numbers != ListNumbers::automatic) {
    // A list like the one that the model was trained from.
    if (auto as_before = readings_of(part, classes, classes.list_numbers); !as_before.empty()) readings = as_before;
  }
  if (readings.size() > 1) {
    const auto [one, other] = std::ranges::mismatch(readings[0].classes, readings[1].classes);
    fail<UsageError>(
        "{}: its numbers can be read in two ways: `{}` could be {} or {}. Use class names, or add --set "
        "data.list_numbers=labels (as in folder and file names) or positions (counted from 0)",
        part.origin, one->first, classes.names[one->second], classes.names[other->second]);
  }
  for (Sample& sample : part.samples) {
    sample.stratum = readings[0].classes.at(sample.label);
    sample.target = {static_cast<float>(sample.stratum)};
  }
  return readings[0];
}

}  // namespace

/// Single letters are let through, for alphabets.
void refuse_mixed_case(const std::vector<std::string>& labels, const std::string& origin) {
  std::map<std::string, std::string> spellings;
  for (const std::string& label : labels) {
    const auto [first, is_new] = spellings.emplace(lowercase(label), label);
    if (is_new || label.size() == 1) continue;
    fail<UsageError>(
        "{}: the labels `{}` and `{}` differ only in case. Spell them alike, or list all the classes in "
        "data.class_names",
        origin, first->second, label);
  }
}

Classes learn_classes(Part& part, const DataSettings& settings) {
  Classes classes = configured_classes(settings);
  if (classes.names.empty() && !part.class_names.empty()) {
    classes = configured_classes({.class_names = part.class_names});
    classes.list_numbers = ListNumbers::labels;
    assign_classes(part, classes, ListNumbers::labels);
    return classes;
  }
  if (classes.names.empty()) {
    if (part.from_list && !has_fractions(labels_of(part))) {
      for (Sample& sample : part.samples) {
        if (sample.label.ends_with(".0")) sample.label = as_whole_number(sample.label);
      }
    }
    classes.names = labels_of(part);
    refuse_mixed_case(classes.names, part.origin);
    classes.list_numbers = part.from_list ? ListNumbers::labels : ListNumbers::automatic;
    read_labels(part, classes, ListNumbers::labels);
    return classes;
  }
  const Reading reading = read_labels(part, classes, settings.list_numbers);
  const bool renamed =
      std::ranges::any_of(reading.classes, [&](const auto& pair) { return classes.names[pair.second] != pair.first; });
  if (renamed && part.from_list) classes.list_numbers = reading.kind;
  if (renamed && !part.from_list && classes.labels.empty()) {
    classes.labels.resize(classes.names.size());
    for (const auto& [label, index] : reading.classes) classes.labels[index] = label;
  }
  return classes;
}

void assign_classes(Part& part, const Classes& classes, ListNumbers list_numbers) {
  // The data's own names for its numbers say more than the order of the model's classes.
  std::map<std::string, std::string> names;
  for (const auto& [label, name] : part.class_names) {
    if (std::ranges::count(classes.names, name) > 0) names[label] = name;
  }
  if (!names.empty() && names.size() == part.class_names.size()) {
    for (Sample& sample : part.samples) sample.label = names.at(sample.label);
    list_numbers = ListNumbers::labels;
  }
  read_labels(part, classes, list_numbers);
}

}  // namespace vit
