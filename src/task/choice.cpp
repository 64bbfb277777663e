#include "task/choice.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "task/number_labels.h"
#include "task/tag_labels.h"

namespace vit {
namespace {

TaskKind kind_shown_by(const Part& part, const DataSettings& settings) {
  const auto is_not_one = [](const Sample& sample) { return sample.label.contains(kValueSeparator); };
  if (!part.label_columns.empty())
    return std::ranges::any_of(part.samples, is_not_one) ? TaskKind::multilabel : TaskKind::multiclass;
  if (!part.from_list || !settings.class_names.empty() || !part.class_names.empty()) return TaskKind::multiclass;
  if (looks_measured(part)) {
    fail<UsageError>(
        "{}: its labels look like measurements, with {} different numbers for {} images. Add --task regression, or "
        "--task multiclass if each number is a class, or multilabel if they are tags",
        part.origin, labels_in(part).size(), part.samples.size());
  }
  if (const auto label = label_with_several_tags(part)) {
    fail<UsageError>(
        "{}: labels such as `{}` look like several tags. Add --task multilabel, or --task multiclass if each label is "
        "one class",
        part.origin, printable(*label));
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
