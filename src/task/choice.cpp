#include "task/choice.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "task/tag_labels.h"

namespace vit {
namespace {

/// Up to so many different numbers may well be the names of classes.
constexpr size_t kFewNumbers = 10;
constexpr size_t kFewFractions = 20;

bool looks_measured(const Part& part) {
  const std::set<std::string> labels = labels_in(part);
  if (!std::ranges::all_of(labels, [](const std::string& label) { return parse_number(label).has_value(); })) return false;
  const auto is_fraction = [](const std::string& label) { return std::fmod(parse_number(label).value_or(0), 1) != 0; };
  const bool has_fractions = std::ranges::any_of(labels, is_fraction);
  const bool mostly_distinct = 2 * labels.size() > part.samples.size();
  return has_fractions ? mostly_distinct || labels.size() > kFewFractions : mostly_distinct && labels.size() > kFewNumbers;
}

TaskKind kind_shown_by(const Part& part, const DataSettings& settings) {
  const auto is_not_one = [](const Sample& sample) { return sample.label.contains(kValueSeparator); };
  if (!part.label_columns.empty())
    return std::ranges::any_of(part.samples, is_not_one) ? TaskKind::multilabel : TaskKind::multiclass;
  if (!part.from_list || !settings.class_names.empty() || !part.class_names.empty()) return TaskKind::multiclass;
  if (const auto label = label_with_several_tags(part)) {
    fail<UsageError>(
        "{}: labels such as `{}` look like several tags. Add --task multilabel, or --task multiclass if each label is one class",
        part.origin, printable(*label));
  }
  if (looks_measured(part)) {
    fail<UsageError>(
        "{}: its labels look like measurements, with {} different numbers for {} images. Add --task regression, or "
        "--task multiclass if each number is a class",
        part.origin, labels_in(part).size(), part.samples.size());
  }
  return TaskKind::multiclass;
}

}  // namespace

std::unique_ptr<Task> task_for(Part& part, const DataSettings& settings) {
  auto task = make_task(settings.task ? *settings.task : kind_shown_by(part, settings), {});
  task->learn_from(part, settings);
  return task;
}

}  // namespace vit
