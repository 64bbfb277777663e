#include "vit/submission.h"

#include <algorithm>
#include <ranges>

#include "api/guard.h"
#include "base/files.h"
#include "base/text.h"
#include "config/config.h"
#include "dataset/cells.h"
#include "dataset/list_file.h"
#include "dataset/row_reader.h"

namespace vit {
namespace {

std::string joined(std::span<const std::string> cells) {
  return fmt::to_string(fmt::join(cells | std::views::transform(text_cell), ","));
}

/// A spreadsheet may have saved the sample with its own separator.
std::vector<Cells> first_two_rows(std::string_view text) {
  for (const char separator : {',', ';', '\t'}) {
    std::vector<Cells> rows = RowReader(text, separator).peek(2);
    if (rows.size() == 2 && rows[0].size() > 1) return rows;
  }
  return {};
}

/// Empty unless each title, from that letter on, is a class's.
std::vector<int64_t> classes_titled(std::span<const std::string> titles, size_t start, const Classifier& classifier) {
  std::vector<int64_t> indices;
  for (const std::string& title : titles) {
    for (const auto* spellings : {&classifier.classes(), &classifier.data_labels()}) {
      const auto found = std::ranges::find(*spellings, canonical_name(title.substr(start)));
      if (found == spellings->end()) continue;
      indices.push_back(found - spellings->begin());
      break;
    }
  }
  return indices.size() == titles.size() ? indices : std::vector<int64_t>();
}

/// The titles may share a prefix, as `class_0` and `class_1` do.
std::vector<int64_t> classes_titled(std::span<const std::string> titles, const Classifier& classifier) {
  std::vector<int64_t> indices = classes_titled(titles, 0, classifier);
  for (size_t start = 1; indices.empty() && titles.size() > 1 && start < titles[0].size(); ++start) {
    const auto shares_prefix = [&](const std::string& title) { return title.starts_with(titles[0].substr(0, start)); };
    if (std::ranges::all_of(titles, shares_prefix)) indices = classes_titled(titles, start, classifier);
  }
  return indices;
}

}  // namespace

Submission::Submission(const std::string& sample, const Classifier& classifier, const ConfigOptions& config,
                       bool wants_probability)
    : task_(classifier.task()), spellings_(classifier.classes()) {
  const auto read = [&](const std::string& text) {
    const std::vector<Cells> rows = first_two_rows(text);
    const std::vector<Input> inputs = classifier.find_inputs(sample);
    if (rows.empty() || inputs.empty() || trim(rows[1][0]) != inputs[0].name)
      fail<UsageError>(
          "{}: a sample submission has a header, the images in its first column, and a column for the answers", sample);
    header_ = joined(rows[0]) + '\n';
    Cells first = rows[1];
    first.resize(rows[0].size());
    placeholder_ = joined(std::span(first).subspan(1));
    return std::pair(Cells(rows[0].begin() + 1, rows[0].end()), first[1]);
  };
  const auto [titles, example] =
      guarded([&] { return read(list_text(read_file(sample), read_config(config).settings.data)); });

  const std::optional<double> number = parse_number(trim(example));
  const bool is_fraction = number && *number > 0.0 && *number < 1.0;
  const bool is_yes_or_no = spellings_.size() == (task_ == TaskKind::multiclass ? 2 : 1);
  if (task_ != TaskKind::regression) class_columns_ = classes_titled(titles, classifier);
  if (class_columns_.empty() && titles.size() > 1)
    fail<UsageError>("{}: its columns ({}) are not the model's classes ({})", sample, first_few(titles),
                     first_few(spellings_));
  if (wants_probability && class_columns_.empty() && (!is_yes_or_no || task_ == TaskKind::regression))
    fail<UsageError>("{}: one column can hold a probability only for a model of two classes", sample);
  if (!class_columns_.empty()) {
    meaning_ = "each column's probability";
  } else if (task_ == TaskKind::regression) {
    meaning_ = "the number";
  } else if (is_yes_or_no && (wants_probability || is_fraction)) {
    class_columns_ = {std::ssize(spellings_) - 1};
    meaning_ = fmt::format("the probability of `{}`", spellings_.back());
  } else {
    if (std::ranges::contains(classifier.data_labels(), trim(example))) spellings_ = classifier.data_labels();
    if (task_ == TaskKind::multiclass && number && !parse_number(spellings_[0]))
      fail<UsageError>("{}: it asks for numbers, but the model's classes are {}; train it on the contest's own list",
                       sample, first_few(spellings_));
    meaning_ = task_ == TaskKind::multiclass ? "the class" : "the tags, with spaces between them";
    if (is_yes_or_no) meaning_ += "; if the contest scores probabilities, add --probabilities";
  }
}

std::string Submission::row(const std::string& id, const Prediction& prediction) const {
  if (!prediction.error.empty()) return fmt::format("{},{}\n", text_cell(id), placeholder_);
  Cells cells{id};
  if (!class_columns_.empty()) {
    std::vector<double> probabilities(spellings_.size());
    for (const ClassProbability& each : prediction.top) probabilities.at(each.index) = each.probability;
    for (const int64_t index : class_columns_) cells.push_back(fmt::format("{:.6g}", probabilities[index]));
  } else if (prediction.value) {
    cells.push_back(fmt::format("{:.10g}", *prediction.value));
  } else {
    const auto answers =
        task_ == TaskKind::multilabel ? std::span(prediction.tags) : std::span(prediction.top).first(1);
    const auto spelled = [&](const ClassProbability& each) { return spellings_.at(each.index); };
    cells.push_back(fmt::to_string(fmt::join(answers | std::views::transform(spelled), " ")));
  }
  return joined(cells) + '\n';
}

}  // namespace vit
